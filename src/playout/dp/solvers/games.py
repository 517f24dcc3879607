"""Minimax for undiscounted games in which positions can recur. Play that never ends pays nothing more."""

from collections.abc import Iterator

import numpy as np

from playout.dp.errors import WAY_OUT
from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.dp.solvers.gauss_seidel import GaussSeidel
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.total import solve_total
from playout.errors import NotConvergedError, UnboundedError
from playout.problems.tables.transitions import Transitions, owners

PATIENCE = 20_000  # Sweeps in which the change must halve.


def solve_game(table: Transitions, tolerance: float, effort: SolverOptions) -> Optimum:
    """Find a strategy for each player by value iteration; the best replies to the two bound the value."""
    # Successors first; within a component, the positions that were found later tend to be the successors.
    order = np.argsort(-graph.components(table), kind="stable")[::-1]
    game = reshape.keep(table, np.ones(len(table.reward), bool), order)
    for values, choice in _candidates(game, tolerance, effort):
        try:
            upper, lower = (_best_reply(game, choice, player, values, tolerance, effort) for player in (0, 1))
        except UnboundedError:
            continue
        if not np.isfinite(gap := np.abs(upper.values + lower.values).max()):
            continue
        error = max(upper.error_bound, lower.error_bound)
        if gap / 2 + error <= max(tolerance, 2 * error):
            place = np.argsort(order)
            values, choice = (upper.values - lower.values) / 2, game.action[choice].astype(np.int64)
            return Optimum(
                values[place], choice[place], float(gap / 2 + error), max(upper.reach, lower.reach)
            )
    raise _unsettled()


def _candidates(
    game: Transitions, tolerance: float, effort: SolverOptions
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Values and strategies to try.

    A free loop can keep alive a value that only an early sweep believed in; a slight discount wears that away.
    """
    for discount, goal in (1.0, 1e-3), (1.0, 0.0), (0.99, 1e-3), (0.9999, 1e-3):
        bellman, values = Bellman(game, discount), np.zeros(game.n_states)
        margin = 4 * _iterate(bellman, values, goal * tolerance, effort)
        yield values, _strategies(bellman, values, margin)


def _iterate(bellman: Bellman, values: np.ndarray, goal: float, effort: SolverOptions) -> float:
    mark, waited, sweeps = np.inf, 0, GaussSeidel(bellman)
    while waited < PATIENCE:
        rounding = bellman.rounding(values)
        size = sweeps.improve(values, rounding).size
        effort.count(size)
        if size <= max(goal, rounding):
            return size + bellman.rounding(values)
        mark, waited = (size, 0) if size < mark / 2 else (mark, waited + 1)
    raise _unsettled()


def _strategies(bellman: Bellman, values: np.ndarray, margin: float) -> np.ndarray:
    """Of tied moves, a player who is ahead takes one that brings the end nearer whatever the reply."""
    game, choice = bellman.table, bellman.choice.copy()
    tied = bellman.regret(values) <= margin
    for player, lead in (0, values), (1, -values):
        mine = game.player == player
        onward = graph.attractor(
            game, tied, exits=game.ending > 0, targets=lead <= margin, opposed=~mine
        ).choice
        choice = np.where(mine & (onward >= 0), onward, choice)
    return choice


def _best_reply(
    game: Transitions,
    choice: np.ndarray,
    player: int,
    values: np.ndarray,
    tolerance: float,
    effort: SolverOptions,
) -> Optimum:
    usable = (game.player == player)[owners(game)]
    usable[choice] = True
    problem = reshape.best_response_problem(reshape.keep(game, usable), player)
    return solve_total(problem, tolerance / 4, effort.aside(), -values if player else values, above_only=True)


def _unsettled() -> NotConvergedError:
    return NotConvergedError(
        f"The game's total does not settle: play can collect rewards for ever. {WAY_OUT}"
    )
