"""Fitted policy iteration: its distance from the best known values, and its speed beside DynaPlex's DCL."""

import time

import playout as po
from benchmarks import _large_models as models
from benchmarks.harness import one_core, peer, row

METHOD = po.FittedPolicyIteration()
OPTIMUM = 6.835942  # Of lost sales with a penalty of 9 and a lead time of 4.
SCORED_STEPS = 20_000_000

# Deep Controlled Learning (Temizoz et al. 2025), at lead times of 6, 8 and 10.
PUBLISHED = {
    ("Poisson", 4): (4.872, 4.951, 5.019),
    ("Poisson", 19): (9.648, 10.175, 10.574),
    ("Poisson", 39): (11.948, 12.811, 13.487),
    ("geometric", 19): (24.200, 25.074, 25.713),
}


def learn(problem, **budget):
    """A warm run on one core, and its CPU seconds."""
    with one_core():
        po.learn(problem, METHOD, steps=2000, seed=0)
        began = time.process_time()
        run = po.learn(problem, METHOD, seed=0, **budget)
        return run, time.process_time() - began


def show(name, problem, best=None, exact=True, **budget):
    """Print how far a run falls short of the size of the `best` value, which by default is the optimum."""
    run, seconds = learn(problem, **budget)
    best = abs(po.solve(problem).value) if best is None else best
    scoring = {"exact": True} if exact else {"steps": SCORED_STEPS, "seed": 1}
    score = po.evaluate(problem, run.policy, **scoring)
    gap = (abs(score.mean) - best) / best
    error = (score.high - score.low) / 2 / best
    print(
        f"{name:36} {abs(score.mean):10.4f} against {best:10.4f}: {gap:+7.2%} ± {error:.2%} in {seconds:5.1f} s",
        flush=True,
    )


def short_runs():
    """The table in the manual."""
    show("lost sales, p=9, L=4", po.zoo.LostSales(9.0, 4), OPTIMUM, steps=200_000)
    show("lost sales, p=4, L=10", po.zoo.LostSales(4.0, 10), 5.019, exact=False, steps=500_000)
    show("dual sourcing", models.DualSourcing(), 39.344827, exact=False, steps=600_000)
    show("joint replenishment", models.JointReplenishment(), 38.66, exact=False, steps=500_000)
    show("pricing", models.Pricing(), steps=700_000)
    show("reservoir", models.Reservoir(), steps=700_000)
    show("knapsack", models.Knapsack(), steps=500_000)
    show("solitaire pig", models.SolitairePig())


def published():
    for (demand, penalty), costs in PUBLISHED.items():
        model = po.zoo.LostSales if demand == "Poisson" else models.GeometricLostSales
        for lead_time, cost in zip((6, 8, 10), costs):
            show(f"{demand}, p={penalty}, L={lead_time}", model(1.0 * penalty, lead_time), cost, exact=False)


def families():
    """With the default budget."""
    show("dual sourcing", models.DualSourcing(), 39.344827, exact=False)
    show("criss-cross queue", models.CrissCross(), 15.003689)
    show("joint replenishment, a tuned rule", models.JointReplenishment(), 38.66, exact=False)
    for model in models.Pricing, models.Reservoir, models.SolitairePig, models.Knapsack, models.Admission:
        show(model.__name__, model())


def against_dcl():
    """The time to a gap of 0.2%. Each side doubles its effort until it is reached, and only the last run counts."""
    problem = po.zoo.LostSales(9.0, 4)
    for steps in (25_000 * 2**i for i in range(8)):
        run, seconds = learn(problem, steps=steps)
        if -po.evaluate(problem, run.policy, exact=True).mean <= 1.002 * OPTIMUM:
            break
    for samples in 1000, 2000, 4000, 8000:
        with one_core():
            theirs = peer("dynaplex_dcl.py", samples).answer
        if theirs["cost"] <= 1.002 * OPTIMUM:
            break
    note = f"DCL's gap is {theirs['cost'] / OPTIMUM - 1:.2%}"
    row("lost sales to 0.2%, one core", seconds, "DynaPlex DCL", theirs["seconds"], "s", 20, note)


def cores():
    problem = po.zoo.LostSales(4.0, 10)
    alone = learn(problem, steps=1_000_000)[0].seconds
    together = po.learn(problem, METHOD, steps=1_000_000, seed=0).seconds
    row("a million steps on all cores", together, "on one", alone, "s", 1.7)


def main():
    short_runs()
    cores()
    against_dcl()
    families()
    published()
