"""Figures from Sutton and Barto's examples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import playout as po


@pytest.fixture(scope="module")
def blackjack():
    return po.prepare("blackjack")


@pytest.fixture(scope="module")
def stick_on_20(blackjack):
    return {hand: int(hand.total < 20) for hand in po.tabulate(blackjack).states}


def test_5_1_blackjack_prediction(blackjack, stick_on_20):
    found = po.predict(blackjack, stick_on_20, po.MonteCarlo(), episodes=2_000_000, seed=0)
    assert abs(found.value + 0.35011115) < 3 * found.standard_error < 0.002


def test_5_3_blackjack_with_exploring_starts(blackjack):
    run = po.learn(blackjack, po.MonteCarlo(exploring_starts=True), episodes=5_000_000, seed=0)
    assert po.evaluate(blackjack, run.policy, exact=True).mean == pytest.approx(-0.04311311, abs=5e-4)


def test_5_4_weighted_sampling_errs_less_at_first(blackjack, stick_on_20):
    errors = {}
    for sampling in "ordinary", "weighted":
        method, given = po.MonteCarlo(behavior="random", sampling=sampling), {"start": (13, 2, 1)}
        long = po.predict(blackjack, stick_on_20, method, episodes=500_000, seed=0, **given)
        assert abs(long.value + 0.27720419) < 3 * long.standard_error < 0.02
        short = [
            po.predict(blackjack, stick_on_20, method, episodes=3, seed=seed, **given) for seed in range(300)
        ]
        errors[sampling] = np.mean((np.nan_to_num([each.value for each in short]) + 0.2772) ** 2)
    assert errors["weighted"] < 0.5 * errors["ordinary"]


def test_5_5_infinite_variance():
    columns = [0] * 3, [0, 0, 1], [0, 1, 1], [0.9, 0.1, 1], [0, 1, 0], [False, True, True]
    table = po.Table.from_outcomes(
        *map(np.array, columns), states=range(2), actions=range(2), start=np.eye(2)[0]
    )
    left, values = {0: 0}, {}
    for sampling in "ordinary", "weighted":
        method = po.MonteCarlo(behavior="random", sampling=sampling)
        values[sampling] = [
            po.predict(table, left, method, episodes=10_000, seed=seed).value for seed in range(9)
        ]
    assert values["weighted"] == [1] * 9
    assert np.median(values["ordinary"]) < 0.9


def rms_error(task, method, truth, episodes, runs):
    errors = []
    for seed in range(runs):
        for found in po.predict(task, "random", method, after=episodes, seed=seed).history.values():
            values = np.nan_to_num(
                [found.values[state] for state in range(1, len(truth) + 1)], nan=method.initial
            )
            errors.append(np.sqrt(np.mean((values - truth) ** 2)))
    return np.mean(errors)


def test_6_2_td_beats_monte_carlo_on_the_random_walk():
    task, truth = po.prepare("random-walk"), np.arange(1, 6) / 6
    assert_allclose(po.predict(task, "random", po.TD(), episodes=200_000, seed=0).values, truth, atol=0.01)
    td = rms_error(task, po.TD(step_size=0.05, initial=0.5), truth, [100], 50)
    monte_carlo = rms_error(
        task, po.MonteCarlo(visits="every", step_size=0.02, initial=0.5), truth, [100], 50
    )
    assert 0.025 < td < 0.045 and 0.06 < monte_carlo < 0.1


def test_7_1_four_steps_beat_one():
    task, truth = po.prepare("random-walk-19"), np.linspace(-0.9, 0.9, 19)
    one = rms_error(task, po.TD(n=1, step_size=0.8, initial=0), truth, range(1, 11), 100)
    four = rms_error(task, po.TD(n=4, step_size=0.4, initial=0), truth, range(1, 11), 100)
    assert (one, four) == pytest.approx((0.35, 0.27), abs=0.02)


def test_6_5_windy_gridworld():
    task = po.prepare("windy-gridworld")
    run = po.learn(task, po.Sarsa(epsilon=0.1, step_size=0.5), steps=8000, seed=0)
    assert 140 < run.episodes < 210
    assert po.learn(task, po.Sarsa(), steps=300_000, seed=0).score.mean == -15


def test_6_6_sarsa_keeps_away_from_the_cliff():
    task, online = po.prepare("CliffWalking-v1"), []
    for kind in po.Sarsa, po.QLearning:
        runs = [
            po.learn(task, kind(epsilon=0.1, step_size=0.5), episodes=500, seed=seed) for seed in range(30)
        ]
        online.append(np.mean([run.curve["return"][200:] for run in runs]))
    assert online == pytest.approx([-26, -50], abs=4)
    assert runs[0].score.mean == -13


def test_6_7_maximization_bias():
    task, left = po.prepare("maximization-bias"), []
    for double in False, True:
        method = po.QLearning(epsilon=0.1, step_size=0.1, double=double)
        runs = (po.learn(task, method, episodes=310, seed=seed) for seed in range(400))
        left.append(np.mean([run.curve["length"].to_numpy()[290:] - 1 for run in runs]))
    assert left == pytest.approx([0.12, 0.07], abs=0.025)
