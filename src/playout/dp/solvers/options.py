"""The options of one call to a solver, and its count of iterations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from playout.errors import NotConvergedError

METHODS = "auto", "value-iteration", "policy-iteration"


@dataclass
class SolverOptions:
    """The method to use, the limit on its iterations, and the function that updates the progress bar."""

    method: str = "auto"
    max_iterations: int = 1_000_000
    update: Callable[..., None] = lambda done, note="": None
    iterations: int = 0

    def count_iteration(self, residual: float) -> None:
        """Count a sweep that moved the values by `residual`, and raise if that was one too many."""
        self.iterations += 1
        self.update(self.iterations, f"change {residual:.1e}")
        if self.iterations > self.max_iterations:
            advice = "" if self.method == "auto" else 'use method="auto", '
            raise NotConvergedError(
                f"No convergence in {self.max_iterations:,} iterations: the values still change by {residual:.2g}. "
                f"To get an answer, {advice}raise max_iterations or tolerance, or discount more."
            )

    def for_subproblem(self) -> SolverOptions:
        """Return default options for a side calculation, which does not count as the user's method."""
        return SolverOptions(update=lambda done, note="": self.update(self.iterations, note))
