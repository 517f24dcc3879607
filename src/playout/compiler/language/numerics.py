"""Calls into NumPy that Numba lacks, or whose answers in Numba are not always NumPy's. Sums add in NumPy's order."""

import functools
import math
from typing import Any

import numpy as np
from numba import TypingError, types

from playout.compiler.language.conversions import as_array, narrowed
from playout.compiler.language.elementwise import dtype_of, elementwise, promoted
from playout.compiler.language.forms import array_type
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import is_number, same, word_of
from playout.compiler.language.operations import FLOAT, INT, Operation, compiled_lambda, wide
from playout.runtime.faults import Differs
from playout.runtime.symbols import symbol_code

_STABLE, _MERGESORT, _LEFT, _RIGHT = map(symbol_code, ("stable", "mergesort", "left", "right"))
_maximum, _minimum = map(elementwise, (np.maximum, np.minimum))
_multiply, _subtract = map(elementwise, (np.multiply, np.subtract))


@functools.cache
def along_axis(whole: Any) -> Any:
    """`whole(matrix, axis)`, for a reduction whose order does not matter."""

    def reduce(matrix: np.ndarray, axis: int) -> np.ndarray:
        rows = lines(matrix, axis)
        if rows.size == 0:
            raise Differs("an empty matrix is reduced along an axis")
        return np.array([whole(rows[i]) for i in range(len(rows))])

    reduce.__qualname__ = f"{whole.__name__}_along_axis"
    return inline_jit(reduce)


@functools.cache
def along_only_axis(whole: Any) -> Any:
    return compiled_lambda("vector, axis", "whole(only(vector, axis))", whole=whole, only=_with_only_axis)


@inline_jit
def _with_only_axis(vector: np.ndarray, axis: int) -> np.ndarray:
    if not -1 <= axis <= 0:
        raise ValueError
    return vector


spread = inline_jit(lambda array: _subtract(array.max(), array.min()))
diagonal = inline_jit(lambda matrix: np.diag(matrix))
clip = inline_jit(lambda x, low, high: _minimum(_maximum(x, low), high))
clip_below = inline_jit(lambda x, low, high=None: _maximum(x, low))
clip_above = inline_jit(lambda x, _, high: _minimum(x, high))
take = inline_jit(lambda vector, positions: vector[_inside(positions, len(vector))])
full = inline_jit(lambda shape, fill_value, dtype: np.full(shape, narrowed(fill_value, dtype), dtype))
full_like = inline_jit(
    lambda array, fill_value: np.full(array.shape, narrowed(fill_value, array.dtype.type), array.dtype)
)
fill = inline_jit(lambda array, x: array.fill(narrowed(x, array.dtype.type)))
fill_diagonal = inline_jit(lambda array, x: np.fill_diagonal(array, narrowed(x, array.dtype.type)))
reshape = inline_jit(lambda array, *shape: array.reshape(*shape))
flatten = inline_jit(lambda array: array.flatten())
transpose = inline_jit(lambda array: array.T)
item = Operation(lambda x: (same, x if x == types.boolean else wide(x)))


def with_tolerances(function: Any) -> Any:
    """`np.isclose` or `np.allclose`, to which Numba allows no `rtol=0`."""
    call = "function(a * 1.0, b * 1.0, tolerance(rtol), tolerance(atol))"
    return compiled_lambda("a, b, rtol=1e-5, atol=1e-8", call, function=function, tolerance=_tolerance)


@inline_jit
def _tolerance(x: float) -> float:
    if not 0 <= x < math.inf:
        raise Differs("a tolerance is negative or not finite")
    return np.float64(x)


@inline_jit
def solve(a: Any, b: Any) -> Any:
    """Numba does not check that the matrix is square."""
    if not 0 < a.shape[0] == a.shape[1] == b.shape[0]:
        raise Differs("a system of equations is empty or not square")
    return np.linalg.solve(a, b)


@inline_jit
def _require_size(size: int) -> None:
    if size < 0:
        raise ValueError


@Operation
@functools.cache
def require_sizes(shape: Any) -> Any:
    """Raise if a size is negative, which Numba's `np.ndindex` lets pass."""
    if not isinstance(shape, types.BaseTuple):
        return _require_size
    checks = "".join(f"require(shape[{i}]), " for i in range(len(shape)))
    return compiled_lambda("shape", f"({checks} None,)[-1]", require=require_sizes)


@inline_jit
def _inside(positions: Any, count: int) -> Any:
    for position in np.asarray(positions).flat:
        if not -count <= position < count:
            raise IndexError
    return positions


@inline_jit
def sort_in_place(array: np.ndarray) -> None:
    array.sort()


@inline_jit
def _raveled_copy(array: np.ndarray) -> np.ndarray:
    if array.flags.c_contiguous or array.size == max(array.shape) == 1:
        raise Differs("ravel() gives a view of this slice; write flatten()")
    return array.flatten()


ravel = Operation(lambda array: np.ravel if array.layout == "C" else _raveled_copy)


@inline_jit
def _float_range(start: float, stop: float, step: float = 1.0) -> np.ndarray:
    count = (stop - start) / step
    if not abs(count) < 2.0**53:
        raise ValueError
    cells = start + np.arange(math.ceil(count)) * ((start + step) - start)
    cells[1:2] = start + step
    return cells


_int_range = inline_jit(lambda *ends: as_array(range(*ends)))
_floats_below = inline_jit(lambda stop: _float_range(0.0, stop))


@Operation
def arange(*ends: Any) -> Any:
    if FLOAT not in map(wide, ends):
        return np.arange if len(ends) < 3 else _int_range, *[INT] * len(ends)
    return _floats_below if len(ends) == 1 else _float_range, *[FLOAT] * len(ends)


arange_as = inline_jit(lambda stop, dtype: narrowed(arange(stop), dtype))
arange_between_as = inline_jit(lambda start, stop, dtype: narrowed(arange(start, stop), dtype))


@inline_jit
def linspace(start: float, stop: float, num: int = 50) -> np.ndarray:
    if num < 2:
        raise Differs("np.linspace is asked for fewer than two numbers")
    cells = np.arange(num) * ((1.0 * stop - start) / (num - 1)) + start
    cells[-1] = stop
    return cells


@inline_jit
def _round_floats(x: Any, decimals: int = 0) -> Any:
    if not 0 <= decimals <= 22:
        raise Differs("np.round is asked for a negative or very large number of decimals")
    return np.rint(x * 10.0**decimals) / 10.0**decimals


@inline_jit
def _round_ints(x: Any, decimals: int = 0) -> Any:
    _round_floats(0.0, decimals)
    return x + 0


rounded = Operation(lambda x, *decimals: _round_floats if promoted(x).kind == "f" else _round_ints)


@Operation
@functools.cache
def where(condition: Any, a: Any, b: Any) -> Any:
    chosen = "(a if c else b)" if all(map(is_number, (condition, a, b))) else "np.where(c, a, b)"
    return compiled_lambda(
        "c, a, b", f"narrowed({chosen}, dtype)", np=np, narrowed=narrowed, dtype=promoted(a, b).type
    )


@inline_jit
def tile(vector: np.ndarray, reps: int) -> np.ndarray:
    """NumPy works out the length in the dtype of `reps`, which may overflow."""
    tiled = np.empty(_multiply(len(vector), reps), vector.dtype)
    for i in range(len(tiled)):
        tiled[i] = vector[i % len(vector)]
    return tiled


@inline_jit
def bincount(values: np.ndarray, minlength: int = 0) -> np.ndarray:
    if minlength < 0 or (len(values) and values.min() < 0):
        raise ValueError
    counts = np.zeros(max(minlength, np.int64(values.max()) + 1 if len(values) else 0), np.int64)
    for value in values:
        counts[value] += 1
    return counts


@inline_jit
def _ordered(array: np.ndarray) -> np.ndarray:
    """The array, if it has no NaN, which each function places in its own way."""
    for cell in array.flat:
        if cell != cell:
            raise Differs("numbers to be put in order include NaN")
    return array


unique = inline_jit(lambda array: np.unique(_ordered(array)))


@inline_jit
def median(array: np.ndarray) -> float:
    cells = _ordered(array).flatten()
    order = stable_order(cells)
    if len(order) == 0:
        raise ValueError
    high = 1.0 * cells[order[len(order) // 2]]
    return high if len(order) % 2 else (cells[order[len(order) // 2 - 1]] + high) / 2


@inline_jit
def stable_order(vector: np.ndarray) -> np.ndarray:
    """Merge sort, from the bottom up."""
    count = len(_ordered(vector))
    width = 1
    order = np.arange(count)
    merged = np.empty(count, np.int64)
    while width < count:
        for start in range(0, count, 2 * width):
            middle = min(start + width, count)
            end = min(start + 2 * width, count)
            i = start
            j = middle
            for k in range(start, end):
                if j == end or (i < middle and vector[order[i]] <= vector[order[j]]):
                    merged[k] = order[i]
                    i = i + 1
                else:
                    merged[k] = order[j]
                    j = j + 1
        order, merged, width = merged, order, 2 * width
    return order


@inline_jit
def argsort(vector: np.ndarray) -> np.ndarray:
    order = stable_order(vector)
    for i in range(1, len(order)):
        if vector[order[i - 1]] == vector[order[i]]:
            raise Differs('the order of ties in argsort depends on the processor; pass kind="stable"')
    return order


@inline_jit
def argsort_by(vector: np.ndarray, kind: Any) -> np.ndarray:
    if word_of(kind) != _STABLE and word_of(kind) != _MERGESORT:
        raise Differs('compiled code has argsort only with kind="stable"')
    return stable_order(vector)


@inline_jit
def _bisect(vector: np.ndarray, x: Any, is_right: bool) -> int:
    low = 0
    high = len(vector)
    while low < high:
        middle = (low + high) // 2
        if x != x or vector[middle] != vector[middle]:
            raise Differs("numbers to be put in order include NaN")
        is_before = vector[middle] <= x if is_right else vector[middle] < x
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@inline_jit
def _require_ascending(vector: np.ndarray) -> None:
    """What NumPy finds in numbers that are out of order depends on its version."""
    ascends = True
    for i in range(1, len(vector)):
        ascends &= vector[i - 1] <= vector[i]
    if not ascends:
        raise Differs("the numbers that are searched do not ascend")


@inline_jit
def _bisect_one(vector: np.ndarray, key: Any, is_right: bool) -> int:
    _require_ascending(vector)
    return _bisect(vector, key, is_right)


@inline_jit
def _bisect_each(vector: np.ndarray, keys: np.ndarray, is_right: bool) -> np.ndarray:
    _require_ascending(vector)
    return np.array([_bisect(vector, key, is_right) for key in keys])


_search = Operation(lambda vector, x, is_right: _bisect_one if is_number(x) else _bisect_each)
searchsorted = inline_jit(lambda vector, x: _search(vector, x, False))
digitize = inline_jit(lambda x, bins: _search(bins, x, True))


@inline_jit
def searchsorted_on(vector: np.ndarray, x: Any, side: Any) -> Any:
    if word_of(side) != _LEFT and word_of(side) != _RIGHT:
        raise ValueError
    return _search(vector, x, word_of(side) == _RIGHT)


@inline_jit
def _dot_vectors(a: np.ndarray, b: np.ndarray) -> Any:
    if len(a) != len(b):
        raise ValueError
    product = 0
    for i in range(len(a)):
        product += a[i] * b[i]
    return product


@inline_jit
def _dot_rows(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    if matrix.shape[1] != len(vector):
        raise ValueError
    return np.array([_dot_vectors(matrix[i], vector) for i in range(len(matrix))])


_dot_columns = inline_jit(lambda vector, matrix: _dot_rows(matrix.T, vector))
_dot_matrices = inline_jit(lambda a, b: as_array([_dot_columns(a[i], b) for i in range(len(a))]))
_PRODUCTS = {(1, 1): _dot_vectors, (2, 1): _dot_rows, (1, 2): _dot_columns, (2, 2): _dot_matrices}


@Operation
@functools.cache
def dot(a: Any, b: Any) -> Any:
    """`a @ b`. Numba's own, which calls BLAS, takes only floats of one dtype."""
    dtype = promoted(a, b)
    dimensions = (array_type(a).ndim, array_type(b).ndim)
    if dtype.kind == "b" or np.uint64 in map(dtype_of, (a, b)):
        raise TypingError(f"compiled code has no product of {a} and {b}; use int64")
    is_blas = 2 in dimensions and dtype.kind == "f" and dtype_of(a) == dtype_of(b)
    scope = {
        "function": np.dot if is_blas else _PRODUCTS[dimensions],
        "narrowed": narrowed,
        "as_array": as_array,
    }
    return compiled_lambda(
        "a, b", "narrowed(function(as_array(a), as_array(b)), dtype)", dtype=dtype.type, **scope
    )


norm = inline_jit(lambda vector: math.sqrt(_dot_vectors(1.0 * vector, vector)))


_BLOCK = 128


@inline_jit
def _block_sum(cells: np.ndarray, start: int, count: int) -> Any:
    """Eight running totals, and then the last few cells one by one."""
    total = cells.dtype.type(0)
    whole = count - count % 8
    if whole:
        a = b = c = d = e = f = g = h = total
        for i in range(start, start + whole, 8):
            a = a + cells[i]
            b = b + cells[i + 1]
            c = c + cells[i + 2]
            d = d + cells[i + 3]
            e = e + cells[i + 4]
            f = f + cells[i + 5]
            g = g + cells[i + 6]
            h = h + cells[i + 7]
        total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(start + whole, start + count):
        total += cells[i]
    return total


@inline_jit
def _pairwise(cells: np.ndarray) -> Any:
    """NumPy halves the cells until a block is left. The bits of `path` say which half was taken at each depth."""
    if len(cells) <= _BLOCK:
        return _block_sum(cells, 0, len(cells))
    left_sums = np.empty(64, cells.dtype)
    path = 0
    while True:
        start = 0
        count = len(cells)
        depth = 0
        while count > _BLOCK:
            half = count // 16 * 8
            start, count = (start + half, count - half) if path >> depth & 1 else (start, half)
            depth += 1
        total = _block_sum(cells, start, count)
        while depth and path >> (depth - 1) & 1:
            depth -= 1
            total = left_sums[depth] + total
            path = path ^ 1 << depth
        if depth == 0:
            return total
        left_sums[depth - 1] = total
        path = path | 1 << (depth - 1)


@inline_jit
def _sum_in_any_order(array: np.ndarray) -> Any:
    """Where NumPy's order depends on its buffers, only a sum that rounds nowhere is sure to be the same."""
    total = array.dtype.type(0)
    size = 0.0
    for cell in array.flat:
        total = total + cell
        size = size + abs(cell)
        if array.size > 2 and not (
            cell * 256 == np.floor(cell * 256) and size * 256 * np.finfo(array.dtype).eps < 1
        ):
            raise Differs("the order in which NumPy sums this slice is not known; sum a .copy() of it")
    return total


_BY_LAYOUT = {
    "C": inline_jit(lambda array: _pairwise(array.ravel())),
    "F": inline_jit(lambda array: _pairwise(array.T.ravel())),
    "A": _sum_in_any_order,
}


@Operation
def total(array: Any) -> Any:
    """`array.sum()`."""
    if not isinstance(array.dtype, types.Float):
        return np.sum
    return _pairwise if array.ndim == 1 else _BY_LAYOUT[array.layout]


@inline_jit
def lines(matrix: np.ndarray, axis: int) -> np.ndarray:
    """The matrix whose rows are what a reduction along this axis goes through."""
    if not -2 <= axis < 2:
        raise ValueError
    return matrix if axis % 2 else matrix.T


@inline_jit
def _float_totals(matrix: np.ndarray, axis: int) -> np.ndarray:
    """NumPy sums pairwise only along the axis that is the closest in memory."""
    rows = lines(matrix, axis)
    totals = np.zeros(len(rows), matrix.dtype)
    for i in range(len(rows)):
        if len(rows) == 1 or abs(rows.strides[1]) <= abs(rows.strides[0]):
            totals[i] = _pairwise(rows[i])
        else:
            for cell in rows[i]:
                totals[i] += cell
    return totals


@inline_jit
def int_totals(array: np.ndarray, axis: int) -> np.ndarray:
    if not -array.ndim <= axis < array.ndim:
        raise ValueError
    return array.sum(axis=axis % array.ndim)


totals = Operation(
    lambda matrix, axis: _float_totals if isinstance(matrix.dtype, types.Float) else int_totals
)
"""`matrix.sum(axis)`."""

_as_float64 = inline_jit(lambda array: narrowed(array, np.float64))
_as_it_is = inline_jit(lambda array: array)
_as_floats = Operation(lambda array: _as_it_is if isinstance(array.dtype, types.Float) else _as_float64)


@inline_jit
def mean(array: np.ndarray) -> Any:
    floats = _as_floats(array)
    return floats.dtype.type(total(floats) / array.size)


@inline_jit
def means(matrix: np.ndarray, axis: int) -> np.ndarray:
    floats = _as_floats(matrix)
    return totals(floats, axis) / floats.dtype.type(lines(matrix, axis).shape[1])


@inline_jit
def variance(array: np.ndarray) -> Any:
    gaps = _as_floats(array) - mean(array)
    return mean(gaps * gaps)


deviation = inline_jit(lambda array: np.sqrt(variance(array)))


@inline_jit
def weighted_mean(a: np.ndarray, weights: np.ndarray) -> float:
    if len(a) != len(weights):
        raise TypeError
    return total(_as_float64(a) * weights) / total(_as_float64(weights))


trace = inline_jit(lambda matrix: total(np.diag(matrix)))
