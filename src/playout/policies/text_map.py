"""States that are two small whole numbers, printed as a grid."""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from playout.results import Grid
from playout.runtime.codec import Listed

MAP_ROWS = 32
WIDTH = 120  # In characters.


def text_map(states: Listed, rows: np.ndarray, cell: Callable[[int], str], title: str) -> Grid | None:
    """`cell(row)` at the place of each of these rows of `states`, or None if they make no grid that fits a screen."""
    if not 0 < len(rows) <= WIDTH * MAP_ROWS:
        return None
    fields = states.inner.columns(states.keys[rows])
    if len(fields) != 2 or any(field.dtype.kind not in "iu" for field in fields.values()):
        return None
    (down, ys), (across, xs) = (np.unique(field, return_inverse=True) for field in fields.values())
    if not 1 < len(down) <= MAP_ROWS or not 1 < len(across) <= WIDTH:
        return None
    lines = [[str(y), *["."] * len(across)] for y in down]
    for row, y, x in zip(rows, ys, xs):
        lines[y][1 + x] = cell(row)
    grid = Grid("{}, by {} (down) and {} (across)".format(title, *fields), ["", *map(str, across)], lines)
    return grid if max(map(len, grid.text().splitlines())) <= WIDTH else None


def cell_text(label: Any) -> str:
    """An action, or a field of a state, in few characters."""
    if isinstance(label, float) and len(str(label)) > 12:
        return str(float(f"{label:.6g}"))
    return label.name if isinstance(label, enum.Enum) else str(label)[:40]
