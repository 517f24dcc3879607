"""Stratified draws for any model, as the places in its random stream from which to run a step.

A model is not told that it is being stratified. The generator's output function can be inverted, so a place can be
found whose first number is any that we like. The numbers that follow are then steered by trying several.
"""

import numpy as np

from playout.runtime.bits import GOLDEN, advance, mix
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import Random
from playout.runtime.struct import Struct

GROUP = 4
"""Draws come in groups of this many, each of which is a Latin hypercube."""

_IN_QUARTERS = 3  # A group puts one of each of so many further numbers in every quarter of the range,
_IN_HALVES = 7  # or, where a step takes more, two of each of so many in every half.
_STEPS_PER_WORD = pow(GOLDEN, -1, 2**64)
_UNDO_FIRST = pow(0xBF58476D1CE4E5B9, -1, 2**64)
_UNDO_SECOND = pow(0x94D049BB133111EB, -1, 2**64)


class Draws(Struct):
    """`positions` of a `Random`, with `weights` that make a sum over them an unbiased estimate of a mean.

    Each has its first number in a stratum of its own. With `tails`, the outer strata are narrower than the inner
    ones, since rare outcomes often cost the most.
    """

    def __init__(self, count: int, tails: bool = False) -> None:
        edges = np.linspace(0, 1, count + 1)
        if tails:
            edges = edges**2 * (3 - 2 * edges)
        super().__init__(
            positions=np.zeros(count, np.int64),
            edges=edges,
            weights=np.diff(edges),
            used=np.zeros((_IN_HALVES, GROUP), np.int64),
        )

    @kernel
    def renew(self, rng: Random, numbers: int) -> None:
        """Find new positions, for a step that takes so many random `numbers`."""
        further = min(max(numbers - 1, 0), _IN_HALVES)
        bits = 2 if further <= _IN_QUARTERS else 1
        for k in range(len(self.positions)):
            if k % GROUP == 0:
                for i in range(further):
                    for stratum in range(GROUP):
                        self.used[i, stratum] = 0
            while True:
                position = _position_before(self.edges[k] + self.weights[k] * rng.unit())
                is_free = True
                for i in range(further):
                    is_free &= self.used[i, _stratum(position, i + 2, bits)] < GROUP >> bits
                if is_free:
                    break
            for i in range(further):
                self.used[i, _stratum(position, i + 2, bits)] += 1
            self.positions[k] = position


@inlined
def numbers_between(first: int, last: int) -> np.int64:
    """How many numbers a generator gave on its way from one position to another."""
    return np.int64((np.uint64(last) - np.uint64(first)) * np.uint64(_STEPS_PER_WORD))


@inlined
def _stratum(position: int, ahead: int, bits: int) -> np.int64:
    """The leading bits of the number that comes so far `ahead` of a position."""
    return np.int64(mix(advance(position, ahead)) >> np.uint64(64 - bits))


@inlined
def _position_before(uniform: float) -> int:
    """A position whose next number is `uniform`. This undoes `mix`."""
    x = np.uint64(np.int64(min(uniform * 2.0**53, 2.0**53 - 1))) << np.uint64(11)
    x = (x ^ (x >> np.uint64(31)) ^ (x >> np.uint64(62))) * np.uint64(_UNDO_SECOND)
    x = (x ^ (x >> np.uint64(27)) ^ (x >> np.uint64(54))) * np.uint64(_UNDO_FIRST)
    return advance(x ^ (x >> np.uint64(30)) ^ (x >> np.uint64(60)), -1)
