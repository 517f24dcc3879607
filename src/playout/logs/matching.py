"""Matching a log's labels, which may have been through a file, with a policy's own."""

import enum
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from playout.problems.cells import HashedArray, frozen
from playout.problems.sources import column_key

_MEMBER_SPELLINGS = (
    lambda member: member.name,
    lambda member: f"{type(member).__name__}.{member.name}",
    lambda member: member.value if issubclass(type(member), int | str) else member.name,
)


def key(label: Any, spell: Callable[[Any], Any] = _MEMBER_SPELLINGS[0]) -> Any:
    """A label in the form in which it is compared: plain values in a flat tuple, or one alone."""
    if type(label) in (int, str, float):
        return label
    parts = tuple(_leaves(label, spell))
    return parts[0] if len(parts) == 1 else parts


def keys(label: Any) -> list[Any]:
    """The keys that a policy's label may have in a log, since an Enum member is saved in several ways."""
    return [label] if type(label) in (int, str) else [key(label, spell) for spell in _MEMBER_SPELLINGS]


def _leaves(label: Any, spell: Callable[[Any], Any]) -> Iterator[Any]:
    if isinstance(label, enum.Enum):
        yield spell(label)
    elif isinstance(items := label if isinstance(label, tuple) else frozen(label), tuple):
        for item in items:
            yield from _leaves(item, spell)
    else:
        yield items


def reviver(known: Iterable[Any]) -> Callable[[Any], Any]:
    """A function that gives a state back its arrays, and for text like "Move.UP" a `known` Enum's member."""
    kinds: list[Any] = [kind for kind in known if isinstance(kind, enum.EnumType)]
    members: dict[str, Any] = {f"{kind.__name__}.{m.name}": m for kind in kinds for m in kind}

    def revive(label: Any) -> Any:
        if isinstance(label, HashedArray):
            return label.array.copy()
        if isinstance(label, tuple):
            return getattr(label, "_make", tuple)(map(revive, label))
        return members.get(label, label) if isinstance(label, str) else label

    return revive


def picker(wanted: list[str], fields: list[str]) -> Callable[[Any], Any]:
    """A function that takes the `wanted` fields, in that order, out of a state with these `fields`."""
    places = {column_key(field).removeprefix("state").strip("."): i for i, field in enumerate(fields)}
    order = [places.get(column_key(name).removeprefix("state").strip(".")) for name in wanted]
    if not wanted:
        return lambda state: ()
    if None in order or len(fields) == 1:
        return lambda state: state
    return lambda state: tuple(state[i] for i in order)


def are_foreign(untried: Iterable[Any], logged: Iterable[Any]) -> bool:
    """Whether some action is not just untried but of another kind than the logged ones, or misspells one."""

    def kind(action: Any) -> type:
        return float if isinstance(action, int | float) else type(action)

    kinds, spellings = set(map(kind, logged)), set(map(column_key, logged))
    return any(kind(action) not in kinds or column_key(action) in spellings for action in map(key, untried))
