"""What a draw does with NumPy's kinds of arguments: arrays of parameters, `size=`, `dtype=` and `axis=`.

Each function is plain Python for the interpreter. Where its result's type depends on its arguments' types, an overload
gives compiled code the branch for those types.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from playout.errors import ModelError
from playout.runtime.jit import inlined

SUM_TOLERANCE = 2.0**-26  # NumPy's: the square root of the precision.
FLOAT32_SUM_TOLERANCE = 2.0**-11.5
INLINE = {"forceinline": True}


def _compiles(function: Any) -> Any:
    return overload(function, jit_options=INLINE, strict=False)


def _is_number(kind: Any) -> bool:
    return isinstance(kind, types.Number | types.Boolean | types.IntEnumMember)


def _has_axes(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.ndim > 1


# Single numbers.


@inlined
def whole(number: float) -> int:
    if number != np.int64(number):
        raise ModelError("this draw needs a whole number")
    return np.int64(number)  # type: ignore[return-value]


@inlined
def real(number: float) -> float:
    """One of NumPy's small numbers would make the arithmetic that follows as narrow as itself."""
    return np.float64(number)


@inlined
def probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ModelError("a probability must lie between 0 and 1")
    return 1.0 * p


@inlined
def check_probabilities(p: np.ndarray) -> None:
    total = 0.0
    for each in p:
        if not each >= 0:
            raise ModelError("a probability must lie between 0 and 1")
        total += each
    if not abs(total - 1) <= (SUM_TOLERANCE if p.itemsize == 8 else FLOAT32_SUM_TOLERANCE):
        raise ModelError("the probabilities do not sum to 1")


# Arrays of parameters, and `size=`.


def as_shape(size: Any) -> Any:
    """`size` as a tuple."""
    return () if size is None else (size,) if np.isscalar(size) else tuple(size)


@_compiles(as_shape)
def _compile_as_shape(size: Any) -> Any:
    if isinstance(size, types.NoneType):
        return lambda size: ()
    return (lambda size: (np.int64(size),)) if _is_number(size) else (lambda size: size)


def result_shape(parameters: tuple[Any, ...], size: Any) -> Any:
    """The shape of an array of draws: `size`, or else the one to which the parameters broadcast."""
    return np.broadcast_shapes(*map(np.shape, parameters)) if size is None else as_shape(size)


@_compiles(result_shape)
def _compile_result_shape(parameters: Any, size: Any) -> Any:
    if not isinstance(size, types.NoneType) or not len(parameters):
        return lambda parameters, size: as_shape(size)
    if _is_number(parameters[0]):
        return lambda parameters, size: result_shape(parameters[1:], None)
    if all(map(_is_number, parameters.types[1:])):
        return lambda parameters, size: np.asarray(parameters[0]).shape
    return lambda parameters, size: np.broadcast_shapes(
        np.asarray(parameters[0]).shape, result_shape(parameters[1:], None)
    )


def spread(parameters: tuple[Any, ...], shape: Any) -> Any:
    """The parameters, with each array flattened to a cell for each draw."""
    return tuple(x if np.isscalar(x) else np.broadcast_to(x, shape).ravel() for x in parameters)


@_compiles(spread)
def _compile_spread(parameters: Any, shape: Any) -> Any:
    if all(map(_is_number, parameters)):
        return lambda parameters, shape: parameters
    if _is_number(parameters[0]):
        return lambda parameters, shape: parameters[:1] + spread(parameters[1:], shape)
    return lambda parameters, shape: (
        (_cells(np.asarray(parameters[0]), shape),) + spread(parameters[1:], shape)
    )


@register_jitable(**INLINE)
def _cells(array: np.ndarray, shape: Any) -> np.ndarray:
    return array.flatten() if array.shape == shape else np.broadcast_to(array, shape).flatten()


def at(parameters: tuple[Any, ...], i: int) -> Any:
    """Those for draw `i`, of parameters that are `spread`."""
    return tuple(x[i] if isinstance(x, np.ndarray) else x for x in parameters)


@_compiles(at)
def _compile_at(parameters: Any, i: Any) -> Any:
    if all(map(_is_number, parameters)):
        return lambda parameters, i: parameters
    if _is_number(parameters[0]):
        return lambda parameters, i: parameters[:1] + at(parameters[1:], i)
    return lambda parameters, i: (parameters[0][i],) + at(parameters[1:], i)


def elementwise(dtype: type) -> Callable[[Any], Any]:
    """Extend `draw(rng, *parameters)` to `(rng, parameters, size)`, broadcasting arrays of parameters as NumPy does."""

    def decorate(draw: Any) -> Any:
        register_jitable(**INLINE)(draw)

        def one(rng: Any, parameters: Any, size: Any) -> Any:
            return draw(rng, *parameters)

        def many(rng: Any, parameters: Any, size: Any) -> Any:
            drawn = np.empty(result_shape(parameters, size), dtype)
            cells = spread(parameters, drawn.shape)
            for i in range(drawn.size):
                drawn.flat[i] = draw(rng, *at(cells, i))
            return drawn

        def either(rng: Any, parameters: Any, size: Any) -> Any:
            is_single = size is None and all(map(np.isscalar, parameters))
            return (one if is_single else many)(rng, parameters, size)

        @_compiles(either)
        def _(rng: Any, parameters: Any, size: Any) -> Any:
            return one if isinstance(size, types.NoneType) and all(map(_is_number, parameters)) else many

        one.__qualname__ = f"{draw.__name__}_one"
        many.__qualname__ = f"{draw.__name__}_many"
        return either

    return decorate


def by_size(one: Any, many: Any) -> Any:
    """`one(rng, size, *args)` if `size` is None, else `many`. Numba would want one type for the two results."""

    def either(rng: Any, size: Any, *args: Any) -> Any:
        return (one if size is None else many)(rng, size, *args)

    @_compiles(either)
    def _(rng: Any, size: Any, *args: Any) -> Any:
        return one if isinstance(size, types.NoneType) else many

    return either


def floats(x: Any) -> np.ndarray:
    """`x` as an array of floats, copied only if it is not one."""
    return x if isinstance(x, np.ndarray) and x.dtype in (np.float32, np.float64) else np.array(x, np.float64)


@_compiles(floats)
def _compile_floats(x: Any) -> Any:
    def stacked(x: Any) -> np.ndarray:
        if len(x) == 0 or min([len(row) for row in x]) != max([len(row) for row in x]):
            raise ModelError("the rows of a matrix must have one length")
        matrix = np.empty((len(x), len(x[0])))
        for i, row in enumerate(x):
            matrix[i] = row
        return matrix

    if isinstance(getattr(x, "dtype", None), types.Array):
        return stacked
    if not isinstance(x, types.Array):
        return lambda x: np.array(x, np.float64)
    return (lambda x: x) if isinstance(x.dtype, types.Float) else (lambda x: x.astype(np.float64))


# `dtype=`.


def with_dtype(drawn: Any, dtype: Any) -> Any:
    """An array of draws as `dtype`, if that is given. A single draw stays one of Python's numbers."""
    return drawn.astype(dtype) if dtype is not None and isinstance(drawn, np.ndarray) else drawn


@_compiles(with_dtype)
def _compile_with_dtype(drawn: Any, dtype: Any) -> Any:
    if isinstance(dtype, types.NoneType) or not isinstance(drawn, types.Array):
        return lambda drawn, dtype: drawn
    return lambda drawn, dtype: drawn.astype(dtype)


@register_jitable(**INLINE)
def as_floats(drawn: Any, dtype: Any) -> Any:
    """`with_dtype`, for real numbers."""
    if dtype is not None and np.full(1, 0.5).astype(dtype)[0] != 0.5:
        raise ModelError("dtype must be np.float64 or np.float32")
    return with_dtype(drawn, dtype)


# Populations, and `axis=`.


def is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray)


@_compiles(is_array)
def _compile_is_array(x: Any) -> Any:
    return (lambda x: True) if isinstance(x, types.Array) else (lambda x: False)


def items(a: Any, axis: int) -> Any:
    """The population that `a` stands for: an int n means 0 to n - 1, and an array its slices along `axis`."""
    if isinstance(a, int | np.integer):
        a = range(a)
    return a if axis == 0 else np.moveaxis(np.asarray(a), axis, 0)


@_compiles(items)
def _compile_items(a: Any, axis: Any) -> Any:
    def slices(a: Any, axis: Any) -> Any:
        return np.moveaxis(a, axis, 0)

    def numbers(a: Any, axis: Any) -> Any:
        return items(range(a), axis)

    def sequence(a: Any, axis: Any) -> Any:
        if axis != 0 and not (axis == -1 and is_array(a)):
            raise ModelError("axis= needs an array")  # The interpreter makes one.
        return a

    return slices if _has_axes(a) else numbers if isinstance(a, types.Integer) else sequence


def item(population: Any, i: int) -> Any:
    return population[i]


@_compiles(item)
def _compile_item(population: Any, i: Any) -> Any:
    if isinstance(population, types.RangeType):
        return lambda population, i: population.start + i * population.step
    return lambda population, i: population[i]


def taken(a: Any, positions: np.ndarray, axis: int) -> np.ndarray:
    """A new array of the `items` at these positions."""
    return np.take(np.array(items(a, 0)), positions, axis)


@_compiles(taken)
def _compile_taken(a: Any, positions: Any, axis: Any) -> Any:
    def slices(a: Any, positions: Any, axis: Any) -> Any:
        return np.moveaxis(items(a, axis)[positions], 0, axis).copy()

    def cells(a: Any, positions: Any, axis: Any) -> Any:
        return items(a, axis)[positions.ravel()].reshape(positions.shape)

    def numbers(a: Any, positions: Any, axis: Any) -> Any:
        population = items(a, axis)
        return population.start + positions * population.step

    def listed(a: Any, positions: Any, axis: Any) -> Any:
        return taken(np.array(a), positions, axis)

    if _has_axes(a):
        return slices if positions.ndim == 1 else None
    if isinstance(a, types.Array):
        return cells
    return numbers if isinstance(a, types.Integer | types.RangeType) else listed
