"""The builtins that go through a whole container, in compiled code."""

import functools
import itertools
import math
import operator
import sys
from typing import Any

from numba import TypingError, types

from playout.compiler.language.containers import (
    SET_ORDER,
    all_fields,
    first_of,
    iterable,
    new_list,
    new_tuple,
    truth,
    unordered,
)
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import (
    LooseTuple,
    is_number,
    is_set,
    is_tuple,
    same,
)
from playout.compiler.language.maths import extreme_of_two
from playout.compiler.language.operations import FLOAT, Operation, compiled_lambda, present
from playout.compiler.language.operators import binary, unary
from playout.compiler.language.sets import new_frozenset, new_set
from playout.compiler.language.texts import string_of
from playout.runtime.faults import Differs

_add = binary(operator.add)
_multiply = binary(operator.mul)
_quotient = binary(operator.floordiv)
_remainder = binary(operator.mod)


PYTHONS, NUMPYS, EITHER = range(3)
"""Whose floats a sum adds."""

IS_COMPENSATED = sys.version_info >= (3, 12)
"""Whether `sum` makes up for its rounding errors, which it does only for Python's own floats."""


@inline_jit
def _lost_in_floats(total: float, x: float) -> float:
    """Neumaier 1974."""
    return (total - (total + x)) + x if abs(total) >= abs(x) else (x - (total + x)) + total


@inline_jit
def _settle_floats(total: float, lost: float, whose: int) -> float:
    if whose == NUMPYS or not abs(lost) < math.inf:
        return total
    if whose == EITHER and total + lost != total:
        raise Differs("sum() rounds Python's floats and NumPy's in different ways; write a loop or np.sum")
    return total + lost


_nothing_lost = inline_jit(lambda total, x: 0.0)
_settled = inline_jit(lambda total, lost, whose: total)


@Operation
def lost_in(total: Any, x: Any) -> Any:
    """The rounding error of `total + x` that `sum` makes up for."""
    kinds = present(total), present(x)
    is_kept = IS_COMPENSATED and FLOAT in kinds and all(map(is_number, kinds))
    return (_lost_in_floats, FLOAT, FLOAT) if is_kept else _nothing_lost


@Operation
def settle(total: Any, lost: Any, whose: Any) -> Any:
    """What `sum` returns."""
    return _settle_floats if IS_COMPENSATED and total == FLOAT else _settled


@inline_jit
def _sum(items: Any, start: Any = 0, whose: int = EITHER) -> Any:
    total = start
    lost = 0.0
    for x in in_any_order(items):
        lost += lost_in(total, x)
        total = _add(total, x)
    return settle(total, lost, whose)


@Operation
def add_up(items: Any, start: Any, whose: Any) -> Any:
    """`sum(items, start)`."""
    return _sum


@Operation
def in_any_order(items: Any) -> Any:
    """What a sum or a product goes through, unless its rounding would depend on the order of a set."""
    return iterable if isinstance(getattr(items, "dtype", None), types.Float) else unordered


@Operation
def summand(x: Any, *sources: Any) -> Any:
    """A term of a sum over these. That over a set is taken in another order than Python's, so it must not round."""
    return _unrounded if isinstance(x, types.Float) and any(map(is_set, map(present, sources))) else first_of


@Operation
def addend(x: Any, total: Any, source: Any) -> Any:
    """What a loop over `source` adds to a total. Over a set both must be numbers, and the sum must not round."""
    if not is_set(present(source)):
        return first_of
    if not (is_number(present(x)) and is_number(present(total))):
        raise TypingError(SET_ORDER)
    return _exact_addend if any(isinstance(present(kind), types.Float) for kind in (x, total)) else first_of


@inline_jit
def _exact_addend(x: float, total: float, source: Any) -> float:
    _unrounded(1.0 * total)
    _unrounded(1.0 * x)
    return x


@inline_jit
def _unrounded(x: float, *sources: Any) -> float:
    if not (abs(x) < 2.0**24 and x * 256 == math.floor(x * 256)):
        raise Differs(SET_ORDER)
    return x


@inline_jit
def _product(items: Any) -> Any:
    total = 1
    for x in in_any_order(items):
        total = _multiply(total, x)
    return total


@inline_jit
def _any(items: Any) -> bool:
    for x in unordered(items):  # noqa: SIM110
        if truth(x):
            return True
    return False


@inline_jit
def _all(items: Any) -> bool:
    for x in unordered(items):  # noqa: SIM110
        if not truth(x):
            return False
    return True


def _extreme(function: Any) -> Operation:
    of_two = Operation(functools.partial(extreme_of_two, function))

    def of_items(items: Any) -> Any:
        found = False
        for x in unordered(items):
            if not found:
                best = x
                found = True
            best = of_two(best, x)
        if not found:
            raise ValueError
        return best

    of_items.__qualname__ = f"{function.__name__}_of_items"
    compiled = inline_jit(of_items)
    return Operation(lambda *args: compiled if len(args) == 1 else extreme_of_two(function, *args))


@inline_jit
def _sorted(items: Any, key: Any = None, reverse: bool = False) -> Any:
    return sort(_listed(items, key), key, reverse)


@Operation
def _listed(items: Any, key: Any) -> Any:
    """Under a key, items that tie would keep the order of their set."""
    is_free = is_set(present(items)) and isinstance(key, types.NoneType | types.Omitted)
    return _list_of_set if is_free else _list_in_order


_list_of_set = inline_jit(lambda items, key: [x for x in unordered(items)])  # noqa: C416
_list_in_order = inline_jit(lambda items, key: new_list(items))


_itself = inline_jit(lambda x, key: x)
_by_key = inline_jit(lambda x, key: key(x))
_ranked = Operation(lambda x, key: _itself if isinstance(key, types.NoneType | types.Omitted) else _by_key)


@inline_jit
def sort(row: Any, key: Any = None, reverse: bool = False) -> Any:
    """The list itself, sorted by insertion: that is stable, and quickest to compile and to run on short lists."""
    for end in range(1, len(row)):
        i = end
        while i > 0:
            a, b = (row[i - 1], row[i]) if reverse else (row[i], row[i - 1])
            if not _ranked(a, key) < _ranked(b, key):
                break
            row[i - 1], row[i] = row[i], row[i - 1]
            i -= 1
    return row


_backwards = inline_jit(lambda items: iterable(items)[::-1])


@inline_jit
def _countdown(numbers: range) -> range:
    return range(
        numbers.start + (len(numbers) - 1) * numbers.step, numbers.start - numbers.step, -numbers.step
    )


@functools.cache
def _product_of(count: int) -> Any:
    loops = " ".join(f"for x{i} in iterable(a{i})" for i in range(count))
    item = "".join(f"x{i}, " for i in range(count))
    return compiled_lambda(item.replace("x", "a"), f"[({item}) {loops}]", iterable=iterable)


BUILTINS = {
    tuple: Operation(
        lambda x: (
            all_fields if is_tuple(x := present(x)) else same if isinstance(x, LooseTuple) else new_tuple,
            x,
        )
    ),
    list: new_list,
    set: new_set,
    frozenset: new_frozenset,
    str: string_of,
    sum: _sum,
    math.prod: _product,
    any: _any,
    all: _all,
    min: _extreme(min),
    max: _extreme(max),
    pow: binary(operator.pow),
    abs: unary(abs, True),
    divmod: inline_jit(lambda a, b: (_quotient(a, b), _remainder(a, b))),
    sorted: _sorted,
    itertools.product: Operation(lambda *args: _product_of(len(args))),
    reversed: Operation(lambda items: _countdown if isinstance(items, types.RangeType) else _backwards),
}
