"""Q-learning written as a `po.Agent`, beside the built-in method and beside the same code in a Gymnasium loop."""

import time
from dataclasses import dataclass

import gymnasium
import numpy as np

import playout as po
from benchmarks.harness import agree, one_core, row
from benchmarks.tabular import Field


@dataclass
class Textbook(po.Agent):
    step_size: float = 0.1
    epsilon: float = 0.1
    q = po.ByAction(0.0)

    def act(self, state, allowed, rng):
        if rng.random() < self.epsilon:
            return rng.choice(allowed)
        return allowed[np.argmax(self.q[state, allowed])]

    def update(self, state, action, reward, next_state, done):
        future = 0.0 if done else self.q[next_state].max()
        self.q[state, action] += self.step_size * (reward + self.discount * future - self.q[state, action])


class RandomTies(Textbook):
    def act(self, state, allowed, rng):
        if rng.random() < self.epsilon:
            return rng.choice(allowed)
        values = self.q[state, allowed]
        return rng.choice(allowed[values == values.max()])


def rates(problem, methods, steps, repeats=5):
    """Each method's steps in a second of CPU time, at its best. They take turns, so that they meet the same load."""
    best = [0.0] * len(methods)
    for _ in range(repeats):
        for i, method in enumerate(methods):
            began = time.process_time()
            po.learn(problem, method, steps=steps, seed=0)
            best[i] = max(best[i], steps / (time.process_time() - began))
    return best


def gymnasium_rate(steps=100_000):
    env = gymnasium.make("Taxi-v4")
    agent = Textbook()
    agent.q = np.zeros((500, 6))
    agent.discount = 0.99
    allowed = np.arange(6)
    rng = np.random.default_rng(0)
    state, _ = env.reset(seed=0)
    began = time.process_time()
    for _ in range(steps):
        action = agent.act(state, allowed, rng)
        next_state, reward, terminated, truncated, _ = env.step(action)
        agent.update(state, action, reward, next_state, terminated)
        state = env.reset()[0] if terminated or truncated else next_state
    return steps / (time.process_time() - began)


def main(steps=10_000_000):
    taxi = po.problem("Taxi-v4", discount=0.99)
    built_in = po.QLearning(step_size=0.1, epsilon=0.1)
    runs = (po.learn(taxi, method, steps=steps, seed=0) for method in (Textbook(), built_in))
    ours, theirs = (po.evaluate(taxi, run.policy, exact=True).mean for run in runs)
    agree("Taxi", 0.01, agent=ours, built_in=theirs, exact=6.3275)
    with one_core():
        for name, problem in ("Taxi", taxi), ("blackjack", "blackjack"), ("1,000,000 states", Field()):
            plain, ties, theirs = rates(problem, [Textbook(), RandomTies(), built_in], steps)
            row(f"An agent on {name}", plain, "po.QLearning", theirs, "steps/s", 0.7)
            row("  with ties broken at random", ties, "po.QLearning", theirs, "steps/s", None)
            if problem is taxi:
                row("An agent on Taxi", plain, "Gymnasium loop", gymnasium_rate(), "steps/s", 100)
