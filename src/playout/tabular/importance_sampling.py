"""Averaging returns, on-policy or by importance sampling (Sutton & Barto, sections 5.5 and 5.6), with their errors.

Functions take the `behavior` policy only to ask whether it is None, which is settled when they are compiled.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from playout.runtime.jit import inlined
from playout.runtime.simulator import Actor
from playout.runtime.struct import Struct
from playout.stats.importance import Weight, as_float, plus, share, times_ratio
from playout.tabular.q_table import ENTRY, QTable

WEIGHTED_ENTRY = [*ENTRY, ("last_episode", "i8"), ("weight", "f8"), ("exponent", "f8")]
"""An estimate with the number of the last episode that visited it, and its mean importance weight in two parts."""

MOMENTS_ENTRY = [*WEIGHTED_ENTRY, ("m0", "f8"), ("m1", "f8"), ("m2", "f8")]
"""It also has the sums of `p ** 2 * (return - value) ** k` over the returns, where p is each one's part in `value`."""

UNTRIED = -1e300
"""Where off-policy control starts q. It learns only along greedy actions, so an untried one must not be greedy."""


class UncoveredError(Exception):
    """The behavior policy never takes the action `averaging.uncovered` in the simulator's state."""


class Averaging(Struct):
    """How a Monte Carlo method uses its returns, and what it keeps from one episode to the next.

    Attributes
    ----------
    weighted
        Whether importance sampling is weighted, and not ordinary.
    from_start, weight_sums
        In prediction, the one entry that averages whole episodes' returns, and the sums of their importance weights
        and of the squares.
    improve_every, stale, is_stale, n_stale
        In control, the policy is improved after so many episodes, in the states `stale[:n_stale]`.
    shares_errors
        In control, whether each error also shifts all of its state's estimates.
    """

    def __init__(self, *, weighted: bool, improve_every: int, shares_errors: bool) -> None:
        super().__init__(
            weighted=weighted,
            uncovered=0,
            from_start=np.zeros(1, np.dtype(MOMENTS_ENTRY, align=True)),
            weight_sums=np.zeros(4),
            improve_every=improve_every,
            stale=np.zeros(0, np.uint32),
            is_stale=np.zeros(0, np.bool_),
            n_stale=0,
            shares_errors=shares_errors,
        )

    @inlined
    def require_coverage(self, behavior: Actor, action: int) -> None:
        """Refuse a behavior policy that never takes this action, which the target policy may."""
        if behavior.probabilities[action] == 0:
            self.uncovered = action
            raise UncoveredError

    @inlined
    def count_weight(self, weight: Weight) -> None:
        """Add a whole episode's importance weight, and its square, to their sums."""
        sums = self.weight_sums
        sums[0], sums[1] = plus((sums[0], sums[1]), weight)
        sums[2], sums[3] = plus((sums[2], sums[3]), (weight[0] ** 2, 2 * weight[1]))

    def effective_episodes(self) -> float:
        """How many equal weights would give as steady a mean (Kish's effective sample size)."""
        total, exponent, *squares = self.weight_sums.tolist()
        return share((total**2, 2 * exponent), tuple(squares))


@inlined
def average_return(
    table: QTable, entry: Any, episode_return: float, weight: Weight, weighted: bool, behavior: Actor | None
) -> tuple[float, float]:
    """Average a return into an entry. Return the step size and the error.

    Ordinary importance sampling (equation 5.5) scales the return by its weight, so a weight of 0 counts. Weighted
    sampling (5.6 and 5.8) scales the step size instead, by the weight over the mean weight.
    """
    if behavior is not None and weighted and weight[0] == 0:
        return 0.0, 0.0
    step_size = table.visit(entry)
    if behavior is not None:
        if entry.value == UNTRIED:
            entry.value = 0.0
        if weighted:
            old_mean = weight if entry.visits == 1 else (entry.weight, entry.exponent)
            new_part = times_ratio(weight, step_size, 1.0)
            mean_weight = plus(times_ratio(old_mean, 1 - step_size, 1.0), new_part)
            entry.weight, entry.exponent = mean_weight
            step_size = share(new_part, mean_weight)
        else:
            episode_return = scaled(episode_return, weight)
    error = episode_return - entry.value
    entry.value += step_size * error
    return step_size, error


@inlined
def record_return(
    table: QTable,
    step: Any,
    delay: int,
    before: float,
    after: float,
    episode_return: float,
    weight: Weight,
    weighted: bool,
    behavior: Actor | None,
) -> None:
    """Keep the update that `average_return` made for a step, if it made one."""
    if behavior is not None:
        if weighted and weight[0] == 0:
            return
        if before == UNTRIED:
            before = 0.0
        if not weighted:
            episode_return = scaled(episode_return, weight)
    table.record(step.state, step.action, delay, episode_return, before, after)


@inlined
def scaled(episode_return: float, weight: Weight) -> float:
    """The target of ordinary importance sampling."""
    return max(min(episode_return * as_float(weight), 1e299), -1e299)


@inlined
def average_with_moments(
    table: QTable, entry: Any, episode_return: float, weight: Weight, weighted: bool, behavior: Actor | None
) -> None:
    """`average_return`, keeping the sums from which `standard_errors` follow."""
    step_size, error = average_return(table, entry, episode_return, weight, weighted, behavior)
    kept = (1 - step_size) ** 2
    shift = step_size * error
    residual = (1 - step_size) * error
    entry.m2 = (
        kept * (entry.m2 - 2 * shift * entry.m1 + shift * shift * entry.m0) + (step_size * residual) ** 2
    )
    entry.m1 = kept * (entry.m1 - shift * entry.m0) + step_size * step_size * residual
    entry.m0 = kept * entry.m0 + step_size * step_size


def standard_errors(entries: np.ndarray) -> np.ndarray:
    """Those of weighted means of independent returns: `s / sqrt(N)` for equal weights, and NaN for one return."""
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.maximum(entries["m2"], 0) / (1 - entries["m0"]))
    return np.where(entries["visits"] > 1, errors, np.nan)
