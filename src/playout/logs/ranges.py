"""The range of returns on which the interval rests: stated by the user, or else taken from the log."""

import math
from typing import NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.logs.sampling import Bounds
from playout.problems.log import Log

_UNBOUNDED = 1e150  # Finite, so that its product with 0 is 0.

Range = tuple[float, float]


class Premise(NamedTuple):
    bounds: Bounds
    provisos: list[str]
    """What had to be assumed beyond the stated ranges, each worded to follow "provided that"."""


def check_rewards(log: Log, span: Range | None) -> None:
    if span:
        message = f"the reward {{:g}} is outside reward_range {_text(span)}."
        log.refuse(_outside(log.reward, span), "reward", message, log.reward)


def stretch_of(log: Log, target: np.ndarray, behavior: np.ndarray, mean_weight: float) -> float:
    """How many times as long as the log's the target's episodes may be, as far as the log shows signs of it."""
    if log.has_limit:
        return 1.0
    if mean_weight < 0.75:  # The log accounts for few of them, and says nothing of the others' lengths.
        return math.inf
    # The mean weight of the last few steps is the target's chance of ending an episode over the log's.
    weights, ending = np.ones(log.n_episodes), 1.0
    for back in range(1, 5):
        has = log.lengths >= back
        rows = log.first[1:][has] - back
        weights[has] *= target[rows] / np.maximum(behavior[rows], 1e-30)
        if weights.mean() + weights.std() / math.sqrt(len(weights)) < 0.8:
            ending = min(ending, weights.mean())
    return 1 / ending


def premise(
    log: Log,
    returns: np.ndarray,
    discounts: np.ndarray,
    discount: float,
    reward_range: Range | None,
    return_range: Range | None,
    stretch: float,
) -> Premise:
    """Check the log against the stated ranges, and work out the bounds of an episode's return.

    The target's episodes may be `stretch` times as long as the log's.
    """
    provisos = []
    check_rewards(log, reward_range)
    if return_range and (outside := _outside(returns, return_range)).any():
        flags = np.zeros(len(log.reward), bool)
        flags[log.first[1:][outside] - 1] = True
        message = f"the episode that ends here returns {{:g}}, outside return_range {_text(return_range)}."
        log.refuse(flags, "reward", message, np.repeat(returns, log.lengths))
    if not reward_range and not return_range:
        low, high = float(log.reward.min()), float(log.reward.max())
        if low == high:  # A range with no width would make any policy's value certain.
            low, high = (min(low, 0), max(high, 0)) if low else (-1, 1)
        reward_range = low, high
        provisos.append(f"no reward lies outside {_text(reward_range)}")
        paid = np.count_nonzero(log.reward)
        if log.longest > 1 and 20 <= paid == np.count_nonzero(log.reward[log.first[1:] - 1]):
            return_range = reward_range
            provisos.append("none comes before an episode's last step")

    least, most = reward_range or (-_UNBOUNDED, _UNBOUNDED)
    if log.is_ragged:  # A step that does not happen pays 0.
        least, most = min(least, 0), max(most, 0)
    from_now = np.cumsum(discounts[::-1])[::-1]
    later, whole = np.r_[from_now[1:], 0.0], from_now[0]
    if stretch > 1 and not return_range:
        if discount < 1:
            beyond = (discount**log.longest - discount ** (stretch * log.longest)) / (1 - discount)
            later, whole = later + beyond, whole + beyond
        else:
            provisos.append(f"no episode runs past {log.longest:,} steps")
    low, high = return_range or (-np.inf, np.inf)
    low, high = max(low, least * whole), min(high, most * whole)
    if not 0 < high - low < _UNBOUNDED:
        raise PlayoutError(f"The ranges leave returns from {low:g} to {high:g}, which is no usable range.")
    return Premise(Bounds(float(least), float(most), float(low), float(high), later), provisos)


def _outside(values: np.ndarray, span: Range) -> np.ndarray:
    slack = 1e-7 * max(map(abs, span))  # Rounding, also that of numbers stored in 32 bits.
    return (values < span[0] - slack) | (values > span[1] + slack)


def _text(span: Range) -> str:
    return f"[{span[0]:.7g}, {span[1]:.7g}]"
