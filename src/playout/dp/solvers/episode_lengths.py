"""How long episodes last, which at discount 1 says how far an error in each step can add up."""

import numpy as np

from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman
from playout.dp.solvers.iterate import Iteration
from playout.dp.solvers.options import SolverOptions
from playout.problems.tables.transitions import Transitions, owners

LONGEST = 1e12  # Expected steps beyond which floats can hardly tell a long episode from an endless one.


def longest_good_episode(last: Iteration, residual: float, limit: float, effort: SolverOptions) -> float:
    """A number W such that no policy earns more than `values + residual * W`; infinity if none is below `limit`.

    If w falls by 1 with each nearly greedy action, and the others lose more than they can add to w, then a
    backup cannot raise `values + residual * w`, which must then lie above the optimum.
    """
    table, owner, limit = last.table, owners(last.table), min(limit, LONGEST)
    regret = last.bellman.regret(last.values) - last.rounding
    good, steps = regret <= 4 * residual, np.ones(table.n_states)
    while residual:
        near = reshape.keep(table, good)
        if graph.end_components(near, near.ending == 0)[1].any():
            return np.inf
        steps, _ = _count(near, np.ones(len(near.reward)), 0.1, limit, effort, steps)
        if steps.max() > limit:
            return np.inf
        rise = last.bellman.ahead(steps) - steps[owner] + 1
        if not (~good & (regret < residual * rise)).any():
            break
        good |= regret < residual * steps.max()
    return float(steps.max())


def shortest_of_best(
    table: Transitions,
    values: np.ndarray,
    resting: np.ndarray,
    residual: float,
    margin: float,
    effort: SolverOptions,
) -> tuple[np.ndarray, float]:
    """The policy that ends soonest by actions that tie for best, and how far below `values` it can fall.

    Each step is charged its action's regret, and a toll of about the noise in that regret, which settles ties.
    The `resting` pairs stay in a loop that pays nothing. No regret above `margin` is considered.
    """
    bellman, owner, toll = Bellman(table, 1.0), owners(table), 2 * residual
    regret, margin = bellman.regret(values) + bellman.rounding(values), max(margin, toll)
    tied = regret <= margin
    # Only where no tied action leads to an ending does the policy stay in a loop.
    stuck = graph.attractor(table, tied, exits=table.ending > 0).distance < 0
    rests = resting & (stuck & (np.abs(values) <= margin))[owner]
    pairs = np.flatnonzero(tied)
    options = reshape.take(table, np.where(rests[pairs], -1, pairs), owner[pairs])
    if (graph.way_out(options).distance < 0).any():
        return bellman.choice, np.inf
    charge = np.where(rests, values[owner], regret)[pairs].clip(0) / (toll or 1.0)
    charges, choice = _count(options, -1 - charge, 1e-4, LONGEST, effort)
    return pairs[choice], float(toll * charges.max())


def _count(
    table: Transitions,
    reward: np.ndarray,
    accuracy: float,
    limit: float,
    effort: SolverOptions,
    guess: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For rewards all of 1, or all of -1 or less: a bound on the size of the best totals, and their policy."""
    # Discounting keeps the totals of long episodes within what floats can solve for; it counts as an error.
    leak = 0.1 / limit if reward[0] > 0 else 0.0
    last = Iteration(table._replace(reward=reward), 1 - leak, effort.aside(), guess).converge(accuracy)
    totals = np.abs(last.values)
    short = last.change.size + 2 * last.rounding + 1.01 * leak * totals.max()
    return (totals / (1 - short) if short < 1 else np.full(table.n_states, np.inf)), last.choice
