"""Each objective and method against brute force on small random tables."""

import numpy as np
import pytest

from playout.dp.solvers.optimise import optimise
from playout.dp.solvers.options import METHODS, SolverOptions
from playout.errors import UnboundedError
from playout.problems.objective import Objective
from tests.dp import oracles

ORACLE = 1e-12  # The oracles round too.
SEEDS = range(120)


def solved(problem, method="auto", tolerance=1e-6, **objective):
    table = problem.transitions()
    best = optimise(table, Objective(**objective), tolerance, SolverOptions(method))
    assert best.error_bound <= tolerance
    return best, table.action[best.choice]


def assert_within(values, truth, best, seed, bounds=1):
    np.testing.assert_allclose(values, truth, 0, bounds * best.error_bound + ORACLE, err_msg=f"seed {seed}")


@pytest.mark.parametrize("method", METHODS)
def test_discounted(method):
    for seed in SEEDS:
        problem, discount = oracles.random_problem(seed, ending=seed % 2 / 4), (0.0, 0.5, 0.95)[seed % 3]
        best, policy = solved(problem, method, (1e-6, 0.1)[seed % 5 == 0], discount=discount)
        truth = np.max([oracles.total(problem, each, discount) for each in problem.policies()], 0)
        assert_within(best.values, truth, best, seed)
        assert_within(best.values, oracles.total(problem, policy, discount), best, seed)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("last_only", [False, True])
def test_undiscounted(method, last_only):
    answered = 0
    for seed in SEEDS:
        problem = oracles.random_problem(seed, last_only=last_only)
        every = np.array([oracles.total(problem, each) for each in problem.policies()])
        try:
            best, policy = solved(problem, method, (1e-6, 0.1)[seed % 5 == 0])
        except UnboundedError:
            assert not (every < np.inf).all(), seed
            continue
        answered += 1
        truth, earned = np.nanmax(every, 0), oracles.total(problem, policy)
        assert_within(best.values, truth, best, seed)
        assert_within(best.values[np.isfinite(truth)], earned[np.isfinite(truth)], best, seed)
    assert answered > len(SEEDS) / 2


@pytest.mark.parametrize("method", METHODS)
def test_average(method):
    for seed in SEEDS:
        problem = oracles.random_problem(seed, ending=seed % 2 / 8)
        best, policy = solved(problem, method, average=True)
        assert_within(
            best.gain, np.max([oracles.gain(problem, each) for each in problem.policies()], 0), best, seed
        )
        assert_within(best.gain, oracles.gain(problem, policy), best, seed)
        matrix, reward = problem.chain(policy)
        np.testing.assert_allclose(best.gain + best.values, reward + matrix @ best.values, atol=1e-5)
        assert problem.start @ best.values == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("game", [False, True])
def test_horizon(game):
    for seed in SEEDS:
        problem, discount, horizon = oracles.random_problem(seed, game=game), (1, 0.9)[seed % 2], 1 + seed % 7
        best, policy = solved(problem, discount=discount, horizon=horizon)
        sign, truth = 1 - 2 * problem.player, np.zeros(len(problem.start))
        for step in reversed(range(horizon)):
            q = problem.reward + discount * sign[:, None] * (problem.moves @ truth)
            truth = sign * q.max(1, where=problem.allowed, initial=-np.inf)
            assert_within(best.values[step], truth, best, seed)
        assert_within(truth, oracles.over_steps(problem, policy, discount), best, seed)


@pytest.mark.parametrize("discount", [0.9, 1.0])
def test_each_player_is_sure_of_the_value_of_a_game(discount):
    for seed in SEEDS:
        problem = oracles.random_problem(seed, (-1, 0, 1), game=True, last_only=discount == 1)
        best, policy = solved(problem, discount=discount)
        for player in 0, 1:
            assert_within(best.values, oracles.guaranteed(problem, policy, player, discount), best, seed)
