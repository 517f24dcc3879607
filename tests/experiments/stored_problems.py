"""The problems of the stored checkpoints. A model or an environment is known by its code, so never edit these."""

import dataclasses
import enum
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import scipy.stats

import playout as po


class Shelf(NamedTuple):
    stock: int = 0


class Order(enum.IntEnum):
    NONE = 0
    CRATE = 2


DEMAND = po.Distribution(scipy.stats.poisson(1.0))


@dataclasses.dataclass
class Kiosk(po.Model):
    price: float = 3.0

    actions = tuple(Order)
    discount = 0.8

    def start(self, rng):
        return Shelf()

    def step(self, shelf, order, rng):
        stock = min(shelf.stock + order, 4)
        sold = min(stock, rng.draw(DEMAND))
        return Shelf(stock - sold), self.price * sold - order, rng.random() < 0.1


class Ladder(gym.Env):
    """Its one argument is kept under its own name."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, prize=1.0):
        self.prize, self.costs, self.rung = prize, np.array([0.0, 0.1]), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return self.rung, {}

    def step(self, action):
        self.rung += action
        return self.rung, self.prize * (self.rung == 3) - self.costs[action], self.rung == 3, False, {}


class DearLadder(Ladder):
    """Its argument ends up inside an array."""

    def __init__(self, cost):
        super().__init__()
        self.costs = np.array([0.0, cost])


PROBLEMS = {
    "zoo": lambda: po.zoo.WindyGridworld(gusty=True),
    "zoo_derived": lambda: po.problem("lost-sales", lead_time=1, penalty=9.0),
    "twin": lambda: "Blackjack-v1",
    "environment": lambda: po.problem("FrozenLake-v1", route="step"),
    "own_environment": lambda: Ladder(2.0),
    "unrecorded": lambda: DearLadder(0.2),
    "table": lambda: po.Table([[[0.5, 0.5], [0, 1]], [[1, 0], [0.5, 0.5]]], [[1, 0], [0, 2]], discount=0.7),
    "model": lambda: Kiosk(price=4.0),
}


STRIDE = 1


def stroll(cell, rng):
    return STRIDE if rng.random() < 0.5 else rng.integers(4)
