"""The states of lately visited nodes, which spare a simulation the steps from the root to them."""

import numpy as np

from playout.runtime.index import copy_words
from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

RECENT_BYTES = 2**20


class Recent(Struct):
    """Each key has one slot, and a new state pushes out the old. A key stands for its state, so none goes stale."""

    keys: np.ndarray
    states: np.ndarray

    def __init__(self, width: int) -> None:
        slots = 1 << (max(RECENT_BYTES // (8 * (width + 1)), 1).bit_length() - 1)
        super().__init__(keys=np.zeros(slots, np.uint64), states=np.empty((slots, width), np.int64))

    @inlined
    def put(self, key: np.uint64, state: np.ndarray) -> None:
        slot = key & np.uint64(len(self.keys) - 1)
        self.keys[slot] = key
        copy_words(self.states[slot], state)

    @inlined
    def fetch(self, key: np.uint64, state: np.ndarray) -> bool:
        """Write the key's state into `state`, if it is here."""
        slot = key & np.uint64(len(self.keys) - 1)
        if self.keys[slot] != key:
            return False
        copy_words(state, self.states[slot])
        return True
