"""What `po.compare` returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from playout.errors import PlayoutError, UnknownStateError
from playout.experiments.comparing.entries import values_text, with_values
from playout.results import Grid, Result, Summary
from playout.stats.estimate import Estimate

if TYPE_CHECKING:
    import pandas as pd

    from playout.policies.policy import Policy

_SHOWN_SETTINGS = 5


class Setting(NamedTuple):
    """One point of a grid, and what it earned while tuning."""

    parameters: Mapping[str, Any]
    estimate: Estimate | None
    error: str | None


@dataclass(eq=False)
class Row:
    """One entry's results. If it failed, it has an `error` and no estimates, but keeps any `curves`."""

    name: str
    estimate: Estimate | None = None
    difference: Estimate | None = None
    """Its value minus the best entry's, under common random numbers."""

    gap: Estimate | None = None
    """How far it falls short: the optimum minus its value, or its cost minus the optimum."""

    tied: bool = False
    """Whether it is the best entry, or cannot be told apart from it."""

    seconds: float = 0.0
    error: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The grid's values that won."""

    sweep: Sequence[Setting] = ()
    seeds: Sequence[int] = ()
    """A method's training seeds. `scores` and `curves` follow them."""

    scores: Sequence[Estimate] = field(default=(), repr=False)
    curves: Sequence[Mapping[str, np.ndarray]] = field(default=(), repr=False)
    unscored: Mapping[int, str] = field(default_factory=dict)
    """Why, for each seed whose policy could not be scored, as when it goes round in circles. Its score is NaN."""

    find_policy: Callable[[], Policy] | None = field(default=None, repr=False)
    sign: float = 1.0
    """-1.0 if its figures are costs."""

    @property
    def label(self) -> str:
        """The name, with the grid's values that won."""
        return with_values(self.name, self.parameters)

    @property
    def standing(self) -> tuple[int, float]:
        """Sorts the best first. A mean over some of the seeds ranks below every mean over all of them."""
        return (
            (2, 0.0) if self.estimate is None else (int(bool(self.unscored)), -self.sign * self.estimate.mean)
        )

    @cached_property
    def policy(self) -> Policy:
        """The entry's policy. A method's is that of its first seed."""
        if self.find_policy is None:
            raise PlayoutError(f"{self.name} failed: {self.error}")
        return self.find_policy()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "policy"}

    def to_dict(self) -> dict[str, Any]:
        """The row's figures, as plain values by name."""
        figures = {name: getattr(self.estimate, name, None) for name in ("mean", "low", "high", "truncated")}
        for name in "difference", "gap":
            for part, suffix in ("mean", ""), ("low", "_low"), ("high", "_high"):
                figures[name + suffix] = getattr(getattr(self, name), part, None)
        rest = {name: getattr(self, name) for name in ("tied", "seconds", "error")}
        if self.estimate:
            figures |= self.estimate.metrics.columns([*figures, *rest, "name", "parameters", "seeds"])
        return {
            "name": self.name,
            **figures,
            **rest,
            "parameters": dict(self.parameters),
            "seeds": list(self.seeds),
        }


@dataclass(repr=False, eq=False)
class Comparison(Result):
    """The ranked entries, as `po.compare` returns them. `comparison[name]` is an entry's `Estimate`.

    Attributes
    ----------
    rows : list of Row
        The entries, the best first. Each has its `estimate`, its paired `difference` from the best and its `gap` to the
        optimum, or else an `error`.
    best : str or None
        The name of the entry with the highest mean, or the least cost, unless all failed.
    tied : list of str
        The other entries that cannot be told apart from the best.
    policy : Policy
        The best entry's policy.
    optimum : Estimate or None
        The most that any policy can earn, where that is known.
    sweeps : list of dict
        What each point of the grid earned while tuning.
    curves : pandas.DataFrame
        The methods' learning curves.
    notes : list of str
        What to keep in mind when reading the figures.
    options : dict
        What is needed to repeat the call.

    Examples
    --------
    >>> import playout as po
    >>> comparison = po.compare("blackjack", ["random", "optimal"], episodes=2000, seed=0)
    >>> list(comparison)
    ['optimal', 'random']
    >>> comparison.row("random").difference.high < 0
    True
    """

    rows: Sequence[Row]
    optimum: Estimate | None
    """The most that any policy can earn, where that is known."""

    title: str
    notes: Sequence[str]
    options: Mapping[str, Any]

    exported = "best", "tied", "optimum", "rows", "sweeps", "notes"

    def __getitem__(self, name: str) -> Estimate:
        row = self.row(name)
        if row.estimate is None:
            raise PlayoutError(f"{name} failed: {row.error}")
        return row.estimate

    def __iter__(self) -> Iterator[str]:
        return (row.name for row in self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def row(self, name: str) -> Row:
        """The `Row` of the entry with this name or label. An unknown one raises `UnknownStateError`."""
        for row in self.rows:
            if name in (row.name, row.label):
                return row
        raise UnknownStateError(f"There is no entry {name!r}. There are {', '.join(self)}.")

    @property
    def seed(self) -> int:
        """The seed that repeats the comparison."""
        return self.options["seed"]

    @property
    def best(self) -> str | None:
        """The name of the entry with the highest mean, or the least cost, unless all failed."""
        return self.rows[0].name if self.rows[0].estimate else None

    @property
    def tied(self) -> list[str]:
        """The other entries that cannot be told apart from the best."""
        return [row.name for row in self.rows[1:] if row.tied]

    @property
    def policy(self) -> Policy:
        """The best entry's policy."""
        return self.rows[0].policy

    @property
    def sweeps(self) -> list[dict[str, Any]]:
        """What each point of the grid earned while tuning."""
        return [
            {"name": row.name, "parameters": dict(point.parameters), "error": point.error}
            | {name: getattr(point.estimate, name, None) for name in ("mean", "low", "high")}
            for row in self.rows
            for point in row.sweep
        ]

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The methods' learning curves: `name`, `seed`, and the columns of `Run.curve`."""
        import pandas as pd

        frames = [
            pd.DataFrame({"name": row.name, "seed": seed, **curve})
            for row in self.rows
            for seed, curve in zip(row.seeds, row.curves)
        ]
        none = pd.DataFrame(columns=["name", "seed", "step", "episode", "return", "length"])
        return pd.concat(frames, ignore_index=True) if frames else none

    def to_frame(self) -> pd.DataFrame:
        """A row for each entry."""
        import pandas as pd

        extras = [{"parameters": values_text(row.parameters), "seeds": len(row.seeds)} for row in self.rows]
        frame = pd.DataFrame([row.to_dict() | extra for row, extra in zip(self.rows, extras)])
        return frame.astype(dict.fromkeys(frame.columns[1 : frame.columns.get_loc("tied")], float))

    def summary(self) -> Summary:
        facts = {"best": self.rows[0].label} if self.best else {}
        if self.optimum:
            facts["best possible"] = self.optimum.brief()
        header = ["", "value", f"{100 * self.options['confidence']:g}% interval", "against the best"]
        if self.optimum:
            header.append("gap to optimum")
        header += [*self._metric_names, "seconds"]
        width = max(len(row.label) for row in self.rows)
        lines = [
            [row.label.ljust(width), *self._cells(row), *self._metric_cells(row), f"{row.seconds:.2f}"]
            for row in self.rows
        ]
        grids = [
            Grid("", header, lines),
            *(_sweep_grid(row) for row in self.rows if row.sweep and row.estimate),
        ]
        return Summary(self.title, facts | {"seed": str(self.seed)}, grids, [*self._verdicts(), *self.notes])

    def _cells(self, row: Row) -> list[str]:
        if row.estimate is None or row.difference is None:
            return ["failed", "", "", ""] if self.optimum else ["failed", "", ""]
        mean, low, high = row.estimate.figures()
        against = _give_or_take(row.difference)
        if row is self.rows[0]:
            against = "best"
        elif row.tied:
            against += " (tied)"
        cells = [mean, "exact" if row.estimate.exact else f"{low} to {high}", against]
        if self.optimum and row.gap:
            size = abs(self.optimum.mean)
            share = f" ({row.gap.mean / size:.1%})" if row.gap.low > 0 and row.gap.mean < 10 * size else ""
            cells.append(_give_or_take(row.gap) + share)
        return cells

    @property
    def _metric_names(self) -> list[str]:
        return list(self.rows[0].estimate.metrics) if self.rows[0].estimate else []

    def _metric_cells(self, row: Row) -> list[str]:
        return [
            _give_or_take(row.estimate.metrics[name]) if row.estimate else "" for name in self._metric_names
        ]

    def _verdicts(self) -> Iterator[str]:
        if tied := [row.label for row in self.rows[1:] if row.tied]:
            yield f"{', '.join(tied)} cannot be told apart from {self.rows[0].label}."
        if cut := [
            f"{r.name} {r.estimate.truncated:.1%}" for r in self.rows if r.estimate and r.estimate.truncated
        ]:
            yield f"Episodes cut by the time limit: {', '.join(cut)}."
        if len({score.episodes for row in self.rows for score in row.scores} - {0}) > 1:
            yield "Some entries played fewer episodes than others. Each difference is over those that both played."
        for row in self.rows:
            yield from (f"{row.name}: {note}" for note in (row.estimate.notes if row.estimate else ()))
        yield from (f"{row.name} failed: {row.error}" for row in self.rows if row.error)


def _give_or_take(estimate: Estimate) -> str:
    half_width = max(estimate.high - estimate.mean, estimate.mean - estimate.low)
    mean = estimate.figures()[0]
    if estimate.exact:
        return "0" if estimate.low <= 0 <= estimate.high else mean
    if half_width == 0:
        return mean
    if half_width == math.inf or "e" in mean:
        return f"{mean} ± {half_width:.2g}"
    return f"{mean} ± {half_width:,.{len(mean.partition('.')[2])}f}"


def _sweep_grid(row: Row) -> Grid:
    scored = sorted(
        ((p.estimate, p.parameters) for p in row.sweep if p.estimate),
        key=lambda pair: -row.sign * pair[0].mean,
    )
    caption = f"Tuning {row.name}: the best {len(scored[:_SHOWN_SETTINGS])} of {len(row.sweep):,} settings"
    if failed := len(row.sweep) - len(scored):
        caption += f" ({failed:,} failed; see .sweeps)"
    lines = [
        [*map(str, point.values()), estimate.figures()[0]] for estimate, point in scored[:_SHOWN_SETTINGS]
    ]
    return Grid(caption, [*row.parameters, "value"], lines)
