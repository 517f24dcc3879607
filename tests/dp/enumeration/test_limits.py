"""Models that are out of reach are refused early, and a horizon keeps a model within it."""

import sys
from dataclasses import dataclass

import pytest

import playout as po
from playout.dp.enumeration import search


@dataclass
class Lamps(po.Model):
    """Every lamp may flip."""

    count: int
    actions = (0, 1)
    discount = 0.9

    def start(self, rng):
        return 0

    def step(self, lit, action, rng):
        for lamp, flips in enumerate(rng.bernoulli(0.1, self.count)):
            lit ^= int(flips) << lamp
        return lit, lit % 2 * action, False


def test_a_listing_that_would_take_days_is_refused_with_an_estimate(monkeypatch):
    monkeypatch.setattr(search, "_FIRST_ESTIMATE", 0.05)
    with pytest.raises(
        po.PlayoutError, match=r"(?s)at least [\d,]+ states.*8,388,608 times.*FittedPolicyIteration"
    ):
        po.solve(Lamps(22))


def test_a_call_with_too_many_outcomes_is_refused_with_an_estimate():
    with pytest.raises(
        po.PlayoutError, match=r"test_limits.py:\d+: step, in state 0 .* about 1.1e\+12 outcomes"
    ):
        po.solve(Lamps(40))


def test_one_costly_state_among_many_cheap_ones_is_no_reason_to_refuse(monkeypatch):
    class Deal(Lamps):
        def step(self, lit, action, rng):
            if lit:
                return lit, lit % 2, True
            for flips in rng.bernoulli(0.5, self.count):
                lit = 2 * lit + int(flips)
            return lit + 2**self.count, 0, False

    monkeypatch.setattr(search, "_FIRST_ESTIMATE", 0.0)
    assert po.solve(Deal(18)).value == pytest.approx(0.45)


def test_step_is_not_run_beyond_the_horizon():
    class Season(po.Model):
        actions, horizon = (0, 1), 3

        def start(self, rng):
            return 0

        def step(self, week, action, rng):
            return week + 1, (1.0, 2.0, 4.0, 8.0, 16.0)[week % 5] * action, week == 4

    best = po.solve(Season())
    assert (best.value, best.n_states) == (7, 4)


@dataclass
class Sale(po.Model):
    """The state holds the day. Stock that is left has a salvage value."""

    last_day: int
    actions = (1.0, 2.0)
    horizon = 6
    discount = 0.9

    def start(self, rng):
        return 0, 3

    def step(self, state, price, rng):
        day, stock = state
        sold = int(rng.random() < 0.9 / price**2)
        return (day + 1, stock - sold), price * sold, stock == sold or day == self.last_day

    def terminal_value(self, state):
        return 0.4 * state[1]


@pytest.mark.parametrize("last_day", [3, 5, 100])
def test_a_state_that_holds_the_time_keeps_only_its_own_steps_value(last_day, monkeypatch):
    every = po.solve(Sale(last_day))
    monkeypatch.setattr(sys.modules["playout.dp.solve"], "_EVERY_STEP", 0)
    own = po.solve(Sale(last_day))
    assert len(own.values.layers) == 1 and str(own)
    for state, value in own.values.items():
        day = state[0]
        assert value == pytest.approx(every.values.at(day)[state], abs=own.error_bound)
        if day < 6:
            assert own.policy(state, day) == every.policy(state, day)
            assert own.q[state, 2.0] == pytest.approx(every.q.at(day)[state, 2.0])
    assert po.evaluate(Sale(last_day), own.policy, exact=True).mean == pytest.approx(every.value)
