"""Rows of probabilities, checked and copied into a table's arrays on all cores."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import NamedTuple, NoReturn

import numpy as np

from playout.errors import PlayoutError
from playout.parallel import run_together, thread_count
from playout.runtime.jit import kernel
from playout.runtime.prefetch import prefetch

TOLERANCE = 1e-5
"""How far from 1 a pair's probabilities may sum, to allow for rounding. They are then rescaled."""

_ENDS = np.iinfo(np.int64).max
_PER_THREAD = 2_000_000


class Rows(NamedTuple):
    """Each pair's entries `begin:end` of `chances`. Without `columns`, each has one for every state."""

    begin: np.ndarray
    end: np.ndarray
    columns: np.ndarray | None
    chances: np.ndarray


def gathered(
    rows: Rows, ends: np.ndarray, ending: np.ndarray, name: Callable[[int], str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`first_successor`, `successor` and `probability`, or an error that has the faulty pair's `name`."""
    dense = rows.columns is None
    columns = np.empty(0, np.int32) if rows.columns is None else rows.columns
    # Each thread takes a stretch of the pairs, and writes where those before it would end if none shrank.
    n_pairs, threads = len(ending), min(thread_count(), 1 + len(rows.chances) // _PER_THREAD)
    edges = sorted({n_pairs * i // threads for i in range(threads + 1)})
    parts = list(map(slice, edges, edges[1:]))
    spans = [(rows.begin[part][0], rows.end[part][-1]) for part in parts]
    sizes = [np.count_nonzero(rows.chances[a:b]) if dense else b - a for a, b in spans]
    places = [0, *accumulate(map(int, sizes))]
    first = np.zeros(n_pairs + 1, np.int64)
    successor, probability = np.empty(places[-1], np.int32), np.empty(places[-1])

    def work(part: slice, place: int) -> int:
        given = rows.begin[part], rows.end[part], columns, rows.chances, dense, np.where(ends, _ENDS, -1)
        return _gather(*given, ending[part], first[1:][part], successor, probability, place)

    jobs = [partial(work, part, place) for part, place in zip(parts, places)]
    faults = run_together(jobs) if len(jobs) > 1 else [jobs[0]()]
    if max(faults) < 0:
        for part, place in zip(parts, places):
            if gap := place - first[part.start]:
                stop = first[part.stop]
                for column in successor, probability:
                    column[place - gap : stop - gap] = column[place:stop]
                first[1:][part] -= gap
        return first, successor[: first[-1]], probability[: first[-1]]
    pair = next(part.start + fault for part, fault in zip(parts, faults) if fault >= 0)
    _refuse(rows.chances[rows.begin[pair] : rows.end[pair]], name(pair), len(ends))


def _refuse(chances: np.ndarray, pair: str, n_columns: int) -> NoReturn:
    if not (valid := (chances >= 0) & (chances < np.inf)).all():
        raise PlayoutError(f"The probabilities of {pair} include {chances[valid.argmin()]:g}.")
    if abs(chances.sum() - 1) <= TOLERANCE:
        raise PlayoutError(f"A next state of {pair} is outside 0 to {n_columns - 1}.")
    hint = "" if chances.any() else " If the action cannot be taken there, say so with allowed= or terminal=."
    raise PlayoutError(f"The probabilities of {pair} sum to {chances.sum():.9g}, not 1.{hint}")


@kernel
def _gather(
    begin: np.ndarray,
    end: np.ndarray,
    columns: np.ndarray,
    chances: np.ndarray,
    dense: bool,
    place: np.ndarray,
    ending: np.ndarray,
    stop: np.ndarray,
    successor: np.ndarray,
    probability: np.ndarray,
    written: int,
) -> int:
    """Check each pair's entries `begin:end` and copy them out; return the first faulty pair, or -1.

    Zeros are dropped and duplicates are summed: `place` notes where each column was last written. The chance of
    a column whose place is `_ENDS` goes to `ending`.
    A `dense` row has an entry for every column, so `columns` is not read. Writing begins at
    `written`, and `stop` gets the place after each pair's last successor.
    """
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
