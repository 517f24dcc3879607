"""The continuous draws that users call, with NumPy's names and meanings.

Each transforms one or two of five primitives, none of which is drawn in a loop that rejects: `unit`, `_gaussian`,
`_waiting_time`, `_standard_gamma` and `_standard_beta`. The methods are plain Python: the interpreter runs them as they
are, and compiled models get them compiled.
"""

import math
from typing import Any

import numpy as np

from playout.errors import ModelError
from playout.runtime.draw_arguments import as_floats, as_shape, by_size, elementwise, floats, real
from playout.runtime.jit import compiler, inlined
from playout.runtime.struct import Struct

_LEAST_UNIT = 2.0**-54  # It stands for a uniform number of 0 where a logarithm follows.
_BELOW_ONE = 1 - 2.0**-24  # The greatest float32 below 1.


@inlined
def _exp(x: float) -> float:
    """Always compiled, so that an overflow gives infinity, as in NumPy, and not Python's error."""
    return math.exp(x)


@inlined
def _expm1(x: float) -> float:
    """As `_exp`."""
    return math.expm1(x)


@inlined
def _ratio(a: float, b: float) -> float:
    """As `_exp`."""
    return a / b


@inlined
def _scale(scale: float) -> float:
    if not scale >= 0:
        raise ModelError("this draw needs scale >= 0")
    return np.float64(scale)


@inlined
def _shape(shape: float) -> float:
    if not 0 < shape < math.inf:
        raise ModelError("this draw needs parameters that are positive and finite")
    return np.float64(shape)


@elementwise(np.float64)
def _uniform(rng: Any, low: float, high: float) -> float:
    return real(low) + (real(high) - real(low)) * rng.unit()


@elementwise(np.float64)
def _normal(rng: Any, loc: float, scale: float) -> float:
    return real(loc) + _scale(scale) * rng._gaussian()


@elementwise(np.float64)
def _exponential(rng: Any, scale: float) -> float:
    return _scale(scale) * rng._waiting_time()


@elementwise(np.float64)
def _lognormal(rng: Any, mean: float, sigma: float) -> float:
    if not sigma >= 0:
        raise ModelError("rng.lognormal needs sigma >= 0")
    return _exp(real(mean) + real(sigma) * rng._gaussian())


@elementwise(np.float64)
def _gamma(rng: Any, shape: float, scale: float) -> float:
    return _scale(scale) * (0.0 if shape == 0 else rng._standard_gamma(_shape(shape)))


@elementwise(np.float64)
def _chisquare(rng: Any, df: float) -> float:
    return 2 * rng._standard_gamma(_shape(df) / 2)


@elementwise(np.float64)
def _standard_t(rng: Any, df: float) -> float:
    half = _shape(df) / 2
    return _ratio(rng._gaussian(), math.sqrt(rng._standard_gamma(half) / half))


@elementwise(np.float64)
def _cauchy(rng: Any, scale: float) -> float:
    return scale * math.tan(math.pi * (rng.unit() - 0.5))


@elementwise(np.float64)
def _beta(rng: Any, a: float, b: float) -> float:
    return rng._standard_beta(_shape(a), _shape(b))


@elementwise(np.float64)
def _triangular(rng: Any, left: float, mode: float, right: float) -> float:
    if not (left <= mode <= right and left < right):
        raise ModelError("rng.triangular needs left <= mode <= right, and left < right")
    width = real(right) - real(left)
    rise = real(mode) - real(left)
    u = rng.unit()
    if u * width < rise:
        return real(left) + math.sqrt(u * width * rise)
    return real(right) - math.sqrt((1 - u) * width * (width - rise))


@elementwise(np.float64)
def _weibull(rng: Any, a: float) -> float:
    return 0.0 if a == 0 else _exp(math.log(max(rng._waiting_time(), _LEAST_UNIT)) / _shape(a))


@elementwise(np.float64)
def _pareto(rng: Any, a: float) -> float:
    return _expm1(rng._waiting_time() / _shape(a))


@elementwise(np.float64)
def _rayleigh(rng: Any, scale: float) -> float:
    return _scale(scale) * math.sqrt(2 * rng._waiting_time())


@elementwise(np.float64)
def _gumbel(rng: Any, loc: float, scale: float) -> float:
    return real(loc) - _scale(scale) * math.log(max(rng._waiting_time(), _LEAST_UNIT))


@elementwise(np.float64)
def _logistic(rng: Any, loc: float, scale: float) -> float:
    u = max(rng.unit(), _LEAST_UNIT)
    return real(loc) + _scale(scale) * math.log(u / (1 - u))


@elementwise(np.float64)
def _laplace(rng: Any, loc: float, scale: float) -> float:
    u = max(rng.unit(), _LEAST_UNIT)
    return real(loc) + _scale(scale) * (math.log(2 * u) if u < 0.5 else -math.log(2 - 2 * u))


@elementwise(np.float64)
def _wald(rng: Any, mean: float, scale: float) -> float:
    """One of the two roots that give a chi-squared number (Michael, Schucany and Haas 1976)."""
    shock = rng._gaussian()
    y = _shape(mean) * shock * shock / (2 * _shape(scale))
    stretch = 1 + y + math.sqrt(y * (y + 2))
    return real(mean) / stretch if rng.flip(stretch / (1 + stretch)) else real(mean) * stretch


def _one_random(rng: Any, size: None, dtype: Any) -> Any:
    return as_floats(rng._comparable(), dtype)


def _many_randoms(rng: Any, size: Any, dtype: Any) -> np.ndarray:
    drawn = as_floats(_uniform(rng, (0.0, 1.0), size), dtype)
    if drawn.itemsize < 8:
        for i in range(drawn.size):
            drawn.flat[i] = min(drawn.flat[i], _BELOW_ONE)
    return drawn


_random = by_size(_one_random, _many_randoms)


@compiler()
def _cholesky(covariance: np.ndarray) -> np.ndarray:
    """The lower triangular factor. A singular matrix, which LAPACK's routine refuses, gets columns of zeros."""
    count = len(covariance)
    factor = np.zeros((count, count))
    precision = 1e-10 if covariance.itemsize == 8 else 1e-6
    for column in range(count):
        for row in range(column, count):
            rest = np.float64(covariance[row, column])
            for earlier in range(column):
                rest -= factor[row, earlier] * factor[column, earlier]
            scale = math.sqrt(covariance[row, row] * covariance[column, column])
            if not abs(covariance[row, column] - covariance[column, row]) <= 1e-6 * scale:
                raise ModelError("a covariance matrix must be symmetric and positive semidefinite")
            if factor[column, column] > 0:
                factor[row, column] = rest / factor[column, column]
            elif row == column and rest > precision * scale:
                factor[row, column] = math.sqrt(rest)
            elif abs(rest) > math.sqrt(precision) * scale:
                raise ModelError("a covariance matrix must be symmetric and positive semidefinite")
    return factor


class ContinuousDraws(Struct):
    """The part of a model's `rng` whose outcomes cannot be listed."""

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        """A real number in [0, 1). Exact methods accept it as long as it is only compared.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of an array of draws. By default there is one draw. Exact methods refuse an array.
        dtype : {np.float64, np.float32}, optional
            That of an array of draws.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> 0 <= rng.random() < 1
        True
        """
        return _random(self, size, dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """A real number between `low` and `high`.

        Parameters
        ----------
        low, high : float or array_like, default 0 and 1
            The ends of the interval.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> bool(2 <= rng.uniform(2, 5) < 5)
        True
        """
        return _uniform(self, (low, high), size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """A normal number with standard deviation `scale`.

        Parameters
        ----------
        loc : float or array_like, default 0
            The mean.
        scale : float or array_like, default 1
            The standard deviation.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `scale` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.normal(10, 2, size=1000).std())
        2
        """
        return _normal(self, (loc, scale), size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """An exponential number with mean `scale`.

        Parameters
        ----------
        scale : float or array_like, default 1
            The mean, which is one over the rate.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `scale` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.exponential(2, size=1000).mean())
        2
        """
        return _exponential(self, (scale,), size)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        """A normal number with mean 0 and standard deviation 1.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default there is one draw.
        dtype : {np.float64, np.float32}, optional
            That of an array of draws.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.standard_normal(1000).std())
        1
        """
        return as_floats(_normal(self, (0.0, 1.0), size), dtype)

    def standard_exponential(self, size: Any = None, dtype: Any = None) -> Any:
        """An exponential number with mean 1.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default there is one draw.
        dtype : {np.float64, np.float32}, optional
            That of an array of draws.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.standard_exponential(1000).mean())
        1
        """
        return as_floats(_exponential(self, (1.0,), size), dtype)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        """A number whose logarithm is normal.

        Parameters
        ----------
        mean : float or array_like, default 0
            The mean of the logarithm.
        sigma : float or array_like, default 1
            The standard deviation of the logarithm.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `sigma` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.lognormal(1, 0.4, size=1000).mean())
        3
        """
        return _lognormal(self, (mean, sigma), size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        """A gamma number with mean `shape * scale`.

        Parameters
        ----------
        shape : float or array_like
            The shape.
        scale : float or array_like, default 1
            The scale, which is one over the rate.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `shape` or `scale` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.gamma(2, 3, size=1000).mean())
        6
        """
        return _gamma(self, (shape, scale), size)

    def standard_gamma(self, shape: Any, size: Any = None, dtype: Any = None) -> Any:
        """A gamma number with scale 1.

        Parameters
        ----------
        shape : float or array_like
            The shape, which is also the mean.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.
        dtype : {np.float64, np.float32}, optional
            That of an array of draws.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `shape` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.standard_gamma(2, size=1000).mean())
        2
        """
        return as_floats(_gamma(self, (shape, 1.0), size), dtype)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        """A chi-squared number.

        Parameters
        ----------
        df : float or array_like
            The degrees of freedom.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `df` is not positive.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.chisquare(4, size=1000).mean())
        4
        """
        return _chisquare(self, (df,), size)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        """A number from Student's t distribution.

        Parameters
        ----------
        df : float or array_like
            The degrees of freedom.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `df` is not positive.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.standard_t(5, size=1000).mean())
        0
        """
        return _standard_t(self, (df,), size)

    def standard_cauchy(self, size: Any = None) -> Any:
        """A Cauchy number with median 0 and quartiles -1 and 1.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default there is one draw.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(10 * (rng.standard_cauchy(1000) < 0).mean())
        5
        """
        return _cauchy(self, (1.0,), size)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        """A beta number, between 0 and 1, with mean `a / (a + b)`.

        Parameters
        ----------
        a, b : float or array_like
            The two shapes.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `a` or `b` is not positive.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(10 * rng.beta(2, 3, size=1000).mean())
        4
        """
        return _beta(self, (a, b), size)

    def power(self, a: Any, size: Any = None) -> Any:
        """A number between 0 and 1 whose distribution function is `x ** a`.

        Parameters
        ----------
        a : float or array_like
            The exponent.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `a` is not positive.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(10 * rng.power(4, size=1000).mean())
        8
        """
        return _beta(self, (a, 1.0), size)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        """A number whose density rises in a line from `left` to `mode`, and falls in a line to `right`.

        Parameters
        ----------
        left, mode, right : float or array_like
            The least, the likeliest and the greatest value.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            Unless `left <= mode <= right` and `left < right`.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.triangular(0, 1, 8, size=1000).mean())
        3
        """
        return _triangular(self, (left, mode, right), size)

    def weibull(self, a: Any, size: Any = None) -> Any:
        """A Weibull number with scale 1. Multiply it for another scale.

        Parameters
        ----------
        a : float or array_like
            The shape.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `a` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(10 * rng.weibull(2, size=1000).mean())
        9
        """
        return _weibull(self, (a,), size)

    def pareto(self, a: Any, size: Any = None) -> Any:
        """A Pareto II (Lomax) number, from 0. Add 1 for the classical Pareto distribution.

        Parameters
        ----------
        a : float or array_like
            The shape.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `a` is not positive.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(10 * rng.pareto(6, size=1000).mean())
        2
        """
        return _pareto(self, (a,), size)

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        """A Rayleigh number: the length of a vector of two independent normal numbers with mean 0.

        Parameters
        ----------
        scale : float or array_like, default 1
            Their standard deviation.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `scale` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.rayleigh(4, size=1000).mean())
        5
        """
        return _rayleigh(self, (scale,), size)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """A Gumbel number: the extreme value of type I, as in logit models of choice.

        Parameters
        ----------
        loc : float or array_like, default 0
            The mode.
        scale : float or array_like, default 1
            The scale.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `scale` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.gumbel(0, 3.5, size=1000).mean())
        2
        """
        return _gumbel(self, (loc, scale), size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """A logistic number.

        Parameters
        ----------
        loc : float or array_like, default 0
            The mean.
        scale : float or array_like, default 1
            The scale.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `scale` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.logistic(3, size=1000).mean())
        3
        """
        return _logistic(self, (loc, scale), size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """A Laplace (double exponential) number.

        Parameters
        ----------
        loc : float or array_like, default 0
            The mean.
        scale : float or array_like, default 1
            The mean distance from it.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `scale` is negative.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(abs(rng.laplace(0, 2, size=1000)).mean())
        2
        """
        return _laplace(self, (loc, scale), size)

    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        """A Wald (inverse Gaussian) number.

        Parameters
        ----------
        mean : float or array_like
            The mean.
        scale : float or array_like
            The shape, lambda. The variance is `mean ** 3 / scale`.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        float or ndarray

        Raises
        ------
        ModelError
            If `mean` or `scale` is not positive.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.wald(3, 9, size=1000).mean())
        3
        """
        return _wald(self, (mean, scale), size)

    def dirichlet(self, alpha: Any, size: Any = None) -> np.ndarray:
        """Shares that sum to 1, with means in proportion to `alpha`.

        Parameters
        ----------
        alpha : sequence of float
            The concentration of each share.
        size : int or tuple of int, optional
            The shape of an array of independent draws, each of which lies along one more, last axis.

        Returns
        -------
        ndarray

        Raises
        ------
        ModelError
            If a concentration is negative, or none is positive.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> rng.dirichlet([1, 4], size=1000).mean(axis=0).round(1).tolist()
        [0.2, 0.8]
        """
        weights = floats(alpha).astype(np.float64)
        if not (weights.ndim == 1 and (weights >= 0).all() and 0 < weights.sum() < math.inf):
            raise ModelError("rng.dirichlet needs a sequence of alpha >= 0, not all 0")
        drawn = np.zeros(as_shape(size) + (len(weights),))
        for shares in drawn.reshape(-1, len(weights)):
            left = 1.0
            for i in range(len(weights)):  # Each share is a beta number's part of what is left.
                rest = weights[i + 1 :].sum()
                if weights[i] > 0:
                    shares[i] = left * self._standard_beta(weights[i], rest) if rest > 0 else left
                    left -= shares[i]
        return drawn

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None) -> np.ndarray:
        """A vector of correlated normal numbers.

        Parameters
        ----------
        mean : sequence of float
            Their means.
        cov : array_like
            Their covariance matrix, which may be singular.
        size : int or tuple of int, optional
            The shape of an array of independent draws, each of which lies along one more, last axis.

        Returns
        -------
        ndarray

        Raises
        ------
        ModelError
            If `cov` does not match `mean`, or is not symmetric and positive semidefinite.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> rng.multivariate_normal([0, 5], [[4, 2], [2, 1]], size=1000).std(axis=0).round().tolist()
        [2.0, 1.0]
        """
        center = floats(mean)
        covariance = floats(cov)
        count = len(center)
        if center.ndim != 1 or count == 0 or covariance.shape != (count, count):
            raise ModelError("rng.multivariate_normal needs n means and a covariance matrix of n by n")
        factor = _cholesky(covariance)
        drawn = np.zeros(as_shape(size) + (count,))
        for vector in drawn.reshape(-1, count):
            for column in range(count):
                shock = self._gaussian() if factor[column, column] > 0 else 0.0
                for row in range(column, count):
                    vector[row] += factor[row, column] * shock
                vector[column] += center[column]
        return drawn
