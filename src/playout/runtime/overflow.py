"""A codec for compiled models, which also has room for the rare state that does not fit their layout."""

import weakref
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from playout.runtime.codec import Boxed, Codec, Packed, keeping
from playout.runtime.descriptions import describe_value, value_from_description
from playout.runtime.exactness import Shows
from playout.runtime.fingerprint import fingerprint
from playout.runtime.layout import Layout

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
        self._word_of[number], self._number_of[word] = word, number
