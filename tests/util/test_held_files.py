"""Windows cannot replace a file that any program has open. These tests make every system behave so."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import playout as po
from playout.experiments.checkpoint import Checkpoint
from playout.util.files import replacing


def deny(*_):
    raise PermissionError(13, "Access is denied")


@pytest.fixture
def held(monkeypatch):
    """The set of files that cannot be replaced."""
    files, replace = set(), os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: deny() if Path(new) in files else replace(old, new))
    monkeypatch.setattr("playout.util.files._PAUSES", (0, 0))
    return files


def test_a_brief_reader_is_waited_for(held, tmp_path, monkeypatch):
    held.add(path := tmp_path / "file")
    monkeypatch.setattr("time.sleep", lambda seconds: held.clear())
    with replacing(path) as draft:
        draft.write_text("new")
    assert path.read_text() == "new"


def test_a_file_that_stays_open_is_named_and_left_whole(held, tmp_path):
    (path := tmp_path / "file").write_text("old")
    held.add(path)
    with pytest.raises(po.PlayoutError, match=r"file: Access is denied\. Another"), replacing(path) as draft:
        draft.write_text("new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def learn_with_log(log):
    method = po.DQN(hidden=(8,), log=log, evaluations=0)
    return po.learn("cart-pole", method, steps=1500, seed=0).learner.history.to_frame()


def test_a_watched_log_gets_every_row(held, tmp_path):
    held.add(log := tmp_path / "log.csv")
    rows = learn_with_log(log)
    pd.testing.assert_frame_equal(pd.read_csv(log), rows)
    assert len(rows) > 1 and list(tmp_path.iterdir()) == [log]


def test_a_log_that_is_locked_against_writing_is_kept_beside_it(held, tmp_path, monkeypatch):
    held.add(log := tmp_path / "log.csv")
    monkeypatch.setattr(shutil, "copyfile", deny)
    with pytest.warns(UserWarning, match=r"log\.csv\.newer"):
        rows = learn_with_log(log)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "log.csv.newer"), rows)


def test_a_run_resumes_from_what_it_saved_while_the_checkpoint_was_open(held, tmp_path, monkeypatch):
    path, save, saved_at = tmp_path / "run", Checkpoint.save, []

    def learn(**options):
        return po.learn("blackjack", po.QLearning(), steps=200_000, seed=0, **options)

    def save_twice(checkpoint, learner):
        save(checkpoint, learner)
        held.add(path)
        saved_at.append(learner.clock.steps)
        if len(saved_at) == 2:
            raise InterruptedError

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_twice)
        with pytest.raises(InterruptedError), pytest.warns(UserWarning, match=r"run\.newer"):
            learn(checkpoint=path, checkpoint_every=0)
    held.clear()
    resumed = learn(checkpoint=path)
    assert resumed.resumed_at == saved_at[1] > saved_at[0]
    assert_array_equal(resumed.q, learn().q)
    assert list(tmp_path.iterdir()) == [path]
