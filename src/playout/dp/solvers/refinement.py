"""Iterative refinement, for when rounding stands in the way of the tolerance.

A backup rounds by a share of the largest value, and a long episode adds those errors up. Taking rough values out of
the rewards, as a potential (Ng, Harada & Russell, 1999), leaves a problem with the same best policies and tiny
values. What is left is the rounding in the new rewards, which is a share of what one step changes.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from playout.dp.solvers.bellman import Bellman, Optimum
from playout.errors import NotConvergedError, UnboundedError
from playout.problems.tables.transitions import Transitions, owners, signs

ROUNDS = 5


def refined(
    table: Transitions,
    discount: float,
    best: Optimum,
    tolerance: float,
    solve: Callable[[Transitions, np.ndarray], Optimum],
) -> Optimum:
    """`best`, or something nearer to `tolerance`. `solve` gets the table with a potential taken out, and that."""
    for _ in range(ROUNDS):
        if (before := best.error_bound) <= tolerance:
            break
        with suppress(NotConvergedError, UnboundedError):
            best = min(best, _corrected(table, discount, best, solve), key=lambda found: found.error_bound)
        if not best.error_bound < before / 2:
            break
    return best


def _corrected(
    table: Transitions, discount: float, rough: Optimum, solve: Callable[[Transitions, np.ndarray], Optimum]
) -> Optimum:
    """The optimum lies between those with every reward rounded down, and up, for player 0."""
    bellman, potential = Bellman(table, discount), rough.values
    reward, error = bellman.advantages(potential)
    if rough.gain is not None:  # An ending restarts, where the bias is zero but for rounding.
        at_start = table.start * potential
        error += table.ending * (abs(at_start.sum()) + 8 * bellman.rounding(np.abs(at_start).sum()))
    error *= signs(table)[owners(table)]
    low, high = (solve(table._replace(reward=reward + side * error), potential) for side in (-1, 1))
    best = replace(
        rough,
        values=potential + (low.values + high.values) / 2,
        choice=np.where(table.player, high.choice, low.choice),
        reach=min(rough.reach, max(low.reach, high.reach)),
    )
    if low.gain is None or high.gain is None:
        answer, gap = best.values, high.values - low.values
    else:
        answer, gap = (low.gain + high.gain) / 2, high.gain - low.gain
        best = replace(best, values=potential + low.values, gain=answer)
    bound = np.abs(gap).max() / 2 + max(low.error_bound, high.error_bound) + bellman.rounding(answer)
    return replace(best, error_bound=float(bound))
