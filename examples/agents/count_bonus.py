"""Exploring by a bonus for actions that have seldom been tried (Sutton & Barto, equation 2.10), in every state.

On the 10-armed testbed, which has one state, it gives figure 2.4.
"""

import math
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np

import playout as po


@dataclass
class CountBonus(po.Agent):
    bonus: float = 2.0
    epsilon: float = 0.0
    q = po.ByAction(0.0)
    tries = po.ByAction(0)
    visits = po.ByState(0)

    def act(self, state, allowed, rng):
        if rng.random() < self.epsilon:
            return rng.choice(allowed)
        return max(allowed, key=lambda action: self.upper_bound(state, action))

    def upper_bound(self, state, action):
        tries = self.tries[state, action]
        if tries == 0:
            return math.inf if self.bonus else 0.0
        return self.q[state, action] + self.bonus * math.sqrt(math.log(self.visits[state] + 1) / tries)

    def update(self, state, action, reward, next_state, done):
        self.visits[state] += 1
        self.tries[state, action] += 1
        target = reward + (0.0 if done else self.discount * self.q[next_state].max())
        self.q[state, action] += (target - self.q[state, action]) / self.tries[state, action]


@dataclass
class Bandit(po.Model):
    means: np.ndarray

    actions = range(10)

    def start(self, rng):
        return 0

    def step(self, state, arm, rng):
        return 0, rng.normal(self.means[arm], 1.0), True


def main(runs=2000):
    bandits = [po.prepare(Bandit(means)) for means in np.random.default_rng(0).normal(size=(runs, 10))]
    figure, axes = plt.subplots(layout="constrained")
    rewards = {}
    for name, agent in ("UCB, c = 2", CountBonus(2.0)), ("epsilon-greedy, 0.1", CountBonus(0.0, 0.1)):
        curves = [po.learn(b, agent, steps=1000, seed=seed).curve["return"] for seed, b in enumerate(bandits)]
        rewards[name] = np.mean(curves, axis=0)
        axes.plot(range(1, 1001), rewards[name], label=name)
    axes.set(xlabel="Steps", ylabel="Average reward")
    axes.legend()
    return figure, rewards


if __name__ == "__main__":
    main()
    plt.show()
