import numpy as np
import pytest

import playout as po
from playout.experiments import record
from tests.experiments.models import Coins, Lottery, Race, chain, random_table, stake


def test_columns_and_labels():
    log = po.record("blackjack", "random", episodes=200, seed=1)
    assert list(log) == ["episode", "step", "state", "action", "reward", "probability", "next_state", "done"]
    assert log.episode.unique().tolist() == list(range(200)) and log.attrs["options"]["seed"] == 1
    assert log.state[0].total >= 4 and set(log.probability) == {0.5}
    assert (log.step == log.groupby("episode").cumcount()).all()
    assert (log.done == (log.episode != log.episode.shift(-1))).all()
    assert (log.next_state == log.state.shift(-1))[~log.done].all()


def test_it_holds_the_episodes_that_evaluate_plays():
    table = random_table(2, discount=0.8, time_limit=9)
    log = po.record(table, "random", episodes=300, seed=7)
    total = (log.reward * 0.8**log.step).sum()
    assert total / 300 == pytest.approx(po.evaluate(table, "random", episodes=300, seed=7).mean)
    assert not log.done.any() and len(log) == 2700
    assert (log.probability == 1 / np.diff(table.transitions.first_pair)[log.state]).all()


def test_a_function_gets_the_probabilities_of_its_draws():
    log = po.record(Lottery(), lambda state, rng: 3 if rng.random() < 0.2 else 4, episodes=100, seed=1)
    assert dict(zip(log.action, log.probability)) == pytest.approx({3: 0.2, 4: 0.8})


def test_a_horizon_ends_an_episode():
    log = po.record(random_table(2, horizon=3), "random", episodes=2)
    assert log.done.tolist() == [False, False, True] * 2


def test_a_problem_without_an_end_needs_steps(monkeypatch):
    monkeypatch.setattr(record, "_LONGEST_EPISODE", 1000)
    problem = chain([[0, 1], [1, 0]], [0, 1], average=True)
    assert po.record(problem, "random", steps=5000).state.tolist() == [0, 1] * 2500
    with pytest.raises(po.PlayoutError, match="Give steps="):
        po.record(problem, "random", episodes=1)


def test_games_environments_and_starts():
    game = po.record(Race(), "random", episodes=50, seed=1)
    assert (game.reward[game.done] == 1 - 2 * game.player[game.done]).all()
    assert po.record(Coins, "random", episodes=3).next_state.tolist() == list(range(1, 11)) * 3
    assert po.record(Lottery(length=5), stake, episodes=1, start=3).state.tolist() == [3, 4]
