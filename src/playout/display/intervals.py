"""Estimates as points with their intervals, and the weights behind a log's estimate."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from playout.display.panel import BLUE, FAINT, GREY, INK, ORANGE, Panel, label, legend, note
from playout.stats.estimate import Estimate

MAX_LINES = 40
_BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}


class Line(NamedTuple):
    name: str
    text: str
    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan
    color: str = GREY

    @classmethod
    def of(cls, name: str, estimate: Estimate | None, color: str = BLUE) -> Self:
        if estimate is None:
            return cls(name, "failed")
        return cls(name, estimate.figures()[0], estimate.mean, estimate.low, estimate.high, color)


def interval_panel(
    kind: str, title: str, lines: Sequence[Line], axis: str, remark: str, marks: Mapping[str, float] = {}
) -> Panel:
    """A row for each line, with its figure on the right. `marks` are levels to rule down the panel."""
    if len(lines) > MAX_LINES:
        remark += f"; the first {MAX_LINES} of {len(lines):,}"
        lines = lines[:MAX_LINES]

    def draw(ax: Axes) -> None:
        framed = _contenders(lines) if kind == "differences" else lines
        ends = [end for line in framed for end in (line.mean, line.low, line.high) if math.isfinite(end)]
        ends = [*ends, *marks.values()] or [0.0]
        pad = 0.08 * (max(ends) - min(ends))
        if pad < 1e-6 * max(map(abs, ends)) or not pad:
            pad = 0.05 * max(map(abs, ends)) or 1.0
        left, right = min(ends) - pad, max(ends) + pad
        for row, line in enumerate(lines):
            span = np.clip([line.low, line.high], left, right)  # An unbounded interval runs off the edge.
            ax.plot(span, [row, row], color=line.color, linewidth=2.5, alpha=0.55, solid_capstyle="butt")
            ax.plot([line.low, line.high], [row, row], "|", color=line.color, markersize=9)
            marker = "<" if line.mean < left else ">" if line.mean > right else "o"
            ax.plot(
                np.clip(line.mean, left, right), row, marker, color=line.color, markersize=6, clip_on=False
            )
            style = {"xycoords": ax.get_yaxis_transform(), "color": INK}
            note(ax, label(line.name, 46), (0, row), (0, 7), va="bottom", bbox=_BACKING, **style)
            note(ax, line.text, (1, row), (6, 0), va="center", weight="bold", **style)
        rules = [
            ax.axvline(level, color=INK, linestyle="--", linewidth=1, zorder=1) for level in marks.values()
        ]
        if any(marks):
            legend(ax, rules, list(marks))
        ax.set_yticks(range(len(lines)))
        ax.set(xlim=(left, right), ylim=(len(lines) - 0.6, -0.75), xlabel=axis)
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.tick_params(axis="y", length=0, labelleft=False)
        ax.spines["left"].set_visible(False)
        ax.grid(axis="y", color=FAINT)

    return Panel(kind, title, draw, remark, 1.2 + 0.35 * any(marks) + 0.42 * len(lines))


def _contenders(lines: Sequence[Line]) -> Sequence[Line]:
    """The differences from the best, short of those so far behind that they would squeeze the rest to a point."""
    are_costs = any(line.mean > 0 for line in lines)  # Behind the best is then above it.
    ends = [(-line.high, -line.low) if are_costs else (line.low, line.high) for line in lines]
    for count in range(len(lines) - 1, 0, -1):
        near = min(low for low, _ in ends[:count])
        if near < -1e-6 * abs(ends[count][1]) and all(high < 10 * near for _, high in ends[count:]):
            return lines[:count]
    return lines


def weight_panel(weights: np.ndarray, effective: float) -> Panel:
    """Where the episodes lie on a scale of weight, and where their weight lies."""
    positive = weights[weights > 0]

    def draw(ax: Axes) -> None:
        ax.set(xlabel="an episode's importance weight", ylabel="share")
        ax.yaxis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]), major_formatter="{x:.0%}")
        ax.grid(axis="y", color=FAINT)
        if not len(positive):
            return
        powers = np.log10(positive).clip(-100, 100)
        low, high = max(min(powers.min(), -1), min(powers.max(), 0) - 8), max(powers.max(), 1)
        bins = np.linspace(low - 0.1, high + 0.1, 32)
        powers = powers.clip(low)
        mass = positive / positive.max()
        episodes = np.histogram(powers, bins)[0] / len(weights)
        weight = np.histogram(powers, bins, weights=mass / mass.sum())[0]
        bars = [
            ax.stairs(episodes, 10**bins, color=BLUE, linewidth=1.6, zorder=3),
            ax.stairs(weight, 10**bins, color=ORANGE, fill=True, alpha=0.7),
        ]
        ax.set_xscale("log")
        ax.xaxis.set(major_locator=LogLocator(numticks=7), major_formatter="{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
        legend(ax, bars, ["of the episodes", "of the total weight"])

    remark = f"{len(weights):,} episodes count as {effective:,.0f}"
    if len(positive) < len(weights):
        remark += f"; {1 - len(positive) / len(weights):.1%} have no weight"
    return Panel("weights", "Weights", draw, remark)
