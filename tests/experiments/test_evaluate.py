import functools
import json
import math
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest

import playout as po
from playout.experiments.scoring import contest as scoring
from playout.problems.load import prepare
from tests.experiments.models import Coins, Lottery, Race, chain, figures, random_table, stake

OBJECTIVES = [
    {"discount": 0.9},
    {"discount": 0.9, "time_limit": 5},
    {"horizon": 7},
    {"horizon": 7, "time_limit": 4},
    {"average": True},
    {"average": True, "time_limit": 3},
]


@pytest.mark.parametrize("objective", OBJECTIVES, ids=str)
@pytest.mark.parametrize("start", [None, 2])
def test_simulation_agrees_with_the_exact_value(objective, start):
    table = random_table(1, **objective)
    exact = po.evaluate(table, "random", exact=True, start=start)
    sampled = po.evaluate(table, "random", steps=1e6, start=start, seed=1, confidence=0.999)
    assert exact.exact and exact.high - exact.low < 1e-5
    assert sampled.low < exact.mean < sampled.high < sampled.low + 0.25
    assert sampled.truncated == pytest.approx(exact.truncated, abs=1e-3)


def test_the_time_limit_is_obeyed():
    best = po.solve("FrozenLake-v1").policy
    assert po.evaluate("FrozenLake-v1", best, exact=True).mean == pytest.approx(0.74, abs=0.01)
    estimate = po.evaluate("FrozenLake-v1", best, episodes=20_000, seed=1)
    assert estimate.mean == pytest.approx(0.74, abs=0.015) and 0.05 < estimate.truncated < 0.2


def test_budgets():
    model = Lottery(length=10)
    assert po.evaluate(model, stake, episodes=5001).episodes == 5001
    assert po.evaluate(model, stake, steps=100_000).steps == pytest.approx(100_000, rel=0.01)
    assert po.evaluate(model, stake, episodes=50, steps=1e6).episodes == 50
    assert po.evaluate(model, stake, episodes=1e6, steps=500).episodes == 50
    assert po.evaluate(model, stake).high == pytest.approx(5, abs=0.05)
    single = po.evaluate(model, stake, episodes=1)
    assert (single.low, single.high) == (-math.inf, math.inf)


def test_moments_are_those_of_the_returns():
    model = Lottery(chance=0.2, length=3, prize=1e6)
    returns = po.record(model, stake, episodes=5000, seed=3).groupby("episode").reward.sum()
    estimate = po.evaluate(model, stake, episodes=5000, seed=3)
    assert estimate.mean == pytest.approx(returns.mean(), rel=1e-12)
    assert estimate.standard_error == pytest.approx(returns.sem(), rel=1e-9)


def test_the_recorded_seed_repeats_the_run():
    first = po.evaluate(Lottery(), "random", episodes=100)
    assert figures(po.evaluate(Lottery(), "random", episodes=100, seed=first.seed)) == figures(first)
    assert po.evaluate(Lottery(), "random", episodes=100, seed=first.seed + 1).mean != first.mean


def test_a_policy_that_draws_meets_the_same_luck():
    model = Lottery(prize=1000.0, length=5)
    steady, erratic = (po.evaluate(model, policy, episodes=100, seed=4) for policy in (stake, "random"))
    assert 0 < steady.mean - erratic.mean < 5 < steady.standard_error


def test_memory_does_not_grow_with_episodes():
    task = prepare(Lottery())
    po.evaluate(task, stake, episodes=10)
    tracemalloc.start()
    po.evaluate(task, stake, episodes=5e6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_a_discounted_episode_that_never_ends_stops():
    estimate = po.evaluate(chain([[1]], [1.0], discount=0.99), {0: 0}, episodes=3)
    assert estimate.low <= 100 <= estimate.high < estimate.low + 1e-6 and estimate.truncated == 0
    assert po.evaluate(chain([[1]], [2.0], discount=0.0), "random", episodes=3).mean == 2


@dataclass
class Rent(po.Model):
    """A rent that compounds."""

    growth: float

    actions, discount = (0,), 0.9

    def start(self, rng):
        return 1.0

    def step(self, rent, action, rng):
        return rent * self.growth, rent, False


@pytest.mark.parametrize("growth", [0.5, 1.0, 1.01, 1.05, 1.1, 1.105])
@pytest.mark.parametrize("limits", [{}, {"horizon": 300}, {"time_limit": 5000}], ids=str)
def test_a_discounted_episode_goes_on_while_its_rewards_grow(growth, limits):
    ratio = 0.9 * growth
    value = (1 - ratio ** limits.get("horizon", 5000 if limits else math.inf)) / (1 - ratio)
    estimate = po.evaluate(po.problem(Rent(growth), **limits), lambda rent: 0, episodes=2)
    assert estimate.low - 1e-12 * value <= value <= estimate.high + 1e-12 * value
    assert estimate.high - estimate.low < 1e-5 * value and estimate.truncated == 0


def test_a_log_has_the_steps_that_were_scored():
    log, estimate = po.record(Rent(1.05), "random", episodes=1), po.evaluate(Rent(1.05), "random", episodes=1)
    assert len(log) == estimate.steps and log.reward @ 0.9**log.step == pytest.approx(
        estimate.mean, rel=1e-12
    )


@pytest.mark.parametrize("growth", [1 / 0.9, 1.5])
def test_rewards_that_outgrow_the_discount_are_refused(growth):
    with pytest.raises(po.PlayoutError, match="may be infinite"):
        po.evaluate(Rent(growth), "random", episodes=2)


def test_an_undiscounted_episode_that_never_ends_is_an_error(monkeypatch):
    monkeypatch.setattr(scoring, "_ENDLESS_STEPS", 20_000)
    with pytest.raises(po.PlayoutError, match=r"(?s)not ended after 20,000 steps.*time_limit.*discount"):
        po.evaluate(chain([[0, 1], [1, 0]], [1.0, 1.0]), "random")


def test_only_a_certain_problem_gets_an_interval_of_no_width():
    certain = po.evaluate("cliff-walking", po.solve("cliff-walking").policy, episodes=10)
    assert certain.low == certain.high == -13
    unlucky = po.evaluate(Lottery(chance=1e-6), stake, episodes=1000, seed=1)
    assert unlucky.mean == 0 and unlucky.low < 1e-6 < unlucky.high and "return_range" in repr(unlucky)


def test_games_alternate_sides():
    best = po.solve(Race()).policy
    assert po.evaluate(Race(), best, episodes=10).mean == 1
    assert po.evaluate(Race(), best, opponent=best, episodes=10).mean == 0
    assert po.evaluate(Race(), best, opponent=best, side=1, episodes=10).mean == -1
    for side in None, 0, 1:
        exact = po.evaluate(Race(), "random", opponent=best, side=side, exact=True).mean
        sampled = po.evaluate(Race(), "random", opponent=best, side=side, seed=2, confidence=0.999)
        assert sampled.low <= exact <= sampled.high < sampled.low + 0.02


def test_two_random_players_draw_apart():
    exact = po.evaluate(Race(), "random", opponent="random", side=0, exact=True).mean
    sampled = po.evaluate(Race(), "random", opponent="random", side=0, seed=1, confidence=0.999)
    assert sampled.low < exact < sampled.high


def test_a_real_environment():
    estimate = po.evaluate(Coins, lambda tossed: 1, episodes=300, seed=1)
    assert estimate.low < 7 < estimate.high and estimate.steps == 3000


def test_a_rule_with_new_parameters_compiles_nothing():
    from playout.compiler import build

    po.evaluate(Lottery(), functools.partial(stake, amount=9), episodes=2)
    before = len(build._built)
    for amount in range(5):
        estimate = po.evaluate(Lottery(chance=0.0), functools.partial(stake, amount=amount), episodes=2)
        assert estimate.mean == pytest.approx(-0.001 * (amount - 20) ** 2)
    assert len(build._built) == before


def test_the_result_prints_and_exports():
    estimate = po.evaluate(Lottery(), stake, episodes=1000, seed=5)
    assert "95% interval" in repr(estimate) and "stake on Lottery" in estimate._repr_html_()
    assert json.loads(json.dumps(estimate.to_dict()))["options"]["seed"] == 5
    assert estimate.to_frame()["mean"].tolist() == [float(estimate)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 0}, "episodes must be"),
        ({"seed": 2**63}, r"seed must be below 2\*\*63"),
        ({"confidence": 95}, "confidence must be"),
        ({"return_range": 3}, "must be a pair"),
        ({"return_range": (1, 0)}, "must be a pair"),
        ({"return_range": (0, 0.5)}, "return of 1 was seen"),
        ({"opponent": "random"}, "for games"),
        ({"side": 0}, "needs an opponent"),
        ({"start": "nowhere"}, "not a state"),
        ({"executor": 4}, "executor must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.evaluate(Lottery(), stake, **{"episodes": 100, "seed": 1} | options)


def test_a_fault_in_one_thread_stops_the_others():
    with pytest.raises(po.PlayoutError, match="no action for state 1"):
        po.evaluate(Lottery(length=2), {0: 1}, episodes=1e12)


def test_an_average_that_never_settles_says_so():
    climbing = chain(np.eye(3000, k=1) + np.diag(np.arange(3000) == 2999), np.arange(3000.0), average=True)
    estimate = po.evaluate(climbing, "random", steps=20_000, seed=1)
    assert estimate.high == math.inf and "still changing" in repr(estimate)
    assert po.evaluate(climbing, "random", seed=1).mean == 2999
