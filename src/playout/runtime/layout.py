"""How a state or an action is encoded as a row of 64-bit words.

`Number`, `LongInt`, `Text`, `Members` and `Array` are the layouts of single values. `Group`, `Maybe` and `Growing` put
those together. `layout_of` finds the layout of a value, and `from_description` reads a stored one.
"""

import collections
import copy
import dataclasses
import enum
import functools
import math
import operator
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from playout.runtime.fingerprint import PLAIN
from playout.runtime.symbols import is_symbol, symbol_code, symbol_text

_INT = struct.Struct("q")


class Misfit(Exception):
    """A value has no layout, or not the one expected."""


class Layout(ABC):
    """The shape that all of a problem's states share. Equal values get equal words."""

    width = 1

    @abstractmethod
    def pack(self, value: Any) -> bytes:
        """The value's words, or `Misfit`."""

    @abstractmethod
    def unpack(self, words: bytes, at: int = 0) -> Any:
        """The value whose words begin at word `at`."""

    @abstractmethod
    def join(self, other: "Layout") -> "Layout":
        """The narrowest layout that holds the values of both, or `Misfit`."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The layout as JSON, which `from_description` reads."""

    @abstractmethod
    def signature(self) -> Any:
        """Equal for two layouts only if their words mean the same."""

    def pack_all(self, values: Sequence[Any]) -> np.ndarray:
        """A row of words for each value, or `Misfit`."""
        words = np.frombuffer(b"".join(map(self.pack, values)), np.int64)
        return words.reshape(len(values), self.width)

    def unpack_all(self, keys: np.ndarray) -> list[Any]:
        """The value with which each row of words begins."""
        words = keys[:, : self.width].tobytes()
        return [self.unpack(words, row * self.width) for row in range(len(keys))]

    def columns(self, keys: np.ndarray, name: str) -> dict[str, np.ndarray]:
        """A column for each number or symbol in rows of words, under the user's field names."""
        distinct, rows = np.unique(keys[:, 0], return_inverse=True)
        return {name: np.fromiter((self.unpack(_INT.pack(word)) for word in distinct), object)[rows]}

    def assemble(self, cells: Iterator[Any]) -> Any:
        """The value whose columns, in order, hold the next cells."""
        return next(cells)

    def leaves(self, at: int = 0) -> Iterator[tuple["Layout", int]]:
        """Each part that is not a group, with the word at which it begins."""
        yield self, at


class Number(Layout):
    """A bool, a 64-bit int or a float."""

    KINDS = (bool, int, float)

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.format = struct.Struct("d" if kind is float else "q")

    def __reduce__(self) -> tuple[Any, ...]:
        return Number, (self.kind,)

    def pack(self, value: Any) -> bytes:
        try:
            number = self.kind(value)
            if number == value:
                return self.format.pack(number + 0)  # Adding 0 makes -0.0 and 0.0 one state.
        except (TypeError, ValueError, OverflowError, struct.error):
            pass
        raise Misfit(f"{value!r} stands where there is {self}")

    def unpack(self, words: bytes, at: int = 0) -> Any:
        return self.kind(self.format.unpack_from(words, 8 * at)[0])

    def pack_all(self, values: Sequence[Any]) -> np.ndarray:
        if self.kind is int and set(map(type, values)) == {int}:
            with suppress(OverflowError):
                return np.fromiter(values, np.int64, len(values)).reshape(-1, 1)
        return super().pack_all(values)

    def unpack_all(self, keys: np.ndarray) -> list[Any]:
        return self.columns(keys, "")[""].tolist()

    def join(self, other: Layout) -> Layout:
        if isinstance(other, Members) and other.is_numeric:
            return other.join(self)
        if not isinstance(other, Number):
            raise Misfit(f"{other} stands where there was {self}")
        return max(self, other, key=lambda number: self.KINDS.index(number.kind))

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind.__name__}

    def signature(self) -> Any:
        return self.kind.__name__

    def columns(self, keys: np.ndarray, name: str) -> dict[str, np.ndarray]:
        return {name: keys[:, 0].view(self.format.format).astype(self.kind)}

    def __str__(self) -> str:
        return {bool: "a bool", int: "a 64-bit int", float: "a float"}[self.kind]


class LongInt(Layout):
    """An int of up to 128 bits, such as a bitboard that uses bit 63. Its low word comes first."""

    cls = int
    width = 2

    def pack(self, value: Any) -> bytes:
        try:
            return struct.pack("Qq", operator.index(value) % 2**64, operator.index(value) >> 64)
        except (TypeError, struct.error):
            raise Misfit(f"{value!r} stands where there is {self}") from None

    def unpack(self, words: bytes, at: int = 0) -> Any:
        low, high = struct.unpack_from("Qq", words, 8 * at)
        return high << 64 | low

    def join(self, other: Layout) -> Layout:
        if not (isinstance(other, LongInt) or (isinstance(other, Number) and other.kind is not float)):
            raise Misfit(f"{other} stands where there was {self}")
        return self

    def describe(self) -> dict[str, Any]:
        return {"kind": "long"}

    def signature(self) -> Any:
        return "long"

    def columns(self, keys: np.ndarray, name: str) -> dict[str, np.ndarray]:
        return {name: np.fromiter(self.unpack_all(keys), object)}

    def leaves(self, at: int = 0) -> Iterator[tuple[Layout, int]]:
        yield _WORD, at
        yield _WORD, at + 1

    def __str__(self) -> str:
        return "a 128-bit int"


class Text(Layout):
    """A string. `known` holds those that its words can stand for."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self.known = {symbol_code(text): text for text in known}

    def pack(self, value: Any) -> bytes:
        if not isinstance(value, str):
            raise Misfit(f"{value!r} stands where there is a string")
        code = symbol_code(value)
        self.known[code] = symbol_text(value)
        return _INT.pack(code)

    def unpack(self, words: bytes, at: int = 0) -> Any:
        return self.known[_INT.unpack_from(words, 8 * at)[0]]

    def join(self, other: Layout) -> Layout:
        if not isinstance(other, Text):
            raise Misfit(f"{other} stands where there was {self}")
        self.known.update(other.known)
        return self

    def describe(self) -> dict[str, Any]:
        return {"kind": "text", "known": sorted(self.known.values())}

    def signature(self) -> Any:
        return "text"

    def __str__(self) -> str:
        return "a string"


class Members(Layout):
    """A member of an Enum, which may also be given by its name, with or without that of the class."""

    def __init__(self, cls: Any) -> None:
        self.cls = cls
        self.is_numeric = issubclass(cls, int)
        self.members = {int(m) if self.is_numeric else symbol_code(m): m for m in cls.__members__.values()}
        self.words = {
            key: _INT.pack(code)
            for code, m in self.members.items()
            for key in (m, m.name, f"{cls.__name__}.{m.name}")
        }

    def pack(self, value: Any) -> bytes:
        try:  # By name too if the class was defined again, as in a notebook.
            return self.words[value.name if type(value).__name__ == self.cls.__name__ else value]
        except (KeyError, TypeError):
            raise Misfit(f"{value!r} stands where there is {self}") from None

    def unpack(self, words: bytes, at: int = 0) -> Any:
        return self.members[_INT.unpack_from(words, 8 * at)[0]]

    def join(self, other: Layout) -> Layout:
        if self.is_numeric and isinstance(other, Number):
            return Number(int).join(other)
        if not (isinstance(other, Members) and other.cls is self.cls):
            raise Misfit(f"{other} stands where there was {self}")
        return self

    def describe(self) -> dict[str, Any]:
        base = "int" if self.is_numeric else "str" if issubclass(self.cls, str) else ""
        members = {m.name: m.value if base else m.name for m in self.members.values()}
        return {"kind": "enum", "class": class_name(self.cls), "base": base, "members": members}

    def signature(self) -> Any:
        return "enum", tuple((code, member.name) for code, member in self.members.items())

    def __str__(self) -> str:
        return f"a member of {self.cls.__name__}"


class Array(Layout):
    """An array of fixed shape and dtype, its bytes padded to whole words."""

    cls = np.ndarray

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self.shape = tuple(map(int, shape))
        self.dtype = np.dtype(dtype)
        self.size = math.prod(shape)
        if self.dtype.kind not in "biuf":
            raise Misfit(f"an array of {self.dtype} does not hold plain numbers")
        self.bytes = self.size * self.dtype.itemsize
        self.width = -(-self.bytes // 8)

    def pack(self, value: Any) -> bytes:
        try:
            array = np.asarray(value, self.dtype)
        except (TypeError, ValueError, OverflowError):
            raise Misfit(f"{value!r} stands where there is {self}") from None
        if array.shape != self.shape:
            raise Misfit(f"shape {array.shape} stands where there is {self}")
        if self.dtype.kind == "f":
            array = array + self.dtype.type(0)
        elif array is not value and not np.array_equal(array, value):
            raise Misfit(f"{value!r} does not fit {self}")
        return array.tobytes().ljust(8 * self.width, b"\0")

    def unpack(self, words: bytes, at: int = 0) -> Any:
        return np.ndarray(self.shape, self.dtype, words, 8 * at).copy()

    def join(self, other: Layout) -> Layout:
        if not (isinstance(other, Array) and other.shape == self.shape):
            raise Misfit(f"{other} stands where there was {self}")
        return Array(self.shape, np.result_type(self.dtype, other.dtype))

    def describe(self) -> dict[str, Any]:
        return {"kind": "array", "shape": list(self.shape), "dtype": self.dtype.name}

    def signature(self) -> Any:
        return self.shape, self.dtype.name

    def columns(self, keys: np.ndarray, name: str) -> dict[str, np.ndarray]:
        cells = np.ascontiguousarray(keys[:, : self.width]).view(self.dtype)
        names = ("_".join([name, *map(str, at)]) for at in np.ndindex(self.shape))
        return {column: cells[:, i] for i, column in enumerate(names)}

    def assemble(self, cells: Iterator[Any]) -> Any:
        return np.reshape([next(cells) for _ in range(self.size)], self.shape)

    def __str__(self) -> str:
        return f"an array of {self.dtype} with shape {self.shape}"


def class_name(cls: type) -> list[str]:
    return [cls.__module__, cls.__qualname__]


_remembered: Any = functools.lru_cache(256)
_FLAG = Number(bool)
_WORD = Number(int)


class Group(Layout):
    """A tuple, list, NamedTuple or dataclass of class `cls`, or with `cls=dict` a dict whose keys are `names`."""

    def __init__(self, fields: Iterable[Layout], cls: Any = tuple, names: Sequence[str] = ()) -> None:
        self.fields = tuple(fields)
        self.cls = cls
        self.names = field_names(cls) or tuple(names)
        self.starts = [0, *np.cumsum([field.width for field in self.fields], dtype=int).tolist()]
        self.width = self.starts.pop()
        self.is_dataclass = dataclasses.is_dataclass(cls)
        is_ints = all(isinstance(field, Number) and field.kind is int for field in self.fields)
        self.format = f"{self.width}q" if is_ints else None  # The commonest states take one call.

    def parts(self, value: Any) -> Any:
        """The value's fields in order, or `Misfit`."""
        items = value
        if isinstance(value, tuple) and len(value) == len(self.fields):
            return items
        if not isinstance(value, tuple | list | dict) and type(value).__name__ == self.cls.__name__:
            items = fields_of(value)  # By name, as the class may have been defined again.
        if isinstance(items, dict) and items.keys() == set(self.names):
            items = [items[name] for name in self.names]
        if not isinstance(items, tuple | list | np.ndarray) or len(items) != len(self.fields):
            raise Misfit(f"{value!r} stands where there is {self}")
        return items

    def pack(self, value: Any) -> bytes:
        parts = self.parts(value)
        if self.format:
            try:
                return struct.pack(self.format, *parts)
            except (struct.error, TypeError):  # The fields take 1.0 for 1, or say what is wrong.
                pass
        return b"".join([field.pack(item) for field, item in zip(self.fields, parts)])

    def pack_all(self, values: Sequence[Any]) -> np.ndarray:
        are_rows = {*map(type, values)} == {tuple} and {*map(len, values)} == {len(self.fields)}
        rows = values if are_rows else list(map(self.parts, values))
        keys = np.empty((len(values), self.width), np.int64)
        for field, start, column in zip(self.fields, self.starts, _columns(rows, len(self.fields))):
            keys[:, start : start + field.width] = field.pack_all(column)
        return keys

    def unpack_all(self, keys: np.ndarray) -> list[Any]:
        columns = [field.unpack_all(keys[:, start:]) for field, start in zip(self.fields, self.starts)]
        return list(map(self.make, zip(*columns) if columns else [()] * len(keys)))

    def unpack(self, words: bytes, at: int = 0) -> Any:
        if self.format:
            return self.make(struct.unpack_from(self.format, words, 8 * at))
        return self.make([field.unpack(words, at + start) for field, start in zip(self.fields, self.starts)])

    def make(self, items: Sequence[Any]) -> Any:
        """The value with these parts. No `__init__` runs: they are those of a finished value."""
        if self.is_dataclass:
            value = object.__new__(self.cls)
            for name, item in zip(self.names, items):
                object.__setattr__(value, name, item)
            return value
        if self.cls is dict:
            return dict(zip(self.names, items))
        return list(items) if self.cls is list else tuple.__new__(self.cls, items)

    def join(self, other: Layout) -> Layout:
        if isinstance(other, Group) and len(other.fields) == len(self.fields):
            named, rest = (other, self) if self.cls is tuple else (self, other)
            is_alike = (named.cls.__name__, named.names) == (rest.cls.__name__, rest.names)
            if is_alike or (rest.cls is tuple and named.names):
                return Group(map(joined, self.fields, other.fields), named.cls, named.names)
        raise Misfit(f"{other} stands where there was {self}")

    def describe(self) -> dict[str, Any]:
        fields = [field.describe() for field in self.fields]
        return {"kind": "group", "class": class_name(self.cls), "names": list(self.names), "fields": fields}

    def signature(self) -> Any:
        return self.names, tuple(field.signature() for field in self.fields)

    def columns(self, keys: np.ndarray, name: str) -> dict[str, np.ndarray]:
        columns = {}
        for label, field, start in zip(self.names or range(len(self.fields)), self.fields, self.starts):
            columns.update(field.columns(keys[:, start:], f"{name}_{label}" if name else str(label)))
        return columns

    def assemble(self, cells: Iterator[Any]) -> Any:
        return self.make([field.assemble(cells) for field in self.fields])

    def leaves(self, at: int = 0) -> Iterator[tuple[Layout, int]]:
        for field, start in zip(self.fields, self.starts):
            yield from field.leaves(at + start)

    def __str__(self) -> str:
        parts = f"({', '.join(map(str, self.names))})" if self.names else len(self.fields)
        return f"a {self.cls.__name__} of {parts}"


class Maybe(Layout):
    """None or a value of `inner`, after a word that says which. Without `inner`, only None."""

    def __init__(self, inner: Layout | None = None) -> None:
        self.inner = inner
        self.fields = (inner,) if inner else ()
        self.width = 1 + (inner.width if inner else 0)
        self.absent = _blank(self)

    def pack(self, value: Any) -> bytes:
        if value is None:
            return self.absent
        if not self.inner:
            raise Misfit(f"{value!r} stands where there is None")
        return _FLAG.pack(True) + self.inner.pack(value)

    def unpack(self, words: bytes, at: int = 0) -> Any:
        return self.inner.unpack(words, at + 1) if self.inner and _FLAG.unpack(words, at) else None

    def join(self, other: Layout) -> Layout:
        theirs = other.inner if isinstance(other, Maybe) else other
        return Maybe(joined(self.inner, theirs) if self.inner and theirs else self.inner or theirs)

    def describe(self) -> dict[str, Any]:
        return {"kind": "maybe", "inner": self.inner and self.inner.describe()}

    def signature(self) -> Any:
        return "maybe", self.inner and self.inner.signature()

    def columns(self, keys: np.ndarray, name: str) -> dict[str, np.ndarray]:
        columns = self.inner.columns(keys[:, 1:], name) if self.inner else {name: keys[:, 0]}
        return {
            label: np.where(keys[:, 0], cells.astype(object), np.array(None))
            for label, cells in columns.items()
        }

    def assemble(self, cells: Iterator[Any]) -> Any:
        own = [next(cells) for _ in self.columns(np.zeros((0, self.width), np.int64), "")]
        is_absent = all(cell is None or cell in ("", "None") or cell != cell for cell in own)
        return self.inner.assemble(iter(own)) if self.inner and not is_absent else None

    def leaves(self, at: int = 0) -> Iterator[tuple[Layout, int]]:
        yield _FLAG, at
        yield from self.inner.leaves(at + 1) if self.inner else ()

    def __str__(self) -> str:
        return f"{self.inner} or None" if self.inner else "None"


class Growing(Layout):
    """A tuple, list, deque, set, dict or string of up to `room` items, after a word with its length.

    A set's items stand in the order of their words, and a dict's are pairs. Spare places are blank.
    Without `item` it is always empty.
    """

    CLASSES = {
        cls.__name__: cls
        for cls in (tuple, list, set, frozenset, str, dict, collections.deque, collections.Counter)
    }

    def __init__(self, item: Layout | None, room: int, cls: Any, longest: int = 0) -> None:
        self.item = item
        self.longest = longest  # Of the values from which `room` was chosen.
        self.room = room if item else 0
        self.cls = cls
        self.is_set = cls in (set, frozenset)
        self.is_dict = issubclass(cls, dict)
        self.fields = (item,) if item else ()
        self.blank = _blank(item) if item else b""
        self.width = 1 + self.room * len(self.blank) // 8

    def pack(self, value: Any) -> bytes:
        spellings: Any = str if self.cls is str else (tuple, list, self.cls, *[set, frozenset] * self.is_set)
        if not isinstance(value, dict if self.is_dict else spellings):
            raise Misfit(f"{value!r} stands where there is {self}")
        if len(value) > self.room:
            raise Misfit(f"it has {len(value)} items where there is room for {self.room}")
        rows = [self.item.pack(item) for item in self.items(value)] if self.item else []
        if self.is_set:
            rows = sorted(set(rows), key=lambda row: memoryview(row).cast("q").tolist())
        return _INT.pack(len(rows)) + b"".join(rows) + self.blank * (self.room - len(rows))

    def unpack(self, words: bytes, at: int = 0) -> Any:
        count = _WORD.unpack(words, at)
        if not 0 <= count <= self.room:
            raise ValueError(f"a state has {count} items where there is room for {self.room}")
        items = [item.unpack(words, at + 1 + i * item.width) for item in self.fields for i in range(count)]
        return "".join(items) if self.cls is str else self.cls(dict(items) if self.is_dict else items)

    def items(self, value: Any) -> Any:
        return value.items() if self.is_dict else value

    def join(self, other: Layout) -> Layout:
        if not (isinstance(other, Growing) and other.cls is self.cls):
            raise Misfit(f"{other} stands where there was {self}")
        item = joined(self.item, other.item) if self.item and other.item else self.item or other.item
        return Growing(item, max(self.room, other.room), self.cls)

    def describe(self) -> dict[str, Any]:
        item = self.item and self.item.describe()
        return {"kind": "growing", "class": self.cls.__name__, "room": self.room, "item": item}

    def signature(self) -> Any:
        return self.cls.__name__, self.room, self.item and self.item.signature()

    def columns(self, keys: np.ndarray, name: str) -> dict[str, np.ndarray]:
        return {name: np.fromiter(self.unpack_all(keys), object)}

    def leaves(self, at: int = 0) -> Iterator[tuple[Layout, int]]:
        yield _WORD, at
        for item in self.fields:
            for i in range(self.room):
                yield from item.leaves(at + 1 + i * item.width)

    def __str__(self) -> str:
        return "a string" if self.cls is str else f"a {self.cls.__name__} of any length"


def _blank(layout: Layout) -> bytes:
    """Words for a place that holds nothing. Each leaf's words stand for a value even here."""
    words = bytearray(8 * layout.width)
    for leaf, at in layout.leaves():
        if isinstance(leaf, Text | Members):
            label = "" if isinstance(leaf, Text) else next(iter(leaf.words))
            words[8 * at : 8 * at + 8] = leaf.pack(label)
    return bytes(words)


def joined(a: Layout, b: Layout) -> Layout:
    """The narrowest layout that holds the values of both, or `Misfit`."""
    is_wider = isinstance(b, Maybe) or (isinstance(b, LongInt) and isinstance(a, Number))
    return b.join(a) if is_wider else a.join(b)


def with_dtypes_of(other: Layout, layout: Layout) -> Layout:
    """`layout`, with the dtypes of the arrays in `other`, which it can be joined with."""
    if isinstance(other, Maybe):
        return with_dtypes_of(other.inner, layout) if other.inner else layout
    if isinstance(layout, Maybe) and layout.inner:
        return Maybe(with_dtypes_of(other, layout.inner))
    if isinstance(layout, Group) and isinstance(other, Group):
        return Group(map(with_dtypes_of, other.fields, layout.fields), layout.cls, layout.names)
    return other if isinstance(layout, Array) else layout


@_remembered
def field_names(cls: Any) -> tuple[str, ...]:
    """Those of a NamedTuple or a dataclass."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return tuple(getattr(cls, "_fields", ()))


@_remembered
def is_record(cls: Any) -> bool:
    """Whether this is a dataclass that leaves equality to its fields, all of them."""
    return (
        dataclasses.is_dataclass(cls)
        and all(field.compare for field in dataclasses.fields(cls))
        and not is_written(cls.__eq__)
    )


def is_written(method: Any) -> bool:
    """Whether a special method has a `def`, unlike those that `dataclass` makes."""
    return hasattr(method, "__code__") and not method.__code__.co_qualname.startswith("__create_fn__")


def fields_of(value: Any) -> dict[str, Any]:
    """The fields of a dataclass that is no more than those, or `Misfit`."""
    cls: Any = type(value)
    if not is_record(cls):
        raise Misfit(
            f"a {cls.__name__} is not a number, string, Enum member, array, tuple or plain dataclass"
        )
    fields = {name: getattr(value, name, None) for name in field_names(cls)}
    for name in getattr(value, "__dict__", fields).keys() - fields.keys():
        if not isinstance(getattr(cls, name, None), functools.cached_property):
            raise Misfit(f"a {cls.__name__} has the attribute {name}, which is not one of its fields")
    return fields


def own_copy(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """A copy that may be changed; or the value itself, if it cannot change or is known only by its identity.

    A part that stands twice does so in the copy too: `copies` has those that were made so far.
    """
    cls: Any = type(value)
    if isinstance(value, tuple):
        copies = {} if copies is None else copies
        items = [item if isinstance(item, PLAIN) else own_copy(item, copies) for item in value]
        return value if all(map(operator.is_, items, value)) else tuple.__new__(cls, items)
    if isinstance(value, (*PLAIN, frozenset)) or (cls.__hash__ is object.__hash__ and not is_record(cls)):
        return value
    if dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen:  # type: ignore[union-attr]
        parts = tuple(getattr(value, name, None) for name in field_names(cls))
        if own_copy(parts) is parts:
            return value
    try:
        return copy.deepcopy(value, copies)
    except Exception as error:
        raise Misfit(f"it cannot be copied ({error})") from None


def layout_of(value: Any) -> Layout:
    """The narrowest layout that holds `value`, or `Misfit`."""
    if value is None:
        return Maybe()
    if isinstance(value, enum.Enum) and not isinstance(value, enum.Flag):
        return Members(type(value))
    if isinstance(value, str) and is_symbol(value):
        return Text([value])
    for kind, relative in (bool, np.bool_), (int, np.integer), (float, np.floating):
        if isinstance(value, kind | relative):
            return Number(kind)
    if isinstance(value, np.ndarray):
        return Array(value.shape, value.dtype)
    if type(value) is list:
        with suppress(Misfit):  # A compiled list holds items of one kind.
            return Group([common_layout(value)] * len(value), list)
    if isinstance(value, tuple) or type(value) is list:
        return Group(map(layout_of, value), type(value))
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return Group(map(layout_of, value.values()), dict, list(value))
    return Group(map(layout_of, fields_of(value).values()), type(value))


def common_layout(values: Iterable[Any]) -> Layout:
    """The narrowest layout that holds all of `values`, or `Misfit`."""
    values = list(values)
    kinds = {*map(type, values)}
    if len(kinds) == 1 and len(values) > 1:  # Values of one class, such as many actions, go column by column.
        [kind] = kinds
        if issubclass(kind, tuple) and len({*map(len, values)}) == 1:
            return Group(map(common_layout, _columns(values, len(values[0]))), kind)
        if is_record(kind):
            rows = [tuple(fields_of(value).values()) for value in values]
            return Group(map(common_layout, _columns(rows, len(rows[0]))), kind)
        if issubclass(kind, str | enum.Enum):
            values = list(dict.fromkeys(values))
        elif issubclass(kind, int | float | np.number):
            values = [min(values), max(values)]
    layouts = map(layout_of, values)
    if (first := next(layouts, None)) is None:
        raise Misfit("there are no values")
    return functools.reduce(joined, layouts, first)


def _columns(rows: Sequence[Sequence[Any]], count: int) -> Iterator[list[Any]]:
    return (list(map(operator.itemgetter(number), rows)) for number in range(count))


def classes_in(layout: Layout) -> list[Any]:
    """The classes of a layout's values and their parts."""
    inner = [cls for field in getattr(layout, "fields", ()) for cls in classes_in(field)]
    return [layout.cls, *inner] if hasattr(layout, "cls") else inner


def from_description(description: Mapping[str, Any]) -> Layout:
    """The layout that `describe` wrote. The user's classes serve if they are loaded; nothing is imported."""
    kind = description["kind"]
    if kind == "text":
        return Text(description["known"])
    if kind == "array":
        return Array(description["shape"], description["dtype"])
    if kind == "maybe":
        return Maybe(description["inner"] and from_description(description["inner"]))
    if kind == "long":
        return LongInt()
    if kind == "growing":
        item = description["item"] and from_description(description["item"])
        return Growing(item, description["room"], Growing.CLASSES[description["class"]])
    if kind not in ("enum", "group"):
        return Number({"bool": bool, "int": int, "float": float}[kind])
    module, path = description["class"]
    cls: Any = functools.reduce(
        lambda owner, name: getattr(owner, "__dict__", {}).get(name), path.split("."), sys.modules.get(module)
    )
    name = path.rpartition(".")[2]
    if kind == "enum":
        if not (isinstance(cls, enum.EnumType) and Members(cls).describe() == description):
            base: Any = {"int": enum.IntEnum, "str": enum.StrEnum, "": enum.Enum}[description["base"]]
            cls = base(name, description["members"])
        return Members(cls)
    names = tuple(description["names"])
    is_usable = (
        isinstance(cls, type) and (issubclass(cls, tuple) or is_record(cls)) and field_names(cls) == names
    )
    if not is_usable and cls is not dict and cls is not list:
        cls = collections.namedtuple(name, names, rename=True) if names else tuple
    return Group(map(from_description, description["fields"]), cls, names)
