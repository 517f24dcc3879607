"""Translating between a problem's own states and the encoded states, rows of 64-bit words, that kernels see.

- `Packed`: every state fits one layout.
- `Overflowing`: a compiled model, with room for the rare *odd* state, one that does not fit the layout.
- `Boxed`: an interpreted model, whose states may be any Python objects.
- `Listed`: a table, whose states are row numbers.
"""

import functools
import sys
import threading
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from playout.errors import PlayoutError, UnknownStateError
from playout.runtime.descriptions import describe_value, value_from_description
from playout.runtime.exactness import (
    Exactness,
    Shows,
    are_named_alike,
    copy_with_views,
    has_a_part_twice,
    identity,
    is_rearranged,
    overlapping_arrays,
)
from playout.runtime.fingerprint import fingerprint
from playout.runtime.index import StateIndex
from playout.runtime.jit import collecting_later
from playout.runtime.layout import Layout, Misfit, common_layout, from_description, own_copy


class Codec(ABC):
    """States as rows of `width` int64 words; an array of such rows is called `keys`."""

    width: int

    @abstractmethod
    def pack(self, state: Any) -> bytes:
        """The words of a state as a user may spell it, such as a tuple for an array; or `Misfit`."""

    def keep(self, state: Any) -> bytes:
        """The words of a state that a model returned, which `unpack` gives back as it is; or `Misfit`."""
        return self.pack(state)

    def take(self, state: Any) -> bytes:
        """The words of a state that fitted no layout in another codec, whose classes may be stand-ins."""
        return self.pack(state)

    def fitted(self, words: bytes) -> bytes:
        """Words in which the state's numbers can be read by its layout, or `PlayoutError` if there are none."""
        return words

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
        is_odd = keys[:, -1] > 0 if isinstance(source, Boxed) and source.layout else ~held
        for row, state in enumerate(source.decode_all(keys)):
            try:
                adopted[row] = np.frombuffer(self.take(state) if is_odd[row] else self.pack(state), np.int64)
            except Misfit:
                held[row] = False
        return adopted, held

    def _reads(self, source: "Codec") -> bool:
        return False


class Packed(Codec):
    """States that all fit one layout, which compiled code can read and write."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.width = max(layout.width, 1)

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
    """States of any kind, for the interpreter.

    The last word is 0 for a state that fits `layout`, or else the state's number, from 1, in `numbered`. `kept` has
    the numbers by `identity`. `shows` is what the model can tell apart.
    """

    def __init__(self, layout: Layout | None = None, kept: Iterable[Any] = (), shows: Shows = Shows.SHARING):
        self.layout = layout
        self.width = 1 + (layout.width if layout else 0)
        self.shows = shows
        self.exactness = layout and Exactness(layout, shows)
        self.numbered: dict[int, Any] = {}
        self.kept: dict[Hashable, int] = {}
        self._identities: dict[int, Hashable] = {}
        self.last_number = 0
        self.can_change = False
        self._copy: Callable[[Any], Any] = own_copy
        self._equal: dict[Hashable, list[int]] = {}  # By `==`, for states that are not their own identity.
        self._spelled: set[int] = set()  # States that a user or a file gave, and no model has returned yet.
        for state in kept:
            key = identity(state, shows)
            self._spelled.add(self._add(state, object() if key in self.kept else key))

    def forget_after(self, count: int) -> None:
        """Keep only the first `count` states. For a codec with one user, who holds no words of the others."""
        while len(self.numbered) > count:
            number, state = self.numbered.popitem()
            del self.kept[self._identities.pop(number)]
            self._spelled.discard(number)
            with suppress(TypeError, KeyError, ValueError):
                self._equal[state].remove(number)
                if not self._equal[state]:
                    del self._equal[state]

    def keep(self, state: Any) -> bytes:
        if words := self._laid_out(state):
            return words
        key = identity(state, self.shows)
        number = self.kept.get(key)
        if not number or number in self._spelled:
            with keeping:
                number = self._claim(state, key) or self.kept.get(key) or self._add(state, key)
        return self._words(number)

    def take(self, state: Any) -> bytes:
        key = identity(state, self.shows)
        with keeping:
            if not (number := self.kept.get(key) or self._alike(state)):
                if words := self._laid_out(state):
                    return words
                number = self._add(state, key)
                self._spelled.add(number)
        return self._words(number)

    def pack(self, state: Any, is_open: bool = True) -> bytes:
        """Unless the codec `is_open`, it refuses a new state that is not even of the layout's shape."""
        if not self.layout:
            return self.take(state)
        if words := self._laid_out(state):
            return words
        with suppress(Misfit):
            if number := self.kept and self.kept.get(identity(state, self.shows)):
                return self._words(number)
        try:
            words = self.layout.pack(state)
        except Misfit:
            if is_open or self._alike(state):
                return self.take(state)
            raise
        is_odd = is_rearranged(self.layout, state) or (
            Shows.SHARING in self.shows and has_a_part_twice(state)
        )
        return self.take(state) if is_odd else words + bytes(8)

    def unpack(self, words: bytes) -> Any:
        number = memoryview(words).cast("q")[-1]
        return self.layout.unpack(words) if self.layout and not number else self.state_numbered(number)

    def state_numbered(self, number: int) -> Any:
        return self._copy(self.numbered[number]) if self.can_change else self.numbered[number]

    def fitted(self, words: bytes) -> bytes:
        return self.fit(self.unpack(words)) + bytes(8) if any(words[-8:]) else words

    def fit(self, state: Any) -> bytes:
        """An odd state in the layout's words, if it has the same numbers under the same names."""
        with suppress(Misfit):
            if self.layout and (words := self.layout.pack(state)) and not is_rearranged(self.layout, state):
                return words
        raise PlayoutError(
            f"The state {state!r} is not {self.layout} like the others, so a network cannot read it. "
            "Give the model a method features(self, state) that returns numbers, or use po.QLearning()."
        )

    def oddity(self, state: Any) -> str | None:
        """Why the layout does not hold this state, if it does not."""
        assert self.exactness
        try:
            self.exactness.pack(state)
        except Misfit as misfit:
            return str(misfit)
        return None

    def _laid_out(self, state: Any) -> bytes | None:
        """The state's words, if the layout gives it back as it is."""
        try:
            return self.exactness.pack(state) + bytes(8) if self.exactness else None
        except Misfit:
            return None

    def _words(self, number: int) -> bytes:
        return number.to_bytes(8, sys.byteorder).rjust(8 * self.width, b"\0")

    def _add(self, state: Any, key: Hashable) -> int:
        number = self.last_number = self.last_number + 1
        self._store(number, state, key)
        if key is not state:
            with suppress(TypeError):
                self._equal.setdefault(self.numbered[number], []).append(number)
        return number

    def _store(self, number: int, state: Any, key: Hashable) -> None:
        if key is not state and overlapping_arrays(state):
            self._copy = copy_with_views
        self.numbered[number] = state if key is state else self._copy(state)
        self.can_change |= self.numbered[number] is not state
        self.kept[key] = number
        self._identities[number] = key

    def _alike(self, state: Any, among: Container[int] | None = None) -> int | None:
        """The number of a state that is equal to this one, and may be the same in another spelling."""
        with suppress(TypeError):
            for number in self.kept.get(state), *self._equal.get(state, ()):
                is_wanted = among is None or number in among
                if number and is_wanted and are_named_alike(self.numbered[number], state):
                    return number
        return None

    def _claim(self, state: Any, key: Hashable) -> int | None:
        """Put the model's own state in the place of another spelling of it, if there is one."""
        number = self.kept.get(key) or (self._alike(state, self._spelled) if self._spelled else None)
        if not number or number not in self._spelled:
            return None
        self._spelled.remove(number)
        del self.kept[self._identities[number]]
        self._store(number, state, key)
        return number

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
            "kept": [describe_value(state) for state in self.numbered.values()],
        }


keeping = threading.RLock()
"""Held while a state is given its number."""


class Listed(Codec):
    """A list of states. The one word is a row of `keys`, which are in the words of `inner`."""

    width = 1

    def __init__(
        self, inner: Codec, keys: np.ndarray, index: StateIndex | None = None, repeats: bool = False
    ) -> None:
        self.inner = inner
        self.keys = keys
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
        return self._find(self.inner.encode(state))

    def _find(self, words: np.ndarray) -> int:
        """Failing the state itself, find it as its layout has it: a user's dict may be in any order."""
        if (row := self.index.find(words)) < 0 and (layout := getattr(self.inner, "layout", None)):
            with suppress(Misfit):
                usual = layout.unpack(layout.pack(self.inner.decode(words)))
                row = self.index.find(self.inner.encode(usual))
        return row

    def frame(self) -> dict[str, np.ndarray]:
        """A column for each field of the listed states."""
        return self.inner.columns(self.keys)

    def pack(self, state: Any) -> bytes:
        words = np.frombuffer(bytearray(self.inner.pack(state)), np.int64)
        if (row := self._find(words)) < 0:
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


TAG = -0x64F3B
"""The upper half of the first word of an odd state. As a float that word is a NaN, which no layout holds."""


class Overflowing(Packed):
    """States in the words of a layout, and odd states in `boxed`. Compiled code leaves those to the interpreter.

    The first word of an odd state is `TAG` and a hash, so that it is the same in every run. The rest are 0. A state
    that fits is mistaken for a given odd one only if it has all 64 bits of that word, the risk that strings run too.
    """

    def __init__(self, layout: Layout, shows: Shows) -> None:
        super().__init__(layout)
        self.boxed = Boxed(layout, shows=shows)
        self._word_of: dict[int, int] = {}  # By number in `boxed`.
        self._number_of: dict[int, int] = {}
        self._lenders = weakref.WeakSet[Overflowing]()  # Codecs whose words this one is given.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lenders": list(self._lenders)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Nothing else holds the copies of the lenders."""
        vars(self).update(state, _lenders=weakref.WeakSet(state["_lenders"]), _copied=state["_lenders"])

    def keep(self, state: Any) -> bytes:
        return self._narrowed(self.boxed.keep(state))

    def take(self, state: Any) -> bytes:
        return self._narrowed(self.boxed.take(state))

    def pack(self, state: Any) -> bytes:
        return self._narrowed(self.boxed.pack(state, is_open=False))

    def unpack(self, words: bytes) -> Any:
        if (first := memoryview(words).cast("q")[0]) >> 32 == TAG:
            for codec in self, *self._lenders:
                if first in codec._number_of:
                    return codec.boxed.state_numbered(codec._number_of[first])
        return super().unpack(words)

    def fitted(self, words: bytes) -> bytes:
        is_odd = memoryview(words).cast("q")[0] >> 32 == TAG
        return self.boxed.fit(self.unpack(words)) if is_odd else words

    def oddity(self, words: np.ndarray) -> str | None:
        """Why the layout does not hold this state, if it does not."""
        return self.boxed.oddity(self.decode(words)) if words[0] >> 32 == TAG else None

    def encode_all(self, states: Iterable[Any]) -> np.ndarray:
        return Codec.encode_all(self, states) if self._word_of else super().encode_all(states)

    def decode_all(self, keys: np.ndarray) -> list[Any]:
        codec, keys = self.plain(keys)
        return codec.decode_all(keys)

    def columns(self, keys: np.ndarray, name: str = "state") -> dict[str, np.ndarray]:
        codec, keys = self.plain(keys)
        return codec.columns(keys, name)

    def plain(self, keys: np.ndarray) -> tuple[Codec, np.ndarray]:
        odd = np.flatnonzero(keys[:, 0] >> 32 == TAG) if self._word_of or self._lenders else ()
        if not len(odd):
            return Packed(self.layout), keys
        boxed = np.zeros((len(keys), self.boxed.width), np.int64)
        boxed[:, :-1] = keys[:, : self.layout.width]
        for row in odd:
            boxed[row] = np.frombuffer(self.boxed.keep(self.decode(keys[row])), np.int64)
        return self.boxed, boxed

    def adopt(self, source: Codec, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(source, Overflowing) and source is not self:
            self._lenders.add(source)
        return super().adopt(source, keys)

    def describe(self) -> dict[str, Any]:
        """That of the layout, and the odd states by their words, which `relearn` reads."""
        odd = [[word, describe_value(self.boxed.numbered[n])] for word, n in [*self._number_of.items()]]
        return super().describe() | ({"odd": odd} if odd else {})

    def relearn(self, description: Mapping[str, Any]) -> None:
        """Give the odd states of a described codec the words that they had there."""
        for word, state in description.get("odd", ()):
            number = memoryview(self.boxed.take(value_from_description(state))).cast("q")[-1]
            self._number_of[word] = number
            self._word_of.setdefault(number, word)

    def _narrowed(self, words: bytes) -> bytes:
        """This codec's words for those of `boxed`."""
        if not (number := memoryview(words).cast("q")[-1]):
            return words[:-8] or bytes(8)
        with keeping:
            if number not in self._word_of:
                self._assign_word(number)
        return np.int64(self._word_of[number]).tobytes().ljust(8 * self.width, b"\0")

    def _assign_word(self, number: int) -> None:
        hashed = zlib.crc32(fingerprint(self.boxed.numbered[number]).encode())
        while (word := TAG << 32 | hashed & 0xFFFFFFFF) in self._number_of:
            hashed += 1
        self._word_of[number] = word
        self._number_of[word] = number
