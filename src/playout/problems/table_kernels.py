"""The passes over a table's successors that building one takes."""

import numpy as np

from playout.engine.jit import routine
from playout.engine.prefetch import prefetch

TOLERANCE = 1e-5
"""How far from 1 a pair's probabilities may sum, to allow for rounding. They are then rescaled."""

_ENDS = np.iinfo(np.int64).max


@routine
def gather(
    begin: np.ndarray,
    end: np.ndarray,
    columns: np.ndarray,
    chances: np.ndarray,
    dense: bool,
    ends: np.ndarray,
    ending: np.ndarray,
    stop: np.ndarray,
    successor: np.ndarray,
    probability: np.ndarray,
    written: int,
) -> int:
    """Check each pair's entries `begin:end` and copy them out; return the first faulty pair, or -1.

    Zeros are dropped, duplicates are summed, and the chance of a column that `ends` is added to `ending`.
    A `dense` row has an entry for every column, so `columns` is not read. Writing begins at
    `written`, and `stop` gets the place after each pair's last successor.
    """
    place = np.where(ends, _ENDS, -1)  # Where each column was last written.
    for pair in range(len(begin)):
        row, total = written, ending[pair]
        for ahead in 256, 264:
            prefetch(chances, begin[pair] + ahead)
            prefetch(probability, written + ahead)
        prefetch(columns, begin[pair] + 256)
        prefetch(successor, written + 256)
        for entry in range(np.uint64(begin[pair]), np.uint64(end[pair])):  # Unsigned: no wrap-around test.
            chance = chances[entry]
            if not chance > 0:
                if chance == 0:
                    continue
                return pair
            column = np.uint64(np.int64(entry) - begin[pair] if dense else columns[entry])
            if column >= np.uint64(len(place)):
                return pair
            total += chance
            if place[column] < row:
                place[column] = written
                successor[np.uint64(written)], probability[np.uint64(written)] = column, chance
                written += 1
            elif place[column] == _ENDS:
                ending[pair] += chance
            else:
                probability[place[column]] += chance
        if abs(total - 1) > TOLERANCE:
            return pair
        if abs(total - 1) > 1e-15:
            ending[pair] /= total
            for entry in range(row, written):
                probability[entry] /= total
        stop[pair] = written
    return -1


@routine
def absorbing(
    first_pair: np.ndarray, pays: np.ndarray, ending: np.ndarray, first: np.ndarray, successor: np.ndarray
) -> np.ndarray:
    """Which states no action leaves or `pays` anything in."""
    found = np.ones(len(first_pair) - 1, np.bool_)
    for state in range(len(found)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            if (
                pays[pair]
                or ending[pair]
                or first[pair + 1] - first[pair] != 1
                or successor[first[pair]] != state
            ):
                found[state] = False
                break
    return found
