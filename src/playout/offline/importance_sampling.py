"""The four importance-sampling estimates of a policy's value (Sutton & Barto, sections 5.5 and 5.9).

A product of many ratios can leave the range of a float, so weights are kept as `stats.importance.Weight` pairs.
"""

from typing import NamedTuple

import numpy as np

from playout.runtime.jit import inlined, routine
from playout.stats.importance import ONE, ZERO, as_float, plus, share, times_ratio


class Trajectories(NamedTuple):
    """A log's episodes, with a row for each step."""

    first: np.ndarray
    """Each episode's first row, and then the number of rows."""
    reward: np.ndarray
    target: np.ndarray
    """The target policy's probability of each row's action."""
    behavior: np.ndarray
    """The behavior policy's probability of each row's action."""
    discounts: np.ndarray
    """The discount to the power t, for each step t of the longest episode."""


class WeightedReturns(NamedTuple):
    """Each episode's return, its importance weight, and that weight's fraction of the total."""

    returns: np.ndarray
    weights: np.ndarray
    normalized_weights: np.ndarray


@inlined
def rows_of(first: np.ndarray, episode: int) -> range:
    """An episode's rows. They are unsigned, which spares each look-up the test for a negative index."""
    return range(np.uint64(first[episode]), np.uint64(first[episode + 1]))


@routine
def weighted_returns(log: Trajectories) -> WeightedReturns:
    """An episode's weight is the product of its steps' ratios (equation 5.3)."""
    n = len(log.first) - 1
    returns, weights, exponents = np.empty(n), np.empty(n), np.empty(n)
    total_weight = ZERO
    for episode in range(n):
        weight = ONE
        episode_return = 0.0
        for t, row in enumerate(rows_of(log.first, episode)):
            weight = times_ratio(weight, log.target[row], log.behavior[row])
            episode_return += log.discounts[t] * log.reward[row]
        returns[episode] = episode_return
        weights[episode], exponents[episode] = weight
        total_weight = plus(total_weight, weight)

    normalized = exponents  # Each is overwritten once it has been read.
    for episode in range(n):
        weight = weights[episode], exponents[episode]
        weights[episode] = as_float(weight)
        normalized[episode] = share(weight, total_weight)
    return WeightedReturns(returns, weights, normalized)


@routine
def ordinary(episodes: WeightedReturns) -> float:
    """The mean of weight times return (equation 5.5)."""
    n = len(episodes.returns)
    estimate = 0.0
    for i in range(n):
        estimate += episodes.weights[i] * (1 / n) * episodes.returns[i]
    return estimate


@routine
def weighted(episodes: WeightedReturns) -> float:
    """The weighted mean of the returns (equation 5.6)."""
    estimate = 0.0
    for i in range(len(episodes.returns)):
        estimate += episodes.normalized_weights[i] * episodes.returns[i]
    return estimate


@routine
def per_decision(log: Trajectories) -> tuple[float, float]:
    """The ordinary and the weighted per-decision estimates, which share one pass over the log.

    Each reward counts with the product of the ratios up to its own step (equation 5.15). The weighted estimate
    sums each step's weighted mean reward (Thomas 2015), where an ended episode keeps its weight and earns nothing.
    """
    n = len(log.first) - 1
    longest = len(log.discounts)
    mean_reward = np.zeros(longest)
    reaching = np.zeros((longest, 2))  # The total weight of the episodes that reach each step.
    ending = np.zeros((longest, 2))  # The total weight of those that end with it.
    ordinary_estimate = 0.0
    for episode in range(n):
        weight = ONE
        t = 0
        for t, row in enumerate(rows_of(log.first, episode)):
            weight = times_ratio(weight, log.target[row], log.behavior[row])
            ordinary_estimate += as_float(weight) * (1 / n) * log.discounts[t] * log.reward[row]
            total = plus((reaching[t, 0], reaching[t, 1]), weight)
            reaching[t, 0], reaching[t, 1] = total
            mean_reward[t] += share(weight, total) * (log.reward[row] - mean_reward[t])
        ending[t, 0], ending[t, 1] = plus((ending[t, 0], ending[t, 1]), weight)

    weighted_estimate = 0.0
    ended = ZERO
    for t in range(longest):
        ongoing = reaching[t, 0], reaching[t, 1]
        weighted_estimate += log.discounts[t] * mean_reward[t] * share(ongoing, plus(ongoing, ended))
        ended = plus(ended, (ending[t, 0], ending[t, 1]))
    return ordinary_estimate, weighted_estimate
