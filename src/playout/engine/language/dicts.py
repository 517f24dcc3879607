"""Dicts, and the operators that any container has: subscripts and `in`."""

import enum
import operator
from typing import Any

from numba import types

from playout.engine.language import arrays, lists, sequences
from playout.engine.language.arithmetic import written_as
from playout.engine.language.frozen import MULTIPLIER, SHIFT
from playout.engine.language.kinds import (
    FLOAT,
    INT,
    NEVER,
    NONE,
    Known,
    Lookup,
    Refusal,
    Row,
    Span,
    Word,
    class_of,
    describe,
    is_number,
    is_tuple,
)
from playout.engine.language.sequences import insist, item
from playout.engine.language.stage import Stage, Value, rule
from playout.engine.struct import WORD
from playout.engine.symbols import SymbolType


def display(stage: Stage, keys: list[Any], values: list[Value]) -> Value:
    """`{key: value, ...}`. With constant strings as keys the values may differ in kind, and it is read-only."""
    kinds = [stage.constant(key).kind for key in keys]
    if kinds and all(isinstance(kind, Word) for kind in kinds) and len(set(kinds)) == len(kinds):
        return stage.record(Lookup(stage.pack(keys), stage.pack(values), None))
    made = stage.record(Lookup(stage.call(list), stage.call(list), None))
    for key, value in zip(keys, values):
        stage.call(_assign, made, key, value)
    return made


def keywords(stage: Stage, named: Value) -> dict[str, Value]:
    """The arguments that `**named` stands for."""
    keys, values, _ = stage.items(named)
    if isinstance(keys.kind, Row) and keys.kind.item == NEVER:
        return {}
    return {key.literal_value: value for key, value in zip(keys.kind, stage.items(values))}


@rule()
def _parts(stage: Stage, table: Value) -> Value:
    return stage.pack(stage.items(table))


@rule()
def _find(stage: Stage, table: Value, key: Value) -> Value:
    """The key's position, or -1."""
    keys, _, slots = stage.items(table)
    if slots.kind == NONE:
        return lists.position_of(stage, keys, key)
    return stage.call(_probe, keys, slots, key, _hash(stage, key, stage.constant(0)))


def _hash(stage: Stage, key: Value, total: Value) -> Value:
    """As `frozen.hash_of` has it."""
    if is_tuple(key.kind) or isinstance(key.kind, Row):
        return sequences.fold(stage, key, total, _hashed)
    word = key
    if not isinstance(key.kind, SymbolType):
        number = stage.call(operator.add, stage.cast(stage.number(key), FLOAT), 0.0)
        word = stage.emit(INT, lambda b: b.bitcast(number.code, WORD))
    mixed = stage.emit(INT, lambda b: b.mul(b.xor(total.code, word.code), WORD(MULTIPLIER)))
    return stage.emit(
        INT, lambda b: b.mul(b.xor(mixed.code, b.lshr(mixed.code, WORD(SHIFT))), WORD(MULTIPLIER))
    )


@rule()
def _hashed(stage: Stage, total: Value, key: Value) -> Value:
    return _hash(stage, key, total)


def _probe(keys: Any, slots: Any, key: Any, code: int) -> int:
    slot = (code >> SHIFT) & (len(slots) - 1)
    while (position := item(slots, slot)) >= 0 and item(keys, position) != key:
        slot = (slot + 1) & (len(slots) - 1)
    return position


def _look_up(table: Any, key: Any) -> Any:
    position = _find(table, key)
    insist(position >= 0, "the key is missing")
    return item(_parts(table)[1], position)


def _assign(table: Any, key: Any, value: Any) -> None:
    keys, values, _ = _parts(table)
    if (position := _find(table, key)) < 0:
        keys.append(key)
        values.append(value)
    else:
        values[position] = value


@written_as(dict.get)
def _get(table: Any, key: Any, default: Any = None) -> Any:
    position = _find(table, key)
    return default if position < 0 else item(_parts(table)[1], position)


@written_as(dict.keys)
def _keys(table: Any) -> Any:
    return _parts(table)[0]


@written_as(dict.values)
def _values(table: Any) -> Any:
    return _parts(table)[1]


@written_as(dict.items)
def _items(table: Any) -> Any:
    return zip(*_parts(table)[:2])


def _special(target: Value, name: str) -> Any:
    """The special method of the user's own class, if it has one."""
    method = getattr(class_of(target.kind), name, None)
    return method if hasattr(method, "__code__") else None


@rule(operator.getitem)
def _subscript(stage: Stage, target: Value, key: Value) -> Value:
    target = stage.present(target)
    if method := _special(target, "__getitem__"):
        return stage.call(method, target, key)
    if isinstance(target.kind, types.Array):
        return stage.native(operator.getitem, target, arrays.key_for(stage, key))
    if class_of(target.kind) is Lookup:
        return stage.call(_look_up, target, key)
    if isinstance(target.kind, Known):
        if not isinstance(cls := target.kind.value, enum.EnumType):
            return target  # An annotation, such as tuple[int, int].
        members = cls.__members__
        return item(
            stage, stage.constant(tuple(members.values())), stage.call(tuple.index, tuple(members), key)
        )
    return sequences.subscript(stage, target, key)


def _own_list(target: Value) -> None:
    kind = target.kind[0] if class_of(target.kind) is Lookup else target.kind
    if not getattr(kind, "is_mutable", False):
        raise Refusal(f"compiled code cannot change {describe(target.kind)} like this one")


@rule(operator.setitem)
def _store(stage: Stage, target: Value, key: Value, value: Value) -> Value:
    target = stage.present(target)
    if isinstance(target.kind, types.Array):
        return arrays.store(stage, target, key, value)
    _own_list(target)
    if class_of(target.kind) is Lookup:
        return stage.call(_assign, target, key, value)
    return lists.put(stage, target, sequences.locate(stage, target, key), value)


@rule(operator.delitem)
def _delete(stage: Stage, target: Value, key: Value) -> Value:
    return stage.call(stage.call(getattr, target, "pop"), key)


@rule(operator.contains)
def _contains(stage: Stage, target: Value, x: Value) -> Value:
    target = stage.present(target)
    if method := _special(target, "__contains__"):
        return stage.call(bool, stage.call(method, target, x))
    if class_of(target.kind) is Span and is_number(x.kind):
        return stage.call(_in_range, *stage.items(target), x)
    if isinstance(target.kind, SymbolType):
        stage.require(stage.call(operator.eq, stage.call(len, x), 1), "this looks for part of a string")
    if isinstance(target.kind, types.Array):
        target = arrays.cells(stage, target)
    find = _find if class_of(target.kind) is Lookup else lists.position_of
    return stage.call(operator.ge, find(stage, sequences.unordered(stage, target), x), 0)


def _in_range(start: int, stop: int, step: int, x: Any) -> bool:
    return (start <= x < stop if step > 0 else stop < x <= start) and (x - start) % step == 0
