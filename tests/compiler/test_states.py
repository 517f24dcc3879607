"""A model gets each state back as it returned it, however late an unusual one turns up."""

import enum
import pickle
from collections import Counter, OrderedDict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import playout as po
from playout.compiler import program
from playout.errors import InterpretedWarning, ModelError

pytestmark = pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")

LATE = 250  # More steps than the trial takes.
Open, Shut = namedtuple("Open", "level"), namedtuple("Shut", "level")


@dataclass
class Pump:
    wear: int


@dataclass
class Spare:
    wear: int


class Gear(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Colour(enum.StrEnum):
    RED = "red"


class Changing(po.Model):
    """After `LATE` steps the second half of the state is `change` of itself, and the next step pays `probe` of it."""

    actions = [0]

    def start(self, rng):
        return 0, self.first()

    def step(self, state, action, rng):
        t, part = state
        if t == LATE:
            return (t + 1, self.change(part)), 0.0, False
        if t > LATE:
            return (t, self.first()), 1.0 * self.probe(part), True
        return (t + 1, part), 0.0, False


def changing(first, change, probe):
    members = {"first": first, "change": change, "probe": probe}
    return type("Late", (Changing,), {name: staticmethod(f) for name, f in members.items()})()


def write_one_read_other(pair):
    pair[0][0] = 7
    return pair[1][0]


def write_key_read_other(pair):
    one, other = pair
    one["n"] = 7
    return other["n"]


def wear_one_read_other(pair):
    one, other = pair
    one.wear += 7
    return other.wear


def store_a_half(cells):
    cells[0] = 0.5
    return cells[0] + 1


CASES = {
    "other NamedTuple": (lambda: Open(1), lambda x: Shut(1), lambda x: isinstance(x, Shut)),
    "NamedTuple for tuple": (lambda: (1,), lambda x: Shut(1), lambda x: isinstance(x, Shut)),
    "tuple for NamedTuple": (lambda: Open(1), lambda x: (1,), lambda x: not isinstance(x, Open)),
    "other dataclass": (lambda: Pump(1), lambda x: Spare(1), lambda x: isinstance(x, Spare)),
    "dict order": (lambda: {"a": 1, "b": 2}, lambda x: {"b": 2, "a": 1}, lambda x: next(iter(x.values()))),
    "new key": (lambda: {"a": 1}, lambda x: {"a": 1, "b": 2}, len),
    "Counter for dict": (lambda: {"a": 1}, lambda x: Counter(x), lambda x: x["b"] + 1),
    "OrderedDict": (lambda: OrderedDict(a=1, b=2), lambda x: x, lambda x: x.popitem(last=False)[1]),
    "list for array": (lambda: np.array([1, 2]), lambda x: [1, 2], lambda x: len(x * 2)),
    "array for list": (lambda: [1, 2], lambda x: np.array(x), lambda x: len(x * 2)),
    "tuple for list": (lambda: [1, 2], lambda x: (1, 2), lambda x: x == (1, 2)),
    "list for tuple": (lambda: (1, 2), lambda x: [1, 2], lambda x: x == [1, 2]),
    "longer list": (lambda: [1, 2], lambda x: [*x, 3], sum),
    "longer array": (lambda: np.ones(2), lambda x: np.ones(3), len),
    "set": (lambda: 0, lambda x: {4, 5}, sum),
    "deque": (lambda: deque([1], maxlen=1), lambda x: deque([1], maxlen=2), lambda x: len(x + x)),
    "list twice": (lambda: [[0], [0]], lambda x: [[0]] * 2, write_one_read_other),
    "array twice": (lambda: (np.zeros(2), np.zeros(2)), lambda x: (x[0], x[0]), write_one_read_other),
    "view": (lambda: (np.zeros(2), np.zeros(1)), lambda x: (x[0], x[0][:1]), write_one_read_other),
    "dict twice": (lambda: ({"n": 0}, {"n": 0}), lambda x: (x[0], x[0]), write_key_read_other),
    "dataclass twice": (lambda: (Pump(0), Pump(0)), lambda x: (x[0], x[0]), wear_one_read_other),
    "wider floats": (
        lambda: np.zeros(1, np.float32),
        lambda x: np.full(1, 0.1),
        lambda x: 1e9 * (x[0] - 0.1) + 1,
    ),
    "wider ints": (lambda: np.zeros(1, np.int8), lambda x: np.full(1, 100), lambda x: (x + x)[0]),
    "ints for floats": (lambda: np.zeros(1), lambda x: np.zeros(1, np.int64), store_a_half),
    "bool for int": (lambda: 0, lambda x: True, lambda x: x is True),
    "int for bool": (lambda: False, lambda x: 1, lambda x: x is not True),
    "int for float": (lambda: 0.5, lambda x: 1, lambda x: isinstance(x, int)),
    "float for int": (lambda: 0, lambda x: 10.0, lambda x: len(f"{x}")),
    "int under %s": (lambda: 0.5, lambda x: 10, lambda x: len("%s" % x)),  # noqa: UP031
    "tuple under getattr": (lambda: Open(1), lambda x: (1,), lambda x: getattr(x, "level", 5)),
    "NumPy's bool": (lambda: False, lambda x: np.ones(1)[0] > 0, lambda x: ~x + 1),
    "member for int": (lambda: 0, lambda x: Gear.HIGH, lambda x: x is Gear.HIGH),
    "member for string": (lambda: "blue", lambda x: Colour.RED, lambda x: x is Colour.RED),
    "large int": (lambda: 1, lambda x: x * 2**62 * 4, lambda x: x % 1000),
    "NaN": (lambda: 0.5, lambda x: x * np.nan, lambda x: x != x),
}


def by_hand(model):
    state, total, done = model.start(None), 0.0, False
    while not done:
        state, reward, done = model.step(state, 0, None)
        total += reward
    return total


@pytest.mark.parametrize("may_compile", [True, False], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("case", CASES)
def test_a_late_change_is_kept(case, may_compile, monkeypatch):
    if not may_compile:
        monkeypatch.setattr(program, "MAX_STATE_WORDS", -1)
    model = changing(*CASES[case])
    assert po.solve(model).value == pytest.approx(by_hand(model)) != 0


class Shelves(po.Model):
    """Now and then both shelves become one list. Stocking the first then stocks the second, which pays."""

    actions = ["wait", "stock"]
    horizon = 2

    def __init__(self, chance):
        self.chance = chance

    def start(self, rng):
        return [[0], [0]]

    def step(self, shelves, action, rng):
        if action == "stock":
            shelves[0][0] = 1
        reward = shelves[1][0] / self.chance - 0.25 * (action == "stock")
        return [[0]] * 2 if rng.random() < self.chance else [[0], [0]], reward, False


def test_a_compiled_model_stays_compiled_and_says_what_is_odd():
    task = po.prepare(Shelves(1e-6))
    with pytest.warns(InterpretedWarning, match="part of Shelves .* stands in it twice") as caught:
        best = po.solve(task)
    assert (task.route, len(caught)) == ("compiled", 1)
    assert best.value == pytest.approx(1 - 0.25e-6, abs=1e-12)
    assert (best.policy([[0]] * 2), best.policy([[0], [0]])) == ("stock", "wait")


def test_every_method_sees_an_odd_state(tmp_path):
    model, exact = Shelves(0.25), 1 - 0.25 * 0.25
    best = po.solve(model)
    best.policy.save(tmp_path / "best.safetensors")
    learned = po.learn(model, po.QLearning(), steps=20_000, seed=0).policy

    def rule(shelves):
        shelves[0][0] = 5
        return "stock" if shelves[1][0] == 5 else "wait"

    pickled = pickle.loads(pickle.dumps(best.policy))
    for policy in best.policy, po.load(tmp_path / "best.safetensors"), pickled, learned, rule:
        assert po.evaluate(model, policy, exact=True).mean == pytest.approx(exact)
    for policy in rule, po.MCTS(model, simulations=100, seed=0):
        assert po.evaluate(model, policy, episodes=400, seed=0).mean == pytest.approx(exact, abs=0.4)
    assert len(best.values.to_frame()) == 2
    assert "[[0], [0]]" in repr(best)


def test_a_run_with_odd_states_resumes(tmp_path):
    def run(**options):
        return po.learn(Shelves(0.25), po.QLearning(), steps=2000, seed=0, **options).policy

    run(checkpoint=tmp_path / "run")
    resumed = run(checkpoint=tmp_path / "run")
    assert (resumed([[0]] * 2, 1), resumed([[0], [0]], 1)) == ("stock", "wait")


def test_a_network_reads_an_odd_state_only_if_it_has_the_same_numbers():
    assert po.learn(Shelves(0.25), po.DQN(), steps=1500, seed=0).policy([[0]] * 2) in Shelves.actions
    with pytest.raises(po.PlayoutError, match=r"\[1, 2, 3\].* a network cannot read it"):
        po.learn(changing(*CASES["longer list"]), po.DQN(), steps=1500, seed=0)


@pytest.mark.parametrize("case", ["other NamedTuple", "dict order", "set", "deque", "array twice", "NaN"])
def test_an_odd_state_is_stored_as_it_is(case, tmp_path):
    model = changing(*CASES[case])
    po.solve(model).policy.save(tmp_path / "best.safetensors")
    policy = po.load(tmp_path / "best.safetensors")
    assert po.evaluate(model, policy, exact=True).mean == pytest.approx(by_hand(model))


def test_equal_named_tuples_of_two_classes_are_two_states():
    class Gate(po.Model):
        actions, horizon = [0], 5

        def start(self, rng):
            return Open(frozenset())

        def step(self, gate, action, rng):
            return (Shut if isinstance(gate, Open) else Open)(frozenset()), isinstance(gate, Shut), False

    assert po.solve(Gate()).value == 2


def test_a_state_that_cannot_be_kept_is_refused_by_name():
    with pytest.raises(ModelError, match="a bytearray can be neither hashed nor taken apart"):
        po.solve(changing(lambda: 0, lambda x: bytearray(1), len))


@pytest.mark.filterwarnings("error")
def test_changes_that_cannot_show_cost_nothing():
    model = changing(lambda: (Open(0), np.array([0, 0]), [[0]] * 2), lambda x: x, lambda x: x[0].level + 1)
    assert po.solve(model).value == 1

    class Drift(po.Model):
        actions, horizon = [0], 3

        def start(self, rng):
            return 0, np.array([0, 0])

        def step(self, state, action, rng):
            return (state[0] > 0, state[1] + 0.5), state[1].sum(), False

    assert po.solve(Drift()).value == 3
