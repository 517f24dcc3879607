"""Drawing slots in proportion to their priorities (Schaul et al. 2016)."""

import numpy as np

from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

POWER, FIRST_CORRECTION, FLOOR = 0.6, 0.4, 1e-3
"""A priority is `(|error| + FLOOR) ** POWER`. The bias is corrected to a power that rises to 1 over the run."""


class Priorities(Struct):
    """A binary tree of sums: node `i` adds nodes `2i` and `2i + 1`, and the slots are the leaves."""

    largest: float

    def __init__(self, slots: int) -> None:
        leaves = 1 << (slots - 1).bit_length()
        super().__init__(sums=np.zeros(2 * leaves), leaves=leaves, largest=1.0)

    @inlined
    def get(self, slot: int) -> float:
        return self.sums[self.leaves + slot]

    @inlined
    def set(self, slot: int, priority: float) -> None:
        sums, node = self.sums, self.leaves + slot
        sums[node], self.largest = priority, max(self.largest, priority)
        while node > 1:
            node >>= 1
            sums[node] = sums[2 * node] + sums[2 * node + 1]

    @inlined
    def find(self, share: float) -> int:
        """The slot at this share of the total. Rounding never leads it to one without priority."""
        sums, node, target = self.sums, 1, share * self.sums[1]
        while node < self.leaves:
            node *= 2
            rightwards = (target >= sums[node]) & (sums[node + 1] > 0)
            target, node = target - rightwards * sums[node], node + rightwards
        return node - self.leaves
