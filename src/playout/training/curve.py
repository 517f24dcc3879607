"""The learning curve, in bounded memory."""

import numpy as np

from playout.runtime.hints import seldom_called
from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

MAX_BINS = 10_000


class Curve(Struct):
    """Sums of episodes' lengths and returns. A bin holds one episode until they are full; then pairs merge."""

    used: int
    per_bin: int

    def __init__(self, max_episodes: int = MAX_BINS) -> None:
        bins = min(max_episodes + max_episodes % 2, MAX_BINS)
        super().__init__(sums=np.zeros((bins, 2)), used=0, per_bin=1, in_last=1)

    @inlined
    def add(self, length: int, episode_return: float) -> None:
        """Record an episode that is over, with its return in the problem's own objective."""
        if self.in_last == self.per_bin:
            self.open_bin()
        last = self.sums[np.uint64(self.used - 1)]
        last[0] += length
        last[1] += episode_return
        self.in_last += 1

    def open_bin(self) -> None:
        seldom_called()
        if self.used == len(self.sums):
            self.used //= 2
            self.per_bin *= 2
            for row in range(self.used):
                for column in range(2):
                    self.sums[row, column] = self.sums[2 * row, column] + self.sums[2 * row + 1, column]
        self.sums[self.used, 0] = self.sums[self.used, 1] = 0.0
        self.used += 1
        self.in_last = 0

    def counts(self) -> np.ndarray:
        counts = np.full(self.used, self.per_bin)
        counts[-1:] = self.in_last
        return counts

    def columns(self, average: bool) -> dict[str, np.ndarray]:
        """For each bin, the steps and episodes up to its end, and its mean return and length.

        Under `average` the return is the reward per step.
        """
        lengths, returns = self.sums[: self.used].T
        counts = self.counts()
        return {
            "step": lengths.cumsum().astype(np.int64),
            "episode": counts.cumsum(),
            "return": returns / (lengths if average else counts),
            "length": lengths / counts,
        }

    def recent(self, average: bool) -> float | None:
        """The mean return of the last twentieth of the episodes, or None before the first has ended."""
        if not self.used:
            return None
        bins = max(self.used // 20, 1)
        length, episode_return = self.sums[self.used - bins : self.used].sum(axis=0)
        return float(episode_return / (length if average else self.counts()[-bins:].sum()))
