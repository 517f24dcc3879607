"""Small problems for the tests of DQN. Environments cost nothing to compile."""

import contextlib
import itertools
from dataclasses import dataclass

import gymnasium
import numpy as np
from gymnasium import spaces

import playout as po
from playout.experiments.checkpoint import Checkpoint

SMALL = {"hidden": (24, 20), "batch_size": 19, "train_every": 2, "target_every": 20}


def small(**options):
    return po.DQN(**SMALL | options)


@dataclass
class Ladder(po.Model):
    """Rest, climb or leap. Leaping pays most, but is forbidden on odd rungs; the top ends the episode."""

    pay: float = 1.0

    actions = ("rest", "climb", "leap")
    discount = 0.9

    def start(self, rng):
        return rng.integers(0, 4)

    def allowed(self, rung, action):
        return action != "leap" or rung % 2 == 0

    def step(self, rung, action, rng):
        if action == "rest":
            return rung, 0.2 * self.pay, False
        after = rung + (2 if action == "leap" else 1)
        return after, self.pay * (3.0 if action == "leap" else 0.5), after >= 6


class Sighted(Ladder):
    def features(self, rung):
        return rung % 2, rung / 6


class Guess(gymnasium.Env):
    """Shows a sample of its space, and pays for the action `answer(observation)`."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, answer):
        self.observation_space, self.answer = space, answer

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == self.answer(self.shown)), True, False, {}


class Catch(gymnasium.Env):
    """A dot falls down one half of the screen; naming that half pays. Every frame also shows a counter."""

    action_space = spaces.Discrete(2)

    def __init__(self, side=6):
        self.observation_space, self.side, self.count = spaces.Box(0, 255, (side, side), np.uint8), side, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column = 1, self.np_random.integers(self.side)
        return self.frame(), {}

    def frame(self):
        frame = np.zeros((self.side, self.side), np.uint8)
        frame[self.row, self.column], frame[0, 0] = 255, self.np_random.integers(16)
        return frame

    def step(self, action):
        self.row += 1
        return self.frame(), float(action == 2 * self.column // self.side), self.row == 5, False, {}


def stacked_catch(side=6):
    return gymnasium.wrappers.FrameStackObservation(Catch(side), 4)


def same_weights(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)


class Killed(Exception):
    pass


def assert_resumes_exactly(problem, method, budget, folder, monkeypatch):
    """Lose the process after every few saves, in training and in evaluation, and compare with an unbroken run."""
    whole, saves, save = po.learn(problem, method, seed=3, **budget), itertools.count(1), Checkpoint.save

    def save_and_die(checkpoint, learner):
        save(checkpoint, learner)
        if next(saves) % 7 == 0:
            raise Killed

    monkeypatch.setattr(Checkpoint, "save", save_and_die)
    for _ in range(100):
        with contextlib.suppress(Killed):
            pieced = po.learn(
                problem, method, seed=3, checkpoint=folder / "run", checkpoint_every=0, **budget
            )
            break
    assert pieced.resumed_at > 0 and pieced.curve.equals(whole.curve)
    assert same_weights(pieced.policy.parameters, whole.policy.parameters)
    assert same_weights(pieced.learner.network.backend.state(), whole.learner.network.backend.state())
    assert pieced.learner.history.to_frame().equals(whole.learner.history.to_frame())
