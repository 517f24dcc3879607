"""Sarsa(lambda) with accumulating traces (Sutton & Barto, section 12.7).

With one action it is TD(lambda), so on the 19-state random walk it gives the left of figure 12.6.
"""

from dataclasses import dataclass

import numpy as np

import playout as po


@dataclass
class SarsaLambda(po.Agent):
    trace_decay: float = 0.9
    step_size: float = 0.1
    epsilon: float = 0.1
    q = po.ByAction(0.0)
    trace = po.ByAction(0.0)

    def begin(self):
        self.trace[:] = 0.0
        self.next_action = None

    def act(self, state, allowed, rng):
        return self.choose(state, rng) if self.next_action is None else self.next_action

    def choose(self, state, rng):
        values = self.q[state]
        candidates = values > -np.inf if rng.random() < self.epsilon else values == values.max()
        return rng.choice(np.flatnonzero(candidates))

    def update(self, state, action, reward, next_state, done, rng):
        error = reward - self.q[state, action]
        if not done:
            self.next_action = self.choose(next_state, rng)
            error += self.discount * self.q[next_state, self.next_action]
        self.trace[state, action] += 1.0
        self.q += self.step_size * error * self.trace
        self.trace *= self.discount * self.trace_decay


def mean_error(agent, runs):
    """The root mean square error over the 19 states, averaged over the ends of the first 10 episodes."""
    walk = po.prepare("random-walk-19")
    truth = np.arange(-9, 10) / 10
    errors = []
    for seed in range(runs):
        for episodes in range(1, 11):
            q = po.learn(walk, agent, episodes=episodes, seed=seed).agent.q
            errors.append(np.sqrt(np.mean(([q[state, 0] for state in range(1, 20)] - truth) ** 2)))
    return np.mean(errors)


def main(runs=100):
    errors = {}
    for trace_decay, step_size in (0.0, 0.8), (0.4, 0.6), (0.8, 0.3), (0.95, 0.1):
        errors[trace_decay] = mean_error(SarsaLambda(trace_decay, step_size), runs)
        print(f"lambda {trace_decay:4}, step size {step_size}: error {errors[trace_decay]:.3f}")
    return errors


if __name__ == "__main__":
    main()
