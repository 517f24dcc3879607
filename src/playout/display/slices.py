"""Choosing what a map shows: two of the states' fields, with the others held."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from playout.display.panel import label
from playout.errors import PlayoutError

MAX_LEVELS = 500  # A field with more values than this is drawn as points, not cells.
MAX_FACETS, MAX_FIELDS = 3, 8


@dataclass(frozen=True)
class View:
    """The user's choices, as `po.plot` describes them."""

    x: str | None = None
    y: str | None = None
    at: Mapping[str, Any] | None = None
    step: int = 0
    action: Any = None
    problem: Any = None


class Field:
    """One field of many states: its `levels` in order, and each state's position among them in `codes`."""

    def __init__(self, name: str, column: np.ndarray) -> None:
        self.name, self.is_numeric = name, column.dtype.kind in "iuf"
        self.is_float = column.dtype.kind == "f"
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        order = np.argsort(levels) if column.dtype != object else _order(levels)
        self.levels, self.codes = levels[order], np.argsort(order)[codes]

    @property
    def is_dense(self) -> bool:
        return len(self.levels) > MAX_LEVELS

    @cached_property
    def places(self) -> np.ndarray:
        """Where each level lies on an axis."""
        return self.levels.astype(float) if self.is_numeric else np.arange(len(self.levels), dtype=float)

    def code(self, value: Any) -> int:
        for code, level in enumerate(self.levels.tolist()):
            if level == value or (isinstance(level, enum.Enum) and level.name == value):
                return code
        ends = f"{label(self.levels[0])} to {label(self.levels[-1])}"
        raise PlayoutError(f"No state has {self.name} = {value!r}. Its values run from {ends}.")


class Slice(NamedTuple):
    """The states in `rows`, along `x` and perhaps `y`. With neither, no field is worth an axis."""

    rows: np.ndarray
    x: Field | None
    y: Field | None
    remark: str


def slices(columns: Mapping[str, np.ndarray], weights: np.ndarray, view: View) -> list[Slice]:
    """What to draw of the states that have a weight. Fields left open are held where the weight is greatest."""
    fields, at = {name: Field(name, column) for name, column in columns.items()}, dict(view.at or {})
    named = [name for name in (view.x, view.y, *at) if name is not None]
    for name in named:
        if name not in fields:
            raise PlayoutError(
                f"The states have no field {name!r}. They have {label(', '.join(fields), 300)}."
            )
        if named.count(name) > 1:
            raise PlayoutError(f"{name} is named twice among x, y and at.")
    rows = np.flatnonzero(weights > 0)
    for name, value in at.items():
        rows = rows[fields[name].codes[rows] == fields[name].code(value)]
    if not len(rows):
        raise PlayoutError(f"Nothing is known of any state{f' with {_held(at)}' * bool(at)}.")

    free = [field for name, field in fields.items() if name not in named and np.ptp(field.codes[rows])]
    x, y = _axes(fields.get(view.x or ""), fields.get(view.y or ""), free)
    if x is None or (not (view.x or view.y) and (len(free) > MAX_FIELDS or _is_opaque(x))):
        return [Slice(rows, None, None, _held(at))]
    others = [field for field in free if field is not x and field is not y]
    held = [field for field in others if not (field.is_float and field.is_dense)]
    mixed = [f"any {field.name}" for field in others if field not in held]
    group = np.zeros(len(rows), np.int64)
    for field in held:
        group = np.unique(group * len(field.levels) + field.codes[rows], return_inverse=True)[1]
    totals = np.bincount(group, weights[rows])
    found = []
    for number in range(len(totals)) if len(totals) <= MAX_FACETS else [int(totals.argmax())]:
        part = rows[group == number]
        values = at | {field.name: field.levels[field.codes[part[0]]] for field in held}
        found.append(Slice(part, x, y, ", ".join(filter(None, [_held(values), *mixed]))))
    return found


def _axes(x: Field | None, y: Field | None, free: list[Field]) -> tuple[Field | None, Field | None]:
    """Fill the axes that are open with the richest fields."""
    richest = sorted(free, key=lambda field: -min(len(field.levels), MAX_LEVELS))[: [x, y].count(None)]
    chosen = [field for field in free if field in richest]
    if len(chosen) == 2 and chosen[1].name in ("y", "row"):
        chosen.reverse()
    if len(chosen) == 2 and chosen[0].name == "x":
        chosen.reverse()
    x = x or (chosen.pop() if chosen else None)
    y = y or (chosen.pop() if chosen else None)
    return (x, y) if x else (y, None)


def _is_opaque(field: Field) -> bool:
    return not field.is_numeric and len(field.levels) > 60


def _order(levels: np.ndarray) -> np.ndarray:
    """Enum members as they were declared; other labels as they were met."""
    if all(isinstance(level, enum.Enum) for level in levels):
        return np.argsort([list(type(level).__members__).index(level.name) for level in levels])
    return np.arange(len(levels))


def _held(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {label(value)}" for name, value in values.items())
