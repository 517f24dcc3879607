"""`rng.choice(p=)` beside the same draw tuned by hand, as a search of running sums that were worked out in advance."""

import time

import numpy as np

import playout as po
from benchmarks.harness import one_core, row

STEPS = 5_000_000


class Plain(po.Model):
    actions = (0,)
    horizon = 100

    def __init__(self, count):
        self.count = count
        self.p = np.arange(1, count + 1) / (count * (count + 1) / 2)
        self.sums = np.cumsum(self.p)

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        return state, rng.choice(self.count, p=self.p), False


class Tuned(Plain):
    def step(self, state, action, rng):
        u = rng.random()
        drawn = 0
        while drawn < self.count - 1 and self.sums[drawn] <= u:
            drawn += 1
        return state, drawn, False


def steps_per_second(model):
    task = po.prepare(model)
    times = []
    for _ in range(4):
        began = time.process_time()
        po.evaluate(task, "random", steps=STEPS, seed=0)
        times.append(time.process_time() - began)
    return STEPS / min(times)


def main():
    with one_core():
        for count in 5, 50:
            ours, tuned = steps_per_second(Plain(count)), steps_per_second(Tuned(count))
            row(f"rng.choice(p=), {count} outcomes", ours, "tuned by hand", tuned, "steps/s", 1 / 1.5)
