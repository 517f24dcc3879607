"""Empirical-likelihood bounds on a mean, given weights that are known to average 1.

After Karampatziakis, Langford and Mineiro, "Empirical Likelihood for Contextual Bandits" (2020). A sample is
pairs `(x, w)` with `x >= 0`. The bound is the least mean of `x` over all distributions that give `w` the mean
1 and explain the sample nearly as well as the best one does. They may put mass where the sample has none: on
`x = 0` with any weight from 0 to `heaviest`.
"""

import math

import numpy as np

from playout.runtime.jit import routine


class EmpiricalLikelihood:
    """The weights of a sample, with the best fit to them, from which any number of bounds can be taken."""

    def __init__(self, weights: np.ndarray, heaviest: float = math.inf) -> None:
        self.weights = weights
        # The dual variables multiply w and light = 1 - slope * (w - 1). Both have mean 1 and are never negative.
        self.slope = 1 / (heaviest - 1)
        self.tilt, self.log_ratio = _best_fit(weights, self.slope)

    def lower(self, x: np.ndarray, critical: float) -> float:
        """The least plausible mean of `x`, which is 0 for any further weights.

        `critical` is in standard errors: 1.96 leaves 2.5% below.
        """
        if not x.any():
            return 0.0
        n = len(self.weights)
        x = np.pad(x, (0, n - len(x)))
        log_scale = -(self.log_ratio + critical**2 / 2) / n
        size = float(x.std() * math.sqrt(n) / critical + x.mean() / n)
        point = min(size, n) * np.array([self.tilt, max(1 - self.tilt, 1 / n)])
        value, gradient, curvature = self._dual(x, point, log_scale)
        for _ in range(100):  # Newton's method. Any point gives a valid bound, the optimum the tightest.
            step, predicted = _newton_step(point, gradient, curvature)
            if not predicted > 1e-9 * min(size / n, 1):
                break
            for fraction in 0.25 ** np.arange(12):
                trial = self._dual(x, point + fraction * step, log_scale)
                if trial[0] > value + 1e-4 * fraction * predicted:
                    break
            else:
                break
            point = point + fraction * step
            value, gradient, curvature = trial
        return max(value, 0.0)

    def _dual(
        self, x: np.ndarray, point: np.ndarray, log_scale: float
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """`scale * geomean(x + p * w + q * light) - p - q` at `point = (p, q)`, with its derivatives."""
        p, q = np.maximum(point, 0)
        unit = max(p + q, 1e-3)
        mean_log, means, covariance = _moments(x, self.weights, self.slope, p, q, unit)
        growth = math.expm1(min(log_scale + mean_log, 700))
        if not math.isfinite(mean_log + covariance.sum()):
            return -math.inf, means, covariance
        return unit * growth + (unit - p - q), (1 + growth) * means - 1, (1 + growth) * covariance / unit


def _newton_step(point: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> tuple[np.ndarray, float]:
    """The step that a quadratic model likes best and that keeps both variables at 0 or above, and what it increases."""
    (a, b), (_, c) = curvature
    ridge = 1e-12 / (point.sum() + 1e-9)
    # q must not reach 0 in one step: if some weights are all but 0, the model is useless there.
    room = point * [1, 0.95]
    a = a * (1 + 1e-9) + ridge
    c = c * (1 + 1e-9) + ridge
    g, h = gradient
    p, q = room
    with np.errstate(all="ignore"):
        free = np.array([c * g - b * h, a * h - b * g]) / (a * c - b * b)
        steps = [(-p, max((h + b * p) / c, -q)), (max((g + b * q) / a, -p), -q)]
        if (room + free >= 0).all():
            steps.append(tuple(free))
        increases = [g * u + h * v - (a * u * u + 2 * b * u * v + c * v * v) / 2 for u, v in steps]
    return np.array(steps[int(np.argmax(increases))]), max(increases)


@routine
def _moments(
    x: np.ndarray, w: np.ndarray, slope: float, p: float, q: float, unit: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """With `a = (x + p * w + q * light) / unit`: the mean of log(a), and the moments of (w, light) / a."""
    logs = 0.0
    product = 1.0
    u = v = uu = uv = vv = 0.0
    per_unit = 1 / unit
    for i in range(len(x)):
        light = 1 - slope * (w[i] - 1)
        a = (x[i] + p * w[i] + q * light) * per_unit
        product *= a
        if not 1e-100 < product < 1e100:  # One logarithm serves many terms.
            logs += np.log(product)
            product = 1.0
        inverse = 1 / a
        one, other = w[i] * inverse - 1, light * inverse - 1
        u += one
        v += other
        uu += one * one
        uv += one * other
        vv += other * other
    n = len(x)
    u, v = u / n, v / n
    covariance = np.array([[uu / n - u * u, uv / n - u * v], [uv / n - u * v, vv / n - v * v]])
    return (logs + np.log(product)) / n, np.array([u + 1, v + 1]), covariance


@routine
def _best_fit(w: np.ndarray, slope: float) -> tuple[float, float]:
    """The `tilt` in [0, 1] that maximises the sum of log(tilt * w + (1 - tilt) * light), and that sum."""
    low, high = 0.0, 1 - 1e-9
    tilt = slope / (1 + slope)  # Here every term is log(1).
    for _ in range(100):
        derivative = curvature = 0.0
        m = tilt * (1 + slope) - slope
        for weight in w:
            term = (weight - 1) / (1 + m * (weight - 1))
            derivative += term
            curvature += term * term
        low, high = (tilt, high) if derivative > 0 else (low, tilt)
        if derivative * derivative <= 1e-12 * curvature or high - low < 1e-9:
            break
        # Beside a vast weight, Newton's steps only double, so they must not start from next to nothing.
        tilt += math.copysign(max(abs(derivative) / curvature / (1 + slope), 1e-12), derivative)
        if not low < tilt < high:
            tilt = (low + high) / 2
    m = tilt * (1 + slope) - slope
    return tilt, np.log1p(m * (w - 1)).sum() if m else 0.0
