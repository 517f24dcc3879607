"""A policy's value, with its interval."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from playout.results import Result, Summary

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False, eq=False)
class Estimate(Result):
    """`mean`, and an interval from `low` to `high` that holds the true value with probability `confidence`."""

    mean: float
    low: float
    high: float
    confidence: float = 0.95

    standard_error: float = math.nan
    episodes: int = 0
    """Under `average`, the number of independent runs."""

    steps: int = 0
    truncated: float = 0.0
    """The share of episodes that a time limit cut short."""

    exact: bool = False
    """Whether nothing was sampled, so that the interval is a bound."""

    title: str = "Estimate"
    facts: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    exported: ClassVar[tuple[str, ...]] = (
        *("mean", "low", "high", "confidence", "standard_error"),
        *("episodes", "steps", "truncated", "exact", "notes"),
    )

    @property
    def seed(self) -> int | None:
        return self.options.get("seed")

    def __float__(self) -> float:
        return float(self.mean)

    def figures(self) -> tuple[str, str, str]:
        """The mean and the interval's ends as text, to as many digits as the interval supports."""
        width, size = self.high - self.low, abs(self.mean)
        if self.exact or not 1e-9 * size < width < math.inf:
            form = ".7g"
        elif 1e-9 < width < 1e12:
            form = f",.{max(2 - math.floor(math.log10(width)), 0)}f"
        else:
            form = f".{max(3 + math.floor(math.log10(max(size, width) / width)), 3)}g"
        return format(self.mean + 0.0, form), format(self.low + 0.0, form), format(self.high + 0.0, form)

    def brief(self) -> str:
        """The estimate on one line."""
        mean, low, high = self.figures()
        if self.exact:
            return f"{mean} (exact, to within {(self.high - self.low) / 2:.1g})"
        return f"{mean} ({100 * self.confidence:g}% interval {low} to {high})"

    def summary(self) -> Summary:
        facts = {"mean": self.brief(), **self.facts}
        if self.truncated > 0:
            facts["truncated"] = f"{100 * self.truncated:.3g}% of episodes"
        if self.seed is not None:
            facts["seed"] = str(self.seed)
        return Summary(self.title, facts, notes=self.notes)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame([{name: getattr(self, name) for name in Estimate.exported if name != "notes"}])
