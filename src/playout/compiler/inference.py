"""Finding the layout of a model's states from examples, in which tuples, lists, sets and strings may grow."""

import functools
from collections import Counter, deque
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from playout.runtime.layout import (
    Group,
    Growing,
    Layout,
    LongInt,
    Maybe,
    Misfit,
    Text,
    classes_in,
    fields_of,
    is_record,
    joined,
    layout_of,
)

_USUAL_ROOM = 64
_USUAL_WORDS = 128


def growing(item: Layout | None, longest: int, cls: Any) -> Growing:
    """A layout with room to spare, since a good policy may reach far longer states than a random walk did."""
    if item and {list, set, deque, dict, Counter, np.ndarray} & {*classes_in(item)}:
        raise Misfit(f"a {cls.__name__} that changes its length holds {item}; make each item a tuple")
    usual = min(_USUAL_ROOM, _USUAL_WORDS // max(item.width if item else 1, 1))
    return Growing(item, 1 << (max(usual, 2 * longest, 2) - 1).bit_length(), cls, longest)


def state_layout(value: Any, labels: Container[str]) -> Layout:
    """As `layout_of`, for a model that has these strings. Any other string was made by one of its steps."""
    cls: Any = type(value)
    inner = functools.partial(state_layout, labels=labels)
    if cls is int and not -(2**63) <= value < 2**63:
        return LongInt()
    if cls is str and len(value) > 1 and value not in labels:
        return growing(Text(value), len(value), str)
    if cls is deque and value.maxlen is not None:
        raise Misfit("a deque has a maxlen; keep a tuple, and write (*items, new)[-n:]")
    if cls in (set, frozenset, deque):
        return growing(_merged_all(map(inner, value)), len(value), cls)
    if cls is list and value:
        with suppress(Misfit):  # A compiled list holds items of one kind.
            return Group([functools.reduce(merged, map(inner, value))] * len(value), list)
    if isinstance(value, tuple) or cls is list:
        return Group(map(inner, value), cls)
    if cls is dict and (all(isinstance(name, str) for name in value) or {*map(type, value)} == {int}):
        return Group(map(inner, value.values()), dict, list(value))
    if cls in (dict, Counter):
        return growing(_merged_all(map(inner, value.items())), len(value), cls)
    return Group(map(inner, fields_of(value).values()), cls) if is_record(cls) else layout_of(value)


def merged(a: Layout, b: Layout) -> Layout:
    """As `joined`, but sequences of different lengths give a layout that grows."""
    if isinstance(a, Maybe) or isinstance(b, Maybe):
        return Maybe(
            _merged_all(part for x in (a, b) for part in (x.fields if isinstance(x, Maybe) else [x]))
        )
    if (
        isinstance(a, Group)
        and isinstance(b, Group)
        and len(a.fields) == len(b.fields)
        and not _have_other_keys(a, b)
    ):
        fields = [*map(merged, a.fields, b.fields)]
        outline: Any = joined(*(Group([Maybe()] * len(fields), x.cls, x.names) for x in (a, b)))
        return Group(fields, outline.cls, outline.names)
    cls = _sequence_class(a)
    if cls is None or cls is not _sequence_class(b) or (isinstance(a, Text) and isinstance(b, Text)):
        return joined(a, b)
    (ours, length), (theirs, other_length) = map(_items, (a, b))
    return growing(_merged_all([*ours, *theirs]), max(length, other_length), cls)


def _have_other_keys(a: Group, b: Group) -> bool:
    return a.cls is b.cls is dict and {*a.names} != {*b.names}


def _merged_all(layouts: Iterable[Layout]) -> Layout | None:
    given = list(layouts)
    return functools.reduce(merged, given) if given else None


def _sequence_class(layout: Layout) -> type | None:
    cls = str if isinstance(layout, Text) else getattr(layout, "cls", None)
    return cls if cls in Growing.CLASSES.values() else None


def _items(layout: Any) -> tuple[Iterable[Layout], int]:
    """The layouts of a sequence's items, and the greatest length that was seen."""
    if isinstance(layout, Text):
        return [Text("".join(layout.known.values()))], max(map(len, layout.known.values()), default=0)
    if isinstance(layout, Group) and layout.cls is dict:
        return [Group([layout_of(key), value]) for key, value in zip(layout.names, layout.fields)], len(
            layout.names
        )
    if isinstance(layout, Group):
        return layout.fields, len(layout.fields)
    return layout.fields, layout.longest
