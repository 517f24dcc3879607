"""A compiled agent gives the interpreter's numbers, or the interpreter's error."""

import warnings
from dataclasses import dataclass

import numpy as np
import pytest

import playout as po
from playout.agents import learner
from playout.policies.values import Values
from tests.agents import learners
from tests.agents.learners import Q, Stock, Wander


def interpreted(*args, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learner, "_FIRST_STEPS", 10**9)
        return po.learn(*args, **options)


def assert_alike(run, other, tolerance=0.0):
    assert vars(run.agent).keys() == vars(other.agent).keys()
    for name, value in vars(run.agent).items():
        if isinstance(value, Values | np.ndarray | float):
            np.testing.assert_allclose(value, getattr(other.agent, name), tolerance, tolerance, err_msg=name)
        else:
            assert value == getattr(other.agent, name), name
    assert run.curve.equals(other.curve)


@pytest.mark.parametrize("name", ["Q", "DoubleQ", "ExpectedSarsa", "UCB", "Reinforce", "RLearning", "Target"])
def test_agents_compile_and_give_the_interpreters_numbers(name):
    agent = getattr(learners, name)()
    with warnings.catch_warnings(action="error"):
        run = po.learn(Wander(), agent, steps=3000, seed=1)
    assert run.learner.compiled
    # NumPy's exp and pow may round otherwise than the C library's.
    tolerance = 1e-12 if name in ("Reinforce", "UCB") else 0.0
    assert_alike(run, interpreted(Wander(), agent, steps=3000, seed=1), tolerance)


@pytest.mark.parametrize("problem", [Wander(), "Taxi-v4"])
def test_a_call_that_fails_midway_is_undone(problem, monkeypatch):
    monkeypatch.setattr(learner, "_SHORTEST_JOURNAL", 100)
    monkeypatch.setattr(learner, "_STEPS_AFTER_FAILURE", 3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        run = po.learn(problem, learners.Overflowing(), steps=8000, seed=0)
    [warning] = caught
    assert "part of Overflowing" in str(warning.message) and "2**62" in str(warning.message)
    assert_alike(run, interpreted(problem, learners.Overflowing(), steps=8000, seed=0))


def test_fusing_changes_nothing(monkeypatch):
    plain = po.learn(Wander(), Q(), steps=50_000, seed=0)
    monkeypatch.setattr(learner, "_FUSED_FROM", 0)
    assert_alike(plain, po.learn(Wander(), Q(), steps=50_000, seed=0))


@dataclass
class Faulty(Q):
    fault: int = 0
    steps = 0

    def act(self, state, allowed, rng):
        if self.steps == 5000 and self.fault == 2:
            return 4
        return super().act(state, allowed, rng)

    def update(self, state, action, reward, next_state, done):
        self.steps += 1
        if self.steps == 5000 and self.fault == 0:
            self.visits[len(self.visits)] += 1
        if self.steps == 5000 and self.fault == 1:
            raise ValueError(f"at step {self.steps}")


@pytest.mark.parametrize(
    "fault, words",
    [
        (
            0,
            r"test_compiled.py:\d+: IndexError.*\n +self.visits\[len.*\nIt happened in Faulty.update, in state",
        ),
        (1, r"test_compiled.py:\d+: ValueError: at step 5000\n"),
        (2, r"act returned 4, which is not one of the allowed"),
    ],
)
def test_a_rare_fault_shows_the_users_line(fault, words):
    with pytest.raises(po.ModelError, match=words):
        po.learn(Stock(), Faulty(fault=fault), steps=10_000, seed=0)


def test_an_agent_that_cannot_be_compiled_is_interpreted():
    with pytest.warns(po.InterpretedWarning, match=r"learners.py:\d+: Sweeping runs in the interpreter"):
        run = po.learn("cliff-walking", learners.Sweeping(), steps=3000, seed=0)
    assert run.score.mean == -13


@dataclass
class Swapping(Q):
    odd = po.ByState(0.0)
    even = po.ByState(1.0)

    def update(self, state, action, reward, next_state, done):
        old = self.odd
        self.odd = self.even + 1
        self.even = old.copy()


@pytest.mark.filterwarnings("ignore::playout.InterpretedWarning")
def test_replacing_a_table_leaves_the_old_one_to_whoever_holds_it():
    agent = po.learn(po.tabulate(Stock()), Swapping(), steps=100, seed=0).agent
    assert (agent.odd[0], agent.even[0]) == (50, 51)


def test_foreign_randomness_is_refused():
    class Foreign(Q):
        def act(self, state, allowed, rng):
            return np.random.choice(allowed)

    with pytest.raises(po.ModelError, match="draws random numbers that playout cannot see"):
        po.learn(Stock(), Foreign(), steps=10)
