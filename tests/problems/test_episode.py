import pytest

from playout.errors import ModelError
from playout.problems.episode import Episode


def play(episode, reward_at, first_step=0, done_at=None):
    episode.begin_at(first_step)
    while episode.under_way:
        episode.record(reward_at(episode.step), episode.step + 1 == done_at, False)
    return episode


def test_the_horizon_terminates_and_the_limit_truncates():
    ended = play(Episode(0.5, horizon=3, limit=3), lambda step: 1.0)
    assert (ended.step, ended.total, ended.terminated, ended.truncated()) == (3, 1.75, True, False)
    stopped = play(Episode(0.5, horizon=4, limit=3), lambda step: 1.0)
    assert (stopped.step, stopped.total, stopped.terminated, stopped.truncated()) == (3, 1.75, False, True)


def test_a_late_start_has_only_the_rest_of_the_horizon():
    assert play(Episode(0.5, horizon=5), float, first_step=3).total == 3 + 0.5 * 4


def test_the_model_may_end_it_first():
    episode = play(Episode(1.0, horizon=10), lambda step: 2.0, done_at=4)
    assert (episode.total, episode.terminated) == (8.0, True)


def test_it_goes_on_while_the_rewards_outgrow_the_discount():
    steady = play(Episode(0.5, tolerance=1e-3), lambda step: 1.0)
    assert (steady.step, steady.faded) == (10, True)  # 2 ** -10 is the first weight below the tolerance.
    growing = play(Episode(0.5, tolerance=1e-3), lambda step: 1.8**step)
    assert growing.total == pytest.approx(1 / (1 - 0.9), rel=3e-3)


def test_rewards_that_keep_up_with_the_discount_are_refused():
    with pytest.raises(ModelError, match="may be infinite"):
        play(Episode(0.5, tolerance=1e-3), lambda step: 2.0**step)
