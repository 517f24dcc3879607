"""The DQN workloads: plain DQN with the Huber loss and Adam, the same for playout and for each peer."""

from typing import NamedTuple

BUFFER, WARMUP, TARGET, RATE, DISCOUNT, EPSILON = 50_000, 1_000, 500, 5e-4, 0.99, 0.05
"""`TARGET` is in steps of the environment."""


class Workload(NamedTuple):
    width: int  # Of each of two hidden layers, or 0 for a convolutional network.
    batch: int
    every: int  # Steps per update.


WORKLOADS = {
    "small": Workload(64, 64, 1),
    "large": Workload(256, 128, 4),
    "conv": Workload(0, 32, 4),
    "atari": Workload(0, 32, 4),
}


def breakout():
    """MinAtar's Breakout (Young and Tian 2019). MinAtar is under the GPL, and is no dependency of playout."""
    from minatar.gym import BaseEnv

    return BaseEnv("breakout", use_minimal_action_set=True)
