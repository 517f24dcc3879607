import io

import pytest

from tests.cli.running import run


def test_it_shows_visits_values_and_the_line():
    ran = run("plan", "tic-tac-toe", "--after", "0,3,1,4", "--simulations", "2e3", "--seed", 0)
    assert ran.status == 0 and "principal line  2\n" in ran.out
    found = run("plan", "gamble", "--set", "scale=10", "--seed", 0, "--json").json
    assert (found["action"], found["q"]["safe"], sum(found["visits"].values())) == ("safe", 5, 10_000)


def test_state_rollout_and_leaf_value(tmp_path):
    script = tmp_path / "helpers.py"
    script.write_text("def hold(state):\n    return 'hold'\n\ndef lead(state):\n    return 0.25\n")
    options = "--rollout", f"{script}:hold", "--leaf-value", f"{script}:lead", "--rollout-depth", 1
    found = run("plan", "pig", "--state", "(0, 0, 9, 1)", "--simulations", 2, *options, "--json").json
    assert found["state"]["turn"] == 9 and found["q"]["hold"] == 0.25


def test_a_state_may_be_given_as_it_prints():
    state = "Scores(turn=9, mine=1, theirs=2, player=0)"
    found = run("plan", "pig", "--state", state, "--simulations", 2, "--json").json
    assert found["state"] == {"mine": 1, "theirs": 2, "turn": 9, "player": 0}


def test_it_plays_whole_episodes():
    played = run("plan", "gamble", "--play", "--episodes", 3, "--seed", 0, "--json").json
    assert (played["returns"], played["finished"]) == ([0.5] * 3, [True] * 3)
    drawn = run("plan", "tic-tac-toe", "--play", "--side", "none", "--seed", 0, "--json").json
    assert (drawn["returns"], drawn["steps"]) == ([0], [9])


def test_a_game_against_the_user(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("nine\n0\n2\n"))
    ran = run("plan", "tic-tac-toe", "--after", "0,3,1,4", "--play")
    assert "'nine' is not one of" in ran.out and "0 is not allowed" in ran.out and "You win." in ran.out
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert "You lose." in run("plan", "tic-tac-toe", "--after", "0,3,1,4", "--play", "--side", "second").out
    assert "(cut)" in run("plan", "tic-tac-toe", "--play").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tic-tac-toe", "--after", "0,3,1,4,2"], "finished"),
        (["tic-tac-toe", "--after", "0,3,1,4,2", "--play"], "finished"),
        (["tic-tac-toe", "--after", "4,4"], "4 is not allowed"),
        (["tic-tac-toe", "--state", "7"], "not a state"),
        (["gamble", "--episodes", 2], "--play"),
        (["gamble", "--play", "--side", "first"], "one player"),
        (["gamble", "--leaf-value", "zero"], "FILE.py:NAME"),
    ],
)
def test_bad_input(arguments, message):
    ran = run("plan", *arguments)
    assert ran.status == 1 and message in ran.err
