"""The DQN workloads: plain DQN with the Huber loss and Adam, the same for playout and for each peer."""

from typing import NamedTuple

import gymnasium
import numpy as np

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


class Paddle(gymnasium.Env):
    """Catch a falling, bouncing ball on a screen of Atari's size. A step costs far less than an emulator's."""

    observation_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.paddle, self.balls = 36, 10
        self.serve()
        return self.screen(), {}

    def serve(self):
        self.height, self.place, self.drift = 0, *map(int, self.np_random.integers((0, -2), (81, 3)))

    def step(self, action):
        self.paddle = min(max(self.paddle + 4 * (int(action) - 1), 0), 72)
        self.drift *= 1 if 0 <= self.place + self.drift <= 80 else -1
        self.height, self.place, reward = self.height + 4, self.place + self.drift, 0.0
        if self.height == 80:
            reward, self.balls = float(-4 < self.place - self.paddle < 12), self.balls - 1
            self.serve()
        return self.screen(), reward, self.balls == 0, False, {}

    def screen(self):
        screen = np.zeros((84, 84), np.uint8)
        screen[self.height : self.height + 4, self.place : self.place + 4] = 255
        screen[81:, self.paddle : self.paddle + 12] = 160
        return screen


def paddle():
    return gymnasium.wrappers.FrameStackObservation(Paddle(), 4)
