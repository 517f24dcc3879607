"""The range of returns on which the interval rests: stated by the user, or else taken from the log."""

import math
from typing import NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.offline.importance_sampling import Bounds, least_ratio
from playout.problems.log import Log

_UNBOUNDED = 1e150  # Finite, so that its product with 0 is 0.
_NO_LONGER = "no episode runs past"

Range = tuple[float, float]


class Premise(NamedTuple):
    bounds: Bounds
    provisos: list[str]
    """What had to be assumed beyond the stated ranges, each worded to follow "provided that"."""
    remarks: list[str]

    def behind(self, better: bool) -> list[str]:
        """The provisos of one verdict: more steps cannot undo "better" if none costs, or "worse" if none pays."""
        is_safe = self.bounds.least_reward >= 0 if better else self.bounds.most_reward <= 0
        return [proviso for proviso in self.provisos if not (is_safe and proviso.startswith(_NO_LONGER))]


def check_rewards(log: Log, span: Range | None) -> None:
    if span and _outside(np.array([log.reward.min(), log.reward.max()]), span).any():
        message = f"the reward {{:g}} is outside reward_range {_text(span)}."
        log.refuse(_outside(log.reward, span), "reward", message, log.reward)


def stretch_of(log: Log, target: np.ndarray, behavior: np.ndarray) -> float:
    """How many times as long as the log's the target's episodes may be.

    Any action may be the one that ends an episode, however much later. If the target takes it k times less
    often, episodes last k times as long. Up to k = 1.2 the few that outlast the log's longest count for far
    less than the sampling error: of n episodes, about n ** (1 - 1 / k).
    """
    if log.has_limit:
        return 1.0
    least = least_ratio(target, behavior)
    return 1.0 if 1.2 * least >= 1 else 1 / least if least else math.inf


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
    provisos, remarks = [], []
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
    later = np.zeros(log.longest)
    np.cumsum(discounts[:0:-1], out=later[:-1][::-1])
    whole = 1 + later[0]
    if not return_range:
        if stretch == 1:
            remarks += [f"Episodes are taken to last at most {log.longest:,} steps, as in the log."] * (
                log.longest > 1
            )
        elif discount < 1:
            beyond = (discount**log.longest - discount ** (stretch * log.longest)) / (1 - discount)
            if beyond > whole / 4:
                remarks.append(
                    f"The intervals allow for episodes longer than the log's {log.longest:,} steps. "
                    "A return_range may narrow them."
                )
            later, whole = later + beyond, whole + beyond
        else:
            provisos.append(f"{_NO_LONGER} {log.longest:,} steps")
    low, high = return_range or (-np.inf, np.inf)
    low, high = max(low, least * whole), min(high, most * whole)
    if not 0 < high - low < _UNBOUNDED:
        raise PlayoutError(f"The ranges leave returns from {low:g} to {high:g}, which is no usable range.")
    return Premise(Bounds(float(least), float(most), float(low), float(high), later), provisos, remarks)


def _outside(values: np.ndarray, span: Range) -> np.ndarray:
    slack = 1e-7 * max(map(abs, span))  # Rounding, also that of numbers stored in 32 bits.
    return (values < span[0] - slack) | (values > span[1] + slack)


def _text(span: Range) -> str:
    return f"[{span[0]:.7g}, {span[1]:.7g}]"
