"""Draws with infinite tails, along which rewards and values grow, against their generating functions."""

import math
from dataclasses import dataclass

import pytest
from scipy import stats

import playout as po

WAIT = po.Distribution(stats.geom(0.2))


@dataclass
class Debt(po.Model):
    """A debt grows by a `factor` for a random number of months. It is paid at once, or a step later."""

    factor: float
    draw: str = "geometric"
    is_deferred: bool = False

    actions = ("owe",)

    def start(self, rng):
        return -1

    def step(self, months, action, rng):
        if months < 0:
            if self.draw == "geometric":
                months = rng.geometric(0.2)
            elif self.draw == "poisson":
                months = rng.poisson(2.0)
            else:
                months = rng.draw(WAIT)
            if self.is_deferred:
                return months, 0.0, False
        return months, -(self.factor**months), True

    @property
    def value(self):
        if self.draw == "poisson":
            return -math.exp(2 * (self.factor - 1))
        return -0.2 * self.factor / (1 - 0.8 * self.factor)


def answers(problem):
    solution, prediction = po.solve(problem), po.predict(problem, "random")
    yield solution.value, solution.error_bound
    yield prediction.value, prediction.error_bound
    for limited in problem, po.problem(problem, time_limit=3):
        optimum = po.compare(limited, ["random"], episodes=10).optimum
        for estimate in po.evaluate(limited, "random", exact=True), optimum:
            yield estimate.mean, estimate.high - estimate.mean


@pytest.mark.parametrize(
    "debt",
    [
        *(Debt(factor, draw) for factor in (1.0, 1.05, 1.2) for draw in ("geometric", "scipy")),
        *(Debt(factor, "poisson") for factor in (1.5, 4.0, 6.0)),
        Debt(1.05, is_deferred=True),
        Debt(1.1, "scipy", is_deferred=True),
        Debt(2.0, "poisson", is_deferred=True),
    ],
    ids=repr,
)
def test_the_bound_allows_for_the_rest_of_a_tail(debt):
    for value, bound in answers(debt):
        assert abs(value - debt.value) <= bound + 1e-13 * abs(value) and bound < 1e-4


def test_a_table_has_enough_of_the_tail():
    assert po.solve(po.tabulate(Debt(1.2))).value == pytest.approx(-6, abs=1e-6)


@pytest.mark.parametrize(
    "debt", [Debt(1.25), Debt(1.3), Debt(1.25, "scipy"), Debt(1.25, is_deferred=True)], ids=repr
)
def test_a_tail_that_decides_the_value_is_refused(debt):
    for verb in po.solve, po.tabulate, lambda problem: po.evaluate(problem, "random", exact=True):
        with pytest.raises(po.PlayoutError, match="grow so fast along the tail"):
            verb(debt)


def test_an_event_rarer_than_the_cut_still_happens():
    class Dam(po.Model):
        actions = (0,)

        def start(self, rng):
            return 0

        def step(self, state, action, rng):
            return 0, -1e14 * rng.poisson(1e-13), True

    assert po.solve(Dam()).value == pytest.approx(-10)


def test_an_ordinary_problem_is_listed_once(monkeypatch):
    monkeypatch.setattr("playout.dp.score._LONGER_TAILS", None)
    for objective in {"average": True}, {"discount": 0.99}, {"horizon": 50}:
        assert po.solve(po.problem(po.zoo.LostSales(penalty=39.0), **objective)).error_bound <= 1e-6


@dataclass
class Disaster(po.Model):
    """A wait of more than `limit` costs 1e15, at once or a step later."""

    limit: int
    is_deferred: bool = False

    actions = ("wait",)

    def start(self, rng):
        return False

    def step(self, is_ruined, action, rng):
        if is_ruined:
            return False, -1e15, True
        is_late = rng.geometric(0.5) > self.limit
        if is_late and self.is_deferred:
            return True, 0.0, False
        return False, -1e15 * is_late, True


@pytest.mark.parametrize("limit", [45, 60, 150])
def test_a_jump_beyond_the_cut_is_found(limit):
    best = po.solve(Disaster(limit))
    assert abs(best.value - -1e15 * 0.5**limit) <= best.error_bound + 1e-12 < 1e-6


def test_a_jump_into_a_costly_state_beyond_the_cut_is_found():
    best = po.solve(Disaster(45, is_deferred=True), tolerance=10)
    assert abs(best.value - -1e15 * 0.5**45) <= best.error_bound < 10


def test_a_model_need_not_cope_with_outcomes_far_beyond_the_cut():
    class Short(Disaster):
        def step(self, state, action, rng):
            if (wait := rng.geometric(0.5)) > self.limit:
                raise IndexError
            return state, wait, True

    assert po.solve(Short(50)).value == pytest.approx(2)
