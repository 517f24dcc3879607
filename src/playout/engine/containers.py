"""Making, joining and changing tuples and lists in compiled code, and the operators that may meet them."""

import functools
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic

from playout.engine.arithmetic import SUBSTITUTES, on_arrays, on_numbers
from playout.engine.groups import is_written
from playout.engine.inlining import glue
from playout.engine.kinds import (
    ListedType,
    LookupType,
    LooseTuple,
    as_list,
    as_loose_tuple,
    class_of,
    common,
    is_dataclass,
    is_number,
    is_rows,
    is_tuple,
    list_of_fields,
    opened,
    same,
    uniform,
)
from playout.engine.letters import letters_of
from playout.engine.operations import INT, Operation, present
from playout.engine.struct import WORD, view
from playout.engine.symbols import SymbolType

MAKING_STRINGS = "compiled code cannot make new strings; use a tuple or an array"
ORDERS = operator.lt, operator.le, operator.gt, operator.ge


def is_list(kind: Any) -> bool:
    return is_rows(kind) or (isinstance(kind, ListedType | types.List) and not isinstance(kind, LooseTuple))


def is_any_tuple(kind: Any) -> bool:
    return (is_tuple(kind) and not is_rows(kind)) or isinstance(kind, LooseTuple)


@Operation
def iterable(x: Any) -> Any:
    """What a loop goes through."""
    x = present(x)
    if isinstance(x, SymbolType) and x.is_text:
        return letters_of, x
    if isinstance(x, types.Set):
        raise TypingError("the order of a set is not Python's here; use sorted()")
    return keys_of if isinstance(x, LookupType) else uniform if is_tuple(x) else same, x


@Operation
def truth(x: Any) -> Any:
    """What has the truth of `x` in Numba, which would take a list for an array."""
    if isinstance(x, types.Optional):
        return _is_true
    return (
        len if isinstance(x, ListedType | LookupType) or (isinstance(x, SymbolType) and x.is_text) else same
    )


unwrap = Operation(lambda x: (same, present(x)))


@glue
def _is_true(x: Any) -> bool:
    return x is not None and bool(truth(unwrap(x)))


@Operation
def unordered(x: Any) -> Any:
    return same if isinstance(x, types.Set) else iterable


@glue
def keys_of(table: Any) -> Any:
    return iterable(opened(table)[0])


@glue
def _list_of_items(items: Any) -> Any:
    return [x for x in iterable(items)]  # noqa: C416


@glue
def _list_copy(items: Any) -> Any:
    return as_list(items).copy()


@Operation
def new_list(items: Any) -> Any:
    """`list(items)`. Where the length is known, the list need not grow."""
    if is_tuple(items := present(items)) and len(items) and common(items):
        return list_of_fields, items
    return _list_copy if isinstance(items, types.List) else _list_of_items, items


@Operation
def own_list(items: Any) -> Any:
    """`list(items)`, where nothing else refers to them."""
    return as_list if isinstance(items, types.List) else new_list


@glue
def new_tuple(items: Any) -> Any:
    return as_loose_tuple(new_list(items))


@glue
def all_fields(items: Any) -> Any:
    return items[:]


@Operation
def whole(items: Any) -> Any:
    """`items[:]`. That of a list which is a parameter may be changed."""
    return new_list if is_list(items) else all_fields


@Operation
def subscript(items: Any, key: Any) -> Any:
    """The key of `items[key]`. A sequence takes a bool for an int, and refuses None."""
    if isinstance(items, LookupType):
        return second
    if isinstance(key, types.Boolean) and (is_list(items) or not isinstance(items, types.Array)):
        return second, items, INT
    if isinstance(key, types.Array) and key.dtype == types.boolean:
        return _whole_mask
    if isinstance(key, types.Optional):
        return second, items, key.type
    if is_tuple(key) and any(isinstance(part, types.Optional) for part in key):
        return second, items, types.Tuple([*map(present, key)])
    return second


@glue
def _whole_mask(array: np.ndarray, mask: np.ndarray) -> np.ndarray:
    if len(mask) != len(array):
        raise IndexError
    return mask


@Operation
def sliceable(items: Any) -> Any:
    if isinstance(items, SymbolType):
        raise TypingError(MAKING_STRINGS)
    return new_list if is_rows(items) else same, present(items)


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


@functools.cache
def binary(op: Any, in_place: Any = None, uses_numpy: bool = False) -> Operation:
    """An arithmetic operator, or its form `in_place`, in code whose numbers may come from NumPy or cannot."""

    def choose(a: Any, b: Any) -> Any:
        a, b = present(a), present(b)
        if any(
            is_dataclass(x) or is_written(getattr(class_of(x), f"__{op.__name__}__", None)) for x in (a, b)
        ):
            raise TypingError(f"compiled code has no {op.__name__} here for {a} and {b}")
        if is_number(a) and is_number(b):
            return on_numbers(op, a, b, uses_numpy)
        if isinstance(a, SymbolType) or isinstance(b, SymbolType):
            raise TypingError(MAKING_STRINGS)
        if op is operator.add and is_any_tuple(a) and is_any_tuple(b):
            is_empty = is_tuple(a) and not len(a)
            return op if is_tuple(a) and is_tuple(b) else second if is_empty else _join_tuples, a, b
        if op is operator.mul and is_any_tuple(a) and isinstance(b, types.Integer):
            return _repeat_tuple, a, b
        if not any(isinstance(x, types.Array) and not is_list(x) for x in (a, b)):
            if (
                in_place
                and is_list(a)
                and not (
                    isinstance(a, types.List)
                    and common([a.dtype, *getattr(b, "types", [getattr(b, "dtype", a.dtype)])]) == a.dtype
                )
            ):
                raise TypingError("this changes a list in a way that compiled code cannot")
            if not in_place and op is operator.add and is_list(a) and is_list(b):
                return _join, a, b
            if (
                is_list(a)
                and not isinstance(a, types.List)
                and op is operator.mul
                and isinstance(b, types.Integer)
            ):
                return _repeat_list, a, b
            if any(isinstance(x, ListedType | LooseTuple) or is_rows(x) for x in (a, b)):
                raise TypingError(f"no {op.__name__} for {a} and {b}")
        if in_place and all(isinstance(x, types.Array) and x.mutable for x in (a, b)):
            return _on_copy(in_place), a, b
        if in_place and isinstance(a, types.Array) and getattr(a.dtype, "bitwidth", 64) < 64 and is_number(b):
            return _through_copy(op), a, b  # Numba has none for a small dtype.
        return (in_place, a, b) if in_place else on_arrays(op, a, b)

    choose.__name__ = op.__name__
    return Operation(choose)


@intrinsic
def _on_stack(typing: Any, items: Any) -> Any:
    kind = types.Array(types.float64, 1, "C", readonly=True)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cells = cgutils.alloca_once_value(builder, args[0])
        return view(context, builder, kind, cells, [WORD(len(items))])

    return kind(types.UniTuple(types.float64, len(items))), emit


@Operation
def chances(p: Any) -> Any:
    """The probabilities of a draw. A tuple becomes an array that lasts only for the call."""
    return _on_stack if is_tuple(p) and len(p) and all(map(is_number, p)) else same


@Operation
def storable(target: Any, x: Any) -> Any:
    """`x`, on its way into a list or an array. Numba would cut a float short to fit it in a list of ints."""
    item: Any = getattr(target := present(target), "dtype", None)
    if isinstance(target, LooseTuple | LookupType):
        raise TypingError(
            f"compiled code cannot fill a {'tuple' if isinstance(target, LooseTuple) else 'dict'}"
        )
    if isinstance(target, types.List) and item.is_precise() and common([item, x]) != item:
        raise TypingError(
            f"a {x} is stored in a list of {item}; begin the list with floats, such as [0.0] * n"
        )
    is_narrow = isinstance(target, types.Array) and isinstance(item, types.Integer) and is_number(x)
    return _fitted if is_narrow and item != types.unliteral(x) else second


@glue
def second(target: Any, x: Any) -> Any:
    return x


_to_int = SUBSTITUTES[int]


@glue
def _fitted(array: np.ndarray, x: Any) -> int:
    number = _to_int(x)
    if array.dtype.type(number) != number:
        raise OverflowError
    return number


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
    return tuple_setitem(uniform(items), position, x)


_add = binary(operator.add)


@glue
def _replaced_item(items: Any, position: int, x: Any) -> Any:
    return _add(_add(items[:position], (x,)), items[position + 1 :])
