"""Compiled code that reads a value of some layout from its words, and writes it back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.cpython.listobj import ListInstance
from numba.extending import intrinsic

from playout.engine.fingerprint import fingerprint
from playout.engine.kinds import LooseTuple
from playout.engine.layout import Array, Group, Layout, Members, Number, Text
from playout.engine.struct import WORD, slot, view
from playout.engine.symbols import SymbolType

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
        case Group() if layout.cls is not dict:
            return types.BaseTuple.from_types([numba_type(field) for field in layout.fields], layout.cls)
    raise TypingError(f"compiled code cannot hold {layout}; use a NamedTuple")


def classes_in(layout: Layout) -> list[Any]:
    """The classes of a layout's values and their parts."""
    inner = [cls for field in getattr(layout, "fields", ()) for cls in classes_in(field)]
    return [*dict.fromkeys([*([layout.cls] if hasattr(layout, "cls") else []), *inner])]


def type_key(layout: Layout) -> Any:
    """All of a layout that code compiled for it depends on."""
    return layout.signature(), fingerprint(classes_in(layout))


def needs(kind: Any) -> Any:
    """What values of a Numba type ask of a layout, as nested tuples of plain words; see `widen`."""
    if isinstance(kind, types.Optional):
        return needs(kind.type)
    if isinstance(kind, types.BaseTuple):
        return tuple(map(needs, kind))
    if isinstance(kind, LooseTuple):
        return [needs(kind.dtype)]  # Of every item.
    if isinstance(kind, types.Array):
        return "floats" if isinstance(kind.dtype, types.Float) else None
    return float if isinstance(kind, types.Float) else int if isinstance(kind, types.Integer) else None


def widen(layout: Layout, needed: Any) -> Layout:
    """`layout` with its numbers made wide enough for `needs(kind)`, so that 0.5 is never stored as 0."""
    if isinstance(layout, Group) and isinstance(needed, list):
        is_uniform = len({repr(field.signature()) for field in layout.fields}) == 1
        needed = tuple(needed * len(layout.fields)) if is_uniform else None
    if isinstance(layout, Group) and isinstance(needed, tuple) and len(needed) == len(layout.fields):
        return Group(map(widen, layout.fields, needed), layout.cls, layout.names)
    if isinstance(layout, Array) and needed == "floats" and layout.dtype.kind != "f":
        return Array(layout.shape, np.float64)
    if needed in (int, float) and (isinstance(layout, Number) or getattr(layout, "is_numeric", False)):
        return layout.join(Number(needed))
    return layout


def reader(layout: Layout) -> Any:
    """`read(words)`, for compiled code. The value's arrays are private copies on the stack."""

    @intrinsic
    def read(typing: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _read(
                context, builder, context.make_array(words)(context, builder, args[0]).data, layout, 0
            )

        return numba_type(layout)(words), emit

    return read


def _read(context: Any, builder: Any, base: Any, layout: Layout, at: int) -> Any:
    kind = numba_type(layout)
    if isinstance(layout, Group):
        fields = zip(layout.fields, layout.starts)
        return context.make_tuple(
            builder, kind, [_read(context, builder, base, f, at + s) for f, s in fields]
        )
    if isinstance(layout, Array):
        copy = cgutils.alloca_once(builder, WORD, max(layout.width, 1))
        cgutils.raw_memcpy(builder, copy, slot(context, builder, base, at), WORD(layout.width), 8)
        return view(context, builder, kind, copy, [WORD(length) for length in layout.shape])
    return context.unpack_value(builder, kind, slot(context, builder, base, at, kind))


def writer(layout: Layout) -> Any:
    """`write(words, value) -> bool`, for compiled code. A value that does not fit leaves the words alone."""

    @intrinsic
    def write(typing: Any, words: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            plan = _Plan(context, builder, context.make_array(words)(context, builder, args[0]).data)
            plan.add(args[1], signature.args[1], layout, 0)
            with builder.if_then(plan.fits, likely=True):
                for store in plan.stores:
                    store()
            return plan.fits

        return types.boolean(words, types.unliteral(value)), emit

    return write


class _Plan:
    """The conditions under which a value fits its layout, and the stores that then write it."""

    def __init__(self, context: Any, builder: Any, base: Any) -> None:
        self.context, self.builder, self.base = context, builder, base
        self.fits = cgutils.true_bit
        self.stores: list[Callable[[], Any]] = []

    def require(self, condition: Any) -> None:
        self.fits = self.builder.and_(self.fits, condition)

    def add(self, value: Any, kind: Any, layout: Layout, at: int) -> None:
        if isinstance(kind, types.Optional):
            optional = self.context.make_helper(self.builder, kind, value)
            self.require(cgutils.as_bool_bit(self.builder, optional.valid))
            self.add(optional.data, kind.type, layout, at)
        elif (
            isinstance(layout, Group)
            and isinstance(kind, types.BaseTuple)
            and len(kind) == len(layout.fields)
        ):
            for i, (field, start) in enumerate(zip(layout.fields, layout.starts)):
                self.add(self.builder.extract_value(value, i), kind[i], field, at + start)
        elif isinstance(layout, Group) and isinstance(kind, LooseTuple):
            self.add_loose(value, kind, layout, at)
        elif kind == types.none:
            self.require(cgutils.false_bit)
        elif isinstance(layout, Array) and isinstance(kind, types.Array) and kind.ndim == len(layout.shape):
            self.add_array(value, kind, layout, at)
        elif isinstance(layout, Number | Text | Members):
            word = self.word(value, kind, layout)
            self.stores.append(
                lambda: self.builder.store(word, slot(self.context, self.builder, self.base, at))
            )
        else:
            raise TypingError(f"{kind} stands where there is {layout}")

    def add_loose(self, value: Any, kind: Any, layout: Group, at: int) -> None:
        builder, count = self.builder, len(layout.fields)
        fits = cgutils.alloca_once_value(builder, cgutils.false_bit)
        cells = [cgutils.alloca_once(builder, self.context.get_value_type(kind.dtype)) for _ in range(count)]
        with builder.if_then(self.fits):  # Else the list may be missing.
            items = ListInstance(self.context, builder, kind, value)
            with builder.if_then(builder.icmp_signed("==", items.size, WORD(count))):
                builder.store(cgutils.true_bit, fits)
                for i, cell in enumerate(cells):
                    builder.store(items.getitem(WORD(i)), cell)
        self.require(builder.load(fits))
        for cell, field, start in zip(cells, layout.fields, layout.starts):
            self.add(builder.load(cell), kind.dtype, field, at + start)

    def word(self, value: Any, kind: Any, layout: Layout) -> Any:
        context, builder, wanted = self.context, self.builder, numba_type(layout)
        if isinstance(kind, SymbolType) and isinstance(wanted, SymbolType):
            if kind == wanted or (kind.is_text and wanted.is_text):
                return value
        elif isinstance(kind, types.Number | types.Boolean | types.IntEnumMember) and not isinstance(
            wanted, SymbolType
        ):
            kind = kind.dtype if isinstance(kind, types.IntEnumMember) else kind
            if wanted == types.float64:
                number = context.cast(builder, value, kind, wanted)
                self.require(builder.fcmp_ordered("ord", number, number))
                return builder.bitcast(
                    builder.fadd(number, number.type(0.0)), WORD
                )  # -0.0 and 0.0 are one state.
            if isinstance(kind, types.Float):
                self.require(builder.fcmp_ordered("<", value, value.type(2.0**63)))
                self.require(builder.fcmp_ordered(">", value, value.type(-(2.0**63))))
                value = builder.select(self.fits, value, value.type(0.0))
                self.require(
                    builder.fcmp_ordered("==", builder.sitofp(builder.fptosi(value, WORD), value.type), value)
                )
            return context.cast(builder, value, kind, types.int64)
        raise TypingError(f"{kind} stands where there is {layout}")

    def add_array(self, value: Any, kind: Any, layout: Array, at: int) -> None:
        context, builder, wanted = self.context, self.builder, numba_type(layout)
        array = context.make_array(kind)(context, builder, value)
        for found, length in zip(cgutils.unpack_tuple(builder, array.shape), layout.shape):
            self.require(builder.icmp_signed("==", found, WORD(length)))

        def store() -> None:
            target = slot(context, builder, self.base, at)
            if kind.dtype == wanted.dtype and kind.layout == "C" and layout.dtype.kind != "f":
                cgutils.raw_memcpy(builder, target, array.data, WORD(layout.bytes), 1)
                return
            cells = view(context, builder, wanted, target, [WORD(length) for length in layout.shape])
            context.compile_internal(builder, _copy_cells, types.none(wanted, kind), [cells, value])

        self.stores.append(store)


def _copy_cells(target: np.ndarray, source: np.ndarray) -> None:
    for cell in np.ndindex(target.shape):
        target[cell] = source[cell] + 0
