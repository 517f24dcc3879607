"""How much to order each week, when orders take four weeks and demand that finds no stock is lost.

This is Zipkin's (2008) instance with a penalty of 9: the least average cost is 6.835942 a week.

    playout solve examples/lost_sales.py
"""

from dataclasses import dataclass
from typing import NamedTuple

import playout as po


class Shelf(NamedTuple):
    on_hand: int
    due_in_1: int
    due_in_2: int
    due_in_3: int


@dataclass
class LostSales(po.Model):
    """Each unit left on the shelf costs 1 a week; each sale lost costs `penalty`."""

    penalty: float = 9.0
    mean_demand: float = 5.0
    max_order: int = 8
    max_stock: int = 32  # On hand and on order. With these costs, neither cap binds the best policy.

    average = True

    @property
    def actions(self):
        return range(self.max_order + 1)

    def start(self, rng):
        return Shelf(0, 0, 0, 0)

    def allowed(self, shelf, order):
        return sum(shelf) + order <= self.max_stock

    def step(self, shelf, order, rng):
        demand = rng.poisson(self.mean_demand)
        left = max(shelf.on_hand - demand, 0)
        cost = left + self.penalty * max(demand - shelf.on_hand, 0)
        return Shelf(left + shelf.due_in_1, shelf.due_in_2, shelf.due_in_3, order), -cost, False


def base_stock(shelf, level=28):
    """The usual rule of thumb: order up to `level` units on hand and on order, at most 8 at a time."""
    return min(max(level - sum(shelf), 0), 8)


if __name__ == "__main__":
    print(po.solve(LostSales()))
