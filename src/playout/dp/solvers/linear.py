"""Evaluating a policy by solving its linear equations."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from playout.parallel import run
from playout.parallel.blas import one_blas_thread
from playout.problems.tables.transitions import Transitions, segments

MAX_DENSE_STATES = 400  # Up to this many states, NumPy alone solves the equations in a few milliseconds.
LARGEST_FACTORING = 2e11  # In operations, as estimated from the matrix's bandwidth.
# These are added to the diagonal, to keep the equations solvable.
TOTAL_SHIFT = 1e-13  # For a policy that almost never terminates.
GAIN_SHIFT = 1e-11  # For a policy with several recurrent classes.

Solver = Callable[[np.ndarray], np.ndarray]


class PolicyEquations:
    """Solves v = r + discount P v for one policy after another, by BiCGSTAB or, once that is slow, by factoring.

    Given each state's `group`, it solves h = r - gain + P h instead, with one gain for each group and with h
    averaging zero over the group's part of `start`. A policy with several recurrent classes in a group has no
    such solution; the values then returned rank its classes by gain, far apart, which is what improving it needs.
    """

    def __init__(self, discount: float, group: np.ndarray | None = None) -> None:
        self.discount = discount
        self.group = group
        self.is_direct = False  # Whether the equations are factored.
        self.work = 0.0  # In sweeps of one policy, roughly.

    def solve(
        self, chain: Transitions, guess: np.ndarray, goal: float, budget: float = math.inf
    ) -> tuple[np.ndarray, bool]:
        """Return better values than `guess`, and whether each equation holds to within `goal` or to rounding."""
        size = chain.n_states
        matrix = self._matrix(chain)
        gains = np.zeros(matrix.shape[0] - size)  # Each group adds one unknown and one equation.
        right_side = np.r_[chain.reward, gains]
        x = np.r_[guess, gains]
        shift = np.r_[np.full(size, self._diagonal_shift()), gains]
        if size <= MAX_DENSE_STATES:
            self.work += 20
            self.is_direct = True
            x = _refine(
                matrix, right_side, x, 0.0, lambda residual: _solve_dense(matrix + np.diag(shift), residual)
            )
        else:
            x = self._solve_sparse(matrix, right_side, x, shift, goal, budget, size)
        floor = 1e-14 * np.abs(x).max() if self.group is None else 1e-11 * np.abs(right_side).max()
        return x[:size].copy(), bool(np.abs(right_side - matrix @ x).max() <= max(goal, floor))

    def _diagonal_shift(self) -> float:
        if self.group is not None:
            return GAIN_SHIFT
        return TOTAL_SHIFT if self.discount == 1 else 0.0

    def _matrix(self, chain: Transitions) -> Any:
        """Build I - discount P, bordered by the gains' rows and columns. It is dense if small, or else sparse."""
        size = chain.n_states
        states = np.arange(size)
        row = segments(chain.first_successor)
        parts = [(states, states, np.ones(size)), (row, chain.successor, -self.discount * chain.probability)]
        if self.group is not None:
            first = np.flatnonzero(chain.start)
            parts.append((states, size + self.group, np.ones(size)))
            parts.append((size + self.group[first], first, chain.start[first]))
        rows, columns, entries = map(np.concatenate, zip(*parts))
        order = int(rows.max()) + 1
        if size <= MAX_DENSE_STATES:
            return np.bincount(rows * order + columns, entries, order * order).reshape(order, order)
        from scipy import sparse

        return sparse.csr_array((entries, (rows, columns)), shape=(order, order))

    def _solve_sparse(
        self,
        matrix: Any,
        right_side: np.ndarray,
        x: np.ndarray,
        shift: np.ndarray,
        goal: float,
        budget: float,
        size: int,
    ) -> np.ndarray:
        """Iterate while that is cheaper than factoring would be, then factor."""
        from scipy import sparse
        from scipy.sparse import linalg

        if not self.is_direct:
            goal = max(goal, 1e-15 * np.abs(x).max())
            operations = _factoring_operations(matrix[:size, :size])
            cost = 100 + operations / matrix.nnz / 50 if operations <= LARGEST_FACTORING else math.inf
            steps = int(min(cost, budget, 20_000) / 8) + 1
            x = _refine(
                matrix, right_side, x, goal, lambda residual: self._bicgstab(matrix, residual, goal, steps)
            )
            if cost > budget or cost == math.inf or np.abs(right_side - matrix @ x).max() <= goal:
                return x
            self.is_direct = True
        try:
            factors = run(linalg.splu, (matrix + sparse.diags_array(shift)).tocsc())
        except RuntimeError:  # Singular, to the precision of floats.
            return x
        self.work += 100 + 50 * factors.nnz / matrix.nnz
        return _refine(matrix, right_side, x, 0.0, factors.solve)

    def _bicgstab(self, matrix: Any, residual: np.ndarray, goal: float, steps: int) -> np.ndarray:
        from scipy.sparse.linalg import bicgstab

        def count(_: np.ndarray) -> None:
            self.work += 4

        self.work += 20
        scale = np.abs(residual).max()  # SciPy's tests for a breakdown are absolute.
        with one_blas_thread(), np.errstate(all="ignore"):
            step, _ = bicgstab(
                matrix, residual / scale, rtol=1e-12, atol=goal / scale, maxiter=steps, callback=count
            )
        return (
            scale * step
            if np.abs(residual - scale * (matrix @ step)).max() < scale
            else np.zeros_like(residual)
        )


def _refine(matrix: Any, right_side: np.ndarray, x: np.ndarray, goal: float, solver: Solver) -> np.ndarray:
    """Improve `x` by iterative refinement: solve for the residual, and add that."""
    for _ in range(3):
        residual = right_side - matrix @ x
        if np.abs(residual).max() <= max(goal, 2e-16 * np.abs(x).max()):
            break
        step = solver(residual)
        if not (step.any() and np.isfinite(step).all()):
            break
        x = x + step
    return x


def _solve_dense(matrix: np.ndarray, residual: np.ndarray) -> np.ndarray:
    try:
        with one_blas_thread() if len(residual) >= 100 else nullcontext():
            return np.linalg.solve(matrix, residual)
    except np.linalg.LinAlgError:
        return np.zeros_like(residual)


def _factoring_operations(matrix: Any) -> float:
    """Estimate the work of factoring within the band that a good order gives. A sparse factoring seldom needs more."""
    from scipy.sparse import csgraph

    linked = (matrix + matrix.T).tocsr()
    # A state that many lead to, such as a renewal, would widen the band, yet costs only one dense column.
    degree = np.diff(linked.indptr)
    ordinary = np.flatnonzero(degree <= 10 * np.sqrt(len(degree)))
    hubs = len(degree) - len(ordinary)
    if len(ordinary) == 0:
        return float(hubs) ** 3
    linked = linked[ordinary][:, ordinary]
    place = np.argsort(csgraph.reverse_cuthill_mckee(linked, symmetric_mode=True))
    entries = linked.tocoo()
    earliest = place.copy()
    np.minimum.at(earliest, entries.row, place[entries.col])
    return float(((place - earliest + float(hubs)) ** 2).sum()) + float(hubs) ** 3
