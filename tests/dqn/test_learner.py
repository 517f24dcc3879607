"""Resuming, diverging, logging and refusing."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import playout as po
from playout.dqn.method import DQNLearner
from tests.dqn.worlds import Guess, Ladder, assert_resumes_exactly, same_weights, small


@pytest.mark.parametrize(
    ("problem", "options", "budget"),
    [
        ("cart-pole", {"prioritized": True, "buffer_size": 700}, {"steps": 3000}),
        ("cart-pole", {"buffer_size": None, "warmup": 100}, {"episodes": 40}),
        ("lost-sales", {"regularization": 1.0}, {"steps": 3000}),
        (po.problem("CartPole-v1", route="step"), {}, {"steps": 2000}),
    ],
    ids=str,
)
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(
    problem, options, budget, tmp_path, monkeypatch
):
    assert_resumes_exactly(problem, small(**options), budget, tmp_path, monkeypatch)


def test_a_seed_fixes_the_run():
    first, again, other = (
        po.learn(Ladder(), small(), steps=500, seed=seed).policy.parameters for seed in (1, 1, 2)
    )
    assert same_weights(first, again) and not same_weights(first, other)


def test_another_runs_checkpoint_and_log_are_left_alone(tmp_path):
    files = {"steps": 1000, "checkpoint": tmp_path / "run"}
    po.learn(Ladder(), small(log=tmp_path / "log.csv"), **files)
    before = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    with pytest.raises(po.PlayoutError, match="dueling was False"):
        po.learn(Ladder(), small(log=tmp_path / "log.csv", dueling=True), **files)
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == before


def test_divergence_names_its_cause_and_keeps_the_last_sound_checkpoint(tmp_path, monkeypatch):
    method, restored = small(learning_rate=po.Linear(30, 30), warmup=300), []
    restore = DQNLearner.restore
    monkeypatch.setattr(
        DQNLearner, "restore", lambda self, state: (restored.append(state), restore(self, state))
    )
    for _ in range(2):
        with pytest.raises(po.PlayoutError, match=r"diverged at step.*learning_rate=30"):
            po.learn("cart-pole", method, steps=5000, seed=0, checkpoint=tmp_path / "run", checkpoint_every=0)
    assert restored[0]["clock.steps"] >= 300 and abs(restored[0]["body.online"]).max() < 1e3


def test_values_stay_within_what_the_rewards_allow_while_exploration_lasts():
    method = po.DQN(epsilon=1.0, learning_rate=2e-3, target_every=10, evaluations=0)
    run = po.learn("cart-pole", method, steps=30_000, seed=0)
    assert 50 < run.policy.q_values(np.zeros(4)).max() < 125  # No return is above 100.


def test_an_observation_that_is_not_finite_is_named():
    def spoil(x):
        return x + np.float32(np.inf if x[0] > 0.9 else 0)

    env = Guess(spaces.Box(0, 1, (2,)), lambda x: 0)
    with pytest.raises(po.PlayoutError, match="observation holds"):
        po.learn(gymnasium.wrappers.TransformObservation(env, spoil, None), small(), steps=500, seed=0)


def test_a_late_jackpot_is_no_divergence():
    calls = iter(range(10**6))
    env = Guess(spaces.Box(0, 1, (2,)), lambda x: 0)
    env = gymnasium.wrappers.TransformReward(
        env, lambda reward: reward * (1e9 if next(calls) > 100 else 1e-3)
    )
    assert (
        po.learn(env, small(evaluations=0, learning_rate=0.01), steps=3000, seed=0).policy(np.ones(2) / 2)
        == 0
    )


def test_progress_streams_to_csv_and_tensorboard(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    method = small(log=tmp_path / "log.csv", tensorboard=tmp_path / "board", evaluations=2)
    run = po.learn("cart-pole", method, steps=2000, seed=0)
    log = pd.read_csv(tmp_path / "log.csv")
    assert log.step.tolist() == [500, 1000, 1500, 2000] and log.evaluation.notna().tolist() == [0, 1, 0, 1]
    assert log["return"][0] == pytest.approx(run.curve["return"][run.curve.step <= 500].mean())
    board = events.EventAccumulator(str(tmp_path / "board")).Reload()
    assert [point.step for point in board.Tensors("return")] == log.step.tolist()


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        ("Pendulum-v1", {}, "continuous actions"),
        ("tic-tac-toe", {}, "is a game.*MCTS"),
        ("lost-sales", {"discount": 1}, "below 1"),
        ("cart-pole", {"device": "cuda"}, "runs on the CPU"),
        ("cart-pole", {"hidden": (10**6, 10**6)}, "GB of memory"),
        ("cart-pole", {"hidden": (64, 0)}, "hidden layer"),
        ("cart-pole", {"hidden": (8,), "network": "conv"}, "cannot be combined"),
        ("cart-pole", {"network": "resnet"}, "torch.nn.Module"),
        ("cart-pole", {"epsilon": po.PerVisit()}, "counts no visits"),
        ("cart-pole", {"prioritized": True, "buffer_size": None}, "needs a replay"),
        ("cart-pole", {"regularization": 1, "target_every": None}, "needs target_every"),
        ("cart-pole", {"polyak": 0}, "above 0"),
        ("cart-pole", {"log": "no/such/folder/log.csv"}, "log.csv"),
        (Guess(spaces.Discrete(10**6), int), {}, "QLearning"),
        (Guess(spaces.Text(5), len), {}, "features"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_what_cannot_work_is_refused(problem, options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.learn(problem, po.DQN(**options), steps=100)
