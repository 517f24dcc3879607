"""Numbering and counting the distinct values of a column."""

import numpy as np

from playout.engine.jit import routine

_ROOM = 1024


def tally(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each value's position among the sorted distinct ones, those, and their counts.

    It takes linear time for whole numbers that lie close together, and may return `values` itself.
    """
    if values.dtype.kind in "iu" and values.dtype != np.uint64:
        values = np.ascontiguousarray(values, np.int64)
        low, high = _span(values)
        if high - low <= 2 * len(values) + _ROOM:
            counts = _counts(values, low, high)
            present, shifted = np.flatnonzero(counts), values - low if low else values
            codes = shifted if len(present) == len(counts) else (np.cumsum(counts > 0) - 1)[shifted]
            return codes, present + low, counts[present]
    seen, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return codes, seen, counts


@routine
def _span(values: np.ndarray) -> tuple[int, int]:
    low = high = values[0]
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high


@routine
def _counts(values: np.ndarray, low: int, high: int) -> np.ndarray:
    counts = np.zeros(high - low + 1, np.int64)
    for value in values:
        counts[np.uint64(value - low)] += 1
    return counts
