"""States survive the trip to words, to JSON and to another codec."""

import enum
import json
import pickle
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from playout.errors import UnknownStateError
from playout.runtime.codec import Boxed, Listed, codec_for, codec_from_description
from playout.runtime.index import StateIndex


class Weather(enum.Enum):
    SUN = (0, 1)
    RAIN = (1, 0)


class Day(NamedTuple):
    stock: int
    price: float
    weather: Weather
    note: str
    orders: tuple


@dataclass(frozen=True)
class Cart:
    items: object
    weather: Weather | None = None


@dataclass(frozen=True)
class Van:
    items: object
    weather: Weather | None = None


CARTS = [Cart("a"), Cart(None, Weather.RAIN)]
UNLIKE = [Cart(1), Van(1), Cart(frozenset({1, 2}))]
DAYS = [Day(-3, 0, Weather.SUN, "a", (True, 2)), Day(2**62, 0.25, Weather.RAIN, "é", (False, 5))]
ODD = [(1, 2), (1, 2, 3), frozenset({"x"}), None, 2**70]


@pytest.mark.parametrize(
    "states",
    [
        DAYS,
        ODD,
        CARTS,
        UNLIKE,
        [{"a": [1, None]}, {"a": [2, 3]}],
        ["low", "high"],
        [(), ()],
        [[1, 2], [3, 4]],
        [{"a": None}, {"a": 2}],
    ],
)
def test_states_come_back_from_a_stored_codec(states):
    codec = codec_for(states)
    keys = codec.encode_all(states)
    stored = codec_from_description(json.loads(json.dumps(codec.describe())))
    assert keys.tolist() == [codec.encode(state).tolist() for state in states]
    assert [stored.decode(words) for words in keys] == stored.decode_all(keys) == states


def test_equal_states_have_equal_words():
    codec = codec_for([(0.5, np.ones(3, np.float32))])
    assert (codec.encode((0, [0, 1, 2])) == codec.encode((-0.0, np.array([-0.0, 1, 2])))).all()


@pytest.mark.parametrize("state", [(1.5, [0, 0]), (1, [0, 0, 0]), (1, [0.5, 0]), (1,), "a", (2**64, [0, 0])])
def test_a_state_that_would_be_changed_is_refused(state):
    codec = codec_for([(1, np.zeros(2, np.int8))])
    with pytest.raises(UnknownStateError):
        codec.encode(state)
    with pytest.raises(UnknownStateError):
        codec.encode_all([(1, [0, 0]), state])


def test_a_group_of_ints_takes_whole_floats_and_nothing_else():
    codec = codec_for([(1, 2)])
    assert codec.encode((3.0, np.int8(-4))).tolist() == codec.encode((3, -4)).tolist() == [3, -4]
    for state in (1.5, 0), (2**63, 0), ("1", 0), (np.ones(2, int), 0):
        with pytest.raises(UnknownStateError):
            codec.encode(state)


def test_columns_carry_the_field_names():
    columns = Listed.of(DAYS).frame()
    assert list(columns) == ["stock", "price", "weather", "note", "orders_0", "orders_1"]
    assert [column[1] for column in columns.values()] == [2**62, 0.25, Weather.RAIN, "é", False, 5]


def test_adopting_finds_the_states_that_two_codecs_share():
    source, target = Boxed(), Listed.of([(1, 2), (3, 4)])
    keys, held = target.adopt(source, source.encode_all([(3, 4), "other", (5, 6), (1, 2)]))
    assert held.tolist() == [True, False, False, True]
    assert keys[held, 0].tolist() == [1, 0]


def test_the_index_numbers_states_as_a_dict_would():
    index, rows = StateIndex(3, capacity=1), {}
    for state in np.random.default_rng(0).integers(-4, 4, (2000, 3)):
        if index.room() == 0:
            index.grow()
        assert index.add(state) == rows.setdefault(tuple(state), len(rows))
    copy = pickle.loads(pickle.dumps(index))
    index.clear()
    assert copy.rows(np.array([*rows, (9, 9, 9)])).tolist() == [*rows.values(), -1]
    assert (index.rows(np.array(list(rows))) == -1).all()
