"""How much does a base-stock rule lose against the best possible ordering, and can learning do better?

python examples/inventory.py
"""

from lost_sales import LostSales, base_stock

import playout as po


def main(path="report.html", train_steps=20_000_000):
    best = po.solve(LostSales())
    print(best, end="\n\n")

    entries = {"optimal": best.policy, "base-stock": base_stock, "q-learning": po.QLearning()}
    levels = {"level": range(24, 33)}
    comparison = po.compare(LostSales(), entries, grid=levels, seeds=3, train_steps=train_steps, seed=0)
    print(comparison, end="\n\n")

    print("Wrote", po.report([comparison, best], path, title="Ordering with a four-week lead time"))
    return comparison


if __name__ == "__main__":
    main()
