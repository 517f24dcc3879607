"""The transition probabilities and rewards that a log's counts estimate."""

from typing import Any

import numpy as np

from playout.problems.log import ENDED, UNKNOWN, Log


def counted_outcomes(log: Log, min_visits: int, keep_rare: bool) -> tuple[Any, Any, Any, Any, Any, Any]:
    """The columns of `Table.from_outcomes` for the pairs with at least `min_visits`: mean rewards and frequencies.

    A state with no such pair allows only its commonest action, which stands for carrying on as the log did
    there. With `keep_rare`, rare actions keep their logged frequency in the other states too: an allowed action
    stands for taking it in place of all the well-tried ones.
    """
    assert log.state is not None
    pairs = log.pairs
    successor = np.roll(log.state, -1).astype(np.int64)
    n_states = len(log.states)
    successor[log.first[1:] - 1] = log.endings()
    reward = np.bincount(pairs.of_row, log.reward) / pairs.visits

    # Each pair's successors. One that was only ever seen where an episode was truncated counts as terminal.
    is_known = successor != UNKNOWN
    is_blind = np.bincount(pairs.of_row, is_known) == 0
    rows = is_known | is_blind[pairs.of_row]
    keys = pairs.of_row[rows].astype(np.int64) * (n_states + 1) + np.maximum(successor[rows], ENDED) + 1
    keys, counts = np.unique(keys, return_counts=True)
    pair, after = np.divmod(keys, n_states + 1)
    probability = counts / np.bincount(pair, counts)[pair]

    # Each allowed pair is a mixture of logged ones: `source` goes into `mixed` with that `weight`.
    is_tried = pairs.visits >= min_visits
    frequency = pairs.frequencies()
    has_tried = np.bincount(pairs.state, is_tried) > 0
    ranked = np.lexsort((-pairs.visits, pairs.state))
    is_allowed = is_tried.copy()
    is_allowed[ranked[np.unique(pairs.state, return_index=True)[1]]] = True
    is_kept = ~is_tried & (keep_rare | ~has_tried[pairs.state])
    allowed, tried, kept = map(np.flatnonzero, (is_allowed, is_tried, is_kept))
    i, j = _matches(pairs.state[allowed], pairs.state[kept])
    mixed = np.r_[tried, allowed[i]]
    source = np.r_[tried, kept[j]]
    rest = 1 - np.bincount(pairs.state, frequency * is_kept)
    weight = np.r_[rest[pairs.state[tried]], frequency[kept[j]]]

    i, j = _matches(source, pair)
    state = pairs.state[mixed[i]]
    done = after[j] == 0
    next_state = np.where(done, state, after[j] - 1)
    return state, pairs.action[mixed[i]], next_state, weight[i] * probability[j], reward[source[i]], done


def _matches(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[Any, Any]:
    """All the positions `i, j` at which `keys[i] == sorted_keys[j]`."""
    begin = np.searchsorted(sorted_keys, keys)
    end = np.searchsorted(sorted_keys, keys, "right")
    i = np.repeat(np.arange(len(keys)), end - begin)
    return i, np.arange(len(i)) + np.repeat(end - np.cumsum(end - begin), end - begin)
