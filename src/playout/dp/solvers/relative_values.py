"""Relative value iteration, for tables made of closed groups of states that each have one optimal gain."""

from __future__ import annotations

import numpy as np

from playout.dp.solvers import reshape
from playout.dp.solvers.bellman import Bellman
from playout.dp.solvers.extrapolation import Trail, worth_evaluating
from playout.dp.solvers.linear import DENSE, PolicyEquations
from playout.dp.solvers.options import SolverOptions
from playout.problems.tables.transitions import Transitions, offsets, owners

DAMPED = 0.6  # Moving only part of the way keeps a periodic chain from oscillating (Puterman, 1994, 8.5.4).


class Gains:
    """Each group's gain lies from `low` to `high` (Odoni, 1969), and the policy `choice` earns at least `low`.

    Groups are runs of states. An ending restarts from `start`, which sums to 1 in each group. The `bias` is kept
    at zero on average over `start`, so a restart adds nothing to a backup.
    """

    def __init__(self, table: Transitions, effort: SolverOptions, group: np.ndarray | None = None) -> None:
        self.table, self.effort, self.bellman = table, effort, Bellman(table, 1.0)
        self.group = np.zeros(table.n_states, np.int64) if group is None else group
        self.first = offsets(np.bincount(self.group))[:-1]
        self.starts = np.flatnonzero(table.start)
        self.bias, self.backed_up = np.zeros(table.n_states), np.empty(table.n_states)
        self.equations = PolicyEquations(1.0, self.group)
        self.trail = Trail(table.n_states, closed=True)
        self.low = self.high = np.zeros(len(self.first))
        self.span, self.rounding, self.switches, self.goal = np.inf, 0.0, 0, 0.0

    @property
    def choice(self) -> np.ndarray:
        return self.bellman.choice

    @property
    def gain(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @property
    def error_bound(self) -> float:
        return float((self.high - self.low).max() / 2)

    def converge_quickly(self, goal: float) -> bool:
        """Try what needs few sweeps on a table that mixes well; say whether that was enough."""
        self.goal, stride = goal, 1.0
        for _ in range(30):
            before = self.span
            if self._is_done():
                return True
            if self.span > 0.7 * before:
                stride = DAMPED
            self._move(stride)
            self._follow(stride)
        return False

    def converge(self, goal: float) -> Gains:
        """Go on until each gain is known to within `goal`, or as well as rounding allows."""
        self.goal, budget = goal, 600
        if self.effort.method == "value-iteration":
            while not self._is_done():
                self._move(DAMPED)
        elif self.effort.method == "policy-iteration" or self.table.n_states <= DENSE:
            self._policy_iteration(np.inf)
        else:
            while not (self._policy_iteration(budget) or self._modified_policy_iteration(budget // 20)):
                budget *= 2
        return self

    def _is_done(self) -> bool:
        (_, _, self.switches), self.rounding = self.bellman.improve(self.bias, self.backed_up)
        change = self.backed_up - self.bias
        low, high = np.minimum.reduceat(change, self.first), np.maximum.reduceat(change, self.first)
        margin = 3 * self.rounding + np.abs(self._at_start(self.bias))
        self.low, self.high, self.span = low - margin, high + margin, float((high - low).max() / 2)
        self.effort.count(self.span)
        return self.error_bound <= self.goal or self.span <= self.rounding

    def _at_start(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.group[self.starts], self.table.start[self.starts] * values[self.starts])

    def _settle(self, before: np.ndarray, after: np.ndarray, stride: float) -> None:
        """Let `after` be only that share of the way from `before`, and zero at the start."""
        if stride < 1:
            after *= stride
            after += (1 - stride) * before
        level = self._at_start(after)
        after -= level if len(level) == 1 else level[self.group]

    def _move(self, stride: float) -> None:
        self._settle(self.bias, self.backed_up, stride)
        self.bias, self.backed_up = self.backed_up, self.bias

    def _follow(self, stride: float) -> None:
        def sweep(bias: np.ndarray, out: np.ndarray) -> float:
            change = self.bellman.follow(bias, out)
            self._settle(bias, out, stride)
            return change.half_span

        unsettled = self.switches / self.table.n_states if self.effort.iterations > 1 else 1.0
        self.trail.follow(sweep, self.bias, max(worth_evaluating(self.span, unsettled), self.goal / 20), 3)

    def _modified_policy_iteration(self, rounds: int) -> bool:
        for _ in range(rounds):
            if self._is_done():
                return True
            self._move(DAMPED)
            self._follow(DAMPED)
        return False

    def _policy_iteration(self, budget: float) -> bool:
        """Howard's method. If the budget runs out, the best bias seen is kept."""
        best, best_span = self.bias.copy(), self.span
        limit, solved, seen = self.equations.work + budget, True, set()
        while self.equations.work < limit:
            repeated = (key := hash(self.choice.tobytes())) in seen
            seen.add(key)
            policy = reshape.chain(self.table, self.choice)
            guess = self.bias if solved else best
            self.backed_up, solved = self.equations.solve(policy, guess, self.goal / 4, budget)
            self._move(1.0)
            if self._is_done() and (solved or self.error_bound <= self.goal):
                return True
            if self.span < best_span:
                best, best_span = self.bias.copy(), self.span
            if repeated and budget == np.inf:
                # Rounding has made it cycle, so sweep for as long as that helps.
                self.bias, before = best, np.inf
                while not self._modified_policy_iteration(500) and self.span < 0.9 * before:
                    before = self.span
                self._is_done()
                return True
        self.bias, self.span = best, best_span
        return False


def gains_within(
    table: Transitions, group: np.ndarray, inside: np.ndarray, effort: SolverOptions
) -> tuple[Gains, np.ndarray]:
    """The problem of staying in each end component for ever, and the states of `table` that it holds."""
    states = np.flatnonzero(group >= 0)
    states = states[np.argsort(group[states], kind="stable")]
    loops, group = reshape.keep(table, inside, states), group[states].astype(np.int64)
    restarts = np.bincount(group[owners(loops)], loops.ending) > 0
    is_first = np.r_[True, group[1:] != group[:-1]]
    start = np.where(restarts[group], loops.start, is_first)
    return Gains(loops._replace(start=start), effort, group), states
