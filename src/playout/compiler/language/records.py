"""Dataclasses as values in compiled code. Each is held as a tuple of its fields."""

import collections
import copy
import dataclasses
import functools
from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import intrinsic

from playout.compiler.language.containers import new_list, unwrap
from playout.compiler.language.deques import new_deque
from playout.compiler.language.dicts import as_dict, counter, dict_copy
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import (
    LONG,
    STRING,
    DequeType,
    LookupType,
    SetType,
    class_of,
    is_any_tuple,
    is_dataclass,
    is_list,
    is_number,
    is_set,
    is_tuple,
    opened,
    record_class,
    same,
)
from playout.compiler.language.operations import Operation, compiled_lambda, present
from playout.compiler.language.sets import new_set
from playout.compiler.numba_internals import impl_ret_borrowed
from playout.runtime.faults import Differs
from playout.runtime.layout import field_names
from playout.runtime.struct import WORD
from playout.runtime.symbols import SymbolType


@functools.lru_cache(256)
def maker(cls: type) -> Any:
    """`make(fields)` gives the dataclass or NamedTuple of that tuple, with no `__init__`."""
    held = cls if issubclass(cls, tuple) else record_class(cls, field_names(cls))

    @intrinsic
    def label(typing: Any, fields: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return impl_ret_borrowed(context, builder, signature.return_type, args[0])

        if not is_tuple(fields) or len(fields) != len(field_names(cls)):
            return None
        kinds = [*map(types.unliteral, fields)]
        return types.BaseTuple.from_types(kinds, held)(types.BaseTuple.from_types(kinds)), emit

    return label


def field_assignment(name: str) -> Operation:
    """What `x` is after `x.name = value`."""

    def choose(x: Any, value: Any) -> Any:
        if not is_dataclass(x) or name not in x.fields or class_of(x).__dataclass_params__.frozen:
            raise TypingError(f"this assigns to the attribute {name}")
        items = ["value" if field == name else f"x.{field}" for field in x.fields]
        return compiled_lambda("x, value", f"make(({', '.join(items)},))", make=maker(class_of(x))), x, value

    return Operation(functools.cache(choose))


@inline_jit
def _own_copy(x: Any) -> Any:
    return x.copy()


@Operation
def shallow_copy(x: Any) -> Any:
    x = present(x)
    if is_list(x) or isinstance(x, DequeType):
        return new_list if is_list(x) else new_deque, x
    if isinstance(x, LookupType):
        return dict_copy
    if isinstance(x, SetType) and not x.is_frozen:
        return new_set, x
    return _own_copy if isinstance(x, types.Array | types.Set) else same, x


@Operation
@functools.cache
def deep_copy(x: Any) -> Any:
    """A copy in which no two parts are one list."""
    if not _can_change(x := present(x)):
        return same, x
    if is_list(x) and not any(map(_can_change, parts(x)[1:])):
        return new_list, x
    if is_list(x):
        return compiled_lambda("x", "[copy(item) for item in items(x)]", copy=deep_copy, items=new_list), x
    if isinstance(x, LookupType):
        return compiled_lambda(
            "x", "make(copy(opened(x)))", make=as_dict(x.texts, x.counts), copy=deep_copy, opened=opened
        ), x
    if is_tuple(x) or is_dataclass(x):
        fields = "".join(f"copy(x[{i}]), " for i in range(len(x)))
        make = maker(class_of(x)) if class_of(x) else same
        return compiled_lambda("x", f"make(({fields}))", make=make, copy=deep_copy), x
    if isinstance(x, types.Array) or is_set(x):
        return shallow_copy, x
    raise TypingError(f"compiled code cannot copy a {x}")


@Operation
def _checked_deep_copy(x: Any) -> Any:
    """`copy.deepcopy(x)`, which makes one copy of a list that stands twice."""
    changing = [part for part in parts(x) if isinstance(part, types.List | types.Array | types.Set)]
    has_rows = any(_can_change(part.dtype) for part in changing)
    return _copy_if_distinct if has_rows or len({*changing}) < len(changing) else deep_copy


@inline_jit
def _copy_if_distinct(x: Any) -> Any:
    addresses = [0]
    _note_parts(x, addresses)
    return deep_copy(x)


@Operation
@functools.cache
def _note_parts(x: Any, addresses: Any) -> Any:
    if isinstance(x, types.Optional):
        return compiled_lambda(
            "x, seen", "None if x is None else note(unwrap(x), seen)", note=_note_parts, unwrap=unwrap
        )
    if isinstance(x, LookupType):
        return compiled_lambda("x, seen", "note(opened(x)[1], seen)", note=_note_parts, opened=opened)
    if isinstance(x, types.List | types.Array | types.Set):
        return _note_rows if _can_change(x.dtype) else _note
    fields = [i for i, part in enumerate(x) if _can_change(part)] if isinstance(x, types.BaseTuple) else []
    return compiled_lambda(
        "x, seen", f"({''.join(f'note(x[{i}], seen), ' for i in fields)} None,)[-1]", note=_note_parts
    )


@intrinsic
def _address(typing: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        held = context.make_helper(builder, x, args[0])
        return builder.ptrtoint(held.data if isinstance(x, types.Array) else held.meminfo, WORD)

    return types.int64(x), emit


@inline_jit
def _note(x: Any, addresses: list[int]) -> None:
    if _address(x) in addresses:
        raise Differs("a list or an array stands twice in what is copied")
    addresses.append(_address(x))


@inline_jit
def _note_rows(rows: Any, addresses: list[int]) -> None:
    _note(rows, addresses)
    for row in rows:
        _note_parts(row, addresses)


def _can_change(kind: Any) -> bool:
    """Whether a value has a part that is shared when the value is assigned."""
    return any(
        is_list(part) or isinstance(part, types.Array | DequeType) or _is_plain_set(part)
        for part in parts(kind)
    )


def _is_plain_set(kind: Any) -> bool:
    return is_set(kind) and not getattr(kind, "is_frozen", False)


def parts(kind: Any) -> list[Any]:
    """A type, and those of all that its values hold."""
    inner = [getattr(kind, name, None) for name in ("type", "stored_as", "yield_type", "this", "dtype")]
    inner += [getattr(kind, name, None) for name in ("first_type", "second_type")]
    inner = kind if isinstance(kind, types.BaseTuple) else [] if kind in (LONG, STRING) else inner
    inner = [kind.dtype] if isinstance(kind, SetType) else inner
    return [kind, *(part for other in inner if isinstance(other, types.Type) for part in parts(other))]


@Operation
def _fields_as_tuple(x: Any) -> Any:
    if not is_dataclass(x) or any(
        isinstance(part, LookupType) or is_dataclass(part) for part in parts(x)[1:]
    ):
        raise TypingError("compiled code has astuple() only for a flat dataclass")
    return compiled_lambda("x", "copy(x[:])", copy=deep_copy)


@Operation
@functools.cache
def matched(x: Any) -> Any:
    """What the positions in a class pattern stand for. In `case str(text)`, that is the value itself."""
    names = getattr(class_of(x := present(x)), "__match_args__", None)
    return compiled_lambda(
        "x", "(x,)" if names is None else f"({''.join(f'x.{name}, ' for name in names)})"
    ), x


def is_instance(kind: Any, classes: Any) -> bool | None:
    """Whether values of this type are instances of the classes, if the type settles that."""
    answers = {issubclass(cls, classes) for cls in _classes_held(kind)}
    return answers.pop() if len(answers) == 1 else None


def instance_test(classes: Any) -> Operation:
    """`isinstance(x, classes)`, where the type of `x` settles that."""

    def choose(x: Any) -> Any:
        if (answer := is_instance(present(x), classes)) is None:
            raise TypingError(f"compiled code cannot tell the class of a {x}")
        return compiled_lambda("x", f"{isinstance(None, classes)} if x is None else {answer}")

    test: Any = Operation(functools.cache(choose))
    test.classes = classes
    return test


def _classes_held(kind: Any) -> list[type]:
    """The classes that a value of this type may have in Python; none if that is unknown."""
    if is_dataclass(kind) or isinstance(kind, SymbolType) or kind == STRING:
        return [class_of(kind) or str]
    if is_set(kind):
        return [frozenset if getattr(kind, "is_frozen", False) else set]
    if kind in (types.int64, LONG):
        return [bool, int]  # `NumberClasses` refuses the test if the number may be NumPy's.
    if is_number(kind):
        return [bool, int, float, np.int64, np.float32, np.bool_, class_of(kind) or int]
    if is_list(kind) or isinstance(kind, types.Array):
        return [list if is_list(kind) else np.ndarray]
    if is_any_tuple(kind):
        return [tuple, class_of(kind) or tuple]  # A plain tuple may stand for a NamedTuple.
    if isinstance(kind, LookupType):
        return [dict]
    return [type(None)] if kind == types.none else []


SUBSTITUTES = {
    collections.Counter: counter,
    collections.deque: new_deque,
    copy.copy: shallow_copy,
    copy.deepcopy: _checked_deep_copy,
    dataclasses.astuple: _fields_as_tuple,
    dataclasses.replace: None,  # The calls of these two are rewritten.
    isinstance: None,
}
