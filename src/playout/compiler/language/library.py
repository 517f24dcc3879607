"""What compiled code has of `itertools` and `bisect`. Numba gives `heapq`, step for step as Python does."""

import bisect
import functools
import itertools
import operator
from typing import Any

from playout.compiler.language.containers import new_list, storable
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.operations import compiled_lambda
from playout.compiler.language.operators import binary

_add = binary(operator.add)


@functools.cache
def selections(function: Any, count: int) -> Any:
    """`combinations(items, count)` or `permutations(items, count)`, as a list."""
    loops = ""
    for i in range(count):
        if function is itertools.combinations:
            loops += f" for i{i} in range({f'i{i - 1} + 1' if i else 0}, len(row))"
        else:
            loops += f" for i{i} in range(len(row))" + "".join(f" if i{i} != i{j}" for j in range(i))
    picked = "".join(f"row[i{i}], " for i in range(count))
    select = compiled_lambda("row", f"[({picked}){loops}]")
    return compiled_lambda("items, count", "select(new_list(items))", select=select, new_list=new_list)


@inline_jit
def _pairwise(items: Any) -> Any:
    row = new_list(items)
    return [(row[i - 1], row[i]) for i in range(1, len(row))]


@inline_jit
def _accumulate(items: Any) -> Any:
    totals = new_list(items)
    for i in range(1, len(totals)):
        totals[i] = storable(totals, _add(totals[i - 1], totals[i]))
    return totals


@inline_jit
def _bisect(items: Any, x: Any, is_right: bool) -> int:
    low = 0
    high = len(items)
    while low < high:
        middle = (low + high) // 2
        is_before = not x < items[middle] if is_right else items[middle] < x
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


SUBSTITUTES = {
    itertools.combinations: None,  # The calls of these two are rewritten.
    itertools.permutations: None,
    itertools.pairwise: _pairwise,
    itertools.accumulate: _accumulate,
    bisect.bisect_left: inline_jit(lambda items, x: _bisect(items, x, False)),
    bisect.bisect_right: inline_jit(lambda items, x: _bisect(items, x, True)),
    bisect.insort: inline_jit(lambda items, x: items.insert(_bisect(items, x, True), storable(items, x))),
}
