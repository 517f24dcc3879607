"""`po.learn_from`: what a tabular method makes of given episodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.methods import as_method
from playout.loading import open_form
from playout.offline.targets import target_probabilities
from playout.policies.prediction import Prediction
from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.values import QValues, Values
from playout.problems.log import Log
from playout.problems.log_file import Names, read_log
from playout.problems.written_episodes import log_of_episodes
from playout.results import Summary
from playout.runtime.actions import Actions
from playout.runtime.codec import Listed
from playout.runtime.random import settle_seed
from playout.tabular.given_learner import GivenLearner
from playout.tabular.importance_sampling import standard_errors
from playout.tabular.method import TabularMethod
from playout.util.options import real, whole

if TYPE_CHECKING:
    from playout.typing import LogLike, MethodLike, PolicyLike


def learn_from(
    episodes: LogLike | Sequence[Sequence[tuple[Any, ...]]],
    method: MethodLike,
    discount: float = 1.0,
    passes: int | None = 1,
    *,
    policy: PolicyLike | None = None,
    keep_updates: int = 1_000_000,
    seed: int | None = None,
    **columns: Names,
) -> Learned:
    """Apply a method's updates to given episodes, in their order.

    Parameters
    ----------
    episodes : LogLike or list
        A log, as for `evaluate_log`. Or a list of episodes that terminate, each a list of `(state, action, reward)`
        or of `(state, action, reward, probability)`.
    method : MethodLike
        `po.MonteCarlo` or `po.TD`, which predict, or `po.QLearning` or `po.Sarsa`. Without a `step_size`, an estimate
        is the mean of its targets.
    discount : float, default 1.0
        The discount for each step (gamma).
    passes : int or None, default 1
        How many times to go over the episodes. None is batch updating, to convergence.
    policy : PolicyLike, optional
        A target policy, whose values Monte Carlo estimates by importance sampling. The episodes then need their
        actions' probabilities, or the method a `behavior`.
    keep_updates : int, default 1,000,000
        The most rows in the result's `updates`.
    seed : int, optional
        Fixes which table double Q-learning updates. Nothing else is random.
    **columns
        A log's columns, by the options of `evaluate_log`: `state`, `cost`, `target` and so on.

    Returns
    -------
    Learned
        The `values`, `q` and `updates`.

    Raises
    ------
    PlayoutError
        If the episodes cannot be read, or the method cannot take them.
    NotConvergedError
        If batch updating does not settle.

    Examples
    --------
    Example 6.4 of Sutton and Barto:

    >>> import playout as po
    >>> episodes = [[("A", 0, 0), ("B", 0, 0)]] + [[("B", 0, 1)]] * 6 + [[("B", 0, 0)]]
    >>> po.learn_from(episodes, po.MonteCarlo(), passes=None).values["A"]
    0.0
    >>> round(po.learn_from(episodes, po.TD(), passes=None).values["A"], 9)
    0.75
    """
    method = as_method(method)
    if not isinstance(method, TabularMethod):
        raise PlayoutError(
            f"{method.name} learns only by acting. Use po.MonteCarlo(), po.TD(), po.QLearning() or po.Sarsa()."
        )
    discount = real("discount", discount, 0, 1)
    if (own_discount := getattr(method, "discount", None)) is not None:
        if discount not in (1, own_discount):
            raise PlayoutError(
                f"discount is {discount:g}, and the method's is {own_discount:g}. Give one of them."
            )
        discount = own_discount
    passes = None if passes is None else whole("passes", passes)
    keep_updates = whole("keep_updates", keep_updates, 0)

    log = _read(episodes, columns)
    target = None
    if policy is not None or columns.get("target"):
        log, target = _with_probabilities(log, method, policy, columns.get("target"))
    learner = GivenLearner(method, log, target, discount, passes is None, settle_seed(seed))
    options = {"problem": "the given episodes", "method": method, "discount": discount, "passes": passes}
    if getattr(method, "double", False):
        options["seed"] = learner.seed
    if passes is None:
        passes = learner.converge(keep_updates)
    else:
        learner.learn(passes, keep_updates)
    return _result(learner, passes, options | ({"minimize": True} if log.minimize else {}))


@dataclass(repr=False, eq=False, kw_only=True)
class Learned(Prediction):
    """What `learn_from` returns. It has the attributes of a `Prediction`.

    Attributes
    ----------
    values : Values
        Monte Carlo's or TD's v. For Q-learning and Sarsa, the best q of an action that was taken.
    q : QValues
        NaN for an action that was never taken in a state, unless the method has an `initial`.
    policy : Policy
        Greedy in `q`.
    updates : pandas.DataFrame
        Each update's `episode`, `step`, `state`, `action`, `target`, and the estimate `before` and `after` it.
    passes : int
        The passes that were made.

    Examples
    --------
    >>> import playout as po
    >>> learned = po.learn_from([[("s", "go", 4)], [("s", "go", 0)]], po.QLearning(step_size=0.5))
    >>> learned.updates["after"].tolist(), learned.policy("s")
    ([2.0, 1.0], 'go')
    """

    policy: TablePolicy
    passes: int

    def summary(self) -> Summary:
        return replace(
            super().summary(), title=f"Learned from given episodes by {self.options['method'].name}"
        )


def _read(episodes: Any, columns: dict[str, Any]) -> Log:
    if isinstance(episodes, Iterator):
        episodes = list(episodes)
    if not isinstance(episodes, list | tuple):
        return read_log(episodes, ["reward", "state", "action"], **columns)
    for name in columns:
        raise PlayoutError(f"A list of episodes takes no {name}=. Only a log has columns to name.")
    return log_of_episodes(episodes)


def _with_probabilities(log: Log, method: Any, policy: Any, column: Names) -> tuple[Log, np.ndarray]:
    """The log with the behavior policy's probability of each action, and the target policy's."""
    if policy is not None and column:
        raise PlayoutError("Give the target policy in one way: as policy=, or as the column target=.")

    def probabilities(of: Any) -> np.ndarray:
        return target_probabilities(open_form(of, log.columns("state")), log)

    if log.probability is None:
        if getattr(method, "behavior", None) is None:
            raise PlayoutError(
                "Importance sampling needs the probability of each action taken. Give it in a column 'probability', "
                "as the fourth item of each step, or as po.MonteCarlo(behavior=...)."
            )
        behavior = probabilities(method.behavior)
        log.refuse(behavior == 0, "action", "the behavior policy never takes this action in that state.")
        log = replace(log, probability=behavior)
    return log, probabilities(policy) if policy is not None or log.target is None else log.target


def _result(learner: GivenLearner, passes: int, options: dict[str, Any]) -> Learned:
    log, table = learner.log, learner.table
    states, actions = Listed.of(log.states), Actions(log.actions)
    sign = -1.0 if log.minimize else 1.0
    has_initial = learner.method.initial is not None
    q = np.where((table.q["visits"] > 0) | has_initial, table.q["value"], np.nan)
    best = np.fmax.reduce(q, axis=1)
    greedy = np.where(np.isnan(best), UNKNOWN, (q == best[:, None]).argmax(axis=1))
    if learner.is_control:
        values, visits = best, table.q["visits"].sum(axis=1)
    else:
        visits = table.states["visits"]
        values = np.where((visits > 0) | has_initial, table.states["value"], np.nan)

    first_states = learner.steps["state"][learner.steps["step"] == 0]
    known = values[first_states][~np.isnan(values[first_states])]
    notes = []
    has_errors = learner.averages_returns and (learner.is_batch or passes == 1)
    if learner.is_control and (overrated := np.count_nonzero(best < table.states["value"])):
        notes.append(
            f"In {overrated:,} of the states, an action that was never taken has the best q, its initial value. "
            "A target that takes the best q counts it. Give a worse initial to leave it out."
        )
    if n_truncated := 0 if log.done is None else np.count_nonzero(~log.done[log.first[1:] - 1]):
        notes.append(
            f"{n_truncated:,} episodes were truncated, and their returns completed with the estimates."
        )

    def by_state(numbers: np.ndarray, name: str, missing: float = np.nan) -> Values:
        return Values(states, numbers[None], name, missing)

    return Learned(
        value=sign * float(known.mean()) + 0.0 if len(known) else np.nan,
        values=by_state(values, "value").signed(sign),
        q=QValues(states, actions, q[None], missing=np.nan).signed(sign),
        policy=TablePolicy(states, actions, choices=greedy),
        visits=by_state(visits.astype(np.int64), "visits", 0),
        errors=by_state(standard_errors(table.states), "error") if has_errors else None,
        updates=table.updates.to_frame(states.inner, states.keys, actions, sign),
        passes=passes,
        options=options,
        facts={
            "discount": f"{learner.discount:g}",
            "experience": f"{len(log.reward):,} steps, {log.n_episodes:,} episodes",
            "passes": f"{passes:,}, by batch updating" if learner.is_batch else f"{passes:,}",
        },
        notes=notes,
    )
