"""Monte Carlo and temporal-difference methods on one core. playout's times are for whole calls of `po.learn`."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium
import numpy as np

import playout as po
from benchmarks.harness import agree, best_of, one_core, peer, row


class Place(NamedTuple):
    x: int
    y: int


@dataclass
class Field(po.Model):
    """Cross a windy field of a million cells, from anywhere, for as long as the battery lasts."""

    side: int = 1000

    actions = ((0, 1), (1, 0), (0, -1), (-1, 0))
    discount = 0.99

    def start(self, rng):
        return Place(rng.integers(self.side), rng.integers(self.side))

    def step(self, place, move, rng):
        x = (place.x + move[0] + rng.bernoulli(0.1)) % self.side
        y = (place.y + move[1]) % self.side
        return Place(x, y), 1.0 if x % 10 == y % 10 == 0 else 0.0, rng.random() < 0.02


CONTROL = {
    "Q-learning": po.QLearning(),
    "Q-learning, n=4": po.QLearning(n=4),
    "Double Q-learning": po.QLearning(double=True),
    "Sarsa": po.Sarsa(),
    "Sarsa, n=4": po.Sarsa(n=4),
    "Expected Sarsa": po.Sarsa(expected=True),
    "Monte Carlo control": po.MonteCarlo(),
    "Monte Carlo, exploring starts": po.MonteCarlo(exploring_starts=True),
    "Monte Carlo control, off-policy": po.MonteCarlo(behavior="random"),
}
PREDICTION = {
    "TD(0)": po.TD(n=1),
    "TD, n=4": po.TD(n=4),
    "Monte Carlo prediction": po.MonteCarlo(),
    "Monte Carlo prediction, off-policy": po.MonteCarlo(behavior="random"),
}


def rate(problem, method, repeats=4, **budget):
    seconds, run = best_of(lambda: po.learn(problem, method, seed=0, **budget), repeats)
    return run.steps / seconds, run


def taxi(steps=20_000_000):
    theirs = peer("jax_q_learning.py", steps).answer
    problem = po.problem("Taxi-v4", discount=0.99)
    ours, run = rate(problem, po.QLearning(step_size=0.1, epsilon=0.1), steps=steps)
    firsts = np.flatnonzero(gymnasium.make("Taxi-v4").unwrapped.initial_state_distrib).tolist()
    value = np.mean([max(run.q[state, action] for action in range(6)) for state in firsts])
    agree("Taxi", 0.01, playout=value, jax=theirs["value"], exact=6.3275)
    row("Q-learning on Taxi", ours, "JAX", theirs["rate"], "steps/s", 2)


def blackjack(episodes=100_000):
    theirs = peer("blackjack_loop.py", episodes).answer
    method = po.MonteCarlo(epsilon=0.1, step_size=po.PerVisit(1))
    for name in "Blackjack-v1", "blackjack":
        curve = po.learn(name, method, episodes=episodes, seed=0).curve
        agree(name, 0.03, playout=curve["return"].mean(), loop=theirs["return"])
        ours, _ = rate(name, method, episodes=10_000_000)
        row(f"Monte Carlo control on {name}", ours, "Gymnasium loop", theirs["rate"], "steps/s", 500)


def bare_rate(name, steps):
    """Stepping and resetting `gymnasium.make(name)` with ready random actions, and nothing else."""
    env = gymnasium.make(name)
    env.reset(seed=0)
    actions, began = (
        np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist(),
        time.perf_counter(),
    )
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return steps / (time.perf_counter() - began)


def environments(steps=40_000):
    """With epsilon 1, the learners' episodes are as long as the bare loop's."""
    for name, label, kind in [
        ("Taxi-v4", "Q-learning", po.QLearning),
        ("FrozenLake-v1", "Sarsa", po.Sarsa),
        ("Blackjack-v1", "Monte Carlo", po.MonteCarlo),
    ]:
        problem = po.problem(name, route="step")
        pairs = [
            (bare_rate(name, steps), rate(problem, kind(epsilon=1), 1, steps=steps)[0]) for _ in range(4)
        ]
        bare, ours = map(max, zip(*pairs))
        row(f"{label} on the real {name}", ours, "bare env.step", bare, "steps/s", 0.9)


def every_method(steps=10_000_000):
    print(f"{'Millions of steps a second':44}{'Taxi':>8}{'a model of 1,000,000 states':>30}")
    problems = po.problem("Taxi-v4", discount=0.99), Field()
    for name, method in (CONTROL | PREDICTION).items():

        def work(problem, steps, name=name, method=method):
            if name in CONTROL:
                return po.learn(problem, method, steps=steps, seed=0)
            return po.predict(problem, "random", method, steps=steps, seed=0)

        rates = []
        for problem in problems:
            work(problem, 100)
            rates.append(steps / best_of(lambda problem=problem: work(problem, steps), 1)[0] / 1e6)
        print(f"{name:44}{rates[0]:8.1f}{rates[1]:30.1f}", flush=True)


def tiny_runs(calls=1000):
    table = po.tabulate("random-walk")
    seconds, _ = best_of(
        lambda: [po.predict(table, "random", po.TD(), episodes=10, seed=i) for i in range(calls)]
    )
    print(f"{'A whole prediction of 10 episodes':44}{1000 * seconds / calls:8.2f} ms")


def main():
    with one_core():
        for part in taxi, blackjack, environments, every_method, tiny_runs:
            part()
