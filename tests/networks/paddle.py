"""An environment with Atari's screen. The benchmarks' peers use it too, so it does not import playout."""

import gymnasium
import numpy as np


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
