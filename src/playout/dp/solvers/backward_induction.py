"""Backward induction: over the steps of a horizon, or over the states of a table without cycles.

Each step can lose its rounding twice: in the backup, and in a tie that goes to the shorter episode.
"""

import numpy as np
from numpy import uint64

from playout.dp.solvers.backups import ahead, sweep
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.refinement import refined
from playout.errors import TooLargeError
from playout.problems.tables.transitions import Transitions
from playout.util.memory import fits


def solve_acyclic(
    table: Transitions,
    discount: float,
    order: np.ndarray,
    longest: int,
    tolerance: float,
    effort: SolverOptions,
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
    bellman.slices.in_turn(_back_up, *backup)
    return Optimum(now[0], bellman.choice, 2 * longest * bellman.rounding(now[0]), float(longest))


def solve_horizon(
    table: Transitions, discount: float, horizon: int, effort: SolverOptions, *, every_step: bool = True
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
        bellman.slices.at_once(_back_up, *backup)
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


@sweep
def _back_up(
    first: int,
    last: int,
    table: Transitions,
    discount: float,
    order: np.ndarray,
    now: tuple[np.ndarray, np.ndarray],
    then: tuple[np.ndarray, np.ndarray],
    choice: np.ndarray,
    slack: float,
) -> None:
    """Back up (values, episode lengths) from `then` to `now`; of tied actions take the one that ends soonest.

    Actions tie when they differ by no more than `slack`, relative to their value. The lengths may be empty,
    if no episode can end.
    """
    for state in order[first:last]:
        sign, pairs = (
            1.0 - 2.0 * table.player[state],
            range(table.first_pair[state], table.first_pair[state + 1]),
        )
        best, second, chosen = -np.inf, -np.inf, 0
        for pair in pairs:
            q = table.reward[uint64(pair)] + sign * discount * ahead(table, pair, then[0])
            best, second, chosen = max(best, q), max(second, min(best, q)), pair if q > best else chosen
        if len(now[1]):
            tied, shortest = best - slack * abs(best), np.inf
            for pair in pairs if second >= tied else range(chosen, chosen + 1):
                if (
                    second < tied
                    or table.reward[pair] + sign * discount * ahead(table, pair, then[0]) >= tied
                ):
                    length = 1 + ahead(table, pair, then[1])
                    if length < shortest:
                        shortest, chosen = length, pair
            now[1][state] = shortest
        now[0][state], choice[state] = sign * best, chosen
