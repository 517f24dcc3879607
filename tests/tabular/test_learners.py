"""Each method under each objective, the defaults, and the problems that are refused."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import playout as po
from playout.util import memory
from tests.tabular.worlds import Script, grid, loopy

CONTROL = po.QLearning(), po.QLearning(n=3, double=True), po.Sarsa(n=2), po.MonteCarlo()
PREDICTION = po.TD(), po.TD(n=3), po.MonteCarlo()


def name(method):
    return method.name + str(getattr(method, "n", ""))


@pytest.mark.parametrize("method", [*CONTROL, po.MonteCarlo(exploring_starts=True)], ids=name)
def test_under_a_horizon_the_policy_depends_on_the_step(method):
    # Action 0 pays 1 now. Action 1 pays nothing, but leads to a state that pays 3.
    table = po.Table(np.eye(2)[[[0, 1], [0, 0]]], [[1, 0], [3, 3]], [1, 0], horizon=4)
    run = po.learn(table, method, episodes=20_000, seed=0)
    assert [run.policy(0, step) for step in (0, 2)] == [1, 1] and run.score.mean == 6
    assert run.q[0, 1] == pytest.approx(6, abs=0.1) and run.q.at(3)[0, 0] == 1 and run.policy(0, 3) == 0


def test_the_exploring_policy_under_a_horizon_earns_what_the_curve_shows():
    table = loopy(horizon=3)
    run = po.learn(table, po.Sarsa(epsilon=0.5), episodes=200_000, seed=0)
    exact = po.evaluate(table, run.behavior, exact=True).mean
    assert run.curve["return"][100:].mean() == pytest.approx(exact, abs=0.02)
    assert po.evaluate(table, run.behavior, seed=0).mean == pytest.approx(exact, abs=0.02)
    assert run.behavior.probabilities(0, 2)[run.policy(0, 2)] > 0.6


@pytest.mark.parametrize("method", PREDICTION, ids=name)
@pytest.mark.parametrize(
    "objective",
    [{"horizon": 4, "time_limit": 2}, {"discount": 0.8, "ending": 0}, {"time_limit": 2}, {"discount": 0}],
    ids=str,
)
def test_prediction_aims_at_the_objective(method, objective):
    table = loopy(**objective)
    exact, found = po.predict(table, "random"), po.predict(table, "random", method, steps=2_000_000, seed=0)
    assert_allclose(grid(found.values), grid(exact.values), atol=0.06)
    assert_allclose(grid(found.values.at(1)), grid(exact.values.at(1)), atol=0.06)


@pytest.mark.parametrize("method", CONTROL, ids=name)
@pytest.mark.parametrize("objective", [{"discount": 0.8, "ending": 0}, {"time_limit": 3}], ids=str)
def test_control_aims_at_the_objective(method, objective):
    table = loopy(**objective)
    best, run = po.solve(table), po.learn(table, method, steps=2_000_000, seed=0)
    assert po.predict(table, run.policy).value == pytest.approx(best.value, abs=0.02)
    assert_allclose(grid(run.q).max(axis=1), grid(best.values), atol=0.15)


@pytest.mark.parametrize("ending", [0, 0.2])
def test_average_reward(ending):
    table = loopy(ending=ending, average=True)
    best, exact = po.solve(table), po.predict(table, "random")
    for method in (*CONTROL[:3], po.MonteCarlo(discount=0.9)):
        run = po.learn(table, method, steps=500_000, seed=0)
        assert po.evaluate(table, run.policy, exact=True).mean == pytest.approx(best.value, abs=0.01)
    assert run.curve["return"].iloc[-10:].mean() == pytest.approx(best.value, abs=0.3)
    for method in PREDICTION[:2]:
        found = po.predict(table, "random", method, steps=1_000_000, seed=0)
        assert found.value == pytest.approx(exact.value, abs=0.005)
        if ending:  # Otherwise too few episodes begin to place the zero well.
            assert_allclose(grid(found.values), grid(exact.values), atol=0.03)
    with pytest.raises(po.PlayoutError, match=r"average reward.*po\.QLearning"):
        po.learn(table, po.MonteCarlo())


def test_a_methods_discount_only_steers():
    table = loopy()
    run = po.learn(table, po.QLearning(discount=0.5), steps=300_000, seed=0)
    assert_allclose(grid(run.q), grid(po.solve(po.problem(table, discount=0.5)).q), atol=0.04)
    assert run.score.low - 0.02 < po.predict(table, run.policy).value < run.score.high + 0.02


@pytest.mark.parametrize("problem", ["Taxi-v4", "FrozenLake-v1", "FrozenLake8x8-v1", "Blackjack-v1"])
def test_the_defaults_come_within_one_percent(problem):
    free = po.problem(problem, time_limit=None)
    best, worst = po.solve(free).value, po.predict(free, "random").value
    runs = [po.learn(problem, po.QLearning(), steps=2_000_000, seed=seed) for seed in range(3)]
    assert np.median([best - po.predict(free, run.policy).value for run in runs]) < 0.01 * (best - worst)


@pytest.mark.parametrize(
    "method", [po.QLearning(), po.QLearning(step_size=1, epsilon=0.5)], ids=["default", "exact"]
)
def test_the_policy_does_not_dawdle_where_waiting_is_free(method):
    problem = po.problem("FrozenLake8x8-v1", is_slippery=False)
    assert po.learn(problem, method, steps=500_000, seed=0).score.mean == 1


def test_a_state_never_seen_is_unknown_and_gets_a_random_action():
    run = po.learn(Script([0, 1], [-1, -1]), po.QLearning(behavior={0: 1, 1: 1}), episodes=5)
    assert np.isnan([run.q[0, 0], run.q[3, 0]]).all()
    assert run.policy(0) == 1 and run.policy.probabilities(3) == {0: 0.5, 1: 0.5}
    assert "never saw" in repr(run.policy) and "2 of their actions untried" in repr(run)


class Roaming(gymnasium.Env):
    """Each observation is a fresh draw. Action 0 is masked at random if `fickle`, and else in odd states."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, fickle=False):
        self.observation_space, self.fickle = space, fickle

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observe()

    def observe(self):
        state = self.observation_space.sample()
        self.banned = self.np_random.random() < 0.5 if self.fickle else bool(np.sum(state) % 2 >= 1)
        return state, {"action_mask": np.array([not self.banned, True])}

    def step(self, action):
        assert action == 1 or not self.banned
        state, info = self.observe()
        return state, 1.0 - action, self.np_random.random() < 0.05, False, info


@pytest.mark.parametrize("method", CONTROL, ids=name)
def test_the_table_grows_with_the_states_met_and_obeys_masks(method):
    run = po.learn(Roaming(spaces.MultiDiscrete([30, 10])), method, steps=3000, seed=0)
    assert 295 < len(run.q) <= 300 and run.q[(0, 1), 0] == -np.inf


def test_what_a_table_cannot_learn_is_refused(monkeypatch):
    with pytest.raises(po.PlayoutError, match=r"continuous.*po\.DQN"):
        po.learn(Roaming(spaces.Box(0, 1, (2,))), po.QLearning(), seed=0)
    with pytest.raises(po.PlayoutError, match="mask differs"):
        po.learn(Roaming(spaces.Discrete(3), fickle=True), po.Sarsa(), steps=100, seed=0)
    with pytest.raises(po.PlayoutError, match="Exploring starts need"):
        po.learn(Script([0], [0]), po.MonteCarlo(exploring_starts=True))
    with pytest.raises(po.PlayoutError, match=r"game.*po\.MCTS"):
        po.learn("tic-tac-toe", po.QLearning())
    with pytest.raises(po.PlayoutError, match="had not ended"):
        po.predict(loopy(ending=0), "random", po.TD(), episodes=10)
    with pytest.raises(po.PlayoutError, match=r"No episode.*average=True"):
        po.learn(loopy(ending=0), po.Sarsa(), steps=200_000)
    monkeypatch.setattr(memory, "available_bytes", lambda: 0)
    monkeypatch.setattr(memory, "_SMALL", 0)
    with pytest.raises(po.PlayoutError, match=r"more than is free.*po\.DQN"):
        po.learn(loopy(), po.QLearning())
