"""A policy as a small table, in the user's own field names."""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.values import Values
from playout.results import Grid
from playout.runtime.interpreter import brief

LIST_ROWS = 16
MAP_ROWS = 32
WIDTH = 100  # In characters.


def policy_grid(policy: TablePolicy, values: Values, name: str, visits: Callable[[], np.ndarray]) -> Grid:
    """Show a map if a state is two small numbers. Otherwise list all the states, or the most visited."""
    rows = np.flatnonzero(policy.choices[0] != UNKNOWN)
    when = " at step 0" if policy.uses_step else ""
    if len(rows) <= WIDTH * MAP_ROWS and (grid := _map(policy, rows, when)):
        return grid
    caption = f"Policy{when}"
    if len(rows) > LIST_ROWS:
        occupancy = visits()
        rows = np.argpartition(-occupancy, LIST_ROWS)[:LIST_ROWS]
        rows = rows[occupancy[rows] > 0]
        caption += f", in the {'states' if len(rows) > 1 else 'state'} that it visits most"
    fields = _fields(policy, rows)
    if len(fields) > 10:
        fields = {"state": np.array([brief(policy.states.decode(np.array([row]))) for row in rows])}
    sort_keys = [
        np.array([*map(str, field)]) if field.dtype == object else field for field in fields.values()
    ]
    order = np.lexsort(sort_keys[::-1])
    lines = [
        [
            *(_text(field[i]) for field in fields.values()),
            _action(policy, rows[i]),
            f"{values.array[rows[i]]:.6g}",
        ]
        for i in order
    ]
    return Grid(caption, [*fields, "action", name], lines)


def _map(policy: TablePolicy, rows: np.ndarray, when: str) -> Grid | None:
    fields = _fields(policy, rows)
    if len(fields) != 2 or any(field.dtype.kind not in "iu" for field in fields.values()):
        return None
    (down, ys), (across, xs) = (np.unique(field, return_inverse=True) for field in fields.values())
    if not 1 < len(down) <= MAP_ROWS or not 1 < len(across) <= WIDTH:
        return None
    lines = [[str(y), *["."] * len(across)] for y in down]
    for row, y, x in zip(rows, ys, xs):
        lines[y][1 + x] = _action(policy, row)
    grid = Grid(
        "Policy{}, by {} (down) and {} (across)".format(when, *fields), ["", *map(str, across)], lines
    )
    return grid if max(map(len, grid.text().splitlines())) <= WIDTH else None


def _fields(policy: TablePolicy, rows: np.ndarray) -> dict[str, np.ndarray]:
    return policy.states.inner.columns(policy.states.keys[rows])


def _action(policy: TablePolicy, row: int) -> str:
    return _text(policy.actions[policy.choices[0, row]])


def _text(value: Any) -> str:
    if isinstance(value, float) and len(str(value)) > 12:
        return str(float(f"{value:.6g}"))
    return value.name if isinstance(value, enum.Enum) else str(value)[:40]
