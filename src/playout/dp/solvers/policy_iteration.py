"""Policy iteration (Sutton & Barto, section 4.3), with each policy evaluated by solving its linear equations.

A `budget` limits the work, counted in sweeps of one policy, so that `converge` can take turns with other methods.
"""

import numpy as np

from playout.dp.solvers.iterates import RelativeIterate, TotalIterate
from playout.dp.solvers.modified_policy_iteration import Limits, modified_policy_iteration


def policy_iteration(iterate: TotalIterate, budget: float = np.inf) -> bool:
    """Alternate policy evaluation and policy improvement, and say whether that converged within the budget."""
    work_limit = iterate.equations.work + budget
    while iterate.equations.work < work_limit:
        iterate.evaluate_policy(budget)
        iterate.improve_policy()
        if iterate.has_converged():
            return True
        iterate.accept_backup()
    return False


def average_reward_policy_iteration(iterate: RelativeIterate, budget: float = np.inf) -> bool:
    """Run policy iteration for the gain (Howard, 1960), and say whether it converged within the budget.

    A policy with several recurrent classes has no bias, so a step can make the values far worse. The best values
    seen are therefore kept, and restored if the budget runs out.
    """
    best_values = iterate.values.copy()
    best_residual = iterate.residual
    policies_seen = set()
    solved = True
    work_limit = iterate.equations.work + budget
    while iterate.equations.work < work_limit:
        policy_key = hash(iterate.choice.tobytes())
        solved = iterate.evaluate_policy(iterate.values if solved else best_values, budget)
        iterate.improve_policy()
        if iterate.has_converged() and (solved or iterate.error_bound <= iterate.goal):
            return True
        if iterate.residual < best_residual:
            best_values = iterate.values.copy()
            best_residual = iterate.residual
        if policy_key in policies_seen and budget == np.inf:  # Only rounding can make it cycle.
            iterate.values = best_values
            _sweep_while_it_helps(iterate)
            return True
        policies_seen.add(policy_key)
    iterate.values = best_values
    iterate.residual = best_residual
    return False


def _sweep_while_it_helps(iterate: RelativeIterate) -> None:
    previous = np.inf
    while not modified_policy_iteration(iterate, Limits(max_iterations=500)):
        if not iterate.residual < 0.9 * previous:
            break
        previous = iterate.residual
    iterate.improve_policy()
