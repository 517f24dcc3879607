"""The problems that a table cannot learn, each refused with the method to use instead."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.tabular.defaults import LONGEST_EPISODE
from playout.util.memory import fits

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.runtime.index import StateIndex
    from playout.tabular.estimates import Estimates
    from playout.tabular.walk import Walk

_USE_A_NETWORK = "Use po.DQN() (--method dqn), or make the states coarser."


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


def refuse_continuous(task: Task, walk: Walk) -> None:
    """Refuse states with a number that is new at nearly every step and lies on no decimal or binary grid."""
    index, steps = walk.index, walk.clock.steps
    if (
        index.dense
        or index.size < max(0.9 * steps, 20)
        or (walk.clock.episodes < 2 and 0 < walk.age < 10_000)
    ):
        return
    keys = np.ascontiguousarray(index.keys[: min(index.size, 20_000), : task.codec.width])
    for name, column in task.codec.columns(keys).items():
        if column.dtype.kind == "f":
            values = np.unique(column).astype(np.float64)
            grid = np.isclose(values.round(3), values, rtol=1e-7, atol=0) | (values * 4096 % 1 == 0)
            if np.count_nonzero(~grid) > 0.9 * len(keys):
                raise PlayoutError(
                    f"{task.name}'s states are continuous ({name} hardly ever repeats), so a table learns nothing. "
                    + _USE_A_NETWORK
                )


def require_memory(task: Task, index: StateIndex, table: Estimates, rows: int) -> None:
    cells = len(task.actions) * (table.pairs.itemsize + table.halves.shape[1] * table.halves.itemsize)
    cells += 12 * table.ties.tolls.shape[1] + 8 * table.directed.distance.shape[1]
    needed = rows * (cells + table.states.itemsize + 8 * index.keys.shape[1] + 16)
    if not fits(needed):
        raise TooLargeError(
            f"A table of {rows:,} states and {len(task.actions):,} actions needs {needed / 2**30:.1f} GiB, "
            f"more than is free; {task.name} has at least {index.size:,} states. {_USE_A_NETWORK}"
        )


def refuse_endless(task: Task, walk: Walk, predicts: bool) -> None:
    """Refuse a total reward that has no end. A learner, whose policy is still changing, gets longer to find one."""
    steps, way_out = (
        walk.clock.steps,
        "Give the problem a discount, a horizon or average=True, with po.problem.",
    )
    if predicts and walk.overran and not walk.horizon:
        raise PlayoutError(
            f"An episode of {task.name} had not ended after {LONGEST_EPISODE:,} steps, so the policy's total reward "
            f"cannot be sampled. {way_out}"
        )
    patience = LONGEST_EPISODE // 10 if walk.clock.finished else 20 * LONGEST_EPISODE
    if steps >= patience and not (walk.endings or walk.truncations):
        raise PlayoutError(
            f"No episode of {task.name} ended in {steps:,} steps, so it has no total reward. {way_out}"
        )


def refuse_overflow(table: Estimates) -> None:
    if not np.isfinite(table.states["value"]).all():
        raise PlayoutError("The values grew past the largest float. Scale the rewards down.")
