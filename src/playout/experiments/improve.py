"""Safe policy improvement with baseline bootstrapping (Laroche, Trichelair and Tachet des Combes, 2019)."""

import dataclasses
from typing import Any

import numpy as np

from playout.dp.solve import solve
from playout.errors import PlayoutError, TooLargeError
from playout.offline.evaluate import checked_settings, judge
from playout.offline.ranges import Range, check_rewards
from playout.offline.result import LogEstimate
from playout.offline.support import by_pair
from playout.policies.table import TablePolicy
from playout.problems.log import Log
from playout.problems.log_file import Names, read_log
from playout.problems.objective import Objective
from playout.problems.tables.table import counted_table
from playout.results import Grid, Summary
from playout.runtime.actions import Actions
from playout.runtime.codec import Listed
from playout.typing import LogLike
from playout.util.options import real, whole

MAX_CELLS = 200_000_000


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class Improvement(LogEstimate):
    """A policy learned from some of a log's episodes, and what the others say of it."""

    policy: TablePolicy
    changes: dict[Any, Any]
    """The states in which the policy departs from the logging one, with the action that it prefers."""

    exported = (*LogEstimate.exported, "changes")

    def summary(self) -> Summary:
        judged = super().summary()
        count = len(self.changes)
        rows = [[repr(state), repr(action)] for state, action in list(self.changes.items())[:10]]
        caption = (
            f"It departs from the logging policy in {count:,} of {len(self.policy.states.keys):,} states"
        )
        if count > len(rows):
            caption += f"; the {len(rows)} most visited"
        changes = Grid(caption, ["state", "prefers"], rows)
        note = (
            f"Actions taken fewer than {self.options['min_visits']:,} times in a state keep their logged share. "
            "Where it makes no change, it is judged as the logging policy itself."
        )
        return Summary(self.title, judged.facts, [changes], [note, *judged.notes])

    def to_frame(self) -> Any:
        """The policy, as a table that `po.evaluate_log` reads."""
        return self.policy.to_frame()


def improve_log(
    log: LogLike,
    discount: float = 1.0,
    *,
    min_visits: int = 10,
    held_out: float = 0.5,
    reward_range: Range | None = None,
    return_range: Range | None = None,
    confidence: float = 0.95,
    estimate_probabilities: bool = False,
    seed: int = 0,
    **columns: Names,
) -> Improvement:
    """Learn a policy from some episodes of a log with discrete states, and judge it on the others.

    In each state, the best of the actions that were taken at least `min_visits` times gets the probability of all of
    them. Rarer actions keep their logged probability.

    Parameters
    ----------
    log : LogLike
        The past decisions, as a file or a data frame.
    discount : float, default 1
        The discount factor.
    min_visits : int, default 10
        How often an action must have been taken in a state before its probability may change.
    held_out : float, default 0.5
        The fraction of the episodes that judge the policy and do not shape it.
    reward_range, return_range : (float, float), optional
        What one step, and one episode, can pay.
    confidence : float, default 0.95
        The intervals' coverage.
    estimate_probabilities : bool, default False
        Count the logging policy's probabilities from the log, in place of reading them.
    seed : int, default 0
        Fixes the split.
    **columns
        The names of the log's columns, as for `po.evaluate_log`.

    Returns
    -------
    Improvement
        What `po.evaluate_log` returns, with the learned `policy` and its `changes` from the logging one.

    Raises
    ------
    PlayoutError
        If the log cannot be read, its states are continuous, or it has too few episodes to split.
    TooLargeError
        If it has more than 200,000,000 combinations of state and action.

    Examples
    --------
    >>> import playout as po
    >>> log = po.record("blackjack", "random", episodes=5000, seed=0)
    >>> improved = po.improve_log(log, return_range=(-1, 1.5))
    >>> improved.mean > improved.logged
    True
    """
    settings = checked_settings(discount, reward_range, return_range, confidence)
    own = {
        "min_visits": whole("min_visits", min_visits),
        "held_out": real("held_out", held_out, 0, 1, strict=True),
        "seed": whole("seed", seed, 0),
    }
    needed = ["state", "action", "reward"]
    ignored = ["target"]
    if estimate_probabilities:
        ignored.append("probability")
    else:
        needed.append("probability")
    rows = read_log(log, needed, ignored, (), **columns)
    rows.require_discrete("Learning a policy")
    if len(rows.states) * len(rows.actions) > MAX_CELLS:
        raise TooLargeError(
            f"The log has over {MAX_CELLS:,} combinations of state and action. Put them in bins."
        )
    check_rewards(rows, settings["reward_range"])
    n_held = round(rows.n_episodes * held_out)
    if not 0 < n_held < rows.n_episodes:
        raise PlayoutError(
            f"The log has too few episodes ({rows.n_episodes}) to learn from some and judge on the others."
        )
    is_held = np.random.default_rng(int(seed)).permutation(rows.n_episodes) < n_held
    training = rows.only(~is_held)
    held = rows.only(is_held)

    probabilities, best = _learned(rows, training, settings["discount"], int(min_visits))
    target = np.where(best[held.state] < 0, held.behavior(), probabilities[held.state, held.action])
    judged = judge(held, target, **settings)
    judged.options = {**judged.options, **own}
    judged.title = "Learned policy. " + judged.title.replace("logged", "held-out")
    visits = np.bincount(rows.pairs.state, rows.pairs.visits, len(best))
    changed = sorted(np.flatnonzero(best >= 0), key=lambda state: -visits[state])
    return Improvement(
        **vars(judged),
        policy=TablePolicy(Listed.of(rows.states), Actions(rows.actions), action_probabilities=probabilities),
        changes={rows.states[state]: rows.actions[best[state]] for state in changed},
    )


def _learned(log: Log, training: Log, discount: float, min_visits: int) -> tuple[np.ndarray, np.ndarray]:
    """The policy's probabilities `(S, A)`, and the action that it favours in each state, or -1 for no change."""
    # The counted table may have loops that the real problem lacks, so it is always solved with a discount.
    effective_horizon = (
        training.longest if training.cut.any() and training.longest > 1 else 100 * training.lengths.mean()
    )
    table = counted_table(
        training, Objective(min(discount, 1 - 1 / effective_horizon)), min_visits, keep_rare=True
    )
    choose = solve(table, tolerance=1e-6 * max(float(np.abs(training.reward).max()), 1e-9)).policy

    pairs = log.pairs
    seen = training.pairs
    logged, counts = np.zeros((2, len(log.states), len(log.actions)))
    stated = None if log.probability is None else by_pair(pairs, log.probability)
    logged[pairs.state, pairs.action] = pairs.frequencies() if stated is None else stated
    counts[seen.state, seen.action] = seen.visits
    is_tried = counts >= min_visits
    best = np.full(len(log.states), -1)
    probabilities = logged / np.maximum(logged.sum(1, keepdims=True), 1e-300)
    numbers = {action: number for number, action in enumerate(log.actions)}
    for state in np.flatnonzero(is_tried.sum(1) > 1):
        # The held-out episodes must not shape the policy that they judge, not even by which actions they show.
        kept = logged[state] * (counts[state] > 0)
        if stated is None or kept.sum() > 1 + 1e-9:
            kept = counts[state] / counts[state].sum()
        probabilities[state] = kept * ~is_tried[state]
        best[state] = numbers[choose(log.states[state])]
        probabilities[state, best[state]] = 1 - probabilities[state].sum()
    return probabilities, best
