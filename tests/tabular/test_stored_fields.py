"""A learner that is restored from its state at any step goes on exactly as the one that gave it."""

import copy

import numpy as np
import pytest

import playout as po
from playout.problems.load import prepare
from playout.training.clock import Clock
from playout.training.snapshot import CLOCK_AND_CURVE, read_fields, restore_fields

STEPS = 6000


def learn_until(learner, steps):
    while learner.clock.steps < steps:
        learner.clock.allow(steps - learner.clock.steps)
        learner.advance()


@pytest.mark.parametrize("objective", [{"discount": 1.0}, {"discount": 0.9}, {"horizon": 7}], ids=str)
@pytest.mark.parametrize(
    "method",
    [
        po.QLearning(),
        po.QLearning(n=3, double=True),
        po.Sarsa(n=4),
        po.MonteCarlo(improve_every=5),
        po.MonteCarlo(exploring_starts=True),
        po.MonteCarlo(behavior="random"),
    ],
    ids=lambda method: method.name,
)
def test_the_stored_fields_are_all_that_changes(method, objective):
    task = prepare(po.problem("FrozenLake-v1", **objective))

    def new_learner():
        return method.learner(task, Clock(STEPS, None), 0)

    whole = new_learner()
    learn_until(whole, STEPS)

    learner = new_learner()
    for steps in range(37, STEPS, 211):
        learn_until(learner, steps)
        state = copy.deepcopy(learner.state() | read_fields(learner, CLOCK_AND_CURVE))
        learner = new_learner()
        restore_fields(learner, CLOCK_AND_CURVE, state)
        learner.restore(state)
    learn_until(learner, STEPS)

    np.testing.assert_array_equal(learner.table.q, whole.table.q)
    np.testing.assert_array_equal(learner.curve.sums, whole.curve.sums)
