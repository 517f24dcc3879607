import math

import numpy as np
import pytest

import playout as po
from tests.offline.coverage_study import scenario
from tests.offline.worlds import random_world, worlds


@pytest.mark.parametrize("world", worlds(), ids=lambda world: world.name)
def test_coverage(world):
    # Of 60 logs, a true 95% misses more than 7 about once in a hundred seeds.
    coverage, _ = scenario(world, 0.5, 300, 60, kinds=("value", "difference"))
    assert coverage.min() >= 53 / 60


def test_a_healthy_log_gives_an_interval_about_as_narrow_as_the_t_interval():
    _, (ours, usual) = scenario(random_world("", 1), 0.5, 5000, 5, kinds=("value", "t interval"))
    assert 0.5 * usual < ours < usual


def test_a_disaster_that_was_never_logged_is_allowed_for_only_if_the_range_says_so():
    new = np.tile([0.9, 0.1], 250)
    log = {"reward": 1.0 * (new > 0.5), "probability": np.full(500, 0.5), "new": new}
    assert po.evaluate_log(log, target="new").verdict == "better, provided that no reward lies outside [0, 1]"
    assert po.evaluate_log(log, target="new", reward_range=(0, 1)).verdict == "better"
    assert po.evaluate_log(log, target="new", return_range=(-1000, 1)).verdict == "cannot tell"
    assert po.evaluate_log(log | {"new": 1 - new}, target="new", reward_range=(0, 1)).verdict == "worse"


def test_rewards_that_are_all_zero_leave_room():
    result = po.evaluate_log({"reward": np.zeros(100), "probability": np.ones(100)}, target="probability")
    assert result.low < 0 < result.high and result.verdict == "cannot tell"


def test_a_policy_that_outlives_every_logged_episode():
    lengths = np.random.default_rng(0).geometric(0.5, 1000)
    stays = np.ones(lengths.sum())
    stays[np.cumsum(lengths) - 1] = 0
    log = {"episode": np.repeat(np.arange(1000), lengths), "reward": stays, "probability": 0.5, "new": stays}
    assert po.evaluate_log(log, target="new", discount=0.95, reward_range=(0, 1)).high >= 20 - 1e-9
    endless = po.evaluate_log(log, target="new", reward_range=(0, 1))
    assert math.isfinite(endless.high) and "no episode runs past" in repr(endless)
    # More steps can only add to these returns, but could undo a gain if some steps cost.
    log["new"] = 0.1 + 0.8 * stays
    assert po.evaluate_log(log, target="new", reward_range=(0, 1)).verdict == "better"
    assert (
        "better, provided that no episode"
        in po.evaluate_log(log, target="new", reward_range=(-0.01, 1)).verdict
    )


def test_more_confidence_widens_the_interval():
    world = random_world("", 3)
    log, policy = world.log(300, np.random.default_rng(0)), world.toward_best(0.3)
    lows = [po.evaluate_log(log, policy, confidence=level).low for level in (0.2, 0.8, 0.95, 0.999)]
    assert lows == sorted(set(lows), reverse=True)


def test_counted_probabilities_do_not_make_the_logging_policy_differ_from_itself():
    world, rng = random_world("", 1, states=1), np.random.default_rng(0)
    logs = (world.log(2000, rng) for _ in range(40))
    verdicts = [po.evaluate_log(log, world.behavior, estimate_probabilities=True).verdict for log in logs]
    assert verdicts.count("cannot tell") >= 37


@pytest.mark.parametrize("share", [0.7, 0.9, 1.0])
@pytest.mark.parametrize("world", worlds()[-4:], ids=lambda world: world.name)
def test_a_policy_that_ends_its_episodes_less_often(world, share):
    coverage, _ = scenario(world, share, 30, 30, kinds=("value",))
    assert coverage.min() >= 29 / 30


@pytest.mark.parametrize("tiny", [1e-60, 1e-320])
def test_one_vast_weight_does_not_break_the_interval(tiny):
    def ends(probability):
        log = {"reward": np.arange(400) // 2 % 2, "new": 1 - np.arange(400) % 2}
        result = po.evaluate_log(log | {"probability": np.r_[probability, np.full(399, 0.5)]}, target="new")
        return result.low, result.high, result.difference.low, result.difference.high

    assert ends(tiny) == pytest.approx(ends(1e-9), abs=1e-5)
