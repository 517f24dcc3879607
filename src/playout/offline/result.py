"""What a log says about a new policy."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING

from playout.results import Grid, Summary
from playout.stats.estimate import Estimate

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from playout.offline.diagnostics import Diagnostics


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class LogEstimate(Estimate):
    """The new policy's mean return per episode, judged from a log."""

    logged: float
    """The logging policy's mean return."""
    difference: Estimate
    """The new policy's return less the logging policy's, paired by episode."""
    verdict: str
    """It begins with "better", "worse", "cannot tell" or "no verdict"."""
    provisos: list[str]
    """What the intervals assume beyond what the user stated."""
    estimates: dict[str, float]
    """The classical point estimates. They carry no guarantee, and may lie outside the interval."""
    diagnostics: Diagnostics
    weights: np.ndarray
    """Each episode's importance weight."""

    exported = (*Estimate.exported, "logged", "difference", "verdict", "provisos", "estimates", "diagnostics")

    def summary(self) -> Summary:
        nearest = min(filter(None, (self.mean - self.low, self.high - self.mean)), default=1)
        places = min(max(1 - math.floor(math.log10(max(nearest, (self.high - self.low) / 1000))), 0), 12)

        def figure(value: float, sign: str = "") -> str:
            return f"{value:{sign},.{places}f}" if abs(value) < 1e15 else f"{value:{sign}.3g}"

        def span(estimate: Estimate, sign: str = "") -> str:
            mean, low, high = (figure(value, sign) for value in (estimate.mean, estimate.low, estimate.high))
            return f"{mean} ({100 * self.confidence:g}% interval {low} to {high})"

        facts = {
            "verdict": self.verdict,
            "new policy": span(self),
            "logging policy": figure(self.logged),
            "difference": span(self.difference, "+"),
        }
        others = [[name, figure(value)] for name, value in self.estimates.items()]
        grid = Grid("Other estimates, with no guarantee", ["estimator", "return"], others)
        return Summary(self.title, facts, [grid], self.notes)

    def to_frame(self) -> pd.DataFrame:
        """A row for the estimate, the logging policy, the difference and each of the other estimates."""
        import pandas as pd

        rows = [
            ("new policy", self.mean, self.low, self.high),
            ("logging policy", self.logged, math.nan, math.nan),
            ("difference", self.difference.mean, self.difference.low, self.difference.high),
            *((name, value, math.nan, math.nan) for name, value in self.estimates.items()),
        ]
        return pd.DataFrame(rows, columns=["estimate", "mean", "low", "high"])
