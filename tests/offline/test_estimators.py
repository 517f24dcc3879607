import math

import numpy as np
import pandas as pd
import pytest

import playout as po
from tests.offline.worlds import random_world

# The ratios are 2, 1.5 | 0.5 | 1, 0.5, 4. So the weights are 2, 3 | 0.5 | 1, 0.5, 2.
HAND = pd.DataFrame(
    {
        "episode": list("aabccc"),
        "step": [0, 1, 0, 0, 1, 2],
        "reward": [1, 2, 4, 0, 2, 8],
        "probability": [0.5, 0.5, 0.5, 0.5, 0.5, 0.25],
        "new": [1, 0.75, 0.25, 0.5, 0.25, 1],
    }
)


def test_hand_worked_estimates():
    result = po.evaluate_log(HAND, target="new", discount=0.5)  # The returns are 2, 4 and 3.
    assert result.estimates == pytest.approx(
        {
            "ordinary": (3 * 2 + 0.5 * 4 + 2 * 3) / 3,
            "weighted": (3 * 2 + 0.5 * 4 + 2 * 3) / 5.5,
            "per-decision": (2 + 3 + 2 + 0.5 + 4) / 3,
            "weighted-per-decision": (2 + 2) / 3.5 + 0.5 * (6 + 1) / 4 + 0.25 * 16 / 5.5,
        }
    )
    found = result.diagnostics
    assert (result.logged, found.largest_weight) == (3, 3)
    assert found.effective_sample_size == pytest.approx(5.5**2 / 13.25)
    assert result.low <= result.mean <= result.high


def test_hand_worked_models():
    # The halves are rows 0, 3, 5 and rows 1, 2, 4. The first gives q = (1, 4), and the second (4, 0).
    log = {
        "state": [0] * 6,
        "action": [0, 0, 0, 0, 1, 1],
        "reward": [0, 3, 5, 2, 0, 4],
        "probability": [0.5] * 6,
    }
    estimates = po.evaluate_log(log, {0: {0: 0.75, 1: 0.25}}).estimates
    assert estimates["fitted-q"] == pytest.approx(0.75 * 2.5 + 0.25 * 2)
    first = 3 * 3 + 1.5 * (0 - 4) + 1.5 * (2 - 4) + 0.5 * (4 - 0)
    second = 3 * 1.75 + 1.5 * (3 - 1) + 1.5 * (5 - 1) + 0.5 * (0 - 4)
    assert estimates["doubly-robust"] == pytest.approx((first + second) / 6)


@pytest.mark.parametrize("options", [{"horizon": 4}, {"horizon": 100, "ending": 0.4, "discount": 0.8}])
def test_every_estimate_nears_the_exact_value(options):
    world = random_world("", **options)
    policy = world.toward_best(0.4)
    result = po.evaluate_log(world.log(40_000, np.random.default_rng(0)), policy, **world.options)
    value, gain = world.value(policy), world.value(policy) - world.value(world.behavior)
    assert len(result.estimates) == 6 and result.verdict == "better"
    assert [result.mean, *result.estimates.values()] == pytest.approx([value] * 7, abs=gain / 6)


def test_the_logging_policy_is_judged_equal_to_itself():
    result = po.evaluate_log(HAND, target="probability")
    assert result.mean == pytest.approx(17 / 3) and result.difference.mean == pytest.approx(0, abs=1e-12)
    assert result.verdict == "cannot tell"


@pytest.mark.parametrize("new", [1.0, 0.001, 0.0])
def test_thousand_step_episodes_give_finite_answers(new):
    log = pd.DataFrame(
        {"episode": np.arange(6000) // 2000, "state": 0, "action": 0, "probability": 0.1, "new": new}
    )
    result = po.evaluate_log(log.assign(reward=log.episode), target="new")
    figures = result.mean, result.low, result.high, result.difference.low, *result.estimates.values()
    assert all(map(math.isfinite, figures))
    assert (
        result.estimates["weighted"]
        == result.estimates["weighted-per-decision"]
        == pytest.approx(2000 * (new > 0))
    )


def test_the_order_of_the_rows_does_not_matter():
    world = random_world("", 100, ending=0.05)
    log, policy = pd.DataFrame(world.log(200, np.random.default_rng(0))), world.toward_best(0.1)
    times = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(log.step, "h")
    expected = po.evaluate_log(log, policy)
    for other in log, log.drop(columns="step").assign(Time=times, episode=log.episode.map("{:03}".format)):
        result = po.evaluate_log(other.sample(frac=1, random_state=0), policy)
        assert (result.estimates, result.low, result.high) == (
            expected.estimates,
            expected.low,
            expected.high,
        )
