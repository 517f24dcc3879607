"""At discount 1, q is the problem's own, and the policy still finishes."""

import numpy as np
import pytest

import playout as po
from playout.tabular.ties import leave_cycles

TD = po.QLearning(), po.QLearning(n=3), po.QLearning(double=True), po.Sarsa()


def hallway(length, can_turn_back):
    """Leave at once for 1, or walk to the far door for 1.01."""
    cells = np.arange(length + 1)
    successors = np.stack([cells - 1 if can_turn_back else cells + 1, cells + 1], axis=1).clip(0, length)
    successors[0, 0] = successors[length] = length
    rewards = 1.01 * (successors == length)
    rewards[0, 0], rewards[length] = 1, 0
    return po.Table(np.eye(length + 1)[successors], rewards, start=0, terminal=[length])


def raffle(cells, fee=0.0):
    """Pace a ring for free, or draw in its last cell: the prize is 10 one time in five, and each draw costs `fee`."""
    won, end = cells, cells + 1
    transitions, rewards = np.zeros((cells + 2, 3, cells + 2)), np.zeros((cells + 2, 3))
    for cell, move in np.ndindex(cells, 3):
        transitions[cell, move, (cell + move - 1) % cells] = 1
    transitions[cells - 1, 1, [cells - 1, won, end]] = 0, 0.2, 0.8
    transitions[won:, :, end] = 1
    rewards[cells - 1, 1], rewards[won] = -fee, 10
    return po.Table(transitions, rewards, start=cells // 2, terminal=[end])


@pytest.mark.parametrize("method", [*TD, po.MonteCarlo()], ids=str)
def test_a_little_more_much_later_is_taken(method):
    run = po.learn(hallway(150, can_turn_back=False), method, steps=1_000_000, seed=0)
    assert run.policy(0) == 1 and run.q[0, 1] == pytest.approx(1.01, abs=1e-3)


@pytest.mark.parametrize("method", TD, ids=str)
def test_so_it_is_where_the_way_has_circles(method):
    run = po.learn(hallway(30, can_turn_back=True), method, steps=2_000_000, seed=0)
    assert run.score.mean == pytest.approx(1.01) and run.q[0, 1] == pytest.approx(1.01, abs=1e-3)


@pytest.mark.parametrize("method", TD, ids=str)
def test_a_lucky_draw_does_not_live_on_in_a_circle(method):
    problem = raffle(20)
    for seed in range(5):
        run = po.learn(problem, method, steps=4_000_000, seed=seed)
        assert po.predict(problem, run.policy).value == pytest.approx(2)
        assert run.q[10, run.policy(10)] == pytest.approx(2, abs=0.25)


def test_the_policy_circles_where_that_is_best():
    problem = raffle(5, fee=3)
    for seed in range(5):
        run = po.learn(problem, steps=1_000_000, seed=seed)
        assert run.policy(4) != 1 and run.q[2, run.policy(2)] == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1"])
@pytest.mark.parametrize("method", [po.QLearning(), po.Sarsa()], ids=str)
def test_the_lakes_have_their_own_values(name, method):
    free = po.problem(name, time_limit=None)
    best, run = po.solve(free).value, po.learn(name, method, steps=4_000_000, seed=0)
    assert run.q[0, run.policy(0)] == pytest.approx(best, abs=0.025)
    assert po.predict(free, run.policy).value == pytest.approx(best, abs=0.025)


def test_a_certain_circle_is_left_by_its_best_way_out():
    # States 0 and 1 lead to each other by action 0. State 2 stays put, and rightly: its way out is a loss.
    q, successors = np.array([[5, 1.0], [5, 4], [0, -1]]), np.array([[2, -1], [1, -1], [3, -1]])
    assert leave_cycles(np.zeros(3, int), q, successors).tolist() == [0, 1, 0]
