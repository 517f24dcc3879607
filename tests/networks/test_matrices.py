import numpy as np
import pytest

from playout.networks.matrices import PLAIN, RELU, RELU_GRADIENT, multiply, transpose


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("epilogue", [PLAIN, RELU, RELU_GRADIENT])
def test_a_product_is_numpys_and_stays_within_its_shape(transposed, epilogue):
    rng = np.random.default_rng(0)
    left, right, activations = rng.normal(size=(3, 40, 160)).astype(np.float32)
    for rows in range(14):
        for depth, columns in (1, 16), (7, 80), (33, 144):
            out, wanted = np.full((2, 40, 176), 9, np.float32)
            product = (left.T if transposed else left)[:rows, :depth] @ right[:depth, :columns]
            kept = {PLAIN: True, RELU: product > 0, RELU_GRADIENT: activations[:rows, :columns] > 0}[epilogue]
            wanted[:rows, :columns] = product * kept
            multiply(out, left, transposed, right, (rows, depth, columns), epilogue, activations)
            np.testing.assert_allclose(out, wanted, atol=1e-5)


def test_transposing():
    matrix, out = np.arange(32 * 64, dtype=np.float32).reshape(32, 64), np.zeros((48, 32), np.float32)
    transpose(out, matrix, 32, 48)
    assert np.array_equal(out, matrix[:, :48].T)
