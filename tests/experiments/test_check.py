import itertools

import gymnasium as gym
import numpy as np
import pytest

import playout as po
from playout.zoo import Gambler

interpreted = pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")


def works(problem, **options):
    return {name: fit.works for name, fit in po.check(problem, **options).methods.items()}


def warnings(problem):
    return " ".join(po.check(problem).warnings)


def test_a_sound_problem():
    checkup = po.check("gambler")
    assert (checkup.route, checkup.n_states, checkup.n_actions, checkup.warnings) == ("compiled", 99, 50, [])
    assert checkup.to_frame()["works"].all() and "no mistakes found" in repr(checkup)


def test_what_each_method_can_do():
    assert "maximization_bias.py:" in po.check("maximization-bias").methods["solve"].note
    assert works("gambler", max_states=50)["solve"] is None
    cart = works(po.problem("CartPole-v1", route="step"))
    assert cart["MCTS"] and not works(po.problem("Blackjack-v1", route="step"))["MCTS"]
    assert [cart[name] for name in ("solve", "evaluate", "MonteCarlo", "DQN")] == [False, True, False, True]


def test_a_total_without_end():
    endless = po.problem("jump-gridworld", discount=1)
    assert "Set discount, horizon or average" in warnings(endless) and works(endless)["solve"] is False
    assert not warnings(po.problem(endless, horizon=5))
    assert "time limit, 3," in warnings(po.problem(endless, horizon=5, time_limit=3))


def test_idle_rewards_and_actions():
    table = po.Table(np.full((2, 3, 2), 0.5), np.zeros((2, 3)), allowed=[[1, 1, 0]] * 2, discount=0.9)
    assert "Every reward is 0," in warnings(table) and "never allowed: 2." in warnings(table)


def test_a_member_under_the_wrong_name():
    class Misnamed(Gambler):
        discont, time_limt = 0.9, 10

    class Used(Gambler):
        discont = 0.9

        def describe(self):
            return self.discont

    found = warnings(Misnamed())
    assert "discont. Did you mean discount?" in found and "time_limt. Did you mean time_limit?" in found
    assert not warnings(Used())


@interpreted
def test_a_step_that_remembers():
    calls = itertools.count()

    class Remembering(Gambler):
        def step(self, capital, stake, rng):
            return capital, next(calls), True

    with pytest.raises(po.ModelError, match=r"test_check.py:\d+: "):
        po.check(Remembering())


def test_features_that_are_not_finite():
    class Logged(Gambler):
        def features(self, capital):
            return [np.inf if capital > 90 else 0.0]

    with pytest.raises(po.ModelError, match=r"test_check.py:\d+: features must be finite"):
        po.check(Logged())


def test_a_fault_that_random_play_would_miss():
    class Rare(Gambler):
        def step(self, capital, stake, rng):
            return capital, 1 / (0 if rng.random() < 1e-9 else 1), True

    with pytest.raises(po.ModelError, match=r"test_check.py:\d+: ZeroDivisionError"):
        po.check(Rare())


def test_an_environment_that_ignores_its_seed_and_its_space():
    class Careless(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return np.random.default_rng().random(1) + 1, {}

        def step(self, action):
            return np.zeros(1), 1, True, False, {}

    found = warnings(Careless)
    assert "outside the observation space" in found and "The same seed gave different episodes" in found
