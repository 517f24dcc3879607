"""The user's data in the read-only forms that compiled code can use, tables with rows of several lengths included."""

import enum
import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from playout.compiler import running_sums
from playout.compiler.encoding import numba_type
from playout.compiler.language.kinds import (
    FixedSet,
    ListAsTuple,
    Listed,
    Long,
    Lookup,
    Symbol,
    record_class,
    stand_in,
)
from playout.compiler.lookups import TableLookup, table_of
from playout.runtime.alias import AliasTable
from playout.runtime.distribution import Distribution
from playout.runtime.layout import Group, Layout, Members, Misfit, Number, Text, common_layout, field_names
from playout.runtime.struct import Struct
from playout.runtime.symbols import is_symbol

LONGEST_TUPLE = 256  # Longer ones take too long to compile.
_LONGEST_RANGE = 10_000_000
_MOST_FIELDS = 16


class Unsupported(Exception):
    """Compiled code cannot hold this value."""


class FrozenDistribution(NamedTuple):
    values: Any
    probabilities: np.ndarray
    outcomes: Any
    table: AliasTable


class Freezer:
    """`members` has, by identity, the parts of each object or function that compiled code may read.

    `records` are the dataclasses that it also makes or stores, which keep all their fields.
    """

    def __init__(self, members: Callable[[int], dict[str, Any] | None], records: Collection[type]) -> None:
        self.members = members
        self.records = records
        self.shapes: list[Any] = []  # What the names of the types leave out.
        self._arrays: list[np.ndarray] = []
        self._within: set[int] = set()
        self._rows: dict[int, Any] = {}  # Those of the ragged table that is being frozen.

    def freeze(self, value: Any) -> Any:
        """`value` as numbers, symbols, read-only arrays and tuples of those; or `Unsupported`."""
        if is_symbol(value):
            return Symbol(value)
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return value if value.dtype.kind in "iu" and value.itemsize < 8 else self.freeze(value.item())
        if (
            value is None
            or isinstance(value, float)
            or (isinstance(value, int) and -(2**63) <= value < 2**63)
        ):
            return int(value) if isinstance(value, enum.IntFlag) else value
        if type(value) is int and value.bit_length() < 128:
            return Long(value)
        if id(value) in self._rows:
            return self._rows[id(value)]
        if id(value) in self._within:
            raise Unsupported
        self._within.add(id(value))
        outer = self._rows
        try:
            self._rows = outer or (ragged_rows(value) if type(value) in (tuple, list, dict) else {})
            return self._compound(value)
        finally:
            self._rows = outer
            self._within.remove(id(value))

    def subject(self, value: Any, draws_choices: bool = False) -> Any:
        """As `freeze`, but an object's attributes lie behind a pointer."""
        if (members := self.members(id(value))) is None or hasattr(value, "__code__"):
            return self.freeze(value)
        cls: Any = type(value)
        fields = self._fields(members)
        if draws_choices:
            fields[running_sums.FIELD] = running_sums.RunningSums(self._arrays)
        return stand_in(Struct, cls, ())(**fields)

    def _compound(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.dtype.isnative:
            array = value.copy(order="C")
            array.flags.writeable = False
            self._arrays.append(array)
            return array
        if isinstance(value, tuple) and len(value) <= LONGEST_TUPLE:
            return tuple.__new__(type(value) if hasattr(value, "_fields") else tuple, map(self.freeze, value))
        if isinstance(value, tuple | list) or (isinstance(value, range) and len(value) <= _LONGEST_RANGE):
            return self._list(value)
        if isinstance(value, set | frozenset):
            items = self._list(list(value)) if value else ()
            frozen = FixedSet([tuple(items) if isinstance(items, ListAsTuple) else items])
            frozen.is_frozen = isinstance(value, frozenset)
            return frozen
        if isinstance(value, Mapping):
            return self._table(value)
        if type(value) in self.records:
            names = field_names(type(value))
            return record_class(type(value), names)(self.freeze(getattr(value, name)) for name in names)
        if isinstance(value, Distribution):
            values = self._list(value.values)
            outcomes = values if value.outcomes is value.values else self._list(value.outcomes)
            return FrozenDistribution(values, value.probabilities, outcomes, value.table)
        if table := table_of(value):
            fields = {"states": table.states, "choices": table.choices, "actions": table.actions.keys}
            return self._record(TableLookup(table.layout, table.actions.codec.layout), fields)
        if isinstance(value, MethodType):
            value = functools.partial(value.__func__, value.__self__)
        if isinstance(value, functools.partial):
            parts = {"function": value.func} | {f"arg_{i}": arg for i, arg in enumerate(value.args)}
            parts |= {f"named_{name}": arg for name, arg in value.keywords.items()}
            return self._record(functools.partial, {name: self.freeze(part) for name, part in parts.items()})
        if (members := self.members(id(value))) is None:
            raise Unsupported
        return self._record(value if hasattr(value, "__code__") else type(value), self._fields(members))

    def _table(self, table: Any) -> Lookup:
        """Under a few names, or if they are unlike, values keep their own types."""
        values = list(table.values())
        kinds = {*map(type, values)}
        is_named = all(type(key) is str for key in table) and (
            len(kinds) > 1 or (0 < len(values) <= _MOST_FIELDS and kinds != {list})
        )
        keys = self._list(list(table))
        values = self.freeze(tuple(values)) if is_named else self._list(values)
        frozen = Lookup(tuple(part) if isinstance(part, ListAsTuple) else part for part in (keys, values))
        frozen.texts = tuple(table) if is_named else ()
        return frozen

    def _list(self, items: Any) -> Any:
        kinds = {*map(type, items)}
        has_long_ints = kinds == {int} and not -(2**63) <= min(items) <= max(items) < 2**63
        if not has_long_ints and all(
            issubclass(kind, int | float | np.number) and not issubclass(kind, enum.Enum) for kind in kinds
        ):
            return self._numbers(np.array(items, None if len(items) else np.int64))
        if len(items) > LONGEST_TUPLE:
            raise Unsupported
        rows = [self.freeze(item) for item in items]
        if all(isinstance(row, Listed) for row in rows) and any(row.dtype.kind == "f" for row in rows):
            rows = [self._numbers(np.array(row, float)) for row in rows]
        return ListAsTuple(rows)

    def _numbers(self, array: np.ndarray) -> Listed:
        return self._compound(array).view(Listed)

    def _fields(self, members: dict[str, Any]) -> dict[str, Any]:
        """Code that reads one of those left out does not compile."""
        fields = {}
        for name, member in members.items():
            with suppress(Unsupported):
                fields[name] = self.freeze(member)
        self.shapes.append(list(fields))
        return fields

    def _record(self, original: Any, fields: dict[str, Any]) -> Any:
        fields = fields or {"nothing": 0}
        self.shapes.append(list(fields))
        return stand_in(tuple, original, tuple(fields))(fields.values())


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
    dtype = _dtype(layout)
    words = layout.pack_all(items)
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
