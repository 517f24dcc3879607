"""One solver call's method, its limit on work and its progress bar."""

from collections.abc import Callable
from dataclasses import dataclass

from playout.errors import NotConvergedError

METHODS = "auto", "value-iteration", "policy-iteration"


@dataclass
class SolverOptions:
    method: str = "auto"
    max_iterations: int = 1_000_000
    update: Callable[..., None] = lambda done, note="": None
    iterations: int = 0

    def count(self, change: float) -> None:
        """Note one more improvement sweep, which moved the values by `change`."""
        self.iterations += 1
        self.update(self.iterations, f"change {change:.1e}")
        if self.iterations > self.max_iterations:
            way_out = "" if self.method == "auto" else 'use method="auto", '
            raise NotConvergedError(
                f"No convergence in {self.max_iterations:,} iterations: the values still change by {change:.2g}. "
                f"To get an answer, {way_out}raise max_iterations or tolerance, or discount more."
            )

    def aside(self) -> "SolverOptions":
        """For a side calculation, which is no part of the method that the user chose."""
        return SolverOptions(update=lambda done, note="": self.update(self.iterations, note))
