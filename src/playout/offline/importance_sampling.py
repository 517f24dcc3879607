"""Importance sampling over a log's episodes (Sutton & Barto, sections 5.5 and 5.9)."""

from typing import NamedTuple

import numpy as np

from playout.runtime.jit import inlined, routine
from playout.stats.importance import ONE, ZERO, as_float, plus, share, times_ratio

HEAVIEST = 1e50
"""The interval counts a heavier weight as this. By then its episode outweighs any log."""


class Bounds(NamedTuple):
    """What is taken as known about an episode that has not been played out."""

    least_reward: float
    most_reward: float
    low: float
    """The least possible return."""
    high: float
    later: np.ndarray
    """For each step, the sum of the discounts of the steps that may follow it."""


@inlined
def rows_of(first: np.ndarray, episode: int) -> range:
    """An episode's rows. They are unsigned, which spares each look-up the test for a negative index."""
    return range(np.uint64(first[episode]), np.uint64(first[episode + 1]))


@routine
def least_ratio(target: np.ndarray, behavior: np.ndarray) -> float:
    least = 1.0
    for row in range(len(target)):
        least = min(least, target[row] / behavior[row])
    return least


@routine
def weigh(
    first: np.ndarray, reward: np.ndarray, target: np.ndarray, behavior: np.ndarray, discounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each episode's return, weight and share of all weight, and the four importance-sampling estimates.

    They are the ordinary, weighted, per-decision and weighted per-decision ones. In the last, an episode
    that has ended keeps its weight and earns nothing.
    """
    n, longest = len(first) - 1, len(discounts)
    returns, weights, shares = np.empty(n), np.empty(n), np.empty(n)
    running, ended, mean_reward = np.zeros((longest, 2)), np.zeros((longest, 2)), np.zeros(longest)
    total, ordinary, per_decision = ZERO, 0.0, 0.0
    for episode in range(n):
        weight, gain, t = ONE, 0.0, 0
        for t, row in enumerate(rows_of(first, episode)):
            weight = times_ratio(weight, target[row], behavior[row])
            gain += discounts[t] * reward[row]
            per_decision += as_float(weight) * (1 / n) * discounts[t] * reward[row]
            running[t, 0], running[t, 1] = so_far = plus((running[t, 0], running[t, 1]), weight)
            mean_reward[t] += share(weight, so_far) * (reward[row] - mean_reward[t])
        ended[t, 0], ended[t, 1] = plus((ended[t, 0], ended[t, 1]), weight)
        total = plus(total, weight)
        ordinary += as_float(weight) * (1 / n) * gain
        returns[episode], (weights[episode], shares[episode]) = gain, weight

    weighted = 0.0
    for episode in range(n):
        weight = weights[episode], shares[episode]
        weights[episode], shares[episode] = as_float(weight), share(weight, total)
        weighted += shares[episode] * returns[episode]

    over, weighted_per_decision = ZERO, 0.0
    for t in range(longest):
        alive = running[t, 0], running[t, 1]
        weighted_per_decision += discounts[t] * mean_reward[t] * share(alive, plus(alive, over))
        over = plus(over, (ended[t, 0], ended[t, 1]))
    return returns, weights, shares, np.array([ordinary, weighted, per_decision, weighted_per_decision])


@routine
def narrowings(
    first: np.ndarray,
    reward: np.ndarray,
    target: np.ndarray,
    behavior: np.ndarray,
    discounts: np.ndarray,
    bounds: Bounds,
) -> tuple[np.ndarray, np.ndarray]:
    """For each episode, the weighted rise of the floor under its return, and the fall of the ceiling.

    Floor and ceiling start at `bounds.low` and `bounds.high`, close in with each reward, and meet at the
    return. Each move counts with the weight of its own step, as a share of the whole range. So neither sum
    is ever negative, the first has the target's scaled value as its mean, and their total has mean 1.
    """
    n, scale = len(first) - 1, 1 / (bounds.high - bounds.low)
    rises, falls = np.empty(n), np.empty(n)
    for episode in range(n):
        weight, gain, rise, fall = ONE, 0.0, 0.0, 0.0
        floor, ceiling = bounds.low, bounds.high
        for t, row in enumerate(rows_of(first, episode)):
            weight = times_ratio(weight, target[row], behavior[row])
            gain += discounts[t] * reward[row]
            later = bounds.later[t] if t + 1 < first[episode + 1] - first[episode] else 0.0
            new_floor = max(floor, gain + bounds.least_reward * later)
            new_ceiling = min(ceiling, gain + bounds.most_reward * later)
            rise += min(as_float(weight), HEAVIEST) * (new_floor - floor)
            fall += min(as_float(weight), HEAVIEST) * (ceiling - new_ceiling)
            floor, ceiling = new_floor, new_ceiling
        rises[episode], falls[episode] = rise * scale, fall * scale
    return rises, falls
