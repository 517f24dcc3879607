"""Both policies as tables over the log's state-action pairs, where the log allows that."""

from typing import NamedTuple

import numpy as np

from playout.io.policy_file import ROUNDING
from playout.problems.log import Log, Pairs
from playout.runtime.jit import routine


class Support(NamedTuple):
    """The target and the behavior policy on the pairs that the log shows."""

    state: np.ndarray
    """Each row's state, joined with its step if the target depends on the step."""
    origin: np.ndarray
    """The log's state that each of these states stands for."""
    pairs: Pairs
    target: np.ndarray
    """The target's probability of each pair."""
    behavior: np.ndarray | None
    """The logged probability of each pair, if it is the same on all the pair's rows."""
    untried: np.ndarray
    """For each state, the target's probability of the actions that the log never takes there."""

    def visits(self) -> np.ndarray:
        return np.bincount(self.pairs.state, self.pairs.visits)


def support_of(log: Log, target: np.ndarray, behavior: np.ndarray) -> Support | None:
    """None if the log has no discrete states, or the target depends on more than the state and the step."""
    if log.state is None or log.action is None or not log.is_discrete:
        return None
    support = _tabulated(log.state, np.arange(log.pairs.state[-1] + 1), log.pairs, target, behavior)
    if support is None and log.longest > 1:
        state, origin, _, pairs = log.moments
        support = _tabulated(state, origin, pairs, target, behavior)
    return support


def _tabulated(
    state: np.ndarray, origin: np.ndarray, pairs: Pairs, target: np.ndarray, behavior: np.ndarray
) -> Support | None:
    probabilities = by_pair(pairs, target)
    if probabilities is None:
        return None
    untried = 1 - np.bincount(pairs.state, probabilities)
    if untried.min() < -4 * ROUNDING:
        return None
    untried[(untried < 1e-9) | (np.bincount(pairs.state) == 0)] = 0
    return Support(state, origin, pairs, probabilities, by_pair(pairs, behavior), untried)


def by_pair(pairs: Pairs, values: np.ndarray) -> np.ndarray | None:
    """Each pair's probability, if all its rows have the same."""
    table = np.full(len(pairs.state), -1.0)
    return table if _fill(table, pairs.of_row, values) else None


@routine
def _fill(table: np.ndarray, pair: np.ndarray, values: np.ndarray) -> bool:
    for row in range(len(pair)):
        known = table[np.uint64(pair[row])]
        if known != values[row]:
            if known < 0:
                table[pair[row]] = values[row]
            elif abs(known - values[row]) > 1e-6 * known:
                return False
    return True
