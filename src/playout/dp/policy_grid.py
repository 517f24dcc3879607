"""A policy as a small table, in the user's own field names."""

from collections.abc import Callable

import numpy as np

from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.text_map import cell_text, text_map
from playout.policies.values import Values
from playout.results import Grid
from playout.runtime.interpreter import brief

LIST_ROWS = 16


def policy_grid(policy: TablePolicy, values: Values, name: str, visits: Callable[[], np.ndarray]) -> Grid:
    """Show a map if a state is two small numbers. Otherwise list all the states, or the most visited."""
    rows = np.flatnonzero(policy.choices[0] != UNKNOWN)
    when = " at step 0" if policy.uses_step else ""
    if grid := text_map(policy.states, rows, lambda row: _action(policy, row), f"Policy{when}"):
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
            *(cell_text(field[i]) for field in fields.values()),
            _action(policy, rows[i]),
            f"{values.array[rows[i]]:.6g}",
        ]
        for i in order
    ]
    return Grid(caption, [*fields, "action", name], lines)


def _fields(policy: TablePolicy, rows: np.ndarray) -> dict[str, np.ndarray]:
    return policy.states.inner.columns(policy.states.keys[rows])


def _action(policy: TablePolicy, row: int) -> str:
    return cell_text(policy.actions[policy.choices[0, row]])
