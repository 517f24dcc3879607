"""Confidence intervals for a mean, from a sample's moments."""

import math
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np


class Moments(NamedTuple):
    """A sample's size and mean, and the sums of its squared and cubed deviations from that mean."""

    size: float
    mean: float
    squares: float = 0.0
    cubes: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls.pooled(np.ones(len(values)), values)

    @classmethod
    def pooled(
        cls,
        sizes: np.ndarray,
        means: np.ndarray,
        squares: np.ndarray | float = 0,
        cubes: np.ndarray | float = 0,
    ) -> Self:
        """The moments of several samples together."""
        mean = means[0] + np.sum(sizes * (means - means[0])) / sizes.sum()
        gaps = means - mean
        with np.errstate(over="ignore", invalid="ignore"):
            second = squares + sizes * gaps**2
            third = cubes + 3 * squares * gaps + sizes * gaps**3
            return cls(float(sizes.sum()), float(mean), float(second.sum()), float(third.sum()))

    @property
    def standard_error(self) -> float:
        return math.sqrt(max(self.squares, 0) / (self.size - 1) / self.size) if self.size > 1 else math.inf


def t_quantile(confidence: float, freedom: float) -> float:
    """How many standard errors a two-sided Student interval reaches on each side."""
    if freedom < 19:
        from scipy.special import stdtrit  # Slow to import, and seldom needed.

        return float(stdtrit(freedom, (1 + confidence) / 2)) if freedom > 0 else math.inf
    z = -NormalDist().inv_cdf((1 - confidence) / 2)
    terms = (  # Abramowitz and Stegun, 26.7.5.
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def student_interval(sample: Moments, confidence: float) -> tuple[float, float]:
    """Student's interval, lengthened on the side to which the sample is skewed.

    Moving the mean towards a long tail also raises the variance, at the rate cubes / squares. That side's end
    is tested with the raised variance, as in Wilson's interval for a proportion.
    """
    if sample.size < 2:
        return -math.inf, math.inf
    t = t_quantile(confidence, sample.size - 1)
    half_width = t * sample.standard_error
    skew_shift = t * t * sample.cubes / sample.squares / (2 * sample.size) if sample.squares > 0 else 0.0
    longer = abs(skew_shift) + math.hypot(skew_shift, half_width)
    return sample.mean - (longer if skew_shift < 0 else half_width), sample.mean + (
        longer if skew_shift > 0 else half_width
    )


def bounded_interval(sample: Moments, confidence: float, least: float, most: float) -> tuple[float, float]:
    """An interval for values known to lie from `least` to `most`, which allows for those never seen.

    Each end is a quantile of the mean, under uniform random weights, of the sample and that end of the range
    (Gaffke 2005; Learned-Miller and Thomas 2019). For two values it is Clopper and Pearson's interval. The
    quantile is that of a gamma distribution with the same three moments (Wilson and Hilferty 1931).
    """

    def end(extreme: float, z: float) -> float:
        parts = np.array([sample, Moments(1, extreme)])
        n, mean, squares, cubes = Moments.pooled(*parts.T)
        spread = math.sqrt(max(squares, 0) / n / (n + 1))
        skew = 2 * cubes / (n * (n + 1) * (n + 2)) / spread**3 if 1e-100 < spread < 1e100 else 0.0
        shift = z - skew / 6
        return mean + spread * shift * (1 + skew * shift / 6 + (skew * shift) ** 2 / 108)

    z = -NormalDist().inv_cdf((1 - confidence) / 2)
    return min(max(end(least, -z), least), sample.mean), max(min(end(most, z), most), sample.mean)
