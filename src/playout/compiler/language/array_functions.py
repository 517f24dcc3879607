"""NumPy's less basic functions: quantiles, sliding and running results, set operations and padding."""

import math
from typing import Any

import numpy as np

from playout.compiler.language.conversions import narrowed
from playout.compiler.language.elementwise import elementwise
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.joining import concatenate
from playout.compiler.language.kinds import is_number, word_of
from playout.compiler.language.numerics import lines, stable_order, total, unique
from playout.compiler.language.operations import Operation, compiled_lambda
from playout.runtime.faults import Differs
from playout.runtime.symbols import symbol_code

_FULL, _SAME, _VALID = map(symbol_code, ("full", "same", "valid"))


@inline_jit
def _quantile(array: np.ndarray, q: float) -> float:
    """NumPy's default, which interpolates from the nearer neighbour."""
    cells = array.flatten()
    order = stable_order(cells)
    if len(cells) == 0 or not 0 <= q <= 1 or not max(abs(1.0 * cells.min()), cells.max()) < 2.0**52:
        raise Differs("a quantile is out of range, or is taken of no numbers or of huge ones")
    position = (len(cells) - 1) * q
    below = math.floor(position)
    share = position - below
    low = cells[order[below]]
    high = cells[order[min(below + 1, len(cells) - 1)]]
    return high - (high - low) * (1 - share) if share >= 0.5 else low + (high - low) * share


_quantiles = inline_jit(lambda array, qs: np.array([_quantile(array, q) for q in qs]))
quantile = Operation(lambda array, q: _quantile if is_number(q) else _quantiles)
percentile = inline_jit(lambda array, q: quantile(array, q / 100))


@inline_jit
def convolve(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if len(a) == 0 or len(b) == 0:
        raise ValueError
    full = np.zeros(len(a) + len(b) - 1, (a[:0] * b[:0]).dtype)
    for i in range(len(a)):
        for j in range(len(b)):
            full[i + j] += a[i] * b[j]
    return full


@inline_jit
def convolve_in(a: np.ndarray, b: np.ndarray, mode: Any) -> np.ndarray:
    full = convolve(a, b)
    overhang = min(len(a), len(b)) - 1
    if word_of(mode) == _SAME:
        return full[overhang // 2 :][: max(len(a), len(b))]
    if word_of(mode) == _VALID:
        return full[overhang : len(full) - overhang]
    if word_of(mode) != _FULL:
        raise ValueError
    return full


@inline_jit
def _known(array: np.ndarray) -> np.ndarray:
    """The cells that are not NaN."""
    cells = array.flatten()
    return cells[cells == cells]


nansum = inline_jit(lambda vector: total(np.where(vector == vector, vector, vector.dtype.type(0))))
nanmean = inline_jit(lambda vector: nansum(1.0 * vector) / len(_known(vector)))
nanmin = inline_jit(lambda array: _known(array).min())
nanmax = inline_jit(lambda array: _known(array).max())


def running(ufunc: Any) -> Any:
    """`ufunc.accumulate(vector)`."""
    return compiled_lambda("vector", "run(vector, combine)", run=_accumulate, combine=elementwise(ufunc))


@inline_jit
def _accumulate(vector: np.ndarray, combine: Any) -> np.ndarray:
    result = vector.copy()
    for i in range(1, len(result)):
        result[i] = combine(result[i - 1], result[i])
    return result


@inline_jit
def cumsum_along(matrix: np.ndarray, axis: int) -> np.ndarray:
    result = matrix.copy()
    rows = lines(result, axis)
    for i in range(rows.shape[0]):
        for j in range(1, rows.shape[1]):
            rows[i, j] += rows[i, j - 1]
    return result


@inline_jit
def roll_along(matrix: np.ndarray, shift: int, axis: int) -> np.ndarray:
    result = matrix.copy()
    rows = lines(result, axis)
    for i in range(len(rows)):
        rows[i] = np.roll(rows[i].copy(), shift)
    return result


@inline_jit
def flip_along(matrix: np.ndarray, axis: int) -> np.ndarray:
    lines(matrix, axis)
    return matrix[:, ::-1] if axis % 2 else matrix[::-1]


@inline_jit
def expand_dims(vector: np.ndarray, axis: int) -> np.ndarray:
    if not -2 <= axis < 2:
        raise ValueError
    return vector[:, np.newaxis] if axis % 2 else vector[np.newaxis, :]


@inline_jit
def _select(a: np.ndarray, b: np.ndarray, are_shared: bool) -> np.ndarray:
    """The distinct cells of `a` that are in `b`, or that are not."""
    cells = unique(a)
    return cells[np.array([(cell == b).any() == are_shared for cell in cells], np.bool_)]


setdiff1d = inline_jit(lambda a, b: _select(a, b, False))
intersect1d = inline_jit(lambda a, b: _select(concatenate((a, b[:0])), b, True))
union1d = inline_jit(lambda a, b: unique(concatenate((a, b))))


@inline_jit
def insert(vector: np.ndarray, at: int, x: float) -> np.ndarray:
    if not -len(vector) <= at <= len(vector):
        raise IndexError
    return concatenate((vector[:at], np.full(1, narrowed(x, vector.dtype.type)), vector[at:]))


@inline_jit
def _pad_vector(vector: np.ndarray, before: int, after: int, x: float) -> np.ndarray:
    if before < 0 or after < 0:
        raise ValueError
    padded = np.full(before + len(vector) + after, narrowed(x, vector.dtype.type))
    padded[before : before + len(vector)] = vector
    return padded


@inline_jit
def _pad_matrix(matrix: np.ndarray, before: int, after: int, x: float) -> np.ndarray:
    if before < 0 or after < 0:
        raise ValueError
    rows, columns = matrix.shape
    padded = np.full((before + rows + after, before + columns + after), narrowed(x, matrix.dtype.type))
    padded[before : before + rows, before : before + columns] = matrix
    return padded


_pad = Operation(lambda array, *rest: _pad_vector if array.ndim == 1 else _pad_matrix)
pad = inline_jit(lambda array, width: _pad(array, np.int64(width), np.int64(width), 0))


@inline_jit
def pad_ends(array: np.ndarray, widths: np.ndarray) -> np.ndarray:
    if len(widths) != 2:
        raise Differs("np.pad is not given two widths")
    return _pad(array, np.int64(widths[0]), np.int64(widths[1]), 0)


@inline_jit
def polyval(coefficients: np.ndarray, x: float) -> float:
    if len(coefficients) == 0:
        raise Differs("a polynomial has no coefficients")
    result = 0
    for coefficient in coefficients:
        result = result * x + coefficient
    return result


@inline_jit
def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if not len(a) == len(b) == 3:
        raise Differs("np.cross is given vectors of other than three numbers")
    return np.array([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])


@inline_jit
def determinant(matrix: np.ndarray) -> float:
    if not 0 < matrix.shape[0] == matrix.shape[1]:
        raise Differs("a determinant is taken of a matrix that is empty or not square")
    return np.linalg.det(matrix * 1.0)
