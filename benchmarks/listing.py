"""Solving models whose step has many outcomes, written with lists and arrays as a user would.

mdpax is timed for a few sweeps of value iteration, and not until it converges.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

import playout as po
from benchmarks.harness import best_of, peer, row


class Perishable(po.Model):
    """One perishable product, issued freshest first (De Moor, Gijsbrechts and Boute, 2022), with mdpax's parameters."""

    actions = range(11)
    discount = 0.99
    minimize = True

    def __init__(self, life, lead_time):
        self.life = life
        self.lead_time = lead_time
        edges = np.append(stats.gamma(4).cdf(np.arange(100) + 0.5), 1.0)
        self.demand = np.diff(edges, prepend=0.0)

    def start(self, rng):
        return (0,) * (self.lead_time - 1), (0,) * self.life

    def step(self, state, order, rng):
        on_order = [order, *state[0]]
        shelf = list(state[1])
        wanted = rng.choice(101, p=self.demand)
        for age in range(self.life):
            sold = min(wanted, shelf[age])
            shelf[age] -= sold
            wanted -= sold
        expired = shelf.pop()
        cost = 3 * order + 5 * wanted + 7 * expired + sum(shelf)
        shelf.insert(0, on_order.pop())
        return (tuple(on_order), tuple(shelf)), cost, False


@dataclass
class MixedAges(po.Model):
    """Each unit of a delivery has a random age, and demand depends on the weekday."""

    most: int = 20
    means: tuple = (6.0, 7.0, 6.5, 6.0, 5.5, 3.0, 3.5)
    actions = range(21)
    discount = 0.95
    minimize = True

    def start(self, rng):
        return 0, 0, 0

    def step(self, state, order, rng):
        day = state[0]
        delivered = rng.multinomial(order, [0.5, 0.3, 0.2])
        shelf = np.minimum(delivered + np.array([0, state[1], state[2]]), self.most)
        wanted = rng.negative_binomial(6, 6 / (6 + self.means[day]))
        for age in (2, 1, 0):
            sold = min(wanted, shelf[age])
            shelf[age] -= sold
            wanted -= sold
        return ((day + 1) % 7, shelf[0], shelf[1]), 10 * (order > 0) + 20 * wanted + 5 * shelf[2], False


def mixed_ages():
    po.solve(MixedAges(most=2))
    seconds, best = best_of(lambda: po.solve(MixedAges()), 2)
    print(f"Deliveries of mixed ages, {best.n_states:,} states: {seconds:.2f} s")


def perishable():
    sweep = peer("mdpax_perishable.py", 4, 2, environment="mdpax").answer["seconds"]
    seconds, best = best_of(lambda: po.solve(Perishable(4, 2)), 2)
    note = "playout's whole solve against one sweep of the peer"
    row(f"Perishable inventory, {best.n_states:,} states", seconds, "mdpax", sweep, "s", None, note)


def main():
    mixed_ages()
    perishable()
