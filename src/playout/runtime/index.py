"""Row numbers for encoded states."""

import numpy as np

from playout.runtime.bits import GOLDEN
from playout.runtime.hints import prefetch
from playout.runtime.jit import inlined, kernel
from playout.runtime.struct import Struct

_AHEAD = 16  # States.


@inlined
def copy_words(target: np.ndarray, source: np.ndarray) -> None:
    """`target[:] = source`, which a kernel cannot write because it may allocate."""
    for i in range(len(target)):
        target[i] = source[i]


@inlined
def same_words(a: np.ndarray, b: np.ndarray) -> bool:
    for i in range(len(a)):  # noqa: SIM110
        if a[i] != b[i]:
            return False
    return True


@inlined
def hash_words(words: np.ndarray) -> np.uint64:
    """A hash whose high bits are the good ones."""
    code = np.uint64(0)
    for i in range(len(words)):
        code = (code ^ (code >> np.uint64(32)) ^ np.uint64(words[i])) * np.uint64(GOLDEN)
    return code


class StateIndex(Struct):
    """Numbers states in the order that they are added; `keys[:size]` holds their words.

    With `dense=True` the states are the numbers below `capacity`, each its own row, all there from the start.
    Compiled code cannot allocate: a kernel returns when `room()` is low, and Python calls `grow`.
    """

    keys: np.ndarray
    size: int

    def __init__(self, width: int, capacity: int = 256, dense: bool = False) -> None:
        keys = np.arange(capacity).reshape(-1, 1) if dense else np.empty((0, width), np.int64)
        super().__init__(dense=dense, size=len(keys), shift=0, slots=np.empty(0, np.int32), keys=keys)
        self.grow(max(capacity, 1))

    @classmethod
    def of(cls, keys: np.ndarray) -> "StateIndex":
        """An index of distinct encoded states, in their order."""
        index = cls(keys.shape[1], len(keys))
        index.keys[: len(keys)] = keys
        index.size = len(keys)
        _place_all(index)
        return index

    def grow(self, capacity: int | None = None) -> None:
        """Make room for `capacity` states; by default, twice as many as now."""
        capacity = capacity or 2 * len(self.keys)
        if not self.dense and capacity > len(self.keys):
            # Zeros, since a checkpoint stores the spare rows too.
            keys = np.zeros((capacity, self.keys.shape[1]), np.int64)
            keys[: self.size] = self.keys[: self.size]
            bits = (2 * capacity).bit_length()
            self.keys = keys
            self.slots = np.zeros(1 << bits, np.int32)
            self.shift = 64 - bits
            if self.size:
                _place_all(self)

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """The row of each encoded state, or -1."""
        rows = np.empty(len(keys), np.int64)
        _find_all(self, np.ascontiguousarray(keys), rows)
        return rows

    def extend(self, keys: np.ndarray) -> np.ndarray:
        """The row of each encoded state, adding those that are new."""
        if self.room() < len(keys):
            self.grow(max(2 * self.size, self.size + len(keys)))
        rows = np.empty(len(keys), np.int64)
        _add_all(self, keys, rows)
        return rows

    def clear(self) -> None:
        """Forget every state."""
        self.slots[:] = self.size = 0

    @inlined
    def room(self) -> int:
        """How many more states fit."""
        return 1 << 62 if self.dense else len(self.keys) - self.size

    @inlined
    def home(self, state: np.ndarray) -> np.uint64:
        """The slot at which the search for a state begins."""
        return hash_words(state) >> np.uint64(self.shift)

    @inlined
    def probe(self, state: np.ndarray, slot: np.uint64) -> np.uint64:
        """From its `home` on, the slot that holds the state's row plus 1, or else the empty one where that belongs."""
        while self.slots[slot] and not same_words(state, self.keys[np.uint64(self.slots[slot] - 1)]):
            slot = (slot + np.uint64(1)) & np.uint64(len(self.slots) - 1)
        return slot

    @inlined
    def find(self, state: np.ndarray) -> int:
        """The state's row, or -1."""
        if self.dense:
            return state[0] if 0 <= state[0] < self.size else -1
        return self.slots[self.probe(state, self.home(state))] - 1

    @inlined
    def add(self, state: np.ndarray) -> int:
        """The state's row, which is new if the state is."""
        if self.dense:
            if np.uint64(state[0]) >= np.uint64(self.size):
                raise IndexError("a state lies outside the dense index")
            return state[0]
        slot = self.probe(state, self.home(state))
        if not self.slots[slot]:
            if self.size == len(self.keys):
                raise IndexError("the state index is full")
            copy_words(self.keys[self.size], state)
            self.size += 1
            self.slots[slot] = self.size
        return self.slots[slot] - 1

    @inlined
    def expect(self, keys: np.ndarray, i: int) -> None:
        """Ask in good time for the slot of a state that comes soon after `keys[i]`."""
        prefetch(self.slots, np.int64(self.home(keys[min(i + _AHEAD, len(keys) - 1)])))


@kernel
def _place_all(index: StateIndex) -> None:
    for row in range(index.size):
        index.expect(index.keys, row)
        index.slots[index.probe(index.keys[row], index.home(index.keys[row]))] = row + 1


@kernel
def _add_all(index: StateIndex, keys: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(keys)):
        index.expect(keys, i)
        rows[i] = index.add(keys[i])


@kernel
def _find_all(index: StateIndex, keys: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(keys)):
        rows[i] = index.find(keys[i])
