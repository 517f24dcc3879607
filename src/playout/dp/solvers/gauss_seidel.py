"""Gauss-Seidel sweeps, which use each state's new value at once (Puterman, 1994, section 6.3.3).

They suit tables that mix slowly, such as large grids, and cannot be shared among threads. Two speed-ups stand beside
them. Ordering the states along the flow of value lets one sweep carry a reward across the table. Successive
over-relaxation moves each value past its backup, which solves a large slippery grid about four times as fast.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy import uint64

from playout.dp.solvers import graph, reshape
from playout.dp.solvers.backups import (
    PolicyRows,
    action_value,
    packed_span,
    policy_value,
    row_kernel,
    store_row,
    sweep_kernel,
)
from playout.dp.solvers.bellman import Bellman, Change
from playout.dp.solvers.iterates import TotalIterate
from playout.problems.tables.transitions import Transitions

SWEEPS_PER_POLICY = 12
RELAXATIONS = 0.75, 0.4, 0.0  # The strengths of over-relaxation. Each gives way to the next if it diverges.
DIVERGENCE = 30  # Sweeps diverge if the residual grows this many times over,
PATIENCE = 30  # or if it sets no new low in this many iterations.


def gauss_seidel_iteration(iterate: TotalIterate, over_relaxation: OverRelaxation, budget: int) -> bool:
    """Run modified policy iteration by Gauss-Seidel sweeps, and say whether it converged in `budget` sweeps."""
    values = iterate.values
    sweeps = GaussSeidel(iterate.bellman, over_relaxation.strength)
    over_relaxation.begin(values)
    previous = np.inf
    slow_iterations = 0
    for _ in range(budget // SWEEPS_PER_POLICY):
        iterate.rounding = iterate.bellman.rounding(values)
        slack = iterate.rounding if iterate.change.low < 0 else 0.0
        change = sweeps.improve_policy(values, slack)
        iterate.options.count_iteration(change.size)
        if change.size <= iterate.sufficient_residual:
            iterate.improve_policy()  # Only a plain backup gives an error bound.
            if iterate.has_converged():
                return True
            sweeps = GaussSeidel(iterate.bellman, over_relaxation.strength)
            sweeps.improve_policy(values, slack)

        is_slow = change.switches == 0 and 0.6 * previous < change.size < previous
        slow_iterations = slow_iterations + 1 if is_slow else 0
        if (
            slow_iterations == 4
        ):  # The policy has settled and only its values lag, which suits a linear solver.
            break
        previous = change.size

        over_relaxation.record(values, change.size)
        policy_residual = _evaluate_partially(sweeps, values, iterate.evaluation_goal)
        if over_relaxation.is_diverging(max(change.size, policy_residual)):
            over_relaxation.back_off(values)
            sweeps = GaussSeidel(iterate.bellman, over_relaxation.strength)
    return False


def _evaluate_partially(sweeps: GaussSeidel, values: np.ndarray, goal: float) -> float:
    """Sweep the policy a few times, and return the last residual."""
    first = sweeps.sweep_policy(values).size
    residual = first
    for _ in range(SWEEPS_PER_POLICY - 1):
        if not goal < residual <= DIVERGENCE * first:
            break
        residual = sweeps.sweep_policy(values).size
    return residual


class OverRelaxation:
    """The strength of over-relaxation, and the best values so far, to go back to if it diverges."""

    def __init__(self) -> None:
        self._strengths = list(RELAXATIONS)

    @property
    def strength(self) -> float:
        return self._strengths[0]

    def begin(self, values: np.ndarray) -> None:
        self._best_values = values.copy()
        self._best_residual = np.inf
        self._iterations_since_best = 0

    def record(self, values: np.ndarray, residual: float) -> None:
        self._iterations_since_best += 1
        if residual < self._best_residual:
            self._best_values[:] = values
            self._best_residual = residual
            self._iterations_since_best = 0

    def is_diverging(self, residual: float) -> bool:
        if self.strength == 0:
            return False
        return self._iterations_since_best > PATIENCE or not residual <= DIVERGENCE * self._best_residual

    def back_off(self, values: np.ndarray) -> None:
        """Restore the best values, and go on with the next weaker strength."""
        del self._strengths[0]
        values[:] = self._best_values
        self._iterations_since_best = 0


@contextmanager
def in_flow_order(iterate: TotalIterate) -> Iterator[TotalIterate]:
    """Give a copy of `iterate` with its states in the order in which value flows, and copy the result back."""
    order, distance = _flow_order(iterate.table, iterate.values)
    table = reshape.reorder(iterate.table, order)

    # A sweep carries a rise in value far and a fall only one step. So start below the optimum,
    # with the policy that heads for the most valuable states.
    effective_horizon = 1 / (1 - iterate.discount) if iterate.discount < 1 else np.inf
    steps = min(10.0 * (distance.max() + 1), effective_horizon)
    lowered = iterate.values[order] + min(iterate.change.low, 0) * steps
    ordered = TotalIterate(table, iterate.discount, iterate.options, lowered)
    ordered.set_goal(iterate.goal)
    nearest = Bellman(table._replace(reward=np.zeros_like(table.reward)), 1.0)
    nearest.optimality_backup(-distance[order].astype(float), ordered.backed_up)
    ordered.choice[:] = nearest.choice

    yield ordered

    iterate.values[order] = ordered.values
    iterate.backed_up[order] = ordered.backed_up
    iterate.choice[order] = table.action[ordered.choice]
    iterate.change = ordered.change
    iterate.residual = ordered.residual
    iterate.rounding = ordered.rounding
    iterate.setbacks = ordered.setbacks


def _flow_order(table: Transitions, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order the states by component, successors first, and within one by their distance from its best states.

    Also returns that distance for each state.
    """
    component = graph.strong_components(table)
    best = np.full(component.max() + 1, -np.inf)
    np.maximum.at(best, component, values)
    mean = np.minimum(best, np.bincount(component, values) / np.bincount(component))
    peaks = values >= (best - 0.3 * (best - mean))[component]
    paths = graph.attractor(table, np.ones(len(table.reward), bool), targets=peaks, within=component)
    return paths.order[np.argsort(component[paths.order], kind="stable")], paths.distance


class GaussSeidel:
    """In-place sweeps of `bellman`'s table and policy. After a plain backup has changed the policy, make a new one."""

    def __init__(self, bellman: Bellman, relaxation: float = 0.0) -> None:
        self.bellman = bellman
        self.relaxation = relaxation
        self.factor = np.zeros(
            bellman.table.n_states
        )  # Each state's relaxation factor, or 0 until it is known.

    def improve_policy(self, values: np.ndarray, slack: float) -> Change:
        """Back up each state by its best action. The policy switches only for an advantage above `slack`."""
        bellman = self.bellman
        changes = bellman.slices.in_turn(
            _optimality_sweep,
            bellman.table,
            bellman.policy_rows,
            self.factor,
            values,
            bellman.choice,
            slack,
            self.relaxation,
        )
        return Change.combine(changes)

    def sweep_policy(self, values: np.ndarray) -> Change:
        """Back up each state by the policy of the last `improve_policy`, with over-relaxation."""
        bellman = self.bellman
        changes = bellman.policy_slices.in_turn(_policy_sweep, bellman.policy_rows, self.factor, values)
        return Change.combine(changes)


@sweep_kernel
def _optimality_sweep(
    first: int,
    last: int,
    table: Transitions,
    rows: PolicyRows,
    factor: np.ndarray,
    values: np.ndarray,
    choice: np.ndarray,
    slack: float,
    relaxation: float,
) -> tuple[float, float, int]:
    """Do `backups.optimality_sweep` in place, and keep each state's relaxation `factor` up to date."""
    low, high = np.inf, -np.inf
    switches = 0
    for state in range(uint64(first), uint64(last)):
        sign = 1.0 - 2.0 * table.player[state]
        current = choice[state]
        current_q = -np.inf
        greedy = current
        best_q = -np.inf
        for pair in range(table.first_pair[state], table.first_pair[state + uint64(1)]):
            q = action_value(table, pair, sign, rows.discount, values)
            current_q = q if pair == current else current_q
            greedy = pair if q > best_q else greedy
            best_q = max(best_q, q)
        switch = current_q < best_q - slack
        choice[state] = greedy if switch else current
        switches += switch
        if rows.pair[state] != choice[state] or factor[state] == 0:
            store_row(table, state, choice[state], rows)
            factor[state] = _relaxation_factor(rows, state, relaxation)
        change = sign * best_q - values[state]
        values[state] = sign * best_q
        low, high = min(low, change), max(high, change)
    return low, high, switches


@row_kernel
def _relaxation_factor(rows: PolicyRows, state: int, relaxation: float) -> float:
    """Return the multiple of its residual by which a sweep moves a state's value.

    It solves the state's equation as if the state moved together with the fraction `relaxation` of the successors
    that the sweep has yet to reach. At 0 that solves only for the state's own self-loop.
    """
    stays = 0.0
    later = 0.0
    begin, first_probability, length = packed_span(rows, state)
    for i in range(length):
        successor = uint64(rows.successor[begin + i])
        weight = rows.discount * rows.probability[first_probability + i]
        stays += weight if successor == state else 0.0
        later += weight if successor > state else 0.0
    leaves = 1 - stays
    return 1 / (leaves - relaxation * min(later, 0.4 * leaves)) if leaves > 1e-12 else 1.0


@sweep_kernel
def _policy_sweep(
    first: int, last: int, rows: PolicyRows, factor: np.ndarray, values: np.ndarray
) -> tuple[float, float]:
    """Move each value by its `factor` times its residual under the policy, and return the residuals' range."""
    low, high = np.inf, -np.inf
    for state in range(uint64(first), uint64(last)):
        residual = policy_value(rows, state, values) - values[state]
        values[state] += factor[state] * residual
        low, high = min(low, residual), max(high, residual)
    return low, high
