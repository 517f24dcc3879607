"""How a number, a label or an array is laid out in a row of 64-bit words. `groups` puts those together."""

import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from playout.runtime.symbols import symbol_code, symbol_text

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
        self.kind, self.format = kind, struct.Struct("d" if kind is float else "q")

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
                return np.array(values, np.int64).reshape(-1, 1)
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
        self.cls, self.is_numeric = cls, issubclass(cls, int)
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
        self.shape, self.dtype, self.size = tuple(map(int, shape)), np.dtype(dtype), math.prod(shape)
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
