"""The intervals for the target's value, and for its difference from the logging policy's."""

import math
from typing import NamedTuple

import numpy as np

from playout.offline.importance_sampling import Bounds
from playout.offline.support import Support
from playout.stats.empirical_likelihood import Likelihood
from playout.stats.intervals import t_quantile


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def intervals(
    rises: np.ndarray,
    falls: np.ndarray,
    returns: np.ndarray,
    bounds: Bounds,
    heaviest: float,
    confidence: float,
    is_estimated: bool,
) -> tuple[Interval, Interval]:
    """The value and the paired difference, from `narrowings` and a limit on any episode's total of the two."""
    n, width, weights = len(rises), bounds.high - bounds.low, rises + falls
    logged = np.clip((returns - bounds.low) / width, 0, 1)
    own = float(logged.mean())
    critical = max(t_quantile(confidence, n), 1e-6)
    heaviest = max(heaviest, weights.max(), 1.0)
    # Each end is worked out with one more episode, the worst for it, to cover outcomes too rare to be seen.
    # A limit on the weights bounds how much of the target's behaviour the log can have missed, but the extra
    # episode must then have that weight. That pays only if it is small beside the weights' sampling error.
    noise = weights.std() * math.sqrt(n)
    if heaviest < 0.7 * noise:
        plain, own_critical = Likelihood(np.append(weights, heaviest), 1.01 * heaviest), critical
    else:
        plain = Likelihood(np.append(weights, 1.0))
        spare = min(1 - confidence, confidence / 2) * _one_sidedness(rises, falls)
        own_critical = max(t_quantile(confidence - spare, n), 1e-6)
    # With no limit the difference needs no extra episode, so a limit has to be lower still to pay.
    paired = plain if heaviest < 0.25 * noise else Likelihood(weights)
    low, high = plain.lower(rises, own_critical), 1 - plain.lower(falls, own_critical)
    worst = paired.lower(rises + (1 - logged), critical) - 1
    best = 1 - paired.lower(falls + logged, critical)
    if is_estimated:
        # Counted probabilities describe the choices that the logging policy happened to make. How much better
        # or worse those were than its usual ones does not cancel in the pairs.
        luck = critical * float(logged.std()) / math.sqrt(n)
        worst, best = max(worst - luck, -1), min(best + luck, 1)

    mean = float(rises.sum() / weights.sum()) if weights.any() else own
    mean = min(max(min(max(mean, own + worst), own + best), low), high)
    value = (bounds.low + width * end for end in (mean, min(low, mean), max(high, mean)))
    difference = (width * end for end in (mean - own, min(worst, mean - own), max(best, mean - own)))
    return Interval(*map(float, value)), Interval(*map(float, difference))


def _one_sidedness(rises: np.ndarray, falls: np.ndarray) -> float:
    """How much of the other end's share of the error rate each end may use.

    Where luck in the weights moves rises and falls together, it cannot put the truth beyond both ends of the
    interval, whatever was missed (as in Imbens and Manski, 2004). In the normal limit, each end may then take
    the whole rate if the two have a correlation of 0 or more, and 0.67 of it at -0.5. This stays below that.
    """
    spread = rises.std() * falls.std()
    if not spread > 0:
        return 0.0
    correlation = np.mean((rises - rises.mean()) * (falls - falls.mean())) / spread
    return float(0.8 * np.clip(1 + 1.5 * correlation, 0, 1))


def weight_limit(support: Support | None, bounds: Bounds) -> float:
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
