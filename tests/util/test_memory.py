import numpy as np
import pytest

from playout.util import memory


@pytest.mark.parametrize("can_remap", {False, memory._CAN_REMAP})
def test_a_growing_array_keeps_its_entries_and_adds_zeros(can_remap, monkeypatch):
    monkeypatch.setattr(memory, "_CAN_REMAP", can_remap)
    growing, expected = memory.Growing(np.int64), []
    for count in 0, 3, 1000, 5, 200_000:
        begin = growing.lengthen(count)
        assert not growing.view()[begin:].any()
        growing.view()[begin:] = range(count)
        expected += range(count)
    assert growing.finished().tolist() == expected
