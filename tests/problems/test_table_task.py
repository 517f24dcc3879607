import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import playout as po
from playout.problems.load import prepare

ROWS = [
    ("a", "go", "a", 0.1, 1.0, False),
    ("a", "go", "a", 0.2, 5.0, False),
    ("a", "go", "b", 0.0, 9.0, False),
    ("a", "go", "b", 0.45, 2.0, False),
    ("a", "go", "end", 0.25, -1.0, True),
    ("b", "stop", "end", 1.0, 7.0, True),
]
FRAME = pd.DataFrame(ROWS, columns=["state", "action", "next_state", "probability", "reward", "done"])


def frequencies(task, state, action, draws=20_000):
    sim, seen = task.simulator(), Counter()
    for _ in range(draws):
        sim.state[:] = task.place(state)
        reward, done = sim.step(task.actions.index(action))
        seen[task.codec.decode(sim.state), reward, done] += 1 / draws
    return seen


def test_each_outcome_keeps_its_own_chance_reward_and_next_state():
    expected = {(after, reward, done): p for _, _, after, p, reward, done in ROWS[:5] if p}
    assert frequencies(prepare(FRAME), "a", "go") == pytest.approx(expected, abs=0.012)


def test_a_certain_outcome_takes_no_draw():
    task = prepare(po.problem(FRAME, start="b"))
    sim = task.simulator()
    before = sim.rng.position
    sim.start()
    assert sim.step(task.actions.index("stop")) == (7, True) and sim.rng.position == before


def test_an_absorbing_state_is_entered_with_done_except_in_the_long_run():
    table = po.Table([[[0, 1]], [[0, 1]]], [[3], [0]])
    assert frequencies(prepare(table), 0, 0, 1) == {(1, 3, True): 1}
    assert frequencies(prepare(po.problem(table, average=True)), 0, 0, 1) == {(1, 3, False): 1}


def test_starts_follow_their_distribution():
    sim, firsts = prepare(po.Table(np.eye(3)[:, None], np.ones((3, 1)), start=[0.2, 0, 0.8])).simulator(), []
    for _ in range(10_000):
        sim.start()
        firsts.append(sim.state[0])
    assert np.bincount(firsts) / 10_000 == pytest.approx([0.2, 0, 0.8], abs=0.015)


@pytest.mark.parametrize("size", [20, 1500])  # The larger has too many forbidden pairs to give each a place.
def test_only_listed_pairs_are_allowed(size):
    state = np.repeat(np.arange(size), 3)
    action = (state + np.tile([1, 4, 9], size)) % size
    columns = state, action, action, np.ones(3 * size), action, np.zeros(3 * size)
    sim = prepare(po.Table.from_outcomes(*columns, states=range(size), actions=range(size))).simulator()
    sim.state[0] = size - 2
    assert [action for action in range(size) if sim.allowed(action)] == [2, 7, size - 1]
    assert sim.list_allowed() == 3 and sim.choices[:3].tolist() == [2, 7, size - 1]
    assert sim.step(7) == (7, False) and sim.state[0] == 7


def test_the_fingerprint_follows_the_dynamics_across_pickling():
    task = prepare(FRAME)
    task.simulator()
    assert prepare(pickle.loads(pickle.dumps(task.problem))).fingerprint == task.fingerprint
    assert prepare(FRAME.replace(7.0, 8.0)).fingerprint != task.fingerprint
