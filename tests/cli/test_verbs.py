"""The command line's shared behaviour, and the verbs solve, evaluate, check and list."""

import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import playout as po
from playout.cli.main import VERBS, main
from tests.cli.running import run

EXAMPLE = Path(__file__).parents[2] / "examples" / "lost_sales.py"
TABLE = (
    "state,action,next_state,probability,reward\nlow,wait,low,1,1\nlow,grow,high,1,0\nhigh,wait,high,1,3\n"
)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(po.__file__).parents[1])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *arguments], env=environment, **pipes)


def test_help_loads_no_numerical_library():
    out, imports = python("-X", "importtime", "-m", "playout", "--help").communicate()
    assert all(f"\n  {verb} " in out for verb in VERBS)
    assert "click" in imports and "numba" not in imports and "numpy" not in imports


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help(verb):
    ran = run(verb, "--help")
    assert ran.status == 0 and f"playout {verb}" in ran.out


def test_solve_prints_the_value_and_the_users_own_names():
    ran = run("solve", EXAMPLE)
    assert (ran.status, ran.err) == (0, "") and "-6.835942" in ran.out and "due_in_1" in ran.out


def test_parameters_and_objectives():
    assert run("solve", "lost-sales", "--set", "lead-time=1", "--json").json["value"] == approx(-4.040711)
    lake = "solve", "FrozenLake-v1", "--json"
    assert run(*lake, "--discount", "0.99").json["value"] == approx(0.54202593, abs=1e-6)
    assert run(*lake, "--horizon", "1e2").json["value"] == approx(0.74419029, abs=1e-6)
    assert run(*lake, "--set", "is_slippery=false", "--average").json["value"] == approx(1 / 6, abs=1e-6)
    assert run(*lake, "--time-limit", "none").json["options"]["time_limit"] is None


@pytest.mark.parametrize("problem", ["blackjack", "Blackjack-v1"])
def test_what_solve_writes_evaluate_reads(problem):
    value = run("solve", problem, "--save", "best", "--csv", "best.csv", "--json").json["value"]
    assert {"total", "dealer", "usable_ace", "action"} <= set(pd.read_csv("best.csv"))
    for policy in "best", "best.csv", "optimal":
        assert run("evaluate", problem, "--policy", policy, "--exact", "--json").json["mean"] == approx(
            value, abs=2e-6
        )


def test_evaluate_a_rule_from_a_chosen_state_with_a_seed():
    Path("rules.py").write_text("print('hello')\ndef rule(hand):\n    return 1 if hand.total < 20 else 0\n")
    arguments = "evaluate", "blackjack", "--policy", "rules.py:rule", "--start", "(13, 2, 1)", "--json"
    first, second = (run(*arguments, "--episodes", "1e5", "--seed", 3, "--confidence", 0.999) for _ in "ab")
    assert first.json["low"] < -0.27720419 < first.json["high"] and first.err == "hello\n"
    assert first.json["mean"] == second.json["mean"]


def test_check_and_list():
    assert run("check", "gambler", "--json").json["n_states"] == 99
    assert run("list", "--json").json["gambler"]["parameters"] == {"heads": 0.4, "goal": 100}
    assert all(f"\n{name} " in "\n" + run("list").out for name in po.zoo.PROBLEMS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("slove gambler", "No such command"),
        ("solve", "Missing argument"),
        ("solve gamblr", "Did you mean 'gambler'"),
        ("solve missing.py", "missing.py"),
        ("solve gambler --set heads", "name=value"),
        ("solve gambler --set head=0.5", "heads"),
        ("solve gambler --discount 2", "discount"),
        ("solve gambler --horizon 2.5", "horizon"),
        ("solve gambler --max-states many", "--max-states"),
        ("solve jump-gridworld --discount 1", "unbounded"),
        ("solve maximization-bias", "maximization_bias.py:"),
        ("evaluate gambler --policy best", "no file best"),
        (f"evaluate gambler --policy {EXAMPLE.name}", "lost_sales.py"),
        ("evaluate gambler --policy random --seed -1", "--seed"),
    ],
)
def test_bad_input_gets_one_message_and_status_1(arguments, message):
    ran = run(*arguments.split())
    assert (ran.status, ran.out, ran.err.count("Error: ")) == (1, "", 1) and message in ran.err


@pytest.mark.parametrize(
    "outputs",
    ["--csv nowhere/out.csv", "--save .", "--csv same --save ./same", "--csv slow.py", f"--csv {os.devnull}"],
)
def test_an_output_that_cannot_be_written_is_refused_before_the_work(outputs):
    Path("slow.py").write_text("open('ran', 'w').close()")
    assert run("solve", "slow.py:Model", *outputs.split()).status == 1
    assert os.listdir() == ["slow.py"]


def test_a_table_is_not_overwritten_by_its_answer():
    Path("table.csv").write_text(TABLE)
    assert "would overwrite" in run("solve", "table.csv", "--discount", 0.5, "--csv", "./table.csv").err
    assert Path("table.csv").read_text() == TABLE
    assert run("solve", "table.csv", "--discount", 0.5, "--set", "start=low", "--json").json[
        "value"
    ] == approx(3)


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_run_that_would_never_finish():
    Path("loud.py").write_text("import playout as po\nwalk = po.zoo.RandomWalk()\nprint(flush=True)")
    child = python("-m", "playout", "evaluate", "loud.py:walk", "--policy", "random", "--episodes", "1e13")
    try:
        child.stdout.readline()
        time.sleep(1.5)
        child.send_signal(signal.SIGINT)
        assert (child.communicate(timeout=30)[1].strip(), child.returncode) == ("Interrupted.", 130)
    finally:
        child.kill()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_behind_stdout_is_one_message(capsys):
    with suppress(OSError), open("/dev/full", "w") as full, redirect_stdout(full), pytest.raises(SystemExit):
        main(["list"])
    assert capsys.readouterr().err == "Error: [Errno 28] No space left on device\n"
