"""Prioritised replay (Schaul et al. 2016): drawing slots in proportion to a power of their last error."""

import numpy as np

from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

_ALPHA = 0.6
_FIRST_BETA = 0.4
_LEAST_ERROR = 1e-3  # So that every transition may be drawn again.


@inlined
def priority_of(error: float) -> float:
    return (abs(error) + _LEAST_ERROR) ** _ALPHA


@inlined
def correction_power(progress: float) -> float:
    """Beta, the power of the importance weights. It rises to 1 over the run, where they remove all the bias."""
    return _FIRST_BETA + (1 - _FIRST_BETA) * progress


class SumTree(Struct):
    """A binary tree in which node `i` is the sum of nodes `2i` and `2i + 1`. The leaves are the slots' priorities."""

    largest: float

    def __init__(self, slots: int) -> None:
        leaves = 1 << (slots - 1).bit_length()
        super().__init__(sums=np.zeros(2 * leaves), leaves=leaves, largest=1.0)

    @inlined
    def get(self, slot: int) -> float:
        return self.sums[self.leaves + slot]

    @inlined
    def set(self, slot: int, priority: float) -> None:
        self.largest = max(self.largest, priority)
        sums = self.sums
        node = self.leaves + slot
        sums[node] = priority
        while node > 1:
            node >>= 1
            sums[node] = sums[2 * node] + sums[2 * node + 1]

    @inlined
    def find(self, fraction: float) -> int:
        """The slot at this fraction of the total. Rounding never leads it to one without priority."""
        sums = self.sums
        remaining = fraction * sums[1]
        node = 1
        while node < self.leaves:
            node *= 2
            goes_right = (remaining >= sums[node]) & (sums[node + 1] > 0)
            remaining -= goes_right * sums[node]
            node += goes_right
        return node - self.leaves
