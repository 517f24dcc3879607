"""Ordering when deliveries take ten weeks: from a rule that a manager can read to a learned policy.

There are far too many states to solve this exactly. Two rules are tuned, a policy is learned, and all three are
compared on the same demands, with their fill rates.

    python examples/long_lead_time.py
"""

from dataclasses import dataclass

import numpy as np

import playout as po

MAX_ORDER = 15


@dataclass
class Warehouse(po.Model):
    """The state is the stock on hand, and then what is due in each coming week. Demand that finds no stock is lost."""

    lead_time: int = 10
    penalty: float = 4.0  # For each sale lost. A unit left on the shelf costs 1 a week.
    mean_demand: float = 5.0

    actions = range(MAX_ORDER + 1)
    average = True
    minimize = True

    def start(self, rng):
        return (0,) * self.lead_time

    def step(self, stock, order, rng):
        demand = rng.poisson(self.mean_demand)
        sold = min(demand, stock[0])
        left = stock[0] - sold
        cost = left + self.penalty * (demand - sold)
        return (left + stock[1], *stock[2:], order), cost, False, {"sold": sold, "demand": demand}


def capped_base_stock(stock, level, cap):
    """Order up to `level` units on hand and on order, but at most `cap` at a time."""
    return min(max(level - sum(stock), 0), cap)


def linear(stock, base, weights):
    """Order `base`, plus a weight for each unit on hand or due in each week."""
    order = base
    for week in range(len(stock)):
        order += weights[week] * stock[week]
    return min(max(round(order), 0), MAX_ORDER)


def main(path="report.html", lead_time=10, seconds=10):
    warehouse = Warehouse(lead_time)
    ranges = {"level": (10, 80), "cap": (1, MAX_ORDER)}
    simple = po.tune(warehouse, capped_base_stock, ranges, seed=0)
    print(simple, end="\n\n")

    start = {"base": warehouse.mean_demand, "weights": np.zeros(lead_time)}
    weighted = po.tune(warehouse, linear, start, seconds=seconds, seed=0)
    print(weighted, end="\n\n")

    learned = po.learn(warehouse, po.FittedPolicyIteration(), seconds=seconds, seed=0)
    policies = {"capped base stock": simple.policy, "linear rule": weighted.policy, "learned": learned.policy}
    comparison = po.compare(warehouse, policies, steps=2_000_000, max_states=0, seed=1)
    print(comparison, end="\n\n")

    fill_rates = {name: comparison[name].ratio("sold", "demand") for name in comparison}
    for name, rate in fill_rates.items():
        print(f"Fill rate of {name}: {rate.brief()}")
    figure = po.plot(fill_rates)
    figure.axes[0].set_xlabel("fill rate: the share of demand that is met")

    sections = {
        "Weekly cost": comparison,
        "Fill rates": figure,
        "Capped base stock": simple,
        "Linear rule": weighted,
        "Learned policy": learned,
    }
    print("Wrote", po.report(sections, path, title=f"Ordering with a lead time of {lead_time} weeks"))
    return comparison, fill_rates


if __name__ == "__main__":
    main()
