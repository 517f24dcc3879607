"""The draws that users call, with NumPy's names and meanings.

Each is written once, on a few primitives that `Random` samples and `Tape` enumerates. The methods are plain
Python: the interpreter runs them as they are, and compiled models get them compiled.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from playout.errors import ModelError
from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

SUM_TOLERANCE = 1e-8
_INLINE = {"forceinline": True}


def _shape(a: Any, b: Any, size: Any) -> Any:
    return np.broadcast_shapes(np.shape(a), np.shape(b)) if size is None else size


def _at(parameter: Any, shape: Any, i: Any) -> Any:
    return np.broadcast_to(parameter, shape)[i]


@overload(_shape, strict=False)
def _compile_shape(a: Any, b: Any, size: Any) -> Any:
    if isinstance(size, types.NoneType):
        return lambda a, b, size: (np.asarray(a) + np.asarray(b)).shape
    return lambda a, b, size: size


@overload(_at, jit_options=_INLINE, strict=False)
def _compile_at(parameter: Any, shape: Any, i: Any) -> Any:
    if isinstance(parameter, types.Number | types.Boolean):
        return lambda parameter, shape, i: parameter
    return lambda parameter, shape, i: np.broadcast_to(np.asarray(parameter), shape)[i]


def _elementwise(dtype: type) -> Callable[[Any], Any]:
    """Extend `draw(rng, a, b)` to `(rng, a, b, size)`, broadcasting arrays of parameters as NumPy does."""

    def decorate(draw: Any) -> Any:
        register_jitable(**_INLINE)(draw)

        def one(rng, a, b, size):  # type: ignore[no-untyped-def]
            return draw(rng, a, b)

        def many(rng, a, b, size):  # type: ignore[no-untyped-def]
            out = np.empty(_shape(a, b, size), dtype)
            for i in np.ndindex(out.shape):
                out[i] = draw(rng, _at(a, out.shape, i), _at(b, out.shape, i))
            return out

        def either(rng, a, b, size):  # type: ignore[no-untyped-def]
            return (one if size is None and np.isscalar(a) and np.isscalar(b) else many)(rng, a, b, size)

        @overload(either, jit_options=_INLINE)
        def _(rng, a, b, size):  # type: ignore[no-untyped-def]
            single = all(isinstance(x, types.Number | types.Boolean) for x in (a, b))
            return one if single and isinstance(size, types.NoneType) else many

        one.__qualname__ = f"{draw.__name__}_one"
        many.__qualname__ = f"{draw.__name__}_many"
        return either

    return decorate


@inlined
def _whole(number: float) -> int:
    if number != np.int64(number):
        raise ModelError("this draw needs a whole number")
    return np.int64(number)  # type: ignore[return-value]


@inlined
def _real(number: float) -> float:
    """One of NumPy's small numbers would make the arithmetic that follows as narrow as itself."""
    return np.float64(number)


@inlined
def _probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ModelError("a probability must lie between 0 and 1")
    return 1.0 * p


@inlined
def _checked(p: np.ndarray, count: int) -> np.ndarray:
    if len(p) != count:
        raise ModelError("p must have one probability for each item")
    total = 0.0
    for probability in p:
        total += _probability(probability)
    if abs(total - 1) > max(SUM_TOLERANCE, 4 * np.finfo(p.dtype).eps):
        raise ModelError("the probabilities do not sum to 1")
    return p


@inlined
def _span(low: int, high: int) -> int:
    count = _whole(high) - _whole(low)
    if count <= 0:
        raise ModelError("rng.integers needs fewer than 2**63 numbers to choose from")
    return count


@_elementwise(np.int64)
def _integers(rng: Any, low: Any, high: Any) -> int:
    if high <= low:
        raise ModelError("rng.integers needs low < high")
    return _whole(low) + rng.below(_span(low, high))


@_elementwise(np.bool_)
def _bernoulli(rng: Any, p: float, _: int) -> bool:
    return rng.flip(_probability(p))


@_elementwise(np.int64)
def _binomial(rng: Any, n: int, p: float) -> int:
    if n < 0:
        raise ModelError("rng.binomial needs n >= 0")
    return rng._count_successes(_whole(n), _probability(p))


@_elementwise(np.int64)
def _poisson(rng: Any, lam: float, _: int) -> int:
    if not 0 <= lam < 1e15:
        raise ModelError("rng.poisson needs a mean from 0 to 1e15")
    return rng._count_arrivals(1.0 * lam)


@_elementwise(np.int64)
def _negative_binomial(rng: Any, n: float, p: float) -> int:
    if not (0 < p <= 1 and 0 < n < 1e14 * p):
        raise ModelError("this draw needs 0 < p <= 1, and a positive n with n / p below 1e14")
    return rng._count_failures(1.0 * n, 1.0 * p)


@_elementwise(np.float64)
def _uniform(rng: Any, low: float, high: float) -> float:
    return _real(low) + (_real(high) - _real(low)) * rng.unit()


@_elementwise(np.float64)
def _normal(rng: Any, loc: float, scale: float) -> float:
    if not scale >= 0:
        raise ModelError("rng.normal needs scale >= 0")
    return _real(loc) + _real(scale) * rng._gaussian()


@_elementwise(np.float64)
def _exponential(rng: Any, scale: float, _: int) -> float:
    if not scale >= 0:
        raise ModelError("rng.exponential needs scale >= 0")
    return _real(scale) * rng._waiting_time()


@register_jitable(**_INLINE)
def _past(high: Any, endpoint: bool) -> Any:
    """The first number that is not drawn, in 64 bits, as it may not fit the dtype of `high`."""
    return high + np.int64(endpoint)


def _items(a: Any) -> Any:
    """The population that `a` stands for: an int n means 0 to n - 1."""
    return range(a) if isinstance(a, int | np.integer) else a


def _item(a: Any, i: int) -> Any:
    return _items(a)[i]


def _floats(p: Any) -> np.ndarray:
    return p if isinstance(p, np.ndarray) and p.dtype.kind == "f" else np.array(p, np.float64)


def _as_array(a: Any) -> np.ndarray:
    return np.array(_items(a))


@overload(_items, jit_options=_INLINE, strict=False)
def _compile_items(a: Any) -> Any:
    return (lambda a: range(a)) if isinstance(a, types.Integer) else (lambda a: a)


@overload(_item, jit_options=_INLINE, strict=False)
def _compile_item(a: Any, i: Any) -> Any:
    if isinstance(a, types.RangeType):
        return lambda a, i: a.start + i * a.step
    return (lambda a, i: i) if isinstance(a, types.Integer) else (lambda a, i: a[i])


@overload(_floats, jit_options=_INLINE, strict=False)
def _compile_floats(p: Any) -> Any:
    if not isinstance(p, types.Array):
        return lambda p: np.array(p, np.float64)
    return (lambda p: p) if isinstance(p.dtype, types.Float) else (lambda p: p.astype(np.float64))


@overload(_as_array, strict=False)
def _compile_as_array(a: Any) -> Any:
    if isinstance(a, types.Integer | types.RangeType):
        return lambda a: np.array(list(_items(a)))
    return (lambda a: a.copy()) if isinstance(a, types.Array) else (lambda a: np.array(a))


def _by_size(one: Any, many: Any) -> Any:
    """`one(rng, size, *args)` if `size` is None, else `many`. Numba would want one type for the two results."""

    def either(rng: Any, size: Any, *args: Any) -> Any:
        return (one if size is None else many)(rng, size, *args)

    @overload(either, jit_options=_INLINE, strict=False)
    def _(rng: Any, size: Any, *args: Any) -> Any:
        return one if isinstance(size, types.NoneType) else many

    return either


def _one_choice(rng: Any, size: None, a: Any, replace: bool, p: Any) -> Any:
    return _item(a, rng._choose_position(len(_items(a)), p))


def _many_choices(rng: Any, size: Any, a: Any, replace: bool, p: Any) -> np.ndarray:
    return _as_array(a)[rng._choose_positions(len(_items(a)), size, replace, p)]


def _one_random(rng: Any, size: None) -> Any:
    return rng._comparable()


def _many_randoms(rng: Any, size: Any) -> np.ndarray:
    return _uniform(rng, 0.0, 1.0, size)


_choice = _by_size(_one_choice, _many_choices)
_random = _by_size(_one_random, _many_randoms)


class Draws(Struct):
    """What a model's `rng` offers. `size=` gives an array of draws."""

    def integers(self, low: Any, high: Any = None, size: Any = None, endpoint: bool = False) -> Any:
        """A whole number from `low` up to but without `high`, or from 0 up to but without `low`.

        Parameters
        ----------
        low : int or array_like
            The least number, or the bound above if `high` is not given.
        high : int or array_like, optional
            The bound above.
        size : int or tuple of int, optional
            The shape of an array of independent draws. By default it is that of the parameters.
        endpoint : bool, default False
            Whether the bound above may be drawn too.

        Returns
        -------
        int or ndarray

        Raises
        ------
        ModelError
            If the bounds are not whole numbers, or leave nothing to draw.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> sorted(set(rng.integers(1, 7, size=200).tolist()))
        [1, 2, 3, 4, 5, 6]
        """
        if high is None:
            return _integers(self, 0, _past(low, endpoint), size)
        return _integers(self, low, _past(high, endpoint), size)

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
        return _bernoulli(self, p, 0, size)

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
        return _binomial(self, n, p, size)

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
        return _poisson(self, lam, 0, size)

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
        return _negative_binomial(self, 1.0, p, size) + 1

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
        return _negative_binomial(self, n, p, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """A real number between `low` and `high`. Exact methods refuse it.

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
        return _uniform(self, low, high, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """A normal number with standard deviation `scale`. Exact methods refuse it.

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
        return _normal(self, loc, scale, size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """An exponential number with mean `scale`. Exact methods refuse it.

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
        return _exponential(self, scale, 0, size)

    def random(self, size: Any = None) -> Any:
        """A real number in [0, 1). Exact methods accept it as long as it is only compared.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of an array of draws. By default there is one draw. Exact methods refuse an array.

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
        return _random(self, size)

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

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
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
        return _choice(self, size, a, replace, p)

    def _choose_position(self, count: int, p: Any) -> int:
        if count == 0:
            raise ModelError("rng.choice has nothing to choose from")
        if p is None:
            return self.below(count)
        return self.pick(_checked(_floats(p), count))

    def _choose_positions(self, count: int, size: Any, replace: bool, p: Any) -> np.ndarray:
        weights = np.ones(count) if p is None else _checked(_floats(p), count).astype(np.float64)
        positions = np.empty(size, np.int64)
        if np.count_nonzero(weights) < (min(positions.size, 1) if replace else positions.size):
            raise ModelError("rng.choice has too few items to choose from")
        for i in np.ndindex(positions.shape):
            positions[i] = self.pick(weights)
            if not replace:
                weights[positions[i]] = 0.0
        return positions

    def multinomial(self, n: int, pvals: Any) -> np.ndarray:
        """How many of `n` trials fall in each class.

        Parameters
        ----------
        n : int
            The number of trials.
        pvals : sequence of float
            The probability of each class.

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
        probabilities = _checked(_floats(pvals), len(pvals))
        counts = np.zeros(len(probabilities), np.int64)
        left = _whole(n)
        for i in range(len(probabilities)):
            if probabilities[i] > 0:
                counts[i] = _binomial(self, left, min(probabilities[i] / probabilities[i:].sum(), 1.0), None)
                left -= counts[i]
        return counts

    def _order(self, count: int) -> np.ndarray:
        positions = np.arange(count)
        for i in range(count - 1, 0, -1):
            j = self.below(i + 1)
            positions[i], positions[j] = positions[j], positions[i]
        return positions

    def permutation(self, x: Any) -> np.ndarray:
        """The items of `x`, or the numbers below the int `x`, as an array in random order.

        Parameters
        ----------
        x : sequence or int
            The items, which are left as they are. An int stands for `range(x)`.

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
        return _as_array(x)[self._order(len(_items(x)))]

    def shuffle(self, x: Any) -> None:
        """Put a list or an array in random order, in place.

        Parameters
        ----------
        x : list or ndarray
            The items. An array is shuffled along its first axis.

        Examples
        --------
        >>> import playout as po
        >>> rng = po.Random(0)
        >>> cards = [1, 2, 3]
        >>> rng.shuffle(cards)
        >>> sorted(cards)
        [1, 2, 3]
        """
        before = x.copy()
        for i, j in enumerate(self._order(len(x))):
            x[i] = before[j]
