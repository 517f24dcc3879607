"""The steps that wait for their n-step returns."""

import numpy as np

from playout.runtime.hints import short_loops
from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

_STEP = np.dtype([("row", "u4"), ("action", "u4"), ("gain", "f8"), ("discount", "f8")], align=True)


class Window(Struct):
    """A queue of at most `n` steps, which gives the oldest one's return in constant time on average.

    The first `summed` steps each hold their return and discount up to the last of those. The others hold their own
    reward and discount, and `gain` and `discount` span them all. `tolls` sums the `TieBreaker`'s charges since the
    queue was last empty, and `tolls_before` has that sum as each step found it.
    """

    tolls: float

    def __init__(self, n: int) -> None:
        steps = np.zeros(1 << (n - 1).bit_length(), _STEP)
        super().__init__(
            n=n,
            steps=steps,
            first=0,
            size=0,
            summed=0,
            gain=0.0,
            discount=1.0,
            tolls=0.0,
            tolls_before=np.zeros(len(steps)),
        )

    def clear(self) -> None:
        self.first, self.size, self.summed, self.gain, self.discount = 0, 0, 0, 0.0, 1.0

    @inlined
    def slot(self, position: int) -> np.uint64:
        return np.uint64((self.first + position) & (len(self.steps) - 1))

    @inlined
    def at(self, position: int) -> np.void:
        return self.steps[self.slot(position)]

    @inlined
    def push(self, row: np.uint64, action: int, reward: float, discount: float, toll: float) -> None:
        before = self.tolls if self.size else 0.0
        self.tolls_before[self.slot(self.size)], self.tolls = before, before + toll
        step = self.at(self.size)
        step["row"], step["action"], step["gain"], step["discount"] = row, action, reward, discount
        self.size += 1
        self.gain += self.discount * reward
        self.discount *= discount

    @inlined
    def due(self, over: bool) -> bool:
        """Whether the oldest step has waited long enough."""
        return self.size == self.n or (over and self.size > 0)

    @inlined
    def pop(self) -> tuple[np.uint64, np.uint64, float, float, float]:
        """The oldest step's row and action, and the return, discount and tolls from it to the end of the newest."""
        short_loops()
        if self.summed == 0:
            gain, discount = 0.0, 1.0
            for position in range(self.size - 1, -1, -1):
                step = self.at(position)
                gain, discount = step["gain"] + step["discount"] * gain, step["discount"] * discount
                step["gain"], step["discount"] = gain, discount
            self.summed, self.gain, self.discount = self.size, 0.0, 1.0
        step, tolls = self.at(0), self.tolls - self.tolls_before[self.slot(0)]
        self.size, self.summed = self.size - 1, self.summed - 1
        self.first = self.first + 1 if self.size else 0
        gain, discount = step["gain"] + step["discount"] * self.gain, step["discount"] * self.discount
        return np.uint64(step["row"]), np.uint64(step["action"]), gain, discount, tolls
