import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property

import cloudpickle
import pytest

import playout as po
from playout.problems.scripts import load_script


class Stepping(po.Model):
    def step(self, state, action, rng):
        return state, 0.0, True


@dataclass(frozen=True)
class Derived(Stepping):
    size: int = 3
    cap: int | None = None
    average = True

    def __post_init__(self):
        vars(self).update(actions=range(self.size), cap=self.cap or 2 * self.size)


class Plain(Stepping):
    bonus = 1

    def __init__(self, size=3, price=2):
        self.size, self.price, self.fee = size, price, 5
        self.horizon, self.total = size, size * price + self.fee + self.bonus

    @cached_property
    def double(self):
        return 2 * self.size


class Forgetful(Stepping):
    def __init__(self, mean=5, price=2):
        self.price, self.demand = price, [mean] * 2


class Fixed(Stepping):
    size = 3
    actions = range(size)


def test_derived_attributes_follow_the_parameters():
    model = po.problem(Derived(), size=5)
    assert (model.actions, model.cap) == (range(5), 10)
    assert po.problem(Derived(cap=4), size=5).cap == 4
    original = Plain(price=10)
    assert original.double == 6
    model = po.problem(original, size=4)
    assert (model.total, model.horizon, model.double, original.total) == (46, 4, 8, 36)


def test_attributes_that_init_does_not_take():
    model = po.problem(po.problem(po.problem(Plain, bonus=100), fee=0), size=1)
    assert type(model) is Plain and model.total == 102 and Plain.bonus == 1


def test_arguments_that_were_not_kept_are_never_guessed():
    assert po.problem(Forgetful(), price=3).demand == [5, 5]
    assert vars(po.problem(Forgetful(7, 4), mean=8)) == {"price": 4, "demand": [8, 8]}
    with pytest.raises(po.PlayoutError, match="mean"):
        po.problem(Forgetful(mean=7), price=3)


def test_the_objective_is_set_on_a_copy_and_survives_new_parameters():
    original = Derived()
    model = po.problem(po.problem(original, discount=0.9, time_limit=7), size=4)
    assert (model.discount, model.average, model.time_limit) == (0.9, False, 7)
    assert (original.discount, original.average) == (1, True)
    again = po.problem(model, average=True, time_limit=None)
    assert (again.discount, again.average, again.time_limit) == (1, True, None)
    assert po.problem(po.problem(Plain(), horizon=None), size=9).horizon is None


def test_zoo_names_and_factories():
    assert po.problem("lost_sales", penalty=19).penalty == 19
    assert po.problem(lambda size: Plain(size), size=8, discount=0.5).horizon == 8


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (Plain, {"prize": 1}, "Did you mean 'price'"),
        (Derived(), {"sise": 1}, "Did you mean 'size'"),
        (Fixed, {"size": 5}, "computes another attribute"),
        (Plain, {"size": None}, r"test_load.py:\d+: TypeError"),
        (Plain, {"discount": 2}, "discount"),
        (Derived, {"discount": 0.5, "average": True}, "choose one"),
        (Plain, {"masks": False}, "Gymnasium"),
        (po.Table([[[1]]], [[1]]), {"discont": 0.5}, "Did you mean 'discount'"),
        (3, {}, "Expected a problem, not int"),
        ("absent.py", {}, "Cannot read absent.py"),
        ("absent.csv", {}, "Cannot read absent.csv"),
    ],
)
def test_mistakes_are_named(x, options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.problem(x, **options)


SCRIPT = """
from dataclasses import dataclass
import playout as po
from playout import Model
from neighbour_of_script import bonus

@dataclass
class Shop(po.Model):
    price: float = 1.0
    def step(self, state, action, rng):
        return state, self.price + bonus(), True

def rule(state: Shop):
    return Shop

if __name__ == "__main__":
    raise SystemExit("not as a module")
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "neighbour_of_script.py").write_text("def bonus():\n    return 10\n")
    (tmp_path / "shop.py").write_text(SCRIPT)
    yield tmp_path / "shop.py"
    sys.modules.pop("neighbour_of_script", None)


def test_a_model_from_a_file_reaches_another_process(script):
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).step(0, 0, None)[1])"
    sent = cloudpickle.dumps(po.problem(script, price=2.5))
    assert subprocess.check_output([sys.executable, "-c", code], input=sent).strip() == b"12.5"


def test_a_file_runs_once_until_it_changes(script):
    assert load_script(f"{script}:rule")[1](0) is type(po.problem(f"{script}:Shop"))
    script.write_text(SCRIPT.replace("1.0", "7.0"))
    assert po.problem(script).price == 7


@pytest.mark.parametrize(
    ("addition", "name", "message"),
    [
        ("", ":shopp", "Did you mean 'Shop'"),
        ("class Mall(Shop): pass", "", "shop.py:Shop, shop.py:Mall"),
        ("x = 1 / 0", "", r"shop.py:18: ZeroDivisionError.*\n +x = 1 / 0"),
        ("def broken(:", "", "shop.py:18: SyntaxError"),
        ("del Shop", "", "defines no po.Model"),
    ],
)
def test_faults_in_a_file(script, addition, name, message):
    script.write_text(SCRIPT + addition)
    with pytest.raises(po.PlayoutError, match=message):
        po.problem(f"{script}{name}")
