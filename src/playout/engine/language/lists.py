"""Lists and sets, which compiled code may change if it made them; and sums, searches and sorts of any iterable."""

import bisect
import functools
import itertools
import math
import operator
from typing import Any

from playout.engine.language.arithmetic import written_as
from playout.engine.language.kinds import Generator, class_of, is_tuple
from playout.engine.language.sequences import collect, fold, insist, item, locate, sequence, unordered
from playout.engine.language.stage import RULES, Stage, Value, rule

READERS = ("count", "index", "copy")
"""The methods that change nothing."""

for _cls in list, set:
    RULES[_cls] = RULES[_cls.copy] = functools.partial(lambda cls, stage, *x: collect(stage, cls, *x), _cls)


@rule()
def put(stage: Stage, row: Value, position: Value, x: Value) -> Value:
    stage.put(row, position, x)
    return row


@rule()
def resize(stage: Stage, row: Value, count: Value) -> Value:
    stage.emit(None, lambda b: stage.arena.resize(row.kind, row.code, count.code))
    return row


@written_as(list.append)
def _append(row: Any, x: Any) -> None:
    _appended(row, x)


def _appended(row: Any, x: Any) -> Any:
    return put(resize(row, len(row) + 1), len(row) - 1, x)


@rule(list.extend)
def _extend(stage: Stage, row: Value, more: Value) -> Value:
    if class_of(more.kind) is Generator:
        fold(stage, more, row, _appended)
    elif is_tuple((more := sequence(stage, more)).kind):
        start = stage.call(len, row)
        resize(stage, row, stage.call(operator.add, start, len(more.kind)))
        for i, x in enumerate(stage.items(more)):
            stage.put(row, stage.call(operator.add, start, i), x)
    else:
        stage.call(_copy_to_end, row, more)
    return stage.constant(None)


def _copy_to_end(row: Any, more: Any) -> None:
    start, count = len(row), len(more)
    resize(row, start + count)
    for i in range(count):
        put(row, start + i, item(more, i))


@written_as(list.pop)
def _pop(row: Any, index: int = -1) -> Any:
    position = locate(row, index)
    taken = item(row, position)
    for i in range(position, len(row) - 1):
        put(row, i, item(row, i + 1))
    resize(row, len(row) - 1)
    return taken


@written_as(list.insert)
def _insert(row: Any, index: int, x: Any) -> None:
    position = len(row[:index])
    row.append(x)
    for i in range(len(row) - 1, position, -1):
        row[i], row[i - 1] = row[i - 1], row[i]


@written_as(list.remove)
def _remove(row: Any, x: Any) -> None:
    row.pop(row.index(x))


@written_as(list.clear, set.clear)
def _clear(row: Any) -> None:
    resize(row, 0)


@written_as(list.reverse)
def _reverse(row: Any) -> None:
    for i in range(len(row) // 2):
        row[i], row[-1 - i] = row[-1 - i], row[i]


@written_as(list.sort)
def _sort(row: Any, key: Any = None, reverse: bool = False) -> None:
    """By insertion, which is stable, and quickest on the short lists that a step handles."""
    insist(len(row) <= 1000, "this sorts more than 1,000 items; np.sort can")
    keys = row if key is None else [key(x) for x in row]
    for end in range(1, len(row)):
        x, rank, i = item(row, end), item(keys, end), end
        while i > 0 and (item(keys, i - 1) < rank if reverse else rank < item(keys, i - 1)):
            put(row, i, item(row, i - 1))
            put(keys, i, item(keys, i - 1))
            i -= 1
        put(row, i, x)
        put(keys, i, rank)


@rule(sorted)
def _sorted(stage: Stage, x: Value, **options: Value) -> Value:
    row = collect(stage, list, x if "key" in options else unordered(stage, x))
    stage.call(_sort, row, **options)
    return row


@written_as(set.add)
def _add(row: Any, x: Any) -> None:
    if x not in row:
        _appended(row, x)


@written_as(set.update)
def _update(row: Any, more: Any) -> None:
    for x in unordered(more):
        _add(row, x)


@rule()
def position_of(stage: Stage, items: Value, x: Value) -> Value:
    """The first position of `x`, or -1."""
    items = sequence(stage, items)
    if not (is_tuple(items.kind) and len(items.kind) <= 32):
        return stage.call(_search, items, x)
    found = stage.constant(-1)
    for i, other in reversed(list(enumerate(stage.items(items)))):
        found = stage.select(stage.call(bool, stage.call(operator.eq, other, x)), stage.constant(i), found)
    return found


def _search(items: Any, x: Any) -> int:
    for i in range(len(items)):
        if item(items, i) == x:
            return i
    return -1


@written_as(list.index, tuple.index, range.index)
def index_of(items: Any, x: Any) -> int:
    position = position_of(items, x)
    insist(position >= 0, "the item is not there")
    return position


@written_as(list.count, tuple.count, range.count)
def _count(items: Any, x: Any) -> int:
    return fold(items, 0, lambda count, other: count + bool(other == x))


@written_as(sum, math.fsum)
def _sum(items: Any, start: Any = 0) -> Any:
    return fold(unordered(items), start, operator.add)


@written_as(math.prod)
def _product(items: Any, start: Any = 1) -> Any:
    return fold(unordered(items), start, operator.mul)


@written_as(any)
def _any(items: Any) -> bool:
    return fold(unordered(items), False, lambda _, x: bool(x), bool)


@written_as(all)
def _all(items: Any) -> bool:
    return fold(unordered(items), True, lambda _, x: bool(x), operator.not_)


@rule()
def _pick(stage: Stage, condition: Value, yes: Value, no: Value) -> Value:
    return stage.select(stage.call(bool, condition), yes, no)


def _extreme(is_better: Any, stage: Stage, *args: Value, key: Any = None, default: Any = None) -> Value:
    if len(args) > 1 and key is None:
        return functools.reduce(lambda best, x: _pick(stage, stage.call(is_better, x, best), x, best), args)
    items = args[0] if len(args) == 1 else stage.pack(args)
    best = stage.call(_best, is_better, items if key else unordered(stage, items), key)
    return stage.call(_or_default, best, default) if default else stage.field(stage.present(best), 1)


def _best(is_better: Any, items: Any, key: Any) -> Any:
    def better(best: Any, x: Any) -> Any:
        rank = x if key is None else key(x)
        return (rank, x) if best is None else _pick(is_better(rank, best[0]), (rank, x), best)

    return fold(items, None, better)


def _or_default(found: Any, default: Any) -> Any:
    return default if found is None else found[-1]


RULES[min], RULES[max] = functools.partial(_extreme, operator.lt), functools.partial(_extreme, operator.gt)


@rule(next)
def _next(stage: Stage, items: Value, *default: Value) -> Any:
    if class_of(items.kind) is not Generator or items.kind[0].value.__name__ != "<genexpr>":
        return NotImplemented
    found = fold(stage, items, None, lambda _, x: (x,), lambda found: found is not None)
    return stage.call(_or_default, found, *default) if default else stage.field(stage.present(found), 0)


@written_as(itertools.accumulate)
def _accumulate(items: Any) -> Any:
    totals = list(items)
    for i in range(1, len(totals)):
        totals[i] += totals[i - 1]
    return totals


def _bisect(is_before: Any, items: Any, x: Any) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if is_before(items[middle], x) else (low, middle)
    return low


RULES[bisect.bisect_left] = lambda stage, items, x: stage.call(_bisect, operator.lt, items, x)
RULES[bisect.bisect_right] = lambda stage, items, x: stage.call(_bisect, operator.le, items, x)
