"""Fitting the scale of the network's inputs and outputs to the replay buffer, so that units do not matter."""

import math

import numpy as np

from playout.dqn.replay import ReplayBuffer
from playout.dqn.update import Trainer
from playout.networks.features import Features
from playout.networks.network import Network
from playout.networks.scaling import InputStatistics

_SAMPLE_NUMBERS = 1 << 16  # About so many inputs are read at a time, from at least the next number of slots.
_SAMPLE_SLOTS = 256
_TOLERANCE = (
    2.0  # Any change makes the network relearn a little, so a scale must be off by this factor to change.
)


class Normalizer:
    """Statistics of the inputs and the rewards, over the first `slots_seen` slots that the buffer has had."""

    def __init__(self, features: Features) -> None:
        self.inputs = InputStatistics(features)
        self.slots_seen = 0
        self.nonzero_rewards = 0
        self.squared_rewards = 0.0
        self.recent_mean_reward = 0.0
        self.is_fitted = False

    @np.errstate(all="ignore")  # Numbers that are not finite are reported as divergence.
    def add_new_slots(self, replay: ReplayBuffer) -> None:
        """Count the slots that were written since the last call."""
        slots = replay.slots_since(max(self.slots_seen, replay.written - replay.capacity))
        self.slots_seen = replay.written - 1  # The newest slot has no reward yet.
        rewards = replay.rewards_at(slots)
        if len(rewards):
            self.recent_mean_reward = float(rewards.mean())
            self.nonzero_rewards += int(np.count_nonzero(rewards))
            self.squared_rewards += float(rewards @ rewards)
        if self.inputs.size and len(slots):
            sample_size = max(_SAMPLE_NUMBERS // self.inputs.size, _SAMPLE_SLOTS)
            stride = math.ceil(len(slots) / sample_size)
            self.inputs.add(replay.frames[slots[::stride]])

    def fit(self, network: Network, trainer: Trainer) -> None:
        """Standardise the inputs, and make the unit of value the root mean square of the nonzero rewards."""
        tolerance = _TOLERANCE if self.is_fitted else 1.0
        if self.inputs.standardise(network, tolerance):
            trainer.target_cache.clear()
        if self.nonzero_rewards:
            unit = math.sqrt(self.squared_rewards / self.nonzero_rewards)
            if not 1 / tolerance < unit / trainer.unit < tolerance:
                trainer.unit = unit
