"""Problems on which plain sweeps drown in rounding, against brute force in exact fractions."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import playout as po


def exact_values(moves, rewards, policy, discount=1.0, average=False):
    """Each state's total, or the gain. The last state ends a total; each row is scaled to sum to exactly 1."""
    size, rows = len(policy), []
    for state, action in enumerate(policy):
        chances = list(map(Fraction, moves[state, action]))
        row = [(state == t) - Fraction(discount) * chances[t] / sum(chances) for t in range(size)]
        rows.append([Fraction(1) if average else row[0], *row[1:], Fraction(rewards[state, action])])
    for i in range(size):
        pivot = next((row for row in rows[i:] if row[i]), None)
        if pivot is None:
            return None
        rows.insert(i, rows.pop(rows.index(pivot, i)))
        rows = [r if r is pivot else [a - r[i] / pivot[i] * b for a, b in zip(r, pivot)] for r in rows]
    values = np.array([row[-1] / row[i] for i, row in enumerate(rows)])
    return values[:1] if average else values


def assert_optimal(moves, rewards, size, digits=1e-12, method="auto", **objective):
    best = po.solve(po.Table(moves, rewards, start=0, **objective), method)
    every = (exact_values(moves, rewards, p, **objective) for p in itertools.product(range(2), repeat=size))
    truth = np.max([values for values in every if values is not None], axis=0)
    earned = exact_values(moves, rewards, [best.policy(state) for state in range(size)], **objective)
    found = [best.value] if objective.get("average") else np.asarray(best.values)[:size]
    assert (
        max(abs(Fraction(a) - b) for exact in (truth, earned) for a, b in zip(found, exact))
        <= best.error_bound
    )
    assert best.error_bound <= max(1e-6, digits * np.abs(found).max())


def rare_moves(rng, size, rate):
    """Some steps are common and the others rare."""
    moves = rng.random((size, 2, size)) * np.where(rng.random((size, 2, size)) < 0.3, 1 / size, rate)
    moves[:, :, -1] = rate * rng.random((size, 2))
    for state in range(size):
        moves[state, :, state] = 0
        moves[state, :, state] = 1 - moves[state].sum(1)
    return moves


@pytest.mark.parametrize("rate", [1e-6, 1e-9])
@pytest.mark.parametrize("seed", range(6))
def test_rare_steps(seed, rate):
    rng = np.random.default_rng(seed)
    moves, rewards = rare_moves(rng, 4, rate), rng.normal(size=(4, 2))
    assert_optimal(moves, rewards * 1e3, 4, average=True)
    assert_optimal(moves, rewards * 1e3, 4, discount=1 - rate)
    moves[-1], rewards[-1] = np.eye(4)[-1], 0
    assert_optimal(moves, rewards, 3)
    assert_optimal(moves, rewards * moves[:, :, -1], 3, method="policy-iteration")


@pytest.mark.parametrize("seed", range(6))
def test_rare_steps_beside_a_loop_that_pays_nothing(seed):
    rng = np.random.default_rng(seed)
    moves, rewards = rare_moves(rng, 5, 1e-9), rng.random((5, 2))
    moves[-1], rewards[-1] = np.eye(5)[-1], 0
    moves[:2, 0], rewards[:2, 0] = np.eye(5)[[1, 0]], 0
    assert_optimal(moves, rewards, 4)


@pytest.mark.parametrize(("spares", "rate"), [(1, 1e-12), (2, 1e-9), (3, 1e-6)])
def test_the_time_to_failure(spares, rate):
    moves, rewards = np.zeros((spares + 1, 2, spares + 1)), np.ones((spares + 1, 2)) - [0, 0.05]
    for broken, (action, repair) in itertools.product(range(spares), enumerate((0.1, 0.5))):
        moves[broken, action, broken + 1] = rate
        moves[broken, action, broken - 1] += repair * (broken > 0)
        moves[broken, action, broken] = 1 - moves[broken, action].sum()
    moves[-1, :, -1], rewards[-1] = 1, 0
    assert_optimal(moves, rewards, spares)


def test_a_game_with_large_stakes():
    class Tug(po.Model):
        actions, discount = (1e6, 3e6), 0.999

        def start(self, rng):
            return 0

        def player(self, state):
            return state

        def step(self, state, stake, rng):
            return 1 - state, stake * (1 - 0.5 * state), False

    best, discount = po.solve(Tug()), Fraction(0.999)
    assert (
        abs(Fraction(best.value) - (3_000_000 - 1_500_000 * discount) / (1 - discount**2)) <= best.error_bound
    )
    assert best.error_bound < 1e-4 and best.policy(0) == best.policy(1) == 3e6


def test_a_long_horizon_keeps_its_decimals():
    best = po.solve(po.Table(np.full((2, 1, 2), 0.5), [[100.25], [300.5]], start=0, horizon=5000))
    assert abs(best.value - (100.25 + 4999 * 200.375)) <= best.error_bound <= 1e-6
    assert best.values.at(4999)[1] == 300.5


def test_tiny_rewards_give_the_same_policy():
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.full(500, 0.004), (500, 3)), rng.random((500, 3))
    plain, tiny = (po.solve(po.Table(moves, rewards * scale, discount=0.99)) for scale in (1, 1e-12))
    assert tiny.value == pytest.approx(plain.value * 1e-12, rel=1e-5, abs=0)
    assert all(tiny.policy(state) == plain.policy(state) for state in range(500))
