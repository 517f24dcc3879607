"""The buffer of steps that wait for their n-step returns (Sutton & Barto, chapter 7)."""

import numpy as np

from playout.runtime.hints import short_loops
from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

_STEP = np.dtype([("state", "u4"), ("action", "u4"), ("rewards", "f8"), ("discount", "f8")], align=True)


class NStepBuffer(Struct):
    """A queue of at most `n` steps, which gives the oldest one's discounted rewards in constant time on average.

    The first `summed` steps each hold their rewards and discount up to the last of those. The others hold their own
    reward and discount, and `rewards` and `discount` span them all. `tolls` sums the `TieBreaker`'s charges since the
    queue was last empty, and `tolls_before` has that sum as each step found it.
    """

    tolls: float

    def __init__(self, n: int) -> None:
        capacity = 1 << (n - 1).bit_length()  # A power of two, so that positions wrap round by a mask.
        super().__init__(
            n=n,
            steps=np.zeros(capacity, _STEP),
            first=0,
            size=0,
            summed=0,
            rewards=0.0,
            discount=1.0,
            tolls=0.0,
            tolls_before=np.zeros(capacity),
        )

    def clear(self) -> None:
        self.first = self.size = self.summed = 0
        self.rewards = 0.0
        self.discount = 1.0

    @inlined
    def push(self, state: np.uint64, action: int, reward: float, discount: float, toll: float) -> None:
        slot = self._slot(self.size)
        tolls_before = self.tolls if self.size else 0.0
        self.tolls_before[slot] = tolls_before
        self.tolls = tolls_before + toll
        step = self.steps[slot]
        step.state = state
        step.action = action
        step.rewards = reward
        step.discount = discount
        self.size += 1
        self.rewards += self.discount * reward
        self.discount *= discount

    @inlined
    def is_due(self, flush: bool) -> bool:
        """Whether the oldest step has waited long enough. With `flush`, every step has."""
        return self.size == self.n or (flush and self.size > 0)

    @inlined
    def pop(self) -> tuple[np.uint64, np.uint64, float, float, float]:
        """The oldest step's state and action, and the rewards, discount and tolls from it to the end of the newest."""
        if self.summed == 0:
            self._sum_backwards()
        slot = self._slot(0)
        step = self.steps[slot]
        tolls = self.tolls - self.tolls_before[slot]
        self.size -= 1
        self.summed -= 1
        self.first = self.first + 1 if self.size else 0
        rewards = step.rewards + step.discount * self.rewards
        return np.uint64(step.state), np.uint64(step.action), rewards, step.discount * self.discount, tolls

    @inlined
    def _sum_backwards(self) -> None:
        short_loops()
        rewards = 0.0
        discount = 1.0
        for position in range(self.size - 1, -1, -1):
            step = self.steps[self._slot(position)]
            rewards = step.rewards + step.discount * rewards
            discount *= step.discount
            step.rewards = rewards
            step.discount = discount
        self.summed = self.size
        self.rewards = 0.0
        self.discount = 1.0

    @inlined
    def _slot(self, position: int) -> np.uint64:
        return np.uint64((self.first + position) & (len(self.steps) - 1))
