import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import playout as po
from playout.experiments.checkpoint import Checkpoint
from playout.parallel import Pace
from tests.tabular.worlds import loopy


class Crash(Exception):
    pass


class Words(po.Model):
    """Only the interpreter can run it, and its states are numbered as they are met."""

    actions = "a", "b", "c"

    def start(self, rng):
        return frozenset()

    def step(self, letters, letter, rng):
        return eval("letters") ^ {letter}, len(letters) + rng.random(), rng.random() < 0.1


def assert_same(run, other):
    assert run.q.states == other.q.states
    assert_array_equal(run.q, other.q)
    assert run.curve.equals(other.curve) and run.policy.to_frame().equals(other.policy.to_frame())


def broken_run(monkeypatch, *arguments, slices=(1, 37, 400, 1111), **options):
    """The run, having crashed after a slice of each of these sizes."""
    save = Checkpoint.save

    def save_and_crash(*arguments):
        save(*arguments)
        raise Crash

    for size in slices:
        with monkeypatch.context() as patch, pytest.raises(Crash):
            patch.setattr(Checkpoint, "save", save_and_crash)
            patch.setattr("playout.experiments.learn.Pace", lambda *_, size=size: Pace(size))
            po.learn(*arguments, checkpoint_every=0, **options)
    run = po.learn(*arguments, **options)
    assert run.resumed_at == sum(slices)
    return run


@pytest.mark.parametrize(
    "method",
    [
        po.QLearning(n=3, double=True),
        po.QLearning(behavior="random"),
        po.Sarsa(n=5),
        po.MonteCarlo(improve_every=7),
        po.MonteCarlo(behavior="random"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("problem", ["table", "horizon", "environment"])
def test_a_resumed_run_is_the_same_bit_for_bit(method, problem, tmp_path, monkeypatch):
    problem = {
        "table": lambda: loopy(ending=0.01),
        "horizon": lambda: loopy(states=40, ending=0, horizon=9),
        "environment": lambda: po.problem("FrozenLake-v1", route="step"),
    }[problem]()
    options = {"steps": 3000, "seed": 5}
    run = broken_run(monkeypatch, problem, method, checkpoint=tmp_path / "run", **options)
    assert_same(run, po.learn(problem, method, **options))


@pytest.mark.filterwarnings("ignore::playout.errors.InterpretedWarning")
def test_an_interpreted_model_resumes_without_being_told_the_seed(tmp_path, monkeypatch):
    run = broken_run(monkeypatch, Words(), po.Sarsa(), steps=2000, checkpoint=tmp_path / "run")
    assert_same(run, po.learn(Words(), po.Sarsa(), steps=2000, seed=run.seed))


def test_a_killed_process_resumes(tmp_path):
    path, steps = tmp_path / "run", 30_000_000
    whole = po.learn("FrozenLake-v1", steps=steps, seed=1)
    command = f"learn FrozenLake-v1 --steps {steps} --seed 1 --checkpoint-every 0 --checkpoint".split()
    with subprocess.Popen([sys.executable, "-m", "playout", *command, path]) as child:
        while not path.exists() and child.poll() is None:
            time.sleep(0.002)
        child.kill()
    run = po.learn("FrozenLake-v1", steps=steps, checkpoint=path)
    assert 0 < run.resumed_at < steps and os.listdir(tmp_path) == ["run"]
    assert_same(run, whole)


@pytest.mark.parametrize("route", ["table", "step"])
def test_ctrl_c_saves_first(route, tmp_path):
    problem, path = po.problem("Taxi-v4", route=route), tmp_path / "run"
    po.learn(problem, steps=10)
    # A background job starts with it ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)

    def press():
        while signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        po.learn(problem, steps=1e15, checkpoint=path, checkpoint_every=1000)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert Checkpoint(path).header["state"]["clock.steps"] > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": loopy(seed=1)}, "the problem, its code"),
        ({"problem": loopy(discount=0.5)}, "discount was 1.0"),
        ({"method": po.Sarsa()}, "method was q-learning"),
        ({"method": po.QLearning(epsilon=po.Linear(1, 0))}, "epsilon was None"),
        ({"method": po.QLearning(behavior=np.ones(6, int))}, "behavior was None"),
        ({"steps": 200}, "steps was 100"),
        ({"seed": 2}, "seed was 1"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(change, message, tmp_path):
    call = {
        "problem": loopy(),
        "method": po.QLearning(),
        "steps": 100,
        "seed": 1,
        "checkpoint": tmp_path / "run",
    }
    po.learn(**call)
    saved = call["checkpoint"].read_bytes()
    with pytest.raises(po.PlayoutError, match=message):
        po.learn(**call | change)
    assert call["checkpoint"].read_bytes() == saved and po.learn(**call).resumed_at == 100


def test_other_files_are_left_alone(tmp_path):
    notes, policy, damaged = tmp_path / "notes", tmp_path / "policy", tmp_path / "damaged"
    notes.write_text("precious")
    po.learn(loopy(), steps=100, checkpoint=damaged).policy.save(policy)
    damaged.write_bytes(damaged.read_bytes()[:-9])
    for path in notes, policy, damaged:
        before = path.read_bytes()
        with pytest.raises(po.PlayoutError, match="left as it is"):
            po.learn(loopy(), steps=100, checkpoint=path)
        assert path.read_bytes() == before
    with pytest.raises(po.PlayoutError, match="Cannot write"):
        po.learn(loopy(), steps=1e15, checkpoint=tmp_path / "missing" / "run")


def test_a_run_does_not_overwrite_another_that_began_on_the_same_file(tmp_path, monkeypatch):
    path, save = tmp_path / "run", Checkpoint.save

    def save_after_a_rival(store, learner):
        monkeypatch.undo()
        po.learn(loopy(), steps=100, seed=1, checkpoint=path)
        save(store, learner)

    monkeypatch.setattr(Checkpoint, "save", save_after_a_rival)
    with pytest.raises(po.PlayoutError, match="Another run is saving"):
        po.learn(loopy(), steps=100, seed=2, checkpoint=path)
    assert po.learn(loopy(), steps=100, seed=1, checkpoint=path).resumed_at == 100
