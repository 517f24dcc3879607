"""`po.tune` finds what exact scores over a full grid, or a closed form, say is best."""

import functools
import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from loky import ProcessPoolExecutor

import playout as po
from playout.compiler import build
from playout.experiments.tuning.space import Space
from tests.cli.running import run
from tests.experiments.test_costs import Ageing, Sticks, mend_when_worn, pair

EXAMPLE = Path(__file__).parents[2] / "examples" / "lost_sales.py"
SHOP = po.problem("lost-sales", max_position=40)


def capped(stock, level, cap=7):
    return min(max(level - stock.on_hand - sum(stock.pipeline), 0), cap)


def exact(problem, rule, **parameters):
    return po.evaluate(problem, functools.partial(rule, **parameters), exact=True).mean


class Offers(po.Model):
    """Take one of three uniform offers. The best thresholds are 5/8 and 1/2, which earn 89/128."""

    actions = (False, True)

    def start(self, rng):
        return 0, rng.random()

    def step(self, state, take, rng):
        seen, offer = state
        done = take or seen == 2
        return (seen + 1, rng.random()), offer if done else 0.0, done, {"seen": 1}


def thresholds(state, least):
    return state[0] == 2 or state[1] > least[state[0]]


@functools.cache
def tuned_shop():
    return po.tune(SHOP, capped, {"level": (5, 35), "cap": (1, 7)}, seed=0)


def test_two_whole_numbers_reach_the_best_of_the_exact_grid():
    grid = itertools.product(range(14, 21), range(4, 8))
    values = {(level, cap): exact(SHOP, capped, level=level, cap=cap) for level, cap in grid}
    tuning = tuned_shop()
    assert tuple(tuning.parameters.values()) == max(values, key=values.get)
    assert {*map(type, tuning.parameters.values())} == {int}
    assert tuning.score.mean == pytest.approx(max(values.values()), abs=4 * tuning.score.standard_error)
    assert po.evaluate(SHOP, tuning.policy, exact=True).mean == max(values.values())
    assert tuning.steps == tuning.history["steps"].sum() == tuning.history["spent"].max() < 20_000_000
    assert not tuning.notes


@pytest.mark.parametrize("given", [np.zeros(2), (np.zeros(2), 1.0)])
def test_an_array_reaches_the_closed_form(given):
    tuning = po.tune(Offers(), thresholds, {"least": given}, seed=1)
    first, second = tuning.parameters["least"]
    after = (1 - second**2) / 2 + second / 2
    assert (1 - first**2) / 2 + first * after == pytest.approx(89 / 128, abs=5e-4)
    assert tuning.score.metrics["seen"].mean == pytest.approx(1 + first + first * second, abs=0.02)


def test_new_numbers_compile_nothing():
    po.tune(Offers(), thresholds, {"least": np.zeros(2)}, steps=20_000, seed=0)
    built = len(build._built)
    po.tune(Offers(), thresholds, {"least": np.ones(2)}, steps=200_000, seed=1)
    assert len(build._built) == built


def by_mode(wear, mode, level):
    return "mend" if mode == "always" or wear >= (level if mode == "worn" else 4) else "run"


@dataclass
class Mender:
    level: int = 4

    def __call__(self, wear):
        return "mend" if wear >= self.level else "run"


@pytest.mark.parametrize(
    ("rule", "given"),
    [
        (mend_when_worn, {"level": (0, 4)}),
        (mend_when_worn, {"level": 0}),
        (Mender(), {"level": {0, 1, 2, 3, 4}}),
        (by_mode, {"level": (0, 4), "mode": {"always", "worn", "late"}}),
    ],
)
def test_each_form_finds_the_least_cost(rule, given):
    costs, _ = pair()
    least = min(exact(costs, mend_when_worn, level=level) for level in range(5))
    tuning = po.tune(costs, rule, given, seed=0)
    assert po.evaluate(costs, tuning.policy, exact=True).mean == pytest.approx(least)


def test_a_rule_that_is_interpreted_is_tuned_too():
    def by_text(wear, level):
        return "mend" if wear >= int(json.dumps(level)) else "run"

    costs, _ = pair()
    with pytest.warns(po.InterpretedWarning):
        tuning = po.tune(costs, by_text, {"level": (0, 4)}, steps=20_000, seed=0)
    assert tuning.parameters["level"] == min(range(5), key=lambda n: exact(costs, mend_when_worn, level=n))


def test_costs_mirror_rewards():
    cost, reward = (po.tune(twin, mend_when_worn, {"level": (0, 4)}, seed=0) for twin in pair(Ageing))
    assert cost.parameters == reward.parameters and cost.score.mean == -reward.score.mean
    assert cost.history["mean"].tolist() == (-reward.history["mean"]).tolist()
    assert cost.score.metrics["wear"].mean == reward.score.metrics["wear"].mean > 0


def test_a_game_is_played_against_the_opponent():
    def leave(state, remainder):
        return 2 if (state[0] - 2) % 3 == remainder else 1

    assert po.tune(Sticks(), leave, {"remainder": (0, 2)}, seed=0).parameters == {"remainder": 1}


def test_the_edge_of_a_range_is_named():
    tuning = po.tune(SHOP, capped, {"level": (5, 12)}, seed=0)
    assert tuning.at_edge == ["level"] and "try beyond 12" in repr(tuning)
    low = po.tune(Offers(), thresholds, {"least": (np.array([0.8, 0.0]), 1.0)}, seed=0)
    assert low.at_edge == ["least[0]"]


def test_settings_that_fail_are_passed_over_unless_all_do():
    costs, _ = pair()
    tuning = po.tune(costs, mend_when_worn, {"level": (0, 9)}, seed=0)
    assert tuning.parameters["level"] <= 4 and "not allowed" in tuning.notes[-1]
    assert set(tuning.history.query("level <= 4")["mean"].isna()) == {False}
    with pytest.raises(po.ModelError, match=r"(?s)Every setting failed.*not allowed"):
        po.tune(costs, mend_when_worn, {"level": (6, 9)}, seed=0)


def test_a_seed_fixes_the_result_on_any_workers(monkeypatch):
    def found(executor=None):
        tuning = po.tune(
            Offers(), thresholds, {"least": np.zeros(2)}, steps=50_000, seed=3, executor=executor
        )
        return tuning.history.to_numpy().tolist(), tuning.score.mean

    here = found()
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(1) as processes:
        assert found(threads) == found(processes) == here
    monkeypatch.setenv("PLAYOUT_THREADS", "1")
    assert found() == here


@pytest.mark.parametrize("budget", [{"steps": 100_000}, {"seconds": 1e-3}])
def test_a_small_budget_is_kept_and_named(budget):
    tuning = po.tune(SHOP, capped, {"level": (5, 35), "cap": (1, 7)}, seed=0, **budget)
    assert tuning.steps < 150_000 and "budget ended" in repr(tuning)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"level": [10, 20]}, "ambiguous"),
        ({"level": (20, 10)}, "lowest, highest"),
        ({"level": (1, 2, 3)}, "cannot be tuned"),
        ({"level": set()}, "cannot be tuned"),
        ({"level": True}, "cannot be tuned"),
        ({"level": (0, np.inf)}, "finite"),
        ({"level": np.zeros(2000)}, "at most 1,000"),
        ({"levle": 3}, "no parameter 'levle'.*level"),
        ({"cap": 3}, "'level' has no value"),
        ({}, "what to tune"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.tune(SHOP, capped, given)


def test_every_vector_is_a_setting_in_range_that_encodes_back():
    space = Space(
        {"a": (1, 5), "b": (-1.0, 2.0), "c": {"x", "y", None}, "d": np.ones((2, 2), int), "e": {1, 9}}
    )
    settings = [space.decode(point) for point in np.random.default_rng(0).normal(0, 5, (300, space.width))]
    values = [space.parameters(setting) for setting in settings]
    assert {value["a"] for value in values} == {1, 2, 3, 4, 5}
    assert (min(value["b"] for value in values), max(value["b"] for value in values)) == (-1, 2)
    assert {value["c"] for value in values} == {"x", "y", None} and values[0]["d"].shape == (2, 2)
    np.testing.assert_allclose([space.decode(space.encode(setting)) for setting in settings], settings)


def test_it_plots_reports_and_pickles(tmp_path):
    tuning = tuned_shop()
    titles = [ax.get_title("left") for ax in po.plot(tuning).axes]
    assert titles == ["Search", "Tuning level", "Tuning cap"]
    assert tuning.score.brief() in po.report(tuning, tmp_path / "page.html").read_text("utf-8")
    assert json.loads(json.dumps(tuning.to_dict()))["parameters"] == tuning.parameters
    state = SHOP.start(po.Random(0))
    assert pickle.loads(pickle.dumps(tuning)).policy(state) == tuning.policy(state)


@pytest.mark.parametrize("text", ["level=20..32", "level=24,28,32", "level=25"])
def test_the_command_line(text):
    ran = run("tune", EXAMPLE, "--policy", f"{EXAMPLE}:base_stock", "-p", text, "--seed", "0", "--json")
    assert ran.json["parameters"] == {"level": 28}
