"""Iterating values until they satisfy the Bellman equation of a total reward.

Nothing here needs to be right for an error bound to hold: bounds rest only on the last, plain sweep.
At discount 1 some policy must be sure to end, and every policy that is not must lose without bound.
"""

from __future__ import annotations

import numpy as np

from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman, Change
from playout.dp.solvers.extrapolation import Trail, worth_evaluating
from playout.dp.solvers.gauss_seidel import GaussSeidel
from playout.dp.solvers.linear import DENSE, PolicyEquations
from playout.dp.solvers.options import SolverOptions
from playout.problems.tables.transitions import Transitions

BOLDNESS = 0.75, 0.4, 0.0  # How far sweeps in place overshoot; each is dropped for the next if it misleads.
SWEEPS_A_ROUND = 12
SETBACKS = 30  # Policies no better than an earlier one, before rounding takes the blame.
FIRST_BUDGET = 600  # Sweeps of one policy.


class Iteration:
    """Values and a policy on their way to the optimum.

    After `converge`, `backed_up` is one plain sweep from `values`, `change` is the range of their difference, and
    `rounding` bounds the error of each entry.
    """

    def __init__(
        self, table: Transitions, discount: float, effort: SolverOptions, values: np.ndarray | None = None
    ) -> None:
        self.table, self.discount, self.effort = table, discount, effort
        self.bellman = Bellman(table, discount)
        self.values = np.zeros(table.n_states) if values is None else values.copy()
        self.backed_up = np.empty(table.n_states)
        self.closed = self.bellman.closed
        self.equations = PolicyEquations(discount)
        self.record, self.setbacks = -np.inf, 0
        self.change, self.rounding, self.goal = Change(-np.inf, np.inf), 0.0, 0.0

    @property
    def choice(self) -> np.ndarray:
        return self.bellman.choice

    def converge(self, goal: float) -> Iteration:
        """Go on until the change is within `goal`, rounding included, or is no more than rounding."""
        self.goal, self.record, self.setbacks = goal, -np.inf, 0
        if self.effort.method == "value-iteration" or self.table.player.any():
            self._value_iteration()
        elif self.effort.method == "policy-iteration":
            self._policy_iteration()
        elif self.table.n_states <= DENSE:  # Finishing exactly costs next to nothing.
            self._modified_policy_iteration()
            self._policy_iteration()
        elif not self._modified_policy_iteration():
            self._iterate_in_order()
        return self

    def _size(self, change: Change) -> float:
        return change.half_span if self.closed else change.size

    def _is_done(self) -> bool:
        """Improve the policy by one plain sweep, and say whether that found the values good enough."""
        self.change, self.rounding = self.bellman.improve(self.values, self.backed_up)
        self.effort.count(self._size(self.change))
        return self._size(self.change) <= self._enough() or self.setbacks > SETBACKS

    @property
    def at_floor(self) -> bool:
        """Whether rounding stands in the way of anything better."""
        return self._size(self.change) <= self.rounding or self.setbacks > SETBACKS

    def _enough(self) -> float:
        return max(self.goal - 2 * self.rounding, self.rounding)

    def _advance(self) -> None:
        self.values, self.backed_up = self.backed_up, self.values

    def _value_iteration(self) -> None:
        """Sutton & Barto, section 4.4."""
        while not self._is_done():
            self._advance()

    def _policy_iteration(self) -> None:
        """Sutton & Barto, section 4.3."""
        self._evaluate()
        while not self._is_done():
            self._advance()
            self._evaluate()

    def _evaluate(self, budget: float = np.inf) -> None:
        policy = reshape.chain(self.table, self.choice)
        if self.discount == 1:
            stuck = graph.way_out(policy).distance < 0
            if stuck.any():
                self.choice[stuck] = graph.way_out(self.table).choice[stuck]
                policy = reshape.chain(self.table, self.choice)
        self.values, solved = self.equations.solve(policy, self.values, self.goal / 4, budget)
        if solved or self.equations.direct:
            # In exact arithmetic each policy is better than the last.
            total = float(self.values.sum())
            self.setbacks += total <= self.record + self.rounding * len(self.values)
            self.record = max(self.record, total)

    def _modified_policy_iteration(self) -> bool:
        """Evaluate each policy only roughly (Puterman, 1994, section 6.5); give up where that is slow."""
        if not self.values.any():  # A sweep from zero needs no look at the successors.
            self.values = self.table.reward[self.choice]
        sizes: list[float] = []
        # Sweeps in place would lose what a closed table has for free: the constant part of its values.
        patience, slow = (8, 0.6) if self.closed else (4, 0.2)
        trail = Trail(self.table.n_states, self.closed)
        while not self._is_done():
            self._advance()
            unsettled = self.change.switches / self.table.n_states if sizes else 1.0
            sizes.append(self._size(self.change))
            if len(sizes) > patience and sizes[-1] > max(sizes[-1 - patience :]) / 2:
                return False
            wanted = max(worth_evaluating(sizes[-1], unsettled), self._enough() / 2)
            if not trail.follow(self._follow, self.values, wanted, 125, slow):
                if unsettled or self.closed or trail.leaps < 4:
                    return False
                # A slow part that leaps have made too faint to fit is easy for a linear solver.
                trail.leaps = 0
                self._evaluate(FIRST_BUDGET)
        return True

    def _follow(self, values: np.ndarray, out: np.ndarray) -> float:
        return self._size(self.bellman.follow(values, out))

    def _iterate_in_order(self) -> None:
        """For tables that mix slowly: sweep in place, in the order in which value flows."""
        order, distance = _flow_order(self.table, self.values)
        table = reshape.keep(self.table, np.ones(len(self.table.reward), bool), order)
        # Sweeps in place carry good news far and bad news one step, so start from below, facing the good news.
        steps = min(10.0 * (distance.max() + 1), 1 / (1 - self.discount) if self.discount < 1 else np.inf)
        ordered = Iteration(
            table, self.discount, self.effort, self.values[order] + min(self.change.low, 0) * steps
        )
        nearer = Bellman(table._replace(reward=np.zeros_like(table.reward)), 1.0)
        nearer.improve(-distance[order].astype(float), ordered.backed_up)
        ordered.choice[:], ordered.goal = nearer.choice, self.goal
        ordered._alternate()
        self.values[order], self.backed_up[order] = ordered.values, ordered.backed_up
        self.choice[order] = table.action[ordered.choice]
        self.change, self.rounding, self.setbacks = ordered.change, ordered.rounding, ordered.setbacks

    def _alternate(self) -> None:
        """Give equal, doubling budgets to sweeps in place and to policy iteration: either can be far faster."""
        boldness, budget = list(BOLDNESS), FIRST_BUDGET
        while not self._relax(boldness, budget // SWEEPS_A_ROUND):
            limit = self.equations.work + budget
            while self.equations.work < limit:
                self._evaluate(budget)
                if self._is_done():
                    return
                self._advance()
            budget *= 2

    def _relax(self, boldness: list[float], rounds: int) -> bool:
        """Modified policy iteration by over-relaxed Gauss-Seidel sweeps."""
        values, sweeps = self.values, GaussSeidel(self.bellman, boldness[0])
        safe, safe_size, age = values.copy(), np.inf, 0
        size, crawling = np.inf, 0
        for _ in range(rounds):
            self.rounding = self.bellman.rounding(values)
            slack = self.rounding if self.change.low < 0 else 0.0
            change = sweeps.improve(values, slack)
            size, before = change.size, size
            self.effort.count(size)
            if size <= self._enough():
                if self._is_done():
                    return True
                sweeps = GaussSeidel(self.bellman, boldness[0])
                sweeps.improve(values, slack)
            age += 1
            crawling = crawling + 1 if change.switches == 0 and 0.6 * before < size < before else 0
            if crawling == 4:  # The policy has settled and only its values lag.
                break
            if size < safe_size:
                safe[:], safe_size, age = values, size, 0
            first = latest = sweeps.relax(values).size
            for _ in range(SWEEPS_A_ROUND - 1):
                if self._enough() / 2 < latest <= 30 * first:
                    latest = sweeps.relax(values).size
            if boldness[0] and (age > 30 or not max(size, latest) <= 30 * safe_size):
                del boldness[0]
                values[:], age, sweeps = safe, 0, GaussSeidel(self.bellman, boldness[0])
        return False


def _flow_order(table: Transitions, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """States by component, successors first, and within one by their distance from its best states."""
    component = graph.components(table)
    best = np.full(component.max() + 1, -np.inf)
    np.maximum.at(best, component, values)
    mean = np.minimum(best, np.bincount(component, values) / np.bincount(component))
    peaks = values >= (best - 0.3 * (best - mean))[component]
    found = graph.attractor(table, np.ones(len(table.reward), bool), targets=peaks, within=component)
    return found.order[np.argsort(component[found.order], kind="stable")], found.distance
