"""Equality in compiled code, and what rests on it: `in`, `index`, `count` and dict look-ups."""

import functools
import operator
from typing import Any

from numba import types
from numba.core.errors import TypingError
from numba.extending import overload

from playout.engine.containers import (
    SPELLING,
    is_any_tuple,
    is_list,
    iterable,
    keys_of,
    unordered,
)
from playout.engine.inlining import glue
from playout.engine.kinds import (
    INLINE,
    LookupType,
    class_of,
    common,
    is_number,
    is_tuple,
    opened,
    same,
    word_of,
)
from playout.engine.operations import Operation, present, wide
from playout.engine.symbols import SymbolType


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
    if (is_any_tuple(a) and is_any_tuple(b)) or (is_list(a) and is_list(b)):
        return _equal_items, a, b
    if any(isinstance(x, types.Array) and not is_list(x) for x in (a, b)) or a == b == types.none:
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
    "keys": keys_of,
    "values": glue(lambda table: iterable(opened(table)[1])),
    "items": glue(lambda table: list(zip(keys_of(table), iterable(opened(table)[1])))),
}


@overload(operator.getitem, **INLINE)
def _look_up(table: Any, key: Any) -> Any:
    return (lambda table, key: opened(table)[1][index(table, key)]) if isinstance(table, LookupType) else None


@overload(operator.getitem, **INLINE)
def _letter(text: Any, key: Any) -> None:
    if isinstance(text, SymbolType):
        raise TypingError(SPELLING)


@overload(len, **INLINE)
def _length(table: Any) -> Any:
    if isinstance(table, SymbolType):
        raise TypingError(SPELLING)
    return (lambda table: len(opened(table)[0])) if isinstance(table, LookupType) else None
