"""Arrays that start on a cache line, and that grow mostly without being moved."""

import math

import numpy as np
from numpy.typing import DTypeLike

from playout.util.memory import available_bytes

_CACHE_LINE = 64  # Bytes.
_LARGE = 1 << 23  # Bytes.
_SPARE = 8  # A large array gets this many times its size, which the system lends only as it comes into use.


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """`np.zeros` whose first item starts a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return _aligned_view(np.zeros(size + _CACHE_LINE, np.uint8), shape, dtype)


def lengthened(array: np.ndarray, length: int) -> np.ndarray:
    """An aligned array of this length, with the rows of `array` and then zeros. The two may share memory.

    `array` must own its memory, or be the last result of this function or of `aligned_zeros`: not a slice.
    """
    shape = (length, *array.shape[1:])
    size = math.prod(shape) * array.itemsize + _CACHE_LINE
    if isinstance(array.base, np.ndarray) and array.base.nbytes >= size:
        return _aligned_view(array.base, shape, array.dtype)
    has_spare = size > _LARGE and 4 * _SPARE * size < available_bytes()
    store = np.zeros(size * _SPARE if has_spare else size, np.uint8)
    longer = _aligned_view(store, shape, array.dtype)
    longer[: len(array)] = array
    return longer


def lengthen(owner: object, length: int, *attributes: str) -> None:
    """Replace each of these arrays of `owner` with a `lengthened` one."""
    for attribute in attributes:
        setattr(owner, attribute, lengthened(getattr(owner, attribute), length))


def _aligned_view(store: np.ndarray, shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    return np.ndarray(shape, dtype, store, -store.ctypes.data % _CACHE_LINE)
