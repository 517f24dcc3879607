"""How often 95% intervals hold the true value. `python -m tests.experiments.test_coverage` prints the table."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import playout as po
from playout.experiments.scoring import averages
from playout.loading import as_policy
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


def queue(load, places=400):
    """A queue with one server that starts empty and pays for its length, whose mean is load / (1 - load)."""
    transitions = (load * np.eye(places, k=1) + np.eye(places, k=-1)) / (1 + load)
    return chain(transitions + np.diag(1 - transitions.sum(axis=1)), -np.arange(places), average=True)


def failing(rate):
    """It earns 0 or 2 at random until it fails for good."""
    up = (1 - rate) / 2
    return chain([[up, up, rate], [up, up, rate], [0, 0, 1]], [0, 2, 0], average=True)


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


@pytest.mark.parametrize(
    ("load", "steps"), [(0.8, 4000), (0.9, 4000), (0.9, 40_000), (0.95, 40_000), (0.95, 400_000)]
)
def test_runs_too_short_for_a_queue_give_no_false_interval(load, steps):
    task = prepare(queue(load))
    estimates = [po.evaluate(task, "random", steps=steps, seed=seed) for seed in range(100)]
    assert np.mean([each.low <= -load / (1 - load) <= each.high for each in estimates]) >= 0.88


def test_by_default_a_busy_queue_is_simulated_until_it_settles(monkeypatch):
    monkeypatch.setattr(averages, "DEFAULT_STEPS", 20_000)
    busy, idle = prepare(queue(0.9)), prepare(queue(0.2))
    estimates = [po.evaluate(busy, "random", seed=seed) for seed in range(100)]
    assert np.mean([-12 < each.low <= -9 <= each.high for each in estimates]) >= 0.88
    assert np.median([po.evaluate(idle, "random", seed=seed).steps for seed in range(9)]) < 25_000


def test_a_failure_that_few_runs_met_is_not_averaged_away(monkeypatch):
    monkeypatch.setattr(averages, "DEFAULT_STEPS", 50_000)
    task = prepare(failing(1e-4))  # About 5 of the first 20 runs fail.
    for options in {}, {"steps": 50_000}:
        estimates = [po.evaluate(task, "random", seed=seed, **options) for seed in range(40)]
        assert np.mean([each.low <= 0 <= each.high for each in estimates]) >= 0.85


def test_a_difference_between_slow_policies_is_covered(monkeypatch):
    monkeypatch.setattr(averages, "DEFAULT_STEPS", 10_000)
    rises = np.array([0.9 / 1.9, 0.8 / 1.8])[:, None]
    up, down = (
        np.eye(200)[np.minimum(np.arange(200) + 1, 199)],
        np.eye(200)[np.maximum(np.arange(200) - 1, 0)],
    )
    transitions = rises * up[:, None] + (1 - rises) * down[:, None]
    table = po.Table(transitions, -np.arange(200.0)[:, None] * [1, 1], start=np.eye(200)[0], average=True)
    entries = {"slow": np.zeros(200, int), "fast": np.ones(200, int)}
    gaps = [po.compare(table, entries, seed=seed, max_states=0).row("slow").difference for seed in range(40)]
    assert np.mean([gap.low <= -5 <= gap.high for gap in gaps]) >= 0.85
    assert np.median([gap.high - gap.low for gap in gaps]) < 4


@dataclass
class Claim(po.Model):
    """A loss that compounds at this `rate` over an exponential time, or with no rate is that time itself."""

    rate: float
    chance: float = 1.0

    actions = (0, 1)

    def start(self, rng):
        return 0

    def step(self, state, is_insured, rng):
        time = rng.exponential() * rng.bernoulli(self.chance)
        return 0, -9.0 if is_insured else -math.exp(self.rate * time) if self.rate else -time, True


def test_a_power_law_has_no_bound_on_its_side():
    task = prepare(Claim(0.9))
    estimates = [po.evaluate(task, {0: 0}, episodes=20_000, seed=seed) for seed in range(60)]
    assert np.mean([each.low <= -10 <= each.high < 0 for each in estimates]) >= 0.88
    comparisons = [po.compare(task, {"bare": {0: 0}, "insured": {0: 1}}, seed=seed) for seed in range(10)]
    assert sum(bool(comparison.tied) for comparison in comparisons) >= 8


@pytest.mark.parametrize("claim", [Claim(0.2), Claim(0.0), Claim(0.0, chance=0.015)], ids=repr)
def test_lighter_tails_keep_a_finite_interval(claim):
    task = prepare(claim)
    assert (
        sum(po.evaluate(task, {0: 0}, episodes=20_000, seed=seed).low == -np.inf for seed in range(60)) <= 3
    )


def test_intervals_are_no_wider_than_they_need_be():
    _, width = coverage("ten coins, 3,000 episodes", 20)
    assert width == pytest.approx(2 * 1.96 * np.sqrt(2.5 / 3000), rel=0.02)


if __name__ == "__main__":
    for name in SCENARIOS:
        print(f"| {name} | {coverage(name, 2000)[0]:.1%} |")
