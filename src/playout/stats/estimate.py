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
    """A policy's value, with a confidence interval. `float(estimate)` is its mean.

    Attributes
    ----------
    mean : float
        The estimated value.
    low, high : float
        The ends of an interval that holds the true value with probability `confidence`.
    confidence : float
        The interval's confidence level.
    standard_error : float
        The standard error of the mean, or NaN where there is none.
    episodes : int
        How many episodes it rests on. Under the average objective, it is the number of independent runs.
    steps : int
        How many steps it rests on.
    truncated : float
        The fraction of the episodes that a time limit truncated.
    exact : bool
        Whether nothing was sampled, so that the interval is a bound.
    title : str
        The first line that it prints.
    facts : mapping of str to str
        Further labelled lines that it prints.
    notes : sequence of str
        What a reader should know before relying on it.
    options : mapping
        What is needed to repeat the call that made it.

    Examples
    --------
    >>> import playout as po
    >>> estimate = po.Estimate(mean=1.5, low=1.25, high=1.75)
    >>> estimate.brief()
    '1.500 (95% interval 1.250 to 1.750)'
    >>> float(estimate)
    1.5
    """

    mean: float
    low: float
    high: float
    confidence: float = 0.95
    standard_error: float = math.nan
    episodes: int = 0
    steps: int = 0
    truncated: float = 0.0
    exact: bool = False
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
        """The seed that repeats it, if it was simulated."""
        return self.options.get("seed")

    def __float__(self) -> float:
        return float(self.mean)

    def figures(self) -> tuple[str, str, str]:
        """The mean and the interval's ends as text, to as many digits as the interval supports.

        Returns
        -------
        tuple of str
            The mean, the low end and the high end.

        Examples
        --------
        >>> import playout as po
        >>> po.Estimate(1234.567, 1220.1, 1249.0).figures()
        ('1,234.6', '1,220.1', '1,249.0')
        """
        width = self.high - self.low
        size = abs(self.mean)
        if self.exact or not 1e-9 * size < width < math.inf:
            form = ".7g"
        elif 1e-9 < width < 1e12:
            form = f",.{max(2 - math.floor(math.log10(width)), 0)}f"
        else:
            form = f".{max(3 + math.floor(math.log10(max(size, width) / width)), 3)}g"
        return format(self.mean + 0.0, form), format(self.low + 0.0, form), format(self.high + 0.0, form)

    def brief(self) -> str:
        """The estimate on one line.

        Returns
        -------
        str
            The mean and its interval.

        Examples
        --------
        >>> import playout as po
        >>> po.Estimate(10, 8, 12, confidence=0.9).brief()
        '10.00 (90% interval 8.00 to 12.00)'
        """
        mean, low, high = self.figures()
        if self.exact:
            return f"{mean} (exact, to within {(self.high - self.low) / 2:.1g})"
        return f"{mean} ({100 * self.confidence:g}% interval {low} to {high})"

    def summary(self) -> Summary:
        """The estimate in words, as it prints."""
        facts = {"mean": self.brief(), **self.facts}
        if self.truncated > 0:
            facts["truncated"] = f"{100 * self.truncated:.3g}% of episodes"
        if self.seed is not None:
            facts["seed"] = str(self.seed)
        return Summary(self.title, facts, notes=self.notes)

    def to_frame(self) -> pd.DataFrame:
        """The estimate as a table.

        Returns
        -------
        pandas.DataFrame
            One row, with a column for each attribute from `mean` to `exact`.

        Examples
        --------
        >>> import playout as po
        >>> po.Estimate(10, 8, 12).to_frame()["high"].tolist()
        [12]
        """
        import pandas as pd

        return pd.DataFrame([{name: getattr(self, name) for name in Estimate.exported if name != "notes"}])
