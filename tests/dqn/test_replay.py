import numpy as np
import pytest

import playout as po
from playout.dqn.priorities import SumTree
from playout.dqn.replay import NO_ACTION, ReplayBuffer
from tests.dqn.worlds import small, stacked_catch


def fetched(replay, slot):
    inputs = np.zeros((1, replay.stack * replay.frames.shape[1]), np.int32)
    replay.fetch(np.array([slot]), inputs)
    return inputs[0].tolist()


@pytest.mark.parametrize("stack", [1, 4])
def test_every_step_that_can_be_drawn_is_one_that_happened(stack):
    rng, replay, happened = np.random.default_rng(0), ReplayBuffer(37, 1, stack, 0, True), {}
    frames, over = iter(range(1, 10**6)), True
    for _ in range(400):
        if over:
            state = [next(frames)] * stack
            replay.observe(np.array(state, np.int32))
        slot, terminated, truncated, jumped = replay.newest, *(rng.random(3) < 0.1)
        after = [next(frames) for _ in state] if jumped else [*state[1:], next(frames)]
        replay.record(slot, 0, False, 1.0, 0 if terminated else replay.observe(np.array(after, np.int32)))
        happened[slot], state, over = (state, None if terminated else after), after, terminated or truncated
        usable = np.flatnonzero(replay.actions[: replay.size()] != NO_ACTION)
        assert slot in usable and usable.tolist() == np.flatnonzero(replay.priorities.sums[64:]).tolist()
        for slot in usable:
            _, weight, successor = replay.n_step_transition(slot, 1, 0.5)
            assert (fetched(replay, slot), fetched(replay, successor) if weight else None) == happened[slot]


def test_a_return_stops_at_termination_truncation_and_an_exploring_action():
    replay = ReplayBuffer(20, 1, 1, 0, False)
    for rewards, explored, ends in ([1, 2, 4], 9, True), ([8, 16], 9, False), ([1, 1, 1, 1, 1], 4, False):
        replay.observe(np.zeros(1, np.int32))
        for step, reward in enumerate(rewards):
            slot, is_last = replay.newest, ends and step == len(rewards) - 1
            replay.record(
                slot, 0, step == explored, reward, 0 if is_last else replay.observe(np.zeros(1, np.int32))
            )
    returns = {slot: replay.n_step_transition(slot, 3, 0.5) for slot in (1, 3, 6, 8, 10)}
    assert returns == {
        1: (4, 0, 2),
        3: (16, 0.25, 5),
        6: (1.75, 0.125, 9),
        8: (1.5, 0.25, 10),
        10: (1, 0.5, 11),
    }


def test_slots_are_found_in_proportion_to_their_priorities():
    priorities = SumTree(5)
    for slot, priority in enumerate([1.0, 0.0, 3.0, 4.0, 0.0]):
        priorities.set(slot, priority)
    assert np.bincount([priorities.find(fraction) for fraction in np.linspace(0, 1, 81)]).tolist() == [
        10,
        0,
        30,
        41,
    ]


def test_stacked_frames_are_kept_once_and_as_bytes(monkeypatch):
    atari = po.problem(stacked_catch, side=84)
    replay = po.learn(atari, small(hidden=(), evaluations=0), steps=40, seed=0).learner.replay
    assert replay.frames[0].nbytes == 84 * 84 and replay.written <= 10 * (4 + 3)
    monkeypatch.setattr("playout.util.memory.available_bytes", lambda: 7 * 10**9)
    with pytest.raises(po.PlayoutError, match=r"1,000,000 observations needs 7\.1 GB.*buffer_size below"):
        po.learn(atari, small(hidden=(), buffer_size=1_000_000), steps=10**7)
