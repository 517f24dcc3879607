"""Whole models: compiled and interpreted runs agree, faults name the line, and nothing is ever stale."""

import gc
import math
import os
import random
import statistics
import subprocess
import sys
import time
import uuid
import warnings
import weakref
from dataclasses import dataclass, field
from types import ModuleType

import cloudpickle
import gymnasium
import numpy as np
import pandas as pd
import pytest

import playout as po
from playout.compiler import build, program
from playout.compiler.passes import substitution
from playout.errors import InterpretedWarning, ModelError
from playout.problems.load import prepare
from playout.runtime.random import MODEL
from tests.compiler import first_drafts as drafts


def walk(task, steps=400):
    sim, chooser, seen = task.simulator(), po.Random(5), []
    sim.rng.restart(7, MODEL, 0)
    sim.start()
    for _ in range(steps):
        reward, done = sim.step(sim.random_action(chooser))
        seen.append(
            (
                None if done else np.array(task.codec.decode(sim.state), object).tolist(),
                reward,
                sim.rng.position,
            )
        )
        if done:
            sim.start()
    return seen


def interpreted(model, monkeypatch):
    with monkeypatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(program, "MAX_STATE_WORDS", -1)
        return prepare(model)


@pytest.mark.parametrize(
    "model",
    [
        drafts.Admission(),
        drafts.Admission(patience=2),
        drafts.Perishable(),
        drafts.InsuredMachine(),
        drafts.Battery(),
        drafts.Triples(),
        drafts.Maze(),
        drafts.Ambulances(),
        drafts.Vault(),
        drafts.Duel(),
        drafts.Pricing(),
        drafts.Maintain(),
        drafts.Repair(),
        drafts.Kalah(),
        drafts.ShutTheBox(),
        drafts.Arbitrage(),
        drafts.Grocer(),
        drafts.Lottery(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_first_drafts_compile_and_mean_what_python_means(model, monkeypatch):
    fast, slow = prepare(model), interpreted(model, monkeypatch)
    assert (fast.route, slow.route) == ("compiled", "interpreted")
    assert walk(fast) == walk(slow)
    ours, theirs = po.solve(fast), po.solve(slow)
    assert ours.values.states == theirs.values.states
    np.testing.assert_allclose(np.asarray(ours.values), np.asarray(theirs.values), atol=1e-9)


@pytest.mark.parametrize("model", [drafts.ArrayNoughts(), drafts.TupleNoughts()], ids=["array", "tuple"])
def test_board_games(model, monkeypatch):
    assert walk(prepare(model)) == walk(interpreted(model, monkeypatch))
    best = po.solve(model)
    assert (best.value, best.n_states) == (0, 4520)  # The positions in which the game is not over.


def counter(step, start=0, **members):
    members = {"actions": (0, 1), "horizon": 3, "start": lambda self, rng: start, "step": step, **members}
    return type("Counter", (po.Model,), members)()


def test_a_float_in_a_rare_branch_widens_the_field():
    model = counter(lambda self, n, a, rng: (n + (0.5 if rng.random() < 1e-6 else 1), n, False))
    assert po.solve(model).value == pytest.approx(3 - 1.5e-6, abs=1e-12)


def test_none_in_a_rare_branch_widens_the_field():
    def step(self, state, action, rng):
        return (state[0] + 1, None if state[0] > 300 else 1), state[1] is None, False

    assert po.solve(counter(step, (0, 1), horizon=400)).value == 98


@pytest.mark.parametrize("model", [drafts.Ambulances(), drafts.Duel(), drafts.Pricing(), drafts.Maintain()])
def test_policies_over_objects_are_stored(model, tmp_path):
    best = po.solve(model)
    best.policy.save(tmp_path / "best.safetensors")
    loaded = po.load(tmp_path / "best.safetensors")
    assert {type(state) for state in best.values.states} == {type(model.start(po.Random(0)))}
    assert all(loaded(state) == best.policy(state) for state in best.values.states)


def test_a_rule_may_read_a_dataclass_and_choose_none():
    def nearest(fleet):
        return fleet.call if fleet.call is not None and not fleet.busy[fleet.call] else None

    model = drafts.Ambulances()
    listed = {state: nearest(state) for state in po.solve(model).values.states}
    assert po.evaluate(model, nearest, exact=True).mean == pytest.approx(
        po.evaluate(model, listed, exact=True).mean
    )


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda self, n, a, rng: (n + 1, float("nan") if n == 300 else 0, False), "the reward is nan"),
        (lambda self, n, a, rng: (n + 1, None if n == 300 else 0, False), "the reward is None"),
        (lambda self, n, a, rng: (n + 1, "1" if n == 300 else 0, False), "the reward is '1'"),
        (lambda self, n, a, rng: (n + 1, 0, None if n == 300 else False), "done must be True or False"),
        (lambda self, n, a, rng: (None if n == 300 else n + 1, 0, False), "it is None"),
        (lambda self, n, a, rng: (bytearray(1) if n == 300 else n + 1, 0, False), "cannot be kept"),
        (lambda self, n, a, rng: (n + 1, 1 // (300 - n), False), "ZeroDivisionError"),
        (lambda self, n, a, rng: (n + 1, rng.binomial(2, n / 299), False), "between 0 and 1"),
    ],
)
@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
def test_a_fault_beyond_the_trial_names_the_line(step, message):
    with pytest.raises(ModelError, match=rf"test_program.py:{step.__code__.co_firstlineno}: .*{message}"):
        po.solve(counter(step, horizon=400))


def roll():
    from random import randint

    return randint(1, 6)


def hidden_roll():
    return sys.modules["random"].random()  # The line to blame.


class Keeps(po.Model):
    actions, horizon = (0, 1), 3

    def __init__(self):
        self.visits, self.table, self.rng = [], np.zeros(2), np.random.default_rng()

    def start(self, rng):
        return 0


def assigns(self, n, a, rng):
    if n > 1000:
        self.horizon += 1  # The line to blame.
    return n, 0, False


def appends(self, n, a, rng):
    self.visits.append(n)  # The line to blame.
    return n, 0, False


def fills(self, n, a, rng):
    self.table[a] += 1  # The line to blame.
    return n, 0, False


def fills_rarely(self, n, a, rng):
    if n > 1000:
        self.table[a] = 1  # The line to blame.
    return n, 0, False


def counts(self, n, a, rng):
    global CALLS
    CALLS = n  # The line to blame.
    return n, 0, False


@pytest.mark.parametrize("step", [assigns, appends, fills, fills_rarely, counts])
def test_hidden_state_is_refused_at_its_line(step):
    with pytest.raises(ModelError, match=r"changes something outside the state.*\n.*The line to blame"):
        prepare(type("Model", (Keeps,), {"step": step})())


def through_another_name(self, n, a, rng):
    visits = self.visits
    if n == 300:
        visits.append(n)
    return n + 1, len(visits), False


def through_a_view(self, n, a, rng):
    if n == 300:
        self.table.flat[0] = 1
    return n + 1, self.table[0], False


@pytest.mark.parametrize(("step", "now"), [(through_another_name, r"\[300\]"), (through_a_view, "array")])
@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
def test_a_change_to_self_beyond_the_trial_is_refused(step, now):
    with pytest.raises(ModelError, match=f"(?s)changes something outside the state.*is now {now}"):
        po.solve(type("Model", (Keeps,), {"step": step, "horizon": 400})())


def test_a_list_that_stands_twice_in_the_first_state_stays_one_list():
    def in_place(self, rows, a, rng):
        rows[0][a] = 1
        return rows, sum(rows[1]), False

    with pytest.warns(InterpretedWarning, match="has one list or array twice"):
        assert po.solve(counter(in_place, [[0] * 2] * 2)).value == 1 + 2 + 2
    assert po.solve(counter(lambda self, rows, a, rng: (rows[::-1], a, False), [[0] * 2] * 2)).value == 3


@dataclass(unsafe_hash=True)
class Basket:
    items: frozenset = frozenset()


class Bare:
    items = frozenset()


def gathers(self, basket, item, rng):
    basket.items |= {item}
    return basket, len(basket.items), False


@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
def test_an_interpreted_step_has_its_own_copy_of_a_hashable_state():
    assert po.solve(counter(gathers, Basket())).value == 1 + 2 + 2
    with pytest.raises(ModelError, match="Make the class a dataclass"):
        prepare(type("Model", (Keeps,), {"step": gathers, "start": lambda self, rng: Bare()})())


@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
def test_a_policy_with_a_memory_has_no_exact_value():
    asked, model = [], counter(lambda self, n, a, rng: (n + 1, a, False))

    def alternate(n):
        asked.append(n)
        return len(asked) % 2

    assert po.evaluate(model, alternate, episodes=10).mean == 1.5
    with pytest.raises(ModelError, match="chooses differently when it is asked again"):
        po.evaluate(model, alternate, exact=True)
    assert po.evaluate(model, lambda n: asked.append(n) or 1, exact=True).mean == 3


@pytest.mark.parametrize(
    ("step", "line"),
    [
        (lambda self, n, a, rng: (n, random.random() if n else 0, False), "random.random"),
        (lambda self, n, a, rng: (n, np.random.default_rng().normal(), False), "default_rng"),
        (lambda self, n, a, rng: (n, self.rng.normal(), False), "self.rng"),
        (lambda self, n, a, rng: (n, self.demand.rvs(), False), "rvs"),
        (lambda self, n, a, rng: (n, roll(), False), "from random import"),
        (lambda self, n, a, rng: (n, hidden_roll(), False), "The line to blame"),
    ],
)
def test_foreign_randomness_is_refused_at_its_line(step, line):
    with pytest.raises(ModelError, match=rf"random numbers that playout cannot see.*\n.*{line}"):
        prepare(type("Model", (Keeps,), {"step": step})())


class Claims(po.Model):
    """One year in a million brings a claim, whose size `draw` gives."""

    actions = [0]

    def __init__(self, draw, first=0):
        self.draw, self.first = draw, first
        self.sizes, self.space = pd.Series([1.0, 2.0]), gymnasium.spaces.Discrete(2)

    def start(self, rng):
        return self.first

    def step(self, state, action, rng):
        return state, self.draw(self) if rng.random() < 1e-6 else 0.0, True


@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
@pytest.mark.parametrize("first", [0, frozenset()], ids=["laid out", "boxed"])
@pytest.mark.parametrize(
    ("draw", "line"),
    [
        (lambda model: model.sizes.sample().iloc[0], "sizes.sample"),
        (lambda model: statistics.NormalDist().samples(1)[0], "NormalDist"),
        (lambda model: model.space.sample(), "space.sample"),
        (lambda model: uuid.uuid4().int % 2, "uuid4"),
        (lambda model: os.urandom(1)[0], "urandom"),
    ],
)
def test_a_draw_in_a_library_is_refused_on_a_rare_branch(draw, line, first):
    with pytest.raises(ModelError, match=rf"random numbers that playout cannot see.*\n.*{line}"):
        po.solve(Claims(draw, first))


@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
def test_a_hidden_draw_is_named_on_the_line_that_it_shares_with_a_draw_from_rng():
    class Direct(Claims):
        def step(self, state, action, rng):
            return state, self.sizes.sample().iloc[0] if rng.random() < 1e-6 else 0.0, True

    with pytest.raises(ModelError, match=r"cannot see.*\n.*sizes.sample"):
        po.solve(Direct(None))


@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
def test_a_library_call_with_a_seed_and_a_policy_that_draws_are_not_refused():
    model = Claims(lambda model: model.sizes.sample(2, random_state=0).sum())
    assert po.solve(model).value == pytest.approx(3e-6)
    assert po.evaluate(model, lambda state: model.sizes.sample().index[0] * 0, episodes=5, seed=0).mean == 0


def test_the_compiled_copies_of_a_dropped_model_are_freed(monkeypatch):
    monkeypatch.setattr(build, "_DEBUG", True)  # Or stored machine code would do.
    model = counter(lambda self, n, a, rng: (n + 1, 17.25 * a, False))
    task = prepare(model)
    assert po.solve(task).value == 3 * 17.25
    remains = [weakref.ref(model), weakref.ref(task.program._scan.copies)]
    del model, task
    for _ in range(3):  # Numba lets go of a function's callees only when it is itself collected.
        gc.collect()
    assert [part() for part in remains] == [None, None]


def test_a_model_that_reads_the_clock_is_refused():
    with pytest.raises(ModelError, match="the same call with the same draws"):
        prepare(counter(lambda self, n, a, rng: (time.perf_counter_ns(), 0, False)))


def test_new_parameters_compile_nothing_and_are_never_stale():
    first = po.solve(drafts.Perishable(most=1)).value
    compiled, model = len(build._built), drafts.Perishable(most=2)
    second = po.solve(model).value
    before = prepare(model).fingerprint
    model.actions.pop()
    assert po.solve(model).value == first != second
    assert prepare(model).fingerprint != before
    assert len(build._built) == compiled


def test_a_change_in_place_is_seen_but_not_by_a_task_that_is_ready():
    model = drafts.Battery()
    task = prepare(model)
    before, compiled = po.solve(task).value, len(build._built)
    model.tariff.moves[:] = np.eye(3)
    assert po.solve(model).value == 0 < before == po.solve(task).value
    assert po.solve(drafts.Battery(loss=1.0)).value < before
    assert len(build._built) == compiled


LEVEL = 0


def test_a_policys_own_numbers_compile_nothing(monkeypatch):
    def score(rule):
        return po.evaluate(drafts.Perishable(), rule, exact=True).mean

    def up_to(level):
        return lambda stock: max(level - sum(stock), 0)

    def by_global(stock):
        return max(LEVEL - sum(stock), 0)

    assert score(up_to(0)) == score(by_global) == 0
    compiled = len(build._built)
    monkeypatch.setitem(globals(), "LEVEL", 2)
    assert score(up_to(2)) == score(by_global) > 0
    assert len(build._built) == compiled


NOTEBOOK = """
import enum, playout as po
BONUS, TABLE = 1, [10]
class Size(enum.Enum):
    BIG = 100
class Rules:
    FEE = 1000
def helper():
    return BONUS + TABLE[0] + Size.BIG.value + Rules.FEE + other.more()
class Once(po.Model):
    actions = [0]
    def start(self, rng):
        return 0
    def step(self, state, action, rng):
        return 0, helper(), True
"""


def test_every_edit_in_a_notebook_is_seen():
    other = ModuleType("other")
    exec("def more(): return 0", vars(other))
    cells = {"__name__": "notebook", "other": other}
    exec(NOTEBOOK, cells)
    prints = set()
    for scope, edit, value in [
        (cells, "", 1111),
        (cells, "BONUS = 2", 1112),
        (cells, "TABLE[0] = 20", 1122),
        (cells, "class Size(enum.Enum): BIG = 200", 1222),
        (cells, "Rules.FEE = 2000", 2222),
        (vars(other), "def more(): return 0.5", 2222.5),
        (cells, "def helper(): return -1", -1),
    ]:
        exec(edit, scope)
        task = prepare(cells["Once"]())
        assert walk(task, 1)[0][1] == value
        prints.add(task.fingerprint)
    assert len(prints) == 7


SCRIPT = """
import warnings, numpy as np, playout as po
from playout.compiler import build
from playout.problems.load import prepare
DIE, PAY, SIDES = po.Distribution([1, 2], [0.5, 0.5]), np.arange(2000.0), {"heads", "tails", "edge"}
class Game(po.Model):
    actions = [0]
    def start(self, rng):
        return 0
    def step(self, state, action, rng):
        return 0, PAY[rng.draw(DIE)] + ("edge" in SIDES), True
class Slow(Game):
    def step(self, state, action, rng):
        return 0, len(repr([state])), True
compiles, compile = [], build._compile
build._compile = lambda *args: compiles.append(1) or compile(*args)
warnings.simplefilter("ignore")
tasks = prepare(Game()), prepare(Slow())
print(len(compiles), *(task.route + task.fingerprint for task in tasks))
"""


def test_a_second_process_compiles_nothing_not_even_what_failed():
    def run(script, seed):
        environment = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable], input=script, text=True, env=environment).split()

    script = SCRIPT.replace("return 0\n", f"return {time.time_ns()}\n")
    first, second = run(script, "1"), run(script, "2")
    assert (first[0], second[0]) == ("2", "0")
    assert first[1:] == second[1:]
    assert first[1].startswith("compiled") and first[2].startswith("interpreted")


def test_a_model_that_came_by_cloudpickle_compiles():
    model = cloudpickle.loads(cloudpickle.dumps(counter(lambda self, n, a, rng: (n, 2 * a, False))))
    assert po.solve(model).value == 6


@dataclass(frozen=True)
class Node:
    depth: int = 0
    note: str = field(default="", compare=False)


@pytest.mark.parametrize(
    ("step", "start", "value", "reason"),
    [
        (lambda self, word, a, rng: (word + b"a" * a, len(word), False), b"", 3, "a bytes is not a number"),
        (lambda self, rows, a, rng: ([*rows, [a]], len(rows), False), [], 3, "make each item a tuple"),
        (lambda self, node, a, rng: (Node(node.depth + a), node.depth, False), Node(), 3, "a Node is not"),
    ],
)
def test_any_hashable_state_runs_in_the_interpreter_after_one_warning(step, start, value, reason):
    with pytest.warns(InterpretedWarning) as caught:
        assert po.solve(counter(step, start)).value == value
    [warning] = caught
    assert str(warning.message).startswith("test_program.py:")
    assert reason in str(warning.message)


def test_a_slow_step_keeps_the_trial_short():
    def step(self, n, a, rng):
        began = time.thread_time()
        while time.thread_time() < began + 0.02:
            pass
        return n + 1, 0, False

    with pytest.warns(InterpretedWarning):
        assert len(prepare(counter(step)).program.trial.calls) < 20


def test_compiled_code_that_departs_from_python_is_not_used(monkeypatch):
    monkeypatch.setitem(substitution.SUBSTITUTES, math.erf, math.erfc)
    monkeypatch.setattr(build.cache, "save", lambda *args: None)
    model = counter(lambda self, n, a, rng: (n, 0, False), allowed=lambda self, n, a: math.erf(-a) >= 0)
    with pytest.warns(InterpretedWarning, match="allows an action that Python forbids"):
        assert prepare(model).route == "interpreted"


def test_an_interpreted_model_is_not_tried_beyond_its_horizon():
    class Trader(po.Model):
        actions = (-1, 0, 1)
        horizon = 4
        prices = (3, 1, 4, 2)

        def start(self, rng):
            return 0, frozenset()

        def allowed(self, state, buy):
            return len(state[1]) + buy in (0, 1)

        def step(self, state, buy, rng):
            day, held = eval("state")  # This keeps it in the interpreter.
            return (day + 1, frozenset(range(len(held) + buy))), -buy * self.prices[day], False

    with pytest.warns(InterpretedWarning):
        assert po.solve(Trader()).value == pytest.approx(3)
