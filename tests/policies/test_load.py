import enum
import json
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import playout as po
from playout.io import storage
from playout.policies.table import TablePolicy
from playout.problems.load import prepare
from playout.runtime.actions import Actions
from playout.runtime.codec import Listed
from tests.experiments.models import Race

STORED = Path(__file__).parent / "stored"


class Sky(enum.Enum):
    CLEAR = "clear"
    RAIN = "rain"


class Day(NamedTuple):
    sky: Sky
    place: str
    stock: tuple[int, float]


DAYS = [Day(Sky.CLEAR, "=home", (1, 0.5)), Day(Sky.RAIN, "café, 2", (2, 0.1))]


def table(states, actions, **answers):
    return TablePolicy(Listed.of(states), Actions(actions), **answers or {"choices": np.arange(len(states))})


@pytest.fixture
def saved(tmp_path):
    table(DAYS, ["walk", "ride"]).save(path := tmp_path / "days.policy")
    return path


@pytest.mark.parametrize(
    ("states", "actions"),
    [
        (DAYS, list(Sky)),
        ([0.5, -2.0], [(0, 1), (1, 0)]),
        ([frozenset({1}), (None, "a", 2**70)], ["stay", 1.5]),
        ([True, False], [None, 7]),
    ],
)
def test_labels_of_every_kind_come_back(states, actions, tmp_path):
    table(states, actions).save(tmp_path / "p")
    assert list(map(po.load(tmp_path / "p"), states)) == actions


def test_files_of_version_one_open():
    assert po.load(STORED / "choices.policy")(("RAIN", "café, 2", (2, 0.1))) == "ride"
    assert po.load(STORED / "shares.policy").probabilities(1) == {"walk": 0.25, "ride": 0.75}


def test_a_policy_alone_does_not_guess_among_forbidden_actions(tmp_path):
    task = prepare(Race())
    known = Listed(task.codec, task.codec.encode_all([(7, 0)]))
    TablePolicy(known, task.actions, choices=np.array([1]), guesses=True, task=task).save(tmp_path / "p")
    alone, bound = po.load(tmp_path / "p"), po.load(tmp_path / "p", Race())
    assert alone((7, 0)) == 2 and bound.probabilities((1, 0)) == {1: 1, 2: 0}
    for policy in alone, pickle.loads(pickle.dumps(bound)):
        with pytest.raises(po.PlayoutError, match=r"po.load\(path, problem\)"):
            policy((1, 0))
    assert {alone.predict((1, 0), action_masks=[1, 0])[0] for _ in range(20)} == {1}


def test_every_truncation_and_changed_byte_is_noticed(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 7):
        saved.write_bytes(whole[:length])
        with pytest.raises(po.PlayoutError, match=r"damaged|not a file that playout saved"):
            po.load(saved)
    saved.write_bytes(whole[:-1] + b"\1")
    with pytest.raises(po.PlayoutError, match="checksum"):
        po.load(saved)


def test_foreign_and_missing_files(saved, tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps({}))
    save_file({"weights": np.zeros(2)}, tmp_path / "weights")
    storage.write(tmp_path / "other", "checkpoint", {}, {})
    with safe_open(saved, "numpy") as file:
        save_file({}, tmp_path / "newer", file.metadata() | {"version": "2"})
    messages = {"pickled": "not a file that", "weights": "not one that", "other": "holds a checkpoint"}
    for name, message in (
        messages | {"newer": "newer playout", "missing": "Cannot read", "": "Cannot read"}
    ).items():
        with pytest.raises(po.PlayoutError, match=message):
            po.load(tmp_path / name)
    with pytest.raises(po.PlayoutError, match="another problem"):
        po.load(saved, Race())


@pytest.mark.parametrize(
    "change",
    [
        lambda metadata, arrays: arrays["choices"].fill(2),
        lambda metadata, arrays: arrays["choices"].fill(-2),
        lambda metadata, arrays: arrays["states"].fill(5),
        lambda metadata, arrays: arrays.update(choices=arrays["choices"][:, :1]),
        lambda metadata, arrays: arrays.update(choices=arrays["choices"][:0]),
        lambda metadata, arrays: arrays.update(states=arrays["states"][:, :2]),
        lambda metadata, arrays: arrays.update(shares=np.full((2, 2), np.nan)),
        lambda metadata, arrays: arrays.pop("choices"),
        lambda metadata, arrays: metadata.pop("actions"),
        lambda metadata, arrays: metadata.update(states={"layout": None}),
        lambda metadata, arrays: metadata["states"]["layout"].update(kind="list"),
    ],
)
def test_inconsistent_contents_are_refused(saved, change):
    stored = storage.read(saved)
    change(stored.metadata, stored.arrays)
    storage.write(saved, stored.kind, json.loads(json.dumps(stored.metadata)), stored.arrays)
    with pytest.raises(po.PlayoutError, match="damaged"):
        po.load(saved)


def test_a_failed_save_keeps_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(po.PlayoutError, match="without pickle"):
        table([object()], [0]).save(saved)
    with pytest.raises(po.PlayoutError, match="Cannot write"):
        table([0], [0]).save(saved.parent / "nowhere" / "p")
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("name", ["lost-sales", "blackjack", "Blackjack-v1", "Taxi-v4", "windy-gridworld"])
def test_csv_reads_back(name, tmp_path):
    best = po.solve(name)
    best.policy.to_csv(tmp_path / "best.csv")
    assert po.load(tmp_path / "best.csv", name).to_frame().equals(best.policy.to_frame())


def test_csv_has_the_users_field_names_and_keeps_text(tmp_path):
    table(DAYS, ["walk", "ride"]).save(tmp_path / "p.csv")
    lines = (tmp_path / "p.csv").read_text(encoding="utf-8").splitlines()
    assert lines[:2] == ["sky,place,stock_0,stock_1,action", "CLEAR,'=home,1,0.5,walk"]
    assert po.load(tmp_path / "p.csv")(("CLEAR", "=home", 1, 0.5)) == "walk"


@pytest.mark.parametrize(
    "text",
    ["action,state_1,state_0\n2,0,7\n", 'state,action\n"(7, 0)",2\n', "left,mover,action\n7,0,2\n"],
)
def test_handwritten_csv(text, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    assert po.load(tmp_path / "p.csv", Race())((7, 0)) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state_0,action\n7,2\n", "no column 'state_1'"),
        ("a,b,c,action\n7,0,0,2\n", "a column for each field"),
        ("state_0,state_1,action\n7,0,3\n", "3 is not one of the problem's actions"),
        ("state_0,state_1,action\n7,x,2\n", "not a state"),
        ("state_0,state_1,step,action\n7,0,1e12,2\n", "more than"),
    ],
)
def test_csv_that_does_not_fit_the_problem(text, message, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(po.PlayoutError, match=message):
        po.load(tmp_path / "p.csv", Race())


class Level(NamedTuple):
    probability: float


class Climb(po.Model):
    actions = ("stay", "climb")

    def start(self, rng):
        return Level(0.25)

    def step(self, state, action, rng):
        return Level(0.5), state.probability, action == "stay" or state.probability == 0.5


def test_csv_of_a_state_with_one_field_that_is_named_like_a_column(tmp_path):
    po.solve(Climb()).policy.to_csv(tmp_path / "p.csv")
    assert po.load(tmp_path / "p.csv", Climb())(Level(0.25)) == "climb"
    (tmp_path / "p.csv").write_text("state,action\nLevel(probability=0.25),stay\n")
    assert po.load(tmp_path / "p.csv", Climb())(Level(0.25)) == "stay"
