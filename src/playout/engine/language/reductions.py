"""The builtins that go through a whole container, in compiled code."""

import functools
import itertools
import math
import operator
from typing import Any

from numba import types

from playout.engine.language.containers import (
    all_fields,
    iterable,
    new_list,
    new_tuple,
    unordered,
)
from playout.engine.language.inlining import glue
from playout.engine.language.kinds import (
    LooseTuple,
    is_tuple,
    same,
)
from playout.engine.language.maths import extreme_of_two
from playout.engine.language.operations import Operation, present, written
from playout.engine.language.operators import binary, unary

_add, _multiply = binary(operator.add), binary(operator.mul)
_quotient, _remainder = binary(operator.floordiv), binary(operator.mod)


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
    return sort(_listed(items), key, reverse)


_listed = Operation(lambda items: list if isinstance(items, types.Set) else new_list)


_itself, _by_key = glue(lambda x, key: x), glue(lambda x, key: key(x))
_ranked = Operation(lambda x, key: _itself if isinstance(key, types.NoneType | types.Omitted) else _by_key)


@glue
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


_backwards = glue(lambda items: iterable(items)[::-1])


@glue
def _countdown(numbers: range) -> range:
    return range(
        numbers.start + (len(numbers) - 1) * numbers.step, numbers.start - numbers.step, -numbers.step
    )


@functools.cache
def _product_of(count: int) -> Any:
    loops = " ".join(f"for x{i} in iterable(a{i})" for i in range(count))
    item = "".join(f"x{i}, " for i in range(count))
    return written(item.replace("x", "a"), f"[({item}) {loops}]", iterable=iterable)


BUILTINS = {
    tuple: Operation(
        lambda x: (
            all_fields if is_tuple(x := present(x)) else same if isinstance(x, LooseTuple) else new_tuple,
            x,
        )
    ),
    list: Operation(lambda *args: new_list if args else list),
    sum: _sum,
    math.prod: _product,
    any: _any,
    all: _all,
    min: _extreme(min),
    max: _extreme(max),
    pow: binary(operator.pow),
    abs: unary(abs, True),
    divmod: glue(lambda a, b: (_quotient(a, b), _remainder(a, b))),
    sorted: _sorted,
    itertools.product: Operation(lambda *args: _product_of(len(args))),
    reversed: Operation(lambda items: _countdown if isinstance(items, types.RangeType) else _backwards),
}
