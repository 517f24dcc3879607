"""Reading a state's numbers from its words, in a problem where some states do not fit the layout."""

from collections.abc import Callable

import numpy as np
from numba import typeof

from playout.errors import PlayoutError
from playout.runtime.codec import Boxed, Codec
from playout.runtime.jit import compiler
from playout.runtime.overflow import TAG, Overflowing
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.simulator import Reading, Simulator
from playout.runtime.struct import Struct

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
