"""Backward induction: over the steps of a horizon, or over the states of a table without cycles.

Each step can lose its rounding twice: in the backup, and in a tie that goes to the shorter episode.
"""

import numpy as np

from playout.dp import sweeps
from playout.dp.bellman import Bellman, Optimum
from playout.dp.effort import Effort
from playout.dp.refinement import refined
from playout.errors import TooLargeError
from playout.problems.tables.transitions import Transitions
from playout.util.memory import fits


def solve_acyclic(
    table: Transitions, discount: float, order: np.ndarray, longest: int, tolerance: float, effort: Effort
) -> Optimum:
    """Back each state up once, in an `order` that puts it after its successors. No episode outlasts `longest`."""
    effort.count(0.0)
    best = _pass_backward(table, discount, order, longest)
    return refined(
        table, discount, best, tolerance, lambda rest, _: _pass_backward(rest, discount, order, longest)
    )


def _pass_backward(table: Transitions, discount: float, order: np.ndarray, longest: int) -> Optimum:
    bellman, size = Bellman(table, discount), table.n_states
    now = np.zeros(size), np.zeros(size)
    backup = table, float(discount), order, now, now, bellman.choice, bellman.precision
    bellman.slices.in_turn(sweeps.improve_briefly, *backup)
    return Optimum(now[0], bellman.choice, 2 * longest * bellman.rounding(now[0]), float(longest))


def solve_horizon(
    table: Transitions, discount: float, horizon: int, effort: Effort, *, every_step: bool = True
) -> Optimum:
    """The best over `horizon` steps. Without `every_step`, only step 0's values and choice are kept."""
    bellman, size = Bellman(table, discount), table.n_states
    kept = horizon if every_step else 1
    require_memory(12 * kept * size, horizon, size)
    values, choice = np.zeros((kept + 1, size)), np.empty((kept, size), np.int32)
    now, then = ((np.zeros(size), np.zeros(0 if bellman.closed else size)) for _ in range(2))
    order, rounding, level = np.arange(size, dtype=np.int32), 0.0, 0.0
    for step in range(horizon - 1, -1, -1):
        now, then = then, now
        backup = table, float(discount), order, now, then, bellman.choice, bellman.precision
        bellman.slices.at_once(sweeps.improve_briefly, *backup)
        rounding = max(rounding, bellman.rounding(now[0]))
        effort.iterations += 1
        effort.update(effort.iterations, f"step {step:,}")
        row = step if every_step else 0
        np.add(level, now[0], out=values[row])
        choice[row] = bellman.choice
        if np.array_equal(now[0], then[0]):  # Every earlier step would repeat this one.
            values[:row], choice[:row] = values[row], bellman.choice
            break
        if discount == 1 and bellman.closed:  # What all values share is kept apart, so it adds no rounding.
            shared = np.trunc(np.clip(0, now[0].min(), now[0].max()))
            now[0][:] -= shared
            level += shared
    reach = min(horizon, 1 / (1 - discount)) if discount < 1 else horizon
    return Optimum(values, choice, 2 * reach * rounding + bellman.rounding(values), reach)


def require_memory(size: int, horizon: int, n_states: int) -> None:
    if not fits(2 * size):
        raise TooLargeError(
            f"Values for {n_states:,} states at each of {horizon:,} steps need {size / 2**30:,.1f} GiB. "
            "Shorten the horizon, or use discount or average in its place."
        )
