"""Bounds on the length of episodes, which at discount 1 say how far an error in each step can add up."""

import numpy as np

from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman
from playout.dp.solvers.converge import converge_values
from playout.dp.solvers.iterates import TotalIterate
from playout.dp.solvers.options import SolverOptions
from playout.problems.tables.transitions import Transitions, owners

MAX_LENGTH = (
    1e12  # Beyond this many expected steps, floats can hardly tell a long episode from an endless one.
)


def longest_near_greedy_episode(iterate: TotalIterate, residual: float, limit: float) -> float:
    """Return a W such that no policy earns more than `values + residual * W`, or infinity if none is below `limit`.

    Suppose that w falls by 1 with each nearly greedy action, and that the other actions lose more than they can add
    to w. Then a backup cannot raise `values + residual * w`, so that lies above the optimum.
    """
    table = iterate.table
    owner = owners(table)
    limit = min(limit, MAX_LENGTH)
    regret = iterate.bellman.regret(iterate.values) - iterate.rounding
    near_greedy = regret <= 4 * residual
    steps = np.ones(table.n_states)
    while residual:
        restricted = reshape.keep(table, near_greedy)
        _, can_repeat = graph.end_components(restricted, restricted.ending == 0)
        if can_repeat.any():
            return np.inf
        one_per_step = np.ones(len(restricted.reward))
        steps, _ = _bound_totals(restricted, one_per_step, 0.1, limit, iterate.options, steps)
        if steps.max() > limit:
            return np.inf
        added_steps = iterate.bellman.expected_values(steps) - steps[owner] + 1
        if not (~near_greedy & (regret < residual * added_steps)).any():
            break
        near_greedy |= regret < residual * steps.max()
    return float(steps.max())


def shortest_greedy_policy(
    table: Transitions,
    values: np.ndarray,
    idle_pairs: np.ndarray,
    residual: float,
    margin: float,
    options: SolverOptions,
) -> tuple[np.ndarray, float]:
    """Find the policy that terminates soonest by actions that tie for best, and how far below `values` it can fall.

    Each step is charged its action's regret, plus a cost of about the noise in that regret, which settles ties.
    The `idle_pairs` stay within a zero-reward end component. No regret above `margin` is considered.
    """
    bellman = Bellman(table, 1.0)
    owner = owners(table)
    step_cost = 2 * residual
    margin = max(margin, step_cost)
    regret = bellman.regret(values) + bellman.rounding(values)
    tied = regret <= margin
    # The policy idles for ever only where no tied action leads to termination.
    stuck = graph.attractor(table, tied, exits=table.ending > 0).distance < 0
    idles = idle_pairs & (stuck & (np.abs(values) <= margin))[owner]
    pairs = np.flatnonzero(tied)
    candidates = reshape.take(table, np.where(idles[pairs], -1, pairs), owner[pairs])
    if (graph.paths_to_termination(candidates).distance < 0).any():
        return bellman.choice, np.inf
    charge = np.where(idles, values[owner], regret)[pairs].clip(0) / (step_cost or 1.0)
    total_charge, choice = _bound_totals(candidates, -1 - charge, 1e-4, MAX_LENGTH, options)
    return pairs[choice], float(step_cost * total_charge.max())


def _bound_totals(
    table: Transitions,
    reward: np.ndarray,
    accuracy: float,
    limit: float,
    options: SolverOptions,
    guess: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Bound the size of the best totals, and find their policy, where all rewards are 1 or all are -1 or less."""
    # A slight discount keeps the totals of long episodes within what floats can solve for. It counts as an error.
    leak = 0.1 / limit if reward[0] > 0 else 0.0
    iterate = TotalIterate(table._replace(reward=reward), 1 - leak, options.for_subproblem(), guess)
    converge_values(iterate, accuracy)
    totals = np.abs(iterate.values)
    error_per_step = iterate.change.size + 2 * iterate.rounding + 1.01 * leak * totals.max()
    if error_per_step < 1:
        return totals / (1 - error_per_step), iterate.choice
    return np.full(table.n_states, np.inf), iterate.choice
