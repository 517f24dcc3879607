"""Equality in compiled code, and what rests on it: `in`, `index` and `count`."""

import functools
import operator
from typing import Any

import numpy as np
from numba import TypingError, types

from playout.compiler.language.containers import (
    iterable,
    unordered,
    unwrap,
)
from playout.compiler.language.elementwise import UFUNCS, elementwise
from playout.compiler.language.forms import is_ndarray
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import (
    LONG,
    STRING,
    class_of,
    common,
    is_any_tuple,
    is_dataclass,
    is_list,
    is_list_as_tuple,
    is_number,
    is_set,
    is_text,
    is_tuple,
    word_of,
)
from playout.compiler.language.operations import (
    FLOAT,
    INEXACT,
    INT,
    Operation,
    as_float,
    compiled_lambda,
    present,
    wide,
)
from playout.compiler.language.texts import equal_texts, has_part
from playout.runtime.faults import Differs
from playout.runtime.symbols import SymbolType


def _equality(a: Any, b: Any) -> Any:
    a = types.unliteral(a)
    b = types.unliteral(b)
    if isinstance(a, types.Optional) or isinstance(b, types.Optional):
        return _equal_optionals, a, b
    if is_number(a) and is_number(b):
        if LONG in (a, b):
            return operator.eq, a, b
        if types.uint64 in (a, b) and a != b and FLOAT not in (wide(a), wide(b)):
            return _equal_ints, a, b
        if {a, b} == {types.int64, types.float64}:
            return _equal_numbers, a, b
        return _in_both_precisions(operator.eq, a, b) or (operator.eq, *[common([wide(a), wide(b)])] * 2)
    if isinstance(a, SymbolType) and isinstance(b, SymbolType):
        return _equal_words if class_of(a) is class_of(b) or (a.is_text and b.is_text) else _never, a, b
    if STRING in (a, b) and is_text(a) and is_text(b):
        return equal_texts, a, b
    if is_dataclass(a) and is_dataclass(b) and class_of(a).__dataclass_params__.eq:
        return _equal_fields(len(a)) if class_of(a) is class_of(b) else _never, a, b
    if is_tuple(a) and is_tuple(b) and is_list_as_tuple(a) == is_list_as_tuple(b):
        return _equal_fields(len(a)) if len(a) == len(b) else _never, a, b
    if (is_any_tuple(a) and is_any_tuple(b)) or (is_list(a) and is_list(b)):
        return _equal_items, a, b
    if is_ndarray(a) or is_ndarray(b):
        return elementwise(np.equal), a, b
    if a == b == types.none:
        return operator.eq, a, b
    if is_set(a) and is_set(b):
        return _equal_sets, a, b
    if types.none in (a, b) or are_unlike(a, b):
        return _never, a, b
    raise TypingError(f"cannot compare {a} with {b}")


def are_unlike(a: Any, b: Any) -> bool:
    """Whether the types show that two values differ, as those of a string and a number do."""
    families = _family(a), _family(b)
    return None not in families and families[0] != families[1]


def _family(kind: Any) -> Any:
    for test in is_number, is_text, is_any_tuple, is_list, is_set:
        if test(kind):
            return test
    if isinstance(kind, SymbolType) or is_dataclass(kind):
        return class_of(kind)
    return kind if kind == types.none else None


equal = Operation(_equality)


@Operation
def unequal(a: Any, b: Any) -> Any:
    function, *kinds = _equality(a, b)
    if function is elementwise(np.equal):
        return elementwise(np.not_equal), *kinds
    return operator.ne if function is operator.eq else _differ, *kinds


@functools.cache
def order(op: Any) -> Operation:
    """`<` and its like."""

    def choose(a: Any, b: Any) -> Any:
        a = present(a)
        b = present(b)
        if is_ndarray(a) or is_ndarray(b):
            return elementwise(UFUNCS[op])
        if {a, b} == {INT, FLOAT}:
            return _on_exact_floats(op), a, b
        return _in_both_precisions(op, a, b) or op

    return Operation(choose)


@functools.cache
def _on_exact_floats(op: Any) -> Any:
    return compiled_lambda("a, b", "op(as_float(a), as_float(b))", op=op, as_float=as_float)


def _in_both_precisions(op: Any, a: Any, b: Any) -> Any:
    """NumPy compares a float32 with a Python float in 32 bits, and with one of its own float64s in 64."""
    return {a, b} == {types.float32, types.float64} and (_if_agreed(op), a, b)


@functools.cache
def _if_agreed(op: Any) -> Any:
    def compare(a: float, b: float) -> bool:
        if op(a, b) != op(np.float32(a), np.float32(b)):
            raise Differs("this comparison depends on the rounding of a float32; use float64")
        return op(a, b)

    compare.__qualname__ = f"{op.__name__}_in_both_precisions"
    return inline_jit(compare)


def identity(comparison: Operation) -> Operation:
    """`is`, for what there is only one of: Enum members and bools."""

    def choose(a: Any, b: Any) -> Any:
        kind = present(a)
        is_member = hasattr(class_of(kind), "__members__") and class_of(kind) is class_of(present(b))
        if not (is_member or kind == present(b) == types.boolean or are_unlike(kind, present(b))):
            raise TypingError(f"compiled code has no `is` for {a} and {b}; write ==")
        return comparison

    return Operation(choose)


@inline_jit
def _differ(a: Any, b: Any) -> bool:
    return not equal(a, b)


@inline_jit
def _never(a: Any, b: Any) -> bool:
    return False


@inline_jit
def _equal_numbers(a: Any, b: Any) -> bool:
    if a == b and abs(a) >= 2.0**53:
        raise Differs(INEXACT)
    return a == b


@inline_jit
def _equal_ints(a: Any, b: Any) -> bool:
    return np.int64(a) == np.int64(b) and (a < 0) == (b < 0)


@inline_jit
def _equal_words(a: Any, b: Any) -> bool:
    return word_of(a) == word_of(b)


@inline_jit
def _equal_optionals(a: Any, b: Any) -> bool:
    return a is None and b is None if a is None or b is None else equal(unwrap(a), unwrap(b))


@functools.cache
def _equal_fields(count: int) -> Any:
    tests = " & ".join(["True", *(f"equal(a[{i}], b[{i}])" for i in range(count))])
    return compiled_lambda("a, b", tests, equal=equal)


@inline_jit
def _equal_items(a: Any, b: Any) -> bool:
    matches = 0
    for x, y in zip(iterable(a), iterable(b)):
        matches += equal(x, y)
    return len(a) == len(b) == matches


@inline_jit
def position_of(items: Any, x: Any) -> int:
    """The first position of `x`, or -1."""
    for i, item in enumerate(unordered(items)):
        if equal(item, x):
            return i
    return -1


@inline_jit
def index(items: Any, x: Any) -> int:
    position = position_of(items, x)
    if position < 0:
        raise ValueError
    return position


@inline_jit
def count(items: Any, x: Any) -> int:
    total = 0
    for item in iterable(items):
        total += equal(item, x)
    return total


@inline_jit
def _holds(items: Any, x: Any) -> bool:
    return position_of(items, x) >= 0


@Operation
def contains(items: Any, x: Any) -> Any:
    if is_text(present(items)):
        return has_part, present(items), present(x)
    if isinstance(items, types.Set) and items.dtype == types.unliteral(x):
        return operator.contains, items, items.dtype
    is_numbas = is_number(x) and (
        isinstance(items, types.RangeType | types.Array | types.DictType)
        or (isinstance(items, types.Set) and items.dtype == wide(x))  # Numba would cut a float short.
    )
    return (operator.contains, items, wide(x)) if is_numbas else (_holds, present(items), types.unliteral(x))


@inline_jit
def is_subset(a: Any, b: Any) -> bool:
    for x in unordered(a):  # noqa: SIM110
        if not contains(b, x):
            return False
    return True


@inline_jit
def _equal_sets(a: Any, b: Any) -> bool:
    return len(a) == len(b) and is_subset(a, b)
