"""The values and the policy that an iterative method works on, for totals and for the average reward.

The methods are written once, in terms of `Iterate`. No error bound depends on how the values were found: each rests
on the last call of `improve_policy`, which is one plain Bellman backup.
"""

from abc import ABC, abstractmethod

import numpy as np

from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman, Change
from playout.dp.solvers.linear import PolicyEquations
from playout.dp.solvers.options import SolverOptions
from playout.problems.tables.transitions import Transitions, offsets

MAX_SETBACKS = 30  # After this many policies that are no better than an earlier one, rounding is the cause.
DAMPING = (
    0.6  # The aperiodicity transformation, without which a periodic chain oscillates (Puterman, 1994, 8.5.4).
)


class Iterate(ABC):
    """Values and a policy on their way to the optimum.

    Attributes
    ----------
    values : ndarray
        The current value of each state.
    backed_up : ndarray
        The Bellman backup of `values`, as of the last `improve_policy`.
    change : Change
        The range of `backed_up - values`.
    rounding : float
        A bound on the rounding error in each entry of `backed_up`.
    residual : float
        The size of `change`, in the norm that the error bound uses.
    goal : float
        The accuracy at which to stop.
    """

    def __init__(self, table: Transitions, options: SolverOptions, equations: PolicyEquations) -> None:
        self.table = table
        self.options = options
        self.equations = equations
        self.discount = equations.discount
        self.bellman = Bellman(table, self.discount)
        self.values = np.zeros(table.n_states)
        self.backed_up = np.empty(table.n_states)
        self.change = Change(-np.inf, np.inf)
        self.rounding = 0.0
        self.residual = np.inf
        self.goal = 0.0

    @property
    def choice(self) -> np.ndarray:
        """The policy, as the pair that each state takes."""
        return self.bellman.choice

    def improve_policy(self) -> None:
        """Back up every state by its best action, into `backed_up`, and make the policy greedy."""
        self.change, self.rounding = self.bellman.optimality_backup(self.values, self.backed_up)
        self.residual = self._measure_residual()
        self.options.count_iteration(self.residual)

    def accept_backup(self) -> None:
        """Make `backed_up` the current values."""
        self.values, self.backed_up = self.backed_up, self.values

    @abstractmethod
    def sweep_policy(self) -> float:
        """Back up every state by the policy's action, accept the result, and return the size of the change."""

    @abstractmethod
    def has_converged(self) -> bool:
        """Say whether the last `improve_policy` met the goal, or came as near to it as rounding allows."""

    @property
    @abstractmethod
    def evaluation_goal(self) -> float:
        """The change below which further sweeps of one policy are of no use."""

    @abstractmethod
    def _measure_residual(self) -> float:
        """Return the size of the last backup's change."""


class TotalIterate(Iterate):
    """The iterate for a total reward, discounted or not.

    At discount 1 some policy must be sure to terminate, and every other policy must lose without bound.
    """

    def __init__(
        self, table: Transitions, discount: float, options: SolverOptions, values: np.ndarray | None = None
    ) -> None:
        super().__init__(table, options, PolicyEquations(discount))
        if values is not None:
            self.values[:] = values
        self.setbacks = 0
        self._best_sum = -np.inf

    def set_goal(self, goal: float) -> None:
        self.goal = goal
        self.setbacks = 0
        self._best_sum = -np.inf

    @property
    def sufficient_residual(self) -> float:
        """The residual that meets the goal with rounding included, or else the least that rounding allows."""
        return max(self.goal - 2 * self.rounding, self.rounding)

    @property
    def evaluation_goal(self) -> float:
        return self.sufficient_residual / 2

    def has_converged(self) -> bool:
        return self.residual <= self.sufficient_residual or self.setbacks > MAX_SETBACKS

    def is_limited_by_rounding(self) -> bool:
        return self.residual <= self.rounding or self.setbacks > MAX_SETBACKS

    def sweep_policy(self) -> float:
        change = self.bellman.policy_backup(self.values, self.backed_up)
        self.accept_backup()
        return self._size_of(change)

    def evaluate_policy(self, budget: float) -> None:
        """Set the values to the policy's own, by solving its equations with the work of about `budget` sweeps."""
        chain = self._proper_policy_chain()
        self.values, solved = self.equations.solve(chain, self.values, self.goal / 4, budget)
        if solved or self.equations.is_direct:
            # In exact arithmetic each policy is better than the last.
            value_sum = float(self.values.sum())
            if value_sum <= self._best_sum + self.rounding * len(self.values):
                self.setbacks += 1
            self._best_sum = max(self._best_sum, value_sum)

    def _proper_policy_chain(self) -> Transitions:
        """Return the policy's Markov chain. At discount 1, first redirect the states that would never terminate."""
        chain = reshape.chain(self.table, self.choice)
        if self.discount == 1:
            stuck = graph.paths_to_termination(chain).distance < 0
            if stuck.any():
                self.choice[stuck] = graph.paths_to_termination(self.table).choice[stuck]
                chain = reshape.chain(self.table, self.choice)
        return chain

    def _measure_residual(self) -> float:
        return self._size_of(self.change)

    def _size_of(self, change: Change) -> float:
        """Without termination, a change that all states share has a known effect, so only the span counts."""
        return change.half_span if self.bellman.never_terminates else change.size


class RelativeIterate(Iterate):
    """The iterate for the average reward, whose `values` are the bias (relative value iteration; White, 1963).

    The table consists of closed groups of consecutive states, each with one optimal gain. That gain lies between
    `low` and `high` (Odoni, 1969), and the policy earns at least `low`.

    Termination restarts from `table.start`, which sums to 1 in each group. The bias is kept at zero on average
    over the start, so a restart adds nothing to a backup.
    """

    def __init__(self, table: Transitions, options: SolverOptions, group: np.ndarray | None = None) -> None:
        self.group = np.zeros(table.n_states, np.int64) if group is None else group
        super().__init__(table, options, PolicyEquations(1.0, self.group))
        self._first_of_group = offsets(np.bincount(self.group))[:-1]
        self._start_states = np.flatnonzero(table.start)
        self.low = np.zeros(len(self._first_of_group))
        self.high = np.zeros(len(self._first_of_group))
        self.is_damped = False

    @property
    def gain(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @property
    def error_bound(self) -> float:
        return float((self.high - self.low).max() / 2)

    @property
    def evaluation_goal(self) -> float:
        return self.goal / 20

    def has_converged(self) -> bool:
        return self.error_bound <= self.goal or self.residual <= self.rounding

    def improve_policy(self) -> None:
        previous = self.residual
        super().improve_policy()
        if (
            self.residual > 0.7 * previous
        ):  # Damping slows an aperiodic chain, so it waits for a sign of need.
            self.is_damped = True

    def accept_backup(self) -> None:
        if self.is_damped:
            self.backed_up *= DAMPING
            self.backed_up += (1 - DAMPING) * self.values
        super().accept_backup()
        self._normalise()

    def sweep_policy(self) -> float:
        change = self.bellman.policy_backup(self.values, self.backed_up)
        self.accept_backup()
        return change.half_span

    def evaluate_policy(self, guess: np.ndarray, budget: float) -> bool:
        """Set the values to the policy's bias, and say whether `budget` sweeps' work was enough to find it."""
        chain = reshape.chain(self.table, self.choice)
        self.values, solved = self.equations.solve(chain, guess, self.goal / 4, budget)
        self._normalise()
        return solved

    def _measure_residual(self) -> float:
        """Update the bounds on each gain, and return half the span of the change in the worst group."""
        change = self.backed_up - self.values
        low = np.minimum.reduceat(change, self._first_of_group)
        high = np.maximum.reduceat(change, self._first_of_group)
        margin = 3 * self.rounding + np.abs(self._bias_at_start())
        self.low = low - margin
        self.high = high + margin
        return float((high - low).max() / 2)

    def _normalise(self) -> None:
        """Shift each group's bias so that it is zero at the start."""
        level = self._bias_at_start()
        self.values -= level if len(level) == 1 else level[self.group]

    def _bias_at_start(self) -> np.ndarray:
        states = self._start_states
        return np.bincount(self.group[states], self.table.start[states] * self.values[states])
