"""The range of returns on which the interval rests: stated by the user, or else taken from the log."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.offline.importance_sampling import Trajectories
from playout.problems.log import Log
from playout.problems.objective import Objective
from playout.runtime.jit import routine

_UNBOUNDED = 1e150  # Finite, so that its product with 0 is 0.
_NO_LONGER = "no episode runs past"

Range = tuple[float, float]


class Bounds(NamedTuple):
    """What is taken as known about an episode that has not been played out."""

    least_reward: float
    most_reward: float
    low: float
    """The least possible return."""
    high: float
    later: np.ndarray
    """For each step, the sum of the discounts of the steps that may follow it."""


class Assumptions(NamedTuple):
    """The bounds on which the intervals rest, and what the user is to be told of them."""

    bounds: Bounds
    provisos: list[str]
    """What had to be assumed beyond the stated ranges, each worded to follow "provided that"."""
    remarks: list[str]

    def provisos_of_verdict(self, better: bool) -> list[str]:
        """The provisos of one verdict: more steps cannot undo "better" if none costs, or "worse" if none pays."""
        is_safe = self.bounds.least_reward >= 0 if better else self.bounds.most_reward <= 0
        return [proviso for proviso in self.provisos if not (is_safe and proviso.startswith(_NO_LONGER))]


def check_rewards(log: Log, span: Range | None) -> None:
    """Refuse a log that has a reward outside the stated range, which is in the file's own terms."""
    terms = Objective(minimize=log.minimize)
    if span and _outside(terms.convert(np.array([log.reward.min(), log.reward.max()])), span).any():
        stated = terms.convert(log.reward)
        message = f"the {terms.noun} {{:g}} is outside reward_range {_text(span)}."
        log.refuse(_outside(stated, span), "reward", message, stated)


def assume_bounds(
    log: Log,
    trajectories: Trajectories,
    returns: np.ndarray,
    discount: float,
    reward_range: Range | None,
    return_range: Range | None,
) -> Assumptions:
    """Check the log against the stated ranges, and work out the bounds of an episode's return.

    The stated ranges are of costs if the log has those. `returns` and the bounds are always rewards.
    """
    terms = Objective(minimize=log.minimize)
    check_rewards(log, reward_range)
    _check_returns(log, terms.convert(returns), return_range)
    reward_range = terms.convert_range(reward_range)
    return_range = terms.convert_range(return_range)
    provisos: list[str] = []
    remarks: list[str] = []
    if not reward_range and not return_range:
        reward_range = _observed_range(log)
        provisos.append(f"no {terms.noun} lies outside {_text(sorted(map(terms.convert, reward_range)))}")
        if _pays_only_at_the_end(log):
            return_range = reward_range
            provisos.append("none comes before an episode's last step")

    least, most = reward_range or (-_UNBOUNDED, _UNBOUNDED)
    if log.is_ragged:  # A step that does not happen pays 0.
        least, most = min(least, 0), max(most, 0)
    later = np.zeros(log.longest)
    np.cumsum(trajectories.discounts[:0:-1], out=later[:-1][::-1])
    total_discount = 1 + later[0]
    if not return_range:
        factor = _length_factor(log, trajectories)
        if factor == 1:
            if log.longest > 1:
                remarks.append(f"Episodes are taken to last at most {log.longest:,} steps, as in the log.")
        elif discount < 1:
            beyond = (discount**log.longest - discount ** (factor * log.longest)) / (1 - discount)
            if beyond > total_discount / 4:
                remarks.append(
                    f"The intervals allow for episodes longer than the log's {log.longest:,} steps. "
                    "A return_range may narrow them."
                )
            later += beyond
            total_discount += beyond
        else:
            provisos.append(f"{_NO_LONGER} {log.longest:,} steps")

    low, high = return_range or (-np.inf, np.inf)
    low, high = max(low, least * total_discount), min(high, most * total_discount)
    if not 0 < high - low < _UNBOUNDED:
        low, high = terms.convert_range((low, high)) or (low, high)
        raise PlayoutError(f"The ranges leave returns from {low:g} to {high:g}, which is no usable range.")
    return Assumptions(Bounds(float(least), float(most), float(low), float(high), later), provisos, remarks)


def _check_returns(log: Log, returns: np.ndarray, span: Range | None) -> None:
    if span and (outside := _outside(returns, span)).any():
        last_rows = np.zeros(len(log.reward), bool)
        last_rows[log.first[1:][outside] - 1] = True
        message = f"the episode that ends here returns {{:g}}, outside return_range {_text(span)}."
        log.refuse(last_rows, "reward", message, np.repeat(returns, log.lengths))


def _observed_range(log: Log) -> Range:
    """The range of the log's rewards. One with no width would make any policy's value certain, so it is widened."""
    low, high = float(log.reward.min()), float(log.reward.max())
    if low < high:
        return low, high
    return (min(low, 0), max(high, 0)) if low else (-1, 1)


def _pays_only_at_the_end(log: Log) -> bool:
    """Whether the log has enough rewards to tell, and each is in an episode's last step."""
    paid = np.count_nonzero(log.reward)
    paid_at_the_end = np.count_nonzero(log.reward[log.first[1:] - 1])
    return bool(log.longest > 1 and paid >= 20 and paid == paid_at_the_end)


def _length_factor(log: Log, trajectories: Trajectories) -> float:
    """How many times as long as the log's the target's episodes may be.

    Any action may be the one that ends an episode, however much later. If the target takes it k times less
    often, episodes last k times as long. Up to k = 1.2 the few that outlast the log's longest count for far
    less than the sampling error: of n episodes, about n ** (1 - 1 / k).
    """
    if log.has_limit:
        return 1.0
    least = _least_ratio(trajectories.target, trajectories.behavior)
    if 1.2 * least >= 1:
        return 1.0
    return 1 / least if least else math.inf


@routine
def _least_ratio(target: np.ndarray, behavior: np.ndarray) -> float:
    least = 1.0
    for row in range(len(target)):
        least = min(least, target[row] / behavior[row])
    return least


def _outside(values: np.ndarray, span: Range) -> np.ndarray:
    slack = 1e-7 * max(map(abs, span))  # Rounding, also that of numbers stored in 32 bits.
    return (values < span[0] - slack) | (values > span[1] + slack)


def _text(span: Sequence[float]) -> str:
    return f"[{span[0]:.7g}, {span[1]:.7g}]"
