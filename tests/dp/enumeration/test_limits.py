"""Models that are out of reach are refused early, and a horizon keeps a model within it."""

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
