"""The shortcuts in sweeps, against dense algebra."""

import numpy as np
import pytest

from playout.dp.solvers.bellman import Bellman
from playout.dp.solvers.extrapolation import Extrapolation
from playout.dp.solvers.gauss_seidel import GaussSeidel
from playout.problems.tables.table import Table
from tests.dp.tables import garnet


@pytest.mark.parametrize("branches", [3, 20])
@pytest.mark.parametrize("ending", [0.0, 0.3])
def test_action_elimination_never_misses_the_best(branches, ending):
    moves, rewards, rng = *garnet(60, 6, branches)[:2], np.random.default_rng(0)
    table, stays = Table(moves, rewards).transitions, 1 - ending * rng.random(360)
    table = table._replace(
        ending=1 - stays,
        probability=table.probability * np.repeat(stays, np.diff(table.first_successor)),
        player=rng.integers(2, size=60, dtype=np.int8),
    )
    bellman, sign, values, out = Bellman(table, 0.9), 1 - 2 * table.player, np.zeros(60), np.empty(60)
    for _ in range(200):
        values += rng.normal() + rng.normal(size=60) * 10 ** rng.uniform(-4, 0)
        bellman.optimality_backup(values, out)
        q = rewards + 0.9 * sign[:, None] * (stays * (moves @ values)).reshape(60, 6)
        np.testing.assert_allclose(sign * out, q.max(1), 0, 1e-12)
        assert np.array_equal(bellman.choice % 6, q.argmax(1))


def extrapolated_values(moves, reward, sweeps):
    values = np.zeros(len(reward))
    extrapolation = Extrapolation(len(reward))
    for _ in range(sweeps):
        previous = values
        values = reward + moves @ previous
        extrapolation.after_sweep(values, np.abs(values - previous).max())
    return values


def test_extrapolation_settles_a_slow_chain_in_few_sweeps():
    moves, reward, _ = garnet(500, 1, 10)
    moves = 0.9999 * moves.toarray()
    truth = np.linalg.solve(np.eye(500) - moves, reward.ravel())
    np.testing.assert_allclose(extrapolated_values(moves, reward.ravel(), 100), truth, 0, 1e-3)


def test_values_that_drift_for_ever_are_not_extrapolated():
    reward = np.array([0.1, 0.7, -0.3])
    np.testing.assert_allclose(extrapolated_values(np.eye(3), reward, 160), 160 * reward)


def test_a_pair_dropped_by_a_gauss_seidel_sweep_is_not_eliminated():
    moves, rewards, _ = garnet(60, 2, 1)
    bellman, out = Bellman(Table(moves, rewards).transitions, 0.9), np.empty(60)
    bellman.optimality_backup(np.zeros(60), out)
    GaussSeidel(bellman).improve_policy(100 * np.random.default_rng(0).random(60), 0.0)
    assert (bellman.choice % 2 != rewards.argmax(1)).any()
    bellman.optimality_backup(np.zeros(60), out)
    np.testing.assert_allclose(out, rewards.max(1))
