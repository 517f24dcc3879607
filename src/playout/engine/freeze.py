"""The user's data in the forms that compiled code can read."""

import enum
import functools
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from playout.engine.alias import AliasTable
from playout.engine.distribution import Distribution
from playout.engine.kinds import Listed, Lookup, Symbol
from playout.engine.struct import Struct
from playout.engine.symbols import is_symbol

LONGEST_TUPLE = 256  # Longer ones take too long to compile.
_LONGEST_RANGE = 10_000_000


class Unsupported(Exception):
    """Compiled code cannot hold this value."""


class FrozenDistribution(NamedTuple):
    values: Any
    probabilities: np.ndarray
    table: AliasTable


@functools.lru_cache(256)
def _stand_in(base: type, original: Any, fields: tuple[str, ...]) -> Any:
    """A class that Numba takes for a struct or a NamedTuple, and that `stands_for` a class or function."""
    members = {"stands_for": original, "_fields": fields, "_asdict": None, "__module__": __name__}
    return type(original.__name__, (base,), members)


class Freezer:
    """`members` has, by identity, the parts of each object or function that compiled code may read."""

    def __init__(self, members: Callable[[int], dict[str, Any] | None]) -> None:
        self.members = members
        self.shapes: list[Any] = []  # What the names of the types leave out.
        self._within: set[int] = set()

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
        if id(value) in self._within:
            raise Unsupported
        self._within.add(id(value))
        try:
            return self._compound(value)
        finally:
            self._within.remove(id(value))

    def subject(self, value: Any) -> Any:
        """As `freeze`, but an object's attributes lie behind a pointer."""
        if (members := self.members(id(value))) is None or hasattr(value, "__code__"):
            return self.freeze(value)
        cls: Any = type(value)
        return _stand_in(Struct, cls, ())(**self._fields(members))

    def _compound(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.dtype.isnative:
            array = value.copy(order="C")
            array.flags.writeable = False
            return array
        if isinstance(value, tuple) and len(value) <= LONGEST_TUPLE:
            return tuple.__new__(type(value) if hasattr(value, "_fields") else tuple, map(self.freeze, value))
        if isinstance(value, tuple | list) or (isinstance(value, range) and len(value) <= _LONGEST_RANGE):
            return self._list(value)
        if isinstance(value, Mapping | set | frozenset):  # A set is a dict with only keys.
            values = list(value.values()) if isinstance(value, Mapping) else []
            is_mixed = all(type(key) is str for key in value) and len({*map(type, values)}) > 1
            table = Lookup(
                [self._list(list(value)), self.freeze(tuple(values)) if is_mixed else self._list(values)]
            )
            table.texts = tuple(value) if is_mixed else ()  # Each value keeps its own type.
            return table
        if isinstance(value, Distribution):
            return FrozenDistribution(self._list(value.values), value.table.probabilities, value.table)
        if isinstance(value, MethodType):
            value = functools.partial(value.__func__, value.__self__)
        if isinstance(value, functools.partial):
            parts = {"function": value.func} | {f"arg_{i}": arg for i, arg in enumerate(value.args)}
            parts |= {f"named_{name}": arg for name, arg in value.keywords.items()}
            return self._record(functools.partial, {name: self.freeze(part) for name, part in parts.items()})
        if (members := self.members(id(value))) is None:
            raise Unsupported
        return self._record(value if hasattr(value, "__code__") else type(value), self._fields(members))

    def _list(self, items: Any) -> Any:
        kinds = {*map(type, items)}
        if all(
            issubclass(kind, int | float | np.number) and not issubclass(kind, enum.Enum) for kind in kinds
        ):
            return self._numbers(np.array(items, None if len(items) else np.int64))
        if len(items) > LONGEST_TUPLE:
            raise Unsupported
        rows = [self.freeze(item) for item in items]
        if all(isinstance(row, Listed) for row in rows) and any(row.dtype.kind == "f" for row in rows):
            rows = [self._numbers(np.array(row, float)) for row in rows]
        return tuple(rows)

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
        return _stand_in(tuple, original, tuple(fields))(fields.values())
