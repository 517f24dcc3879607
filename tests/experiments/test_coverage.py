"""How often 95% intervals hold the true value. `python -m tests.experiments.test_coverage` prints the table."""

import numpy as np
import pytest

import playout as po
from playout.policies.forms import as_policy
from playout.problems.load import prepare
from tests.experiments.models import Lottery, chain, stake


def sticky(leave):
    return chain([[1 - leave, leave], [leave, 1 - leave]], [0, 1], average=True)


def noisy(*rewards):
    """A first state that leads for good to one of the pairs of states, in which the reward is drawn anew."""
    pairs = np.kron(np.eye(len(rewards) // 2), np.full((2, 2), 0.5))
    return np.pad(pairs, ((1, 0), (1, 0))), [0, *rewards]


def two_classes(share):
    transitions, rewards = noisy(-1, 1, 9, 11)
    transitions[0, [1, 3]] = 1 - share, share
    return chain(transitions, rewards, average=True)


def slow_start(leave):
    transitions, rewards = noisy(9, 11)
    transitions[0, :2] = 1 - leave, leave
    return chain(transitions, rewards, average=True)


SCENARIOS = {
    "ten coins, 10 episodes": (Lottery(length=10), 5, {"episodes": 10}),
    "ten coins, 3,000 episodes": (Lottery(length=10), 5, {"episodes": 3000}),
    "a prize in 1 of 30, 100 episodes": (Lottery(chance=1 / 30), 1 / 30, {"episodes": 100}),
    "a loss in 1 of 1,000, 500 episodes, `return_range`": (
        Lottery(chance=0.001, prize=-1000.0),
        -1,
        {"episodes": 500, "return_range": (-1000, 0)},
    ),
    "average, rewards that persist for 200 steps": (sticky(0.005), 0.5, {"steps": 50_000}),
    "average, a start that lasts 200 steps": (slow_start(0.005), 10, {"steps": 50_000}),
    "average, two recurrent classes, 80:20": (two_classes(0.2), 2, {"steps": 10_000}),
    "average, a cycle of 7": (
        chain(np.roll(np.eye(7), 1, 1), np.arange(7), average=True),
        3,
        {"steps": 4000},
    ),
}


def coverage(name, trials):
    problem, truth, options = SCENARIOS[name]
    task = prepare(problem)
    policy = as_policy(stake if isinstance(problem, Lottery) else "random", task)
    estimates = [po.evaluate(task, policy, seed=seed, **options) for seed in range(trials)]
    widths = [estimate.high - estimate.low for estimate in estimates]
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates]), np.median(widths)


@pytest.mark.parametrize("name", SCENARIOS)
def test_intervals_cover(name):
    covered, width = coverage(name, 300)
    assert covered >= 0.92 and width < np.inf


def test_intervals_are_no_wider_than_they_need_be():
    _, width = coverage("ten coins, 3,000 episodes", 20)
    assert width == pytest.approx(2 * 1.96 * np.sqrt(2.5 / 3000), rel=0.02)


if __name__ == "__main__":
    for name in SCENARIOS:
        print(f"| {name} | {coverage(name, 2000)[0]:.1%} |")
