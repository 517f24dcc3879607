"""Python's arithmetic operators in compiled code, on whatever they meet: numbers, tuples, lists and arrays."""

import functools
import operator
from typing import Any

import numpy as np
from numba import TypingError, types

from playout.compiler.language import long_ints, texts
from playout.compiler.language.arithmetic import on_number, on_numbers
from playout.compiler.language.containers import (
    SET_ORDER,
    iterable,
    new_list,
    second,
    with_item,
)
from playout.compiler.language.elementwise import UFUNCS, elementwise, updating
from playout.compiler.language.forms import is_ndarray
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import (
    EMPTY_LIST,
    LONG,
    DequeType,
    ListedType,
    LooseTuple,
    as_loose_tuple,
    class_of,
    common,
    is_any_tuple,
    is_dataclass,
    is_empty,
    is_list,
    is_list_as_tuple,
    is_number,
    is_set,
    is_text,
    is_tuple,
    uniform,
)
from playout.compiler.language.numerics import dot
from playout.compiler.language.operations import (
    INT,
    Operation,
    present,
)
from playout.compiler.language.sets import on_sets
from playout.runtime.layout import is_written
from playout.runtime.symbols import SymbolType


@functools.cache
def binary(op: Any, in_place: Any = None, uses_numpy: bool = False) -> Operation:
    """An arithmetic operator, or its form `in_place`, in code whose numbers may come from NumPy or cannot."""
    name = f"__{op.__name__}__"

    def choose(a: Any, b: Any) -> Any:
        a = present(a)
        b = present(b)
        if any(is_dataclass(x) or is_written(getattr(class_of(x), name, None)) for x in (a, b)):
            raise TypingError(f"compiled code has no {op.__name__} here for {a} and {b}")
        if is_number(a) and is_number(b) and op is not operator.matmul:
            return on_numbers(op, a, b, uses_numpy)
        if is_set(a):
            return on_sets(op, in_place, a, b), a, b
        if is_text(a) and is_text(b) and op is operator.add:
            return texts.concatenated, a, b
        if is_text(a) and isinstance(b, types.Integer) and op is operator.mul:
            return texts.repeated, a, INT
        if any(is_text(x) or isinstance(x, SymbolType) for x in (a, b)):
            raise TypingError(f"compiled code has no {op.__name__} for {a} and {b}")
        if op is operator.matmul:
            return not in_place and dot, a, b
        if not (is_ndarray(a) or is_ndarray(b)) or (in_place and is_list(a)):
            return _on_sequences(op, in_place, a, b), a, b
        return updating(op, in_place, a, b) if in_place and is_ndarray(a) else elementwise(UFUNCS[op]), a, b

    choose.__name__ = op.__name__
    return Operation(choose)


_shift_left = binary(operator.lshift)
long_shift = Operation(
    lambda a, b: (
        (long_ints.on_long_ints(operator.lshift), LONG, LONG)
        if present(a) == present(b) == INT
        else _shift_left
    )
)
"""`a << b`, in a model whose ints may need more than 64 bits."""


def _on_sequences(op: Any, in_place: Any, a: Any, b: Any) -> Any:
    is_repeat = op is operator.mul and isinstance(b, types.Integer)
    if op is operator.add and is_any_tuple(a) and is_any_tuple(b):
        if is_tuple(a) and is_tuple(b):
            return op
        return second if is_empty(a) else _first if is_empty(b) else _join_tuples
    if op is operator.add and a == EMPTY_LIST and is_list(b):
        return _copy_of_second
    if is_repeat and is_any_tuple(a):
        return _repeat_tuple
    if in_place and is_list(a):
        if is_set(b):
            raise TypingError(SET_ORDER)
        items = getattr(b, "types", [getattr(b, "dtype", None)])
        if not isinstance(a, types.List) or not (is_repeat or common([a.dtype, *items]) == a.dtype):
            raise TypingError("this changes a list in a way that compiled code cannot")
    elif op is operator.add and is_list(a) and is_list(b):
        return _copy_of_first if is_empty(b) else _join
    elif is_repeat and is_list(a) and not isinstance(a, types.List):
        return _repeat_list
    if any(isinstance(x, ListedType | LooseTuple | DequeType) or is_list_as_tuple(x) for x in (a, b)):
        raise TypingError(f"no {op.__name__} for {a} and {b}")
    return in_place or op


@functools.cache
def unary(op: Any, uses_numpy: bool) -> Operation:
    """`-x`, `+x`, `~x` or `abs(x)`."""
    ufunc = {
        operator.neg: np.negative,
        operator.pos: np.positive,
        operator.invert: np.invert,
        abs: np.absolute,
    }[op]
    return Operation(
        lambda x: elementwise(ufunc) if is_ndarray(present(x)) else on_number(op, present(x), uses_numpy)
    )


_first = inline_jit(lambda a, b: a)
_copy_of_first = inline_jit(lambda a, b: new_list(a))
_copy_of_second = inline_jit(lambda a, b: new_list(b))


@inline_jit
def _join(a: Any, b: Any) -> Any:
    joined = []
    for x in iterable(a):
        joined.append(x)
    for x in iterable(b):
        joined.append(x)
    return joined


@inline_jit
def _join_tuples(a: Any, b: Any) -> Any:
    return as_loose_tuple(_join(a, b))


@inline_jit
def _repeat_tuple(items: Any, count: int) -> Any:
    return as_loose_tuple(new_list(items) * count)


@inline_jit
def _repeat_list(items: Any, count: int) -> Any:
    return new_list(items) * count


@Operation
def replaced(items: Any, position: Any, x: Any) -> Any:
    """`items[:position] + (x,) + items[position + 1 :]`."""
    return (
        _replaced_field
        if is_any_tuple(items) and is_tuple(items) and common([*items, x]) == common(items)
        else _replaced_item
    )


@inline_jit
def _replaced_field(items: Any, position: int, x: Any) -> Any:
    if not 0 <= position < len(items):
        raise IndexError
    return with_item(uniform(items), position, x)


_add = binary(operator.add)


@inline_jit
def _replaced_item(items: Any, position: int, x: Any) -> Any:
    return _add(_add(items[:position], (x,)), items[position + 1 :])
