"""The one writer of CSV files."""

import csv
from collections.abc import Iterable
from typing import Any

import numpy as np

from playout.io.cells import cell
from playout.util.files import PathLike, replacing

_BLOCK = 65_536


def write_csv(path: PathLike, columns: Any) -> None:
    """Write a data frame or `{name: values}` as UTF-8, whole or not at all. An index is not written.

    Numbers keep every digit. Text stays text in a spreadsheet, and `read_sheet` gives every value back.
    """
    named = columns.to_dict() if hasattr(columns, "get_columns") else dict(columns.items())
    series = [_sliceable(values) for values in named.values()]
    header = [cell(str(name)) for name in named]
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for begin in range(0, max(map(len, series), default=0), _BLOCK):
            writer.writerows(zip(*(_cells(values[begin : begin + _BLOCK]) for values in series), strict=True))


def _sliceable(values: Any) -> Any:
    if hasattr(values, "isna") and values.hasnans:  # pandas has several ways to say "missing".
        values = values.astype(object).where(values.notna(), None)
    if hasattr(values, "to_numpy"):
        return values.to_numpy()
    return values if isinstance(values, np.ndarray) else list(values)


def _cells(values: Any) -> Iterable[Any]:
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        return np.where(np.isnat(values), "", np.datetime_as_string(values)).tolist()
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
    return map(cell, values)
