"""A problem given by its transition probabilities and rewards."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from playout.errors import PlayoutError
from playout.problems.objective import Objective
from playout.problems.tables.build import (
    Outcomes,
    Parts,
    by_state,
    from_arrays,
    from_outcomes,
    list_outcomes,
    start_distribution,
    terminal_payments,
    terminating_at,
    with_end_states,
)
from playout.problems.tables.layouts import nested_outcomes, other_layout, read_arrays
from playout.problems.tables.transitions import Transitions, owners, segments
from playout.util.options import whole

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from playout.problems.log import Log
    from playout.runtime.codec import Codec
    from playout.typing import LogLike


class Table:
    """A Markov decision problem given by arrays, with states `0..S-1` and actions `0..A-1`.

    The table keeps its own copy of the arrays. Entering a state that no action leaves or pays anything in
    terminates the episode, except under `average`.

    Parameters
    ----------
    transitions : array_like, sparse matrix or dict
        The probability of each next state: dense `(S, A, S)`, SciPy sparse `(S * A, S)` with row `s * A + a` for
        each pair, a list of one `(S, S)` matrix for each action, or with `allowed` a row for each allowed pair. Or
        Gymnasium's `P[state][action] = [(probability, next_state, reward, done), ...]`, which has its own rewards.
    rewards : array_like or sparse matrix
        `(S, A)`, `(S,)`, or the shape of `transitions` if they depend on the next state. A reward of -inf, or a cost
        of inf, forbids the action.
    start : array_like, int or dict, optional
        A distribution, one state, or `{state: probability}`. It is uniform by default.
    allowed : array_like of bool, optional
        `(S, A)` flags. The transitions and rewards of the other pairs are not read.
    terminal : array_like, optional
        `(S,)` flags or a list of states. Entering one terminates the episode. No step starts from it, so a reward
        of its own is refused: see `terminal_values`.
    discount : float, default 1.0
        The discount factor, gamma.
    horizon : int, optional
        The number of steps after which an episode terminates.
    average : bool, default False
        Whether to maximise the long-run reward per step.
    time_limit : int, optional
        The number of steps after which a simulated episode is truncated.
    name : str, default "table"
        What results call the problem.
    minimize : bool, default False
        Whether `rewards` holds costs. Every result is then in costs, and the best is the least.
    terminal_values : array_like or dict, optional
        `(S,)` or `{state: value}`: what a state is worth, or costs, if it is terminal or the horizon is reached in it.
        It is discounted like a reward at the following step.
    axes : tuple of str, optional
        The order of "state", "action" and "next_state" in `transitions`, and in rewards of the same shape.

    Attributes
    ----------
    states, actions : sequence
        The labels, in the order of the arrays.
    n_states, n_actions : int
        How many there are.
    start, terminal : numpy.ndarray
        For each state, the probability of starting there, and whether entering it terminates the episode.

    Raises
    ------
    PlayoutError
        If the shapes disagree, or if an allowed pair's probabilities are negative or do not sum to 1.

    Examples
    --------
    Action 0 stays and action 1 switches, and only staying in state 1 pays.

    >>> import playout as po
    >>> transitions = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> table = po.Table(transitions, [[0, 0], [1, 0]], start=0, discount=0.5)
    >>> round(po.solve(table).value, 4)
    1.0
    """

    discount: float
    horizon: int | None
    average: bool
    time_limit: int | None
    minimize: bool

    terminal_values: np.ndarray | None = None
    """For each state, as they were stated: costs under `minimize`, and in a game those of the player to move."""

    depth: np.ndarray | None = None
    """Set if `po.tabulate` stopped at the horizon: the first step at which each state can be met."""

    def __init__(
        self,
        transitions: Any,
        rewards: Any = None,
        start: Any = None,
        allowed: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        discount: float = 1.0,
        horizon: int | None = None,
        average: bool = False,
        time_limit: int | None = None,
        name: str = "table",
        *,
        minimize: bool = False,
        terminal_values: Any = None,
        axes: Sequence[str] | None = None,
    ) -> None:
        objective = Objective.of(Objective(discount, horizon, average, time_limit, minimize))
        if isinstance(transitions, Mapping) and not hasattr(
            transitions, "tocsr"
        ):  # SciPy's DOK format is a dict.
            if any(option is not None for option in (rewards, allowed, terminal, axes)):
                raise PlayoutError(
                    "A dict of transitions says it all, so it takes no rewards, allowed, terminal or axes."
                )
            columns, states, actions = nested_outcomes(transitions)
            self._hold(from_outcomes(columns, states, actions, start, None), states, actions, objective, name)
        elif rewards is None:
            raise PlayoutError("A table needs rewards: po.Table(transitions, rewards).")
        else:
            arrays = read_arrays(transitions, rewards, allowed, axes, -objective.sign * np.inf)
            try:
                parts = from_arrays(arrays, start, terminal, objective.noun)
            except PlayoutError as error:
                is_about_sums = "sum to" in str(error) and axes is None
                raise PlayoutError(f"{error}{other_layout(transitions) if is_about_sums else ''}") from None
            self._hold(parts, None, range(arrays.allowed.shape[1]), objective, name)
        if terminal_values is not None:
            vars(self).update(vars(self.valued(terminal_values)))

    @classmethod
    def from_transitions(
        cls,
        transitions: Transitions,
        *,
        actions: Sequence[Any],
        states: Sequence[Any] | None = None,
        codec: Codec | None = None,
        keys: np.ndarray | None = None,
        objective: Objective = Objective(),  # noqa: B008
        name: str = "table",
        is_game: bool = False,
    ) -> Self:
        """Hold `transitions` as the solvers read them, unchecked. The states are `states`, or `keys` under `codec`."""
        table = cls.__new__(cls)
        stated = transitions._replace(reward=objective.convert(transitions.reward))
        table._hold(Parts(stated), states, actions, objective, name)
        table.codec = codec
        table.keys = keys
        table.is_game = is_game
        return table

    @classmethod
    def from_outcomes(
        cls,
        state: Any,
        action: Any,
        next_state: Any,
        probability: Any,
        reward: Any,
        done: Any,
        *,
        states: Sequence[Any],
        actions: Sequence[Any],
        start: Any = None,
        objective: Objective = Objective(),  # noqa: B008
        name: str = "table",
        where: Callable[[int], str] | None = None,
    ) -> Self:
        """Build a table from six columns with a row for each outcome, in any order.

        A pair with no row is not allowed, and a state with no row is terminal.

        Parameters
        ----------
        state, action, next_state : array_like of int
            Positions in `states` and `actions`.
        probability, reward : array_like of float
            The outcome's probability, given its state and action, and its reward, or its cost under `minimize`.
        done : array_like of bool
            Whether the outcome terminates the episode.
        states, actions : sequence
            The labels.
        start : array_like, state or dict, optional
            As for `Table`. By default it is uniform over the states that are not terminal.
        objective : Objective, optional
            The total reward by default. `po.problem` also sets it.
        name : str, default "table"
            What results call the problem.
        where : callable, optional
            `where(row)` names a row in errors.

        Returns
        -------
        Table

        Raises
        ------
        PlayoutError
            If a pair's probabilities are negative or do not sum to 1.

        Examples
        --------
        >>> import playout as po
        >>> columns = [0, 0], [0, 0], [0, 1], [0.5, 0.5], [1.0, 0.0], [False, True]
        >>> po.Table.from_outcomes(*columns, states=["on", "off"], actions=["run"])
        Table(2 states, 1 actions, total reward)
        """
        columns = (state, action, next_state, probability, reward, done)
        table = cls.__new__(cls)
        table._hold(from_outcomes(columns, states, actions, start, where), states, actions, objective, name)
        return table

    @classmethod
    def from_log(cls, log: LogLike, discount: float = 1.0, *, min_visits: int = 10, **columns: Any) -> Table:
        """Estimate a table from the counts in a log of decisions.

        If the episodes were truncated and there is no discount, the horizon is their length. `po.improve_log` also
        judges the best policy of such a table.

        Parameters
        ----------
        log : LogLike
            A file or a data frame with a row for each decision.
        discount : float, default 1.0
            The discount factor, gamma.
        min_visits : int, default 10
            An action is allowed in a state only if it was taken there this often. A state with no such action allows
            just its commonest, which stands for carrying on as the log did.
        **columns
            The names of the log's columns, as in `po.evaluate_log`.

        Returns
        -------
        Table

        Raises
        ------
        PlayoutError
            If a column is missing or malformed, or if the states hardly ever recur.

        Examples
        --------
        >>> import playout as po
        >>> log = po.record("gamble", "random", episodes=200, seed=0)
        >>> po.solve(po.Table.from_log(log)).policy(0)
        'safe'
        """
        from playout.problems.log_file import read_log

        objective = Objective.of(Objective(discount))
        min_visits = whole("min_visits", min_visits)
        rows = read_log(log, ["state", "action", "reward"], ["probability", "episode"], **columns)
        rows.require_discrete("A table")
        if discount == 1 and rows.longest > 1 and rows.cut.any():
            objective = Objective(horizon=rows.longest)
        return counted_table(rows, replace(objective, minimize=rows.minimize), min_visits)

    def _hold(
        self,
        parts: Parts,
        states: Sequence[Any] | None,
        actions: Sequence[Any],
        objective: Objective,
        name: str,
    ) -> None:
        vars(self).update(asdict(objective))
        self.name = name
        self.actions = actions
        self.is_game = False
        self.codec: Codec | None = None
        self.keys: np.ndarray | None = None
        self._parts = parts
        self._states = states
        self._derived: dict[Any, Any] = {}

    @property
    def n_states(self) -> int:
        return self._parts.transitions.n_states

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def states(self) -> Sequence[Any]:
        """The states' labels, in the order of the table's rows."""
        if self._states is None:
            if self.codec is None or self.keys is None:
                return range(self.n_states)
            self._states = self.codec.decode_all(self.keys)
        return self._states

    @property
    def start(self) -> np.ndarray:
        """The probability of starting in each of `states`."""
        return self._parts.transitions.start

    @property
    def terminal(self) -> np.ndarray:
        """For each of `states`, whether entering it ends the episode."""
        terminal = self._parts.terminal
        absorbing = self._parts.absorbing
        if terminal is None or absorbing is None:
            return np.zeros(self.n_states, bool)
        if self.horizon and self.terminal_values is not None:
            absorbing = absorbing & (
                self.terminal_values == 0
            )  # The others wait for the horizon to pay them.
        return terminal if self.average else terminal | absorbing

    @property
    def transitions(self) -> Transitions:
        """The table as the solvers read it, in which a cost is a negative reward."""

        def make() -> Transitions:
            stated = self._parts.transitions
            table = terminating_at(stated, self.terminal) if self.terminal.any() else stated
            if self.terminal_values is not None and self.terminal.any():
                outcomes = self.outcomes
                expected = np.bincount(segments(outcomes.first), outcomes.probability * outcomes.reward)
                return table._replace(reward=expected)
            return table._replace(reward=Objective.of(self).convert(table.reward))

        return self.derived("transitions", make)._replace(start=self.start)

    @property
    def idle(self) -> np.ndarray:
        """For each of `states`, whether every action ends the episode alike, so a policy needs none there."""
        table = self.transitions
        return self.terminal | np.logical_and.reduceat(
            (np.diff(table.first_successor) == 0) & (table.reward == 0), table.first_pair[:-1]
        )

    @property
    def outcomes(self) -> Outcomes:
        """What each pair of `transitions` can bring, unmerged, for sampling."""
        outcomes = list_outcomes(self._parts, self.terminal)
        paid = outcomes.reward
        if self.terminal_values is not None:
            table = self._parts.transitions
            paid = paid + terminal_payments(
                table, outcomes, self.terminal, self.terminal_values, self.discount
            )
        return outcomes._replace(reward=Objective.of(self).convert(paid))

    def to_frame(self) -> pd.DataFrame:
        """List the outcomes, in the form that `po.problem` reads from a frame or a file.

        Returns
        -------
        pandas.DataFrame
            The columns state, action, next_state, probability, reward (or cost), done, start and any terminal_value.

        Examples
        --------
        >>> import playout as po
        >>> po.Table([[[1.0]]], [[2.0]], discount=0.9).to_frame()["reward"].tolist()
        [2.0]
        """
        import pandas as pd

        table = self._parts.transitions
        outcomes = list_outcomes(self._parts, self.terminal)
        pair = segments(outcomes.first)
        state = owners(table)[pair]
        states, actions = (pd.Series(list(labels)).to_numpy() for labels in (self.states, self.actions))
        frame = pd.DataFrame(
            {
                "state": states[state],
                "action": actions[table.action[pair]],
                "next_state": states[outcomes.next_state],
                "probability": outcomes.probability,
                Objective.of(self).noun: outcomes.reward,
                "done": outcomes.done,
                "start": self.start[state],
            }
        )
        return (
            frame
            if self.terminal_values is None
            else frame.assign(terminal_value=self.terminal_values[state])
        )

    def derived(self, name: str, make: Callable[[], Any]) -> Any:
        """What `make` builds from the transitions: made once, and shared with this table's copies."""
        paying = None if self.terminal_values is None else (self.discount, bool(self.horizon))
        key = name, bool(self.average), bool(self.minimize), paying
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    def starting(self, start: Any) -> Self:
        """This table with another start: a distribution, one state, or `{state: probability}`."""
        table = copy.copy(self)
        stated = self._parts.transitions._replace(start=start_distribution(start, self.states))
        table._parts = self._parts._replace(transitions=stated)
        return table

    def valued(self, terminal_values: Any) -> Self:
        """This table with other terminal values: one for each state, or `{state: value}`."""
        table = copy.copy(self)
        table.terminal_values = by_state("terminal_values", terminal_values, self.states)
        table._parts = with_end_states(self._parts)
        table._derived = {}
        return table

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_derived": {}}

    def __copy__(self) -> Self:
        table = object.__new__(type(self))
        vars(table).update(vars(self))
        return table

    def __repr__(self) -> str:
        return f"Table({self.n_states:,} states, {self.n_actions:,} actions, {Objective.of(self)})"


def counted_table(log: Log, objective: Objective, min_visits: int, *, keep_rare: bool = False) -> Table:
    """The maximum-likelihood table of a log. `counted_outcomes` explains the options."""
    from playout.problems.tables.counts import counted_outcomes  # It imports the readers of files.

    assert log.state is not None
    first_states = log.state[log.first[:-1]]
    state, action, next_state, probability, reward, done = counted_outcomes(log, min_visits, keep_rare)
    return Table.from_outcomes(
        state,
        action,
        next_state,
        probability,
        objective.convert(reward),
        done,
        states=log.states,
        actions=log.actions,
        start=np.bincount(first_states, minlength=len(log.states)) / log.n_episodes,
        objective=objective,
        name=f"the table of {log.sheet.title}",
    )
