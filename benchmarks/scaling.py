"""Two cores against one, for compiled models and for Python environments. The results must be identical."""

import functools
import os

import playout as po
from benchmarks.harness import best_of, row
from benchmarks.simulators import base_stock

TARGET = 1.8


def figures(result):
    estimates = [result[name] for name in result] if isinstance(result, po.Comparison) else [result]
    return [(estimate.mean, estimate.low, estimate.high) for estimate in estimates]


def scale(workload, work, repeats):
    """The faster of several runs, so the second core's worker process has already started."""
    seconds, answers = [], []
    for threads in "12":
        os.environ["PLAYOUT_THREADS"] = threads
        taken, result = best_of(work, repeats)
        seconds.append(taken)
        answers.append(figures(result))
    del os.environ["PLAYOUT_THREADS"]
    if answers[0] != answers[1]:
        raise SystemExit(f"{workload}: one core and two disagree: {answers}")
    row(f"two cores: {workload}", seconds[1], "one core", seconds[0], "s", TARGET)


def main():
    evaluate, compare = (functools.partial(verb, seed=0) for verb in (po.evaluate, po.compare))
    stock = po.zoo.LostSales(9.0, 4)
    pole, taxi = (po.problem(name, route="step") for name in ("CartPole-v1", "Taxi-v4"))
    methods = [po.QLearning(), po.Sarsa()]
    scale("evaluate, compiled", lambda: evaluate(stock, base_stock, steps=2e8), 3)
    scale("compare, compiled", lambda: compare("blackjack", methods, seeds=4, train_steps=5e6), 3)
    scale("evaluate, Python", lambda: evaluate(pole, "random", episodes=40_000), 2)
    scale("compare, Python", lambda: compare(taxi, methods, seeds=4, train_steps=1e5, episodes=100), 2)
