"""Positions that have been searched, with what the network is to learn of each."""

import numpy as np

from playout.runtime.struct import Struct

FORBIDDEN = -1.0
"""The target probability of an action that is not allowed."""

_MOST_POSITIONS = 400_000
_MOST_BYTES = 2**27
_COLUMNS = "words", "players", "steps", "priors", "values"


class Positions(Struct):
    """For each position: the `words` that the network reads, the player, the step, and the two targets.

    `count` positions have been added. It is a ring, in which each overwrites the oldest.
    """

    count: int
    values: np.ndarray

    def __init__(self, capacity: int, width: int, n_actions: int) -> None:
        super().__init__(
            words=np.zeros((capacity, width), np.int64),
            players=np.zeros(capacity, np.int8),
            steps=np.zeros(capacity, np.int64),
            priors=np.zeros((capacity, n_actions), np.float32),
            values=np.zeros(capacity),
            count=0,
        )

    @classmethod
    def for_replay(cls, least: int, width: int, n_actions: int) -> "Positions":
        """A buffer of the usual size, or a smaller one if positions are large."""
        affordable = _MOST_BYTES // (8 * width + 4 * n_actions + 17)
        return cls(max(min(_MOST_POSITIONS, affordable), least), width, n_actions)

    def add(self, other: "Positions", count: int) -> None:
        """Add the first `count` positions of another."""
        rows = np.arange(self.count, self.count + count) % len(self.values)
        for name in _COLUMNS:
            getattr(self, name)[rows] = getattr(other, name)[:count]
        self.count += count

    def state(self) -> dict[str, np.ndarray]:
        """The rows that are in use, by their names in a checkpoint."""
        return {f"replay.{name}": getattr(self, name)[: self.count] for name in _COLUMNS}

    def restore(self, state: dict[str, np.ndarray], count: int) -> None:
        self.count = count
        for name, rows in self.state().items():
            rows[...] = state[name]
