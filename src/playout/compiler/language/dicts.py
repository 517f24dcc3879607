"""Dicts in compiled code. Each is a pair of sequences, its keys and its values; a look-up goes through the keys."""

import functools
import operator
from typing import Any

from numba import TypingError, types
from numba.extending import overload

from playout.compiler.language.containers import iterable, keys_of, with_item
from playout.compiler.language.equality import index, position_of
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import INLINE, NO_ITEMS, LookupType, common, opened, retyped, same
from playout.compiler.language.operations import Operation, compiled_lambda, present
from playout.compiler.language.reductions import sort
from playout.runtime.faults import Differs


@functools.cache
def as_dict(texts: tuple[str, ...] = (), counts: bool = False) -> Any:
    """`make((keys, values))`, which gives a `LookupType(..., texts, counts)`."""
    return retyped(lambda kind: LookupType(kind, texts, counts))


_plain = as_dict()
_counter = retyped(lambda kind: LookupType(kind.stored_as, counts=True))


@inline_jit
def distinct(keys: Any) -> Any:
    """The keys of a dict that is written out. Of equal ones Python keeps the last, and a look-up finds the first."""
    for i, key in enumerate(iterable(keys)):
        if position_of(keys, key) != i:
            raise Differs("a dict that is written out has a key twice")
    return keys


@Operation
@functools.cache
def dict_copy(x: Any) -> Any:
    """Keys and values that are held in tuples need no copy."""
    x = present(x)
    if not isinstance(x.stored_as[0], types.List):
        return same, x
    copies = "make((opened(x)[0].copy(), opened(x)[1].copy()))"
    return compiled_lambda("x", copies, make=as_dict((), x.counts), opened=opened), x


@Operation
def new_dict(x: Any) -> Any:
    """`dict(x)`."""
    if not isinstance(present(x), LookupType):
        return dict_of
    return _items_as_dict if present(x).counts else dict_copy


@Operation
@functools.cache
def stored(table: Any, key: Any, value: Any) -> Any:
    """What a dict is after `table[key] = value`. Only one that began empty can take new keys."""
    if not isinstance(table, LookupType):
        raise TypingError(f"compiled code cannot fill a {table}")
    if table.stored_as == NO_ITEMS:
        return compiled_lambda("table, key, value", "make(([key], [value]))", make=as_dict((), table.counts))
    keys, values = table.stored_as
    if isinstance(values, types.BaseTuple) and (item := common([*values, value])) and len({*values}) == 1:
        widened = types.Tuple([keys, types.UniTuple(item, len(values))])
        make = as_dict(table.texts, table.counts)
        kind = LookupType(widened, table.texts, table.counts)
        return (
            compiled_lambda("x, key, value", "make(put(x, key, value))", make=make, put=_replaced),
            kind,
            key,
            item,
        )
    for items, kind in zip(table.stored_as, (key, value)):
        if not isinstance(items, types.List) or common([items.dtype, kind]) != items.dtype:
            raise TypingError(f"compiled code cannot store a {types.unliteral(kind)} in this dict")
    return _with_another


@inline_jit
def with_entry(table: Any, key: Any, value: Any) -> Any:
    """`{**table, key: value}`."""
    return stored(new_dict(table), key, value)


@Operation
def require_plain(table: Any) -> Any:
    """A Counter's `update` adds."""
    if not isinstance(table, LookupType) or table.counts:
        raise TypingError("compiled code has update() only for a plain dict")
    return len


@inline_jit
def _replaced(table: Any, key: Any, value: Any) -> Any:
    keys, values = opened(table)
    position = position_of(keys, key)
    if position < 0:
        raise Differs("a dict that began with some keys gets another")
    return keys, with_item(values, position, value)


def item_assignment(name: str) -> Operation:
    """As `stored`, where the key is this string. In a dict that is written out, each value has a type of its own."""

    def choose(table: Any, key: Any, value: Any) -> Any:
        if not isinstance(table, LookupType) or name not in table.texts:
            return stored
        items = ["value" if text == name else f"opened(x)[1][{i}]" for i, text in enumerate(table.texts)]
        made = f"make((opened(x)[0], ({', '.join(items)},)))"
        assign = compiled_lambda("x, key, value", made, make=as_dict(table.texts), opened=opened)
        return assign, table, key, types.unliteral(value)

    return Operation(functools.cache(choose))


@inline_jit
def _with_another(table: Any, key: Any, value: Any) -> Any:
    keys, values = opened(table)
    position = position_of(keys, key)
    if position < 0:
        keys.append(key)
        values.append(value)
    else:
        values[position] = value
    return table


@inline_jit
def dict_of(pairs: Any) -> Any:
    table = _plain(((), ()))
    for key, value in pairs:
        table = stored(table, key, value)
    return table


@inline_jit
def _tally(items: Any) -> Any:
    table = _plain(((), ()))
    for item in iterable(items):
        table = stored(table, item, _get(table, item, 0) + 1)
    return _counter(table)


_no_counts = inline_jit(lambda: _counter(_plain(((), ()))))


@Operation
def counter(items: Any = None) -> Any:
    return _no_counts if items is None else not isinstance(present(items), LookupType) and _tally


@inline_jit
def _found_or(table: Any, key: Any, default: Any) -> Any:
    position = position_of(table, key)
    return default if position < 0 else opened(table)[1][position]


_default = inline_jit(lambda table, key, default: default)
_get = Operation(lambda table, key, default: _default if table.stored_as == NO_ITEMS else _found_or)


@inline_jit
def _items(table: Any) -> Any:
    return list(zip(keys_of(table), iterable(opened(table)[1])))


_items_as_dict = inline_jit(lambda table: dict_of(_items(table)))


@inline_jit
def _second_of(pair: Any) -> Any:
    return pair[1]


@inline_jit
def _most_common(table: Any, n: int = 2**62) -> Any:
    return sort(_items(table), _second_of, True)[: max(n, 0)]


METHODS = {
    "get": inline_jit(lambda table, key, default=None: _get(table, key, default)),
    "keys": keys_of,
    "values": inline_jit(lambda table: iterable(opened(table)[1])),
    "items": _items,
    "copy": dict_copy,
    "most_common": _most_common,
}


@overload(operator.getitem, **INLINE)
def _look_up(table: Any, key: Any) -> Any:
    if isinstance(table, LookupType) and table.counts:
        return lambda table, key: _get(table, key, 0)
    return (lambda table, key: opened(table)[1][index(table, key)]) if isinstance(table, LookupType) else None


@overload(len, **INLINE)
def _length(table: Any) -> Any:
    return (lambda table: len(opened(table)[0])) if isinstance(table, LookupType) else None
