"""Minimax for undiscounted games in which positions can recur. Play that never ends pays nothing more."""

from collections.abc import Iterator

import numpy as np

from playout.dp.errors import MAKE_IT_FINITE
from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.dp.solvers.components.solve import solve_by_components
from playout.dp.solvers.gauss_seidel import GaussSeidel
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.total import solve_total
from playout.errors import NotConvergedError, UnboundedError
from playout.problems.tables.transitions import Transitions, owners

PATIENCE = 20_000  # The residual must halve within this many sweeps.


def solve_game(table: Transitions, tolerance: float, options: SolverOptions) -> Optimum:
    """Find a strategy for each player by value iteration. The best responses to the two bound the value."""
    if options.method == "auto" and (optimum := solve_by_components(table, 1.0, tolerance, options)):
        return optimum
    table = reshape.absorbing_as_terminal(table)
    # Successors come first. Within a component, the positions that were found later tend to be the successors.
    order = np.argsort(-graph.strong_components(table), kind="stable")[::-1]
    game = reshape.reorder(table, order)
    for values, choice in _candidates(game, tolerance, options):
        try:
            first = _best_response(game, choice, 0, values, tolerance, options)
            second = _best_response(game, choice, 1, values, tolerance, options)
        except UnboundedError:
            continue
        gap = np.abs(first.values + second.values).max()
        error = max(first.error_bound, second.error_bound)
        if np.isfinite(gap) and gap / 2 + error <= max(tolerance, 2 * error):
            position = np.argsort(order)
            return Optimum(
                values=((first.values - second.values) / 2)[position],
                choice=game.action[choice].astype(np.int64)[position],
                error_bound=float(gap / 2 + error),
                sensitivity=max(first.sensitivity, second.sensitivity),
            )
    raise _does_not_settle()


def _candidates(
    game: Transitions, tolerance: float, options: SolverOptions
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield values and strategies to try.

    A zero-reward cycle can preserve a wrong value from an early sweep. A slight discount wears that away.
    """
    for discount, accuracy in (1.0, 1e-3), (1.0, 0.0), (0.99, 1e-3), (0.9999, 1e-3):
        bellman = Bellman(game, discount)
        values = np.zeros(game.n_states)
        residual = _gauss_seidel_value_iteration(bellman, values, accuracy * tolerance, options)
        yield values, _strategies(bellman, values, margin=4 * residual)


def _gauss_seidel_value_iteration(
    bellman: Bellman, values: np.ndarray, goal: float, options: SolverOptions
) -> float:
    """Sweep `values` in place until they change by no more than `goal`. Return that change, with its rounding."""
    sweeps = GaussSeidel(bellman)
    residual_to_halve = np.inf
    waited = 0
    while waited < PATIENCE:
        rounding = bellman.rounding(values)
        residual = sweeps.improve_policy(values, rounding).size
        options.count_iteration(residual)
        if residual <= max(goal, rounding):
            return residual + bellman.rounding(values)
        waited += 1
        if residual < residual_to_halve / 2:
            residual_to_halve = residual
            waited = 0
    raise _does_not_settle()


def _strategies(bellman: Bellman, values: np.ndarray, margin: float) -> np.ndarray:
    """Choose greedy moves. Of tied ones, a player who is ahead takes one that nears the end whatever the reply."""
    game = bellman.table
    choice = bellman.choice.copy()
    tied = bellman.regret(values) <= margin
    for player, lead in (0, values), (1, -values):
        to_move = game.player == player
        progress = graph.attractor(
            game, tied, exits=game.ending > 0, targets=lead <= margin, opposed=~to_move
        )
        choice = np.where(to_move & (progress.choice >= 0), progress.choice, choice)
    return choice


def _best_response(
    game: Transitions,
    choice: np.ndarray,
    player: int,
    values: np.ndarray,
    tolerance: float,
    options: SolverOptions,
) -> Optimum:
    """Bound what `player` can earn, in that player's own rewards, if the other keeps to `choice`."""
    usable = (game.player == player)[owners(game)]
    usable[choice] = True
    problem = reshape.as_one_player(reshape.keep(game, usable), player)
    guess = -values if player else values
    return solve_total(problem, tolerance / 4, options.for_subproblem(), guess, upper_bound_only=True)


def _does_not_settle() -> NotConvergedError:
    return NotConvergedError(
        f"The game's total does not settle: play can collect rewards for ever. {MAKE_IT_FINITE}"
    )
