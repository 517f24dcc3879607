"""The long-run average reward per step, where an ending restarts from the start distribution."""

import numpy as np

from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.dp.solvers.linear import DENSE
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.refinement import refined
from playout.dp.solvers.relative_values import Gains, gains_within
from playout.dp.solvers.total import solve_total
from playout.problems.tables.transitions import Transitions, offsets


def solve_average(table: Transitions, tolerance: float, effort: SolverOptions) -> Optimum:
    """The gain from each state, and the bias of a policy that earns it."""
    best = _iterate(table, tolerance, effort)
    return refined(table, 1.0, best, tolerance, lambda rest, _: _iterate(rest, tolerance / 2, effort.aside()))


def _iterate(table: Transitions, tolerance: float, effort: SolverOptions) -> Optimum:
    whole = Gains(table, effort)
    goal = tolerance * (1e-6 if table.n_states <= DENSE else 1)  # There, more digits cost next to nothing.
    if not (effort.method == "auto" and whole.converge_quickly(goal)):
        looped = _with_restarts(table)
        group, inside = graph.end_components(looped, np.ones(len(looped.reward), bool))
        if group.max() > 0:
            return _solve_multichain(table, looped, group, inside, tolerance, effort)
        whole.converge(tolerance)
    return Optimum(whole.bias, whole.choice, whole.error_bound, 1.0, np.full(table.n_states, whole.gain[0]))


def _solve_multichain(
    table: Transitions,
    looped: Transitions,
    group: np.ndarray,
    inside: np.ndarray,
    tolerance: float,
    effort: SolverOptions,
) -> Optimum:
    """Find the gain of staying in each end component, then the best one to head for (Ashok et al., 2017)."""
    size, n_pairs = table.n_states, len(table.reward)
    loops, states = gains_within(table, group[:size], inside[:n_pairs], effort)
    loops.converge(tolerance / 4)
    # Prizes for settling are lifted above 0, which is what never settling would earn.
    lift = np.ptp(loops.gain) + 100 * tolerance - loops.gain.min()
    can_settle, prize = np.zeros(size + 1, bool), np.zeros(size + 1)
    can_settle[states], prize[states] = True, loops.gain[loops.group] + lift
    heading, pair = reshape.with_stops(
        looped._replace(reward=np.zeros(len(looped.reward))), can_settle, prize
    )
    best = solve_total(heading, tolerance / 4, effort.aside())
    gain, choice = best.values - lift, pair[best.choice]
    settled = np.isin(group, group[choice < 0])
    choice[states] = np.where(settled[states], loops.table.action[loops.choice], choice[states])

    bias = np.zeros(size + 1)
    bias[states] = loops.bias * settled[states]
    policy = reshape.chain(looped, choice)
    excess = np.where(settled, 0.0, Bellman(policy, 1.0).q(bias) - np.r_[gain[:size], 0.0])
    passing = reshape.chain(policy._replace(reward=excess), np.where(settled, -1, np.arange(size + 1)))
    bias = (bias + solve_total(passing, tolerance, effort.aside()).values)[:size]
    bound = loops.error_bound + 2 * best.error_bound + loops.bellman.rounding(prize)
    return Optimum(bias - (table.start * bias).sum(), choice[:size], bound, 1.0, gain[:size])


def _with_restarts(table: Transitions) -> Transitions:
    """The table with no endings: they lead to one more state, which leads to the start."""
    table = reshape.unshared(table)
    size, ends, first = table.n_states, table.ending > 0, np.flatnonzero(table.start)
    places = np.r_[table.first_successor[1:][ends], np.full(len(first), len(table.successor))]
    first_successor = table.first_successor + offsets(ends)
    return Transitions(
        first_pair=np.r_[table.first_pair, len(ends) + 1],
        action=np.append(table.action, np.int32(0)),
        reward=np.r_[table.reward, 0.0],
        ending=np.zeros(len(ends) + 1),
        first_successor=np.r_[first_successor, first_successor[-1] + len(first)],
        successor=np.insert(table.successor, places, np.r_[np.full(ends.sum(), size), first]),
        probability=np.insert(table.probability, places, np.r_[table.ending[ends], table.start[first]]),
        start=np.r_[table.start, 0.0],
        player=np.zeros(size + 1, np.int8),
    )
