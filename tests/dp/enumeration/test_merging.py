"""Steps with several draws or with loops, against closed forms and against every combination of draws in turn."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

import playout as po
from playout.dp.enumeration import merging
from playout.dp.enumeration.search import Enumeration
from playout.problems.load import prepare
from playout.runtime.tape import TAIL, Tape


@dataclass
class Bakery(po.Model):
    """Some of each batch is stale on arrival, and customers take the oldest loaves first."""

    room: int = 3
    actions = range(4)
    discount = 0.9

    def start(self, rng):
        return 0, (0, 0)

    def step(self, state, batch, rng):
        shelf = np.minimum(np.array((0, *state[1])) + rng.multinomial(batch, [0.6, 0.3, 0.1]), self.room)
        wanted = rng.binomial(4, 0.3 + 0.2 * state[0])
        for age in range(2, -1, -1):
            sold = min(shelf[age], wanted)
            shelf[age] -= sold
            wanted -= sold
        return (1 - state[0], (shelf[0], shelf[1])), -2 * (batch > 0) - 3 * wanted - shelf[2], False


class Urns(po.Model):
    """At the second draw the two lists may be equal, and it still matters which one `chosen` is."""

    actions = (0, 1)
    discount = 0.5

    def start(self, rng):
        return 0, 0

    def step(self, state, action, rng):
        left = [state[0]]
        right = [state[1]]
        chosen = left if rng.random() < 0.3 else right
        chosen[0] = (chosen[0] + rng.integers(2) + action) % 3
        for _ in range(3):
            if rng.random() < 0.2:
                continue
            if rng.random() < 0.1:
                break
            chosen[0] = (chosen[0] + 1) % 3
        return (left[0], right[0]), left[0] - 2 * right[0], left[0] == 2 and rng.random() < 0.5


def interpreted(cls):
    """The same model, with a method that cannot be compiled."""

    def start(self, rng):
        return eval("cls.start(self, rng)", {}, {"cls": cls, "self": self, "rng": rng})

    return type(cls.__name__, (cls,), {"start": start})


@pytest.fixture(params=["compiled", "interpreted"])
def route(request, recwarn):
    yield interpreted if request.param == "interpreted" else lambda cls: cls
    assert request.param == "interpreted" or not recwarn.list


def every_run(model, state, action):
    tape, chances, expected = Tape(10_000), Counter(), 0.0
    tape.rewind()
    while True:
        after, reward, done = model.step(state, action, tape)
        chances[None if done else after] += tape.probability()
        expected += tape.probability() * reward
        if not tape.advance():
            return chances, expected


@pytest.mark.parametrize("cls", [Bakery, Urns])
def test_merged_rows_are_those_of_every_run(cls, route):
    table = po.tabulate(route(cls)())
    rows = table.transitions
    for row, state in list(enumerate(table.states))[::3]:
        for pair in range(rows.first_pair[row], rows.first_pair[row + 1]):
            chances, reward = every_run(cls(), state, table.actions[rows.action[pair]])
            span = slice(*rows.first_successor[pair : pair + 2])
            found = {table.states[s]: p for s, p in zip(rows.successor[span], rows.probability[span])}
            assert (rows.ending[pair], rows.reward[pair]) == pytest.approx((chances.pop(None, 0), reward))
            assert found == pytest.approx(dict(chances))


def test_rows_that_repeat_are_run_once():
    listing = Enumeration(prepare(Bakery(room=6)), None, None, 10**6, TAIL)
    listing.extend()
    unmerged = listing.known.size * sum(math.comb(batch + 2, 2) for batch in range(4)) * 5
    assert 0 < sum(expander.merger.n_runs for expander in listing.expanders) < 0.7 * unmerged


def test_the_table_is_the_same_whatever_the_thread_count(monkeypatch):
    monkeypatch.setattr(merging, "TRIAL_JUNCTIONS", 1500)
    tables = []
    for threads in "1", "3":
        monkeypatch.setenv("PLAYOUT_THREADS", threads)
        tables.append(po.tabulate(Bakery(room=12)).transitions)
    assert all(map(np.array_equal, *tables))


class Once(po.Model):
    actions = (0,)

    def start(self, rng):
        return 0


class Coins(Once):
    def step(self, state, action, rng):
        heads = sum(rng.bernoulli(0.3) for _ in range(60))
        return state, heads**2, True


def test_a_sum_of_many_draws_is_listed_by_its_partial_sums():
    assert po.solve(Coins()).value == pytest.approx(60 * 0.3 * 0.7 + 18**2, abs=1e-9)


def free_cell(taken, rng):
    while True:
        row, column = rng.integers(3), rng.integers(3)
        if 3 * row + column not in taken:
            return 3 * row + column


class Redraws(Once):
    """Two different cells other than the first six, and a roll other than 0."""

    def step(self, state, action, rng):
        taken = [0, 1, 2, 3, 4, 5]
        taken.append(free_cell(taken, rng))
        second = free_cell(taken, rng)
        while (roll := rng.integers(4)) == 0:
            pass
        return state, taken[-1] * second + roll, True


class Craps(Once):
    def step(self, state, action, rng):
        point = rng.integers(1, 7) + rng.integers(1, 7)
        if point in (2, 3, 7, 11, 12):
            return state, 1.0 * (point in (7, 11)), True
        roll = 0
        while roll != 7 and roll != point:
            roll = rng.integers(1, 7) + rng.integers(1, 7)
        return state, 1.0 * (roll == point), True


class Deuce(Once):
    def step(self, state, action, rng):
        lead = 0
        while abs(lead) < 2:
            lead += 1 if rng.random() < 0.6 else -1
        return state, 1.0 * (lead > 0), True


class Tries(Once):
    def step(self, state, action, rng):
        tries = 1
        while rng.integers(3) != 0:
            tries += 1
        return state, tries**2, True


class Truncated(Once):
    def step(self, state, action, rng):
        count = rng.poisson(2.0)
        while count == 0:
            count = rng.poisson(2.0)
        return state, count, True


@pytest.mark.parametrize(
    ("cls", "value"),
    [
        (Redraws, (42 + 48 + 56) / 3 + 2),
        (Craps, 244 / 495),
        (Deuce, 0.36 / 0.52),
        (Tries, 15.0),
        (Truncated, 2 / (1 - math.exp(-2))),
    ],
)
def test_loops_that_draw_until_they_succeed(cls, value, route):
    best = po.solve(route(cls)())
    assert abs(best.value - value) <= best.error_bound + 1e-13 < 1e-6


def test_a_loop_that_never_succeeds_is_refused():
    class Never(Once):
        def step(self, state, action, rng):
            if rng.bernoulli(1e-9):
                while rng.integers(3) < 3:
                    pass
            return state, 0.0, True

    with pytest.raises(po.PlayoutError, match="may never end"):
        po.solve(Never())


def test_a_loop_whose_tail_decides_the_value_is_refused():
    class Petersburg(Once):
        def step(self, state, action, rng):
            prize = 1.0
            while rng.random() < 0.5:
                prize *= 2
            return state, prize, True

    with pytest.raises(po.PlayoutError, match="tail"):
        po.solve(Petersburg())
