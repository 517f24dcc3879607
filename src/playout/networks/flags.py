"""A state as flags, few of which are set: one for each value of a small int, each bit of a bitboard, and the side.

How each of a state's numbers, a *cell*, is shown is chosen from a sample of states. Every cell also has an input for
its quantity, which is used wherever flags would not say all, so that no two states look alike.
"""

from __future__ import annotations

import dataclasses
import math
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from playout.errors import PlayoutError
from playout.networks.features import Features, Reader, feature_function, layout_and_rows, shape_given
from playout.problems.task import Task
from playout.runtime.codec import Boxed, Codec
from playout.runtime.jit import compiler, inlined
from playout.runtime.layout import Array, Group, Growing, Layout, Maybe, Members, Number, Text
from playout.runtime.pointer import FunctionPointer
from playout.runtime.readings import half_float, minding_odd_states
from playout.runtime.simulator import Reading, Simulator, private
from playout.runtime.struct import Struct

SIDE, STEPS_LEFT, FIRST_CELL = range(3)
"""The inputs: a flag for player 1, the fraction of a horizon that is left, and then those of each cell."""

_MOST_VALUES = (
    32  # In a cell that gets a flag for each. A larger count is better learned from its quantity alone.
)
_LARGEST_COUNT = 254  # A cell that holds more may be a bitboard.
_MOST_NAMES = 128
_MOST_ROWS = 2048  # In a table whose states get a flag each.
_KINDS_OF_PIECE = 3  # A cell with more values than this may be a count, and so also shows its quantity.
_SPARE_VALUES = 8  # Good play reaches greater counts than random play.
_SPARE_BITS = 6
_LARGEST_INPUT = 10.0
_HASHED_WORDS = 16
_MOST_MEMBERS = 1024  # Of a set, that get a flag of their own.
_MULTIPLIER = 6364136223846793005  # It folds a member's words into one code.

_SIGNED, _UNSIGNED, _FLOAT, _SYMBOL, _SET = range(5)
_PLACE = np.dtype([(name, "i8") for name in ("kind", "word", "shift", "size", "group")])
"""Where a cell lies in a row of words, and its `size` in bits. The cells of one array share a `group`.

A whole set or dict is one cell: a word with its length, then up to `shift` members of `size` words each.
"""


class Cell(NamedTuple):
    """How one number is shown. Its inputs are its quantity, `(number - centre) / spread`, and then its flags."""

    centre: float = 0.0
    spread: float = 1.0
    is_quantity: bool = True
    """Whether the quantity is shown even where a flag is."""
    lowest: int = 0
    values: int = 0
    """How many whole numbers, from `lowest`, have a flag. That of the `usual` one is never set, to save time."""
    usual: int = 0
    bits: int = 0
    """How many of its lowest bits have a flag."""
    codes: tuple[int, ...] = ()
    """The symbols, or a set's members, that have a flag; in rising order."""

    @property
    def inputs(self) -> int:
        return 1 + self.values + self.bits + len(self.codes)


@dataclasses.dataclass(frozen=True)
class Flags(Features):
    """Inputs that are mostly 0. Its readers give a state's words, which a `FlagEncoder` turns into those."""

    cells: tuple[Cell, ...] = ()
    is_hashed: bool = False
    """Whether states have no fixed layout, so that the cells are the words of `hashed_parts`."""

    def to_json(self) -> dict[str, Any]:
        cells = [cell._asdict() for cell in self.cells]
        return super().to_json() | {"cells": cells, "is_hashed": self.is_hashed}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Flags:
        cells = tuple(Cell(**cell | {"codes": tuple(cell["codes"])}) for cell in stored["cells"])
        fields = vars(Features.from_json(stored))
        return cls(**fields, cells=cells, is_hashed=bool(stored["is_hashed"]))

    def is_consistent(self) -> bool:
        counts = [count for cell in self.cells for count in (cell.values, cell.bits, 64 - cell.bits)]
        return (
            self.source in ("function", "fields")
            and all(type(count) is int and count >= 0 for count in [*counts, self.horizon])
            and all(cell.spread > 0 and math.isfinite(cell.centre) for cell in self.cells)
            and self.shape == (FIRST_CELL + sum(cell.inputs for cell in self.cells),)
        )

    def places(self, codec: Codec) -> np.ndarray:
        """Where each cell lies in the words that `reader` gives."""
        if self.is_hashed:
            return _places(Array((_HASHED_WORDS,), np.int64))
        if self.source == "function":
            places = _places(Array((len(self.cells),), np.float64))
            places["group"] = np.arange(len(places))
            return places
        layout, _ = layout_and_rows(codec)
        if layout is None or len(places := _places(layout)) != len(self.cells):
            raise PlayoutError(
                f"The network was made for other states: it takes {self}, and a state here is {layout}."
            )
        return places

    def n_words(self, codec: Codec) -> int:
        """How many words `reader` gives."""
        if self.source == "fields":
            return layout_and_rows(codec)[0].width
        return len(self.cells)

    def reader(self, codec: Codec, function: Any = None, task: Task | None = None) -> Reader:
        if self.is_hashed:
            return _hashed_reader(codec)
        if self.source == "function":
            from playout.compiler.function import NumericFunction, StateFunction

            assert task is not None
            compiled = StateFunction(function, codec)
            return NumericFunction(compiled, len(self.cells), task.bystander(), task.examples()).reading
        return minding_odd_states(_word_reader(codec), codec)

    def __str__(self) -> str:
        return f"{len(self.cells)} {'features' if self.source == 'function' else 'fields'}"


def flags_for(task: Task, states: np.ndarray, steps: np.ndarray) -> Flags:
    """The inputs that suit these encoded states of the task, which are a sample of those met at these steps."""
    horizon = task.objective.horizon or 0
    layout, rows = layout_and_rows(task.codec)
    if function := feature_function(task):
        flags = Flags("function", (), cells=(Cell(),) * math.prod(shape_given(function, task)))
    elif _is_laid_out(task.codec, layout, states):
        flags = Flags("fields", (), cells=(Cell(),) * len(_places(layout)))
    else:
        flags = Flags(
            "function", (), cells=(Cell(is_quantity=False, bits=64),) * _HASHED_WORDS, is_hashed=True
        )

    places = flags.places(task.codec)
    if rows is not None and not function and isinstance(layout, Number) and np.ptp(rows) < _MOST_ROWS:
        cells = [Cell(is_quantity=False, lowest=int(rows.min()), values=int(np.ptp(rows)) + 1)]
    elif flags.is_hashed:
        cells = list(flags.cells)
    else:
        reading = flags.reader(task.codec, function, task)(task.bystander())
        words = np.empty((len(states), len(reading.numbers)), np.int64)
        for row, (state, step) in enumerate(zip(states, steps.tolist())):
            reading.sim.state[:] = state
            reading.sim.step_number = step
            reading.read()
            words[row] = reading.numbers.view(np.int64)
        cells = list(_cells(places, words))
    size = FIRST_CELL + sum(cell.inputs for cell in cells)
    return dataclasses.replace(flags, shape=(size,), horizon=horizon, cells=tuple(cells))


def _is_laid_out(codec: Codec, layout: Layout | None, states: np.ndarray) -> bool:
    """Whether the states are numbers, and names from a short list, in a fixed layout."""
    if layout is None:
        return False
    if any(isinstance(leaf, Text) and len(leaf.known) > _MOST_NAMES for leaf, _ in layout.leaves()):
        return False
    if isinstance(codec.plain(states)[0], Boxed):
        try:
            for state in states:
                codec.fitted(state.tobytes())
        except PlayoutError:
            return False
    return True


def _places(layout: Layout) -> np.ndarray:
    places = []
    sets = dict(_sets(layout, 0))
    end_of_set = 0
    for group, (leaf, word) in enumerate(layout.leaves()):
        if word in sets:
            members = sets[word]
            places.append((_SET, word, members.room, (members.width - 1) // members.room, group))
            end_of_set = word + members.width
        if word < end_of_set:
            continue
        if isinstance(leaf, Text | Members):
            places.append((_SYMBOL, word, 0, 64, group))
            continue
        is_float = isinstance(leaf, Number) and leaf.kind is float
        dtype = leaf.dtype if isinstance(leaf, Array) else np.dtype("f8" if is_float else "i8")
        kind = {"f": _FLOAT, "i": _SIGNED}.get(dtype.kind, _UNSIGNED)
        size = 8 * dtype.itemsize
        for start in range(0, size * getattr(leaf, "size", 1), size):
            places.append((kind, word + start // 64, start % 64, size, group))
    return np.array(places, _PLACE)


def _sets(layout: Layout, at: int) -> Iterator[tuple[int, Growing]]:
    """The sets and dicts in a layout, whose members' places mean nothing, each with the word at which it begins."""
    if isinstance(layout, Growing) and (layout.is_set or layout.is_dict) and layout.room:
        yield at, layout
    elif isinstance(layout, Group):
        for field, start in zip(layout.fields, layout.starts):
            yield from _sets(field, at + start)
    elif isinstance(layout, Maybe) and layout.inner:
        yield from _sets(layout.inner, at + 1)


def _set_cell(place: Any, words: np.ndarray) -> Cell:
    """A flag for each of the commonest members."""
    _, word, room, width, _ = place.tolist()
    members = words[:, word + 1 : word + 1 + room * width].reshape(len(words), room, width)
    members = members[np.arange(room) < words[:, word].reshape(-1, 1)]
    codes = np.zeros(len(members), np.int64)
    for column in members.T:
        codes = codes * _MULTIPLIER + column
    seen, counts = np.unique(codes, return_counts=True)
    commonest = seen[np.argsort(-counts, kind="stable")[:_MOST_MEMBERS]]
    return Cell(is_quantity=False, codes=tuple(np.sort(commonest).tolist()) or (0,))


def _cells(places: np.ndarray, words: np.ndarray) -> Iterator[Cell]:
    """A way to show each cell. Those of one array get the same flags, as any may hold what another was seen to."""
    for group in np.unique(places["group"]):
        members = places[places["group"] == group]
        if members["kind"][0] == _SET:
            yield _set_cell(members[0], words)
            continue
        numbers = np.empty((len(members), len(words)))
        wholes = np.empty(numbers.shape, np.int64)
        _read_sample(members, words, numbers, wholes)
        is_whole = members["kind"][0] != _FLOAT or bool((numbers == wholes).all())
        shared = _flags_of(np.unique(wholes), members["kind"][0]) if is_whole else Cell()
        for own, own_wholes in zip(numbers, wholes):
            finite = own[np.isfinite(own)] if np.isfinite(own).any() else np.zeros(1)
            spread = max(finite.std(), np.ptp(finite) / 6, float(is_whole)) or abs(finite[0]) or 1.0
            values, counts = np.unique(own_wholes, return_counts=True)
            yield shared._replace(
                centre=float(finite.mean()), spread=float(spread), usual=int(values[counts.argmax()])
            )


def _flags_of(seen: np.ndarray, kind: int) -> Cell:
    """The flags for a cell that has been seen to hold these whole numbers, in rising order."""
    if kind == _SYMBOL:
        return Cell(is_quantity=False, codes=tuple(seen.tolist()))
    low, high = int(seen[0]), int(seen[-1])
    span = high - low + 1
    if span <= _KINDS_OF_PIECE:
        return Cell(is_quantity=False, lowest=low, values=span)
    if span <= min(_MOST_VALUES, 3 * len(seen)):
        return Cell(lowest=low, values=span + _SPARE_VALUES)
    is_all_ones = high & (high + 1) == 0
    if span <= 3 * len(seen) and high <= _LARGEST_COUNT and not is_all_ones:
        return Cell()
    if low >= 0:
        return Cell(bits=min(high.bit_length() + _SPARE_BITS, 64))
    return Cell(bits=64 if span > 2**56 else 0)  # A bitboard's top bit makes it negative.


@compiler()
def _read_sample(places: np.ndarray, words: np.ndarray, numbers: np.ndarray, wholes: np.ndarray) -> None:
    for cell in range(len(places)):
        for row in range(len(words)):
            numbers[cell, row], wholes[cell, row] = _read_cell(places[cell], words[row])


@inlined
def _read_cell(place: Any, words: np.ndarray) -> tuple[Any, Any]:
    """A cell as a float, and as an int, which is 0 for a float too large to be one."""
    top = words[np.uint64(place.word)] << (64 - place.size - place.shift)
    if place.kind == _UNSIGNED:
        whole = np.int64(np.uint64(top) >> np.uint64(64 - place.size))
    else:
        whole = top >> (64 - place.size)
    if place.kind != _FLOAT:
        return np.float64(whole), whole
    number: Any
    if place.size == 64:
        number = np.int64(whole).view(np.float64)
    elif place.size == 32:
        number = np.float64(np.int32(whole).view(np.float32))
    else:
        number = half_float(whole & 0xFFFF)
    return number, np.int64(number) if abs(number) < 2.0**62 else 0


_PLAN = np.dtype(
    [
        *((name, "i8") for name in ("first", "is_quantity", "lowest", "values", "usual", "mask")),
        *((name, "i8") for name in ("first_code", "codes")),
        *((name, "f8") for name in ("centre", "scale")),
    ]
)


class FlagEncoder(Struct):
    """Lists the inputs that are not 0, in `indices` and `values`."""

    def __init__(self, flags: Flags, codec: Codec) -> None:
        plan = []
        first = FIRST_CELL
        codes: list[int] = []
        for cell in flags.cells:
            mask = (1 << cell.bits) - 1 if cell.bits < 64 else -1
            shown = first, cell.is_quantity, cell.lowest, cell.values, cell.usual, mask
            plan.append((*shown, len(codes), len(cell.codes), cell.centre, 1 / cell.spread))
            first += cell.inputs
            codes += cell.codes
        places = flags.places(codec)
        # The members of a set may share a flag, and the constant that a bias multiplies needs a place too.
        room = flags.size + int(places["shift"][places["kind"] == _SET].sum()) + 1
        super().__init__(
            places=places,
            plan=np.array(plan, _PLAN),
            codes=np.array(codes, np.int64),
            horizon=flags.horizon,
            indices=private(room),
            values=private(room, np.float32),
        )

    @compiler(_nrt=False)
    def encode(self, words: np.ndarray, player: int, step: int) -> int:
        """List the inputs of the state with these words, and return how many there are."""
        count = self.put(0, SIDE, 1.0, player != 0)
        if self.horizon:
            count = self.put(count, STEPS_LEFT, 4 * max(1 - step / self.horizon, 0.0) - 2, True)
        for place, cell in zip(self.places, self.plan):
            if place.kind == _SET:
                count = self.put_members(count, place, cell, words)
                continue
            number, whole = _read_cell(place, words)
            first_flag = cell.first + 1
            has_flag = (np.uint64(whole - cell.lowest) < np.uint64(cell.values)) & (number == whole)
            count = self.put(count, first_flag + whole - cell.lowest, 1.0, has_flag & (whole != cell.usual))
            if has_flag and not cell.is_quantity:
                continue
            bits = whole & cell.mask
            while bits:
                count = self.put(count, first_flag + _trailing_zeros(bits), 1.0, True)
                bits &= bits - 1
            for i in range(cell.codes):
                count = self.put(count, first_flag + i, 1.0, self.codes[cell.first_code + i] == whole)
            if cell.is_quantity or cell.values:
                quantity = min(max((number - cell.centre) * cell.scale, -_LARGEST_INPUT), _LARGEST_INPUT)
                count = self.put(count, cell.first, quantity, not math.isnan(number))
        return count

    @inlined
    def put_members(self, count: int, place: Any, cell: Any, words: np.ndarray) -> int:
        """Append the flag of each of a set's members. One that was not in the sample borrows a neighbour's."""
        codes = self.codes[cell.first_code : cell.first_code + cell.codes]
        for member in range(min(words[place.word], place.shift) if cell.codes else 0):
            start = place.word + 1 + member * place.size
            code = 0
            for word in words[start : start + place.size]:
                code = code * _MULTIPLIER + word
            count = self.put(
                count, cell.first + 1 + min(np.searchsorted(codes, code), cell.codes - 1), 1.0, True
            )
        return count

    @inlined
    def put(self, count: int, index: int, value: float, is_wanted: bool) -> int:
        """Append an input if it `is_wanted`, without a branch. Return the new count."""
        self.indices[np.uint64(count)] = index
        self.values[np.uint64(count)] = value
        return count + is_wanted


@intrinsic
def _trailing_zeros(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


def _word_reader(codec: Codec) -> Reader:
    """Readings of the state's own words, in a float array that is only there to hold them."""
    layout, rows = layout_and_rows(codec)

    def read(sim: Simulator) -> Reading:
        numbers = private(layout.width, np.float64)
        source = sim.state.reshape(1, -1) if rows is None else np.array(rows, order="C")
        data = Struct(source=source, is_listed=rows is not None, words=numbers.view(np.int64))
        reading = Reading(sim, FunctionPointer(_copy_state, data), 0)
        reading.numbers = numbers
        return reading

    return read


@compiler(_nrt=False)
def _copy_state(data: Struct, reading: Reading, _: int) -> int:
    row = reading.sim.state[0] if data.is_listed else 0
    for i in range(len(data.words)):
        data.words[i] = data.source[row, i]
    return 0


def _hashed_reader(codec: Codec) -> Reader:
    def read(reading: Reading, _: int) -> None:
        reading.numbers.view(np.int64)[:] = hashed_parts(codec.decode(reading.sim.state))

    return lambda sim: Reading(sim, FunctionPointer.python(read), _HASHED_WORDS)


def hashed_parts(state: Any) -> np.ndarray:
    """Words with a bit set for each of a state's parts, such as a set's member or a string's letter, in its place."""
    bits = 0
    for part in _parts(state, ""):
        bits |= 1 << zlib.crc32(part.encode()) * 2654435761 % 2**32 * (64 * _HASHED_WORDS) // 2**32
    return np.frombuffer(bits.to_bytes(8 * _HASHED_WORDS, "little"), np.int64)


def _parts(value: Any, place: str) -> Iterator[str]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, frozenset | set):
        for member in value:
            yield f"{place} has {sorted(_parts(member, ''))}"
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _parts(item, f"{place}/{sorted(_parts(key, ''))}")
    elif isinstance(value, tuple | list) or (isinstance(value, str | bytes) and len(value) > 1):
        for i, item in enumerate(value):
            yield from _parts(item, f"{place}/{i}")
    elif dataclasses.is_dataclass(value):
        yield from _parts([getattr(value, field.name) for field in dataclasses.fields(value)], place)
    elif isinstance(value, int) and value > _LARGEST_COUNT:
        yield from (f"{place} bit {bit}" for bit in range(value.bit_length()) if value >> bit & 1)
    else:
        yield f"{place} is {value!r}"
