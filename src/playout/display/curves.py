"""Learning curves with bands, and what a grid of settings earned."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from playout.display.intervals import Line, interval_panel
from playout.display.panel import BLUE, COLORS, FAINT, INK, ORANGE, Panel, label, legend, quantity
from playout.experiments.comparing.entries import values_text
from playout.experiments.comparing.result import Row
from playout.stats.intervals import t_quantile

POINTS = 80
Curve = Any  # The columns of `Run.curve`.


def curve_panels(
    curves: Mapping[str, Sequence[Curve]], options: Mapping[str, Any], marks: Mapping[str, float]
) -> list[Panel]:
    """One line for each name, through the mean of its runs. `marks` are levels to rule across."""
    curves = {name: kept for name, runs in curves.items() if (kept := [r for r in runs if len(r["step"])])}
    if not curves:
        return []

    def draw(ax: Axes) -> None:
        handles = []
        settled = [*marks.values()]
        styles = itertools.cycle(itertools.product(("-", "--", ":"), COLORS))
        for runs, (dashes, color) in zip(curves.values(), styles):
            steps, mean, low, high = band(runs, bool(options.get("average")))
            ax.fill_between(steps, low, high, color=color, alpha=0.2, linewidth=0)
            handles += ax.plot(steps, mean, dashes, color=color, marker="o" if len(steps) < 10 else "")
            settled += [*mean[len(mean) // 20 :]]
        handles += [ax.axhline(level, color=INK, linestyle="--", linewidth=1) for level in marks.values()]
        # The first episodes can be so bad that they would flatten the rest.
        span = np.ptp(settled)
        if span > 0:
            ax.set_ylim(bottom=max(ax.get_ylim()[0], min(settled) - span))
            ax.set_ylim(top=min(ax.get_ylim()[1], max(settled) + span))
        ax.set(xlabel="steps of experience", ylabel=quantity(options), xlim=(0, None))
        ax.xaxis.set_major_formatter(EngFormatter(sep="", usetex=False, useMathText=False))
        ax.grid(axis="y", color=FAINT)
        legend(ax, handles, [label(name) for name in (*curves, *marks)])

    has_seeds = any(len(runs) > 1 for runs in curves.values())
    spread = "95% bands across seeds" if has_seeds else "the middle 80% of its scatter shaded"
    is_rated = all("rating" in runs[0] for runs in curves.values())
    return [
        Panel(
            "curve",
            "Learning",
            draw,
            f"{'against random play' if is_rated else 'while exploring'}, with {spread}",
        )
    ]


def rating_panel(curve: Curve) -> Panel:
    """The strength of a network that learned a game by self-play."""

    def draw(ax: Axes) -> None:
        ax.plot([0, *curve["step"]], [0, *curve["rating"]], "o-", color=BLUE, markersize=4)
        ax.set(xlabel="steps of experience", ylabel="Elo points above random play", xlim=(0, None))
        ax.xaxis.set_major_formatter(EngFormatter(sep="", usetex=False, useMathText=False))
        ax.grid(axis="y", color=FAINT)

    return Panel("curve", "Strength", draw, "without search; a lead of 200 points takes three games in four")


def band(runs: Sequence[Curve], average: bool) -> np.ndarray:
    """Rows of steps, mean return, low and high: a 95% interval across runs, or one run's own scatter."""
    smooth = [_stretches(run, average) for run in runs]
    if len(runs) == 1:
        return smooth[0]
    first, last = max(run[0, 0] for run in smooth), min(run[0, -1] for run in smooth)
    grid = np.linspace(first, max(first, last), POINTS)
    means = np.array([np.interp(grid, run[0], run[1]) for run in smooth])
    mean = means.mean(0)
    half_width = t_quantile(0.95, len(runs) - 1) * means.std(0, ddof=1) / len(runs) ** 0.5
    return np.array([grid, mean, mean - half_width, mean + half_width])


def _stretches(run: Curve, average: bool) -> np.ndarray:
    """The run in stretches of equally many rows, each with its means and its 10th and 90th percentiles."""
    steps, returns = np.asarray(run["step"], float), np.asarray(run["return"], float)
    weights = np.diff(steps if average else np.asarray(run["episode"]), prepend=0)
    count = len(steps) if len(steps) < 20 else min(POINTS, len(steps) // 5)
    points = [
        [
            steps[rows].mean(),
            np.average(returns[rows], weights=weights[rows]),
            *np.percentile(returns[rows], [10, 90]),
        ]
        for rows in np.array_split(np.arange(len(steps)), count)
    ]
    return np.array(points).T


def tuning_panel(row: Row, options: Mapping[str, Any]) -> Panel:
    """Value against the option, if the grid has one and it is a number; otherwise the best settings."""
    scored = [(point.parameters, point.estimate) for point in row.sweep if point.estimate]
    title = f"Tuning {label(row.name, 36)}"
    option, *others = row.parameters
    if others or not all(type(parameters[option]) in (int, float) for parameters, _ in scored):
        best = sorted(scored, key=lambda pair: -row.sign * pair[1].mean)[:10]
        lines = [Line.of(values_text(parameters), estimate) for parameters, estimate in best]
        remark = f"the best {len(best)} of {len(row.sweep):,} settings"
        return interval_panel("tuning", title, lines, quantity(options), remark)

    def draw(ax: Axes) -> None:
        points = sorted((parameters[option], e.mean, e.low, e.high) for parameters, e in scored)
        tried, mean, low, high = np.array(points).T
        ax.fill_between(tried, low, high, color=BLUE, alpha=0.2, linewidth=0)
        ax.plot(tried, mean, "o-", color=BLUE, markersize=4 if len(tried) <= 60 else 0)
        best = (row.sign * mean).argmax()
        ax.plot(tried[best], mean[best], "o", color=ORANGE, markersize=9)
        if tried[0] > 0 and np.median(tried) < tried[-1] / 8:
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter("{x:g}")
        else:
            ax.xaxis.set_major_locator(MaxNLocator(8, integer=bool((tried % 1 == 0).all())))
        ax.set(xlabel=label(option), ylabel=quantity(options))
        ax.grid(axis="y", color=FAINT)

    return Panel(
        "tuning", title, draw, f"best at {values_text(row.parameters)}, which was then scored afresh"
    )
