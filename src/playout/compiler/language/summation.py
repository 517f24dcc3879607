"""Sums of arrays, added in NumPy's order, and the statistics that rest on them."""

from typing import Any

import numpy as np
from numba import types

from playout.compiler.language.conversions import narrowed
from playout.compiler.language.inlining import glue
from playout.compiler.language.operations import Operation
from playout.runtime.faults import Differs

_BLOCK = 128


@glue
def _block_sum(cells: np.ndarray, start: int, count: int) -> Any:
    """Eight running totals, and then the last few cells one by one."""
    total, whole = cells.dtype.type(0), count - count % 8
    if whole:
        a = b = c = d = e = f = g = h = total
        for i in range(start, start + whole, 8):
            a, b, c, d = a + cells[i], b + cells[i + 1], c + cells[i + 2], d + cells[i + 3]
            e, f, g, h = e + cells[i + 4], f + cells[i + 5], g + cells[i + 6], h + cells[i + 7]
        total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(start + whole, start + count):
        total += cells[i]
    return total


@glue
def _pairwise(cells: np.ndarray) -> Any:
    """NumPy halves the cells until a block is left. The bits of `path` say which half was taken at each depth."""
    if len(cells) <= _BLOCK:
        return _block_sum(cells, 0, len(cells))
    left_sums, path = np.empty(64, cells.dtype), 0
    while True:
        start, count, depth = 0, len(cells), 0
        while count > _BLOCK:
            half = count // 16 * 8
            start, count = (start + half, count - half) if path >> depth & 1 else (start, half)
            depth += 1
        total = _block_sum(cells, start, count)
        while depth and path >> (depth - 1) & 1:
            depth -= 1
            total, path = left_sums[depth] + total, path ^ 1 << depth
        if depth == 0:
            return total
        left_sums[depth - 1], path = total, path | 1 << (depth - 1)


@glue
def _sum_in_any_order(array: np.ndarray) -> Any:
    """Where NumPy's order depends on its buffers, only a sum that rounds nowhere is sure to be the same."""
    total, size = array.dtype.type(0), 0.0
    for cell in array.flat:
        total, size = total + cell, size + abs(cell)
        if array.size > 2 and not (
            cell * 256 == np.floor(cell * 256) and size * 256 * np.finfo(array.dtype).eps < 1
        ):
            raise Differs("the order in which NumPy sums this slice is not known; sum a .copy() of it")
    return total


_BY_LAYOUT = {
    "C": glue(lambda array: _pairwise(array.ravel())),
    "F": glue(lambda array: _pairwise(array.T.ravel())),
    "A": _sum_in_any_order,
}


@Operation
def total(array: Any) -> Any:
    """`array.sum()`."""
    if not isinstance(array.dtype, types.Float):
        return np.sum
    return _pairwise if array.ndim == 1 else _BY_LAYOUT[array.layout]


@glue
def lines(matrix: np.ndarray, axis: int) -> np.ndarray:
    """The matrix whose rows are what a reduction along this axis goes through."""
    if not -2 <= axis < 2:
        raise ValueError
    return matrix if axis % 2 else matrix.T


@glue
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


@glue
def int_totals(array: np.ndarray, axis: int) -> np.ndarray:
    if not -array.ndim <= axis < array.ndim:
        raise ValueError
    return array.sum(axis=axis % array.ndim)


totals = Operation(
    lambda matrix, axis: _float_totals if isinstance(matrix.dtype, types.Float) else int_totals
)
"""`matrix.sum(axis)`."""

_as_float64 = glue(lambda array: narrowed(array, np.float64))
_as_it_is = glue(lambda array: array)
_as_floats = Operation(lambda array: _as_it_is if isinstance(array.dtype, types.Float) else _as_float64)


@glue
def mean(array: np.ndarray) -> Any:
    floats = _as_floats(array)
    return floats.dtype.type(total(floats) / array.size)


@glue
def means(matrix: np.ndarray, axis: int) -> np.ndarray:
    floats = _as_floats(matrix)
    return totals(floats, axis) / floats.dtype.type(lines(matrix, axis).shape[1])


@glue
def variance(array: np.ndarray) -> Any:
    gaps = _as_floats(array) - mean(array)
    return mean(gaps * gaps)


deviation = glue(lambda array: np.sqrt(variance(array)))


@glue
def weighted_mean(a: np.ndarray, weights: np.ndarray) -> float:
    if len(a) != len(weights):
        raise TypeError
    return total(_as_float64(a) * weights) / total(_as_float64(weights))
