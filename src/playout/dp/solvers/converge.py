"""Bringing an iterate to its goal by the method that the user chose, and what "auto" chooses."""

from playout.dp.solvers import gauss_seidel
from playout.dp.solvers.iterates import RelativeIterate, TotalIterate
from playout.dp.solvers.linear import MAX_DENSE_STATES
from playout.dp.solvers.modified_policy_iteration import Limits, modified_policy_iteration
from playout.dp.solvers.policy_iteration import average_reward_policy_iteration, policy_iteration
from playout.dp.solvers.value_iteration import value_iteration

FIRST_BUDGET = 600  # The work that a method gets on its first turn, in sweeps of one policy.

# Without termination, plain sweeps get the constant part of the values for free. Gauss-Seidel sweeps would lose
# that, so modified policy iteration gets more time there.
_LIMITS_WITHOUT_TERMINATION = Limits(max_sweeps=1000, halving_iterations=8, slow_ratio=0.6)
_LIMITS_WITH_TERMINATION = Limits(max_sweeps=1000, halving_iterations=4, slow_ratio=0.2)


def converge_values(iterate: TotalIterate, goal: float) -> None:
    """Iterate until the residual is within `goal`, rounding included, or is no more than rounding."""
    iterate.set_goal(goal)
    method = iterate.options.method
    if method == "value-iteration" or iterate.table.player.any():  # Policy iteration can cycle in a game.
        value_iteration(iterate)
    elif method == "policy-iteration":
        policy_iteration(iterate)
    else:
        _converge_values_automatically(iterate)


def _converge_values_automatically(iterate: TotalIterate) -> None:
    if not iterate.values.any():  # The backup of zero values is just the best reward.
        iterate.values = iterate.table.reward[iterate.choice]
    if iterate.bellman.never_terminates:
        converged = modified_policy_iteration(iterate, _LIMITS_WITHOUT_TERMINATION)
    else:
        converged = modified_policy_iteration(iterate, _LIMITS_WITH_TERMINATION, extrapolate=True)
    if iterate.table.n_states <= MAX_DENSE_STATES:  # Finishing exactly costs next to nothing.
        policy_iteration(iterate)
    elif not converged:
        _converge_slowly_mixing(iterate)


def _converge_slowly_mixing(iterate: TotalIterate) -> None:
    """Give equal, doubling budgets to Gauss-Seidel sweeps and to policy iteration, as either can be far faster."""
    with gauss_seidel.in_flow_order(iterate) as ordered:
        over_relaxation = gauss_seidel.OverRelaxation()
        budget = FIRST_BUDGET
        while not gauss_seidel.gauss_seidel_iteration(ordered, over_relaxation, budget):
            if policy_iteration(ordered, budget):
                break
            budget *= 2


def converge_gains(iterate: RelativeIterate, goal: float) -> None:
    """Iterate until each gain is known to within `goal`, or as well as rounding allows."""
    iterate.goal = goal
    iterate.is_damped = True
    method = iterate.options.method
    if method == "value-iteration":
        value_iteration(iterate)
    elif method == "policy-iteration" or iterate.table.n_states <= MAX_DENSE_STATES:
        average_reward_policy_iteration(iterate)
    else:
        budget = FIRST_BUDGET
        while not average_reward_policy_iteration(iterate, budget):
            if modified_policy_iteration(iterate, Limits(max_iterations=budget // 20)):
                break
            budget *= 2


def converge_gains_if_quick(iterate: RelativeIterate, goal: float) -> bool:
    """Try the few iterations that a well-mixing table with one gain needs, and say whether they were enough."""
    iterate.goal = goal
    return modified_policy_iteration(iterate, Limits(max_iterations=30))
