"""Dyna-Q in the maze of Sutton & Barto's figure 8.2: the more it plans, the fewer episodes it needs."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np

import playout as po


@dataclass
class DynaQ(po.Agent):
    planning_steps: int = 5
    step_size: float = 0.1
    epsilon: float = 0.1
    q = po.ByAction(0.0)
    last_reward = po.ByAction(0.0)
    last_successor = po.ByAction(-1)  # Until the action is tried.
    last_done = po.ByAction(False)

    def act(self, state, allowed, rng):
        if rng.random() < self.epsilon:
            return rng.choice(allowed)
        values = self.q[state, allowed]
        return rng.choice(allowed[values == values.max()])

    def update(self, state, action, reward, next_state, done, rng):
        self.back_up(state, action, reward, next_state, done)
        self.last_reward[state, action] = reward
        self.last_successor[state, action] = next_state
        self.last_done[state, action] = done
        for _ in range(self.planning_steps):
            s, a = rng.integers(len(self.q)), rng.integers(self.q.shape[1])
            while self.last_successor[s, a] < 0:
                s, a = rng.integers(len(self.q)), rng.integers(self.q.shape[1])
            self.back_up(s, a, self.last_reward[s, a], self.last_successor[s, a], self.last_done[s, a])

    def back_up(self, state, action, reward, next_state, done):
        future = 0.0 if done else self.q[next_state].max()
        self.q[state, action] += self.step_size * (reward + self.discount * future - self.q[state, action])


class Maze(po.Model):
    actions = ((-1, 0), (0, 1), (1, 0), (0, -1))
    discount = 0.95
    walls = ((1, 2), (2, 2), (3, 2), (4, 5), (0, 7), (1, 7), (2, 7))

    def start(self, rng):
        return 2, 0

    def step(self, cell, move, rng):
        after = min(max(cell[0] + move[0], 0), 5), min(max(cell[1] + move[1], 0), 8)
        is_goal = after == (0, 8)
        return cell if after in self.walls else after, float(is_goal), is_goal


def main(runs=30):
    maze = po.prepare(po.problem(Maze(), time_limit=100_000))
    figure, axes = plt.subplots(layout="constrained")
    lengths = {}
    for n in 0, 5, 50:
        curves = [po.learn(maze, DynaQ(n), episodes=50, seed=seed).curve["length"] for seed in range(runs)]
        lengths[n] = np.mean(curves, axis=0)
        axes.plot(range(2, 51), lengths[n][1:], label=f"{n} planning steps")
    axes.set(xlabel="Episodes", ylabel="Steps per episode")
    axes.legend()
    return figure, lengths


if __name__ == "__main__":
    main()
    plt.show()
