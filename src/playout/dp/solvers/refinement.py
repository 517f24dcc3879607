"""Iterative refinement, for when rounding stands in the way of the tolerance.

A backup rounds by a fraction of the largest value, and a long episode adds those errors up. Taking rough values out of
the rewards, as a potential (Ng, Harada & Russell, 1999), leaves a problem with the same best policies and tiny
values. What remains is the rounding in the new rewards, which is a fraction of what one step changes.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from playout.dp.solvers.bellman import Bellman, Optimum
from playout.errors import NotConvergedError, UnboundedError
from playout.problems.tables.transitions import Transitions, owners, signs

MAX_ROUNDS = 5

ShapedSolver = Callable[[Transitions, np.ndarray], Optimum]
"""Solves a table from whose rewards a potential has been taken out. It is given the table and the potential."""


def refine(
    table: Transitions, discount: float, optimum: Optimum, tolerance: float, solve_shaped: ShapedSolver
) -> Optimum:
    """Correct `optimum` until its error bound is within `tolerance`, or no longer halves."""
    for _ in range(MAX_ROUNDS):
        previous_bound = optimum.error_bound
        if previous_bound <= tolerance:
            break
        with suppress(NotConvergedError, UnboundedError):
            corrected = _correct(table, discount, optimum, solve_shaped)
            if corrected.error_bound < previous_bound:
                optimum = corrected
        if not optimum.error_bound < previous_bound / 2:
            break
    return optimum


def _correct(table: Transitions, discount: float, rough: Optimum, solve_shaped: ShapedSolver) -> Optimum:
    """Bracket the optimum between those with every shaped reward rounded down, and up, for player 0."""
    bellman = Bellman(table, discount)
    potential = rough.values
    reward, error = bellman.advantages(potential)
    if rough.gain is not None:  # Termination restarts, where the bias is zero except for rounding.
        at_start = table.start * potential
        error += table.ending * (abs(at_start.sum()) + 8 * bellman.rounding(np.abs(at_start).sum()))
    error *= signs(table)[owners(table)]
    low = solve_shaped(table._replace(reward=reward - error), potential)
    high = solve_shaped(table._replace(reward=reward + error), potential)

    if low.gain is None or high.gain is None:
        answer = potential + (low.values + high.values) / 2
        gap = high.values - low.values
        corrected = replace(rough, values=answer)
    else:
        answer = (low.gain + high.gain) / 2
        gap = high.gain - low.gain
        corrected = replace(rough, values=potential + low.values, gain=answer)
    bound = np.abs(gap).max() / 2 + max(low.error_bound, high.error_bound) + bellman.rounding(answer)
    return replace(
        corrected,
        choice=np.where(table.player, high.choice, low.choice),
        error_bound=float(bound),
        sensitivity=min(rough.sensitivity, max(low.sensitivity, high.sensitivity)),
    )
