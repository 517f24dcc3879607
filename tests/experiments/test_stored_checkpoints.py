"""Checkpoints of format version 1, which every later release must open. Never write these files again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import playout as po

STORED = Path(__file__).with_name("stored")
STEPS = 1500
METHODS = {
    "q_learning": po.QLearning(),
    "monte_carlo": po.MonteCarlo(),
    "dqn": po.DQN(hidden=(8,), buffer_size=64, batch_size=16, warmup=32, learning_rate=0.01),
}


def corridor():
    """Action 1 moves on, and pays 1 at the end of the corridor; action 0 stays."""
    transitions = np.stack([np.eye(3), np.eye(3)[[1, 2, 2]]], axis=1)
    return po.Table(transitions, [[0, 0], [0, 1], [0, 0]], start=0, terminal=[2], discount=0.5)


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


def test_a_comparison_finds_its_finished_run(tmp_path):
    folder = shutil.copytree(STORED / "comparison_1", tmp_path / "comparison")
    before = {file.name: file.read_bytes() for file in folder.glob("run-*")}
    score = compared(folder)["random"]
    assert score.low < 1 / 3 * 2 / 3 < score.high
    assert {file.name: file.read_bytes() for file in folder.glob("run-*")} == before
