"""Rows of probabilities, checked and copied into a table's arrays on all cores."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from playout.engine.running import run_together, thread_count
from playout.errors import PlayoutError
from playout.problems.table_kernels import TOLERANCE, gather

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
    edges = np.linspace(0, n_pairs, min(threads, n_pairs) + 1).astype(int).tolist()
    parts = list(map(slice, edges, edges[1:]))
    spans = [(rows.begin[part][0], rows.end[part][-1]) for part in parts]
    sizes = [np.count_nonzero(rows.chances[a:b]) if dense else b - a for a, b in spans]
    places = np.r_[0, np.cumsum(sizes)].tolist()
    first = np.zeros(n_pairs + 1, np.int64)
    successor, probability = np.empty(places[-1], np.int32), np.empty(places[-1])

    def work(part: slice, place: int) -> int:
        given = rows.begin[part], rows.end[part], columns, rows.chances, dense, ends, ending[part]
        return gather(*given, first[1:][part], successor, probability, place)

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
    chances = rows.chances[rows.begin[pair] : rows.end[pair]]
    if not (valid := (chances >= 0) & (chances < np.inf)).all():
        raise PlayoutError(f"The probabilities of {name(pair)} include {chances[valid.argmin()]:g}.")
    if abs(chances.sum() - 1) <= TOLERANCE:
        raise PlayoutError(f"A next state of {name(pair)} is outside 0 to {len(ends) - 1}.")
    hint = "" if chances.any() else " If the action cannot be taken there, say so with allowed= or terminal=."
    raise PlayoutError(f"The probabilities of {name(pair)} sum to {chances.sum():.9g}, not 1.{hint}")
