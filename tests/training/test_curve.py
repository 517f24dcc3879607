import numpy as np
from numpy.testing import assert_allclose

from playout.training.curve import Curve


def test_bins_merge_and_keep_their_means():
    curve, lengths = Curve(4), np.arange(1, 12)
    for length in lengths:
        curve.add(length, 2.0 * length)
    columns = curve.columns(average=False)
    assert columns["episode"].tolist() == [4, 8, 11] and columns["step"].tolist() == [10, 36, 66]
    assert_allclose(columns["return"], [5, 13, 20])
    assert_allclose(curve.columns(average=True)["return"], 2)
    assert curve.recent(average=False) == 20
