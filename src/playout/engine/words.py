"""Compiled code that reads a value of some layout from its words, and writes it back."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils

from playout.engine.fingerprint import fingerprint
from playout.engine.language import arrays, sequences
from playout.engine.language.kinds import (
    BOOL,
    FLOAT,
    INT,
    Refusal,
    Row,
    describe,
    general,
    is_number,
    is_tuple,
    tuple_of,
)
from playout.engine.language.stage import Stage, Value
from playout.engine.layout import Array, Group, Layout, Members, Number, Text
from playout.engine.pipeline import Staged, glue
from playout.engine.struct import WORD, slot, view
from playout.engine.symbols import SymbolType

_NUMBERS = {bool: BOOL, int: INT, float: FLOAT}


def kind_of(layout: Layout, readonly: bool = False) -> Any:
    match layout:
        case Number():
            return _NUMBERS[layout.kind]
        case Text():
            return SymbolType(None)
        case Members():
            return types.IntEnumMember(layout.cls, INT) if layout.is_numeric else SymbolType(layout.cls)
        case Array():
            return types.Array(from_dtype(layout.dtype), len(layout.shape), "C", readonly)
        case Group() if layout.cls is not dict:
            return tuple_of((kind_of(field, readonly) for field in layout.fields), layout.cls)
    raise Refusal(f"compiled code cannot hold {layout}; use a NamedTuple")


def classes_in(layout: Layout) -> list[Any]:
    """The classes of a layout's values and their parts."""
    inner = [cls for field in getattr(layout, "fields", ()) for cls in classes_in(field)]
    return [*dict.fromkeys([*([layout.cls] if hasattr(layout, "cls") else []), *inner])]


def type_key(layout: Layout) -> Any:
    """All of a layout that code compiled for it depends on."""
    return layout.signature(), fingerprint(classes_in(layout))


def needs(kind: Any) -> Any:
    """What values of a kind ask of a layout, in plain words; see `widen`. A list holds the need of every item."""
    if isinstance(kind, types.Optional):
        return needs(kind.type)
    if isinstance(kind, types.BaseTuple | Row):
        return [needs(kind.item)] if isinstance(kind, Row) else tuple(map(needs, kind))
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


def _address(stage: Stage, words: Value, at: int, kind: Any = INT) -> Any:
    base = stage.context.make_array(words.kind)(stage.context, stage.builder, words.code).data
    return slot(stage.context, stage.builder, base, at, kind)


def reader(layout: Layout, readonly: bool = False) -> Any:
    """`read(words)`, for glue. The value's arrays are private copies on the stack, or `readonly` views."""

    def read(stage: Stage, words: Value, layout: Layout = layout, at: int = 0) -> Value:
        kind = kind_of(layout, readonly)
        if isinstance(layout, Group):
            return stage.pack(
                (read(stage, words, f, at + s) for f, s in zip(layout.fields, layout.starts)), layout.cls
            )

        def load(b: Any) -> Any:
            if not isinstance(layout, Array):
                return stage.context.unpack_value(b, kind, _address(stage, words, at, kind))
            cells = _address(stage, words, at)
            if not readonly:
                cells, source = cgutils.alloca_once(b, WORD, max(layout.width, 1)), cells
                cgutils.raw_memcpy(b, cells, source, WORD(layout.width), 8)
            return view(stage.context, b, kind, cells, [WORD(length) for length in layout.shape])

        return stage.emit(kind, load)

    return Staged(read)


def writer(layout: Layout) -> Any:
    """`write(words, value)`, for glue. A value that does not fit gives the call up before any word is written."""

    def write(stage: Stage, words: Value, value: Value) -> Value:
        for store in _stores(stage, words, value, layout, 0):
            stage.emit(None, store)
        return stage.constant(None)

    return Staged(write)


def _stores(stage: Stage, words: Value, value: Value, layout: Layout, at: int) -> list[Callable[[Any], Any]]:
    value, wanted = stage.present(value), kind_of(layout)
    kind = general(value.kind)
    if isinstance(layout, Group) and (is_tuple(kind) or isinstance(kind, Row | types.Array)):
        fields = zip(sequences.unpack(stage, value, len(layout.fields)), layout.fields, layout.starts)
        return [
            store for item, field, start in fields for store in _stores(stage, words, item, field, at + start)
        ]
    if isinstance(layout, Array) and not is_number(kind):
        array = stage.call(_fitted, value, stage.blank(types.NumberClass(wanted.dtype)), layout.shape)
        array = array if array.kind.layout == "C" else arrays.as_array(stage, array)
        array = stage.call(_normalised, array) if layout.dtype.kind == "f" else array

        def copy(b: Any) -> None:
            source = stage.context.make_array(array.kind)(stage.context, b, array.code).data
            cgutils.raw_memcpy(b, _address(stage, words, at), source, WORD(layout.bytes), 1)

        return [copy]
    if (
        isinstance(kind, SymbolType)
        and isinstance(wanted, SymbolType)
        and (kind == wanted or (kind.is_text and wanted.is_text))
    ):
        word = value
        if kind != wanted and isinstance(layout, Members):
            stage.call(tuple.index, tuple(layout.cls), value)
    elif is_number(kind) and is_number(wanted):
        word = _number_word(stage, value, layout)
    else:
        raise Refusal(f"{describe(kind)} stands where there is {layout}")
    return [lambda b: b.store(word.code, _address(stage, words, at))]


def _number_word(stage: Stage, value: Value, layout: Layout) -> Value:
    wanted, number = kind_of(layout), stage.number(value)
    if wanted == FLOAT:
        number = stage.call(operator.add, number, 0.0)  # -0.0 and 0.0 are one state.
        stage.require(stage.call(operator.eq, number, number), "a state holds NaN")
        return stage.emit(INT, lambda b: b.bitcast(number.code, WORD))
    word = stage.call(int, number)
    stage.require(stage.call(operator.eq, word, number), f"a fraction stands where there is {layout}")
    if wanted != INT and general(value.kind) != wanted:
        stage.call(tuple.index, tuple(layout.cls) if isinstance(layout, Members) else (0, 1), word)
    return word


@glue
def _fitted(value: Any, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(value, dtype)
    sequences.insist(array.shape == shape, "an array changes its shape")
    return array


@glue
def _normalised(array: np.ndarray) -> np.ndarray:
    copy = array.copy()
    flat = arrays.cells(copy)
    for i in range(len(flat)):
        flat[i] += 0.0
    return copy
