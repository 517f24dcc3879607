"""When learning starts again under the average objective, where nothing else brings it back from a bad state."""

import numpy as np

from playout.dqn.replay import ReplayBuffer
from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

_FIRST_MAX_STEPS = 50
_GROWS_FROM, _DOUBLES_IN = 0.15, 0.07  # Fractions of the run.
_RECENT_SLOTS = 4000
_DEVIATIONS = 2.0
_NEW_LOWS = 8


class Restarts(Struct):
    """An episode is truncated after `max_steps`, or when its rewards stay under `floor` and keep falling.

    A long wait at a steady cost is not truncated, as a payoff may follow it.
    """

    new_lows: int
    lowest: float

    def __init__(self) -> None:
        super().__init__(max_steps=_FIRST_MAX_STEPS, floor=-np.inf, lowest=np.inf, new_lows=0)

    @inlined
    def is_due(self, step: int, reward: float) -> bool:
        """Whether to start again after this `step` since the last start, from 1."""
        if step == 1 or reward >= self.floor:
            self.lowest = np.inf
            self.new_lows = 0
        elif reward < self.lowest:
            self.lowest = reward
            self.new_lows += 1
        return self.new_lows == _NEW_LOWS or step >= self.max_steps

    @np.errstate(all="ignore")  # Rewards that are not finite are reported as divergence.
    def fit(self, replay: ReplayBuffer, progress: float) -> None:
        """Put the floor under the usual recent rewards, and allow longer episodes as the policy improves."""
        self.max_steps = round(_FIRST_MAX_STEPS * 2 ** (max(progress - _GROWS_FROM, 0) / _DOUBLES_IN))
        rewards = replay.rewards_at(replay.slots_since(max(replay.written - _RECENT_SLOTS, 0)))
        if len(rewards):
            median = np.median(rewards)
            self.floor = median - _DEVIATIONS * abs(rewards - median).mean()
