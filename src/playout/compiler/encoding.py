"""Compiled code that reads states and actions from their encoding, and writes them back if they fit the layout."""

import functools
import operator
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import TypingError, from_dtype, typeof, types
from numba.extending import intrinsic

from playout.compiler.inference import growing
from playout.compiler.language import dicts
from playout.compiler.language.containers import unordered
from playout.compiler.language.deques import as_deque
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import (
    EMPTY_LIST,
    LONG,
    NO_ITEMS,
    STRING,
    DequeType,
    ListedType,
    LookupType,
    LooseTuple,
    SetType,
    as_loose_tuple,
    class_of,
    common,
    is_dataclass,
    is_empty,
    is_list_as_tuple,
    is_set,
    record_class,
    same,
)
from playout.compiler.language.operations import compiled_lambda, emit_call, fall_back_if, is_exact
from playout.compiler.language.sets import as_frozenset, new_set
from playout.compiler.language.texts import as_string
from playout.compiler.numba_internals import as_dtype, build_list, get_array_memory_extents
from playout.runtime.codec import TAG
from playout.runtime.exactness import Shows, can_widen, can_widen_array
from playout.runtime.fingerprint import fingerprint
from playout.runtime.layout import (
    Array,
    Group,
    Growing,
    Layout,
    LongInt,
    Maybe,
    Members,
    Number,
    Text,
    classes_in,
    joined,
)
from playout.runtime.numba_internals import cgutils
from playout.runtime.struct import WORD, slot, view
from playout.runtime.symbols import SymbolType, symbol_code

_WORDS = types.Array(types.int64, 1, "C")
_NUMBERS = {bool: types.boolean, int: types.int64, float: types.float64}


def numba_type(layout: Layout) -> Any:
    match layout:
        case Number():
            return _NUMBERS[layout.kind]
        case LongInt():
            return LONG
        case Growing():
            return _growing_type(layout)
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
    if layout.cls is list and not fields:
        return EMPTY_LIST
    if layout.cls is list:
        if (item := common(fields)) is None:
            raise TypingError("a list in the state holds unlike things; use a tuple")
        return types.List(item)
    if layout.cls is dict:
        keys = types.UniTuple(numba_type(_key_layout(layout)), len(fields))
        texts = layout.names if isinstance(_key_layout(layout), Text) else ()
        return LookupType(types.Tuple([keys, types.Tuple(fields)]), texts)
    return types.BaseTuple.from_types(
        fields, record_class(layout.cls, layout.names) if layout.is_dataclass else layout.cls
    )


def _has_no_items(kind: Any) -> bool:
    return is_empty(held := getattr(kind, "stored_as", kind)) or (
        isinstance(kind, LookupType) and held == NO_ITEMS
    )


def _key_layout(table: Group) -> Layout:
    """A dict's keys are all strings or all ints."""
    return Number(int) if int in map(type, table.names) else Text()


def _key_word(key: Any) -> Any:
    return WORD(key if isinstance(key, int) else symbol_code(key))


def _growing_type(layout: Growing) -> Any:
    if layout.is_dict:
        lists = types.Tuple([*map(types.List, numba_type(layout.item))]) if layout.item else NO_ITEMS
        return LookupType(lists, counts=layout.cls is Counter)
    if layout.cls is deque and not layout.item:
        raise TypingError("a deque in the state stayed empty in the first steps, so its items are unknown")
    if not layout.item:
        return SetType(types.Tuple([]), layout.cls is frozenset)
    item = numba_type(layout.item)
    if layout.cls is frozenset:
        return SetType(LooseTuple(item), True)
    return (
        STRING
        if layout.cls is str
        else {tuple: LooseTuple, list: types.List, set: types.Set, deque: DequeType}[layout.cls](item)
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
    if kind in (STRING, LONG):
        return kind.name
    if isinstance(kind, types.List | ListedType) or (is_set(kind) and kind.dtype):
        return [needs(kind.dtype, of_arrays)]  # Of every item.
    if isinstance(kind, types.Array):
        return "floats" if of_arrays and isinstance(kind.dtype, types.Float) else None
    if kind == types.boolean or (isinstance(kind, SymbolType) and class_of(kind) is None):
        return bool if kind == types.boolean else str
    return float if isinstance(kind, types.Float) else int if isinstance(kind, types.Integer) else None


def widen(layout: Layout, needed: Any) -> Layout:
    """`layout` with its numbers made wide enough for `needs(kind)`, so that 0.5 is never stored as 0."""
    if isinstance(needed, dict) and None in needed:
        return widen(joined(layout, Maybe()), needed[None])
    if isinstance(layout, Maybe):
        return Maybe(widen(layout.inner, needed) if layout.inner else _layout_for(needed))
    if (
        isinstance(layout, Growing | Group)
        and isinstance(needed, tuple | list)
        and needed
        and not layout.fields
        and not issubclass(layout.cls, dict)
    ):
        item = _layout_for(needed[0])  # The first steps left it empty.
        return growing(item, 0, layout.cls) if item and layout.cls in Growing.CLASSES.values() else layout
    if isinstance(layout, Growing) and layout.is_dict:
        pairs = [(None, value) for value in (needed.values() if isinstance(needed, dict) else needed or ())]
        return Growing(layout.item and functools.reduce(widen, pairs, layout.item), layout.room, layout.cls)
    if isinstance(layout, Growing) and layout.item and isinstance(needed, tuple | list):
        return Growing(functools.reduce(widen, needed, layout.item), layout.room, layout.cls)
    if isinstance(layout, Text) and needed == STRING.name:
        return growing(Text(), 0, str)
    if isinstance(layout, Number) and layout.kind is not float and needed == LONG.name:
        return LongInt()
    if isinstance(layout, Group) and isinstance(needed, dict):
        needed = tuple(map(needed.get, layout.names))
    if isinstance(layout, Group) and isinstance(needed, list):
        is_uniform = len({repr(field.signature()) for field in layout.fields}) == 1
        needed = (
            tuple(needed * len(layout.fields))
            if is_uniform or layout.cls is list or Growing in map(type, layout.fields)
            else None
        )
    if isinstance(layout, Group) and isinstance(needed, tuple) and len(needed) == len(layout.fields):
        return Group(map(widen, layout.fields, needed), layout.cls, layout.names)
    if isinstance(layout, Array) and needed == "floats" and layout.dtype.kind != "f":
        return Array(layout.shape, np.float64)
    if needed in (int, float) and (isinstance(layout, Number) or getattr(layout, "is_numeric", False)):
        return layout.join(Number(needed))
    return layout


def _layout_for(needed: Any) -> Layout | None:
    """That of a part which the first steps never showed, if it is a number, a string or a tuple of those."""
    if isinstance(needed, tuple):
        fields: list[Any] = [*map(_layout_for, needed)]
        return Group(fields) if all(fields) else None
    return Text() if needed is str else Number(needed) if needed in Number.KINDS else None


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
                fall_back_if(context, builder, is_odd, "a state is unlike the others")
            return _read(context, builder, base, layout, 0, lends)

        return numba_type(layout)(words), emit

    return read


state_reader = functools.partial(reader, may_be_odd=True)
"""A reader that leaves the odd states of an `Overflowing` codec to the interpreter."""


def _read(context: Any, builder: Any, base: Any, layout: Layout, at: int, lends: bool = False) -> Any:
    kind = numba_type(layout)
    if _has_no_items(kind):
        return context.get_constant_undef(kind)
    if isinstance(layout, LongInt):
        return cgutils.pack_array(
            builder, [builder.load(slot(context, builder, base, at + i)) for i in (0, 1)]
        )
    if isinstance(layout, Growing):
        words = view(context, builder, _WORDS, slot(context, builder, base, at), [WORD(layout.width)])
        return emit_call(context, builder, _items_reader(layout), [_WORDS], [words])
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
            parts = [*map(_key_word, layout.names)], fields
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
            own = cells
            cells = cgutils.alloca_once(builder, WORD, max(layout.width, 1))
            cgutils.raw_memcpy(builder, cells, own, WORD(layout.width), 8)
        return view(context, builder, kind, cells, [WORD(length) for length in layout.shape])
    return context.unpack_value(builder, kind, slot(context, builder, base, at, kind))


@functools.lru_cache(64)
def _items_reader(layout: Growing) -> Any:
    """`read(words)`, for a value of any length."""
    assert layout.item
    if layout.cls is str:
        return _read_string
    make = (
        _dict_maker(layout.cls is Counter)
        if layout.is_dict
        else {tuple: as_loose_tuple, list: same, set: new_set, deque: as_deque, frozenset: as_frozenset}[
            layout.cls
        ]
    )
    items = f"[read(words[1 + i * {layout.item.width} :]) for i in range(words[0])]"
    return compiled_lambda("words", f"make({items})", make=make, read=reader(layout.item))


def _dict_maker(counts: bool) -> Any:
    lists = "[pair[0] for pair in pairs], [pair[1] for pair in pairs]"
    return compiled_lambda("pairs", f"make(({lists}))", make=dicts.as_dict((), counts))


_read_string = inline_jit(lambda words: as_string(words[1 : 1 + words[0]].copy()))


@functools.lru_cache(64)
def _items_writer(layout: Growing, shows: Shows | None, has_no_items: bool) -> Any:
    """`write(words, items) -> bool`, for a value of any length. It may change the words of one that does not fit."""
    blank = tuple(memoryview(layout.blank or bytes(8)).cast("q"))
    if has_no_items or not layout.item:
        return compiled_lambda(
            "words, items", "finish(words, 0, blank, False, (True,))", finish=_finish_items, blank=blank
        )
    scope = {
        "write": writer(layout.item, shows),
        "unordered": dicts.METHODS["items"] if layout.is_dict else unordered,
        "finish": _finish_items,
    }
    return compiled_lambda(
        "words, items",
        f"len(items) <= {layout.room} and finish(words, len(items), blank, {layout.is_set}, "
        f"[write(words[1 + i * {layout.item.width} :], x) for i, x in enumerate(unordered(items))])",
        blank=blank,
        **scope,
    )


@inline_jit
def _finish_items(words: np.ndarray, count: int, blank: Any, is_set: bool, written: Sequence[bool]) -> bool:
    """Write the length and the blanks, and put a set's items in the order of their words."""
    size = len(blank)
    words[0] = count
    for at in range(1 + count * size, len(words), size):
        for i in range(size):
            words[at + i] = blank[i]
    for end in range(1, count if is_set else 0):
        for at in range(1 + end * size, size, -size):
            i = 0
            while i < size - 1 and words[at + i] == words[at + i - size]:
                i += 1
            if words[at + i] >= words[at + i - size]:
                break
            for i in range(at, at + size):
                words[i], words[i - size] = words[i - size], words[i]
    return False not in written


def writer(layout: Layout, shows: Shows | None = None) -> Any:
    """`write(words, value) -> bool`, for compiled code. A value that does not fit leaves the words alone.

    The value's arrays may lie in the words themselves. If any must move, all is written to the stack first.
    With `shows` the value is a model's state, which fits only if it would be read back as it is; see `Exactness`.
    """

    @intrinsic
    def write(typing: Any, words: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            base = context.make_array(words)(context, builder, args[0]).data
            plan = _WritePlan(context, builder, shows)
            plan.add(args[1], signature.args[1], layout, 0)
            plan.require_apart()
            if plan.arrays:
                moves = plan.moves_within(base, layout.width)
                size = WORD(layout.width)
                stage = cgutils.alloca_once(builder, WORD, max(layout.width, 1))
                with cgutils.if_unlikely(builder, moves):
                    cgutils.raw_memcpy(builder, stage, base, size, 8)
                plan.carry_out(builder.select(moves, stage, base))
                with cgutils.if_unlikely(builder, moves):
                    cgutils.raw_memcpy(builder, base, stage, size, 8)
            else:
                plan.carry_out(base)
            return plan.fits

        return types.boolean(words, types.unliteral(value)), emit

    return write


class _WritePlan:
    """The conditions under which a value fits its layout, and the stores that then write it."""

    def __init__(self, context: Any, builder: Any, shows: Shows | None) -> None:
        self.context = context
        self.builder = builder
        self.shows = shows
        # Where each list or array begins and ends, if sharing shows.
        self.extents: list[tuple[Any, Any]] = []
        self.fits = cgutils.true_bit
        self.stores: list[Callable[[Any], Any]] = []  # Each takes the words.
        self.arrays: list[tuple[Any, int | None]] = []  # Each one's data, and the word at which it may stay.

    def require(self, condition: Any) -> None:
        self.fits = self.builder.and_(self.fits, condition)

    def add(self, value: Any, kind: Any, layout: Layout, at: int) -> None:
        if isinstance(layout, Maybe):
            self.add_maybe(value, kind, layout, at)
        elif isinstance(kind, types.Optional):
            optional = self.context.make_helper(self.builder, kind, value)
            self.require(cgutils.as_bool_bit(self.builder, optional.valid))
            self.add(optional.data, kind.type, layout, at)
        elif kind == types.none or (self.shows is not None and not _comes_back(kind, layout, self.shows)):
            self.require(cgutils.false_bit)
        elif isinstance(layout, Group):
            self.note_extent(value, kind)
            for (item, held), field, start in zip(
                self.items(value, kind, layout), layout.fields, layout.starts
            ):
                self.add(item, held, field, at + start)
        elif isinstance(layout, Growing):
            self.note_extent(value, kind)
            self.add_growing(value, kind, layout, at)
        elif isinstance(layout, LongInt):
            words = self.context.cast(self.builder, value, kind, LONG)
            for i, word in enumerate(cgutils.unpack_tuple(self.builder, words, 2)):
                self.store(word, at + i)
        elif isinstance(layout, Array):
            self.add_array(value, kind, layout, at)
            self.note_extent(value, kind)
        else:
            self.store(self.word(value, kind, layout), at)

    def store(self, word: Any, at: int) -> None:
        self.stores.append(lambda base: self.builder.store(word, slot(self.context, self.builder, base, at)))

    def add_growing(self, value: Any, kind: Any, layout: Growing, at: int) -> None:
        """The items are written to the stack first, since the last of them may not fit."""
        context = self.context
        builder = self.builder
        if not (layout.item or _has_no_items(kind)):
            raise TypingError(f"{kind} stands where the first steps had only an empty {layout.cls.__name__}")
        stage = cgutils.alloca_once(builder, WORD, layout.width)
        fits = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with builder.if_then(self.fits, likely=True):  # Else the value may be missing.
            words = view(context, builder, _WORDS, stage, [WORD(layout.width)])
            write = _items_writer(layout, self.shows, _has_no_items(kind))
            builder.store(emit_call(context, builder, write, [_WORDS, kind], [words, value]), fits)
        self.fits = builder.load(fits)
        size = WORD(layout.width)
        self.stores.append(
            lambda base: cgutils.raw_memcpy(builder, slot(context, builder, base, at), stage, size, 8)
        )

    def add_maybe(self, value: Any, kind: Any, layout: Maybe, at: int) -> None:
        builder = self.builder
        inner = _WritePlan(self.context, self.builder, self.shows)
        for i, word in enumerate(memoryview(layout.absent).cast("q")):
            self.store(WORD(word), at + i)
        if kind == types.none:
            return
        if not layout.inner:
            raise TypingError(f"{kind} stands where the first steps had only None")
        inner.fits = self.fits
        inner.store(WORD(1), at)
        inner.add(value, kind, layout.inner, at + 1)
        is_none = cgutils.false_bit
        if isinstance(kind, types.Optional):
            is_none = cgutils.is_false(builder, self.context.make_helper(builder, kind, value).valid)
        self.require(builder.or_(is_none, inner.fits))
        self.stores.append(inner.carry_out)
        self.arrays += [(data, None) for data, _ in inner.arrays]
        self.extents += inner.extents

    def note_extent(self, value: Any, kind: Any) -> None:
        """Note the memory that a change to the value would touch. If the value is missing, that is none."""
        context = self.context
        builder = self.builder
        if not (self.shows and Shows.SHARING in self.shows):
            return
        if isinstance(kind, LookupType):
            value = builder.extract_value(value, 1)
            kind = kind.stored_as[1]
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            shape, strides = (cgutils.unpack_tuple(builder, part) for part in (array.shape, array.strides))
            extent = get_array_memory_extents(context, builder, kind, array, shape, strides, array.data)
        elif isinstance(kind, types.List | types.Set) and not isinstance(kind, LooseTuple):
            start = builder.ptrtoint(context.make_helper(builder, kind, value).meminfo, WORD)
            extent = start, builder.add(start, WORD(1))
        else:
            return
        start, end = (builder.select(self.fits, address, WORD(0)) for address in extent)
        self.extents.append((start, end))

    def require_apart(self) -> None:
        """Require that no list or array stands twice, and that no array is a view of another."""
        builder = self.builder
        count = len(self.extents)
        if count < 2:
            return
        starts, ends = (cgutils.alloca_once(builder, WORD, count) for _ in range(2))
        for i, (start, end) in enumerate(self.extents):
            builder.store(start, builder.gep(starts, [WORD(i)]))
            builder.store(end, builder.gep(ends, [WORD(i)]))

        def begins_before_end(one: Any, other: Any) -> Any:
            start = builder.load(builder.gep(starts, [one]))
            end = builder.load(builder.gep(ends, [other]))
            return builder.icmp_unsigned("<", start, end)

        is_shared = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with cgutils.for_range(builder, WORD(count)) as i, cgutils.for_range(builder, i.index) as j:
            meet = builder.and_(begins_before_end(i.index, j.index), begins_before_end(j.index, i.index))
            builder.store(builder.or_(builder.load(is_shared), meet), is_shared)
        self.require(builder.not_(builder.load(is_shared)))

    def moves_within(self, base: Any, width: int) -> Any:
        """Whether an array lies in the words, other than where it belongs."""
        builder = self.builder
        moves = cgutils.false_bit
        for data, at in self.arrays:
            offset = builder.sub(builder.ptrtoint(data, WORD), builder.ptrtoint(base, WORD))
            is_inside = builder.icmp_unsigned("<", offset, WORD(8 * width))
            is_away = builder.icmp_signed("!=", offset, WORD(-1 if at is None else 8 * at))
            moves = builder.or_(moves, builder.and_(is_inside, is_away))
        return moves

    def carry_out(self, base: Any) -> None:
        with self.builder.if_then(self.fits, likely=True):
            for store in self.stores:
                store(base)

    def items(self, value: Any, kind: Any, layout: Group) -> list[tuple[Any, Any]]:
        """The parts of a value, each with its type, in the order of the layout's fields."""
        builder = self.builder
        count = len(layout.fields)
        if isinstance(kind, LookupType) and set(kind.texts) == set(layout.names) and kind.texts:
            parts = zip(cgutils.unpack_tuple(builder, builder.extract_value(value, 1)), kind.stored_as[1])
            return [*map(dict(zip(kind.texts, parts)).__getitem__, layout.names)]
        if isinstance(kind, LookupType) and layout.cls is dict and not (kind.texts or kind.counts):
            row = Group(layout.fields, list)
            keys, values = (
                self.items(*part, row) for part in zip(cgutils.unpack_tuple(builder, value), kind.stored_as)
            )
            for (key, held), name in zip(keys, layout.names):
                self.require(
                    builder.icmp_signed("==", self.word(key, held, _key_layout(layout)), _key_word(name))
                )
            return values
        if isinstance(kind, types.BaseTuple) and len(kind) == count:
            if not is_dataclass(kind) or class_of(kind) is layout.cls:
                return [*zip(cgutils.unpack_tuple(builder, value), kind)]
        elif isinstance(kind, LooseTuple) or (
            isinstance(kind, types.List | ListedType) and layout.cls is list
        ):
            return [(item, kind.dtype) for item in self.list_items(value, kind, count)]
        raise TypingError(f"{kind} stands where there is {layout}")

    def list_items(self, value: Any, kind: Any, count: int) -> list[Any]:
        builder = self.builder
        fits = cgutils.alloca_once_value(builder, cgutils.false_bit)
        cells = [cgutils.alloca_once(builder, self.context.get_value_type(kind.dtype)) for _ in range(count)]
        with builder.if_then(self.fits):  # Else the list may be missing.
            length = self.context.get_function(len, types.intp(kind))(builder, [value])
            with builder.if_then(builder.icmp_signed("==", length, WORD(count))):
                builder.store(cgutils.true_bit, fits)
                item_at = self.context.get_function(operator.getitem, kind.dtype(kind, types.intp))
                for i, cell in enumerate(cells):
                    builder.store(item := item_at(builder, [value, WORD(i)]), cell)
                    self.context.nrt.decref(builder, kind.dtype, item)  # The list keeps it.
        self.require(builder.load(fits))
        return [builder.load(cell) for cell in cells]

    def word(self, value: Any, kind: Any, layout: Layout) -> Any:
        context = self.context
        builder = self.builder
        wanted = numba_type(layout)
        if kind == LONG:
            return self.word(context.cast(builder, value, kind, types.int64), types.int64, layout)
        if isinstance(kind, SymbolType) and isinstance(wanted, SymbolType):
            if class_of(kind) is class_of(wanted) or (kind.is_text and wanted.is_text):
                return value
        elif isinstance(kind, types.Number | types.Boolean | types.IntEnumMember) and not isinstance(
            wanted, SymbolType
        ):
            kind = kind.dtype if isinstance(kind, types.IntEnumMember) else kind
            if kind == types.uint64:
                self.require(builder.icmp_signed(">=", value, WORD(0)))
            if wanted == types.float64:
                if isinstance(kind, types.Integer):
                    self.require(is_exact(builder, context.cast(builder, value, kind, types.int64)))
                number = context.cast(builder, value, kind, wanted)
                self.require(builder.fcmp_ordered("ord", number, number))
                # -0.0 and 0.0 are one state.
                return builder.bitcast(builder.fadd(number, number.type(0.0)), WORD)
            if isinstance(kind, types.Float):
                self.require(builder.fcmp_ordered("<", value, value.type(2.0**63)))
                self.require(builder.fcmp_ordered(">", value, value.type(-(2.0**63))))
                value = builder.select(self.fits, value, value.type(0.0))
                self.require(
                    builder.fcmp_ordered("==", builder.sitofp(builder.fptosi(value, WORD), value.type), value)
                )
            word = context.cast(builder, value, kind, types.int64)
            if isinstance(layout, Members):  # Only the words of its members can be read back.
                self.require(
                    functools.reduce(
                        builder.or_, [builder.icmp_signed("==", word, WORD(code)) for code in layout.members]
                    )
                )
            elif wanted == types.boolean:
                self.require(builder.icmp_unsigned("<", word, WORD(2)))
            return word
        raise TypingError(f"{kind} stands where there is {layout}")

    def add_array(self, value: Any, kind: Any, layout: Array, at: int) -> None:
        context = self.context
        builder = self.builder
        wanted = numba_type(layout)
        if not (isinstance(kind, types.Array) and kind.ndim == wanted.ndim):
            raise TypingError(f"{kind} stands where there is {layout}")
        array = context.make_array(kind)(context, builder, value)
        for found, length in zip(cgutils.unpack_tuple(builder, array.shape), layout.shape):
            self.require(builder.icmp_signed("==", found, WORD(length)))
        if layout.dtype.kind != "f" and not np.can_cast(as_dtype(kind.dtype), layout.dtype):
            fits = cgutils.alloca_once_value(builder, self.fits)
            narrow = layout.dtype.type
            with builder.if_then(self.fits):
                signature = types.boolean(kind, typeof(narrow))
                found = context.compile_internal(
                    builder, _cells_fit, signature, [value, context.get_dummy_value()]
                )
                builder.store(found, fits)
            self.fits = builder.load(fits)

        is_alike = kind.dtype == wanted.dtype and kind.layout == "C"
        self.arrays.append((array.data, at if is_alike else None))

        def store(base: Any) -> None:
            target = slot(context, builder, base, at, wanted.dtype)
            if is_alike and layout.dtype.kind != "f":
                with builder.if_then(builder.icmp_unsigned("!=", target, array.data)):
                    cgutils.raw_memcpy(builder, target, array.data, WORD(layout.bytes), 1)
                return
            cells = view(context, builder, wanted, target, [WORD(length) for length in layout.shape])
            context.compile_internal(builder, _copy_cells, types.none(wanted, kind), [cells, value])

        self.stores.append(store)


def _comes_back(kind: Any, layout: Layout, shows: Shows) -> bool:
    """Whether values of this type are of the class that the layout gives back, for all that `shows`."""
    if isinstance(layout, Group):
        cls = _python_class(kind)
        if cls is dict and kind.texts and kind.texts != layout.names:
            return False
        return cls is layout.cls or (
            cls is tuple and issubclass(layout.cls, tuple) and Shows.TUPLE not in shows
        )
    if isinstance(layout, Array):
        is_array = _python_class(kind) is np.ndarray
        return is_array and can_widen_array(as_dtype(kind.dtype), layout.dtype, shows)
    if isinstance(layout, Number):
        return can_widen(_python_class(kind), layout.kind, shows)
    if isinstance(layout, LongInt):
        return can_widen(_python_class(kind), int, shows)
    return _python_class(kind) is getattr(layout, "cls", str)


def _python_class(kind: Any) -> Any:
    """The class that values of this Numba type have in Python. Numbers count as Python's own."""
    if kind == LONG:
        return int
    if kind == STRING or isinstance(kind, SymbolType):
        return class_of(kind) or str
    if is_set(kind):
        return frozenset if getattr(kind, "is_frozen", False) else set
    if isinstance(kind, DequeType):
        return deque
    if isinstance(kind, LookupType):
        return Counter if kind.counts else dict
    if isinstance(kind, LooseTuple | types.BaseAnonymousTuple):
        return tuple
    if isinstance(kind, types.List | ListedType) or is_list_as_tuple(kind):
        return list
    plain = {types.Array: np.ndarray, types.Boolean: bool, types.Integer: int, types.Float: float}
    return next((cls for base, cls in plain.items() if isinstance(kind, base)), class_of(kind) or object)


def _cells_fit(source: np.ndarray, narrow: Any) -> bool:
    fits = True
    for cell in source.flat:
        fits &= narrow(cell) == cell
    return fits


def _copy_cells(target: np.ndarray, source: np.ndarray) -> None:
    for cell in np.ndindex(target.shape):
        target[cell] = source[cell] + 0
