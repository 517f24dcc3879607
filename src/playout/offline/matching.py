"""Matching a log's labels, which may have been through a file, with a policy's own."""

import collections
import copy
import enum
import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.io.cells import Hashed, frozen, spelling
from playout.io.source import column_key
from playout.problems.log import Log
from playout.runtime.interpreter import brief
from playout.runtime.layout import field_names

_DIGITS = re.compile(r"0|-?[1-9][0-9]{0,30}")
_MEMBER = re.compile(r"[A-Z]\w*\.([A-Za-z_]\w*)")
_MEMBER_SPELLINGS = (
    lambda member: member.name,
    lambda member: f"{type(member).__name__}.{member.name}",
    lambda member: member.value if issubclass(type(member), int | str) else member.name,
)


def key(label: Any, spell: Callable[[Any], Any] = _MEMBER_SPELLINGS[0]) -> Any:
    """A label in the form in which it is compared: plain values in a flat tuple, or one alone."""
    if type(label) in (int, str, float):
        return _bare(label)
    parts = tuple(_leaves(label, spell))
    return parts[0] if len(parts) == 1 else parts


def keys(label: Any) -> list[Any]:
    """The keys that a policy's label may have in a log, since an Enum member is saved in several ways."""
    return [_bare(label)] if type(label) in (int, str) else [key(label, spell) for spell in _MEMBER_SPELLINGS]


def _leaves(label: Any, spell: Callable[[Any], Any]) -> Iterator[Any]:
    if isinstance(label, enum.Enum):
        yield spell(label)
    elif isinstance(items := _items(label), tuple):
        for item in items:
            yield from _leaves(item, spell)
    else:
        yield _bare(items)


def _items(label: Any) -> Any:
    """A label's parts as a tuple, or else its plain value."""
    if isinstance(label, tuple | int | str):
        return label
    if names := field_names(type(label)):
        return tuple(getattr(label, name) for name in names)
    return tuple(label.values()) if isinstance(label, dict) else frozen(label)


def finder(table: Mapping[Any, Any]) -> Callable[[Any], Any]:
    """A function that looks a `key` up, or gives None.

    Failing a match, "Move.UP" and "UP" find each other: pandas writes an Enum member with its class, playout without.
    """

    @functools.cache
    def shortened() -> dict[Any, Any]:
        """The table by unqualified names, for those that are not ambiguous."""
        names = [_unqualified(form) for form in table]
        counts = collections.Counter(names)
        return {name: value for name, value in zip(names, table.values()) if counts[name] == 1}

    def find(form: Any) -> Any:
        found = table.get(form)
        if found is None:
            found = table.get(_unqualified(form))
        if found is None:
            found = shortened().get(form)
        return found

    return find


def _unqualified(form: Any) -> Any:
    if isinstance(form, tuple):
        return tuple(map(_unqualified, form))
    member = _MEMBER.fullmatch(form) if isinstance(form, str) else None
    return member[1] if member else form


def named_values(state: Any, name: str = "") -> dict[str, Any]:
    """A state's plain values, under the names that `to_frame()` gives their columns."""
    state = state.original if isinstance(state, Hashed) else state
    items = _items(state)
    if not isinstance(items, tuple):
        return {name or "state": state}
    names = list(state) if isinstance(state, dict) else field_names(type(state))
    top_prefix = "" if names else "state_"
    prefix = f"{name}_" if name else top_prefix
    found: dict[str, Any] = {}
    for label, item in zip(names or range(len(items)), items):
        found |= named_values(item, f"{prefix}{label}")
    return found


def _bare(item: Any) -> Any:
    """Digits match their number, and "None" matches None, since a CSV file does not tell them apart."""
    if item is None:
        return "None"
    return int(item) if isinstance(item, str) and _DIGITS.fullmatch(item) else item


def reviver(known: Iterable[Any]) -> Callable[[Any], Any]:
    """A function that gives a state back its arrays and dicts, and for text like "Move.UP" a `known` Enum's member."""
    kinds: list[Any] = [kind for kind in known if isinstance(kind, enum.EnumType)]
    members: dict[str, Any] = {f"{kind.__name__}.{m.name}": m for kind in kinds for m in kind}

    def revive(label: Any) -> Any:
        if isinstance(label, Hashed):
            return copy.deepcopy(label.original)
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


def check_actions(offered: Mapping[Any, int], known: Collection[Any], log: Log) -> None:
    """Refuse a policy whose actions are spelled otherwise than the log's, since they would pass for untried.

    `offered` has each action's code in the log, or -1. The policy also has the `known` ones, and tells them apart.
    """
    own = {key(action) for action in (*offered, *known)}
    spelled = {spelling(action): action for action in own}
    untried = {spelling(key(action)): key(action) for action, code in offered.items() if code < 0}
    for code, action in enumerate(map(key, log.actions)):
        if action in own and action in known:
            continue
        others = untried if action in own else spelled
        if spelling(action) in others:
            message = (
                f"the log has {action!r} where the policy has {others[spelling(action)]!r}. Spell them alike, or, "
                "if they are different actions, give them names that differ by more."
            )
            log.refuse(np.asarray(log.action) == code, "action", message)

    def kind(action: Any) -> type:
        return float if isinstance(action, int | float) else type(action)

    kinds = {kind(key(action)) for action in log.actions}
    if max(offered.values()) < 0 and any(kind(key(action)) not in kinds for action in offered):
        raise PlayoutError(
            f"None of the policy's actions, {brief(list(offered)[:5])}, is among the log's, "
            f"{brief(log.actions[:10])}."
        )
