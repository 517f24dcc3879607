"""Gymnasium in: what is swapped for a table, and what stepping the real environment gives."""

import itertools
import pickle
import threading

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv, blackjack

import playout as po
from playout.problems.load import prepare
from playout.runtime.random import MODEL


class Scripted(gym.Env):
    """Gives the observations in turn, with a reward of 1, and ends on the last."""

    def __init__(self, space, observations, actions=None, **outcome):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(3)
        self.observations, self.outcome, self.taken, self.seeds = observations, outcome, [], []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        self.seeds.append(seed)
        return self.observations[0], self.outcome.get("info", {})

    def step(self, action):
        self.at += 1
        self.taken.append(action)
        done = self.at == len(self.observations) - 1
        outcome = {"reward": 1, "terminated": done, "truncated": False, "info": {}} | self.outcome
        return self.observations[self.at], *outcome.values()


def counter(**options):
    return Scripted(spaces.Discrete(9), range(9), **options)


def started(problem, seed=0):
    task = prepare(problem)
    sim = task.simulator()
    sim.rng.restart(seed, MODEL, 0)
    sim.start()
    return task, sim


def allowed(sim):
    return sim.choices[: sim.list_allowed()].tolist()


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1", "Blackjack-v1"])
def test_the_toy_text_set_runs_from_tables_under_its_own_limits(name):
    task = prepare(name)
    assert (task.route, task.name, task.objective.discount) == ("table", name, 1)
    assert task.objective.time_limit == gym.spec(name).max_episode_steps


def test_blackjack_ignores_natural_under_the_books_rule():
    def value(**rules):
        return po.solve(gym.make("Blackjack-v1", **rules)).value

    assert value(sab=True, natural=True) == pytest.approx(-0.04311311, abs=1e-6)
    assert value(sab=False, natural=False) == pytest.approx(-0.04655598, abs=1e-6)
    assert value(sab=False, natural=True) > -0.03


def test_blackjack_pays_no_bonus_for_a_soft_21_that_was_drawn():
    """Hit every soft 21 half the time: only then does it show whether the two kinds are told apart."""

    def waver(hand, rng):
        return rng.integers(2) if hand[2] == 1 else 0

    def value(**rules):
        return po.evaluate(gym.make("Blackjack-v1", sab=False, **rules), waver, exact=True).mean

    dealer_21 = 0.0728 + 0.0473  # The dealer's published chances of drawing to 21 and of a natural.
    bonus = 8 / 169 * 0.5 * (1 - dealer_21) * 0.5  # A natural, stuck on, that wins, earns a half more.
    assert value(natural=True) - value(natural=False) == pytest.approx(bonus, abs=5e-6)


@pytest.mark.parametrize(
    "problem",
    [
        lambda: gym.make("Blackjack-v1", sab=False, natural=True),
        lambda: gym.make("CliffWalking-v1", is_slippery=True, max_episode_steps=3),
        lambda: gym.make("Taxi-v4", is_rainy=True, max_episode_steps=3),
    ],
)
def test_a_table_agrees_with_its_real_environment(problem):
    assert prepare(problem).route == "table"
    real = po.evaluate(po.problem(problem(), route="step"), "random", episodes=4000, seed=0, confidence=0.999)
    assert real.low < po.evaluate(problem, "random", exact=True).mean < real.high


class Costly(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


class Small(FrozenLakeEnv):
    def __init__(self):
        super().__init__(desc=["SF", "HG"], is_slippery=False)


def patched():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.step = lambda action: (0, 5.0, True, False, {})
    return env


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: wrappers.NormalizeReward(gym.make("FrozenLake-v1")), "NormalizeReward"),
        (lambda: wrappers.TransformReward(gym.make("Blackjack-v1"), abs), "TransformReward"),
        (Costly, "route="),
        (patched, "know its code"),
    ],
)
def test_a_table_that_could_lie_is_not_used(make, reason):
    assert prepare(make()).route == "gymnasium"
    with pytest.raises(po.PlayoutError, match=reason):
        po.solve(make())


def test_a_table_is_used_where_only_its_contents_were_changed():
    assert po.solve(po.problem(Small, discount=0.5)).value == pytest.approx(0.5)
    env = wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1"))
    env.unwrapped.P[0][2] = [(0.5, 1, 3.0, True), (0.5, 1, 5.0, True), (0.0, 2, 99.0, True)]
    assert po.solve(env).value == pytest.approx(4)
    assert po.solve(po.problem(Costly, route="table")).value == pytest.approx(0.82352941)


def test_parameters_reach_the_id_or_the_factory():
    lake = po.problem("FrozenLake-v1", discount=0.9)
    assert po.solve(po.problem(lake, is_slippery=False)).value == pytest.approx(0.9**5)
    assert po.problem(lake, max_episode_steps=7).time_limit == 7
    with pytest.raises(po.PlayoutError, match="already made"):
        po.problem(gym.make("FrozenLake-v1"), is_slippery=False)
    with pytest.raises(po.PlayoutError, match="slipery"):
        po.problem("FrozenLake-v1", slipery=False)
    with pytest.raises(po.PlayoutError, match="Taxi-v4"), pytest.warns(DeprecationWarning):
        po.problem("Taxi-v3")


@pytest.mark.parametrize("route", ["auto", "step"])
def test_taxis_mask_is_advice_unless_asked_for(route):
    assert len(allowed(started(po.problem("Taxi-v4", route=route))[1])) == 6
    task, sim = started(po.problem("Taxi-v4", route=route, masks=True))
    advice = gym.make("Taxi-v4").unwrapped.action_mask(task.codec.decode(sim.state))
    assert allowed(sim) == np.flatnonzero(advice).tolist()


def test_other_masks_are_rules():
    by_info, by_method = counter(info={"action_mask": np.int8([0, 1, 1])}), counter()
    by_method.action_masks = lambda: [True, by_method.at > 0, False]
    space = spaces.Dict(action_mask=spaces.MultiBinary(3))
    by_observation = Scripted(space, [{"action_mask": np.int8([0, 0, 1])}] * 3)
    assert allowed(started(by_info)[1]) == [1, 2]
    assert allowed(started(po.problem(by_info, masks=False))[1]) == [0, 1, 2]
    assert allowed(started(by_observation)[1]) == [2]
    _, sim = started(wrappers.ClipReward(by_method, 0, 1))
    assert (allowed(sim), sim.step(0), allowed(sim)) == ([0], (1.0, False), [0, 1])


def test_a_mask_may_be_an_attribute_and_must_hold_flags():
    env = counter()
    env.action_masks = np.array([0, 1, 1])
    _, sim = started(wrappers.ClipReward(env, 0, 1))
    env.action_masks = np.array([1, 0, 0])
    assert (allowed(sim), sim.step(1), allowed(sim)) == ([1, 2], (1.0, False), [0])
    for mask in [0, 1, 2], [0, -np.inf, 0]:  # The allowed actions themselves, and a mask to add to logits.
        with pytest.raises(po.PlayoutError, match="1 or True for each allowed action"):
            started(counter(info={"action_mask": mask}))


def test_actions_with_a_start_or_several_parts():
    env = counter(actions=spaces.Discrete(3, start=-1))
    task, sim = started(env)
    sim.step(0)
    assert (list(task.actions), env.taken[-1]) == ([-1, 0, 1], -1)
    env = counter(actions=spaces.MultiDiscrete([2, 3], start=[1, 5]), info={"action_mask": [0, 1, 1, 0, 1]})
    task, sim = started(env)
    assert [task.actions[action] for action in allowed(sim)] == [(2, 5), (2, 7)]
    sim.step(5)
    assert env.taken[-1].tolist() == [2, 7] and env.taken[-1] in env.action_space


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(50, start=-20),
        spaces.MultiDiscrete([4, 5, 6], start=[-1, 0, 1]),
        spaces.MultiBinary(5),
        spaces.Box(-1, 1, (3,)),
        spaces.Box(0, 255, (5, 7, 3), np.uint8),
        spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (1,))]),
        spaces.Dict(goal=spaces.Box(0, 9, (2,), int), rest=spaces.Tuple([spaces.Discrete(2)] * 2)),
        spaces.Text(4),
    ],
    ids=lambda space: type(space).__name__,
)
def test_states_are_the_observations(space):
    space.seed(0)
    observations = [space.sample() for _ in range(4)]
    task, sim = started(Scripted(space, observations))
    for observation in observations[1:]:
        sim.step(0)
        assert (sim.state == task.codec.encode(observation)).all()
        np.testing.assert_equal(task.codec.decode(sim.state), observation)
    if space.shape == (5, 7, 3):
        assert task.codec.width == 14  # A byte a pixel.


def test_an_array_that_the_environment_reuses_is_copied():
    shared = np.zeros(2, np.float32)
    task, sim = started(Scripted(spaces.Box(0, 9, (2,)), [shared] * 3))
    shared += 1
    assert task.codec.decode(sim.state).tolist() == [0, 0]


def test_an_ending_outranks_a_cut():
    _, sim = started(counter(terminated=True, truncated=True))
    assert sim.step(0)[1] and not sim.truncated
    _, sim = started(counter(truncated=True))
    assert not sim.step(0)[1] and sim.truncated
    sim.start()
    assert not sim.truncated


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: wrappers.ClipReward(env, 0, 1)])
def test_the_time_limit_can_be_changed_without_changing_the_environment(wrap):
    env = wrap(wrappers.TimeLimit(counter(), 3))
    for changes, steps in ({}, 3), ({"time_limit": 2}, 2), ({"time_limit": 5}, 5), ({"time_limit": None}, 8):
        assert po.evaluate(po.problem(env, **changes), "random", episodes=2).mean == steps
    env.reset()
    assert [env.step(0)[3] for _ in range(3)] == [False, False, True]


def test_the_environment_is_seeded_only_when_the_stream_is_moved():
    env = counter()
    _, sim = started(po.problem(env, masks=False))
    for episode in None, None, 1, 0:
        if episode is not None:
            sim.rng.restart(0, MODEL, episode)
        sim.start()
    first, *unseeded, other, again = env.seeds
    assert unseeded == [None, None] and first == again != other


@pytest.mark.parametrize("problem", ["CartPole-v1", lambda: gym.make("CartPole-v1"), gym.make("CartPole-v1")])
def test_simulators_are_independent_and_a_seed_fixes_them(problem):
    problem = po.problem(problem, route="step")
    sims = [started(problem, 1)[1], started(pickle.loads(cloudpickle.dumps(problem)), 1)[1]]
    sims += [started(problem, 1)[1], started(problem, 2)[1]]
    for action, sim in itertools.product([0, 1, 1], sims):
        sim.step(action)
    assert len({sim.state.tobytes() for sim in sims[:3]}) == 1 and (sims[0].state != sims[3].state).any()


def test_an_environment_that_cannot_be_copied_serves_one_simulator_at_a_time():
    env = counter()
    env.lock = threading.Lock()
    first = started(env)
    with pytest.raises(po.PlayoutError, match="function that makes one"):
        started(env)
    del first
    started(env)


def test_the_fingerprint_follows_the_arguments_and_not_the_episode():
    def fingerprint(env):
        return prepare(po.problem(env, route="step")).fingerprint

    env = gym.make("FrozenLake-v1")
    before = fingerprint(env)
    started(po.problem(env, route="step"))[1].step(1)
    assert before == fingerprint(env) == fingerprint("FrozenLake-v1")
    assert before != fingerprint(gym.make("FrozenLake-v1", is_slippery=False))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (counter(reward=np.nan), "the reward is nan"),
        (counter(extra=0), "step must return"),
        (counter(info={"action_mask": [0, 0, 0]}), "allows no action in state 0"),
        (counter(info={"action_mask": [1, 1]}), "2 entries, and there are 3"),
        (Scripted(spaces.Discrete(3), [0, 3, 0]), r"observation 3 does not fit Discrete\(3\)"),
        (Scripted(spaces.Box(0, 1, (2,)), [np.zeros(1, np.float32)]), r"shape \(1,\)"),
        (Scripted(spaces.MultiDiscrete([3]), [np.array([0.5])]), "does not fit"),
        (Scripted(spaces.Discrete(3), [0]), r"IndexError(.|\n)*return self.observations\[self.at\]"),
    ],
)
def test_a_fault_names_the_environments_code(env, message):
    with pytest.raises(po.ModelError, match=rf"test_environments.py:\d+: .*{message}"):
        _, sim = started(env)
        sim.step(allowed(sim)[0])


def test_what_cannot_be_a_problem_is_refused():
    with pytest.raises(po.PlayoutError, match="DiscretizeAction"):
        prepare("Pendulum-v1")
    with pytest.raises(po.PlayoutError, match='not a vector of them: its id, "CartPole-v1"'):
        prepare(gym.make_vec("CartPole-v1", 2))
    with pytest.raises(po.PlayoutError, match="no fixed shape"):
        prepare(Scripted(spaces.Sequence(spaces.Discrete(2)), []))


def test_a_table_policy_covers_both_kinds_of_soft_21():
    hands = po.tabulate("Blackjack-v1").states
    as_dict = po.evaluate("Blackjack-v1", {hand: int(hand.total < 20) for hand in hands}, exact=True)
    assert as_dict.mean == pytest.approx(-0.35011115, abs=1e-6)
    best = po.solve("Blackjack-v1").policy
    assert po.evaluate(gym.make("Blackjack-v1"), best, exact=True).mean == pytest.approx(
        -0.04311311, abs=1e-6
    )
    assert not best.to_frame().duplicated().any()


class Drawn(gym.Env):
    """Its prize is drawn when it is made, and it holds something that cannot be copied."""

    observation_space = action_space = spaces.Discrete(1)

    def __init__(self):
        self.prizes, self.lock, self.rng = np.random.default_rng().random(1), threading.Lock(), None

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.prizes[0] + (self.rng.random() if self.rng else 0), True, False, {}


def test_one_problem_is_one_problem_whatever_was_drawn_or_set():
    problem = po.problem(Drawn)
    for _ in range(2):
        prize = problem.env.prizes[0]
        for form in problem, pickle.loads(pickle.dumps(problem)), po.to_gymnasium(problem):
            assert started(form)[1].step(0)[0] == prize
        problem.env.prizes = np.array([5.0])


def test_a_setting_changed_on_the_problems_environment_is_obeyed():
    problem, env = po.problem("CartPole-v1"), gym.make("CartPole-v1")
    problem.env.unwrapped.length = env.unwrapped.length = 3.0
    changed, real, usual = (
        po.evaluate(po.problem(x, route="step"), "random", episodes=20, seed=0).mean
        for x in (problem, env, "CartPole-v1")
    )
    assert prepare(problem).route == "gymnasium" and changed == real > usual


def test_an_environments_own_generator_follows_the_seed():
    def make():
        env = Drawn()
        env.rng = np.random.default_rng(5)
        return env

    problem = po.problem(make)
    first, again, other = (started(problem, seed)[1].step(0)[0] for seed in (1, 1, 2))
    assert first == again != other


def test_blackjack_is_dealt_from_the_deck_as_it_is_now(monkeypatch):
    monkeypatch.setattr(blackjack, "deck", [10])
    assert po.solve("Blackjack-v1").value == pytest.approx(0)  # Both have 20.
    monkeypatch.setattr(blackjack, "deck", [1, 7, 10, 10])
    real = po.evaluate(
        po.problem("Blackjack-v1", route="step"), "random", episodes=2000, seed=0, confidence=0.999
    )
    assert real.low < po.evaluate("Blackjack-v1", "random", exact=True).mean < real.high
    monkeypatch.setattr(blackjack, "draw_card", lambda rng: 5)
    assert prepare("Blackjack-v1").route == "gymnasium"


def test_a_mask_that_can_be_read_in_two_ways_must_be_explained():
    def read(mask, **options):
        env = counter(actions=spaces.MultiDiscrete([2, 2]), info={"action_mask": mask})
        return allowed(started(po.problem(env, **options))[1])

    with pytest.raises(po.PlayoutError, match="by-action"):
        read([1, 1, 1, 0])
    assert read([1, 1, 1, 0], masks="by-action") == [0, 1, 2]
    assert read([1, 1, 1, 0], masks="by-part") == read(([1, 1], [1, 0])) == [0, 2]
    assert read([1, 1, 1, 1]) == [0, 1, 2, 3]


def test_a_mask_that_turns_up_late_is_not_ignored():
    class Late(Scripted):
        def step(self, action):
            return *super().step(action)[:4], {"action_mask": [0, 0, 1]} if self.at == 3 else {}

    env = Late(spaces.Discrete(9), range(9))
    with pytest.raises(po.PlayoutError, match="masks=True or masks=False"):
        po.evaluate(env, "random", episodes=2)
    assert po.evaluate(po.problem(env, masks=True), "random", episodes=2).mean == 8


def test_a_given_time_limit_counts_the_outer_steps_of_a_wrapper_that_repeats_actions():
    env = wrappers.MaxAndSkipObservation(gym.make("MountainCar-v0", max_episode_steps=6), 2)
    assert po.evaluate(env, "random", episodes=2).mean == -6
    for limit in 2, 5, 6, 7:
        assert po.evaluate(po.problem(env, time_limit=limit), "random", episodes=2).mean == -2 * limit


def test_a_spec_is_a_problem():
    lake = po.problem(gym.spec("FrozenLake-v1"), is_slippery=False, discount=0.5)
    assert po.solve(lake).value == pytest.approx(0.5**5) and lake.time_limit == 100
