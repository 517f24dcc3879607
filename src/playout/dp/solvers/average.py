"""The long-run average reward per step, where termination restarts from the start distribution."""

import numpy as np

from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.dp.solvers.converge import converge_gains, converge_gains_if_quick
from playout.dp.solvers.iterates import RelativeIterate
from playout.dp.solvers.linear import MAX_DENSE_STATES
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.refinement import refine
from playout.dp.solvers.total import solve_total
from playout.problems.tables.transitions import Transitions


def solve_average(table: Transitions, tolerance: float, options: SolverOptions) -> Optimum:
    """Find the optimal gain from each state, and the bias of a policy that earns it."""

    def solve_shaped(shaped: Transitions, potential: np.ndarray) -> Optimum:
        return _iterate(shaped, tolerance / 2, options.for_subproblem())

    return refine(table, 1.0, _iterate(table, tolerance, options), tolerance, solve_shaped)


def _iterate(table: Transitions, tolerance: float, options: SolverOptions) -> Optimum:
    """Solve as if all states had one gain, unless the table turns out to have several end components."""
    iterate = RelativeIterate(table, options)
    # In a small table, more digits cost next to nothing.
    quick_goal = tolerance * 1e-6 if table.n_states <= MAX_DENSE_STATES else tolerance
    converged = options.method == "auto" and converge_gains_if_quick(iterate, quick_goal)
    if not converged:
        restarting = reshape.with_restarts(table)
        component, inside = graph.end_components(restarting, np.ones(len(restarting.reward), bool))
        if component.max() > 0:
            return _solve_multichain(table, restarting, component, inside, tolerance, options)
        converge_gains(iterate, tolerance)
    gain = np.full(table.n_states, iterate.gain[0])
    return Optimum(iterate.values, iterate.choice, iterate.error_bound, sensitivity=1.0, gain=gain)


def _solve_multichain(
    table: Transitions,
    restarting: Transitions,
    component: np.ndarray,
    inside: np.ndarray,
    tolerance: float,
    options: SolverOptions,
) -> Optimum:
    """Find the gain of staying in each end component, then the best one to head for (Ashok et al., 2017).

    `restarting` is the table with its one extra state for a restart. `component` and `inside` describe its end
    components, as `graph.end_components` gives them.
    """
    n_states = table.n_states
    components, group, states = reshape.within_end_components(
        table, component[:n_states], inside[: len(table.reward)]
    )
    staying = RelativeIterate(components, options, group)
    converge_gains(staying, tolerance / 4)

    # Settling in a component pays its gain once. The payoffs are lifted above 0, which never settling would earn.
    lift = np.ptp(staying.gain) + 100 * tolerance - staying.gain.min()
    can_settle = np.zeros(n_states + 1, bool)
    can_settle[states] = True
    payoff = np.zeros(n_states + 1)
    payoff[states] = staying.gain[group] + lift
    unrewarded = restarting._replace(reward=np.zeros(len(restarting.reward)))
    stopping, original_pair = reshape.with_stop_actions(unrewarded, can_settle, payoff)
    heading = solve_total(stopping, tolerance / 4, options.for_subproblem())
    gain = (heading.values - lift)[:n_states]
    choice = original_pair[heading.choice]
    settled = np.isin(component, component[choice < 0])
    choice[states] = np.where(settled[states], components.action[staying.choice], choice[states])

    # The bias of a transient state is the total by which its rewards exceed the gain until it settles.
    bias = np.zeros(n_states + 1)
    bias[states] = staying.values * settled[states]
    chain = reshape.chain(restarting, choice)
    excess = np.where(settled, 0.0, Bellman(chain, 1.0).q(bias) - np.r_[gain, 0.0])
    transient = reshape.chain(chain._replace(reward=excess), np.where(settled, -1, np.arange(n_states + 1)))
    bias = (bias + solve_total(transient, tolerance, options.for_subproblem()).values)[:n_states]
    bias = bias - (table.start * bias).sum()

    bound = staying.error_bound + 2 * heading.error_bound + staying.bellman.rounding(payoff)
    return Optimum(bias, choice[:n_states], bound, sensitivity=1.0, gain=gain)
