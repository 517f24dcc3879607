"""The optimum of a table under any objective."""

import numpy as np

from playout.dp.errors import within_memory
from playout.dp.solvers.average import solve_average
from playout.dp.solvers.backward_induction import solve_horizon
from playout.dp.solvers.bellman import Optimum
from playout.dp.solvers.components.solve import solve_by_components
from playout.dp.solvers.discounted import solve_discounted
from playout.dp.solvers.games import solve_game
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.total import solve_total
from playout.errors import PlayoutError
from playout.problems.objective import Objective
from playout.problems.tables.transitions import Transitions


@within_memory()
def optimise(
    table: Transitions,
    objective: Objective,
    tolerance: float,
    options: SolverOptions,
    final: np.ndarray | None = None,
) -> Optimum:
    """Find the optimum to within `tolerance`, or as near as rounding allows. The time limit plays no part.

    `final` is player 0's value of each state at the horizon, by default 0.
    """
    is_game = table.player.any()
    discount = objective.discount
    if objective.horizon:
        return solve_horizon(table, discount, objective.horizon, options, final=final)
    if options.method == "auto":
        tolerance = _scaled_to_rewards(tolerance, table)
    if objective.average:
        if is_game:
            raise PlayoutError("A game cannot be solved under average=True. Give it a discount or a horizon.")
        return solve_average(table, tolerance, options)
    if is_game and options.method != "auto":
        if acyclic := solve_by_components(table, discount, tolerance, options, max_size=1):
            return acyclic
        if options.method == "policy-iteration":
            raise PlayoutError(
                'Policy iteration can cycle in a game whose positions recur. Use method="auto".'
            )
    if discount < 1:
        return solve_discounted(table, discount, tolerance, options)
    if is_game:
        return solve_game(table, tolerance, options)
    return solve_total(table, tolerance, options)


def _scaled_to_rewards(tolerance: float, table: Transitions) -> float:
    """Tighten the tolerance where all rewards are so small that any policy would be within it."""
    largest_reward = float(max(table.reward.max(), -table.reward.min()))
    if largest_reward == 0:
        return tolerance
    return tolerance * min(1.0, 100 * largest_reward)
