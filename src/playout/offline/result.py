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
    """A new policy's mean return per episode, as `evaluate_log` judges it. It has all that an `Estimate` has.

    If the log holds costs, so does every figure here, and "better" means less.

    Attributes
    ----------
    logged : float
        The logging policy's mean return.
    difference : Estimate
        The new policy's return less the logging policy's, paired by episode.
    verdict : str
        It begins with "better" or "worse" if the difference's interval excludes 0, and is "cannot tell" otherwise.
        It begins with "no verdict" if the logged probabilities are evidently wrong.
    provisos : list of str
        What the intervals assume beyond what the user stated.
    estimates : dict of str to float
        The classical point estimates: "ordinary", "weighted", "per-decision" and "weighted-per-decision" importance
        sampling, and with discrete states "fitted-q" and "doubly-robust". They may lie outside the interval.
    diagnostics : Diagnostics
        The effective sample size, and checks of the weights and of the log's coverage.
    weights : numpy.ndarray
        Each episode's importance weight.

    Examples
    --------
    >>> import pandas as pd
    >>> import playout as po
    >>> log = pd.DataFrame({"reward": [1.0, 0.0] * 100, "probability": 0.5, "new": [1.0, 0.0] * 100})
    >>> result = po.evaluate_log(log, target="new", reward_range=(0, 1))
    >>> result.difference.low > 0, round(result.diagnostics.effective_sample_size)
    (True, 100)
    """

    logged: float
    difference: Estimate
    verdict: str
    provisos: list[str]
    estimates: dict[str, float]
    diagnostics: Diagnostics
    weights: np.ndarray

    exported = (*Estimate.exported, "logged", "difference", "verdict", "provisos", "estimates", "diagnostics")

    def summary(self) -> Summary:
        """The verdict and the estimates in words, as they print."""
        # Figures show two digits of the distance to the interval's nearer end.
        nearest = min(filter(None, (self.mean - self.low, self.high - self.mean)), default=1)
        resolution = max(nearest, (self.high - self.low) / 1000)
        places = min(max(1 - math.floor(math.log10(resolution)), 0), 12)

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
        total = "cost" if self.options.get("minimize") else "return"
        grid = Grid("Other estimates, with no guarantee", ["estimator", total], others)
        return Summary(self.title, facts, [grid], self.notes)

    def to_frame(self) -> pd.DataFrame:
        """The estimates as a table.

        Returns
        -------
        pandas.DataFrame
            The columns `estimate`, `mean`, `low` and `high`, with a row for the new policy, the logging policy, the
            difference and each of the classical estimates.
        """
        import pandas as pd

        rows = [
            ("new policy", self.mean, self.low, self.high),
            ("logging policy", self.logged, math.nan, math.nan),
            ("difference", self.difference.mean, self.difference.low, self.difference.high),
            *((name, value, math.nan, math.nan) for name, value in self.estimates.items()),
        ]
        return pd.DataFrame(rows, columns=["estimate", "mean", "low", "high"])
