"""How a search for a rule's numbers went, and what each number did to the score."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from playout.display.panel import BLUE, FAINT, INK, ORANGE, Panel, label, legend, quantity
from playout.experiments.tuning.result import Tuning, elements

MOST_NUMBERS = 5  # With more, they share one panel.
_OWN_COLUMNS = 4  # Those of the history that come before the parameters.


def tuning_panels(tuning: Tuning) -> list[Panel]:
    tried = tuning.history.dropna(subset="mean")
    best = elements(tuning.parameters)
    panels = [_search_panel(tuning, tried)]
    if len(best) <= MOST_NUMBERS:
        columns = tried.columns[_OWN_COLUMNS:]
        return panels + [_number_panel(tuning, tried, *pair) for pair in zip(columns, best.values())]
    numbers = {name: value for name, value in best.items() if isinstance(value, int | float)}
    return [*panels, _values_panel(numbers)] if numbers else panels


def _scatter(ax: Axes, tuning: Tuning, places: Any, means: Any) -> Any:
    """Draw the means, leaving out the worst, which would flatten the rest."""
    dots = ax.scatter(places, means, 6, BLUE, alpha=0.3, linewidths=0, rasterized=True)
    sign = -1 if tuning.options.get("minimize") else 1
    rewards = np.append(sign * means, sign * tuning.score.mean)
    top = rewards.max()
    bottom = min(np.quantile(rewards, 0.2), rewards[-1])
    if top > bottom:
        ax.set_ylim(*sorted([sign * (bottom - (top - bottom) / 2), sign * (top + (top - bottom) / 20)]))
    ax.set_ylabel(quantity(tuning.options))
    ax.grid(axis="y", color=FAINT)
    return dots


def _search_panel(tuning: Tuning, tried: Any) -> Panel:
    def draw(ax: Axes) -> None:
        dots = _scatter(ax, tuning, tried["spent"], tried["mean"])
        level = ax.axhline(tuning.score.mean, color=INK, linestyle="--", linewidth=1)
        ax.set(xlabel="steps simulated", xlim=(0, None))
        ax.xaxis.set_major_formatter(EngFormatter(sep="", usetex=False, useMathText=False))
        legend(ax, [dots, level], ["a setting", "the winner, scored afresh"])

    return Panel(
        "curve", "Search", draw, "each round has its own random numbers; the worst are off the scale"
    )


def _number_panel(tuning: Tuning, tried: Any, column: str, best: Any) -> Panel:
    def draw(ax: Axes) -> None:
        is_number = tried[column].dtype.kind in "if"
        places = tried[column] if is_number else [_name(value) for value in tried[column]]
        _scatter(ax, tuning, places, tried["mean"])
        ax.plot([best if is_number else _name(best)], [tuning.score.mean], "o", color=ORANGE, markersize=9)
        ax.set_xlabel(label(column))
        if is_number:
            ax.xaxis.set_major_locator(MaxNLocator(8, integer=isinstance(best, int)))

    return Panel("tuning", f"Tuning {label(column, 36)}", draw, f"best at {_name(best)}; any others vary too")


def _values_panel(numbers: dict[str, float]) -> Panel:
    def draw(ax: Axes) -> None:
        bars = ax.barh(range(len(numbers)), list(numbers.values()), color=BLUE)
        ax.set_yticks(range(len(numbers)), map(label, numbers))
        ax.bar_label(bars, fmt="%.3g", padding=3, fontsize=8)
        ax.margins(x=0.15)
        ax.invert_yaxis()

    return Panel("tuning", "The best values", draw, height=min(1.2 + 0.2 * len(numbers), 24))


def _name(value: Any) -> str:
    return label(getattr(value, "__name__", value))
