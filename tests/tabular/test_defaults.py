"""What the methods do when they are told nothing, against exact values."""

import numpy as np
import pytest

import playout as po
from tests.mcts.problems import random_table


def gap(problem, method, steps):
    """The mean distance from the optimum over three seeds, as a share of the random policy's."""
    best, worst = po.solve(problem).value, po.predict(problem, "random").value
    runs = [po.learn(problem, method, steps=steps, seed=seed) for seed in range(3)]
    return np.mean([best - po.predict(problem, run.policy).value for run in runs]) / (best - worst)


def test_exploring_starts_are_frequent_where_episodes_never_end():
    problem = random_table(0, states=100, actions=5, discount=0.9)
    assert gap(problem, po.MonteCarlo(exploring_starts=True), 1e6) < 0.03


def test_a_seldom_tried_action_keeps_up_with_the_level():
    """In a single state, the differences in q are those in the rewards, however the policy's value has risen."""
    rewards = np.arange(20)
    run = po.learn(po.Table(np.ones((1, 20, 1)), [rewards], discount=0.9), po.MonteCarlo(), steps=1e6, seed=0)
    q = np.asarray(run.q)[0]
    assert np.abs(q - q[-1] - (rewards - rewards[-1])).mean() < 1.5


@pytest.mark.parametrize(
    ("options", "budget", "lengths"),
    [
        ({}, {"steps": 1e4}, {51, 1000}),
        ({}, {"episodes": 9}, {1000}),
        ({"step_size": 0.1}, {"steps": 1e4}, {1000}),
    ],
)
def test_most_discounted_episodes_are_short_unless_the_user_counts_them(options, budget, lengths):
    run = po.learn(random_table(0, discount=0.9), po.QLearning(**options), seed=0, **budget)
    assert set(run.curve["length"]) == lengths


def test_episodes_stay_long_once_one_has_ended():
    problem = po.problem("windy-gridworld", discount=0.9)
    lengths = po.learn(problem, po.QLearning(epsilon=1), steps=1e5, seed=0).curve["length"]
    first = np.flatnonzero(~lengths.isin([51, 1000]))[0]
    assert (lengths[:first] == 51).any() and not (lengths[first:] == 51).any()


def test_episodes_stay_long_until_one_earns_something():
    problem = po.Table(np.full((2, 1, 2), 0.5), [[0.0], [0.0]], discount=0.9)
    assert set(po.learn(problem, po.QLearning(), steps=1e4, seed=0).curve["length"]) == {1000}


def slow_queue(stop=0.0, **objective):
    """A queue of up to 30, which mixes slowly. Faster service costs more, and each step may be the last."""
    transitions, rewards = np.zeros((32, 3, 32)), np.zeros((32, 3))
    for waiting, speed in np.ndindex(31, 3):
        up, down = 0.45 * (0.8 - speed / 4), 0.55 * (0.2 + speed / 4)
        for after, chance in (
            (min(waiting + 1, 30), up),
            (max(waiting - 1, 0), down),
            (waiting, 1 - up - down),
        ):
            transitions[waiting, speed, after] += chance * (1 - stop)
        transitions[waiting, speed, 31], rewards[waiting, speed] = stop, -waiting / 10 - speed**2
    return po.Table(transitions, rewards, start=0, terminal=[31], **objective)


def test_q_learning_reaches_its_values_where_endings_are_rare():
    queue = slow_queue(stop=0.003)
    run = po.learn(queue, steps=5_000_000, seed=0)
    assert run.q[0, run.policy(0)] == pytest.approx(po.solve(queue).value, rel=0.1)


def test_new_starts_do_not_bias_the_gain_of_a_slow_chain():
    queue = slow_queue(average=True)
    found = [po.predict(queue, "random", po.TD(), steps=500_000, seed=seed).value for seed in range(4)]
    assert np.mean(found) == pytest.approx(po.predict(queue, "random").value, rel=0.03)


class Compounding(po.Model):
    actions = ("keep",)

    def __init__(self, growth):
        self.growth, self.discount = growth, 0.9

    def start(self, rng):
        return 0

    def step(self, year, action, rng):
        return year + 1, self.growth**year, False


def test_an_episode_goes_on_while_its_rewards_outgrow_the_discount():
    found = po.predict(Compounding(1.104), "random", po.MonteCarlo(), episodes=3, seed=0)
    assert found.value == pytest.approx(1 / (1 - 0.9 * 1.104), rel=1e-4)
    with pytest.raises(po.PlayoutError, match="rewards grow"):
        po.predict(Compounding(1.12), "random", po.MonteCarlo(), episodes=3, seed=0)
