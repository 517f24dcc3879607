"""The iterates of the textbook methods, against the same methods in dense NumPy."""

import numpy as np
import pytest

import playout as po


def random_table(seed=0):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(12, 0.2), (12, 3)), rng.normal(size=(12, 3))


def actions(iterate):
    return np.array([iterate.policy(state) for state in range(12)])


@pytest.mark.parametrize("sign", [1, -1])
def test_value_iteration(sign):
    moves, rewards = random_table()
    table = po.Table(moves, sign * rewards, discount=0.8, minimize=sign < 0)
    best = po.solve(table, "value-iteration", keep_iterates=True)
    values = np.zeros(12)
    for iterate in best.iterates:
        np.testing.assert_allclose(iterate.values, sign * values, atol=1e-12)
        q = rewards + 0.8 * moves @ values
        assert np.array_equal(actions(iterate), q.argmax(1))
        values = q.max(1)
    np.testing.assert_allclose(best.iterates[-1].values, best.values, atol=2e-6)
    assert best.iterations == len(best.iterates)


def test_policy_iteration():
    moves, rewards = random_table()
    best = po.solve(po.Table(moves, rewards, discount=0.95), "policy-iteration", keep_iterates=True)
    policy, states = rewards.argmax(1), np.arange(12)
    for iterate in best.iterates:
        assert np.array_equal(actions(iterate), policy)
        values = np.linalg.solve(np.eye(12) - 0.95 * moves[states, policy], rewards[states, policy])
        np.testing.assert_allclose(iterate.values, values, atol=1e-9)
        policy = (rewards + 0.95 * moves @ values).argmax(1)
    assert len(best.iterates) > 1 and np.array_equal(policy, actions(best))


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration"])
@pytest.mark.parametrize("problem", ["FrozenLake-v1", po.Table(*random_table(), average=True)], ids=str)
def test_the_last_iterate_is_the_solution(problem, method):
    best = po.solve(problem, method, keep_iterates=True)
    np.testing.assert_allclose(best.iterates[-1].values, best.values, atol=1e-4)
    assert po.solve(problem, method).iterates is None


def test_they_are_drawn_in_a_row():
    iterates = po.solve(po.zoo.Gridworld(9), "value-iteration", keep_iterates=True).iterates
    titles = [ax.get_title("left") for ax in po.plot(iterates).axes]
    assert titles == [f"{kind}, k = {k}" for kind in ("Value", "Policy") for k in (0, 1, 2, 3, 8)]
    assert po.plot(iterates[:3], "value").axes[2].get_subplotspec().get_geometry() == (1, 3, 2, 2)


def test_only_the_textbook_methods_have_them():
    with pytest.raises(po.PlayoutError, match="needs method="):
        po.solve(po.Table(*random_table(), discount=0.9), keep_iterates=True)
    with pytest.raises(po.PlayoutError, match="backward induction"):
        po.solve(po.Table(*random_table(), horizon=3), "value-iteration", keep_iterates=True)
