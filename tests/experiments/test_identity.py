"""Stored work is reused for the same problem, and for no other."""

import functools
import gc
import os
import re
import sqlite3
import subprocess
import sys
import threading
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import wrappers

import playout as po
from playout.compiler.build import Uncompilable
from playout.compiler.program import Program
from playout.problems.load import prepare


class Lottery(gym.Env):
    """It pays its prize so seldom that a short trial never sees it."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, keep, read):
        self._kept, self._read, self.draws, self.wins = keep, read, 0, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.luck = self.np_random.random()
        return 0, {}

    def step(self, action):
        self.draws += 1
        if self.luck < 0.999:
            return 0, 0.0, True, False, {}
        self.wins.append(self.draws)
        return 0, float(self._read(self._kept)), True, False, {}


class Slotted:
    __slots__ = ("prize",)

    def __init__(self, prize):
        self.prize = prize


class Bonus(gym.RewardWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self._factors = {"win": [factor]}

    def reward(self, reward):
        return reward * self._factors["win"][0]


def plain():
    return Lottery(1, float)


def recoded(env):
    """The wrapper's function refers to the environment, and so in a copy to the original."""
    return wrappers.TransformObservation(
        env, lambda state: state % env.observation_space.n, env.observation_space
    )


def with_count(prize):
    env = plain()
    env.draws = prize
    return env


MAKERS = {
    "array": lambda prize: Lottery(np.full(2000, 1.0) + prize * (np.arange(2000) == 900), np.max),
    "dict": lambda prize: Lottery({"a": {"b": [prize]}}, lambda kept: kept["a"]["b"][0]),
    "set": lambda prize: Lottery({prize, 0}, max),
    "object": lambda prize: Lottery(
        types.SimpleNamespace(inner=Slotted(prize)), lambda kept: kept.inner.prize
    ),
    "frame": lambda prize: Lottery(pd.DataFrame({"prize": [prize]}), lambda kept: kept.prize[0]),
    "pattern": lambda prize: Lottery(re.compile(f"{prize}"), lambda kept: kept.pattern),
    "closure": lambda prize: Lottery(None, lambda _: prize),
    "partial": lambda prize: Lottery(0, functools.partial(max, prize)),
    "method": lambda prize: Lottery("prize", {"prize": prize}.get),
    "beside a lock": lambda prize: lambda: Lottery((prize, threading.Lock()), lambda kept: kept[0]),
    "factory": lambda prize: lambda: Lottery([prize], sum),
    "own wrapper": lambda prize: Bonus(plain(), prize),
    "library wrapper": lambda prize: wrappers.TransformReward(plain(), lambda reward: prize * reward),
    "changed by play": with_count,
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_setting_is_seen_wherever_it_lives(name):
    first, again, other = (prepare(MAKERS[name](prize)).identity for prize in (1, 1, 100))
    assert first == again and first.digest != other.digest and not first.unseen


@pytest.mark.parametrize(
    "wrap", [lambda env: env, wrappers.NormalizeReward, recoded, wrappers.RecordEpisodeStatistics]
)
def test_playing_is_no_change_but_an_edit_afterwards_is(wrap, tmp_path):
    env = wrap(Lottery([1], sum))
    po.evaluate(env, "random", episodes=20)
    gc.collect()  # The environment is free again.
    call = {"steps": 5000, "seed": 0, "checkpoint": tmp_path / "run"}
    po.learn(env, **call)
    assert env.unwrapped.wins and po.learn(env, **call).resumed_at == 5000
    assert po.learn(wrap(Lottery([1], sum)), **call).resumed_at == 5000
    env.unwrapped._kept[0] = 2
    with pytest.raises(po.PlayoutError, match="parameters differ"):
        po.learn(env, **call)


class Reader(Lottery):
    def step(self, action):
        return 0, float(self._read(self._kept)), True, False, {}


def test_a_file_that_a_step_reads_is_seen(tmp_path):
    for prize in 1, 100:
        (tmp_path / "prize").write_text(str(prize))
        env = Reader(tmp_path / "prize", Path.read_text)
        assert po.compare(env, ["random"], episodes=3, checkpoint=tmp_path / "runs")["random"].mean == prize


def test_a_file_that_a_rare_step_reads_is_seen(tmp_path):
    env, found = Lottery(tmp_path / "prize", lambda path: path.read_text()), set()
    for prize in "1", "1", "100":
        (tmp_path / "prize").write_text(prize)
        found.add(prepare(env).fingerprint)
    assert len(found) == 2


def test_what_cannot_be_seen_is_not_reused_unless_vouched_for(tmp_path):
    def shop(prize):
        base = sqlite3.connect(":memory:", check_same_thread=False)
        base.execute(f"create table prizes as select {prize}")
        return Reader(base, lambda base: base.execute("select * from prizes").fetchone()[0])

    for prize in 1, 100:
        with pytest.warns(UserWarning, match=r"cannot see into Reader\._kept"):
            result = po.compare(functools.partial(shop, prize), ["random"], episodes=3, checkpoint=tmp_path)
        assert result["random"].mean == prize
    po.learn(shop(1), steps=50, checkpoint=tmp_path / "run")
    with pytest.raises(po.PlayoutError, match="same_problem=True"):
        po.learn(shop(100), steps=50, checkpoint=tmp_path / "run")
    assert po.learn(shop(1), steps=50, checkpoint=tmp_path / "run", same_problem=True).resumed_at == 50


class Careless(Lottery):
    """It draws from everywhere but `np_random`, already when it is made."""

    def __init__(self):
        super().__init__({"gold", "silver", "bronze"}, len)
        self.rng = np.random.default_rng()
        self.reset()

    def reset(self, *, seed=None, options=None):
        self.luck = np.random.random() * self.rng.random()
        self.noise = np.random.default_rng().random()
        return 0, {}

    def step(self, action):
        return 0, self.noise + super().step(action)[1], True, False, {}


def digests():
    stacked = wrappers.FrameStackObservation(wrappers.NormalizeObservation(gym.make("CartPole-v1")), 2)
    problems = Careless(), stacked, *(make(1) for make in MAKERS.values())
    return [prepare(problem).fingerprint for problem in problems]


def test_another_process_finds_the_same_identities():
    code = "from tests.experiments.test_identity import digests; print(*digests())"
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True, env=environment).split() == digests()
    )


def test_a_zoo_problem_is_known_by_its_name_and_parameters(monkeypatch):
    """The digests are those that checkpoints hold, whatever the zoo's code and the version of Python."""
    assert prepare("windy-gridworld").fingerprint == "34b77d84ca80f51f83f74486d5ffd8a7"
    assert prepare("CartPole-v1").fingerprint == "5380c9db1734fde78d73137f989a352f"
    assert prepare("FrozenLake-v1").fingerprint == "fafec5878c70e62169e5e2d912d9ef70"
    capped = po.zoo.LostSales()
    capped.ceiling = 3
    variants = "lost-sales", po.zoo.LostSales(penalty=5.0), capped
    assert len({prepare(problem).fingerprint for problem in variants}) == 3
    monkeypatch.setattr(po.zoo.WindyGridworld, "wind", (0,) * 10)
    assert prepare("windy-gridworld").fingerprint != "34b77d84ca80f51f83f74486d5ffd8a7"


def test_a_method_behind_the_users_own_descriptor_is_seen():
    class Scaled:
        def __init__(self, factor):
            self.factor = factor

        def __get__(self, env, kind=None):
            return lambda kept: self.factor * kept

    def make(factor):
        env = type("Described", (Lottery,), {"_read": Scaled(factor)})(1, None)
        del env._read
        return prepare(env).identity

    assert make(1) == make(1) != make(2)


def test_a_table_is_known_by_its_numbers_and_labels():
    rows = pd.DataFrame(
        {"state": ["a"], "action": ["go"], "next_state": ["a"], "probability": [1], "reward": [1]}
    )
    tables = rows, rows.assign(reward=2), rows.assign(action="stay"), rows.replace("a", "b")
    assert len({prepare(table).fingerprint for table in tables}) == 4


def test_a_model_is_known_by_what_its_steps_reach():
    class Toll(po.Model):
        actions = (0,)

        def __init__(self, fee, note):
            self._fees, self.note = {"car": Slotted(fee)}, note

        def start(self, rng):
            return 0

        @functools.cached_property
        def fee(self):
            return self._fees["car"].prize

        def step(self, state, action, rng):
            return 0, self.fee, True

    first, same, other = (prepare(Toll(*given)).fingerprint for given in ((1, "a"), (1, "b"), (2, "a")))
    assert first == same != other


@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
@pytest.mark.parametrize("compiles_first", [False, True])
def test_a_run_resumes_whether_or_not_its_model_still_compiles(compiles_first, tmp_path, monkeypatch):
    def refuse(program):
        raise Uncompilable("this release cannot.")

    def learn(compiles):
        with monkeypatch.context() as patch:
            if not compiles:
                patch.setattr(Program, "_compile_sampling", refuse)
            return po.learn("windy-gridworld", steps=300, seed=0, checkpoint=tmp_path / "run")

    first, second = learn(compiles_first), learn(not compiles_first)
    assert second.resumed_at == 300 and second.q.states == first.q.states
    np.testing.assert_array_equal(second.q, first.q)


def test_a_damaged_name_in_a_checkpoint_is_called_damage(tmp_path):
    path = tmp_path / "run"
    po.learn("FrozenLake-v1", steps=50, checkpoint=path)
    saved = path.read_bytes()
    assert b'"world.state":{' in saved
    path.write_bytes(saved.replace(b'"world.state":{', b'"world.statf":{'))
    with pytest.raises(po.PlayoutError, match="is damaged"):
        po.learn("FrozenLake-v1", steps=50, checkpoint=path)
