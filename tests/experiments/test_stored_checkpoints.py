"""Checkpoints of format version 1, which every later release must open. Never write these files again."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import playout as po
from playout.experiments import stored_settings
from playout.experiments.checkpoint import Checkpoint
from playout.experiments.comparing import result_cache
from playout.experiments.learn import make_clock
from playout.experiments.scoring.episodes import GROUP, RUN
from playout.problems.identity.version_1 import former_identity
from playout.problems.load import prepare
from tests.experiments.stored_problems import PROBLEMS, DearLadder, Kiosk, Ladder, stroll

STORED = Path(__file__).with_name("stored")
DIGESTS = json.loads((STORED / "digests_1.json").read_text())
same_bytecode = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="Python 3.11 wrote the files.")
pytestmark = pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
STEPS = 1500
METHODS = {
    "q_learning": po.QLearning(),
    "monte_carlo": po.MonteCarlo(),
    "dqn": po.DQN(hidden=(8,), buffer_size=64, batch_size=16, warmup=32, learning_rate=0.01),
}
UNFINISHED = {
    "q_learning": (po.QLearning(), [[0.0505, 1.4799], [3.573, 3.7891], [3.8327, 3.9261]], 2001),
    "double_q_learning": (
        po.QLearning(double=True, n=3),
        [[1.0341, 1.8404], [3.7959, 4.0744], [3.0819, 4.1461]],
        1999,
    ),
    "sarsa": (po.Sarsa(n=3), [[1.1954, 1.8582], [3.6541, 3.7935], [2.8195, 3.8168]], 1999),
    "monte_carlo": (po.MonteCarlo(), [[1.3742, 1.2347], [2.7878, 2.9794], [2.3134, 3.7963]], 410),
    "exploring_starts": (
        po.MonteCarlo(exploring_starts=True, improve_every=5),
        [[0, -1], [0, 0], [0, 2]],
        15,
    ),
}
"""Runs stopped after 2,001 of 3,000 steps: each one's method, its estimates then, and its number of updates."""


def corridor():
    """Action 1 moves on, and pays 1 at the end of the corridor; action 0 stays."""
    transitions = np.stack([np.eye(3), np.eye(3)[[1, 2, 2]]], axis=1)
    return po.Table(transitions, [[0, 0], [0, 1], [0, 0]], start=0, terminal=[2], discount=0.5)


def lane():
    """Action 1 moves on half of the time, at a cost of 1 a try at first and for 2 a try at last; action 0 stays."""
    transitions = np.stack([np.eye(4), (np.eye(4) + np.eye(4)[[1, 2, 3, 3]]) / 2], axis=1)
    return po.Table(transitions, [[0, -1], [0, 0], [0, 2], [0, 0]], start=0, terminal=[3])


def compared(folder):
    return po.compare(corridor(), {"random": "random"}, episodes=200, checkpoint=folder)


@pytest.mark.parametrize("name", METHODS)
def test_a_run_comes_back_whole(name, tmp_path):
    path = shutil.copy(STORED / f"{name}_1.checkpoint", tmp_path)
    run = po.learn(corridor(), METHODS[name], steps=STEPS, checkpoint=path)
    assert (run.resumed_at, run.seed) == (STEPS, 7)
    assert (run.policy(0), run.policy(1)) == (1, 1)
    assert run.q[1, 1] == pytest.approx(1, abs=0.1)
    assert len(run.curve) > 100


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_tabular_run_goes_on_from_all_that_it_learned(name, tmp_path):
    method, q, updates = UNFINISHED[name]
    path, task = shutil.copy(STORED / f"unfinished_{name}_1.checkpoint", tmp_path), po.prepare(lane())
    clock, budget = make_clock(method, task, None, 3000)
    learner = method.learner(task, clock, 7)
    Checkpoint(path).resume(learner, budget)
    np.testing.assert_allclose(learner.table.q["value"][:3], q, atol=1e-4)
    assert learner.table.q["visits"].sum() == updates

    run = po.learn(lane(), method, steps=3000, checkpoint=path)
    assert (run.resumed_at, run.steps) == (2001, 3000) and run.learner.table.q["visits"].sum() > updates
    assert po.learn(lane(), method, steps=3000, checkpoint=path).q[2, 1] == run.q[2, 1]


def test_a_comparison_finds_its_finished_run(tmp_path):
    folder = shutil.copytree(STORED / "comparison_1", tmp_path / "comparison")
    before = {file.name: file.read_bytes() for file in folder.glob("run-*")}
    score = compared(folder)["random"]
    assert score.low < 1 / 3 * 2 / 3 < score.high
    assert {file.name: file.read_bytes() for file in folder.glob("run-*")} == before


def resumed(name, tmp_path, problem=None, **options):
    path = shutil.copy(STORED / f"unfinished_{name}_1.checkpoint", tmp_path)
    return po.learn(problem or PROBLEMS[name](), po.QLearning(), steps=200, checkpoint=path, **options)


@pytest.mark.parametrize(
    "name",
    ["twin", "environment", "table"]
    + [
        pytest.param(name, marks=same_bytecode) for name in ("zoo", "zoo_derived", "own_environment", "model")
    ],
)
def test_an_unfinished_run_goes_on(name, tmp_path):
    run = resumed(name, tmp_path)
    assert (run.resumed_at, run.steps, run.seed) == (120, 200, 3)
    path = tmp_path / f"unfinished_{name}_1.checkpoint"
    assert po.learn(PROBLEMS[name](), po.QLearning(), steps=200, checkpoint=path).resumed_at == 200


@same_bytecode
def test_an_unfinished_run_on_a_compiled_twin_goes_on(tmp_path):
    path = shutil.copy(STORED / "unfinished_compiled_twin_1.checkpoint", tmp_path)
    method = po.DQN(hidden=(4,), buffer_size=32, batch_size=8, warmup=16)
    assert 0 < po.learn("CartPole-v1", method, steps=200, checkpoint=path).resumed_at < 200


@pytest.mark.parametrize(
    ("name", "other"),
    [("zoo", po.zoo.WindyGridworld()), ("model", Kiosk(price=5.0)), ("own_environment", Ladder(3.0))],
)
def test_an_unfinished_run_is_not_taken_for_another_problems(name, other, tmp_path):
    with pytest.raises(po.PlayoutError, match="parameters differ"):
        resumed(name, tmp_path, other, same_problem=True)


@same_bytecode
@pytest.mark.parametrize(
    ("name", "problem", "method"),
    [
        ("behavior", "windy-gridworld", po.QLearning(behavior=stroll)),
        ("features", "2048", po.DQN(hidden=(2,), buffer_size=8, batch_size=4, warmup=8)),
    ],
)
def test_an_unfinished_run_that_uses_a_function_goes_on(name, problem, method, tmp_path):
    path = shutil.copy(STORED / f"unfinished_{name}_1.checkpoint", tmp_path)
    assert 0 < po.learn(problem, method, steps=200, checkpoint=path).resumed_at < 200


@same_bytecode
def test_a_comparison_finds_the_run_of_a_function(tmp_path):
    folder = shutil.copytree(STORED / "comparison_of_function_1", tmp_path / "comparison")
    po.compare(po.problem("windy-gridworld", time_limit=20), {"rule": stroll}, episodes=4, checkpoint=folder)
    assert len(list(folder.glob("run-*"))) == 1


@same_bytecode
def test_a_setting_that_was_not_recorded_must_be_vouched_for(tmp_path):
    with pytest.raises(po.PlayoutError, match=r"no record of DearLadder\.costs"):
        resumed("unrecorded", tmp_path, DearLadder(5.0))
    assert resumed("unrecorded", tmp_path, same_problem=True).resumed_at == 120


@same_bytecode
@pytest.mark.parametrize("name", ["zoo", "own_environment"])
def test_a_comparison_finds_the_runs_of_models_and_environments(name, tmp_path):
    folder = shutil.copytree(STORED / "comparison_of_problems_1", tmp_path / "comparison")
    po.compare(po.problem(PROBLEMS[name](), time_limit=20), ["random"], episodes=4, checkpoint=folder)
    assert len(list(folder.glob("run-*"))) == 2


@same_bytecode
@pytest.mark.parametrize("name", DIGESTS)
def test_every_ready_problem_is_recognised_by_its_former_digest(name):
    assert former_identity(prepare(name)) == (DIGESTS[name], ())


@pytest.mark.parametrize(
    ("problem", "entry", "budget", "figures"),
    [
        ("discounted", po.QLearning(epsilon=po.Linear(1, 0.1)), {"episodes": 6}, (0, 1)),
        ("discounted", po.Sarsa(n=2), {"episodes": 6}, (0, 1)),
        ("discounted", po.MonteCarlo(), {"episodes": 6}, (0, 1)),
        ("discounted", "mcts(simulations=5, seed=1)", {"episodes": 6}, (0, 1)),
        (
            "discounted",
            po.DQN(hidden=(2,), buffer_size=8, batch_size=4, warmup=8),
            {"episodes": 6},
            (-0.5859375, 0),
        ),
        ("average", "random", {"episodes": 4, "steps": 4000}, (0.1344444, 0)),
        pytest.param("game", "random", {"episodes": 6}, (-1 / 6, 0), marks=same_bytecode),
    ],
)
def test_a_comparison_finds_the_runs_of_every_method_and_objective(problem, entry, budget, figures, tmp_path):
    folder = shutil.copytree(STORED / "comparison_of_methods_1", tmp_path / "comparison")
    before = {file.name: file.read_bytes() for file in folder.glob("run-*")}
    problem = {
        "discounted": po.problem(lane(), discount=0.5, time_limit=10),
        "average": po.problem(lane(), average=True),
        "game": "tic-tac-toe",
    }[problem]
    (row,) = po.compare(
        problem, [entry], seeds=1, train_steps=100, max_states=0, checkpoint=folder, **budget
    ).rows
    assert (row.estimate.mean, row.estimate.truncated) == pytest.approx(figures, abs=1e-6)
    assert {file.name: file.read_bytes() for file in folder.glob("run-*")} == before


def test_a_later_option_counts_only_where_it_is_changed(tmp_path, monkeypatch):
    """Here Sarsa's `expected` plays the part of an option that came after the first release."""
    first = stored_settings._FIRST_OPTIONS
    monkeypatch.setitem(first, "sarsa", first["sarsa"].removesuffix(" expected"))
    plain, changed = po.Sarsa(), po.Sarsa(expected=True)
    assert "expected" not in stored_settings.learner_settings(po.learn(lane(), plain, steps=10).learner)
    for number, (saved, other) in enumerate([(plain, changed), (changed, plain)]):
        path = tmp_path / str(number)
        po.learn(lane(), saved, steps=10, checkpoint=path)
        assert po.learn(lane(), saved, steps=10, checkpoint=path).resumed_at == 10
        with pytest.raises(po.PlayoutError, match=f"expected was {saved.expected}, and is now"):
            po.learn(lane(), other, steps=10, checkpoint=path)


def test_every_field_of_a_score_sheet_has_a_stored_name():
    assert sorted(result_cache._STORED_GROUP.values()) == sorted(GROUP.names)
    assert sorted(result_cache._STORED_RUN.values()) == sorted(RUN.names)
