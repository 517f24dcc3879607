"""The flags that a network is shown of a state."""

import enum
import itertools
from typing import NamedTuple

import numpy as np

import playout as po
from playout.networks.flags import SIDE, FlagEncoder, Flags, flags_for, hashed_parts
from playout.selfplay.survey import survey


class Weather(enum.Enum):
    DRY = "dry"
    WET = "wet"


class Mixed(NamedTuple):
    board: np.ndarray
    levels: np.ndarray
    bits: int
    count: int
    price: float
    weather: Weather


class Scatter(po.Model):
    actions = (0,)

    def start(self, rng):
        return Mixed(np.zeros(3, np.int8), np.zeros(2, np.float32), 0, 0, 0.5, Weather.DRY)

    def step(self, state, action, rng):
        state.board[rng.integers(3)] = rng.integers(-1, 2)
        state.levels[rng.integers(2)] = rng.random()
        weather = Weather.WET if rng.random() < 0.5 else Weather.DRY
        return (
            Mixed(state.board, state.levels, rng.integers(1 << 40), rng.integers(20), rng.random(), weather),
            0.0,
            False,
        )


def test_each_change_of_state_shows_even_beyond_what_was_sampled():
    task = po.prepare(Scatter())
    sample = survey(task)
    flags = flags_for(task, sample.states, sample.steps)
    assert [cell.values for cell in flags.cells] == [3, 3, 3, 0, 0, 0, 28, 0, 0]
    assert (flags.cells[5].bits, len(flags.cells[8].codes)) == (46, 2)
    assert Flags.from_json(flags.to_json()) == flags and flags.is_consistent()
    encoder = FlagEncoder(flags, task.codec)

    def inputs(state, player=0):
        count = encoder.encode(task.codec.encode(state), player, 0)
        return frozenset(zip(encoder.indices[:count].tolist(), encoder.values[:count].tolist()))

    first = Scatter().start(None)
    changes = {
        "board": [np.array(cells, np.int8) for cells in ([1, 0, 0], [0, -1, 0], [0, 0, 2], [0, 0, -3])],
        "levels": [np.array([0, 0.25], np.float32)],
        "bits": [1, 1 << 39, 1 << 44],
        "count": [7, 25, 40, 41],
        "price": [0.51],
        "weather": [Weather.WET],
    }
    states = [first, *(first._replace(**{name: value}) for name in changes for value in changes[name])]
    assert len(set(map(inputs, states))) == len(states)
    assert inputs(first, 1) - inputs(first) == {(SIDE, 1.0)}


def test_hashed_parts_tell_states_apart():
    boards = ["".join(cells) for cells in itertools.product("XO.", repeat=5)]
    hands = [
        frozenset(cards)
        for cards in itertools.combinations([(suit, n) for suit in "ab" for n in range(5)], 3)
    ]
    states = [*boards, *hands, (1 << 70, 0), (1 << 71, 0)]
    assert len({hashed_parts(state).tobytes() for state in states}) == len(states)


class Stones(po.Model):
    actions = [(row, column) for row in range(3) for column in range(3)]

    def start(self, rng):
        return frozenset(), 0

    def step(self, state, place, rng):
        return (state[0] | {place}, state[1] + 1), 0.0, state[1] == 7


def test_a_member_of_a_set_has_one_flag_whatever_else_is_there():
    task = po.prepare(Stones())
    sample = survey(task)
    encoder = FlagEncoder(flags_for(task, sample.states, sample.steps), task.codec)

    def inputs(*places):
        return set(
            encoder.indices[: encoder.encode(task.codec.encode((frozenset(places), 3)), 0, 0)].tolist()
        )

    alone = {place: inputs(place) - inputs() for place in Stones.actions}
    assert len(set.union(*alone.values())) == 9
    for a, b in itertools.combinations(Stones.actions, 2):
        assert inputs(a, b) == inputs() | alone[a] | alone[b]
