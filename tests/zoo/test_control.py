import gymnasium
import numpy as np
import pytest

import playout as po

TWINS = {"CartPole-v1": po.zoo.CartPole, "MountainCar-v0": po.zoo.MountainCar, "Acrobot-v1": po.zoo.Acrobot}
PUMP = {
    "CartPole-v1": lambda state: int(state[3] > 0),
    "MountainCar-v0": lambda state: 2 * int(state[1] >= 0),
    "Acrobot-v1": lambda state: 2 * int(state[4] < 0),
}


def assert_same_steps(env, model, policy):
    rng, endings = np.random.default_rng(0), 0
    state, _ = env.reset(seed=0)
    for _ in range(1500):
        action = policy(state) if rng.random() < 0.9 else int(rng.integers(len(model.actions)))
        ours = model.step(state.copy(), action, po.Random(0))
        state, reward, done, cut, _ = env.step(action)
        np.testing.assert_allclose(ours[0], state, rtol=1e-5, atol=2e-5)
        assert ours[0].dtype == state.dtype and ours[1:] == (reward, done)
        endings += done
        if done or cut:
            state, _ = env.reset()
    assert endings >= 3


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_steps_as_gymnasium_does(name):
    env, model = gymnasium.make(name), TWINS[name]()
    assert model.time_limit == env.spec.max_episode_steps and len(model.actions) == env.action_space.n
    assert_same_steps(env, model, PUMP[name])
    ours = np.array([model.start(po.Random(seed)) for seed in range(300)])
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(300)])
    for summary in np.min, np.mean, np.max:
        np.testing.assert_allclose(summary(ours, axis=0), summary(theirs, axis=0), atol=0.012)


def test_a_twin_follows_changed_physics_or_stands_aside():
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.gravity, env.unwrapped.force_mag = 15, 7
    assert_same_steps(env, po.prepare(env).problem, PUMP["CartPole-v1"])
    env.unwrapped.length = 2.0  # Gymnasium's derived quantities are now stale, and the zoo's would not be.
    noisy = gymnasium.make("Acrobot-v1")
    noisy.unwrapped.torque_noise_max = 0.1
    others = (
        gymnasium.make("CartPole-v1", sutton_barto_reward=True),
        gymnasium.make("MountainCar-v0", goal_velocity=1),
    )
    assert {po.prepare(each).route for each in (env, noisy, *others)} == {"gymnasium"}
