"""How long an episode may be, and the problems that a table cannot learn, each refused with a method that can."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.problems.objective import Objective, steps_until
from playout.tabular.environment_loop import LONGEST_EPISODE
from playout.training.clock import ENDLESS, Clock
from playout.util.memory import fits

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.runtime.index import StateIndex
    from playout.tabular.environment_loop import EnvironmentLoop
    from playout.tabular.q_table import QTable

_USE_A_NETWORK = (
    "Use po.FittedPolicyIteration() (--method fitted-policy-iteration) on a model, or po.DQN() (--method dqn), "
    "or make the states coarser."
)

_LONG_WEIGHT = 1e-6
"""A long episode is truncated where the discount has fallen to this weight, but not before `_LEAST_LONG_LIMIT`."""

_LEAST_LONG_LIMIT = 1000

_CONTROL_RESTARTS = 1000
_PREDICTION_RESTARTS = 50
"""Into how many episodes a run under the average reward is cut. Each start biases it until the values settle."""


def long_limit(
    objective: Objective, time_limit: int | None, discount: float, clock: Clock, *, predicts: bool
) -> int:
    """The length at which to truncate an episode that may never terminate."""
    given_limit = objective.horizon or time_limit
    if given_limit:
        return given_limit
    if discount == 1 and not objective.average:
        return LONGEST_EPISODE
    limit = _LEAST_LONG_LIMIT
    if discount < 1:
        limit = max(limit, steps_until(_LONG_WEIGHT, discount))
    if objective.average and clock.max_steps != ENDLESS:
        restarts = _PREDICTION_RESTARTS if predicts else _CONTROL_RESTARTS
        limit = max(limit, clock.max_steps // restarts)
    return min(limit, LONGEST_EPISODE)


def refuse_unsuited(task: Task, discount: float | None) -> None:
    if task.objective.average and discount == 1:
        raise PlayoutError(
            f"{task.name} never ends, so its values at discount=1 are infinite. Use a lower one."
        )
    if task.is_game:
        raise PlayoutError(
            f"{task.name} is a game, and this method is for one player. "
            "Use po.solve (playout solve) if it is small, and po.MCTS (playout plan) otherwise."
        )


def refuse_continuous(task: Task, loop: EnvironmentLoop) -> None:
    """Refuse states with a number that is new at nearly every step and lies on no decimal or binary grid."""
    index = loop.index
    states_repeat = index.size < max(0.9 * loop.clock.steps, 20)
    is_too_early = loop.clock.episodes < 2 and 0 < loop.length < 10_000
    if index.dense or states_repeat or is_too_early:
        return
    keys = np.ascontiguousarray(index.keys[: min(index.size, 20_000), : task.codec.width])
    field = task.continuous_field(keys)
    if field is not None:
        raise PlayoutError(
            f"{task.name}'s states are continuous ({field} hardly ever repeats), so a table learns nothing. "
            + _USE_A_NETWORK
        )


def require_memory(task: Task, index: StateIndex, row_bytes: int, rows: int) -> None:
    index_bytes = 8 * index.keys.shape[1] + 16  # A key, and its slots in the hash table.
    needed = rows * (row_bytes + index_bytes)
    if not fits(needed):
        raise TooLargeError(
            f"A table of {rows:,} states and {len(task.actions):,} actions needs {needed / 2**30:.1f} GiB, "
            f"more than is free; {task.name} has at least {index.size:,} states. {_USE_A_NETWORK}"
        )


def refuse_endless(task: Task, loop: EnvironmentLoop, predicts: bool) -> None:
    """Refuse a total reward that has no end. A learner, whose policy is still changing, gets longer to find one."""
    steps = loop.clock.steps
    way_out = "Give the problem a discount, a horizon or average=True, with po.problem."
    if predicts and loop.reached_limit and not loop.has_horizon:
        raise PlayoutError(
            f"An episode of {task.name} had not ended after {LONGEST_EPISODE:,} steps, so the policy's total reward "
            f"cannot be sampled. {way_out}"
        )
    patience = LONGEST_EPISODE // 10 if loop.clock.finished else 20 * LONGEST_EPISODE
    if steps >= patience and not (loop.terminations or loop.truncations):
        raise PlayoutError(
            f"No episode of {task.name} ended in {steps:,} steps, so it has no total reward. {way_out}"
        )


def refuse_overflow(table: QTable) -> None:
    if not np.isfinite(table.states["value"]).all():
        raise PlayoutError("The values grew past the largest float. Scale the rewards down.")
