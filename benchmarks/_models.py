"""One inventory model that compiles and one that does not, for the API and for the command line."""

import warnings
from dataclasses import dataclass
from fractions import Fraction

import playout as po

warnings.simplefilter("ignore", po.InterpretedWarning)


@dataclass
class Compiled(po.zoo.LostSales):
    """A lead time of 1 gives 20 states, and one of 5 gives 220,000."""

    penalty: float = 19.0
    lead_time: int = 1

    average, discount, time_limit = False, 0.95, 100


class Interpreted(Compiled):
    def step(self, stock, order, rng):
        after, reward, done = super().step(stock, order, rng)
        return after, float(Fraction(reward)), done


def base_stock(stock):
    return max(min(18 - stock.on_hand - sum(stock.pipeline), 8), 0)
