"""A speed-up: the target network's q-values for a slot are computed once between two changes to its weights."""

import numpy as np

from playout.dqn.replay import ReplayBuffer, q_values
from playout.networks.network import TARGET, Network
from playout.runtime.jit import compiler, inlined
from playout.runtime.struct import Struct

_MAX_VALUES = 1 << 23


class TargetCache(Struct):
    """A direct-mapped cache: a slot's q-values are on the line that its low bits name."""

    def __init__(self, n_slots: int, n_actions: int, rows: int) -> None:
        lines = 1 << (min(n_slots, max(_MAX_VALUES // n_actions, 1)) - 1).bit_length()
        super().__init__(
            q=np.zeros((lines, n_actions), np.float32),
            tags=np.zeros(lines, np.int64),
            tag_base=1,  # A line holds a slot's values if its tag is this plus the slot.
            n_slots=n_slots,
            missed_rows=np.zeros(rows, np.int64),
            missed_slots=np.zeros(rows, np.int64),
            found=np.zeros((rows, n_actions), np.float32),
        )

    @inlined
    def clear(self) -> None:
        self.tag_base += self.n_slots

    @inlined
    def forget(self, slot: int) -> None:
        self.tags[self.line(slot)] = 0

    @inlined
    def line(self, slot: int) -> np.uint64:
        return np.uint64(slot) & np.uint64(len(self.tags) - 1)

    @compiler()
    def q_values(self, replay: ReplayBuffer, network: Network, slots: np.ndarray) -> np.ndarray:
        """A row of the target network's q-values for each of `slots`. The next call overwrites them."""
        q, tags, found = self.q, self.tags, self.found
        missed_rows, missed_slots = self.missed_rows, self.missed_slots
        misses = 0
        for row in range(len(slots)):  # Written without a branch, as hits and misses are unpredictable.
            missed_rows[misses] = row
            missed_slots[misses] = slots[row]
            misses += tags[self.line(slots[row])] != self.tag_base + slots[row]
        computed = q_values(replay, network, TARGET, missed_slots[:misses]) if misses else found
        for action in range(q.shape[1]):
            for row in range(len(slots)):
                found[row, action] = q[self.line(slots[row]), action]
            for i in range(misses):  # After the hits are read, as two slots may share a line.
                found[missed_rows[i], action] = computed[i, action]
                q[self.line(missed_slots[i]), action] = computed[i, action]
        for i in range(misses):
            tags[self.line(missed_slots[i])] = self.tag_base + missed_slots[i]
        return found
