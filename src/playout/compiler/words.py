"""The Numba type of a layout's values, and compiled code that reads one from its words."""

import functools
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.cpython.listobj import build_list
from numba.extending import intrinsic

from playout.compiler.language.kinds import ListedType, LookupType, common, record_class
from playout.compiler.language.operations import give_up
from playout.runtime.fingerprint import fingerprint
from playout.runtime.groups import Group, Maybe, classes_in, joined
from playout.runtime.layout import Array, Layout, Members, Number, Text
from playout.runtime.overflow import TAG
from playout.runtime.struct import WORD, slot, view
from playout.runtime.symbols import SymbolType, symbol_code

_NUMBERS = {bool: types.boolean, int: types.int64, float: types.float64}


def numba_type(layout: Layout) -> Any:
    match layout:
        case Number():
            return _NUMBERS[layout.kind]
        case Text():
            return SymbolType(None)
        case Members():
            return (
                types.IntEnumMember(layout.cls, types.int64) if layout.is_numeric else SymbolType(layout.cls)
            )
        case Array():
            return types.Array(from_dtype(layout.dtype), len(layout.shape), "C")
        case Maybe():
            return types.Optional(numba_type(layout.inner)) if layout.inner else types.none
    assert isinstance(layout, Group)
    fields = [numba_type(field) for field in layout.fields]
    if layout.cls is list:
        if (item := common(fields)) is None:
            raise TypingError("a list in the state is empty or holds unlike things; use a tuple")
        return types.List(item)
    if layout.cls is dict:
        keys = types.UniTuple(SymbolType(None), len(fields))
        return LookupType(types.Tuple([keys, types.Tuple(fields)]), layout.names)
    return types.BaseTuple.from_types(
        fields, record_class(layout.cls, layout.names) if layout.is_dataclass else layout.cls
    )


def type_key(layout: Layout) -> Any:
    """All of a layout that code compiled for it depends on."""
    return layout.signature(), fingerprint(classes_in(layout))


def needs(kind: Any, of_arrays: bool = True) -> Any:
    """What values of a Numba type ask of a layout, as nested tuples of plain words; see `widen`."""
    if isinstance(kind, types.Optional):
        return {None: needs(kind.type, of_arrays)}
    if kind == types.none:
        return {None: None}
    if isinstance(kind, types.BaseTuple):
        return tuple(needs(part, of_arrays) for part in kind)
    if isinstance(kind, LookupType):
        values = needs(kind.stored_as[1], of_arrays)
        return dict(zip(kind.texts, values)) if kind.texts else values
    if isinstance(kind, types.List | ListedType):
        return [needs(kind.dtype, of_arrays)]  # Of every item.
    if isinstance(kind, types.Array):
        return "floats" if of_arrays and isinstance(kind.dtype, types.Float) else None
    if kind in (SymbolType(None), types.boolean):
        return bool if kind == types.boolean else str
    return float if isinstance(kind, types.Float) else int if isinstance(kind, types.Integer) else None


def widen(layout: Layout, needed: Any) -> Layout:
    """`layout` with its numbers made wide enough for `needs(kind)`, so that 0.5 is never stored as 0."""
    if isinstance(needed, dict) and None in needed:
        return widen(joined(layout, Maybe()), needed[None])
    if isinstance(layout, Maybe):
        found = Text() if needed is str else Number(needed) if needed in Number.KINDS else None
        return Maybe(widen(layout.inner, needed) if layout.inner else found)
    if isinstance(layout, Group) and isinstance(needed, dict):
        needed = tuple(map(needed.get, layout.names))
    if isinstance(layout, Group) and isinstance(needed, list):
        is_uniform = len({repr(field.signature()) for field in layout.fields}) == 1
        needed = tuple(needed * len(layout.fields)) if is_uniform or layout.cls is list else None
    if isinstance(layout, Group) and isinstance(needed, tuple) and len(needed) == len(layout.fields):
        return Group(map(widen, layout.fields, needed), layout.cls, layout.names)
    if isinstance(layout, Array) and needed == "floats" and layout.dtype.kind != "f":
        return Array(layout.shape, np.float64)
    if needed in (int, float) and (isinstance(layout, Number) or getattr(layout, "is_numeric", False)):
        return layout.join(Number(needed))
    return layout


def has_arrays(layout: Layout) -> bool:
    return isinstance(layout, Array) or any(map(has_arrays, getattr(layout, "fields", ())))


def reader(layout: Layout, lends: bool = False, may_be_odd: bool = False) -> Any:
    """`read(words)`, for compiled code. The value's arrays are private copies on the stack, unless it `lends` them."""

    @intrinsic
    def read(typing: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            base = context.make_array(words)(context, builder, args[0]).data
            if may_be_odd:
                upper_half = builder.ashr(builder.load(slot(context, builder, base, 0)), WORD(32))
                is_odd = builder.icmp_signed("==", upper_half, WORD(TAG))
                give_up(context, builder, is_odd, "a state is unlike the others")
            return _read(context, builder, base, layout, 0, lends)

        return numba_type(layout)(words), emit

    return read


state_reader = functools.partial(reader, may_be_odd=True)
"""A reader that leaves the odd states of an `Overflowing` codec to the interpreter."""


def _read(context: Any, builder: Any, base: Any, layout: Layout, at: int, lends: bool = False) -> Any:
    kind = numba_type(layout)
    if isinstance(layout, Group):
        fields = [
            _read(context, builder, base, f, at + s, lends) for f, s in zip(layout.fields, layout.starts)
        ]
        if layout.cls is list:
            pairs = zip(fields, map(numba_type, layout.fields))
            items = [context.cast(builder, *pair, kind.dtype) for pair in pairs]
            made = build_list(context, builder, kind, items)
            for item in items:
                context.nrt.decref(builder, kind.dtype, item)
            return made
        if layout.cls is dict:
            parts = [WORD(symbol_code(name)) for name in layout.names], fields
            kind = kind.stored_as
            fields = [context.make_tuple(builder, *pair) for pair in zip(kind, parts)]
        return context.make_tuple(builder, kind, fields)
    if isinstance(layout, Maybe):
        if not layout.inner:
            return context.get_dummy_value()
        optional = context.make_helper(builder, kind)
        optional.valid = cgutils.is_not_null(builder, builder.load(slot(context, builder, base, at)))
        with builder.if_then(optional.valid):
            optional.data = _read(context, builder, base, layout.inner, at + 1)
        return optional._getvalue()
    if isinstance(layout, Array):
        cells = slot(context, builder, base, at)
        if not lends:
            own, cells = cells, cgutils.alloca_once(builder, WORD, max(layout.width, 1))
            cgutils.raw_memcpy(builder, cells, own, WORD(layout.width), 8)
        return view(context, builder, kind, cells, [WORD(length) for length in layout.shape])
    return context.unpack_value(builder, kind, slot(context, builder, base, at, kind))
