"""The discounted total over an unlimited number of steps."""

import numpy as np

from playout.dp.solvers import reshape
from playout.dp.solvers.bellman import Optimum
from playout.dp.solvers.iterate import Iteration
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.refinement import refined
from playout.problems.tables.transitions import Transitions


def solve_discounted(table: Transitions, discount: float, tolerance: float, effort: SolverOptions) -> Optimum:
    table = reshape.with_endings(table)
    best = _iterate(table, discount, tolerance, effort)
    return refined(
        table,
        discount,
        best,
        tolerance,
        lambda rest, _: _iterate(rest, discount, tolerance / 2, effort.aside()),
    )


def _iterate(table: Transitions, discount: float, tolerance: float, effort: SolverOptions) -> Optimum:
    """Iterate until the bounds of MacQueen (1966) meet; they hold for the greedy policy's value too."""
    reach = 1 / (1 - discount)
    last = Iteration(table, discount, effort)
    for goal in 0.9 * tolerance / reach, 0.0:
        last.converge(goal)
        values, size, rounding = last.backed_up, last.change.size, last.rounding
        if last.closed:
            values, size = values + discount * reach * last.change.middle, last.change.half_span
            rounding = max(rounding, last.bellman.rounding(values))
        # Rounding is in the sweep, in the slack within which the policy keeps its action, and in any shift.
        bound = reach * (discount * size + (2 + last.closed) * rounding)
        if bound <= tolerance:
            break
    return Optimum(values, last.choice, float(np.nextafter(bound, np.inf)) if bound else 0.0, reach)
