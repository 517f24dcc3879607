"""Drawing values and actions over a slice of the states."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap, to_rgb
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from playout.display.panel import BLUE, COLORS, FAINT, INK, SMALL, label, legend
from playout.display.slices import Field, Slice

MAX_POINTS = 50_000
ARROWS = {
    "up": "↑",
    "right": "→",
    "down": "↓",
    "left": "←",
    "north": "↑",
    "east": "→",
    "south": "↓",
    "west": "←",
}


def draw_values(
    ax: Axes, part: Slice, values: np.ndarray, errors: np.ndarray | None, name: str, peers: np.ndarray
) -> None:
    """`peers` are the rows of every slice on show, which share a colour scale."""
    shown = values[part.rows]
    if part.x is None:
        ax.hist(shown, np.linspace(*_padded(shown), 41).tolist(), color=BLUE, rwidth=0.9)
        ax.set(xlabel=name, ylabel="states")
        ax.grid(axis="y", color=FAINT)
    elif part.y is None:
        _profile(ax, part.x, part.rows, shown, None if errors is None else 1.96 * errors[part.rows])
        ax.set_ylabel(name)
    else:
        size = np.abs(shown).max()
        places = 0 if size >= 100 or (shown == shown.round()).all() else 1 if size >= 10 else 2
        texts = [f"{value:z.{places}f}" for value in shown] if len(shown) < 700 and size > 0.1 else None
        scale = {"cmap": "viridis", "vmin": values[peers].min(), "vmax": values[peers].max()}
        _colorbar(ax, _cells(ax, part, shown, texts, **scale), name)


def draw_actions(ax: Axes, part: Slice, choices: np.ndarray, actions: Sequence[Any]) -> None:
    """`choices` has an index into `actions` for each state."""
    used, codes, counts = np.unique(choices[part.rows], return_inverse=True, return_counts=True)
    taken = [actions[index] for index in used]
    is_amount = len(actions) > 4 and all(_is_number(action) for action in actions)
    if part.x is None:
        top = np.sort(np.argsort(-counts, kind="stable")[:20])
        ax.barh(range(len(top)), counts[top], color=BLUE)
        ax.set_yticks(range(len(top)), [label(taken[i]) for i in top])
        ax.set(xlabel="states", ylabel="action" if len(top) == len(used) else "the 20 commonest actions")
        ax.grid(axis="x", color=FAINT)
        ax.invert_yaxis()
    elif part.y is None:
        _profile(ax, part.x, part.rows, np.array(taken)[codes] if is_amount else codes, None, joined=False)
        ax.set_ylabel("action")
        if is_amount:
            ax.yaxis.set_major_locator(_locator(np.array(taken)))
        else:
            _name_ticks(ax.yaxis, taken)
            ax.margins(y=0.2)
    elif is_amount:
        _amounts(ax, part, np.array(taken)[codes], min(actions), max(actions))
    else:
        _kinds(ax, part, used[codes], actions)


def _amounts(ax: Axes, part: Slice, amounts: np.ndarray, least: float, most: float) -> None:
    """Actions that are numbers, on a scale that turns at zero if they have both signs."""
    reach = np.abs(amounts).max() or most
    if least < 0 < most:
        cmap = "RdBu_r"
        ends = -reach, reach
    else:
        cmap = "YlGnBu"
        ends = amounts.min(), amounts.max()
    style: dict[str, Any] = {"cmap": cmap, "vmin": ends[0], "vmax": ends[1]}
    if amounts.dtype.kind == "i" and ends[1] - ends[0] < 30:
        bounds = np.arange(ends[0] - 0.5, ends[1] + 1)
        colors = colormaps[cmap](np.linspace(0.1, 0.9, len(bounds) - 1))
        style = {"cmap": ListedColormap(colors), "norm": BoundaryNorm(bounds, len(colors))}
    texts = [label(amount) for amount in amounts.tolist()] if len(amounts) < 700 else None
    _colorbar(ax, _cells(ax, part, amounts, texts, **style), "action", ticks=_locator(amounts))


def _kinds(ax: Axes, part: Slice, choices: np.ndarray, actions: Sequence[Any]) -> None:
    """Actions that are names. If there are few, each has the same colour in every map."""
    assert part.y
    counts = np.bincount(choices, minlength=len(actions))
    keyed = np.sort(np.argsort(-counts, kind="stable")[: len(COLORS)])
    shades = np.full(len(actions), len(keyed))
    shades[keyed] = range(len(keyed))
    colors = [0.62 * np.array(to_rgb(color)) + 0.38 for color in (*COLORS[: len(keyed)], "#aaaaaa")]
    names = {index: label(actions[index], 22) for index in np.flatnonzero(counts).tolist()}
    signs = ARROWS if part.y.name == "row" else {}
    texts = [signs.get(names[i].lower(), names[i]) for i in choices] if len(choices) < 700 else None
    _cells(ax, part, shades[choices], texts, cmap=ListedColormap(colors), vmin=-0.5, vmax=len(colors) - 0.5)
    key = {shades[index]: name if index in keyed else "other" for index, name in names.items()}
    legend(
        ax,
        [Patch(color=tuple(colors[shade])) for shade in sorted(key)],
        [f"action {key[s]}" if key[s].isdigit() else key[s] for s in sorted(key)],
    )


def _cells(ax: Axes, part: Slice, numbers: np.ndarray, texts: list[str] | None, **style: Any) -> Any:
    """Colour each state's cell, and write its text there if all the texts fit."""
    rows, x, y, _ = part
    assert x and y
    if x.is_dense or y.is_dense:
        some = np.random.default_rng(0).permutation(len(rows))[:MAX_POINTS]
        xs, ys = x.places[x.codes[rows[some]]], y.places[y.codes[rows[some]]]
        drawn: Any = ax.scatter(xs, ys, 7, numbers[some], linewidths=0, rasterized=True, **style)
    else:
        across, i = _span(x, rows)
        down, j = _span(y, rows)
        grid = np.full((len(down), len(across)), np.nan)
        grid[j, i] = numbers
        drawn = ax.pcolormesh(_edges(across), _edges(down), grid, rasterized=grid.size > 900, **style)
        drawn.set(edgecolor="white" if max(grid.shape) <= 40 else "none", linewidth=0.3)
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        longest = max([*map(len, texts or []), 1.6])
        size = min(370 / len(across) / longest, 160 / len(down), 11)  # In points.
        if texts and size >= 6:
            is_light = drawn.to_rgba(numbers)[:, :3] @ (0.3, 0.59, 0.11) > 0.5
            for *place, text, light in zip(across[i], down[j], texts, is_light):
                color = INK if light else "white"
                ax.text(*place, text, ha="center", va="center_baseline", size=size, c=color, in_layout=False)  # type: ignore[call-arg]
    _scale(ax.xaxis, x)
    _scale(ax.yaxis, y)
    if y.name == "row":
        ax.invert_yaxis()
    return drawn


def _profile(
    ax: Axes, x: Field, rows: np.ndarray, heights: np.ndarray, reach: np.ndarray | None, joined: bool = True
) -> None:
    """Numbers along one field. They are joined only where neighbours are alike, unlike arbitrary row numbers."""
    order = np.argsort(x.codes[rows], kind="stable")[:: len(rows) // MAX_POINTS + 1]
    places = x.places[x.codes[rows[order]]]
    heights = heights[order]
    many = len(order) > 1000
    joined &= x.is_numeric and len(order) > 2 and np.abs(np.diff(heights)).mean() < 0.8 * heights.std()
    size = 5 if len(order) <= 40 else 0 if joined else 1.5 if many else 3
    ax.plot(places, heights, "o-" if joined else "o", color=BLUE, markersize=size, rasterized=many)
    if reach is not None:
        ends = heights - reach[order], heights + reach[order]
        if joined:
            ax.fill_between(places, *ends, color=BLUE, alpha=0.2, linewidth=0, rasterized=many)
        else:
            ax.vlines(places, *ends, color=BLUE, alpha=0.4, rasterized=many)
    ax.grid(axis="y", color=FAINT)
    _scale(ax.xaxis, x)


def _span(field: Field, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places from the least that these states have to the greatest, and each state's among them."""
    codes = field.codes[rows]
    return field.places[codes.min() : codes.max() + 1], codes - codes.min()


def _edges(places: np.ndarray) -> np.ndarray:
    gaps = np.diff(places) if len(places) > 1 else np.ones(1)
    return np.r_[places[0] - gaps[0] / 2, (places[1:] + places[:-1]) / 2, places[-1] + gaps[-1] / 2]


def _scale(axis: Any, field: Field) -> None:
    axis.set_label_text(label(field.name, 40))
    if field.is_numeric:
        axis.set_major_locator(_locator(field.levels))
    else:
        _name_ticks(axis, field.levels)


def _name_ticks(axis: Any, levels: Any) -> None:
    """Name the places 0, 1, ..., or as many of them as fit."""
    ticks = range(0, len(levels), len(levels) // 17 + 1)
    limits = axis.get_view_interval().copy()
    names = [label(levels[tick], 18) for tick in ticks]
    is_crowded = axis.axis_name == "x" and len(names) * (max(map(len, names)) + 1) > 48
    axis.set_ticks(ticks, names, **({"rotation": 40, "ha": "right"} if is_crowded else {}))
    axis.set_view_interval(*limits, ignore=True)


def _locator(numbers: np.ndarray) -> MaxNLocator:
    is_whole = numbers.dtype.kind in "iu"
    bins = 12 if is_whole and np.abs(numbers).max() < 100 else 6
    return MaxNLocator(bins, steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1)


def _colorbar(ax: Axes, drawn: Any, name: str, **options: Any) -> None:
    bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=name, **options)
    bar.outline.set_visible(False)
    bar.ax.tick_params(which="both", length=0, labelsize=SMALL)


def _padded(numbers: np.ndarray) -> tuple[float, float]:
    pad = max(0.0125 * np.ptp(numbers), 1e-6 * np.abs(numbers).max()) or 0.5
    return numbers.min() - pad, numbers.max() + pad


def _is_number(action: Any) -> bool:
    return isinstance(action, int | float) and not isinstance(action, bool | enum.Enum)
