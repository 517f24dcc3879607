"""Confidence intervals for the target's value, and for its difference from the logging policy's.

Before an episode its return lies between a floor and a ceiling, which close in with each reward and meet at the
return. The importance-weighted rise of the floor bounds the value from below, and the fall of the ceiling bounds
it from above, each by empirical likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from playout.offline.importance_sampling import Trajectories, rows_of
from playout.offline.ranges import Bounds
from playout.offline.support import Support
from playout.runtime.jit import routine
from playout.stats.empirical_likelihood import EmpiricalLikelihood
from playout.stats.importance import ONE, as_float, times_ratio
from playout.stats.intervals import t_quantile

MAX_WEIGHT = 1e50
"""The intervals count a heavier weight as this. By then its episode outweighs any log."""


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def confidence_intervals(
    log: Trajectories,
    returns: np.ndarray,
    bounds: Bounds,
    support: Support | None,
    confidence: float,
    is_estimated: bool,
) -> tuple[Interval, Interval]:
    """The value and the paired difference. `is_estimated` says that the logging probabilities were counted."""
    rises, falls = _rises_and_falls(log, bounds)
    weights = rises + falls
    n = len(weights)
    width = bounds.high - bounds.low
    logged = np.clip((returns - bounds.low) / width, 0, 1)
    logged_mean = float(logged.mean())
    critical = max(t_quantile(confidence, n), 1e-6)
    heaviest = max(_weight_limit(None if is_estimated else support, bounds), weights.max(), 1.0)

    # Each end is worked out with one more episode, the worst for it, to cover outcomes too rare to be seen.
    # A limit on the weights bounds how much of the target's behaviour the log can have missed, but the extra
    # episode must then have that weight. That pays only if it is small beside the weights' sampling error.
    noise = weights.std() * math.sqrt(n)
    if heaviest < 0.7 * noise:
        unpaired = EmpiricalLikelihood(np.append(weights, heaviest), 1.01 * heaviest)
        value_critical = critical
    else:
        unpaired = EmpiricalLikelihood(np.append(weights, 1.0))
        spare = min(1 - confidence, confidence / 2) * _one_sidedness(rises, falls)
        value_critical = max(t_quantile(confidence - spare, n), 1e-6)
    low, high = unpaired.lower(rises, value_critical), 1 - unpaired.lower(falls, value_critical)

    # With no limit the difference needs no extra episode, so a limit has to be lower still to pay.
    paired = unpaired if heaviest < 0.25 * noise else EmpiricalLikelihood(weights)
    worst = paired.lower(rises + (1 - logged), critical) - 1
    best = 1 - paired.lower(falls + logged, critical)
    if is_estimated:
        # Counted probabilities describe the choices that the logging policy happened to make. How much better
        # or worse those were than its usual ones does not cancel in the pairs.
        margin = critical * float(logged.std()) / math.sqrt(n)
        worst, best = max(worst - margin, -1), min(best + margin, 1)

    mean = float(rises.sum() / weights.sum()) if weights.any() else logged_mean
    mean = min(max(mean, logged_mean + worst), logged_mean + best)
    mean = min(max(mean, low), high)
    value = (bounds.low + width * end for end in (mean, min(low, mean), max(high, mean)))
    difference = (
        width * end
        for end in (mean - logged_mean, min(worst, mean - logged_mean), max(best, mean - logged_mean))
    )
    return Interval(*map(float, value)), Interval(*map(float, difference))


@routine
def _rises_and_falls(log: Trajectories, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """For each episode, the weighted rise of the floor under its return, and the fall of the ceiling.

    Each move counts with the weight of its own step, as a fraction of the whole range. So neither sum is ever
    negative, the first has the target's scaled value as its mean, and their total has mean 1.
    """
    n = len(log.first) - 1
    scale = 1 / (bounds.high - bounds.low)
    rises, falls = np.empty(n), np.empty(n)
    for episode in range(n):
        length = log.first[episode + 1] - log.first[episode]
        weight = ONE
        return_so_far = rise = fall = 0.0
        floor, ceiling = bounds.low, bounds.high
        for t, row in enumerate(rows_of(log.first, episode)):
            weight = times_ratio(weight, log.target[row], log.behavior[row])
            return_so_far += log.discounts[t] * log.reward[row]
            later = bounds.later[t] if t + 1 < length else 0.0
            new_floor = max(floor, return_so_far + bounds.least_reward * later)
            new_ceiling = min(ceiling, return_so_far + bounds.most_reward * later)
            capped_weight = min(as_float(weight), MAX_WEIGHT)
            rise += capped_weight * (new_floor - floor)
            fall += capped_weight * (ceiling - new_ceiling)
            floor, ceiling = new_floor, new_ceiling
        rises[episode] = rise * scale
        falls[episode] = fall * scale
    return rises, falls


def _one_sidedness(rises: np.ndarray, falls: np.ndarray) -> float:
    """How much of the other end's share of the error rate each end may use.

    Where noise in the weights moves rises and falls together, it cannot put the truth beyond both ends of the
    interval, whatever was missed (as in Imbens and Manski, 2004). In the normal limit, each end may then take
    the whole rate if the two have a correlation of 0 or more, and 0.67 of it at -0.5. This stays below that.
    """
    spread = rises.std() * falls.std()
    if not spread > 0:
        return 0.0
    correlation = np.mean((rises - rises.mean()) * (falls - falls.mean())) / spread
    return float(0.8 * np.clip(1 + 1.5 * correlation, 0, 1))


def _weight_limit(support: Support | None, bounds: Bounds) -> float:
    """The most that an episode's rise and fall can total, if the log shows both policies in full."""
    if support is None or support.behavior is None:
        return math.inf
    ratio = max(float((support.target / np.maximum(support.behavior, 1e-100)).max()), 1.0)
    steps = len(bounds.later)
    if steps * math.log(ratio) > 50:
        return math.inf
    width = bounds.high - bounds.low
    open_after = np.minimum(width, (bounds.most_reward - bounds.least_reward) * bounds.later)
    closed = -np.diff(np.r_[width, open_after[:-1], 0]) / width
    limit = float(closed @ ratio ** np.arange(1, steps + 1))
    # Untried actions have no known ratio. Allow for four times as much weight as can have gone to them.
    return limit + 4 * ratio ** (steps - 1) * float(support.untried @ support.visits())
