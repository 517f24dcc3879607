import numpy as np
import pytest

from playout.networks.matrices import GATE, PLAIN, RECTIFY, aligned, multiply, transpose


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("finish", [PLAIN, RECTIFY, GATE])
def test_a_product_is_numpys_and_stays_within_its_shape(flipped, finish):
    rng = np.random.default_rng(0)
    left, right, gate = rng.normal(size=(3, 40, 160)).astype(np.float32)
    for rows in range(14):
        for depth, columns in (1, 16), (7, 80), (33, 144):
            out, wanted = np.full((2, 40, 176), 9, np.float32)
            product = (left.T if flipped else left)[:rows, :depth] @ right[:depth, :columns]
            kept = {PLAIN: True, RECTIFY: product > 0, GATE: gate[:rows, :columns] > 0}[finish]
            wanted[:rows, :columns] = product * kept
            multiply(out, left, flipped, right, (rows, depth, columns), finish, gate)
            np.testing.assert_allclose(out, wanted, atol=1e-5)


def test_transposing():
    matrix, out = np.arange(32 * 64, dtype=np.float32).reshape(32, 64), np.zeros((48, 32), np.float32)
    transpose(out, matrix, 32, 48)
    assert np.array_equal(out, matrix[:, :48].T)


def test_aligned_arrays_begin_on_a_cache_line():
    assert all(aligned(size).ctypes.data % 64 == 0 and len(aligned(size)) == size for size in range(1, 40))
