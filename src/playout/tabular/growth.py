"""Lengthening a struct's arrays, mostly without moving them."""

import numpy as np

from playout.runtime.struct import Struct
from playout.util.memory import available_bytes

_LARGE, _LINE = 1 << 23, 64  # Bytes.
_SPARE = 8  # A large array gets this many times its size, which the system lends only as it comes into use.


def lengthen(struct: Struct, length: int, *fields: str) -> None:
    """Add rows of zeros to each field. Its first row starts on a cache line, so that few estimates straddle two."""
    for field in fields:
        old = getattr(struct, field)
        shape, store = (length, *old.shape[1:]), old.base
        size = int(np.prod(shape)) * old.itemsize + _LINE
        if store is None or store.nbytes < size:
            has_spare = size > _LARGE and 4 * _SPARE * size < available_bytes()
            store = np.zeros(size * (_SPARE if has_spare else 1), np.uint8)
        new = np.ndarray(shape, old.dtype, store, -store.ctypes.data % _LINE)
        if store is not old.base:
            new[: len(old)] = old
        setattr(struct, field, new)
