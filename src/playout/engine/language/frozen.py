"""The user's data in the form that compiled code reads. Only its kinds enter the machine code."""

import enum
import functools
import struct
from collections.abc import Callable, Mapping
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np
from numba import typeof, types

from playout.engine.distribution import Distribution
from playout.engine.language.kinds import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    Closure,
    Instance,
    Known,
    Lookup,
    Outcomes,
    Partial,
    Refusal,
    Row,
    Word,
    item_of,
    tuple_of,
)
from playout.engine.symbols import SymbolType, is_symbol, symbol_code

LONGEST_TUPLE = 256  # Longer ones take too long to compile, and become rows.
MULTIPLIER, SHIFT = 0x2545F4914F6CDD1D, 32
_LONGEST_RANGE, _MASK = 10_000_000, 2**64 - 1
_FLOAT_BITS = struct.Struct("d"), struct.Struct("q")


class Frozen:
    """A value's kind, and its parts: a number, an array, or more frozen values."""

    def __init__(self, kind: Any, parts: Any = 0) -> None:
        self.kind, self.parts = kind, parts


class Block:
    """Frozen objects in memory, as a field of a `Struct`."""

    def __init__(self, frozen: Frozen) -> None:
        self._numba_type_ = frozen.kind
        self._arrays: list[np.ndarray] = []
        self._address = self._words(frozen, frozen.kind)

    def as_words(self, owner: Any) -> list[int]:
        return self._address

    def _keep(self, words: Any) -> int:
        self._arrays.append(words if isinstance(words, np.ndarray) else np.array(words, np.int64))
        return self._arrays[-1].ctypes.data

    def _words(self, frozen: Frozen, kind: Any) -> list[int]:
        """The value as one of `kind`, which may be wider than its own."""
        parts = frozen.parts
        if isinstance(kind, types.Optional):
            return [0] * _width(kind) if frozen.kind == NONE else [*self._words(frozen, kind.type), 1]
        if isinstance(kind, types.BaseTuple):
            return [word for pair in zip(parts, kind) for word in self._words(*pair)]
        if isinstance(kind, Instance):
            return [self._keep([word for part in parts for word in self._words(part, part.kind)])]
        if isinstance(kind, Row):
            items: Any
            if isinstance(parts, np.ndarray) and not isinstance(kind.item, types.Optional):
                items = parts.astype(float if kind.item == FLOAT else np.int64)
            else:
                parts = map(scalar, parts.tolist()) if isinstance(parts, np.ndarray) else parts
                items = [word for part in parts for word in self._words(part, kind.item)]
            return [self._keep([len(frozen.parts), self._keep(items), 0])]
        if isinstance(kind, types.Array):
            return [self._keep(parts), *parts.shape]
        return [_bits(parts) if kind == FLOAT else int(parts)]


def _bits(number: float) -> int:
    return _FLOAT_BITS[1].unpack(_FLOAT_BITS[0].pack(number))[0]


def _width(kind: Any) -> int:
    if isinstance(kind, types.Optional):
        return _width(kind.type) + 1
    if isinstance(kind, types.BaseTuple):
        return sum(map(_width, kind))
    return 1 + kind.ndim if isinstance(kind, types.Array) else 1


def scalar(value: Any) -> Any:
    """None, a number or a symbol, frozen; or None for anything else."""
    if is_symbol(value):
        return Frozen(SymbolType(type(value) if isinstance(value, enum.Enum) else None), symbol_code(value))
    if isinstance(value, enum.IntEnum):
        return Frozen(types.IntEnumMember(type(value), INT), value)
    if isinstance(value, int | np.integer) and not -(2**63) <= value < 2**63:
        raise Refusal("an int of more than 64 bits")
    if isinstance(value, np.integer):
        return Frozen(typeof(value), value)
    for classes, kind in (bool | np.bool_, BOOL), (int, INT), (float | np.floating, FLOAT):
        if isinstance(value, classes):
            return Frozen(kind, value)
    return Frozen(NONE) if value is None else None


def record(parts: Any, cls: Any = tuple) -> Frozen:
    parts = list(parts)
    return Frozen(tuple_of((part.kind for part in parts), cls), parts)


def hash_of(key: Any, total: int = 0) -> int:
    """A hash that compiled code can work out too, and that is equal for 1 and 1.0."""
    if isinstance(key, tuple):
        return functools.reduce(lambda total, part: hash_of(part, total), key, total)
    mixed = (total ^ (symbol_code(key) if is_symbol(key) else _bits(key + 0.0))) * MULTIPLIER & _MASK
    return (mixed ^ mixed >> SHIFT) * MULTIPLIER & _MASK


class Freezer:
    """`members(value)` has the parts of an object or function that compiled code may read, or is None."""

    def __init__(self, members: Callable[[Any], dict[str, Any] | None]) -> None:
        self.members = members
        self._within: list[int] = []

    def freeze(self, value: Any) -> Frozen:
        """`value` for compiled code; or `Refusal`, which says what it is."""
        if frozen := value if isinstance(value, Frozen) else scalar(value):
            return frozen
        if id(value) in self._within:
            raise Refusal("an object that holds itself")
        self._within.append(id(value))
        try:
            return self._compound(value)
        finally:
            self._within.pop()

    def instance(self, cls: type, members: dict[str, Any]) -> Frozen:
        fields, parts, size = {}, [], 0
        for name, member in members.items():
            try:
                parts.append(self.freeze(member))
                fields[name] = parts[-1].kind, size
                size += _width(parts[-1].kind)
            except Refusal as refusal:
                fields[name] = str(refusal), 0
        return Frozen(Instance(cls, fields), parts)

    def spellings(self, texts: list[str]) -> Frozen:
        """A dict from each string to its characters, whose kind is always the same."""
        texts, word = list(dict.fromkeys([*texts, *"".join(texts)])), SymbolType(None)
        letters = [Frozen(Row(word), np.array([*map(symbol_code, text)], np.int64)) for text in texts]
        keys = Frozen(Row(word), np.array([*map(symbol_code, texts)], np.int64))
        return record([keys, Frozen(Row(Row(word)), letters), self._slots(texts)], Lookup)

    def _compound(self, value: Any) -> Frozen:
        if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.dtype.isnative:
            array = value.copy(order="C")
            array.flags.writeable = False
            return Frozen(typeof(array), array)
        if isinstance(value, tuple) and len(value) <= LONGEST_TUPLE:
            return record(map(self.freeze, value), type(value) if hasattr(value, "_fields") else tuple)
        if isinstance(value, tuple | list) or (isinstance(value, range) and len(value) <= _LONGEST_RANGE):
            return self._row(value, list if isinstance(value, list) else tuple)
        if isinstance(value, Mapping | set | frozenset):
            return self._lookup(value)
        if isinstance(value, Distribution):
            parts = (
                self._row(value.values, list),
                self.freeze(value.table.probabilities),
                self.freeze(value.table),
            )
            return record(parts, Outcomes)
        if isinstance(value, functools.partial):
            return self._partial(value.func, value.args, value.keywords)
        if isinstance(value, MethodType):
            return self._partial(value.__func__, (value.__self__,), {})
        if isinstance(value, BuiltinMethodType) and isinstance(value.__self__, dict | list | tuple):
            return self._partial(getattr(type(value.__self__), value.__name__), (value.__self__,), {})
        if (members := self.members(value)) is None:
            if isinstance(value, type) or (callable(value) and hasattr(value, "__name__")):
                return Frozen(Known(value))
            raise Refusal(f"a {type(value).__name__}")
        if isinstance(value, FunctionType):
            parts = (
                Frozen(Known(value)),
                Frozen(Known(tuple(members))),
                record(map(self.freeze, members.values())),
            )
            return record(parts, Closure)
        return self.instance(type(value), members)

    def _partial(self, function: Any, args: tuple[Any, ...], named: dict[str, Any]) -> Frozen:
        values = self.freeze(tuple(named.values()))
        return record(
            [self.freeze(function), self.freeze(args), Frozen(Known(tuple(named))), values], Partial
        )

    def _row(self, items: Any, cls: type) -> Frozen:
        if (
            len(items)
            and {*map(type, items)} <= {int, float}
            and (array := np.array(items)).dtype.kind in "if"
        ):
            return Frozen(Row(FLOAT if array.dtype.kind == "f" else INT, cls), array)
        parts = [self.freeze(item) for item in items]
        try:
            return Frozen(Row(item_of(part.kind for part in parts), cls), parts)
        except Refusal as refusal:
            raise Refusal(f"a {cls.__name__} in which {refusal}") from None

    def _lookup(self, table: Any) -> Frozen:
        """A set is a dict without values."""
        keys, values = (
            list(table),
            list(table.values()) if isinstance(table, Mapping) else [None] * len(table),
        )
        try:
            parts = [self._row(keys, tuple), self._row(values, tuple)]
            is_uniform = len({type(value) for value in values}) <= 1
        except Refusal:
            if not all(type(key) is str for key in keys) or len(keys) > LONGEST_TUPLE:
                raise
            is_uniform = False
        if not is_uniform and all(type(key) is str for key in keys) and len(keys) <= LONGEST_TUPLE:
            words = record(
                Frozen(Word(key), symbol_code(key)) for key in keys
            )  # So that each value keeps its kind.
            return record([words, self.freeze(tuple(values)), Frozen(NONE)], Lookup)
        return record([*parts, self._slots(keys)], Lookup)

    def _slots(self, keys: list[Any]) -> Frozen:
        slots = [-1] * (2 << len(keys).bit_length())
        try:
            for position, key in enumerate(keys):
                slot = hash_of(key) >> SHIFT
                while slots[slot % len(slots)] >= 0:
                    slot += 1
                slots[slot % len(slots)] = position
        except TypeError:  # None is among the keys.
            return Frozen(NONE)
        return self._row(slots, tuple)
