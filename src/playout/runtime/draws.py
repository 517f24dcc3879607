"""The draws that users call, with NumPy's names and meanings: the discrete ones, and `continuous_draws` by inheritance.

Each is written once, on a few primitives that `Random` samples and `Tape` enumerates. The methods are plain
Python: the interpreter runs them as they are, and compiled models get them compiled.
"""

import difflib
import math
from typing import Any

import numpy as np

from playout.errors import ModelError
from playout.runtime.continuous_draws import ContinuousDraws
from playout.runtime.draw_arguments import (
    as_shape,
    at,
    by_size,
    check_probabilities,
    elementwise,
    floats,
    is_array,
    item,
    items,
    probability,
    result_shape,
    spread,
    taken,
    whole,
    with_dtype,
)
from playout.runtime.jit import compiler, inlined

_IN_PLACE_OF = {
    "randint": "rng.integers(low, high), with endpoint=True if high may be drawn",
    "randrange": "rng.integers(low, high)",
    "random_integers": "rng.integers(low, high, endpoint=True)",
    "getrandbits": "rng.integers(2**bits)",
    "bytes": "rng.integers(256, size=length)",
    "rand": "rng.random(size)",
    "random_sample": "rng.random(size)",
    "randn": "rng.standard_normal(size)",
    "gauss": "rng.normal(mean, deviation)",
    "normalvariate": "rng.normal(mean, deviation)",
    "expovariate": "rng.exponential(1 / rate)",
    "choices": "rng.choice(items, size, p=probabilities)",
    "categorical": "rng.choice(len(p), p=p)",
    "sample": "rng.choice(items, size, replace=False)",
    "permuted": "rng.permutation(x), for each row",
    "f": "rng.chisquare(m) / m / (rng.chisquare(n) / n)",
    "noncentral_chisquare": "rng.chisquare(df + 2 * rng.poisson(nonc / 2))",
    "vonmises": "rng.normal(mu, kappa**-0.5), which is close to it for a large kappa",
    "zipf": "rng.draw(d), with d = po.Distribution(scipy.stats.zipfian(a, n))",
    "logseries": "rng.draw(d), with d = po.Distribution(scipy.stats.logser(p))",
}
"""What to write for draws that NumPy, its older generator or Python's `random` has, and `rng` has not."""

_GREATEST = 2**63 - 1
_WIDEST = -(2**63)  # 2**63, wrapped around.


@inlined
def _span(low: int, high: int, endpoint: bool) -> int:
    """How many numbers there are to draw from."""
    if high < low or (high == low and not endpoint):
        raise ModelError("rng.integers needs low < high")
    count = whole(high) - whole(low) + (1 if endpoint else 0)
    if count <= 0 and count != _WIDEST:
        raise ModelError("rng.integers needs at most 2**63 numbers to choose from")
    return count


@elementwise(np.int64)
def _integers(rng: Any, low: Any, high: Any, endpoint: bool) -> int:
    ends_int64 = high > _GREATEST and high - 1 == _GREATEST and not endpoint
    count = _span(low, _GREATEST, True) if ends_int64 else _span(low, high, endpoint)
    if count == _WIDEST:
        return whole(low) + (rng.below(2) << 62) + rng.below(1 << 62)
    return whole(low) + rng.below(count)


@elementwise(np.bool_)
def _bernoulli(rng: Any, p: float) -> bool:
    return rng.flip(probability(p))


@elementwise(np.int64)
def _binomial(rng: Any, n: int, p: float) -> int:
    if n < 0:
        raise ModelError("rng.binomial needs n >= 0")
    return rng._count_successes(whole(n), probability(p))


@elementwise(np.int64)
def _poisson(rng: Any, lam: float) -> int:
    if not 0 <= lam < 1e15:
        raise ModelError("rng.poisson needs a mean from 0 to 1e15")
    return rng._count_arrivals(1.0 * lam)


@elementwise(np.int64)
def _negative_binomial(rng: Any, n: float, p: float) -> int:
    if not (0 < p <= 1 and 0 < n < 1e14 * p):
        raise ModelError("this draw needs 0 < p <= 1, and a positive n with n / p below 1e14")
    return rng._count_failures(1.0 * n, 1.0 * p)


@elementwise(np.int64)
def _hypergeometric(rng: Any, ngood: int, nbad: int, nsample: int) -> int:
    least, weights = _hypergeometric_weights(whole(ngood), whole(nbad), whole(nsample))
    return least + rng.pick(weights)


@compiler()
def _hypergeometric_weights(good: int, bad: int, sample: int) -> tuple[int, np.ndarray]:
    """The least count whose probability does not underflow, and numbers in proportion to those from there on."""
    if not (0 <= good < 1e9 and 0 <= bad < 1e9 and 0 <= sample <= good + bad):
        raise ModelError("this draw needs counts from 0 to 1e9, and a sample no larger than their sum")
    mode = (sample + 1) * (good + 1) // (good + bad + 2)
    reach = int(200 + 40 * math.sqrt(mode))
    least = max(0, sample - bad, mode - reach)
    most = min(good, sample, mode + reach)
    weights = np.ones(most - least + 1)
    for k in range(mode, most):
        weights[k + 1 - least] = weights[k - least] * (
            (good - k) * (sample - k) / ((k + 1) * (bad - sample + k + 1))
        )
    for k in range(mode, least, -1):
        weights[k - 1 - least] = weights[k - least] * (
            k * (bad - sample + k) / ((good - k + 1) * (sample - k + 1))
        )
    return least, weights


def _one_choice(rng: Any, size: None, a: Any, replace: bool, p: Any, axis: int, shuffle: bool) -> Any:
    population = items(a, axis)
    return item(population, rng._choose_position(len(population), p))


def _many_choices(rng: Any, size: Any, a: Any, replace: bool, p: Any, axis: int, shuffle: bool) -> np.ndarray:
    positions = np.empty(size, np.int64)
    rng._choose_positions(len(items(a, axis)), replace, p, shuffle, positions.reshape(-1))
    return taken(a, positions, axis)


_choice = by_size(_one_choice, _many_choices)


class Draws(ContinuousDraws):
    """What a model's `rng` offers. `size=` gives an array of draws."""

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
        draws = [draw for kind in (Draws, ContinuousDraws) for draw in vars(kind) if not draw.startswith("_")]
        [nearest] = difflib.get_close_matches(name, draws, 1, 0)
        advice = (
            f"Write {_IN_PLACE_OF[name]}." if name in _IN_PLACE_OF else f"The nearest name is rng.{nearest}."
        )
        raise AttributeError(f"rng has no {name}. {advice}")

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: bool = False
    ) -> Any:
        """A whole number from `low` up to but without `high`, or from 0 up to but without `low`.

        Parameters
        ----------
        low : int or array_like
            The least number, or the bound above if `high` is not given.
        high : int or array_like, optional
            The bound above.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.
        dtype : dtype, optional
            That of an array of draws; `np.int64` by default. A single draw is always a Python int.
        endpoint : bool, default False
            Whether the bound above may be drawn too.

        Returns
        -------
        int or ndarray

        Raises
        ------
        ModelError
            If the bounds are not whole numbers, leave nothing to draw, or do not fit `dtype`.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> sorted(set(rng.integers(1, 7, size=200).tolist()))
        [1, 2, 3, 4, 5, 6]
        """
        if high is None:
            return self._between(0, low, size, dtype, endpoint)
        return self._between(low, high, size, dtype, endpoint)

    def _between(self, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool) -> Any:
        drawn = _integers(self, (low, high, endpoint), size)
        if dtype is not None:
            least = np.asarray(low).astype(np.int64).ravel()
            most = np.asarray(high).astype(np.int64).ravel() - (0 if endpoint else 1)
            if (least.astype(dtype) != least).any() or (most.astype(dtype) != most).any():
                raise ModelError("the bounds of rng.integers do not fit its dtype")
        return with_dtype(drawn, dtype)

    def bernoulli(self, p: Any, size: Any = None) -> Any:
        """True with probability `p`.

        Parameters
        ----------
        p : float or array_like
            The probability of True.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        bool or ndarray

        Raises
        ------
        ModelError
            If `p` is not between 0 and 1.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> rng.bernoulli([0.0, 1.0]).tolist()
        [False, True]
        """
        return _bernoulli(self, (p,), size)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """The number of successes in `n` trials.

        Parameters
        ----------
        n : int or array_like
            The number of trials.
        p : float or array_like
            The probability of success in each.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        int or ndarray

        Raises
        ------
        ModelError
            If `n` is negative or not whole, or `p` is not between 0 and 1.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.binomial(10, 0.3, size=1000).mean())
        3
        """
        return _binomial(self, (n, p), size)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        """A Poisson count with mean `lam`.

        Parameters
        ----------
        lam : float or array_like, default 1
            The mean.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        int or ndarray

        Raises
        ------
        ModelError
            If `lam` is not between 0 and 1e15.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.poisson(5, size=1000).mean())
        5
        """
        return _poisson(self, (lam,), size)

    def geometric(self, p: Any, size: Any = None) -> Any:
        """The number of trials up to and including the first success.

        Parameters
        ----------
        p : float or array_like
            The probability of success in each trial.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        int or ndarray

        Raises
        ------
        ModelError
            If `p` is not above 1e-14 and at most 1.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.geometric(0.5, size=1000).mean())
        2
        """
        return _negative_binomial(self, (1.0, p), size) + 1

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """The number of failures before `n` successes.

        Parameters
        ----------
        n : float or array_like
            The number of successes, which need not be whole.
        p : float or array_like
            The probability of success in each trial.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        int or ndarray

        Raises
        ------
        ModelError
            If `p` is not in (0, 1], `n` is not positive, or `n / p` is 1e14 or more.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.negative_binomial(3, 0.5, size=1000).mean())
        3
        """
        return _negative_binomial(self, (n, p), size)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        """The number of good items in a sample that is drawn without replacement.

        Parameters
        ----------
        ngood, nbad : int or array_like
            The numbers of good and bad items.
        nsample : int or array_like
            The size of the sample.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.

        Returns
        -------
        int or ndarray

        Raises
        ------
        ModelError
            If a number is negative, not whole or 1e9 or more, or the sample is larger than the population.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> round(rng.hypergeometric(30, 20, 5, size=1000).mean())
        3
        """
        return _hypergeometric(self, (ngood, nbad, nsample), size)

    def draw(self, distribution: Any) -> Any:
        """One of the values of a `po.Distribution`, in constant time.

        Parameters
        ----------
        distribution : Distribution
            The values and their probabilities.

        Returns
        -------
        object
            One of `distribution.values`.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> weather = po.Distribution(["sun", "rain"], [0.7, 0.3])
        >>> rng.draw(weather) in weather.values
        True
        """
        table = distribution.table
        return distribution.outcomes[self.pick_from(table)]

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """An item of the sequence `a`, or a number below the int `a`, with probabilities `p`.

        Parameters
        ----------
        a : sequence or int
            The items. An int stands for `range(a)`.
        size : int or tuple of int, optional
            The shape of an array of draws. By default there is one draw.
        replace : bool, default True
            Whether an item may be drawn more than once.
        p : sequence of float, optional
            The probability of each item. By default all are equally likely.
        axis : int, default 0
            The axis along which the items of an array lie.
        shuffle : bool, default True
            Whether equally likely items that are drawn without replacement must come in random order.

        Returns
        -------
        object or ndarray

        Raises
        ------
        ModelError
            If there are too few items, or `p` is not one probability for each item with a sum of 1.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> rng.choice(["left", "right"], p=[0, 1])
        'right'
        """
        return _choice(self, size, a, replace, p, axis, shuffle)

    def _choose_position(self, count: int, p: Any) -> int:
        if count == 0:
            raise ModelError("rng.choice has nothing to choose from")
        if p is None:
            return self.below(count)
        probabilities = floats(p)
        if probabilities.shape != (count,):
            raise ModelError("p must have one probability for each item")
        return self._pick_checked(probabilities)

    def _choose_positions(
        self, count: int, replace: bool, p: Any, shuffle: bool, positions: np.ndarray
    ) -> None:
        """Fill `positions` with draws from 0 to `count - 1`."""
        if replace:
            for i in range(len(positions)):
                positions[i] = self._choose_position(count, p)
            return
        weights = np.ones(count) if p is None else floats(p).astype(np.float64)
        if p is not None:
            check_probabilities(floats(p))
        if weights.shape != (count,):
            raise ModelError("p must have one probability for each item")
        if np.count_nonzero(weights) < len(positions):
            raise ModelError("rng.choice has too few items to choose from")
        for i in range(len(positions)):
            if p is None and not shuffle:  # Floyd's algorithm, as in NumPy.
                last = count - len(positions) + i
                position = self.below(last + 1)
                positions[i] = position if weights[position] else last
            else:
                positions[i] = self.pick(weights)
            weights[positions[i]] = 0.0

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> np.ndarray:
        """How many of `n` trials fall in each class.

        Parameters
        ----------
        n : int or array_like
            The number of trials.
        pvals : sequence of float
            The probability of each class. The last is read too, where NumPy takes what the others leave.
        size : int or tuple of int, optional
            The shape of an array of independent draws, each of which lies along one more, last axis.

        Returns
        -------
        ndarray
            A count for each class.

        Raises
        ------
        ModelError
            If `n` is negative or not whole, or the probabilities do not sum to 1.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> int(rng.multinomial(10, [0.2, 0.5, 0.3]).sum())
        10
        """
        p = floats(pvals)
        check_probabilities(p)
        shape = result_shape((n,), size)
        trials = spread((n,), shape)
        drawn = np.zeros(shape + (len(p),), np.int64)
        for draw, counts in enumerate(drawn.reshape(-1, len(p))):
            left = whole(at(trials, draw)[0])
            for i in range(len(p)):
                if p[i] > 0:
                    counts[i] = _binomial(self, (left, min(p[i] / p[i:].sum(), 1.0)), None)
                    left -= counts[i]
        return drawn

    def multivariate_hypergeometric(self, colors: Any, nsample: int, size: Any = None) -> np.ndarray:
        """How many items of each kind are in a sample that is drawn without replacement.

        Parameters
        ----------
        colors : sequence of int
            The number of items of each kind.
        nsample : int
            The size of the sample.
        size : int or tuple of int, optional
            The shape of an array of independent draws, each of which lies along one more, last axis.

        Returns
        -------
        ndarray
            A count for each kind.

        Raises
        ------
        ModelError
            As `hypergeometric` does.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> rng.multivariate_hypergeometric([2, 0, 3], 5).tolist()
        [2, 0, 3]
        """
        urn = floats(colors)
        if len(urn) == 0:
            raise ModelError("rng.multivariate_hypergeometric has nothing to choose from")
        drawn = np.zeros(as_shape(size) + (len(urn),), np.int64)
        for counts in drawn.reshape(-1, len(urn)):
            left = whole(nsample)
            for i in range(len(urn)):
                counts[i] = _hypergeometric(self, (urn[i], urn[i + 1 :].sum(), left), None)
                left -= counts[i]
        return drawn

    def _order(self, count: int) -> np.ndarray:
        positions = np.arange(count)
        for i in range(count - 1, 0, -1):
            j = self.below(i + 1)
            positions[i], positions[j] = positions[j], positions[i]
        return positions

    def permutation(self, x: Any, axis: int = 0) -> np.ndarray:
        """The items of `x`, or the numbers below the int `x`, as an array in random order.

        Parameters
        ----------
        x : sequence or int
            The items, which are left as they are. An int stands for `range(x)`.
        axis : int, default 0
            The axis along which the items of an array lie.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> sorted(rng.permutation(4).tolist())
        [0, 1, 2, 3]
        """
        return taken(x, self._order(len(items(x, axis))), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put a list or an array in random order, in place.

        Parameters
        ----------
        x : list or ndarray
            The items.
        axis : int, default 0
            The axis along which the items of an array lie.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> cards = [1, 2, 3]
        >>> rng.shuffle(cards)
        >>> sorted(cards)
        [1, 2, 3]
        """
        if axis != 0 and not is_array(x):
            raise ModelError("rng.shuffle takes axis= only for an array")
        population = items(x, axis)
        before = population.copy()
        for i, j in enumerate(self._order(len(population))):
            population[i] = before[j]
