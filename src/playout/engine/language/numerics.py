"""Everyday calls into NumPy and `math` that Numba lacks."""

import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import intrinsic

from playout.engine.language.containers import iterable, new_list
from playout.engine.language.inlining import glue
from playout.engine.language.kinds import (
    ListedType,
    as_plain_array,
    is_number,
    is_rows,
    is_tuple,
    same,
    uniform,
)
from playout.engine.language.operations import INT, Operation, present, wide
from playout.engine.language.operators import binary

_multiply = binary(operator.mul)


def _along_axis(name: str) -> Any:
    whole = getattr(np, name)

    def reduce(matrix: np.ndarray, axis: int) -> np.ndarray:
        if not -2 <= axis < 2:
            raise ValueError
        return np.array(
            [whole(matrix[i, :] if axis % 2 else matrix[:, i]) for i in range(matrix.shape[~axis % 2])]
        )

    reduce.__qualname__ = f"{name}_along_axis"
    return glue(reduce)


ALONG_AXIS = {name: _along_axis(name) for name in ("any", "all", "min", "max", "mean", "prod")}
"""Methods and functions of a matrix that take `axis`."""


@glue
def _trace(matrix: np.ndarray) -> Any:
    return np.diag(matrix).sum()


MATRIX_METHODS = {"trace": _trace, "diagonal": glue(lambda matrix: np.diag(matrix))}


@glue
def _clip_number(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


@glue
def _dot_vectors(a: np.ndarray, b: np.ndarray) -> Any:
    if len(a) != len(b):
        raise ValueError
    total = 0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@Operation
def _dot(a: Any, b: Any) -> Any:
    """Numba's own takes only floats."""
    is_plain = all(
        isinstance(x, types.Array) and x.ndim == 1 and x.dtype in (INT, types.float64) for x in (a, b)
    )
    return _dot_vectors if is_plain else np.dot


@glue
def _comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError
    ways = int(k <= n)
    for i in range(min(k, n - k)):
        ways = _multiply(ways, n - i) // (i + 1)
    return ways


@glue
def _factorial(n: int) -> int:
    if n < 0:
        raise ValueError
    product = 1
    for i in range(n):
        product = _multiply(product, i + 1)
    return product


@glue
def _list_rows(rows: Any) -> Any:
    return [new_list(row) for row in iterable(rows)]


@Operation
def array_like(items: Any) -> Any:
    """What `np.array` is given. Numba's takes no array, and a list that is a parameter is held as one."""
    if isinstance(items, types.Array):
        return {1: new_list, 2: _list_rows}.get(items.ndim, same)
    if is_tuple(items) and any(isinstance(row, types.Array) for row in items):
        return _list_rows
    return uniform if is_rows(items) else same


@Operation
def as_array(items: Any) -> Any:
    """A list or tuple as an array, for a function of `ON_SEQUENCES`."""
    return _array_of if is_tuple(items) or isinstance(items, types.List) else same


@glue
def _array_of(items: Any) -> np.ndarray:
    return np.array(new_list(items))


ON_SEQUENCES = np.sum, np.mean, np.prod, np.max, np.min, np.argmax, np.argmin, np.cumsum, np.any, np.all


@glue
def _is_close(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    gap = abs(1.0 * a - b)
    return a == b or (gap < math.inf and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


@intrinsic
def _ones(typing: Any, n: Any) -> Any:
    return INT(INT), lambda context, builder, signature, args: builder.ctpop(args[0])


def _on_ints(function: Any) -> Operation:
    def choose(*args: Any) -> Any:
        if any(wide(arg) != INT for arg in args):
            raise TypingError("whole numbers are needed")
        return function, *[INT] * len(args)

    return Operation(choose)


INT_METHODS = {"bit_count": _on_ints(glue(lambda n: _ones(abs(n))))}

NUMERICS = {
    math.isclose: _is_close,
    np.power: Operation(lambda a, b: binary(operator.pow)),
    np.asarray: Operation(lambda x, *rest: as_plain_array if isinstance(x, ListedType) else np.asarray),
    np.trace: _trace,
    np.diagonal: MATRIX_METHODS["diagonal"],
    np.clip: Operation(lambda x, *bounds: _clip_number if is_number(present(x)) else np.clip),
    np.dot: _dot,
    np.fill_diagonal: Operation(lambda x, *rest: x.mutable and np.fill_diagonal),
    math.comb: _on_ints(_comb),
    math.factorial: _on_ints(_factorial),
}
