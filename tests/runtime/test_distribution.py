"""`po.Distribution` from each of SciPy's interfaces."""

import numpy as np
import pytest
from scipy import stats

import playout as po

newer_interface = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="It came with SciPy 1.16.")


@newer_interface
def test_the_newer_interface_gives_what_the_older_does():
    pairs = [
        (stats.Binomial(n=7, p=0.2), stats.binom(7, 0.2)),
        (stats.make_distribution(stats.poisson)(mu=4.0), stats.poisson(4)),
    ]
    for newer, older in pairs:
        made, expected = po.Distribution(newer), po.Distribution(older)
        assert made.values == expected.values
        np.testing.assert_allclose(made.probabilities, expected.probabilities, atol=1e-14)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (stats.geom, "its parameters"),
        (stats.geom([0.1, 0.2]), "arrays as parameters"),
        (stats.binom(3, [0.1, 0.2]), "arrays as parameters"),
        (stats.geom(2), "invalid parameters"),
        (stats.multinomial(2, [0.4, 0.6]), "of one number"),
        (stats.norm(), "discrete"),
        (stats.Uniform(a=0, b=1), "discrete"),
    ],
)
def test_what_cannot_be_listed_is_refused(given, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.Distribution(given)
