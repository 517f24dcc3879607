import numpy as np

from playout.compiler.function import flatten
from playout.runtime.codec import Packed
from playout.runtime.layout import layout_of
from playout.runtime.pointer import NOTHING
from playout.runtime.readings import field_reading
from playout.runtime.simulator import Simulator


def read(state, categories):
    codec = Packed(layout_of(state))
    sim = Simulator(codec.width, 1, start=NOTHING, step=NOTHING)
    sim.state[:] = codec.encode(state)
    reading = field_reading(sim, codec.layout, categories, keys=None, origins={}, bits=[])
    reading.read()
    return reading.numbers.tolist()


def test_every_kind_of_number_is_read():
    signed = [np.array([-3, 0, 100], dtype) for dtype in ("i1", "i2", "i4", "i8")]
    unsigned = [
        np.array([np.iinfo(dtype).max // 2 * (dtype != "u8") + 9], dtype)
        for dtype in ("u1", "u2", "u4", "u8")
    ]
    floats = [np.array([[-1.5, 3e-6], [0, 6e4]], dtype) for dtype in ("f2", "f4", "f8")]
    state = (True, -7, (2.5, np.array([True, False])), *signed, *unsigned, *floats)
    wanted = flatten(state).astype(np.float32).tolist()
    assert read(state, [None] * len(wanted)) == wanted


def test_a_category_is_a_one_among_zeros():
    assert read((5, 0.5, np.array([1, 7], np.int8)), [[4, 5, 6], None, [0, 1], [0, 1]]) == [
        0,
        1,
        0,
        0.5,
        0,
        1,
        0,
        0,
    ]
