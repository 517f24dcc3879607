"""How much experience a run has had, and how much it may have."""

from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

ENDLESS = 1 << 62


class Clock(Struct):
    """A budget of steps, episodes or both, whichever runs out first. The kernel counts `steps` and `episodes`."""

    def __init__(self, steps: int | None, episodes: int | None) -> None:
        super().__init__(
            steps=0,
            episodes=0,
            pause_at=0,
            max_steps=steps or ENDLESS,
            max_episodes=episodes or ENDLESS,
            per_step=1 / steps if steps else 0.0,
            per_episode=1 / episodes if episodes else 0.0,
        )

    @property
    def finished(self) -> bool:
        return self.steps >= self.max_steps or self.episodes >= self.max_episodes

    def allow(self, steps: int) -> None:
        """Begin a slice of at most this many steps."""
        self.pause_at = min(self.steps + steps, self.max_steps)

    @inlined
    def running(self) -> bool:
        """Whether the slice has another step."""
        return self.steps < self.pause_at and self.episodes < self.max_episodes

    def progress(self) -> float:
        """The fraction of the budget that is spent."""
        return max(self.steps * self.per_step, self.episodes * self.per_episode)
