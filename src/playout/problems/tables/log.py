"""The table that a log's counts estimate."""

from typing import Any

import numpy as np

from playout.problems.log import ENDED, UNKNOWN, Log
from playout.problems.objective import Objective
from playout.problems.tables.table import Table


def counted_table(log: Log, objective: Objective, min_visits: int, *, keep_rare: bool = False) -> Table:
    """A table that allows the pairs with at least `min_visits`, with their mean rewards and frequencies.

    A state with no such pair allows only its commonest action, which stands for carrying on as the log did
    there. With `keep_rare`, rare actions keep their logged share in the other states too: an allowed action
    stands for taking it in place of all the well-tried ones.
    """
    assert log.state is not None
    pairs, successor, n_states = log.pairs, np.roll(log.state, -1).astype(np.int64), len(log.states)
    successor[log.first[1:] - 1] = log.endings()
    reward = np.bincount(pairs.of_row, log.reward) / pairs.visits

    # Each pair's successors. One that was only ever seen where an episode was cut counts as an ending.
    is_known = successor != UNKNOWN
    is_blind = np.bincount(pairs.of_row, is_known) == 0
    rows = is_known | is_blind[pairs.of_row]
    keys = pairs.of_row[rows].astype(np.int64) * (n_states + 1) + np.maximum(successor[rows], ENDED) + 1
    keys, counts = np.unique(keys, return_counts=True)
    pair, after = np.divmod(keys, n_states + 1)
    chance = counts / np.bincount(pair, counts)[pair]

    # Each allowed pair is a mixture of logged ones: `source` goes into `mixed` with the weight `share`.
    is_tried, frequency = pairs.visits >= min_visits, pairs.frequencies()
    has_tried = np.bincount(pairs.state, is_tried) > 0
    ranked = np.lexsort((-pairs.visits, pairs.state))
    is_allowed = is_tried.copy()
    is_allowed[ranked[np.unique(pairs.state, return_index=True)[1]]] = True
    is_kept = ~is_tried & (keep_rare | ~has_tried[pairs.state])
    allowed, tried, kept = map(np.flatnonzero, (is_allowed, is_tried, is_kept))
    i, j = _matches(pairs.state[allowed], pairs.state[kept])
    mixed, source = np.r_[tried, allowed[i]], np.r_[tried, kept[j]]
    rest = 1 - np.bincount(pairs.state, frequency * is_kept)
    share = np.r_[rest[pairs.state[tried]], frequency[kept[j]]]

    i, j = _matches(source, pair)
    state, done = pairs.state[mixed[i]], after[j] == 0
    return Table.from_outcomes(
        state,
        pairs.action[mixed[i]],
        np.where(done, state, after[j] - 1),
        share[i] * chance[j],
        reward[source[i]],
        done,
        states=log.states,
        actions=log.actions,
        start=np.bincount(log.state[log.first[:-1]], minlength=n_states) / log.n_episodes,
        objective=objective,
        name=f"the table of {log.sheet.title}",
    )


def _matches(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[Any, Any]:
    """All the positions `i, j` at which `keys[i] == sorted_keys[j]`."""
    begin, end = np.searchsorted(sorted_keys, keys), np.searchsorted(sorted_keys, keys, "right")
    i = np.repeat(np.arange(len(keys)), end - begin)
    return i, np.arange(len(i)) + np.repeat(end - np.cumsum(end - begin), end - begin)
