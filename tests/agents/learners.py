"""Agents as a researcher would write them, and problems for them."""

import heapq
import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

import playout as po


class Stock(po.Model):
    """Its actions have a mask, and its states are met one by one."""

    actions = (0, 1, 2, 3)
    discount = 0.9

    def start(self, rng):
        return 0

    def allowed(self, stock, order):
        return stock + order <= 5

    def step(self, stock, order, rng):
        sold = min(rng.integers(4), stock + order)
        left = stock + order - sold
        return left, 3.0 * sold - order - 0.5 * left - (2.0 if order else 0.0), rng.random() < 0.05


class Wander(po.Model):
    """It has enough states for the tables to grow several times."""

    actions = (-1, 1, 7)
    discount = 0.9

    def start(self, rng):
        return 0

    def allowed(self, place, move):
        return move != 7 or place % 2 == 0

    def step(self, place, move, rng):
        return (place + move + rng.integers(3)) % 700, float(place % 5), rng.random() < 0.01


@dataclass
class Q(po.Agent):
    step_size: float = 0.05
    epsilon: float = 0.3
    q = po.ByAction(0.0)
    visits = po.ByState(0)

    def act(self, state, allowed, rng):
        if rng.random() < self.epsilon:
            return rng.choice(allowed)
        return allowed[np.argmax(self.q[state, allowed])]

    def update(self, state, action, reward, next_state, done):
        self.visits[state] += 1
        future = 0.0 if done else self.q[next_state].max()
        self.q[state, action] += self.step_size * (reward + self.discount * future - self.q[state, action])


@dataclass
class DoubleQ(Q):
    first = po.ByAction(0.0)
    second = po.ByAction(0.0)

    def update(self, state, action, reward, next_state, done, rng):
        a, b = (self.first, self.second) if rng.random() < 0.5 else (self.second, self.first)
        best = np.argmax(np.where(np.isfinite(self.q[next_state]), a[next_state], -np.inf))
        target = reward if done else reward + self.discount * b[next_state, best]
        a[state, action] += self.step_size * (target - a[state, action])
        self.q[state, action] = (a[state, action] + b[state, action]) / 2


@dataclass
class ExpectedSarsa(po.Agent):
    """Its epsilon is a property of a count."""

    q = po.ByAction(0)
    steps = 0

    @property
    def epsilon(self):
        return 1 / (1 + self.steps / 5000)

    def act(self, state, allowed, rng):
        values = self.q[state][allowed]
        return rng.choice(allowed if rng.random() < self.epsilon else allowed[values == np.max(values)])

    def update(self, state, action, reward, next_state, done):
        self.steps += 1
        row = self.q[next_state]
        row = row[row > -np.inf]
        expected = (1 - self.epsilon) * row.max() + self.epsilon * row.mean()
        self.q[state, action] += 0.02 * (
            reward + self.discount * expected * (not done) - self.q[state, action]
        )


@dataclass
class UCB(po.Agent):
    q = po.ByAction(0.0)
    n = po.ByAction(0)

    def act(self, state, allowed):
        n = self.n[state, allowed]
        if (n == 0).any():
            return allowed[np.argmin(n)]
        return allowed[(self.q[state, allowed] + 10 * np.sqrt(np.log(n.sum()) / n)).argmax()]

    def update(self, state, action, reward, next_state, done):
        self.n[state, action] += 1
        target = reward + (0 if done else self.discount * max(self.q[next_state]))
        self.q[state, action] += (target - self.q[state, action]) / self.n[state, action] ** 0.6


class Reinforce(po.Agent):
    """It is no dataclass, keeps its episode in arrays, and calls its preferences q to have them masked."""

    q = po.ByAction(0.0)
    baseline = po.ByState(0.0)

    def __init__(self, step_size=0.002):
        self.step_size = step_size
        self.states = np.zeros(1000, int)
        self.actions = np.zeros(1000, int)
        self.rewards = np.zeros(1000)

    def softmax(self, state):
        weights = np.exp(self.q[state] - self.q[state].max())
        return weights / weights.sum()

    def begin(self):
        self.t = 0

    def act(self, state, allowed, rng):
        return rng.choice(allowed, p=self.softmax(state)[allowed])

    def update(self, state, action, reward, next_state, done):
        self.states[self.t], self.actions[self.t], self.rewards[self.t] = state, action, reward
        self.t += 1
        total = 0.0
        for t in reversed(range(self.t if done else 0)):
            s = self.states[t]
            total = self.rewards[t] + self.discount * total
            advantage = total - self.baseline[s]
            self.baseline[s] += 0.01 * advantage
            self.q[s] -= self.step_size * advantage * self.softmax(s)
            self.q[s, self.actions[t]] += self.step_size * advantage


@dataclass
class RLearning(Q):
    """Its gain is an int until the first time that it changes, which is after it has been compiled."""

    gain = 0
    steps: int = field(default=0, init=False)

    def update(self, state, action, reward, next_state, done):
        self.steps += 1
        error = reward - self.gain + self.q[next_state].max() - self.q[state, action]
        self.q[state, action] += self.step_size * error
        if self.steps > 100:
            self.gain += 0.001 * error


@dataclass
class Target(Q):
    """It replaces whole tables, and declares one from an option."""

    initial: float = 1.0

    def __post_init__(self):
        self.frozen = po.ByState(self.initial)
        self.steps = 0

    def update(self, state, action, reward, next_state, done):
        self.steps += 1
        target = reward + (0.0 if done else self.discount * self.frozen[next_state])
        self.q[state, action] += self.step_size * (target - self.q[state, action])
        if self.steps % 50 == 0:
            self.frozen = self.q.max(axis=1)


@dataclass
class NStep(Q):
    """It keeps its last steps in a list."""

    n: int = 3

    def begin(self):
        self.steps = []

    def update(self, state, action, reward, next_state, done):
        self.steps.append((state, action, reward))
        while self.steps and (done or len(self.steps) >= self.n):
            total = 0.0 if done else self.q[next_state].max()
            for _, _, r in reversed(self.steps):
                total = r + self.discount * total
            s, a, _ = self.steps.pop(0)
            self.q[s, a] += self.step_size * (total - self.q[s, a])


@dataclass
class Replay(Q):
    """It keeps old steps in one list, and the states that it has met in another."""

    memory: list = field(default_factory=list)

    def __post_init__(self):
        self.met = []

    def update(self, state, action, reward, next_state, done, rng):
        if state not in self.met:
            self.met += [state]
        self.memory.append((state, action, reward, next_state, done))
        if len(self.memory) > 200:
            self.memory = self.memory[100:]
        super().update(*self.memory[rng.integers(len(self.memory))])


@dataclass
class Sweeping(Q):
    """Prioritized sweeping, on a heap, dicts and a deque."""

    def __post_init__(self):
        self.model = {}
        self.leading_to = {}
        self.queue = []
        self.recent = deque(maxlen=3)

    def error(self, s, a):
        r, after, done = self.model[s, a]
        return r + (0.0 if done else self.discount * self.q[after].max()) - self.q[s, a]

    def update(self, state, action, reward, next_state, done):
        self.recent.append(reward)
        self.model[state, action] = reward, next_state, done
        self.leading_to.setdefault(next_state, set()).add((state, action))
        heapq.heappush(self.queue, (-math.inf, state, action))
        for _ in range(5):
            if self.queue:
                _, s, a = heapq.heappop(self.queue)
                self.q[s, a] += self.error(s, a)
                for pair in sorted(self.leading_to.get(s, ())):
                    if (size := abs(self.error(*pair))) > 1e-6:
                        heapq.heappush(self.queue, (-size, *pair))


@dataclass
class Overflowing(Q):
    """Now and then each method changes the agent and then needs an int of more than 64 bits."""

    calls = 0
    trace = po.ByAction(0.5)
    log: list = field(default_factory=list)

    def count(self, rng):
        self.calls += 1
        self.trace *= 0.999
        self.log.append(self.calls)
        self.visits[rng.integers(len(self.visits))] += 1
        if rng.random() < 0.001:
            self.calls += (self.calls * 2**62) % 7

    def begin(self, rng):
        for _ in range(50):
            self.count(rng)

    def act(self, state, allowed, rng):
        self.count(rng)
        return super().act(state, allowed, rng)

    def update(self, state, action, reward, next_state, done, rng):
        super().update(state, action, reward, next_state, done)
        self.count(rng)
