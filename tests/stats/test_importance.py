from fractions import Fraction

import numpy as np
import pytest

from playout.stats import importance as ratios


def product(steps):
    weight = ratios.ONE
    for target, behavior in steps:
        weight = ratios.times_ratio(weight, target, behavior)
    return weight


def test_a_product_comes_back_from_beyond_the_range_of_floats():
    up, down = [(1.0, 0.01)] * 1000 + [(1.0, 1e-320)], [(0.01, 1.0)] * 1000 + [(1e-320, 1.0)]
    assert ratios.as_float(product(up)) == ratios.LARGEST and ratios.as_float(product(down)) == 0
    assert ratios.as_float(product(up + down)) == pytest.approx(1)
    assert ratios.as_float(product(down + up)) == pytest.approx(1)
    assert product([*up, (0.0, 0.5), *up]) == ratios.ZERO


@pytest.mark.parametrize("drift", [0.1, 1, 10])
def test_shares_of_a_sum_equal_exact_fractions(drift):
    rng = np.random.default_rng(0)
    common = [(0.1 * drift, 0.1)] * 500
    episodes = [common + [tuple(pair) for pair in rng.uniform(0.01, 1, (4, 2))] for _ in range(5)]
    exact = [np.prod([Fraction(t) / Fraction(b) for t, b in steps[500:]]) for steps in episodes]
    weights, total = list(map(product, episodes)), ratios.ZERO
    for weight in weights:
        total = ratios.plus(total, weight)
    assert [ratios.share(w, total) for w in weights] == pytest.approx([float(w / sum(exact)) for w in exact])
