"""When learning starts again under the average objective, where nothing else brings it back from a bad state."""

import numpy as np

from playout.dqn.replay import NO_ACTION, ReplayBuffer
from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

_FIRST_LENGTH, _GROWS_FROM, _DOUBLES_IN = 50, 0.15, 0.07  # Steps, and two shares of the run.
_RECENT_SLOTS, _DEVIATIONS, _NEW_LOWS = 4000, 2.0, 8


class Restarts(Struct):
    """A run is cut after `longest` steps, or when it runs away: its rewards stay under `floor` and keep falling.

    A long wait at a steady cost is not cut, as a payoff may follow it.
    """

    lows: int
    lowest: float

    def __init__(self) -> None:
        super().__init__(longest=_FIRST_LENGTH, floor=-np.inf, lowest=np.inf, lows=0)

    @inlined
    def is_due(self, step: int, reward: float) -> bool:
        """Whether to start again after this `step` since the last start, from 1."""
        if step == 1 or reward >= self.floor:
            self.lowest, self.lows = np.inf, 0
        elif reward < self.lowest:
            self.lowest, self.lows = reward, self.lows + 1
        return self.lows == _NEW_LOWS or step >= self.longest

    @np.errstate(all="ignore")  # Rewards that are not finite are reported as divergence.
    def fit(self, replay: ReplayBuffer, progress: float) -> None:
        """Put the floor under the usual recent rewards, and allow longer runs as the policy improves."""
        self.longest = round(_FIRST_LENGTH * 2 ** (max(progress - _GROWS_FROM, 0) / _DOUBLES_IN))
        slots = np.arange(max(replay.written - _RECENT_SLOTS, 0), replay.written) % replay.capacity
        rewards = replay.rewards[slots[replay.actions[slots] != NO_ACTION]].astype(float)
        if len(rewards):
            median = np.median(rewards)
            self.floor = median - _DEVIATIONS * abs(rewards - median).mean()
