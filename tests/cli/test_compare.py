import pandas as pd
import pytest

import playout as po
from playout.cli.compare import read_grid
from tests.cli.running import run
from tests.experiments import models

LOTTERY, STAKE = f"{models.__file__}:Lottery", f"{models.__file__}:stake"


def test_rules_methods_and_a_grid(tmp_path):
    done = run(
        *("compare", LOTTERY, "--policy", STAKE, "--policy", "random", "--grid", "amount=10,20,30"),
        *("--method", "q-learning(epsilon=0.5)", "--seeds", "2", "--train-steps", "10", "--episodes", "1e3"),
        *("--csv", tmp_path / "rows.csv", "--checkpoint", tmp_path / "runs", "--seed", "1", "--json"),
    )
    assert done.json["best"] == "stake" and done.json["rows"][0]["parameters"] == {"amount": 20}
    assert done.json["optimum"]["mean"] == pytest.approx(0.5) and len(done.json["sweeps"]) == 3
    assert len(pd.read_csv(tmp_path / "rows.csv")) == 3 and len(list((tmp_path / "runs").glob("run-*"))) == 7


def test_the_best_policy_is_saved(tmp_path):
    done = run("compare", LOTTERY, "--policy", "optimal", "--policy", "random", "--save", tmp_path / "best")
    assert "gap to optimum" in done.out and po.load(tmp_path / "best")(0) == 20


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("n=1, 2,", [1, 2]),
        ("n=-1..2", [-1, 0, 1, 2]),
        ("n=(8,8),(4,)", [(8, 8), (4,)]),
        ("n=first,none", ["first", None]),
    ],
)
def test_grids(text, values):
    assert list(read_grid(text)[1]) == values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "q-lerning"], "Did you mean"),
        (["--method", "mcts(simulation=5)"], "no option 'simulation'"),
        (["--policy", STAKE, "--grid", "amount"], "--grid takes"),
        (["--policy", STAKE, "--grid", "amount=70,80"], "Every setting failed"),
    ],
)
def test_mistakes(arguments, message):
    done = run("compare", LOTTERY, *arguments)
    assert done.status == 1 and message in done.err
