"""A policy's value, with its interval and the estimates of the model's metrics."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from playout.errors import UnknownStateError
from playout.results import Grid, Result, Summary, plain

if TYPE_CHECKING:
    import pandas as pd


class Metrics(Mapping[str, "Estimate"]):
    """Each metric's estimate by its name, worked out when it is first read.

    A subclass says how one is found, and how two are divided.
    """

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = tuple(names)
        self._found: dict[str, Estimate] = {}

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.names:
            listed = f"There are {', '.join(self.names)}." if self.names else "The model's step returns none."
            raise UnknownStateError(f"There is no metric {name!r}. {listed}")
        if name not in self._found:
            self._found[name] = self._estimate(name)
            self._found[name].title = f"Metric {name}"
        return self._found[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {estimate.brief()}" for name, estimate in self.items()) + "}"

    def ratio(self, numerator: str, denominator: str) -> Estimate:
        """One metric's mean over another's."""
        top, bottom = self[numerator], self[denominator]
        if bottom.mean == 0 or math.isnan(top.mean + bottom.mean):
            notes = [f"{denominator} is 0." if bottom.mean == 0 else "", *top.notes, *bottom.notes]
            ratio = Estimate(math.nan, -math.inf, math.inf, top.confidence, notes=list(filter(None, notes)))
        else:
            ratio = self._ratio(numerator, denominator)
        ratio.title = f"Ratio of {numerator} to {denominator}"
        return ratio

    def columns(self, taken: Sequence[str]) -> dict[str, float]:
        """Each metric's mean and interval, as columns of a table that has the `taken` ones already."""
        return {
            column_name(name, taken) + suffix: figure
            for name, estimate in self.items()
            for suffix, figure in (("", estimate.mean), ("_low", estimate.low), ("_high", estimate.high))
        }

    def _estimate(self, name: str) -> Estimate:
        raise NotImplementedError

    def _ratio(self, numerator: str, denominator: str) -> Estimate:
        raise NotImplementedError


def column_name(name: str, taken: Sequence[str]) -> str:
    """A metric's column: its name, unless that is taken."""
    return f"metric_{name}" if name in taken else name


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
    metrics : mapping of str to Estimate
        For each metric that the model's `step` returns, its undiscounted total for an episode, or under the average
        objective for a step.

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
    metrics: Metrics = field(default_factory=Metrics)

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

    def ratio(self, numerator: str, denominator: str) -> Estimate:
        """Divide one metric's mean by another's, as for a fill rate.

        Parameters
        ----------
        numerator, denominator : str
            Names in `metrics`.

        Returns
        -------
        Estimate
            The ratio. Its interval allows for the two having been measured on the same episodes.

        Raises
        ------
        UnknownStateError
            If there is no such metric.

        Examples
        --------
        >>> import playout as po
        >>> class Stall(po.Model):
        ...     actions = [2]
        ...
        ...     def start(self, rng):
        ...         return 0
        ...
        ...     def step(self, state, stock, rng):
        ...         demand = rng.integers(1, 4)
        ...         sold = min(demand, stock)
        ...         return state, sold, True, {"sold": sold, "demand": demand}
        >>> round(po.evaluate(Stall(), "random", exact=True).ratio("sold", "demand").mean, 4)
        0.8333
        """
        return self.metrics.ratio(numerator, denominator)

    def signed(self, sign: float) -> Self:
        """This estimate times 1 or -1, as from rewards to costs. Any metrics stay as they are.

        Parameters
        ----------
        sign : {1, -1}
            The factor.

        Returns
        -------
        Estimate

        Examples
        --------
        >>> import playout as po
        >>> po.Estimate(10, 9, 12).signed(-1).brief()
        '-10.00 (95% interval -12.00 to -9.00)'
        """
        if sign > 0:
            return self
        return replace(self, mean=0.0 - self.mean, low=0.0 - self.high, high=0.0 - self.low)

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
        rows = [[name, estimate.brief()] for name, estimate in self.metrics.items()]
        grids = [Grid("", ["metric", "mean"], rows)] if rows else []
        notes = [f"{name}: {note}" for name, metric in self.metrics.items() for note in metric.notes]
        return Summary(self.title, facts, grids, [*self.notes, *notes])

    def to_dict(self) -> dict[str, Any]:
        """The estimate as plain JSON values, with its `metrics` if it has any.

        Returns
        -------
        dict

        Examples
        --------
        >>> import playout as po
        >>> po.Estimate(10, 8, 12).to_dict()["high"]
        12
        """
        return super().to_dict() | ({"metrics": plain(dict(self.metrics))} if self.metrics else {})

    def to_frame(self) -> pd.DataFrame:
        """The estimate as a table.

        Returns
        -------
        pandas.DataFrame
            One row, with a column for each attribute from `mean` to `exact`, and three for each metric.

        Examples
        --------
        >>> import playout as po
        >>> po.Estimate(10, 8, 12).to_frame()["high"].tolist()
        [12]
        """
        import pandas as pd

        figures = {name: getattr(self, name) for name in Estimate.exported if name != "notes"}
        return pd.DataFrame([figures | self.metrics.columns(list(figures))])
