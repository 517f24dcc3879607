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
from playout.io.cells import none_as_text

MAX_LEVELS = 500  # A field with more values than this is drawn as points, not cells.
MAX_FACETS = 3  # Held fields with up to this many combinations get a map for each.
MAX_FIELDS = 8  # States with more fields than this get a histogram, unless the user names the axes.
MAX_NAMES = 60  # The most names along an axis.
_Several = range | list | set


@dataclass(frozen=True)
class View:
    """The user's choices, as `po.plot` describes them."""

    x: str | None = None
    y: str | None = None
    at: Mapping[str, Any] | None = None
    step: int | None = None
    action: Any = None
    problem: Any = None


class Field:
    """One field of many states: its `levels` in order, and each state's position among them in `codes`."""

    def __init__(self, name: str, column: np.ndarray) -> None:
        self.name = name
        self.is_numeric = column.dtype.kind in "iuf"
        self.is_float = column.dtype.kind == "f"
        codes, levels = pd.factorize(none_as_text(column), use_na_sentinel=False)
        order = np.argsort(levels) if column.dtype != object else _order(levels)
        self.levels = levels[order]
        self.codes = np.argsort(order)[codes]

    @property
    def is_dense(self) -> bool:
        return len(self.levels) > MAX_LEVELS

    @cached_property
    def places(self) -> np.ndarray:
        """Where each level lies on an axis."""
        return self.levels.astype(float) if self.is_numeric else np.arange(len(self.levels), dtype=float)

    def matches(self, value: Any) -> np.ndarray:
        """For each state, whether the field has this value, or one of these. An Enum member's name will do."""
        wanted: Any = value if isinstance(value, _Several) else [value]
        if not isinstance(wanted, range) and None in wanted:
            wanted = [*wanted, "None"]
        found = np.array(
            [level in wanted or getattr(level, "name", level) in wanted for level in self.levels.tolist()]
        )
        if not found.any():
            ends = f"{label(self.levels[0])} to {label(self.levels[-1])}"
            raise PlayoutError(f"No state has {self.name} = {value!r}. Its values run from {ends}.")
        return found[self.codes]


class Slice(NamedTuple):
    """The states in `rows`, along `x` and perhaps `y`. With neither, no field is worth an axis."""

    rows: np.ndarray
    x: Field | None
    y: Field | None
    remark: str


def slices(columns: Mapping[str, np.ndarray], weights: np.ndarray, view: View) -> list[Slice]:
    """What to draw of the states that have a weight. Fields left open are held where the weight is greatest."""
    fields = {name: Field(name, column) for name, column in columns.items()}
    at = dict(view.at or {})
    for name in (view.x, view.y, *at):
        if name is not None and name not in fields:
            raise PlayoutError(
                f"The states have no field {name!r}. They have {label(', '.join(fields), 300)}."
            )
    rows = np.flatnonzero(weights > 0)
    for name, value in at.items():
        rows = rows[fields[name].matches(value)[rows]]
    if not len(rows):
        raise PlayoutError(f"Nothing is known of any state with {_held(at)}.")
    at = {name: value for name, value in at.items() if not isinstance(value, _Several)}
    named = [name for name in (view.x, view.y, *at) if name is not None]
    if len(set(named)) < len(named):
        raise PlayoutError(f"{max(named, key=named.count)} is named twice among x, y and at.")

    free = [field for name, field in fields.items() if name not in named and np.ptp(field.codes[rows])]
    x, y = _axes(fields.get(view.x or ""), fields.get(view.y or ""), free)
    if x is None or (not (view.x or view.y) and (len(free) > MAX_FIELDS or _is_coded(x, y, rows))):
        remark = f"over all {len(rows):,} states"
        if at:
            remark += f" with {_held(at)}"
        return [Slice(rows, None, None, remark)]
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


def _is_coded(x: Field, y: Field | None, rows: np.ndarray) -> bool:
    """Whether a map would say nothing: its fields are countless names, or codes such as a board's bits."""
    axes = [x, y] if y else [x]
    if any(not field.is_numeric and len(field.levels) > MAX_NAMES for field in axes):
        return True
    if y is None or x.is_float or y.is_float or min(len(x.levels), len(y.levels)) <= MAX_NAMES:
        return False
    is_irregular = all(len(np.unique(np.diff(field.places))) > 3 for field in axes)
    return is_irregular and len(rows) < 0.25 * len(x.levels) * len(y.levels)


def _order(levels: np.ndarray) -> np.ndarray:
    """Text and other labels as they were met; then numbers by size, and Enum members as they were declared."""

    def rank(level: Any) -> float:
        if isinstance(level, enum.Enum):
            return list(type(level).__members__).index(level.name)
        return level if isinstance(level, int | float) else -np.inf

    return np.argsort(list(map(rank, levels)), kind="stable")


def _held(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {label(value)}" for name, value in values.items())
