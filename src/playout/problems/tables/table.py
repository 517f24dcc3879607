"""A problem given by its transition probabilities and rewards."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from playout.problems.objective import Objective
from playout.problems.tables.build import (
    Outcomes,
    Parts,
    ending_at,
    from_arrays,
    from_outcomes,
    listed,
    start_distribution,
)
from playout.problems.tables.transitions import Transitions, owners, segments
from playout.util.options import whole

if TYPE_CHECKING:
    import pandas as pd

    from playout.runtime.codec import Codec


from playout.problems.log import ENDED, UNKNOWN, Log


class Table:
    """A problem from arrays, with states `0..S-1` and actions `0..A-1`. It keeps its own copy of them.

    - `transitions`: dense `(S, A, S)`, or SciPy sparse `(S * A, S)` with row `s * A + a` for each pair; or
      a list of one sparse `(S, S)` matrix for each action.
    - `rewards`: `(S, A)`, or `(S, A, S)` if they depend on the next state.
    - `start`: a distribution, one state, or `{state: probability}`; uniform by default.
    - `allowed`: `(S, A)` flags. The transitions and rewards of the other pairs are not read.
    - `terminal`: `(S,)` flags or a list of states. Entering one ends the episode; no step starts
      from it, so a reward of its own is refused.

    Entering a state that no action leaves or pays anything in also ends the episode, except under `average`.
    """

    discount: float
    horizon: int | None
    average: bool
    time_limit: int | None

    depth: np.ndarray | None = None
    """Set if `po.tabulate` stopped at the horizon: the first step at which each state can be met."""

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        start: Any = None,
        allowed: Any = None,
        terminal: Any = None,
        discount: float = 1.0,
        horizon: int | None = None,
        average: bool = False,
        time_limit: int | None = None,
        name: str = "table",
    ) -> None:
        objective = Objective.of(Objective(discount, horizon, average, time_limit))
        parts, n_actions = from_arrays(transitions, rewards, start, allowed, terminal)
        self._hold(parts, None, range(n_actions), objective, name)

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
        """Hold `transitions` as they are, unchecked. The states are `states`, or `keys` under `codec`."""
        table = cls.__new__(cls)
        table._hold(Parts(transitions), states, actions, objective, name)
        table.codec, table.keys, table.is_game = codec, keys, is_game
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
        """A table from six columns with a row per outcome, in any order.

        The first three hold positions in the labels `states` and `actions`. A pair with no row is not
        allowed, and a state with no row is terminal. `start` is by default uniform over the other states.
        `where(row)` names a row in errors.
        """
        columns, table = (state, action, next_state, probability, reward, done), cls.__new__(cls)
        table._hold(from_outcomes(columns, states, actions, start, where), states, actions, objective, name)
        return table

    @classmethod
    def from_log(cls, log: Any, discount: float = 1.0, *, min_visits: int = 10, **columns: Any) -> Table:
        """The table that a log's counts estimate. `columns` name its columns, as in `po.evaluate_log`.

        Only actions taken `min_visits` times in a state are allowed there. A state with none allows just its
        commonest, which stands for carrying on as the log did. If a clock stopped the episodes and there is
        no discount, the horizon is their length. `po.improve_log` also judges the best policy of such a table.
        """
        from playout.problems.log_file import read_log

        objective, min_visits = Objective.of(Objective(discount)), whole("min_visits", min_visits)
        rows = read_log(log, ["state", "action", "reward"], ["probability", "episode"], **columns)
        rows.require_discrete("A table")
        if discount == 1 and rows.longest > 1 and rows.cut.any():
            objective = Objective(horizon=rows.longest)
        return counted_table(rows, objective, min_visits)

    def _hold(
        self,
        parts: Parts,
        states: Sequence[Any] | None,
        actions: Sequence[Any],
        objective: Objective,
        name: str,
    ) -> None:
        vars(self).update(asdict(objective))
        self.name, self.actions, self.is_game = name, actions, False
        self.codec: Codec | None = None
        self.keys: np.ndarray | None = None
        self._parts, self._states = parts, states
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
        terminal, absorbing = self._parts.terminal, self._parts.absorbing
        if terminal is None or absorbing is None:
            return np.zeros(self.n_states, bool)
        return terminal if self.average else terminal | absorbing

    @property
    def transitions(self) -> Transitions:
        """The table as the solvers read it."""
        stated, terminal = self._parts.transitions, self.terminal
        if not terminal.any():
            return stated
        return self.derived("transitions", lambda: ending_at(stated, terminal))._replace(start=self.start)

    @property
    def idle(self) -> np.ndarray:
        """For each of `states`, whether every action ends the episode for nothing, so a policy needs none there."""
        table = self.transitions
        return np.logical_and.reduceat(
            (np.diff(table.first_successor) == 0) & (table.reward == 0), table.first_pair[:-1]
        )

    @property
    def outcomes(self) -> Outcomes:
        """What each pair of `transitions` can bring, as it was stated, for sampling."""
        return listed(self._parts, self.terminal)

    def to_frame(self) -> pd.DataFrame:
        """A row per outcome, in the form that `po.problem` reads from a frame or a file."""
        import pandas as pd

        table, outcomes = self._parts.transitions, self.outcomes
        pair = segments(outcomes.first)
        state = owners(table)[pair]
        states, actions = (pd.Series(list(labels)).to_numpy() for labels in (self.states, self.actions))
        return pd.DataFrame(
            {
                "state": states[state],
                "action": actions[table.action[pair]],
                "next_state": states[outcomes.next_state],
                "probability": outcomes.probability,
                "reward": outcomes.reward,
                "done": outcomes.done,
                "start": self.start[state],
            }
        )

    def derived(self, name: str, make: Callable[[], Any]) -> Any:
        """What `make` builds from the transitions: made once, and shared with this table's copies."""
        key = name, bool(self.average)
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    def starting(self, start: Any) -> Self:
        """This table with another start: a distribution, one state, or `{state: probability}`."""
        table = copy.copy(self)
        stated = self._parts.transitions._replace(start=start_distribution(start, self.states))
        table._parts = self._parts._replace(transitions=stated)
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
    """A table that allows the pairs with at least `min_visits`, with their mean rewards and frequencies.

    A state with no such pair allows only its commonest action, which stands for carrying on as the log did
    there. With `keep_rare`, rare actions keep their logged share in the other states too: an allowed action
    stands for taking it in place of all the well-tried ones.
    """
    assert log.state is not None
    pairs, successor, n_states = log.pairs, np.roll(log.state, -1).astype(np.int64), len(log.states)
    successor[log.first[1:] - 1] = log.endings()
    reward = np.bincount(pairs.of_row, log.reward) / pairs.visits

    # Each pair's successors. One that was only ever seen where an episode was cut counts as an ending.
    is_known = successor != UNKNOWN
    is_blind = np.bincount(pairs.of_row, is_known) == 0
    rows = is_known | is_blind[pairs.of_row]
    keys = pairs.of_row[rows].astype(np.int64) * (n_states + 1) + np.maximum(successor[rows], ENDED) + 1
    keys, counts = np.unique(keys, return_counts=True)
    pair, after = np.divmod(keys, n_states + 1)
    chance = counts / np.bincount(pair, counts)[pair]

    # Each allowed pair is a mixture of logged ones: `source` goes into `mixed` with the weight `share`.
    is_tried, frequency = pairs.visits >= min_visits, pairs.frequencies()
    has_tried = np.bincount(pairs.state, is_tried) > 0
    ranked = np.lexsort((-pairs.visits, pairs.state))
    is_allowed = is_tried.copy()
    is_allowed[ranked[np.unique(pairs.state, return_index=True)[1]]] = True
    is_kept = ~is_tried & (keep_rare | ~has_tried[pairs.state])
    allowed, tried, kept = map(np.flatnonzero, (is_allowed, is_tried, is_kept))
    i, j = _matches(pairs.state[allowed], pairs.state[kept])
    mixed, source = np.r_[tried, allowed[i]], np.r_[tried, kept[j]]
    rest = 1 - np.bincount(pairs.state, frequency * is_kept)
    share = np.r_[rest[pairs.state[tried]], frequency[kept[j]]]

    i, j = _matches(source, pair)
    state, done = pairs.state[mixed[i]], after[j] == 0
    return Table.from_outcomes(
        state,
        pairs.action[mixed[i]],
        np.where(done, state, after[j] - 1),
        share[i] * chance[j],
        reward[source[i]],
        done,
        states=log.states,
        actions=log.actions,
        start=np.bincount(log.state[log.first[:-1]], minlength=n_states) / log.n_episodes,
        objective=objective,
        name=f"the table of {log.sheet.title}",
    )


def _matches(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[Any, Any]:
    """All the positions `i, j` at which `keys[i] == sorted_keys[j]`."""
    begin, end = np.searchsorted(sorted_keys, keys), np.searchsorted(sorted_keys, keys, "right")
    i = np.repeat(np.arange(len(keys)), end - begin)
    return i, np.arange(len(i)) + np.repeat(end - np.cumsum(end - begin), end - begin)
