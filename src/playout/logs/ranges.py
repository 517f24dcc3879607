"""The range of returns on which the interval rests: stated by the user, or else taken from the log."""

from typing import Any, NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.logs.sampling import Bounds
from playout.options import real
from playout.problems.log import Log

_UNBOUNDED = 1e150  # Finite, so that its product with 0 is 0.

Range = tuple[float, float]


class Premise(NamedTuple):
    bounds: Bounds
    provisos: list[str]
    """What had to be assumed beyond the stated ranges, each worded to follow "provided that"."""


def checked_range(name: str, given: Any) -> Range | None:
    if given is None:
        return None
    try:
        low, high = given
    except (TypeError, ValueError):
        raise PlayoutError(f"{name} must be two numbers, (lowest, highest), not {given!r}.") from None
    if not real(f"The low end of {name}", low) < real(f"The high end of {name}", high):
        raise PlayoutError(
            f"{name} must be (lowest, highest), with the first below the second, not {given!r}."
        )
    return float(low), float(high)


def check_rewards(log: Log, span: Range | None) -> None:
    if span:
        message = f"the reward {{:g}} is outside reward_range {_text(span)}."
        log.refuse(_outside(log.reward, span), "reward", message, log.reward)


def premise(
    log: Log,
    returns: np.ndarray,
    discounts: np.ndarray,
    discount: float,
    reward_range: Range | None,
    return_range: Range | None,
    mean_weight: float,
) -> Premise:
    """Check the log against the stated ranges, and work out the bounds of an episode's return."""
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
    # If the log's episodes account for few of the target's, those that are missing may well be longer.
    if log.is_ragged and not log.has_limit and not return_range and mean_weight < 0.75:
        if discount < 1:
            later, whole = discounts * discount / (1 - discount), 1 / (1 - discount)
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
