"""Fitting the scale of a network's inputs and outputs to the experience so far."""

import math

import numpy as np

from playout.dqn.replay import NO_ACTION, ReplayBuffer
from playout.dqn.update import Trainer
from playout.networks.features import Features
from playout.networks.network import Network
from playout.runtime.struct import Struct

_SAMPLE_CELLS = 1 << 16
_SLACK = 2.0  # Every change makes the network relearn a little, so a scale changes only when it is off by this factor.


class Scaling(Struct):
    """Statistics of the inputs and the rewards, over the first `seen` slots that the replay has had."""

    seen: int
    paid: int
    paid_square: float
    low: np.ndarray
    high: np.ndarray

    def __init__(self, features: Features) -> None:
        size = 0 if features.brightest else features.size
        super().__init__(
            seen=0,
            count=0,
            origin=np.zeros(size),  # Sums are taken from here, so that a large offset costs no precision.
            total=np.zeros(size),
            square=np.zeros(size),
            low=np.full(size, np.inf),
            high=np.full(size, -np.inf),
            is_flag=np.ones(size, bool),
            paid=0,
            paid_square=0.0,
            recent_reward=0.0,
            fitted=False,
        )
        self.is_bytes = features.source == "bytes"

    @np.errstate(all="ignore")  # Numbers that are not finite are reported as divergence.
    def absorb(self, replay: ReplayBuffer) -> None:
        """Add the slots that were written since the last call."""
        slots = np.arange(max(self.seen, replay.written - replay.capacity), replay.written) % replay.capacity
        self.seen, size = replay.written - 1, len(self.total)  # The newest slot has no reward yet.
        rewards = replay.rewards[slots[replay.actions[slots] != NO_ACTION]].astype(float)
        if len(rewards):
            self.recent_reward = rewards.mean()
            self.paid, self.paid_square = (
                self.paid + int(np.count_nonzero(rewards)),
                self.paid_square + rewards @ rewards,
            )
        if size and len(slots):
            frames = replay.frames[slots[:: -(-len(slots) // max(_SAMPLE_CELLS // size, 256))]]
            x = frames.view(np.uint8 if self.is_bytes else np.float32)[:, :size].T.astype(float, order="C")
            if not self.count:
                self.origin[:] = x[:, 0]
            self.low, self.high = np.minimum(self.low, x.min(axis=1)), np.maximum(self.high, x.max(axis=1))
            self.is_flag &= ((x == 0) | (x == 1)).all(axis=1)
            x -= self.origin[:, None]
            self.count += x.shape[1]
            self.total += x.sum(axis=1)
            self.square += (x * x).sum(axis=1)

    @np.errstate(all="ignore")
    def fit(self, network: Network, trainer: Trainer) -> None:
        """Standardise each input that is not a flag, and make the unit of value a typical nonzero reward."""
        slack = _SLACK if self.fitted else 1.0
        if self.count:
            mean = self.total / self.count
            deviation = np.sqrt(np.maximum(self.square / self.count - mean**2, 0))
            mean += self.origin
            # A rare value must not become a huge one.
            spread = np.maximum(deviation, (self.high - self.low) / 10)
            spread = np.where(spread > 1e-30, spread, np.maximum(abs(mean), 1))
            ratio, drift = spread * network.scale, abs(mean - network.shift) / spread
            stale = ~self.is_flag & ((ratio >= slack) | (ratio <= 1 / slack) | (drift >= slack))
            if stale.any():
                network.shift[stale], network.scale[stale] = mean[stale], 1 / spread[stale]
                trainer.memo.forget_all()
        if self.paid:
            unit = math.sqrt(self.paid_square / self.paid)
            if not 1 / slack < unit / trainer.unit < slack:
                trainer.unit = unit
