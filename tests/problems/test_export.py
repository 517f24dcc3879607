"""Gymnasium out. Every zoo problem also passes Gymnasium's checker in the zoo's tests."""

import copy

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv

import playout as po
from tests.compiler.first_drafts import Ambulances, Fleet


def test_a_model_steps_as_itself_with_its_mask():
    env = po.to_gymnasium(po.zoo.Gambler(heads=1.0, goal=10))
    observation, info = env.reset(options={"state": 2})
    assert observation.tolist() == [2] and info["state"] == 2
    assert env.action_masks().tolist() == info["action_mask"].tolist() == [1, 1, 0, 0, 0]
    assert env.action_space.sample(info["action_mask"]) in (0, 1)
    assert env.step(4)[-1]["action"] == 2  # The nearest allowed stake.
    assert env.step(np.int64(3))[0].tolist() == [8]
    assert env.step(1)[1:4] == (1.0, True, False)
    with pytest.raises(po.PlayoutError, match="reset"):
        env.step(0)


def test_an_action_that_is_no_number_can_be_given_by_its_label():
    env = po.to_gymnasium("2048")
    env.reset(seed=0)
    label = env.actions[int(env.action_masks().argmax())]
    assert env.step(label)[-1]["action"] == label


def test_bad_actions_are_refused():
    env = po.to_gymnasium("gambler", forbidden="raise")
    env.reset(options={"state": 2})
    for action, message in (4, "not allowed in 2"), (50, "from 0 to 49"), (-1, "from 0"), (0.5, "from 0"):
        with pytest.raises(po.PlayoutError, match=message):
            env.step(action)


def test_a_table_has_discrete_observations_and_keeps_its_value():
    table = po.Table([[[0.5, 0.5]], [[0, 1]]], [[1], [0]], start=0)
    check_env(po.to_gymnasium(table), skip_render_check=True)
    score = po.evaluate(po.to_gymnasium(table), "random", episodes=2000, seed=0, confidence=0.999)
    assert po.to_gymnasium(table).observation_space.n == 2 and score.low < 2 < score.high


@pytest.mark.parametrize(("limit", "ending"), [("horizon", (True, False)), ("time_limit", (False, True))])
def test_a_horizon_terminates_and_a_time_limit_truncates(limit, ending):
    env = po.to_gymnasium(po.problem("lost-sales", **{limit: 2}))
    env.reset()
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), ending]


def test_a_copy_carries_on_from_the_same_place():
    env = po.to_gymnasium("lost-sales")
    env.reset(seed=0)
    env.step(7)
    twin = copy.deepcopy(env)
    assert [env.step(5)[1] for _ in range(20)] == [twin.step(5)[1] for _ in range(20)]


def test_a_dataclass_with_an_optional_field_is_observed_as_numbers():
    env = po.to_gymnasium(Ambulances())
    assert env.reset(options={"state": Fleet((False, True, False), None)})[0].tolist() == [0, 1, 0, 0, 0]
    assert env.reset(options={"state": Fleet((False, True, False), 2)})[0].tolist() == [0, 1, 0, 1, 2]


def test_features_are_the_observation():
    class Scaled(po.zoo.Gambler):
        def features(self, capital):
            return capital / self.goal, 1

    assert po.to_gymnasium(Scaled()).reset(options={"state": 25})[0].tolist() == [0.25, 1]


def test_an_environment_comes_back_as_itself_under_the_new_limit():
    env = po.to_gymnasium(po.problem("CartPole-v1", time_limit=2))
    env.reset(seed=0)
    assert type(env.unwrapped).__name__ == "CartPoleEnv" and [env.step(0)[3] for _ in "ab"] == [False, True]


def test_a_horizon_terminates_an_environment_too():
    env = po.to_gymnasium(po.problem("CartPole-v1", horizon=2))
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step(0)[2:4] for _ in "ab"] == [(False, False), (True, False)]


@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
@pytest.mark.parametrize("other", [0.25, None])
def test_a_vector_environment_keeps_values_of_mixed_types(other):
    class Echo(po.Model):
        actions = (1, other)

        def start(self, rng):
            return {"last": 1}

        def step(self, state, action, rng):
            return {"last": action}, 0, False

        def features(self, state):
            return [state["last"] or 0]

    envs = SyncVectorEnv([lambda: po.to_gymnasium(Echo())] * 2)
    envs.reset(seed=0)
    info = envs.step(np.array([0, 1]))[-1]
    assert info["action"].tolist() == info["state"]["last"].tolist() == [1, other]
    assert envs.envs[0].actions.index(info["action"][0]) == 0
