"""Alias tables, which sample a discrete distribution in constant time (Vose 1991)."""

from typing import NamedTuple

import numpy as np

from playout.runtime.jit import routine


class AliasTable(NamedTuple):
    """Pick a column uniformly; keep it with probability `cutoffs[column]`, else take `aliases[column]`.

    `probabilities` may go on past the columns, along a tail that is too unlikely to sample.
    """

    probabilities: np.ndarray
    cutoffs: np.ndarray
    aliases: np.ndarray


def alias_table(probabilities: np.ndarray) -> AliasTable:
    count = len(probabilities)
    table = AliasTable(np.array(probabilities, np.float64), np.empty(count), np.empty(count, np.int64))
    fill_aliases(*table)
    return table


@routine
def fill_aliases(weights: np.ndarray, cutoffs: np.ndarray, aliases: np.ndarray) -> None:
    """Fill `cutoffs` and `aliases` so that each position is drawn in proportion to its weight."""
    count = len(weights)
    total = weights.sum()
    waiting = np.empty(count, np.int64)  # Short columns from the front, tall ones from the back.
    short = 0
    tall = count
    for column in range(count):
        cutoffs[column] = weights[column] / total * count
        aliases[column] = column
        if cutoffs[column] < 1:
            waiting[short] = column
            short = short + 1
        else:
            waiting[tall - 1] = column
            tall = tall - 1
    while short > 0 and tall < count:
        column = waiting[short - 1]
        donor = waiting[tall]
        aliases[column] = donor
        cutoffs[donor] -= 1 - cutoffs[column]
        if cutoffs[donor] < 1:
            waiting[short - 1] = donor
            tall = tall + 1
        else:
            short -= 1
