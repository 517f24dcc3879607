"""Reading the numbers of a state straight from its encoding, as the default features of a network.

`minding_odd_states` extends any reading to the states that do not fit the layout.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numba import typeof

from playout.errors import PlayoutError
from playout.runtime.codec import TAG, Boxed, Codec, Overflowing
from playout.runtime.jit import compiler, inlined
from playout.runtime.layout import Array, Layout, Number
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.simulator import Reading, Simulator
from playout.runtime.struct import Struct

_DTYPES = tuple(map(np.dtype, ["f4", "f8", "i8", "u1", "i1", "i2", "u2", "i4", "u4", "f2"]))
_READ_AS = {np.dtype(bool): np.dtype("u1"), np.dtype("u8"): np.dtype("i8")}
_WIDE = 1, 2, 7, 8  # The dtypes with more digits than a float32.
BITS = 64

Categories = Sequence[Sequence[int] | None]
"""For each of a state's cells, the codes that it can hold, or None if it is a quantity."""


def cells(layout: Layout) -> np.ndarray:
    """For each number or symbol in a state, in order: its dtype's number, and its place among cells of that dtype."""
    found = [np.empty((0, 2), np.int64)]
    for leaf, word in layout.leaves():
        is_float = isinstance(leaf, Number) and leaf.kind is float
        dtype, size = (
            (leaf.dtype, leaf.size) if isinstance(leaf, Array) else (np.dtype("f8" if is_float else "i8"), 1)
        )
        kind = _DTYPES.index(_READ_AS.get(dtype, dtype))
        found.append(np.column_stack([np.full(size, kind), 8 * word // dtype.itemsize + np.arange(size)]))
    return np.concatenate(found)


def wide_cells(layout: Layout) -> list[int]:
    """The cells that can hold more digits than a float32."""
    return np.flatnonzero(np.isin(cells(layout)[:, 0], _WIDE)).tolist()


def cell_values(layout: Layout, keys: np.ndarray, chosen: Sequence[int]) -> Iterator[np.ndarray]:
    """For each chosen cell, its values in these encoded states."""
    keys = np.ascontiguousarray(keys)
    return (keys.view(_DTYPES[kind])[:, place] for kind, place in cells(layout)[chosen])


def field_reading(
    sim: Simulator,
    layout: Layout,
    categories: Categories,
    keys: np.ndarray | None,
    origins: Mapping[int, float],
    bits: Sequence[int],
) -> Reading:
    """A reading of each quantity as one float32, and of each category as a 1 among zeros.

    A cell in `origins` is measured from there. The cells in `bits` are then read again, as `BITS` flags each.
    With `keys`, the simulator's state is a row number, and that row has the words.
    """
    counts = np.array([0 if codes is None else len(codes) for codes in categories], np.int64)
    words = sim.state.reshape(1, -1) if keys is None else np.array(keys, order="C")
    starts = [origins.get(cell, 0) for cell in range(len(categories))]
    data = Struct(
        plan=np.column_stack([cells(layout), counts]),
        codes=np.array([code for codes in categories for code in codes or ()], np.int64),
        origins=np.array(starts, float),
        int_origins=np.array([start if isinstance(start, int) else 0 for start in starts], np.int64),
        bits=np.array(bits, np.int64),
        is_listed=keys is not None,
        views=tuple(words.view("u2" if dtype == "f2" else dtype) for dtype in _DTYPES),
    )
    return Reading(
        sim,
        FunctionPointer(_read_fields, data),
        int(np.maximum(counts, 1).sum()) + BITS * len(bits),
        np.float32,
    )


def byte_reading(sim: Simulator) -> Reading:
    """The state's words as they are, in a float32 array that is only there to be copied."""
    reading = Reading(sim, FunctionPointer(_read_nothing, None), 0, np.float32)
    reading.numbers = sim.state.view(np.float32)
    return reading


@compiler()
def _read_nothing(data: None, reading: Reading, _: int) -> int:
    return 0


@compiler(_nrt=False)
def _read_fields(data: Struct, reading: Reading, _: int) -> int:
    row = reading.sim.state[0] if data.is_listed else 0
    numbers = reading.numbers
    at = 0
    first_code = 0
    plan, int_origins, ints = data.plan, data.int_origins, data.views[2][row]
    for cell in range(len(plan)):
        kind = plan[cell, 0]
        place = plan[cell, 1]
        count = plan[cell, 2]
        if count == 0 and kind == 2:
            numbers[np.uint64(at)] = ints[np.uint64(place)] - int_origins[cell]
        elif count == 0:
            numbers[at] = _cell(data.views, kind, row, place) - data.origins[cell]
        else:
            code = _int_cell(data.views, kind, row, place)
            for i in range(count):
                numbers[at + i] = data.codes[first_code + i] == code
        at = at + max(count, 1)
        first_code = first_code + count
    for cell in data.bits:
        word = _int_cell(data.views, data.plan[cell, 0], row, data.plan[cell, 1])
        for bit in range(BITS):
            numbers[at + bit] = word >> bit & 1
        at += BITS
    return 0


@inlined
def _int_cell(views: tuple[np.ndarray, ...], kind: int, row: int, place: int) -> np.int64:
    """Unlike `_cell`, it keeps all 64 bits."""
    return views[2][row, place] if kind == 2 else np.int64(_cell(views, kind, row, place))


@inlined
def _cell(views: tuple[np.ndarray, ...], kind: int, row: int, place: int) -> float:
    f4, f8, i8, u1, i1, i2, u2, i4, u4, f2 = views
    if kind <= 1:
        return f4[row, place] if kind == 0 else f8[row, place]
    if kind <= 4:
        return i8[row, place] if kind == 2 else u1[row, place] if kind == 3 else i1[row, place]
    if kind <= 7:
        return i2[row, place] if kind == 5 else u2[row, place] if kind == 6 else i4[row, place]
    return u4[row, place] if kind == 8 else half_float(np.int64(f2[row, place]))


@inlined
def half_float(bits: Any) -> float:
    """The float16 with these bits, which Numba cannot read itself."""
    exponent = bits >> 10 & 31
    fraction = bits & 1023
    size = np.inf if exponent == 31 else (fraction + 1024 * (exponent > 0)) * 2.0 ** (max(exponent, 1) - 25)
    return -size if bits >> 15 else size


Reader = Callable[[Simulator], Reading]


def minding_odd_states(read: Reader, codec: Codec) -> Reader:
    """`read`, whose readings now take an odd state as `codec.fitted` gives it, or raise."""
    if not isinstance(codec, Boxed | Overflowing):
        return read

    def make(sim: Simulator) -> Reading:
        reading = read(sim)
        spare = read(Simulator(codec.width, 1, start=NOTHING, step=NOTHING))

        def read_odd(reading: Reading, _: int) -> None:
            spare.sim.state.data.cast("B")[:] = codec.fitted(reading.sim.state.tobytes())
            if np.shares_memory(reading.numbers, reading.sim.state):
                raise PlayoutError(
                    f"The state {codec.decode(reading.sim.state)!r} is not an array of bytes like the others, so "
                    "a network cannot read it. Give every state the same dtype."
                )
            spare.read()
            reading.numbers[:] = spare.numbers

        reading.entry = FunctionPointer(
            _read_either, _Entries(reading, FunctionPointer.python(read_odd), isinstance(codec, Boxed))
        )
        return reading

    return make


class _Entries(Struct):
    """Two entries of `reading`, as words, since a struct's own entries take that struct for their owner."""

    def __init__(self, reading: Reading, odd: FunctionPointer, is_boxed: bool) -> None:
        words = [tuple(entry.as_words(typeof(reading))) for entry in (reading.entry, odd)]
        super().__init__(usual=words[0], odd=words[1], is_boxed=is_boxed)
        self.entries = reading.entry, odd


@compiler(_nrt=False)
def _read_either(entries: _Entries, reading: Reading, number: int) -> int:
    state = reading.sim.state
    is_odd = state[len(state) - 1] != 0 if entries.is_boxed else state[0] >> 32 == TAG
    return call(entries.odd if is_odd else entries.usual, reading, number)
