"""Evaluating a policy by solving its linear equations."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from playout.parallel import run
from playout.problems.tables.transitions import Transitions, segments

DENSE = 400  # Up to this many states, NumPy alone solves the equations in a few milliseconds.
LARGEST_FACTORING = 2e11  # Operations, by an estimate from the matrix's bandwidth.
# Added to the diagonal, to keep the equations of a policy that all but never ends, or has several classes, solvable.
LEAK, SPLIT = 1e-13, 1e-11

_limiting = threading.Lock()
Solver = Callable[[np.ndarray], np.ndarray]


class PolicyEquations:
    """Solves v = r + discount P v for one policy after another, by the way that served the last one.

    Given each state's `group`, it solves h = r - gain + P h instead, with one gain for each group and with h
    averaging zero over the group's share of `start`. A policy with several recurrent classes in a group has no
    such solution; the values then returned rank its classes by gain, far apart, which is what improving it needs.
    """

    def __init__(self, discount: float, group: np.ndarray | None = None) -> None:
        self.discount, self.group = discount, group
        self.direct = False
        self.work = 0.0  # In sweeps of one policy, roughly.

    def solve(
        self, chain: Transitions, guess: np.ndarray, goal: float, budget: float = math.inf
    ) -> tuple[np.ndarray, bool]:
        """Better values than `guess`, and whether each equation holds to within `goal` or to rounding."""
        size = chain.n_states
        matrix = self._matrix(chain)
        spare = np.zeros(matrix.shape[0] - size)
        known, x = np.r_[chain.reward, spare], np.r_[guess, spare]
        split = np.r_[np.full(size, SPLIT if self.group is not None else LEAK * (self.discount == 1)), spare]
        if size <= DENSE:
            self.work, self.direct = self.work + 20, True
            x = _refine(matrix, known, x, 0.0, lambda left: _solve_dense(matrix + np.diag(split), left))
        else:
            x = self._solve_sparse(matrix, known, x, split, goal, budget, size)
        floor = 1e-14 * np.abs(x).max() if self.group is None else 1e-11 * np.abs(known).max()
        return x[:size].copy(), bool(np.abs(known - matrix @ x).max() <= max(goal, floor))

    def _matrix(self, chain: Transitions) -> Any:
        size, states = chain.n_states, np.arange(chain.n_states)
        row = segments(chain.first_successor)
        parts = [(states, states, np.ones(size)), (row, chain.successor, -self.discount * chain.probability)]
        if self.group is not None:
            first = np.flatnonzero(chain.start)
            parts.append((states, size + self.group, np.ones(size)))
            parts.append((size + self.group[first], first, chain.start[first]))
        rows, columns, entries = map(np.concatenate, zip(*parts))
        order = int(rows.max()) + 1
        if size <= DENSE:
            return np.bincount(rows * order + columns, entries, order * order).reshape(order, order)
        from scipy import sparse

        return sparse.csr_array((entries, (rows, columns)), shape=(order, order))

    def _solve_sparse(
        self,
        matrix: Any,
        known: np.ndarray,
        x: np.ndarray,
        split: np.ndarray,
        goal: float,
        budget: float,
        size: int,
    ) -> np.ndarray:
        """Iterate while that is cheaper than factoring would be, then factor."""
        from scipy import sparse
        from scipy.sparse import linalg

        if not self.direct:
            goal = max(goal, 1e-15 * np.abs(x).max())
            operations = _factoring_operations(matrix[:size, :size])
            cost = 100 + operations / matrix.nnz / 50 if operations <= LARGEST_FACTORING else math.inf
            steps = int(min(cost, budget, 20_000) / 8) + 1
            x = _refine(matrix, known, x, goal, lambda left: self._iterate(matrix, left, goal, steps))
            if cost > budget or cost == math.inf or np.abs(known - matrix @ x).max() <= goal:
                return x
            self.direct = True
        try:
            factors = run(linalg.splu, (matrix + sparse.diags_array(split)).tocsc())
        except RuntimeError:  # Singular, to the precision of floats.
            return x
        self.work += 100 + 50 * factors.nnz / matrix.nnz
        return _refine(matrix, known, x, 0.0, factors.solve)

    def _iterate(self, matrix: Any, left: np.ndarray, goal: float, steps: int) -> np.ndarray:
        from scipy.sparse.linalg import bicgstab

        def count(_: np.ndarray) -> None:
            self.work += 4

        self.work += 20
        scale = np.abs(left).max()  # SciPy's tests for a breakdown are absolute.
        with _one_thread(), np.errstate(all="ignore"):
            step, _ = bicgstab(
                matrix, left / scale, rtol=1e-12, atol=goal / scale, maxiter=steps, callback=count
            )
        return scale * step if np.abs(left - scale * (matrix @ step)).max() < scale else np.zeros_like(left)


def _refine(matrix: Any, known: np.ndarray, x: np.ndarray, goal: float, solver: Solver) -> np.ndarray:
    """Iterative refinement: solve for what the equations still lack."""
    for _ in range(3):
        left = known - matrix @ x
        if np.abs(left).max() <= max(goal, 2e-16 * np.abs(x).max()):
            break
        step = solver(left)
        if not (step.any() and np.isfinite(step).all()):
            break
        x = x + step
    return x


def _solve_dense(matrix: np.ndarray, left: np.ndarray) -> np.ndarray:
    try:
        with _one_thread() if len(left) >= 100 else nullcontext():
            return np.linalg.solve(matrix, left)
    except np.linalg.LinAlgError:
        return np.zeros_like(left)


@contextmanager
def _one_thread() -> Iterator[None]:
    """BLAS threads would make sums depend on the number of cores. The setting is shared, hence the lock."""
    with _limiting, _thread_pools().limit(limits=1, user_api="blas"):
        yield


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _factoring_operations(matrix: Any) -> float:
    """The work of factoring within the band that a good order gives; a sparse factoring seldom needs more."""
    from scipy.sparse import csgraph

    linked = (matrix + matrix.T).tocsr()
    # A state that many lead to, such as a renewal, would widen the band, yet costs only one dense column.
    degree = np.diff(linked.indptr)
    plain = np.flatnonzero(degree <= 10 * np.sqrt(len(degree)))
    hubs = len(degree) - len(plain)
    if len(plain) == 0:
        return float(hubs) ** 3
    linked = linked[plain][:, plain]
    place = np.argsort(csgraph.reverse_cuthill_mckee(linked, symmetric_mode=True))
    entries, earliest = linked.tocoo(), place.copy()
    np.minimum.at(earliest, entries.row, place[entries.col])
    return float(((place - earliest + float(hubs)) ** 2).sum()) + float(hubs) ** 3
