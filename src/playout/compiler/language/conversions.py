"""Making arrays of sequences, and changing the dtype of an array or a number."""

import functools
from typing import Any

import numpy as np
from numba import types

from playout.compiler.language.forms import array_type
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import ListedType, as_plain_array, is_tuple, same, uniform
from playout.compiler.language.operations import INT, Operation, compiled_lambda, present
from playout.runtime.faults import Differs

WRAPS = "one of NumPy's small ints overflows; use a wider dtype"


@Operation
def as_array(items: Any) -> Any:
    """`np.asarray(items)`."""
    if isinstance(items := present(items), types.Array):
        return as_plain_array if isinstance(items, ListedType) else same, items
    return _array_maker(items), items


@functools.cache
def _array_maker(items: Any) -> Any:
    if isinstance(items, types.RangeType):
        return _array_of_range
    if array_type(items).ndim == 1:
        return _array_of_fields if is_tuple(items) else _array_of_list
    if not is_tuple(items):
        return _array_of_rows
    rows = "".join(f"narrowed(as_array(x[{i}]), dtype).copy(), " for i in range(len(items)))
    dtype = np.dtype(str(array_type(items).dtype)).type
    if len({*items}) == 1:
        return compiled_lambda("x", "stack(uniform(x))", stack=_array_of_rows, uniform=uniform)
    return compiled_lambda(
        "x", f"stack(({rows}))", stack=_array_of_rows, narrowed=narrowed, as_array=as_array, dtype=dtype
    )


_array_of_fields = inline_jit(lambda items: np.array(uniform(items)))
_array_of_list = inline_jit(lambda items: np.array(items))
_array_of_range = inline_jit(lambda items: np.arange(len(items)) * items.step + items.start)


@inline_jit
def _array_of_rows(rows: Any) -> np.ndarray:
    if len(rows) == 0:
        raise Differs("an array is made of no rows")
    first = as_array(rows[0])
    array = np.empty((len(rows), *first.shape), first.dtype)
    for i in range(len(rows)):
        row = as_array(rows[i])
        if row.shape != first.shape:
            raise ValueError
        for cell in np.ndindex(row.shape):
            array[i][cell] = row[cell]
    return array


@Operation
def narrowed(x: Any, dtype: Any) -> Any:
    """A number or an array as another dtype. NumPy refuses an int that does not fit, or wraps it around."""
    is_checked = isinstance(dtype.dtype, types.Integer)
    if not isinstance(x := present(x), types.Array):
        kind = INT if isinstance(x, types.IntEnumMember | types.Boolean) else x
        return _narrow_number if is_checked else _cast_number, kind, dtype
    if x.dtype == dtype.dtype:
        return _as_it_is, x, dtype
    return _narrow_cells if is_checked else _cast_cells, x, dtype


_as_it_is = inline_jit(lambda x, dtype: x)
_cast_cells = inline_jit(lambda x, dtype: x.astype(dtype))
_cast_number = inline_jit(lambda x, dtype: dtype(x))


@inline_jit
def _narrow_number(x: Any, dtype: Any) -> Any:
    limits = np.iinfo(dtype)
    is_inside = limits.min - 1.0 < x < limits.max + 1.0
    if not (is_inside or _is_int(x)) or not abs(1.0 * dtype(x) - x) < 1:
        raise Differs(WRAPS)
    return dtype(x)


_yes = inline_jit(lambda x: True)
_no = inline_jit(lambda x: False)
_is_int = Operation(lambda x: _yes if isinstance(x, types.Integer) else _no)


@inline_jit
def _narrow_cells(array: np.ndarray, dtype: Any) -> np.ndarray:
    result = array.astype(dtype)
    for cell in array.flat:
        _narrow_number(cell, result.dtype.type)
    return result


@Operation
def new_array(items: Any, dtype: Any = None) -> Any:
    """`np.array(items, dtype)`."""
    if dtype is None:
        return _copied if isinstance(present(items), types.Array) else as_array
    is_shared = isinstance(present(items), types.Array) and present(items).dtype == dtype.dtype
    return _copied_as if is_shared else _converted


_copied_as = inline_jit(lambda items, dtype: as_array(items).copy())
_converted = inline_jit(lambda items, dtype: narrowed(as_array(items), dtype))
_copied = inline_jit(lambda items: as_array(items).copy())
