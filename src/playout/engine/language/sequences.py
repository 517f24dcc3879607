"""Tuples, ranges and other sequences: reading them, looping over them, and making new ones."""

import enum
import functools
import itertools
import math
import operator
from typing import Any

from numba import types

from playout.engine.language.arithmetic import written_as
from playout.engine.language.frozen import LONGEST_TUPLE
from playout.engine.language.kinds import (
    INT,
    NONE,
    Cursor,
    Generator,
    Known,
    Lookup,
    Refusal,
    Row,
    Slice,
    Span,
    View,
    Word,
    class_of,
    describe,
    is_tuple,
)
from playout.engine.language.stage import Stage, Value, rule
from playout.engine.symbols import SymbolType

_UNROLLED = 32


@rule()
def sequence(stage: Stage, x: Value) -> Value:
    """Any iterable as something that has a `length` and an `item` at each position."""
    x = stage.present(x)
    kind, cls = x.kind, class_of(x.kind)
    if cls is set:
        return stage.call(_in_order_of_set, unordered(stage, x))
    if is_tuple(kind) or isinstance(kind, Row | types.Array) or cls in (Span, View):
        return x
    if cls is Lookup:
        return stage.field(x, 0)
    if isinstance(kind, Word) or (isinstance(kind, Known) and isinstance(kind.value, enum.EnumType)):
        return stage.constant(tuple(kind.literal_value if isinstance(kind, Word) else kind.value))
    if isinstance(kind, SymbolType) and kind.is_text:
        return stage.call(operator.getitem, stage.spellings(), x)
    if cls is Generator:
        return collect(stage, tuple, x)
    raise Refusal(f"compiled code cannot go through {describe(kind)}")


@rule()
def unordered(stage: Stage, x: Value) -> Value:
    """An iterable, for a use in which the order of a set makes no difference."""
    return Value(Row(x.kind.item), x.code) if class_of(x.kind) is set else x


def _in_order_of_set(items: Any) -> Any:
    """Python's order is sure only for the smallest ints."""
    insist(all(0 <= operator.index(x) < 8 for x in items), "this depends on the order of a set; use sorted()")
    return sorted(items)


@rule()
def insist(stage: Stage, condition: Value, reason: Value) -> Value:
    stage.require(condition, reason.kind.literal_value)
    return stage.constant(None)


@rule()
def forget(stage: Stage) -> Value:
    """Free every row and array made so far, when none is in use."""
    stage.emit(None, lambda b: stage.arena.release())
    return stage.constant(None)


@rule(operator.index)
def _index(stage: Stage, x: Value) -> Value:
    return stage.index(x)


@rule(len)
def length(stage: Stage, x: Value) -> Value:
    x = sequence(stage, unordered(stage, stage.present(x)))
    if is_tuple(x.kind):
        return stage.constant(len(x.kind))
    if isinstance(x.kind, Row):
        return stage.emit(INT, lambda b: stage.arena.length(x.code))
    if class_of(x.kind) is Span:
        return stage.call(_span_length, *stage.items(x))
    if class_of(x.kind) is View:
        return stage.call(stage.field(x, 0), *stage.items(stage.field(x, 2)))
    return stage.native(len, x)


def _span_length(start: int, stop: int, step: int) -> int:
    if step == 1:
        return max(stop - start, 0)
    return max(-((start - stop) // step), 0)


@rule()
def item(stage: Stage, x: Value, position: Value) -> Value:
    """The item of a `sequence` at a position that is known to exist."""
    if is_tuple(x.kind) and isinstance(position.kind, types.Literal):
        return stage.field(x, position.kind.literal_value)
    if isinstance(x.kind, types.Array):
        return stage.native(operator.getitem, x, Value(types.uint64, position.code))
    if class_of(x.kind) is Span:
        start, _, step = stage.items(x)
        return stage.emit(INT, lambda b: b.add(start.code, b.mul(position.code, step.code)))
    if class_of(x.kind) is View:
        return stage.call(stage.field(x, 1), position, *stage.items(stage.field(x, 2)))
    return stage.at(x, position)


@rule()
def locate(stage: Stage, x: Value, key: Value) -> Value:
    """The position that an index, perhaps negative, stands for."""
    key, count = stage.index(key), length(stage, x)
    key = stage.select(stage.call(operator.lt, key, 0), stage.call(operator.add, key, count), key)
    if (
        is_tuple(x.kind)
        and isinstance(key.kind, types.Literal)
        and not 0 <= key.kind.literal_value < len(x.kind)
    ):
        raise Refusal("an index is out of range")
    stage.require(stage.is_below(key, count), "an index is out of range")
    return key


def subscript(stage: Stage, whole: Value, key: Value) -> Value:
    x = sequence(stage, whole)
    if class_of(key.kind) is not Slice:
        return item(stage, x, locate(stage, x, key))
    if isinstance(whole.kind, SymbolType):
        raise Refusal("this makes a new string")
    if is_tuple(x.kind) and all(kind == NONE or isinstance(kind, types.Literal) for kind in key.kind):
        return stage.pack(stage.items(x)[slice(*(getattr(kind, "literal_value", None) for kind in key.kind))])
    positions = stage.call(covered, length(stage, x), *stage.items(key))
    part = _view(
        stage,
        lambda x, positions: len(positions),
        lambda i, x, positions: item(x, item(positions, i)),
        x,
        positions,
    )
    return collect(stage, list if class_of(x.kind) is list else tuple, part)


def covered(count: int, start: Any, stop: Any, step: Any) -> range:
    """The positions in a slice."""
    step = 1 if step is None else step
    first, last = (0, count) if step > 0 else (count - 1, -1)
    low, high = min(first, last), max(first, last)
    if start is not None:
        first = min(max(start + count if start < 0 else start, low), high)
    if stop is not None:
        last = min(max(stop + count if stop < 0 else stop, low), high)
    return range(first, last, step)


@rule(slice)
def _slice(stage: Stage, *args: Value) -> Value:
    return stage.pack([None, *args, None] if len(args) == 1 else [*args, None][:3], Slice)


@rule(range)
def _range(stage: Stage, *args: Value) -> Value:
    return stage.pack(
        map(stage.index, map(stage.constant, [0, *args, 1] if len(args) == 1 else [*args, 1][:3])), Span
    )


def _view(stage: Stage, count: Any, at: Any, *parts: Value) -> Value:
    return stage.record(View(count, at, stage.pack(parts)))


@rule(enumerate)
def _enumerate(stage: Stage, x: Value, start: Any = 0) -> Value:
    return _view(
        stage, lambda x, _: len(x), lambda i, x, first: (first + i, item(x, i)), sequence(stage, x), start
    )


@rule(reversed)
def _reversed(stage: Stage, x: Value) -> Value:
    if is_tuple((x := sequence(stage, x)).kind):
        return stage.pack(stage.items(x)[::-1])
    return _view(stage, lambda x: len(x), lambda i, x: item(x, len(x) - 1 - i), x)


@rule(zip)
def _zip(stage: Stage, *iterables: Value, strict: Any = False) -> Value:
    parts = [sequence(stage, x) for x in iterables]
    lengths = stage.pack(length(stage, x) for x in parts)
    count = stage.call(min, lengths)
    stage.call(
        lambda strict, a, b: insist(not strict or a == b, "the lengths differ"),
        strict,
        count,
        stage.call(max, lengths),
    )
    return _view(stage, lambda count, *_: count, _zipped, count, *parts)


@rule()
def _zipped(stage: Stage, position: Value, count: Value, *parts: Value) -> Value:
    return stage.pack(item(stage, x, position) for x in parts)


@rule(itertools.product)
def _product(stage: Stage, *iterables: Value, repeat: Value | None = None) -> Value:
    parts = [sequence(stage, x) for x in iterables] * (repeat.kind.literal_value if repeat else 1)
    return _view(
        stage,
        lambda count, *_: count,
        _combined,
        stage.call(math.prod, stage.pack(length(stage, x) for x in parts)),
        *parts,
    )


@rule()
def _combined(stage: Stage, position: Value, count: Value, *parts: Value) -> Value:
    found = []
    for x in reversed(parts):
        position, rest = stage.items(stage.call(divmod, position, length(stage, x)))
        found.append(item(stage, x, rest))
    return stage.pack(found[::-1])


@written_as(itertools.pairwise)
def _pairwise(x: Any) -> Any:
    items = tuple(x)
    return zip(items, items[1:])  # noqa: RUF007


@rule(map)
def _map(stage: Stage, function: Value, *iterables: Value) -> Value:
    return stage.call(
        lambda function, rows: (function(*row) for row in rows), function, _zip(stage, *iterables)
    )


@written_as(filter)
def _filter(function: Any, items: Any) -> Any:
    return (x for x in items if (x if function is None else function(x)))


@rule()
def cursor(stage: Stage, x: Value) -> Value:
    return x if class_of(x.kind) is Cursor else stage.record(Cursor(sequence(stage, x), stage.counter()))


@rule()
def advance(stage: Stage, place: Value) -> Value:
    """Whether there is a next item, and that item."""
    x, counter = stage.items(place)
    position = stage.emit(INT, lambda b: b.load(counter.code))
    found = stage.call(operator.lt, position, length(stage, x))
    stage.emit(
        None, lambda b: b.store(b.add(position.code, position.code.type(1), flags=["nsw"]), counter.code)
    )
    return stage.pack([found, stage.when(found, lambda: item(stage, x, position))])


@rule()
def fold(stage: Stage, x: Value, total: Any, step: Any, until: Any = None) -> Value:
    """`total = step(total, item)` for each item, up to the first total for which `until(total)` holds.

    A generator's own code runs, with this in place of each `yield`, so nothing is stored.
    """
    x = stage.present(x)
    if class_of(x.kind) is not Generator:
        x = sequence(stage, x)
        if is_tuple(x.kind) and len(x.kind) <= _UNROLLED and until is None:
            return functools.reduce(
                functools.partial(stage.call, step), stage.items(x), stage.constant(total)
            )
        x = stage.call(_each, x)
    function, names, values = stage.items(x)
    hidden = {"$total": total, "$fold": step, "$until": _never if until is None else until}
    variables = {name: stage.constant(value) for name, value in hidden.items()}
    return stage.inline(function.kind.value, dict(zip(names.kind.value, stage.items(values))) | variables)


def _each(items: Any) -> Any:
    for x in items:  # noqa: UP028
        yield x


def _never(total: Any) -> bool:
    return False


def collect(stage: Stage, cls: type, *iterables: Value) -> Value:
    """A new tuple, list or set of all their items."""
    row = stage.row([], Row(stage.new_items(), list if cls is tuple else cls))
    for x in iterables:
        stage.call(set.update if cls is set else list.extend, row, x)
    return Value(Row(row.kind.item), row.code) if cls is tuple else row


@rule(tuple)
def _tuple(stage: Stage, x: Value | None = None) -> Value:
    if x is None:
        return stage.pack([])
    x = x if class_of(x.kind) is Generator else sequence(stage, x)
    if is_tuple(x.kind):
        return stage.pack(stage.items(x))
    return x if isinstance(x.kind, Row) and x.kind.cls is tuple else collect(stage, tuple, x)


def join(stage: Stage, a: Value, b: Value) -> Value:
    if (class_of(a.kind) is list) != (class_of(b.kind) is list) or not (
        is_tuple(b.kind) or isinstance(b.kind, Row)
    ):
        raise Refusal(f"this adds {describe(b.kind)} to {describe(a.kind)}")
    if is_tuple(a.kind) and is_tuple(b.kind):
        return stage.pack([*stage.items(a), *stage.items(b)])
    return collect(stage, list if class_of(a.kind) is list else tuple, a, b)


def repeat(stage: Stage, x: Value, count: Value) -> Value:
    count = stage.index(count)
    if is_tuple(x.kind) and len(x.kind) * getattr(count.kind, "literal_value", math.inf) <= LONGEST_TUPLE:
        return stage.pack(stage.items(x) * count.kind.literal_value)
    copies = _view(
        stage, lambda x, count: len(x) * max(count, 0), lambda i, x, _: item(x, i % len(x)), x, count
    )
    return collect(stage, list if class_of(x.kind) is list else tuple, copies)


def extend_display(stage: Stage, display: Value, more: Value) -> Value:
    """Add to a list, set or tuple that is being built."""
    if class_of(display.kind) is tuple:
        return join(stage, display, _tuple(stage, more))
    stage.call(set.update if class_of(display.kind) is set else list.extend, display, more)
    return display


def unpack(stage: Stage, x: Value, count: int) -> list[Value]:
    x = sequence(stage, x)
    if is_tuple(x.kind) and len(x.kind) != count:
        raise Refusal(f"a tuple of {len(x.kind)} stands where there are {count} items")
    stage.require(stage.call(operator.eq, length(stage, x), count), f"there are not {count} items here")
    return [item(stage, x, stage.constant(i)) for i in range(count)]


def unpack_around(stage: Stage, x: Value, before: int, after: int) -> list[Value]:
    """`first, *rest, last = x`."""
    x = _tuple(stage, x)
    stage.require(stage.call(operator.ge, length(stage, x), before + after), "there are too few items")
    rest = collect(stage, list, subscript(stage, x, stage.pack([before, -after or None, None], Slice)))
    ends = [subscript(stage, x, stage.constant(i)) for i in range(-after, before)]
    return [*ends[after:], rest, *ends[:after]]
