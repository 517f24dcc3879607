"""Python's arithmetic operators in compiled code, on whatever they meet: numbers, tuples, lists and arrays."""

import functools
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.np.numpy_support import as_dtype

from playout.engine.faults import Differs
from playout.engine.groups import is_written
from playout.engine.language.arithmetic import WRAPS, on_numbers
from playout.engine.language.containers import (
    MAKING_STRINGS,
    is_any_tuple,
    is_list,
    iterable,
    new_list,
    second,
    with_item,
)
from playout.engine.language.inlining import glue
from playout.engine.language.kinds import (
    ListedType,
    LooseTuple,
    as_loose_tuple,
    class_of,
    common,
    is_dataclass,
    is_number,
    is_rows,
    is_tuple,
    uniform,
)
from playout.engine.language.operations import (
    FLOAT,
    Operation,
    present,
    wide,
    written,
)
from playout.engine.symbols import SymbolType


@functools.cache
def binary(op: Any, in_place: Any = None, uses_numpy: bool = False) -> Operation:
    """An arithmetic operator, or its form `in_place`, in code whose numbers may come from NumPy or cannot."""
    name = f"__{op.__name__}__"

    def choose(a: Any, b: Any) -> Any:
        a, b = present(a), present(b)
        if any(is_dataclass(x) or is_written(getattr(class_of(x), name, None)) for x in (a, b)):
            raise TypingError(f"compiled code has no {op.__name__} here for {a} and {b}")
        if is_number(a) and is_number(b):
            return on_numbers(op, a, b, uses_numpy)
        if isinstance(a, SymbolType) or isinstance(b, SymbolType):
            raise TypingError(MAKING_STRINGS)
        if not any(isinstance(x, types.Array) and not is_list(x) for x in (a, b)):
            return _on_sequences(op, in_place, a, b), a, b
        return (_in_array(op, in_place, a, b), a, b) if in_place else _on_arrays(op, a, b)

    choose.__name__ = op.__name__
    return Operation(choose)


def _on_sequences(op: Any, in_place: Any, a: Any, b: Any) -> Any:
    is_repeat = op is operator.mul and isinstance(b, types.Integer)
    if op is operator.add and is_any_tuple(a) and is_any_tuple(b):
        return op if is_tuple(a) and is_tuple(b) else second if is_tuple(a) and not len(a) else _join_tuples
    if is_repeat and is_any_tuple(a):
        return _repeat_tuple
    if in_place and is_list(a):
        items = getattr(b, "types", [getattr(b, "dtype", None)])
        if not isinstance(a, types.List) or not (is_repeat or common([a.dtype, *items]) == a.dtype):
            raise TypingError("this changes a list in a way that compiled code cannot")
    elif op is operator.add and is_list(a) and is_list(b):
        return _join
    elif is_repeat and is_list(a) and not isinstance(a, types.List):
        return _repeat_list
    if any(isinstance(x, ListedType | LooseTuple) or is_rows(x) for x in (a, b)):
        raise TypingError(f"no {op.__name__} for {a} and {b}")
    return in_place or op


def _in_array(op: Any, in_place: Any, a: Any, b: Any) -> Any:
    if all(isinstance(x, types.Array) and x.mutable for x in (a, b)):
        return _on_copy(in_place)
    if isinstance(a, types.Array) and getattr(a.dtype, "bitwidth", 64) < 64 and is_number(b):
        return _through_copy(op)  # Numba has none for a small dtype.
    return in_place


def _on_arrays(op: Any, a: Any, b: Any) -> Any:
    """NumPy keeps an array's small type where Numba would take 64 bits."""
    dtypes = [as_dtype(x.dtype) for x in (a, b) if isinstance(x, types.Array)]
    if dtypes and all(isinstance(x, types.Array) or is_number(x) for x in (a, b)):
        dtype = np.result_type(*dtypes, *(0.0 if wide(x) == FLOAT else 0 for x in (a, b) if is_number(x)))
        if dtype == np.float32:
            return op, *(types.float32 if is_number(x) else x for x in (a, b))
        if dtype.kind in "iu" and dtype.itemsize < 8 and op is not operator.truediv:
            return _cells_within(_cells_to_power if op is operator.pow else op, dtype), a, b
        if dtype.kind == "i" and op is operator.pow:
            return _cells_to_power, a, b
    return op, a, b


@functools.cache
def _cells_within(op: Any, dtype: np.dtype) -> Any:
    return written(
        "a, b",
        "narrowed(op(zero + a, b), narrow)",
        op=op,
        zero=np.int64(0),
        narrow=dtype.type,
        narrowed=narrowed,
    )


@glue
def _cells_to_power(a: Any, b: Any) -> np.ndarray:
    if np.any(np.asarray(b) < 0):
        raise ValueError
    return a**b


@Operation
def narrowed(x: Any, dtype: Any) -> Any:
    """A number or a new array as another dtype. NumPy refuses an int that does not fit, or wraps it around."""
    if not isinstance(x, types.Array):
        return _narrow_number
    if x.dtype == dtype.dtype:
        return _as_it_is
    return _narrow_cells if isinstance(dtype.dtype, types.Integer) else _cast_cells


_as_it_is, _cast_cells = glue(lambda x, dtype: x), glue(lambda x, dtype: x.astype(dtype))


@glue
def _narrow_number(x: Any, dtype: Any) -> Any:
    if not abs(1.0 * dtype(x) - x) < 1:
        raise Differs(WRAPS)
    return dtype(x)


@glue
def _narrow_cells(array: np.ndarray, dtype: Any) -> np.ndarray:
    for cell in array.flat:
        _narrow_number(cell, dtype)
    return array.astype(dtype)


@glue
def _join(a: Any, b: Any) -> Any:
    joined = []
    for x in iterable(a):
        joined.append(x)
    for x in iterable(b):
        joined.append(x)
    return joined


@glue
def _join_tuples(a: Any, b: Any) -> Any:
    return as_loose_tuple(_join(a, b))


@glue
def _repeat_tuple(items: Any, count: int) -> Any:
    return as_loose_tuple(new_list(items) * count)


@glue
def _repeat_list(items: Any, count: int) -> Any:
    return new_list(items) * count


@functools.cache
def _on_copy(in_place: Any) -> Any:
    """In `a[1:] += a[:-1]`, NumPy reads the old values, and Numba those that it has just written."""

    def apply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return in_place(a, b.copy())

    apply.__qualname__ = f"{in_place.__name__}_on_copy"
    return glue(apply)


@functools.cache
def _through_copy(op: Any) -> Any:
    calculate = binary(op)

    def apply(a: np.ndarray, b: Any) -> np.ndarray:
        result = calculate(a, b)
        if result.itemsize != a.itemsize:
            raise TypeError
        a[:] = result
        return a

    apply.__qualname__ = f"{op.__name__}_through_copy"
    return glue(apply)


@Operation
def replaced(items: Any, position: Any, x: Any) -> Any:
    """`items[:position] + (x,) + items[position + 1 :]`."""
    return (
        _replaced_field
        if is_any_tuple(items) and is_tuple(items) and common([*items, x]) == common(items)
        else _replaced_item
    )


@glue
def _replaced_field(items: Any, position: int, x: Any) -> Any:
    if not 0 <= position < len(items):
        raise IndexError
    return with_item(uniform(items), position, x)


_add = binary(operator.add)


@glue
def _replaced_item(items: Any, position: int, x: Any) -> Any:
    return _add(_add(items[:position], (x,)), items[position + 1 :])
