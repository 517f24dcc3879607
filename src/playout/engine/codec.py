"""Translating between a problem's own states and the rows of words that kernels see."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from playout.engine.groups import (
    Group,
    common_layout,
    field_names,
    fields_of,
    from_description,
    layout_of,
    own_copy,
)
from playout.engine.index import StateIndex
from playout.engine.jit import collecting_later
from playout.engine.layout import Layout, Misfit
from playout.errors import PlayoutError, UnknownStateError


class Codec(ABC):
    """States as rows of `width` int64 words; an array of such rows is called `keys`."""

    width: int

    @abstractmethod
    def pack(self, state: Any) -> bytes:
        """The state's words, or `Misfit`."""

    @abstractmethod
    def unpack(self, words: bytes) -> Any:
        """The state that `pack` gave these words."""

    @abstractmethod
    def columns(self, keys: np.ndarray, name: str = "state") -> dict[str, np.ndarray]:
        """A column for each of the states' fields. Unnamed fields are called after `name`."""

    def assemble(self, cells: Iterator[Any]) -> Any:
        """The state whose columns, in order, hold the next cells."""
        return next(cells)

    def plain(self, keys: np.ndarray) -> tuple["Codec", np.ndarray]:
        """The same states in the simplest codec that holds them, which is the one to store or compare."""
        return self, keys

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The codec as JSON, which `codec_from_description` reads."""

    def encode(self, state: Any) -> np.ndarray:
        try:
            return np.frombuffer(bytearray(self.pack(state)), np.int64)
        except Misfit as misfit:
            raise UnknownStateError(f"{state!r} is not a state of this problem: {misfit}.") from None

    def decode(self, words: np.ndarray) -> Any:
        return self.unpack(words.tobytes())

    def encode_all(self, states: Iterable[Any]) -> np.ndarray:
        return np.array([self.encode(state) for state in states], np.int64).reshape(-1, self.width)

    def decode_all(self, keys: np.ndarray) -> list[Any]:
        return list(map(self.decode, keys))

    def adopt(self, source: "Codec", keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`source`'s keys in this codec's words, and for each whether this codec holds it."""
        source, keys = source.plain(keys) if source is not self else (source, keys)
        held = np.ones(len(keys), bool)
        if source is self or self._reads(source):
            return keys, held
        adopted = np.zeros((len(keys), self.width), np.int64)
        for row, state in enumerate(source.decode_all(keys)):
            try:
                adopted[row] = self.encode(state)
            except UnknownStateError:
                held[row] = False
        return adopted, held

    def _reads(self, source: "Codec") -> bool:
        return False


class Packed(Codec):
    """States that all fit one layout, which compiled code can read and write."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.width = layout, max(layout.width, 1)

    def pack(self, state: Any) -> bytes:
        return self.layout.pack(state) or bytes(8)

    def unpack(self, words: bytes) -> Any:
        return self.layout.unpack(words)

    def encode_all(self, states: Iterable[Any]) -> np.ndarray:
        states = list(states)
        keys = np.zeros((len(states), self.width), np.int64)
        try:
            keys[:, : self.layout.width] = self.layout.pack_all(states)
        except Misfit:
            return super().encode_all(states)  # Which names the state at fault.
        return keys

    def decode_all(self, keys: np.ndarray) -> list[Any]:
        with collecting_later():
            return self.layout.unpack_all(keys)

    def columns(self, keys: np.ndarray, name: str = "state") -> dict[str, np.ndarray]:
        bare = name == "state" and bool(getattr(self.layout, "names", None))
        return self.layout.columns(keys, "" if bare else name)

    def assemble(self, cells: Iterator[Any]) -> Any:
        return self.layout.assemble(cells)

    def describe(self) -> dict[str, Any]:
        return {"layout": self.layout.describe()}

    def _reads(self, source: Codec) -> bool:
        if not isinstance(source, Packed) or source.layout.signature() != self.layout.signature():
            return False
        for (mine, _), (theirs, _) in zip(self.layout.leaves(), source.layout.leaves()):
            getattr(mine, "known", {}).update(getattr(theirs, "known", {}))
        return True


class Boxed(Codec):
    """Any hashable states, for the interpreter.

    The last word is 0 for a state that fits `layout`, or else the state's number, from 1, which `kept` gives.
    """

    def __init__(self, layout: Layout | None = None, kept: Iterable[Any] = ()) -> None:
        self.layout, self.width = layout, 1 + (layout.width if layout else 0)
        self.numbered = dict(enumerate(kept, 1))
        self.kept = {state: number for number, state in self.numbered.items()}
        self.last_number = len(self.numbered)
        self.can_change = any(own_copy(state) is not state for state in self.kept)

    def forget_after(self, count: int) -> None:
        """Keep only the first `count` states. For a codec with one user, who holds no words of the others."""
        while len(self.numbered) > count:
            del self.kept[self.numbered.popitem()[1]]

    def pack(self, state: Any) -> bytes:
        reason = "it has no fixed shape and is not hashable; use tuples, frozensets and frozen dataclasses"
        if self.layout:
            try:
                return self.layout.pack(state) + bytes(8)
            except Misfit as misfit:
                reason = str(misfit)
        try:
            with _keeping:
                if state not in self.kept:
                    self.can_change |= own_copy(state) is not state
                    self.kept[state] = self.last_number = self.last_number + 1
                    self.numbered[self.last_number] = state
        except TypeError:
            raise Misfit(reason) from None
        return np.int64(self.kept[state]).tobytes().rjust(8 * self.width, b"\0")

    def unpack(self, words: bytes) -> Any:
        number = memoryview(words).cast("q")[-1]
        if self.layout and not number:
            return self.layout.unpack(words)
        return own_copy(self.numbered[number]) if self.can_change else self.numbered[number]

    def columns(self, keys: np.ndarray, name: str = "state") -> dict[str, np.ndarray]:
        codec, plain = self.plain(keys)
        return (
            {name: np.fromiter(map(self.decode, keys), object)}
            if codec is self
            else codec.columns(plain, name)
        )

    def assemble(self, cells: Iterator[Any]) -> Any:
        return self.layout.assemble(cells) if self.layout else next(cells)

    def plain(self, keys: np.ndarray) -> tuple[Codec, np.ndarray]:
        if self.layout and self.layout.width and not keys[:, -1].any():
            return Packed(self.layout), np.ascontiguousarray(keys[:, :-1])
        return self, keys

    def describe(self) -> dict[str, Any]:
        return {
            "layout": self.layout and self.layout.describe(),
            "kept": [describe_value(s) for s in self.kept],
        }


_keeping = threading.Lock()


class Listed(Codec):
    """A list of states. The one word is a row of `keys`, which are in the words of `inner`."""

    width = 1

    def __init__(
        self, inner: Codec, keys: np.ndarray, index: StateIndex | None = None, repeats: bool = False
    ) -> None:
        self.inner, self.keys = inner, keys
        self.repeats = repeats  # Whether some rows look alike to a policy. A look-up finds the last of them.
        if index is not None:
            self.index = index

    @classmethod
    def of(cls, labels: Sequence[Any]) -> "Listed":
        """The codec for hashable labels."""
        codec = codec_for(labels)
        return cls(codec, codec.encode_all(labels), repeats=len(set(labels)) < len(labels))

    @functools.cached_property
    def index(self) -> StateIndex:
        return StateIndex.of(self.keys)

    @functools.cached_property
    def labels(self) -> list[Any]:
        return self.inner.decode_all(self.keys)

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Listed, (self.inner, self.keys, None, self.repeats)

    def row(self, state: Any) -> int:
        """The state's row, or -1 if it is not listed; `UnknownStateError` if it is no state at all."""
        return self.index.find(self.inner.encode(state))

    def frame(self) -> dict[str, np.ndarray]:
        """A column for each field of the listed states."""
        return self.inner.columns(self.keys)

    def pack(self, state: Any) -> bytes:
        if (row := self.index.find(np.frombuffer(bytearray(self.inner.pack(state)), np.int64))) < 0:
            raise Misfit("the table does not have it")
        return np.int64(row).tobytes()

    def unpack(self, words: bytes) -> Any:
        return self.inner.decode(self.keys[memoryview(words).cast("q")[0]])

    def decode_all(self, keys: np.ndarray) -> list[Any]:
        return self.inner.decode_all(self.keys[keys[:, 0]])

    def columns(self, keys: np.ndarray, name: str = "state") -> dict[str, np.ndarray]:
        return self.inner.columns(self.keys[keys[:, 0]], name)

    def assemble(self, cells: Iterator[Any]) -> Any:
        return self.inner.assemble(cells)

    def plain(self, keys: np.ndarray) -> tuple[Codec, np.ndarray]:
        return self.inner.plain(self.keys[keys[:, 0]])

    def describe(self) -> dict[str, Any]:
        raise TypeError("store the codec that plain() gives")

    def adopt(self, source: Codec, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if source is self:
            return super().adopt(source, keys)
        inner, held = self.inner.adopt(source, keys)
        rows = self.index.rows(inner)
        return np.maximum(rows, 0).reshape(-1, 1), held & (rows >= 0)


def codec_for(values: Sequence[Any]) -> Codec:
    """A codec that holds all of `values`: packed if they share a layout."""
    try:
        codec = Packed(common_layout(values))
        codec.layout.pack_all(values)
    except Misfit:
        return Boxed()
    return codec


def codec_from_description(description: Mapping[str, Any]) -> Codec:
    layout = description["layout"] and from_description(description["layout"])
    return (
        Boxed(layout, map(value_from_description, description["kept"]))
        if "kept" in description
        else Packed(layout)
    )


def describe_value(value: Any) -> Any:
    """One state or action as JSON, which `value_from_description` reads."""
    if value is None:
        return None
    with suppress(Misfit):
        codec = Packed(layout_of(value))
        return {**codec.describe(), "words": memoryview(codec.pack(value)).cast("q").tolist()}
    if type(value) is int:
        return value
    if type(value) in (tuple, frozenset):
        return {type(value).__name__: [describe_value(item) for item in value]}
    try:
        items = value if isinstance(value, tuple) and field_names(type(value)) else fields_of(value).values()
    except Misfit as misfit:
        raise PlayoutError(f"{value!r} cannot be stored without pickle: {misfit}.") from None
    return {"record": Group([], type(value)).describe(), "items": [describe_value(item) for item in items]}


def value_from_description(description: Any) -> Any:
    if not isinstance(description, dict):
        return description
    if "words" in description:
        return codec_from_description(description).decode(np.array(description["words"], np.int64))
    if "record" in description:
        record: Any = from_description(description["record"])
        return record.make([value_from_description(item) for item in description["items"]])
    [(kind, items)] = description.items()
    return {"tuple": tuple, "frozenset": frozenset}[kind](map(value_from_description, items))
