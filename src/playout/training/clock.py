"""How much experience a run has had, and how much it may have."""

import math

from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

ENDLESS = 1 << 62


class Clock(Struct):
    """A budget of steps, episodes or seconds, whichever runs out first.

    The kernel counts `steps` and `episodes`. The `seconds` are counted between slices.
    """

    max_steps: int
    seconds: float

    def __init__(self, steps: int | None, episodes: int | None, seconds: float | None = None) -> None:
        super().__init__(
            steps=0,
            episodes=0,
            seconds=0.0,
            pause_at=0,
            max_steps=steps or ENDLESS,
            max_episodes=episodes or ENDLESS,
            max_seconds=seconds or math.inf,
            time_used=0.0,  # The fraction of `max_seconds`.
            per_step=1 / steps if steps else 0.0,
            per_episode=1 / episodes if episodes else 0.0,
        )

    @property
    def finished(self) -> bool:
        return self.steps >= self.max_steps or self.episodes >= self.max_episodes

    def spend(self, seconds: float) -> None:
        """Count the time of a slice. When none is left, one more step ends the run as a budget of steps would."""
        self.seconds += seconds
        self.time_used = min(self.seconds / self.max_seconds, 1.0)
        if self.time_used == 1:
            self.max_steps = min(self.max_steps, self.steps + 1)

    def allow(self, steps: int) -> None:
        """Begin a slice of at most this many steps."""
        self.pause_at = min(self.steps + steps, self.max_steps)

    @inlined
    def running(self) -> bool:
        """Whether the slice has another step."""
        return self.steps < self.pause_at and self.episodes < self.max_episodes

    def progress(self) -> float:
        """The fraction of the budget that is spent."""
        return max(self.steps * self.per_step, self.episodes * self.per_episode, self.time_used)
