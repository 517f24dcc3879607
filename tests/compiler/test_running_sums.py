"""A compiled draw from a long row of a model's probabilities is the one that the interpreter makes."""

import numpy as np
import pytest

import playout as po


class Demand(po.Model):
    actions = range(6)

    def __init__(self):
        weights = np.random.default_rng(0).random((3, 37)) * (np.arange(37) % 5 > 0)
        self.rows = weights / weights.sum(1, keepdims=True)
        self.rows[2] *= 1 + 1e-10  # It is rescaled.
        self.listed = [1 / 20] * 20
        self.prices = [0.5 * i for i in range(20)]
        self.padded = np.array([0.5, 0.5] + [0.0] * 20)
        self.negative = np.array([1.5, -0.5] + [0.0] * 20)

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        if action < 3:
            return state, rng.choice(37, p=self.rows[action]), False
        if action == 3:
            return state, rng.choice(self.prices, p=self.listed), False
        if action == 4:
            return state, rng.choice(15, p=self.padded[:15]), False
        return state, rng.choice(22, p=self.negative if state else self.padded), False


def test_the_same_numbers_give_the_same_items():
    model = Demand()
    task = po.prepare(model)
    assert not task.is_python
    sim, rng = task.simulator(), po.Random(0)
    sim.start()
    rng.position = sim.rng.position
    for action in [*model.actions] * 300:
        assert sim.step(action)[0] == model.step(0, action, rng)[1]
    sim.state[:] = task.codec.encode(1)
    with pytest.raises(po.ModelError, match="negative"):
        sim.step(5)
