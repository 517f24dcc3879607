import pandas as pd
import pytest

import playout as po
from tests.cli.running import run


def test_learn_is_the_library_call(tmp_path):
    policy, curve = tmp_path / "policy", tmp_path / "curve.csv"
    options = "--method", "sarsa", "-o", "n=2", "-o", "epsilon=Linear(1, 0)", "--steps", "1e5", "--seed", 3
    answer = run("learn", "FrozenLake-v1", *options, "--save", policy, "--csv", curve, "--json").json
    same = po.learn("FrozenLake-v1", po.Sarsa(n=2, epsilon=po.Linear(1, 0)), steps=1e5, seed=3)
    assert (answer["score"]["mean"], answer["episodes"]) == (same.score.mean, same.episodes)
    assert po.load(policy)(4) == same.policy(4)
    assert curve.read_text(encoding="utf-8-sig").startswith("step,episode,return,length")


def test_predict_exactly_and_from_another_policys_episodes():
    command = "predict", "Blackjack-v1", "--policy", "optimal", "--json"
    assert run(*command).json["value"] == pytest.approx(-0.0431, abs=2e-3)
    sampled = run(
        *command, "--method", "monte-carlo", "-o", "behavior=random", "--episodes", "1e5", "--seed", 0
    ).json
    assert abs(sampled["value"] + 0.0431) < 3 * sampled["standard_error"] < 0.03


def test_a_wrong_option_is_named():
    ran = run("learn", "Taxi-v4", "-o", "alpha=0.1")
    assert ran.status == 1 and "step_size" in ran.err


def test_updates_are_written(tmp_path):
    updates = tmp_path / "updates.csv"
    for command in ["learn"], ["predict", "--policy", "random", "--method", "td"]:
        ran = run(
            *command,
            "gridworld",
            "--steps",
            100,
            "-o",
            "step_size=0.5",
            "--updates",
            updates,
            "--keep-updates",
            7,
        )
        written = pd.read_csv(updates)
        assert ran.status == 0 and len(written) == 7 and written.after[0] == -0.5


def test_learn_from_a_log(tmp_path):
    log, values = tmp_path / "log.csv", tmp_path / "values.csv"
    log.write_text("episode,state,action,reward\n0,A,go,0\n0,B,go,0\n1,B,go,1\n")
    ran = run(
        "learn-from", log, "--method", "td", "--batch", "--csv", values, "--report", tmp_path / "page.html"
    )
    assert ran.status == 0 and pd.read_csv(values).value.tolist() == pytest.approx([0.5, 0.5])
