import numpy as np
import pytest

import playout as po


@pytest.mark.parametrize(
    ("values", "is_continuous"),
    [
        (np.random.default_rng(0).normal(size=200), True),
        (np.arange(200) * 0.01, False),
        (np.arange(200) / 1024, False),
        (np.resize([np.pi, np.e], 200), False),
    ],
)
def test_a_field_is_continuous_if_it_lies_on_no_grid_and_does_not_recur(values, is_continuous):
    task = po.prepare("mountain-car")
    example = task.codec.decode(task.examples()[0])
    keys = task.codec.encode_all([np.array([value, 0.0], example.dtype) for value in values])
    assert (task.continuous_field(keys) is not None) == is_continuous
