import numpy as np
import pandas as pd
import pytest

import playout as po
from tests.cli.running import run
from tests.offline.worlds import random_world

WORLD = random_world("", 200, ending=0.4, discount=0.9)
LOG = pd.DataFrame(WORLD.log(6000, np.random.default_rng(0)))


def as_array(policy):
    return np.array([[policy.probabilities(state % 6)[action] for action in range(3)] for state in range(7)])


def test_a_table_from_counts():
    rows = [
        (0, "a", "x", 1),
        (0, "b", "x", 5),
        (1, "a", "x", 3),
        (2, "a", "y", 9),
        (2, "b", "y", 2),
        (2, "b", "y", 2),
    ]
    log = pd.DataFrame(rows, columns=["episode", "state", "action", "reward"])
    assert po.solve(po.Table.from_log(log, min_visits=1)).values["a"] == pytest.approx(9 + 5)
    # In a, only x has two visits. In b, y has: it pays 2 and stays half of the time.
    best = po.solve(po.Table.from_log(log, min_visits=2))
    assert best.policy("a") == "x" and best.value == pytest.approx(2 + 0.5 * 4)
    # With no well-tried action, a state is worth what the log earned from it.
    assert po.solve(po.Table.from_log(log, min_visits=5)).value == pytest.approx(22 / 3)


@pytest.mark.parametrize("world", [WORLD, random_world("", 4)])
def test_a_large_log_gives_about_the_true_optimum(world):
    table = po.Table.from_log(world.log(6000, np.random.default_rng(0)), world.options.get("discount", 1))
    assert po.solve(table).value == pytest.approx(world.start @ world.values().max(1), rel=0.03)


def test_the_learned_policy_is_better_and_its_interval_holds_its_value():
    result = po.improve_log(LOG, **WORLD.options)
    value = WORLD.value(as_array(result.policy))
    assert (
        result.verdict.startswith("better") and result.low < value < result.high and result.episodes == 3000
    )
    assert value == pytest.approx(WORLD.value(WORLD.toward_best(1)), rel=0.03)


def test_rare_actions_keep_their_logged_probability():
    result = po.improve_log(LOG, min_visits=300, **WORLD.options)
    rare = LOG.groupby(["state", "action"]).size().unstack().to_numpy() < 300
    assert (
        rare.any()
        and result.changes
        and np.allclose(as_array(result.policy)[:6][rare], WORLD.behavior[:6][rare])
    )
    timid = po.improve_log(LOG, min_visits=10**6)
    assert not timid.changes and timid.verdict == "cannot tell"


def test_noise_is_not_taken_for_a_gain():
    rng = np.random.default_rng(0)
    log = {
        "state": rng.integers(100, size=20_000),
        "action": rng.integers(4, size=20_000),
        "probability": 0.25,
    }
    result = po.improve_log(log | {"reward": rng.random(20_000)}, reward_range=(0, 1))
    assert len(result.changes) == 100 and result.verdict == "cannot tell"


def test_the_command_writes_a_policy_that_reads_back(tmp_path):
    log, table = tmp_path / "log.csv", tmp_path / "new.csv"
    LOG.to_csv(log, index=False)
    learned = run("log", log, "--improve", "--discount", 0.9, "--csv", table, "--json").json
    again = run("log", log, "--policy", table, "--discount", 0.9, "--reward-range", -1, 1, "--json").json
    assert learned["low"] < again["mean"] < learned["high"]
    assert "--improve" in run("log", log).err


def test_held_out_episodes_do_not_choose_which_rare_actions_are_kept():
    rng, n = np.random.default_rng(0), 12_000
    log = {"state": rng.integers(600, size=n), "action": rng.integers(8, size=n), "reward": rng.random(n)}
    learned = po.improve_log(log | {"probability": 1 / 8}, min_visits=2, reward_range=(0, 1))
    assert abs(learned.diagnostics.z) < 3 and learned.verdict == "cannot tell"
