"""The optimum of a table under any objective."""

from playout.dp.errors import within_memory
from playout.dp.solvers import graph, reshape
from playout.dp.solvers.average import solve_average
from playout.dp.solvers.backward_induction import solve_acyclic, solve_horizon
from playout.dp.solvers.bellman import Optimum
from playout.dp.solvers.discounted import solve_discounted
from playout.dp.solvers.games import solve_game
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.total import solve_total
from playout.errors import PlayoutError
from playout.problems.objective import Objective
from playout.problems.tables.transitions import Transitions


@within_memory()
def optimise(table: Transitions, objective: Objective, tolerance: float, effort: SolverOptions) -> Optimum:
    """The optimum to within `tolerance`, or as near as rounding allows. The time limit plays no part."""
    is_game, discount = table.player.any(), objective.discount
    if objective.horizon:
        return solve_horizon(table, discount, objective.horizon, effort)
    if effort.method == "auto":  # Where all rewards are tiny, any policy would be within the tolerance.
        tolerance *= min(1.0, 100 * float(max(table.reward.max(), -table.reward.min()))) or 1.0
    if objective.average:
        if is_game:
            raise PlayoutError("A game cannot be solved under average=True. Give it a discount or a horizon.")
        return solve_average(table, tolerance, effort)
    if is_game or (discount == 1 and effort.method == "auto"):
        table = reshape.with_endings(table)
        if acyclic := graph.backward_order(table):
            return solve_acyclic(table, discount, *acyclic, tolerance, effort)
    if is_game and effort.method == "policy-iteration":
        raise PlayoutError('Policy iteration can cycle in a game whose positions recur. Use method="auto".')
    if discount < 1:
        return solve_discounted(table, discount, tolerance, effort)
    return (solve_game if is_game else solve_total)(table, tolerance, effort)
