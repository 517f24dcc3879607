"""A step works on the state's arrays where they lie, and nobody can tell."""

from typing import NamedTuple

import numpy as np
import pytest

import playout as po


class Sides(NamedTuple):
    mine: np.ndarray
    theirs: np.ndarray
    turn: int


class Shuffling(po.Model):
    """Each action changes the state's arrays in place, and then hands them back in another way."""

    actions = range(6)

    def start(self, rng):
        return Sides(np.arange(5), np.arange(5) + 10, 0)

    def allowed(self, state, action):
        state.mine[action % 5] += 100  # It has its own copy.
        return action < 3 or state.turn >= 1000

    def step(self, state, action, rng):
        mine, theirs, turn = state
        mine[turn % 5] += 1
        if action == 1:
            return Sides(theirs, mine, turn + 1), 0.0, False
        if action == 2:
            return Sides(mine[::-1], theirs, turn + 1), 0.0, False
        if action == 3:
            return Sides(theirs, theirs, turn + 1), 0.0, False
        if action == 4:  # Only the interpreter can do this.
            return Sides(mine, theirs, turn + 1), 1.0 * (turn**9 % 7), False
        if action == 5:
            return None, 0.0, True
        return Sides(mine, theirs, turn + 1), 0.0, False


@pytest.mark.filterwarnings("ignore:.*part of Shuffling")
def test_arrays_that_are_changed_in_place_may_come_back_in_any_order():
    model = Shuffling()
    task = po.prepare(model)
    sim, state = task.simulator(), Sides(np.arange(5), np.arange(5) + 10, 1000)
    assert not task.is_python
    for action in [0, 1, 2, 4, 0, 1, 3, 2, 5]:
        sim.state[:] = task.codec.encode(state)
        assert sim.allowed(action)
        done = sim.step(action)[1]
        state = model.step(task.codec.decode(task.codec.encode(state)), action, None)[0] or state
        assert (sim.state == task.codec.encode(state)).all() and done == (action == 5)
