"""Problems for the tabular tests. None needs compiling."""

from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

import playout as po


class Step(NamedTuple):
    state: int
    action: int
    reward: float
    after: int
    done: bool


class Diary(gymnasium.Env):
    """Four states with loops and noisy rewards. It keeps its `episodes`, and cuts them itself after `cut` steps."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def __init__(self, cut=None):
        self.cut, self.diary = cut, []

    def __deepcopy__(self, memo):
        twin = type(self)(self.cut)
        twin.diary = self.diary
        return twin

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = int(self.np_random.integers(2)), []
        self.diary.append(self.steps)
        return self.state, {}

    def step(self, action):
        rng = self.np_random
        after, reward = int(rng.integers(4)), float(rng.normal(self.state - action))
        self.steps.append(step := Step(self.state, int(action), reward, after, bool(rng.random() < 0.15)))
        self.state = after
        return after, reward, step.done, len(self.steps) == self.cut, {}


def diary(cut=None, discount=0.9):
    """The problem, and the list in which its episodes will appear."""
    env = Diary(cut)
    return po.problem(env, discount=discount, masks=False), env.diary


class Script(gymnasium.Env):
    """One fixed episode, whatever the actions: these states in turn, with a reward for leaving each."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def __init__(self, states, rewards):
        self.states, self.rewards = states, rewards

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.states[0], {}

    def step(self, action):
        self.time += 1
        done = self.time == len(self.states)
        return 0 if done else self.states[self.time], self.rewards[self.time - 1], done, False, {}


def loopy(seed=0, states=5, actions=3, ending=0.2, masked=True, **objective):
    """A random table in which any state can follow any other."""
    rng = np.random.default_rng(seed)
    transitions = np.zeros((states + 1, actions, states + 1))
    transitions[:states, :, :states] = (1 - ending) * rng.dirichlet(np.ones(states), (states, actions))
    transitions[:states, :, states], transitions[states, :, states] = ending, 1
    rewards = np.vstack([rng.normal(size=(states, actions)), np.zeros(actions)])
    allowed = (rng.random(rewards.shape) < 0.7) | (np.arange(actions) == 1) | (not masked)
    start = np.append(np.full(states, 1 / states), 0)
    return po.Table(transitions, rewards, start, allowed, terminal=[states], **objective)


def grid(values, states=5):
    """`values[state]`, or the row of `q[state, action]`, for the first states."""
    if not hasattr(values, "actions"):
        return np.array([values[state] for state in range(states)])
    return np.array([[values[state, action] for action in values.actions] for state in range(states)])
