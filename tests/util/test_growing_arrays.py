import numpy as np
import pytest

from playout.util.arrays import aligned_zeros, lengthened


@pytest.mark.parametrize("lengths", [(3, 4, 100), (600_000, 700_000, 1_400_000)])
def test_an_array_keeps_its_rows_and_its_alignment_as_it_grows(lengths):
    array = aligned_zeros((1, 2), np.float64)
    for length in lengths:
        array[:] = np.arange(1, len(array) + 1)[:, None]
        before = array.copy()
        array = lengthened(array, length)
        assert array.shape == (length, 2) and array.ctypes.data % 64 == 0
        assert (array[: len(before)] == before).all() and not array[len(before) :].any()
