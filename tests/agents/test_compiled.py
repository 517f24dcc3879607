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


@pytest.mark.parametrize(
    "name", ["Q", "DoubleQ", "ExpectedSarsa", "UCB", "Reinforce", "RLearning", "Target", "NStep", "Replay"]
)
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


def test_a_list_that_gets_wider_items_loses_none():
    class Mixed(Q):
        def __init__(self):
            self.items = []

        def update(self, state, action, reward, next_state, done):
            items = self.items
            items.append(0.5 if len(items) > 100 else 1)

    with pytest.warns(po.InterpretedWarning):
        run = po.learn(Stock(), Mixed(), steps=1000, seed=0)
    assert run.agent.items == [1] * 101 + [0.5] * 899


def test_foreign_randomness_is_refused():
    class Foreign(Q):
        def act(self, state, allowed, rng):
            return np.random.choice(allowed)

    with pytest.raises(po.ModelError, match="draws random numbers that playout cannot see"):
        po.learn(Stock(), Foreign(), steps=10)


def test_a_fraction_stored_in_a_table_of_ints_is_pointed_out():
    class Truncating(Q):
        def update(self, state, action, reward, next_state, done):
            self.visits[state] += 1.5

    with pytest.warns(po.InterpretedWarning, match=r"Declare the table with 0.0.*\n +self.visits\[state\]"):
        run = po.learn(Stock(), Truncating(), steps=500, seed=0)
    assert sum(run.agent.visits) == 500


class Vectors(po.Agent):
    """It puts vectors with ties, NaN and infinities through each operation that has a loop of its own."""

    def __init__(self, length):
        self.length = length
        self.cells = np.zeros((2, length))
        self.found = np.zeros((400, 14))
        self.steps = 0

    def act(self, state, allowed, rng):
        return allowed[0]

    def scaled(self, row):
        return row * 2.0

    def update(self, state, action, reward, next_state, done, rng):
        self.cells[rng.integers(2), rng.integers(self.length)] = rng.choice(
            (1.0, 2.0, -3.0, -np.inf, np.nan, 0.0)
        )
        if self.steps % 20 == 0:
            self.cells[:] = 0.5
        picks = rng.integers(-self.length, self.length, size=self.length)
        row = self.cells[0]
        taken = self.cells[-1, picks]
        before = last = row + 1
        for i in range(3):
            before, last = last, row - i
        found = self.found[self.steps]
        found[0] = self.cells[1, picks].argmax()
        found[1] = np.min(row[picks])
        found[2] = taken.argmin() + np.argmax(picks)
        found[3] = row.max()
        found[4] = np.flatnonzero(row >= taken).sum()
        found[5] = np.where(row != 1)[0].sum()
        found[6] = picks[np.isfinite(taken)].sum()
        found[7] = (3 / row)[-1] + (picks / 2)[0]
        found[8] = np.sqrt(row * picks)[0]
        found[9] = before[0] + 10 * last[0]
        found[10] = (self.scaled(row) - self.scaled(taken))[0]
        found[11] = len(picks[picks < 0.5])
        alias = taken
        taken += 1.0
        found[12] = alias[0]
        found[13] = sum([(row + j)[0] for j in range(2)])
        self.steps += 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "error::playout.InterpretedWarning")
@pytest.mark.parametrize("length", [17, 64, 65])
def test_operations_on_vectors_give_numpys_results(length):
    run = po.learn(Stock(), Vectors(length), steps=400, seed=0)
    assert run.learner.compiled
    assert_alike(run, interpreted(Stock(), Vectors(length), steps=400, seed=0))
