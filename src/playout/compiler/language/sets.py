"""Frozensets, and sets that are parameters, in compiled code. Other sets are Numba's own hash tables."""

import functools
import operator
from typing import Any

from numba import TypingError, types
from numba.extending import lower_cast, overload

from playout.compiler.language.containers import relisting, unordered, unwrap
from playout.compiler.language.equality import contains, is_subset
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import (
    EMPTY_SET,
    INLINE,
    LooseTuple,
    SetType,
    held,
    is_empty,
    is_set,
    retyped,
    same,
)
from playout.compiler.language.lists import temporary, temporary_list
from playout.compiler.language.operations import Operation, cast_to, compiled_lambda, emit_call, present

as_frozenset = retyped(lambda kind: SetType(kind if is_empty(kind) else LooseTuple(kind.dtype), True))
"""The frozenset of a new list of distinct items."""
_as_empty_set = retyped(lambda kind: EMPTY_SET)
empty_set = inline_jit(lambda: _as_empty_set(()))
_empty_frozenset = inline_jit(lambda *items: as_frozenset(()))


def _has_no_items(kind: Any) -> bool:
    return is_empty(getattr(kind, "stored_as", kind))


@lower_cast(SetType, SetType)
def _relist(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if source.is_empty:
        return temporary_list(context, builder, target.stored_as, [])
    return temporary(builder, target, emit_call(context, builder, relisting(target.dtype), [source], [value]))


@lower_cast(SetType, types.Set)
def _make_set(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return temporary(
        builder, target, emit_call(context, builder, _set_maker(target.dtype), [source], [value])
    )


@functools.cache
def _set_maker(item: Any) -> Any:
    nothing = cast_to(LooseTuple(item))
    return compiled_lambda("items", "set(nothing(()))", nothing=nothing)


@overload(len, **INLINE)
def _length(items: Any) -> Any:
    return (lambda items: len(held(items))) if isinstance(items, SetType) else None


@inline_jit
def _distinct(items: Any) -> Any:
    found = [x for x in unordered(items)]  # noqa: C416
    count = 0
    for x in found:
        if not contains(found[:count], x):
            found[count] = x
            count += 1
    return as_frozenset(found[:count])


@inline_jit
def _frozen_copy(items: Any) -> Any:
    return as_frozenset([x for x in unordered(items)])  # noqa: C416


@Operation
def new_frozenset(*given: Any) -> Any:
    """`frozenset(items)`."""
    if not given or _has_no_items(items := present(given[0])):
        return _empty_frozenset
    return same if getattr(items, "is_frozen", False) else _frozen_copy if is_set(items) else _distinct, items


@inline_jit
def _hashed(items: Any) -> Any:
    return set([unwrap(x) for x in unordered(items)])  # noqa: C403


_nothing = inline_jit(lambda items: empty_set())


@Operation
def new_set(items: Any) -> Any:
    """`set(items)`."""
    items = present(items)
    is_numbas = isinstance(items, types.List | types.Set | types.RangeType | types.UniTuple)
    is_numbas = is_numbas and not isinstance(getattr(items, "dtype", None), types.Optional)
    return _nothing if _has_no_items(items) else set if is_numbas else _hashed, items


@inline_jit
def _without(a: Any, b: Any) -> Any:
    return [x for x in unordered(a) if not contains(b, x)]


@inline_jit
def _shared(a: Any, b: Any) -> Any:
    return [x for x in unordered(a) if contains(b, x)]


@inline_jit
def _either(a: Any, b: Any) -> Any:
    found = []
    for x in unordered(a):
        found.append(x)
    for y in unordered(b):
        if not contains(a, y):
            found.append(unwrap(y))
    return found


_just_one = inline_jit(lambda a, b: _either(_without(a, b), _without(b, a)))
_ITEMS = {operator.or_: _either, operator.and_: _shared, operator.sub: _without, operator.xor: _just_one}


@functools.cache
def on_sets(op: Any, in_place: Any, a: Any, b: Any) -> Any:
    """What does `a | b` and its like. The result is of the class of `a`."""
    is_frozen = getattr(a, "is_frozen", False)
    if op not in _ITEMS or not (is_set(a) and is_set(b)):
        raise TypingError(f"compiled code has no {op.__name__} for {a} and {b}")
    if in_place and not is_frozen and a != EMPTY_SET:
        if not isinstance(a, types.Set):
            raise TypingError("this changes a parameter or a global")
        other = "b" if isinstance(b, types.Set) else "cast(new_set(b))"
        return compiled_lambda("a, b", f"op(a, {other})", op=in_place, new_set=new_set, cast=cast_to(a))
    if isinstance(a, types.Set) and a == b:
        return op
    if _has_no_items(a) and op in (operator.or_, operator.xor):
        return compiled_lambda("a, b", "make(b)", make=new_frozenset if is_frozen else new_set)
    if _has_no_items(a) or (_has_no_items(b) and op is not operator.and_):
        return compiled_lambda("a, b", "make(a)", make=new_frozenset if is_frozen else new_set)
    return compiled_lambda(
        "a, b", "make(items(a, b))", make=as_frozenset if is_frozen else new_set, items=_ITEMS[op]
    )


def _method(op: Any) -> Any:
    """The method for an operator, which takes any items."""
    combine = Operation(functools.partial(on_sets, op, None))
    return compiled_lambda("a, b", "combine(a, as_set(b))", combine=combine, as_set=_as_set)


_as_set = Operation(lambda items: same if is_set(items) else new_frozenset)
METHODS = {
    "union": _method(operator.or_),
    "intersection": _method(operator.and_),
    "difference": _method(operator.sub),
    "symmetric_difference": _method(operator.xor),
    "issubset": inline_jit(lambda a, b: is_subset(a, _as_set(b))),
    "issuperset": inline_jit(lambda a, b: is_subset(b, a)),
    "isdisjoint": inline_jit(lambda a, b: len(_shared(b, a)) == 0),
}


def _order_by(op: Any, implementation: Any) -> None:
    @overload(op, **INLINE)
    def choose(a: Any, b: Any) -> Any:
        is_ours = isinstance(a, SetType) or isinstance(b, SetType)
        return implementation if is_ours and is_set(a) and is_set(b) else None


_order_by(operator.le, lambda a, b: is_subset(a, b))
_order_by(operator.ge, lambda a, b: is_subset(b, a))
_order_by(operator.lt, lambda a, b: len(a) < len(b) and is_subset(a, b))
_order_by(operator.gt, lambda a, b: len(a) > len(b) and is_subset(b, a))
