"""Numbering and counting the distinct values of a column."""

import numpy as np

from playout.runtime.jit import routine

_ROOM = 1024


def wide(values: np.ndarray) -> np.ndarray:
    """Whole numbers as int32 or int64, so that kernels are compiled for those alone."""
    return np.ascontiguousarray(values, np.int32 if np.can_cast(values.dtype, np.int32) else np.int64)


def tally(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each value's position among the sorted distinct ones, those, and their counts.

    It takes linear time for whole numbers that lie close together, and may return `values` itself.
    """
    if np.can_cast(values.dtype, np.int64) and values.dtype != bool:
        values = wide(values)
        low, high = _span(values)
        if high - low <= 2 * len(values) + _ROOM:
            counts = _counts(values, low, high)
            present, codes = np.flatnonzero(counts), values
            if low or len(present) < len(counts):
                codes = _recoded(values, low, np.cumsum(counts > 0, dtype=np.int32) - 1)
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


@routine
def _recoded(values: np.ndarray, low: int, places: np.ndarray) -> np.ndarray:
    codes = np.empty(len(values), np.int32)
    for i in range(len(values)):
        codes[i] = places[np.uint64(values[i] - low)]
    return codes
