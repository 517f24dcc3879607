"""Small problems whose values are known, shared so that each compiles once."""

from dataclasses import dataclass

import gymnasium
import numpy as np

import playout as po


@dataclass
class Lottery(po.Model):
    """Each of `length` steps pays `prize` with probability `chance`, and the stake on top."""

    chance: float = 0.5
    prize: float = 1.0
    length: int = 1

    actions = range(60)

    def start(self, rng):
        return 0

    def step(self, step, stake, rng):
        won = rng.random() < self.chance
        return step + 1, self.prize * won - 0.001 * (stake - 20) ** 2, step + 1 >= self.length


def stake(state, amount=20):
    return amount


def chain(transitions, rewards, start=0, **objective):
    """A Markov chain as a table with one action."""
    transitions = np.asarray(transitions, float)
    first = np.eye(len(transitions))[start]
    return po.Table(transitions[:, None], np.reshape(rewards, (-1, 1)), start=first, **objective)


def random_table(seed, states=6, actions=3, **objective):
    rng = np.random.default_rng(seed)
    allowed = rng.random((states, actions)) < 0.7
    allowed[:, 0] = True
    transitions = rng.dirichlet(np.full(states, 0.5), (states, actions))
    return po.Table(transitions, rng.normal(size=(states, actions)), allowed=allowed, **objective)


@dataclass
class Solo(po.Model):
    """Take one or two counters at a time; the last is worth 1."""

    counters: int = 7

    actions = (1, 2)
    discount = 0.9

    def start(self, rng):
        return self.counters, 0

    def allowed(self, state, take):
        return take <= state[0]

    def step(self, state, take, rng):
        left = state[0] - take
        return (left, 1 - state[1]), 1.0 * (left == 0), left == 0


class Race(Solo):
    """Two players take turns, and whoever takes the last counter wins."""

    discount = 1.0

    def player(self, state):
        return state[1]


class Coins(gymnasium.Env):
    """Call ten coins, which show 1 more often than 0."""

    observation_space, action_space = gymnasium.spaces.Discrete(11), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tossed = 0
        return 0, {}

    def step(self, action):
        self.tossed += 1
        return self.tossed, float(action == (self.np_random.random() < 0.7)), self.tossed == 10, False, {}


def figures(estimate):
    return estimate.mean, estimate.low, estimate.high, estimate.episodes, estimate.steps, estimate.truncated
