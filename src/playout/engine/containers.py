"""Tuples, lists and dicts in compiled code, and the operators that may meet them."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic, overload

from playout.engine.inlining import glue
from playout.engine.kinds import (
    INLINE,
    ListedType,
    LookupType,
    LooseTuple,
    as_loose_tuple,
    class_of,
    common,
    is_number,
    is_tuple,
    opened,
    retyped,
    same,
    uniform,
    word_of,
)
from playout.engine.operations import SUBSTITUTES, Operation, extreme_of_two, on_numbers, present, wide
from playout.engine.struct import WORD, view
from playout.engine.symbols import SymbolType

ORDERS = operator.lt, operator.le, operator.gt, operator.ge
_SPELLING = "compiled code cannot take a string apart; keep list(text) in the model"
as_lookup = retyped(LookupType)


def _is_list(kind: Any) -> bool:
    return isinstance(kind, ListedType | types.List) and not isinstance(kind, LooseTuple)


def _is_any_tuple(kind: Any) -> bool:
    return is_tuple(kind) or isinstance(kind, LooseTuple)


@Operation
def iterable(x: Any) -> Any:
    """What a loop goes through."""
    x = present(x)
    if isinstance(x, SymbolType):
        raise TypingError(_SPELLING)
    if isinstance(x, types.Set):
        raise TypingError("the order of a set is not Python's here; use sorted()")
    return _keys if isinstance(x, LookupType) else uniform if is_tuple(x) else same, x


@Operation
def truth(x: Any) -> Any:
    """What has the truth of `x` in Numba, which would take a list for an array."""
    return len if isinstance(x, ListedType | LookupType) else same


@Operation
def unordered(x: Any) -> Any:
    return same if isinstance(x, types.Set) else iterable


@glue
def _keys(table: Any) -> Any:
    return iterable(opened(table)[0])


@glue
def new_list(items: Any) -> Any:
    return [x for x in iterable(items)]  # noqa: C416


@glue
def _new_tuple(items: Any) -> Any:
    return as_loose_tuple(new_list(items))


@glue
def _fields(items: Any) -> Any:
    return items[:]


@Operation
def whole(items: Any) -> Any:
    """`items[:]`. That of a list which is a parameter may be changed."""
    return new_list if isinstance(items, ListedType) else _fields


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
def binary(op: Any, in_place: Any = None) -> Operation:
    """An arithmetic operator, or its form `in_place`."""

    def choose(a: Any, b: Any) -> Any:
        a, b = present(a), present(b)
        if is_number(a) and is_number(b):
            return on_numbers(op, a, b)
        if op is operator.add and _is_any_tuple(a) and _is_any_tuple(b):
            is_empty = is_tuple(a) and not len(a)
            return op if is_tuple(a) and is_tuple(b) else _second if is_empty else _join_tuples, a, b
        if op is operator.mul and _is_any_tuple(a) and isinstance(b, types.Integer):
            return _repeat_tuple, a, b
        if not any(isinstance(x, types.Array) and not _is_list(x) for x in (a, b)):
            if (
                in_place
                and _is_list(a)
                and not (
                    isinstance(a, types.List)
                    and common([a.dtype, *getattr(b, "types", [getattr(b, "dtype", a.dtype)])]) == a.dtype
                )
            ):
                raise TypingError("this changes a list in a way that compiled code cannot")
            if not in_place and op is operator.add and _is_list(a) and _is_list(b):
                return _join, a, b
            if isinstance(a, ListedType) and op is operator.mul and isinstance(b, types.Integer):
                return _repeat_list, a, b
            if any(isinstance(x, ListedType | LooseTuple) for x in (a, b)):
                raise TypingError(f"no {op.__name__} for {a} and {b}")
        if in_place and all(isinstance(x, types.Array) and x.mutable for x in (a, b)):
            return _on_copy(in_place), a, b
        return in_place or op, a, b

    choose.__name__ = op.__name__
    return Operation(choose)


def _equality(a: Any, b: Any) -> Any:
    a, b = types.unliteral(a), types.unliteral(b)
    if isinstance(a, types.Optional) or isinstance(b, types.Optional):
        return _equal_optionals, a, b
    if is_number(a) and is_number(b):
        return operator.eq, *[common([wide(a), wide(b)])] * 2
    if isinstance(a, SymbolType) and isinstance(b, SymbolType):
        return _equal_words if a == b or (a.is_text and b.is_text) else _never, a, b
    if is_tuple(a) and is_tuple(b):
        return _equal_fields(len(a)) if len(a) == len(b) else _never, a, b
    if (_is_any_tuple(a) and _is_any_tuple(b)) or (_is_list(a) and _is_list(b)):
        return _equal_items, a, b
    if any(isinstance(x, types.Array) and not _is_list(x) for x in (a, b)) or a == b == types.none:
        return operator.eq, a, b
    if all(is_number(x) or isinstance(x, SymbolType | types.NoneType) for x in (a, b)):
        return _never, a, b
    raise TypingError(f"cannot compare {a} with {b}")


equal = Operation(_equality)


@Operation
def unequal(a: Any, b: Any) -> Any:
    function, *kinds = _equality(a, b)
    return operator.ne if function is operator.eq else _differ, *kinds


def identity(comparison: Operation) -> Operation:
    """`is`, for what there is only one of: Enum members and bools."""

    def choose(a: Any, b: Any) -> Any:
        kind = present(a)
        if kind != present(b) or not (kind == types.boolean or hasattr(class_of(kind), "__members__")):
            raise TypingError(f"compiled code has no `is` for {a} and {b}; write ==")
        return comparison

    return Operation(choose)


@glue
def _differ(a: Any, b: Any) -> bool:
    return not equal(a, b)


@glue
def _never(a: Any, b: Any) -> bool:
    return False


@glue
def _equal_words(a: Any, b: Any) -> bool:
    return word_of(a) == word_of(b)


_present = Operation(lambda x: (same, present(x)))


@glue
def _equal_optionals(a: Any, b: Any) -> bool:
    return a is None and b is None if a is None or b is None else equal(_present(a), _present(b))


@functools.cache
def _equal_fields(count: int) -> Any:
    tests = " & ".join(["True", *(f"equal(a[{i}], b[{i}])" for i in range(count))])
    return glue(eval(f"lambda a, b: {tests}", {"equal": equal, "__name__": f"{__name__}.equal_{count}"}))


@glue
def _equal_items(a: Any, b: Any) -> bool:
    matches = 0
    for x, y in zip(iterable(a), iterable(b)):
        matches += equal(x, y)
    return len(a) == len(b) == matches


@glue
def position_of(items: Any, x: Any) -> int:
    """The first position of `x`, or -1."""
    for i, item in enumerate(unordered(items)):
        if equal(item, x):
            return i
    return -1


@glue
def index(items: Any, x: Any) -> int:
    position = position_of(items, x)
    if position < 0:
        raise ValueError
    return position


@glue
def count(items: Any, x: Any) -> int:
    total = 0
    for item in iterable(items):
        total += equal(item, x)
    return total


@glue
def _holds(items: Any, x: Any) -> bool:
    return position_of(items, x) >= 0


@Operation
def contains(items: Any, x: Any) -> Any:
    is_numbas = is_number(x) and (
        isinstance(items, types.RangeType | types.Array | types.DictType)
        or (isinstance(items, types.Set) and items.dtype == wide(x))  # Numba would cut a float short.
    )
    return (operator.contains, items, wide(x)) if is_numbas else (_holds, present(items), types.unliteral(x))


@glue
def distinct(keys: Any) -> Any:
    """The keys of a dict that is written out. Of equal ones Python keeps the last, and a look-up finds the first."""
    for i, key in enumerate(iterable(keys)):
        if position_of(keys, key) != i:
            raise KeyError
    return keys


@glue
def get(table: Any, key: Any, default: Any = None) -> Any:
    position = position_of(table, key)
    return default if position < 0 else opened(table)[1][position]


LOOKUP_METHODS = {
    "get": get,
    "keys": _keys,
    "values": glue(lambda table: iterable(opened(table)[1])),
    "items": glue(lambda table: list(zip(_keys(table), iterable(opened(table)[1])))),
}


@overload(operator.getitem, **INLINE)
def _look_up(table: Any, key: Any) -> Any:
    return (lambda table, key: opened(table)[1][index(table, key)]) if isinstance(table, LookupType) else None


@overload(operator.getitem, **INLINE)
def _letter(text: Any, key: Any) -> None:
    if isinstance(text, SymbolType):
        raise TypingError(_SPELLING)


@overload(len, **INLINE)
def _length(table: Any) -> Any:
    if isinstance(table, SymbolType):
        raise TypingError(_SPELLING)
    return (lambda table: len(opened(table)[0])) if isinstance(table, LookupType) else None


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
    item: Any = getattr(target, "dtype", None)
    if isinstance(target, types.List) and item.is_precise() and common([item, x]) != item:
        raise TypingError(
            f"a {x} is stored in a list of {item}; begin the list with floats, such as [0.0] * n"
        )
    is_narrow = isinstance(target, types.Array) and isinstance(item, types.Integer) and is_number(x)
    return _fitted if is_narrow and item != types.unliteral(x) else _second


@glue
def _second(target: Any, x: Any) -> Any:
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
    return _replaced_field if is_tuple(items) and common([*items, x]) == common(items) else _replaced_item


@glue
def _replaced_field(items: Any, position: int, x: Any) -> Any:
    if not 0 <= position < len(items):
        raise IndexError
    return tuple_setitem(uniform(items), position, x)


_add, _multiply = binary(operator.add), binary(operator.mul)


@glue
def _replaced_item(items: Any, position: int, x: Any) -> Any:
    return _add(_add(items[:position], (x,)), items[position + 1 :])


@glue
def _sum(items: Any, start: Any = 0) -> Any:
    total = start
    for x in unordered(items):
        total = _add(total, x)
    return total


@glue
def _product(items: Any) -> Any:
    total = 1
    for x in unordered(items):
        total = _multiply(total, x)
    return total


@glue
def _any(items: Any) -> bool:
    for x in unordered(items):  # noqa: SIM110
        if x:
            return True
    return False


@glue
def _all(items: Any) -> bool:
    for x in unordered(items):  # noqa: SIM110
        if not x:
            return False
    return True


def _extreme(function: Any) -> Operation:
    of_two = Operation(functools.partial(extreme_of_two, function))

    def of_items(items: Any) -> Any:
        found = False
        for x in unordered(items):
            if not found:
                best, found = x, True
            best = of_two(best, x)
        if not found:
            raise ValueError
        return best

    of_items.__qualname__ = f"{function.__name__}_of_items"
    compiled = glue(of_items)
    return Operation(lambda *args: compiled if len(args) == 1 else extreme_of_two(function, *args))


@glue
def _sorted(items: Any, key: Any = None, reverse: bool = False) -> Any:
    """By insertion, which is stable, and quickest to compile and to run on the short lists of a step."""
    row = [x for x in unordered(items)]  # noqa: C416
    for end in range(1, len(row)):
        i = end
        while i > 0:
            a, b = (row[i - 1], row[i]) if reverse else (row[i], row[i - 1])
            if not (a < b if key is None else key(a) < key(b)):
                break
            row[i - 1], row[i] = row[i], row[i - 1]
            i -= 1
    return row


SUBSTITUTES |= {
    tuple: Operation(lambda x: (_fields if is_tuple(present(x)) else _new_tuple, present(x))),
    list: Operation(lambda *args: new_list if args else list),
    sum: _sum,
    math.prod: _product,
    any: _any,
    all: _all,
    min: _extreme(min),
    max: _extreme(max),
    pow: binary(operator.pow),
    sorted: _sorted,
    reversed: glue(lambda items: iterable(items)[::-1]),
}
