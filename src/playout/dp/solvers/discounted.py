"""The discounted total over an unlimited number of steps."""

import numpy as np

from playout.dp.solvers import reshape
from playout.dp.solvers.bellman import Optimum
from playout.dp.solvers.components.solve import solve_by_components
from playout.dp.solvers.converge import converge_values
from playout.dp.solvers.iterates import TotalIterate
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.refinement import refine
from playout.problems.tables.transitions import Transitions

MIN_COMPONENTS = 100  # A table is solved by components if none has more than one in this many of its states,
PATIENCE = 100  # and that takes no more work than this many sweeps.


def solve_discounted(
    table: Transitions, discount: float, tolerance: float, options: SolverOptions
) -> Optimum:
    """Find the optimal values for a discount below 1."""

    def solve_shaped(shaped: Transitions, potential: np.ndarray) -> Optimum:
        return _iterate(shaped, discount, tolerance / 2, options.for_subproblem())

    if options.method == "auto":
        # Sweeps of the whole table do well on large components, and looking for small ones must cost next to nothing.
        max_size = max(1, table.n_states // MIN_COMPONENTS)
        optimum = solve_by_components(
            table, discount, tolerance, options, max_size=max_size, patience=PATIENCE
        )
        if optimum:
            return optimum
    table = reshape.absorbing_as_terminal(table)
    optimum = _iterate(table, discount, tolerance, options)
    return refine(table, discount, optimum, tolerance, solve_shaped)


def _iterate(table: Transitions, discount: float, tolerance: float, options: SolverOptions) -> Optimum:
    """Iterate until the bounds of MacQueen (1966) meet. They hold for the greedy policy's value too."""
    effective_horizon = 1 / (1 - discount)
    iterate = TotalIterate(table, discount, options)
    for goal in 0.9 * tolerance / effective_horizon, 0.0:
        converge_values(iterate, goal)
        values = iterate.backed_up
        # Rounding enters in the backup, and in the slack within which the policy keeps its action.
        rounding = 2 * iterate.rounding
        if iterate.bellman.never_terminates:  # Move to the middle of the bounds, which rounds once more.
            values = values + discount * effective_horizon * iterate.change.middle
            rounding = 3 * max(iterate.rounding, iterate.bellman.rounding(values))
        bound = effective_horizon * (discount * iterate.residual + rounding)
        if bound <= tolerance:
            break
    bound = float(np.nextafter(bound, np.inf)) if bound else 0.0
    return Optimum(values, iterate.choice, bound, effective_horizon)
