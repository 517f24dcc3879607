"""Tables whose rows differ in length, such as a graph's neighbours or each state's outcomes.

As tuples, such rows would each have a type of their own, and no variable could index the table. So they become arrays.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from playout.compiler.language.kinds import Listed, Lookup
from playout.compiler.words import numba_type
from playout.runtime.groups import Group, common_layout
from playout.runtime.layout import Layout, Members, Misfit, Number, Text

_DEEPEST = 4


def ragged_rows(table: Any) -> dict[int, Any]:
    """By identity, what stands for each list or dict in a table, at the first depth where their lengths differ."""
    rows = [table]
    for _ in range(_DEEPEST):
        rows = [item for row in rows for item in _values(row)]
        if {*map(type, rows)} not in ({list}, {dict}):
            return {}
        if len({*map(len, rows)}) > 1:
            break
    else:
        return {}
    try:
        if type(rows[0]) is list:
            if all(type(item) in (int, float, bool) for row in rows for item in row):
                return {}  # Lists of numbers are arrays anyway.
            return dict(zip(map(id, rows), _arrays(rows, iter)))
        return dict(zip(map(id, rows), map(Lookup, zip(_arrays(rows, iter), _arrays(rows, _values)))))
    except Misfit:
        return {}


def _values(row: Any) -> Iterable[Any]:
    return row.values() if isinstance(row, dict) else row


def _arrays(rows: list[Any], items_of: Callable[[Any], Iterable[Any]]) -> list[Listed]:
    items = [item for row in rows for item in items_of(row)]
    layout = common_layout(items)
    dtype, words = _dtype(layout), layout.pack_all(items)
    cells = words.view(_dtype(layout, bools="i8"))[:, 0].astype(dtype)
    cells.flags.writeable = False
    arrays = [part.view(Listed) for part in np.split(cells, np.cumsum([*map(len, rows)])[:-1])]
    for array in arrays:
        array.item_type = numba_type(layout)
    return arrays


def _dtype(layout: Layout, bools: str = "?") -> np.dtype:
    """How compiled code holds such an item in an array."""
    if isinstance(layout, Group) and issubclass(layout.cls, tuple) and layout.fields:
        return np.dtype([("", _dtype(field, bools)) for field in layout.fields], align=True)
    if isinstance(layout, Number):
        return np.dtype(bools if layout.kind is bool else layout.kind)
    if isinstance(layout, Text | Members):
        return np.dtype(np.int64)
    raise Misfit(f"an array cannot hold {layout}")
