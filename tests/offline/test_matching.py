"""A policy and a log that were written by different programs must mean the same by their labels."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import pandas as pd
import pytest

import playout as po


class Job(Enum):
    DRIVE, SELL = "d", "s"


class Van(NamedTuple):
    q: int
    age: int


@dataclass(frozen=True)
class Order:
    job: Job
    count: int


VANS = [Van(q, age) for q in (0, 1) for age in (0, 1)]


def weights(states, actions, policy, folder):
    """Each row's weight, which must be the same from the frame and from its CSV file."""
    log = pd.DataFrame({"state": states, "action": actions, "reward": 1.0, "probability": 0.5})
    log.to_csv(folder / "log.csv", index=False)
    found, again = (po.evaluate_log(source, policy).weights.tolist() for source in (log, folder / "log.csv"))
    assert found == again
    return found


@pytest.mark.parametrize("columns", ["q age", "age q", "queue years", "queue age"])
@pytest.mark.parametrize("dress", [Van._make, Van._asdict])
def test_a_tables_columns_find_the_fields_of_whole_states_by_name(columns, dress, tmp_path):
    rows = [[*(van[::-1] if columns == "age q" else van), "ab"[van.q]] for van in VANS]
    policy = pd.DataFrame(rows, columns=[*columns.split(), "action"])
    assert weights(list(map(dress, VANS)), "a", policy, tmp_path) == [2, 2, 0, 0]


def test_a_table_may_name_only_some_fields(tmp_path):
    assert weights(VANS, "a", pd.DataFrame({"age": [0, 1], "action": ["a", "b"]}), tmp_path) == [2, 0, 2, 0]


@pytest.mark.parametrize("names", [["DRIVE", "SELL"], ["Job.DRIVE", "Job.SELL"]])
def test_enum_members_match_with_and_without_their_class(names, tmp_path):
    policy = pd.DataFrame({"state": names, "action": names[::-1]})
    assert weights(list(Job) * 2, [Job.SELL] * 2 + [Job.DRIVE] * 2, policy, tmp_path) == [2, 0, 0, 2]


def test_text_with_another_prefix_is_another_action(tmp_path):
    assert weights([0, 1], ["Shop.A", "Shop.B"], {0: "Depot.A", 1: "Shop.B"}, tmp_path) == [0, 2]


def test_enum_members_inside_a_dataclass(tmp_path):
    orders = [Order(job, 1) for job in Job]
    assert weights([0, 0], orders, lambda state: orders[1], tmp_path) == [0, 2]
    assert weights([0, 0], orders, {0: orders[1]}, tmp_path) == [0, 2]
