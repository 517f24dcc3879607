"""Models for fitted policy iteration. Each is small enough to solve, or has a known best value."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

import playout as po


@dataclass
class GeometricLostSales(po.Model):
    """Lost sales with a geometric demand of mean 5, and the usual caps."""

    penalty: float
    lead_time: int
    average = True
    minimize = True

    def __post_init__(self):
        fractile = self.penalty / (self.penalty + 1)
        self.actions = range(int(stats.nbinom(1, 1 / 6).ppf(fractile)) + 1)
        self.ceiling = int(stats.nbinom(self.lead_time + 1, 1 / 6).ppf(fractile))
        self.empty = (0,) * self.lead_time

    def start(self, rng):
        return self.empty

    def allowed(self, stock, order):
        return sum(stock) + order <= self.ceiling

    def step(self, stock, order, rng):
        left = stock[0] - (rng.geometric(1 / 6) - 1)
        cost = max(left, 0) + self.penalty * max(-left, 0)
        return (max(left, 0) + stock[1],) + stock[2:] + (order,), cost, False


class DualSourcing(po.Model):
    """Regular orders take four periods. Express ones arrive at once, and cost 10 more."""

    average = True
    minimize = True
    actions = tuple(itertools.product(range(9), repeat=2))

    def start(self, rng):
        return 0, 0, 0, 0

    def step(self, state, order, rng):
        regular, express = order
        net = state[0] + express - rng.integers(9)
        cost = 10 * express + 5 * max(net, 0) + 495 * max(-net, 0)
        return (net + state[1], state[2], state[3], regular), cost, False


class CrissCross(po.Model):
    """One server works on the first or the third queue. The first feeds the second, which has its own."""

    average = True
    minimize = True
    actions = ("first", "third")

    def start(self, rng):
        return 0, 0, 0

    def step(self, queues, served, rng):
        first, second, third = queues
        event = rng.choice(5, p=(0.9 / 6.8, 0.9 / 6.8, 2 / 6.8, 1 / 6.8, 2 / 6.8))
        if event == 0:
            first = min(first + 1, 60)
        elif event == 1:
            third = min(third + 1, 60)
        elif event == 2 and served == "first" and first > 0 and second < 60:
            first, second = first - 1, second + 1
        elif event == 3:
            second = max(second - 1, 0)
        elif event == 4 and served == "third":
            third = max(third - 1, 0)
        return (first, second, third), sum(queues), False


class JointReplenishment(po.Model):
    """Four products share a fixed cost of ordering."""

    average = True
    minimize = True
    actions = tuple(itertools.product(range(13), repeat=4))
    demands = (2.0, 1.5, 1.0, 2.5)

    def start(self, rng):
        return np.zeros(4, int)

    def step(self, stock, order, rng):
        left = stock.copy()
        cost = 40.0 * (sum(order) > 0)
        for i in range(4):
            net = stock[i] + order[i] - rng.poisson(self.demands[i])
            left[i] = max(net, 0)
            cost += 5 * (order[i] > 0) + left[i] + 19 * max(-net, 0)
        return left, cost, False


class Pricing(po.Model):
    """A season's stock, for which demand fades."""

    horizon = 20
    actions = (30, 40, 50, 60, 70, 80)

    def start(self, rng):
        return 100

    def step(self, stock, price, rng, step):
        sold = min(rng.poisson(30 * math.exp(-step / 12 - price / 45)), stock)
        return stock - sold, price * sold, False

    def terminal_value(self, stock):
        return 10.0 * stock


class Reservoir(po.Model):
    """Release water at a wandering price. Releasing more than there is costs a huge penalty."""

    discount = 0.95
    actions = range(16)

    def start(self, rng):
        return 10, 1

    def step(self, state, release, rng):
        level, price = state
        if release > level:
            return state, -1e5, False
        level += rng.poisson(5) - release
        reward = (1 + price) * math.sqrt(release) - 3 * max(level - 40, 0)
        return (min(level, 40), min(max(price + rng.integers(-1, 2), 0), 4)), reward, False


class SolitairePig(po.Model):
    """Reach 100 in the fewest turns."""

    minimize = True
    actions = ("roll", "hold")

    def start(self, rng):
        return 0, 0

    def step(self, state, action, rng):
        banked, turn = state
        if action == "hold":
            return (banked + turn, 0), 1.0, banked + turn >= 100
        die = rng.integers(1, 7)
        if die == 1:
            return (banked, 0), 1.0, False
        return (banked, min(turn + die, 100)), 0.0, False


class Knapsack(po.Model):
    """Items come one at a time, and each may be packed in one of two bags or passed over."""

    horizon = 40
    actions = (0, 1, 2)

    def start(self, rng):
        return 25, 18, 3, 4

    def allowed(self, state, bag):
        return bag == 2 or state[bag] >= state[2]

    def step(self, state, bag, rng):
        first, second, size, worth = state
        room = first - size * (bag == 0), second - size * (bag == 1)
        return (*room, rng.integers(1, 9), rng.integers(1, 11)), 1.0 * worth * (bag != 2), False


class Admission(po.Model):
    """Send each job to a fast or a slow server, or turn it away."""

    average = True
    actions = (0, 1, 2)

    def start(self, rng):
        return 0, 0

    def allowed(self, queues, server):
        return server == 2 or queues[server] < 40

    def step(self, queues, server, rng):
        arrives = rng.bernoulli(0.7)
        fast = max(queues[0] + (arrives and server == 0) - rng.bernoulli(0.5), 0)
        slow = max(queues[1] + (arrives and server == 1) - rng.bernoulli(0.2), 0)
        return (fast, slow), 10.0 * (arrives and server != 2) - 0.3 * (fast + slow), False
