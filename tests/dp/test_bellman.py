"""The shortcuts in sweeps, against dense algebra."""

import numpy as np
import pytest

from benchmarks._tables import garnet
from playout.dp.solvers.bellman import Bellman
from playout.dp.solvers.extrapolation import Trail
from playout.dp.solvers.gauss_seidel import GaussSeidel
from playout.problems.tables.table import Table


@pytest.mark.parametrize("branches", [3, 20])
@pytest.mark.parametrize("ending", [0.0, 0.3])
def test_passing_over_pairs_never_misses_the_best(branches, ending):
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
        bellman.improve(values, out)
        q = rewards + 0.9 * sign[:, None] * (stays * (moves @ values)).reshape(60, 6)
        np.testing.assert_allclose(sign * out, q.max(1), 0, 1e-12)
        assert np.array_equal(bellman.choice % 6, q.argmax(1))


def sweep_of(moves, reward):
    def sweep(values, out):
        out[:] = reward + moves @ values
        return np.abs(out - values).max()

    return sweep


def test_leaps_settle_a_slow_chain_in_few_sweeps():
    moves, reward, _ = garnet(500, 1, 10)
    moves, reward, values = 0.9999 * moves.toarray(), reward.ravel(), np.zeros(500)
    Trail(500, closed=False).follow(sweep_of(moves, reward), values, 1e-7, cycles=12)
    np.testing.assert_allclose(values, np.linalg.solve(np.eye(500) - moves, reward), 0, 1e-3)


def test_values_that_drift_for_ever_are_not_extrapolated():
    values = np.zeros(3)
    Trail(3, closed=False).follow(sweep_of(np.eye(3), np.array([0.1, 0.7, -0.3])), values, 1e-7, cycles=20)
    assert np.abs(values).max() < 200


def test_a_pair_dropped_by_a_sweep_in_place_is_still_a_rival():
    moves, rewards, _ = garnet(60, 2, 1)
    bellman, out = Bellman(Table(moves, rewards).transitions, 0.9), np.empty(60)
    bellman.improve(np.zeros(60), out)
    GaussSeidel(bellman).improve(100 * np.random.default_rng(0).random(60), 0.0)
    assert (bellman.choice % 2 != rewards.argmax(1)).any()
    bellman.improve(np.zeros(60), out)
    np.testing.assert_allclose(out, rewards.max(1))
