"""sqrt(log n) by table, for a loop that would otherwise spend a quarter of its time on it."""

import numpy as np

from playout.runtime.jit import inlined

_DROPPED = 14  # Of a float32's 23 fraction bits.
_ONE = int(np.float32(1).view(np.int32)) >> _DROPPED
_COUNTS = (np.arange(_ONE, _ONE + (32 << 23 - _DROPPED) + 1, dtype=np.int32) << _DROPPED).view(np.float32)
_ROOT_LOGS = np.sqrt(np.log(_COUNTS.astype(np.float64)))


@inlined
def root_log(count: int) -> float:
    """For counts from 1 to 2 ** 32: exact up to 1,024, and beyond that low by at most 0.015%."""
    return _ROOT_LOGS[np.uint32((np.float32(count).view(np.int32) >> _DROPPED) - _ONE)]
