"""Poisson probabilities for setting up models, without the time that SciPy takes to import."""

import math

import numpy as np


def capped(mean: float, cap: int) -> np.ndarray:
    """The probabilities of min(X, `cap`) being 0 to `cap`, where X is Poisson with this mean."""
    if mean == 0:
        return np.eye(1, cap + 1)[0]
    below = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(cap)]
    return np.array([*below, max(1 - math.fsum(below), 0.0)])


def quantile(mean: float, share: float) -> int:
    """The least k such that a Poisson variable with this mean is at most k with probability `share`."""
    far = math.ceil(mean + 10 * math.sqrt(mean) + 20)
    return min(int(np.searchsorted(capped(mean, far).cumsum(), share)), far)
