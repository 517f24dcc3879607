"""Default exploration finds a far reward behind a near one, whatever the objective and the rewards' scale."""

import numpy as np
import pytest

import playout as po


def ladder(rungs=16, scale=1.0, offset=0.0, **objective):
    """Climbing succeeds half of the time and sometimes slips. Resting at the foot pays a little, and the top a lot."""
    transitions, rewards = np.zeros((rungs, 2, rungs)), np.zeros((rungs, 2))
    for rung in range(rungs):
        transitions[rung, 0, max(rung - 2, 0)] = 1
        for move, probability in (1, 0.5), (0, 0.4), (-1, 0.1):
            transitions[rung, 1, np.clip(rung + move, 0, rungs - 1)] += probability
    rewards[0, 0], rewards[-1, 1] = 0.02, 1
    return po.Table(transitions, scale * (rewards + offset), start=0, **objective)


def lock(digits, keys, wrong_ends):
    """Only one sequence of keys opens it. A wrong key goes back to the start, or ends the episode with a trifle."""
    code = np.random.default_rng(1).integers(keys, size=digits)
    successors = np.full((digits + 1, keys), digits if wrong_ends else 0)
    rewards = np.full((digits + 1, keys), 0.01 * wrong_ends)
    successors[np.arange(digits), code], rewards[np.arange(digits), code] = np.arange(1, digits + 1), 0
    successors[digits], rewards[digits], rewards[digits - 1, code[-1]] = digits, 0, 1
    return po.Table(np.eye(digits + 1)[successors], rewards, start=0, terminal=[digits])


def regret(problem, method, steps):
    """The learned policy's distance from the optimum, as a share of the random policy's."""
    policy = po.learn(problem, method, steps=steps, seed=0).policy
    found, random = (po.evaluate(problem, each, exact=True).mean for each in (policy, "random"))
    best = po.solve(problem).value
    return (best - found) / (best - random)


@pytest.mark.parametrize("method", [po.QLearning(), po.QLearning(n=3, double=True), po.Sarsa()], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"discount": 0.99},
        {"discount": 0.98, "scale": 1e-6, "offset": 10},
        {"average": True, "scale": 1e6, "offset": -10},
        {"horizon": 40, "rungs": 10},
    ],
    ids=str,
)
def test_the_top_of_a_slippery_ladder_is_found(method, options):
    assert regret(ladder(**options), method, 4_000_000) < 0.1


@pytest.mark.parametrize("method", [po.QLearning(), po.QLearning(step_size=0.5), po.Sarsa()], ids=str)
@pytest.mark.parametrize("wrong_ends", [False, True])
def test_a_combination_lock_is_opened(method, wrong_ends):
    assert po.learn(lock(25, 4, wrong_ends), method, steps=1_000_000, seed=1).score.mean == 1


def test_monte_carlo_opens_a_lock():
    assert regret(lock(12, 4, wrong_ends=True), po.MonteCarlo(), 3_000_000) == pytest.approx(0, abs=1e-6)


def test_a_given_epsilon_is_all_the_exploration():
    run = po.learn(lock(25, 4, wrong_ends=True), po.QLearning(epsilon=1), steps=100_000, seed=0)
    assert np.isnan(run.q[20, 0])
