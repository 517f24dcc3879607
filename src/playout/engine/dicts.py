"""Dicts in compiled code. Each is a pair of sequences, its keys and its values; a look-up goes through the keys."""

import functools
import operator
from typing import Any

from numba import types
from numba.core.errors import TypingError
from numba.extending import overload

from playout.engine.containers import iterable, keys_of
from playout.engine.equality import index, position_of
from playout.engine.faults import Differs
from playout.engine.inlining import glue
from playout.engine.kinds import INLINE, NO_ITEMS, LookupType, common, opened, retyped, same
from playout.engine.operations import Operation, present
from playout.engine.reductions import sort


@functools.cache
def as_dict(texts: tuple[str, ...] = (), counts: bool = False) -> Any:
    """`make((keys, values))`, which gives a `LookupType(..., texts, counts)`."""
    return retyped(lambda kind: LookupType(kind, texts, counts))


_plain, _counter = as_dict(), retyped(lambda kind: LookupType(kind.stored_as, counts=True))


@glue
def distinct(keys: Any) -> Any:
    """The keys of a dict that is written out. Of equal ones Python keeps the last, and a look-up finds the first."""
    for i, key in enumerate(iterable(keys)):
        if position_of(keys, key) != i:
            raise Differs("a dict that is written out has a key twice")
    return keys


@Operation
def dict_copy(x: Any) -> Any:
    if not isinstance(present(x), LookupType) or present(x).counts:
        raise TypingError("compiled code has dict() only to copy a dict")
    return same, present(x)


@Operation
def stored(table: Any, key: Any, value: Any) -> Any:
    """What a dict that began as `{}` is after `table[key] = value`."""
    if table.stored_as == NO_ITEMS:
        return _with_first
    for items, kind in zip(table.stored_as, (key, value)):
        if not isinstance(items, types.List) or common([items.dtype, kind]) != items.dtype:
            raise TypingError(f"a {kind} is stored in a {table}")
    return _with_another


@glue
def _with_first(table: Any, key: Any, value: Any) -> Any:
    return _plain(([key], [value]))


@glue
def _with_another(table: Any, key: Any, value: Any) -> Any:
    keys, values = opened(table)
    position = position_of(keys, key)
    if position < 0:
        keys.append(key)
        values.append(value)
    else:
        values[position] = value
    return table


@glue
def dict_of(pairs: Any) -> Any:
    table = _plain(((), ()))
    for key, value in pairs:
        table = stored(table, key, value)
    return table


@glue
def _tally(items: Any) -> Any:
    table = _plain(((), ()))
    for item in iterable(items):
        table = stored(table, item, _get(table, item, 0) + 1)
    return _counter(table)


counter = Operation(lambda items: not isinstance(present(items), LookupType) and _tally)


@glue
def _found_or(table: Any, key: Any, default: Any) -> Any:
    position = position_of(table, key)
    return default if position < 0 else opened(table)[1][position]


_default = glue(lambda table, key, default: default)
_get = Operation(lambda table, key, default: _default if table.stored_as == NO_ITEMS else _found_or)


@glue
def _items(table: Any) -> Any:
    return list(zip(keys_of(table), iterable(opened(table)[1])))


@glue
def _second_of(pair: Any) -> Any:
    return pair[1]


@glue
def _most_common(table: Any, n: int = 2**62) -> Any:
    return sort(_items(table), _second_of, True)[: max(n, 0)]


METHODS = {
    "get": glue(lambda table, key, default=None: _get(table, key, default)),
    "keys": keys_of,
    "values": glue(lambda table: iterable(opened(table)[1])),
    "items": _items,
    "copy": same,
    "most_common": _most_common,
}


@overload(operator.getitem, **INLINE)
def _look_up(table: Any, key: Any) -> Any:
    if isinstance(table, LookupType) and table.counts:
        return lambda table, key: _found_or(table, key, 0)
    return (lambda table, key: opened(table)[1][index(table, key)]) if isinstance(table, LookupType) else None


@overload(len, **INLINE)
def _length(table: Any) -> Any:
    return (lambda table: len(opened(table)[0])) if isinstance(table, LookupType) else None
