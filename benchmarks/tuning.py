"""`po.tune` beside a full grid, and on a linear rule for lost sales with a lead time of 10."""

import functools
import itertools
import time

import numpy as np

import playout as po
from benchmarks.harness import one_core, row
from examples.long_lead_time import Warehouse, capped_base_stock, linear

SEEDS = range(3)
GRID_STEPS = 100_000  # For each setting.


def cost(problem: Warehouse, rule: object) -> float:
    return po.evaluate(problem, rule, steps=20_000_000, seed=99).mean


def grid() -> None:
    problem = Warehouse(6)
    levels, caps = range(10, 61), range(1, 16)
    settings = {"level": levels, "cap": caps}
    swept = po.compare(problem, [capped_base_stock], grid=settings, steps=GRID_STEPS, max_states=0, seed=0)
    best = swept.rows[0].parameters
    tunings = [
        po.tune(problem, capped_base_stock, {"level": (10, 60), "cap": (1, 15)}, seed=s) for s in SEEDS
    ]
    for parameters in [best, *(tuning.parameters for tuning in tunings)]:
        print(parameters, f"costs {cost(problem, functools.partial(capped_base_stock, **parameters)):.4f}")
    steps = GRID_STEPS * len(list(itertools.product(levels, caps)))
    row("Two whole numbers", max(tuning.steps for tuning in tunings), "a full grid", steps, "steps", 5)


def weights() -> None:
    problem = Warehouse(10)
    start = {"base": 0.0, "weights": np.zeros(10)}
    po.tune(problem, linear, start, steps=1000, seed=0)
    for seed in SEEDS:
        with one_core():
            began = time.process_time()
            tuning = po.tune(problem, linear, start, seconds=10, seed=seed)
            used = time.process_time() - began
        print(
            f"Linear rule: {cost(problem, tuning.policy):.4f} in {tuning.seconds:.1f} s ({used:.1f} s of CPU)"
        )


def main() -> None:
    grid()
    weights()
