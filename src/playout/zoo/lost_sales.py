"""Zipkin 2008, *Old and new methods for lost-sales inventory systems* (doi 10.1287/opre.1070.0471)."""

from dataclasses import dataclass
from typing import NamedTuple

import playout as po
from playout.zoo import poisson


class Stock(NamedTuple):
    on_hand: int
    pipeline: tuple[int, ...]  # The `lead_time - 1` orders on their way, the next to arrive first.


def position(stock: Stock) -> int:
    """The units on hand or on order."""
    return sum((stock.on_hand,) + stock.pipeline)


@dataclass
class LostSales(po.Model[Stock, int]):
    """Order each period; orders take `lead_time` periods; Poisson demand that finds no stock is lost.

    Each unit left over costs `holding` and each unit short costs `penalty`. By default an order, and the
    stock on hand and on order, are capped at levels that an optimal policy never passes.

    Parameters
    ----------
    penalty : float, default 4.0
        The cost of each unit of lost demand.
    lead_time : int, default 2
        The periods that an order takes to arrive.
    holding : float, default 1.0
        The cost of each unit left over.
    demand : float, default 5.0
        The Poisson mean of a period's demand.
    max_order : int, optional
        The largest order.
    max_position : int, optional
        The limit on the stock on hand and on order.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("lost-sales").actions)
    (0, 1, 2, 3, 4, 5, 6, 7)
    """

    penalty: float = 4.0
    lead_time: int = 2
    holding: float = 1.0
    demand: float = 5.0
    max_order: int | None = None
    max_position: int | None = None

    average = True

    def __post_init__(self) -> None:
        if self.lead_time < 1 or self.holding <= 0 or self.penalty < 0 or self.demand < 0:
            raise po.PlayoutError("Lost sales needs lead_time >= 1, holding > 0, penalty >= 0, demand >= 0.")
        fractile = self.penalty / (self.penalty + self.holding)
        safe_order = poisson.quantile(self.demand, fractile)
        safe_position = poisson.quantile(self.demand * (self.lead_time + 1), fractile)
        self.actions = range((safe_order if self.max_order is None else self.max_order) + 1)
        self.ceiling = safe_position if self.max_position is None else self.max_position
        self.nothing_ordered = (0,) * (self.lead_time - 1)

    def start(self, rng: po.Random) -> Stock:
        return Stock(0, self.nothing_ordered)

    def allowed(self, stock: Stock, order: int) -> bool:
        return position(stock) + order <= self.ceiling

    def step(self, stock: Stock, order: int, rng: po.Random) -> tuple[Stock, float, bool]:
        demand = rng.poisson(self.demand)
        left = max(stock.on_hand - demand, 0)
        cost = self.holding * left + self.penalty * max(demand - stock.on_hand, 0)
        orders = stock.pipeline + (order,)
        return Stock(left + orders[0], orders[1:]), -cost, False
