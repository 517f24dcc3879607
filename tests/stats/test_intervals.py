import numpy as np
import pytest
from scipy import stats

from playout.stats.intervals import Moments, bounded_interval, student_interval, t_quantile


@pytest.mark.parametrize("freedom", [1, 5, 18, 19, 40, 10**6])
@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.999])
def test_student_quantiles(freedom, confidence):
    assert t_quantile(confidence, freedom) == pytest.approx(stats.t.ppf((1 + confidence) / 2, freedom), 1e-4)


def test_pooled_moments_are_those_of_the_whole():
    values = np.random.default_rng(0).exponential(size=100)
    parts = np.array([Moments.of(part) for part in np.split(values, [1, 30])])
    expected = 100, values.mean(), 100 * stats.moment(values, 2), 100 * stats.moment(values, 3)
    assert Moments.pooled(*parts.T) == pytest.approx(expected)


def test_a_symmetric_sample_gets_students_interval():
    values = np.arange(9.0)
    expected = stats.t.interval(0.9, 8, values.mean(), stats.sem(values))
    assert student_interval(Moments.of(values), 0.9) == pytest.approx(expected)


@pytest.mark.parametrize(("hits", "tries"), [(0, 20), (0, 1000), (1, 100), (7, 50), (500, 1000), (99, 100)])
def test_two_values_get_clopper_and_pearsons_interval(hits, tries):
    low, high = stats.binomtest(hits, tries).proportion_ci()
    found = bounded_interval(Moments.of(1.0 * (np.arange(tries) < hits)), 0.95, 0, 1)
    assert found == pytest.approx((low, high), abs=0.02 * (high - low))
