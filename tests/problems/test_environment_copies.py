import random
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import playout as po


class Coin(gym.Env):
    """Call a fair coin, for 1 if right, or take 0.6. `source` says where the toss comes from."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def __init__(self, source="np_random"):
        self.source, self.own, self.legacy = source, random.Random(1), np.random.RandomState(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.source == "hidden":
            self.tossed = self.np_random.random()
        return 0, {}

    def step(self, action):
        if self.source == "hidden":
            toss = self.tossed
        else:
            toss = (np.random if self.source == "global" else getattr(self, self.source)).random()
        return 0, 0.6 if action == 2 else float(action == (toss < 0.5)), True, False, {}


class Ladder(gym.Env):
    """Climb 1 to 3 rungs for as many points, up to rung 5; the mask comes in `info`."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return 0, {"action_mask": np.array([1, 1, 0], np.int8)}

    def step(self, action):
        self.rung += action + 1
        mask = np.array([self.rung + climb <= 5 for climb in (1, 2, 3)], np.int8)
        return self.rung, float(action + 1) ** 2, self.rung == 5, False, {"action_mask": mask}


class Forgetful(Ladder):
    def __getstate__(self):
        return vars(self) | {"rung": 0}


class Locked(Ladder):
    def __init__(self):
        self.lock = threading.Lock()


class Rebuilt(Ladder, gym.utils.EzPickle):
    def __init__(self):
        gym.utils.EzPickle.__init__(self)


class Noisy(gym.Env):
    """Three steps that each pay the action, and show nothing but noise."""

    observation_space, action_space = spaces.Box(-10, 10, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return self.np_random.normal(size=1).astype(np.float32), float(action), self.steps == 3, False, {}


@pytest.mark.parametrize("source", ["np_random", "own", "legacy", "global"])
def test_copies_cannot_see_the_next_draw(source):
    env = Coin(source)
    env.reset(seed=0)
    found = po.MCTS(env, 900, exploration=1e6, seed=0).search(0)
    assert found.q == pytest.approx({0: 0.5, 1: 0.5, 2: 0.6}, abs=0.12)


def test_planning_leaves_the_users_episode_alone():
    env, twin = (gym.wrappers.ClipReward(gym.make("FrozenLake-v1"), 0, 1) for _ in range(2))
    state, _ = env.reset(seed=5)
    twin.reset(seed=5)
    planner = po.MCTS(env, 30, seed=0)
    for _ in range(3):
        action = planner(state)
        outcome = env.step(action)
        assert outcome == twin.step(action)
        state = outcome[0]


def test_a_seed_fixes_the_search():
    env = Coin()
    env.reset()
    assert po.MCTS(env, 50, seed=1).search(0).q == po.MCTS(env, 50, seed=1).search(0).q


def test_it_balances_the_real_cart_pole():
    problem = po.problem("CartPole-v1", route="step", time_limit=60)
    assert po.evaluate(problem, po.MCTS(problem, 30), episodes=1, seed=0).mean == 60


def test_masks_in_info():
    env = Ladder()
    state, info = env.reset()
    planner = po.MCTS(env, 200, seed=0)
    with pytest.raises(po.PlayoutError, match="action_masks"):
        planner.search(state)
    found = planner.search(state, action_masks=info["action_mask"])
    assert list(found.visits) == [0, 1] and found.principal_line == [1, 2]
    assert po.evaluate(Ladder, po.MCTS(Ladder, 100), episodes=2, seed=0).mean == 13


def test_noisy_observations_still_deepen_the_tree():
    env = Noisy()
    found = po.MCTS(env, 2_000, seed=0).search(env.reset(seed=0)[0])
    assert found.value > 2.3  # Random play after the first step earns 2.


def test_a_table_plans_for_the_real_environment():
    real = po.problem("FrozenLake-v1", is_slippery=False, route="step")
    planner = po.MCTS(po.problem("FrozenLake-v1", is_slippery=False, discount=0.9), 3_000)
    assert po.evaluate(real, planner, episodes=2, seed=0).mean == 1


def peeking():
    env = Ladder()
    return gym.wrappers.TransformReward(env, lambda reward: reward + env.rung)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Coin("hidden"), "observations do not show"),
        (lambda: po.problem("Blackjack-v1", route="step"), "face-down card"),
        (Forgetful, "does not go on as the original"),
        (Locked, "cannot be copied"),
        (Rebuilt, "loses its state"),
        (peeking, "would still use the original"),
    ],
)
def test_unfaithful_copies_are_refused(make, reason):
    with pytest.raises(po.PlayoutError, match=reason):
        po.MCTS(make())


def test_an_environment_that_is_not_running_is_refused():
    with pytest.raises(po.PlayoutError, match="has not been reset"):
        po.MCTS(po.problem("CartPole-v1", route="step")).search(np.zeros(4, np.float32))
