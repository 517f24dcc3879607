"""Kept updates, history, visits and runs that start from others."""

import pickle
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import playout as po


class Corridor(po.Model):
    """Three steps, which pay 1, 2 and 3."""

    actions = ("on",)

    def start(self, rng):
        return 0

    def step(self, place, action, rng):
        return place + 1, place + 1.0, place == 2


@dataclass
class Counter(po.Agent):
    step_size: float = 1.0
    q = po.ByAction(0.0)

    def act(self, state, allowed, rng):
        return allowed[0]

    def update(self, state, action, reward, next_state, done):
        self.q[state, action] += self.step_size


EPISODE = [(0, "on", 1), (1, "on", 2), (2, "on", 3)]


@pytest.mark.parametrize(
    ("method", "predicts"),
    [
        (po.QLearning(step_size=0.5), False),
        (po.QLearning(step_size=0.5, n=2), False),
        (po.Sarsa(step_size=0.5, n=2), False),
        (po.MonteCarlo(step_size=0.5), False),
        (po.MonteCarlo(step_size=0.5), True),
        (po.TD(step_size=0.5, n=2), True),
    ],
)
@pytest.mark.parametrize("minimize", [False, True])
def test_updates_are_those_of_the_same_episodes_given(method, predicts, minimize):
    problem = po.problem(Corridor(), discount=0.9, minimize=minimize)
    options = {"episodes": 5, "keep_updates": 11}
    result = (
        po.predict(problem, "random", method, **options) if predicts else po.learn(problem, method, **options)
    )
    pd.testing.assert_frame_equal(result.updates, po.learn_from([EPISODE] * 5, method, 0.9).updates[:11])


def test_watching_changes_nothing():
    plain = po.learn("cliff-walking", episodes=50, seed=0)
    watched = po.learn("cliff-walking", after=[1, 50], keep_updates=10**6, seed=0)
    np.testing.assert_array_equal(watched.q.array, plain.q.array)
    assert plain.updates is None and plain.history == {}

    updates = watched.updates
    assert len(updates) == watched.steps == watched.visits.array.sum()
    assert watched.visits[3, 0] == (updates.state == (3, 0)).sum()
    first = pickle.loads(pickle.dumps(watched)).history[1]
    for (state, action), rows in updates[updates.episode == 0].groupby(["state", "action"]):
        assert (first.q[state, action], first.visits[state, action]) == (rows.after.iloc[-1], len(rows))


def test_a_run_goes_on_from_another():
    method = po.QLearning(step_size=0.5)
    first = po.learn(Corridor(), method, episodes=2)
    second = po.learn(Corridor(), episodes=3, start_from=first)
    assert second.q.array.tolist() == po.learn(Corridor(), method, episodes=5).q.array.tolist()
    assert (first.visits[0], second.visits[0], second.episodes) == (2, 5, 3)


@pytest.mark.parametrize("method", [po.Sarsa(), po.QLearning(double=True), po.MonteCarlo(epsilon=0.05)])
def test_another_method_goes_on(method):
    first = po.learn("cliff-walking", steps=100_000, seed=0)
    assert po.learn("cliff-walking", method, steps=1, start_from=first, seed=0).policy((2, 5)) == 1


def test_the_same_seed_brings_new_episodes():
    first = po.learn("random-walk", episodes=20, seed=0)
    second = po.learn("random-walk", episodes=20, seed=0, start_from=first)
    assert not first.curve.equals(second.curve)


def test_an_agent_has_a_history_and_goes_on():
    first = po.learn(Corridor(), Counter(), after=[2, 50])
    second = po.learn(Corridor(), Counter(0.5), episodes=40, start_from=first)
    assert [result.q[1, "on"] for result in (first.history[2], first, second)] == [2, 50, 70]


@dataclass
class Tally(Counter):
    """It adds a bonus and the root of the step size, and counts in a field and in an attribute."""

    bonus: np.ndarray = field(default_factory=lambda: np.zeros(1))
    rewards: list = field(default_factory=list)

    def __post_init__(self):
        self.root = np.sqrt(self.step_size)
        self.total = self.step_size

    def update(self, state, action, reward, next_state, done):
        self.q[state, action] += self.root + self.bonus[action]
        self.rewards.append(reward)
        self.total += 1.0


def test_an_agent_goes_on_with_its_new_options_and_all_that_it_learned():
    first = po.learn(Corridor(), Tally(), episodes=20)
    second = po.learn(Corridor(), Tally(4.0, np.array([10.0])), episodes=20, start_from=first)
    third = po.learn(Corridor(), episodes=20, start_from=second)
    assert [run.q[1, "on"] for run in (first, second, third)] == [20, 260, 500]
    assert [len(run.agent.rewards) for run in (first, second, third)] == [60, 120, 180]
    assert third.agent.total == 181


def test_dqn_has_a_history_and_goes_on():
    method = po.DQN(hidden=(16,), evaluations=0)
    first = po.learn(Corridor(), method, episodes=3000, after=[1], seed=0)
    second = po.learn(Corridor(), steps=3, start_from=first, seed=0)
    assert abs(first.history[1].q[0, "on"] - 6) > 1
    assert second.q[0, "on"] == pytest.approx(6, abs=0.3)


def test_a_checkpoint_knows_where_its_run_started(tmp_path):
    first = po.learn(Corridor(), episodes=2)
    options = {"episodes": 3, "checkpoint": tmp_path / "run"}
    po.learn(Corridor(), start_from=first, **options)
    assert po.learn(Corridor(), start_from=first, **options).visits[0] == 5
    with pytest.raises(po.PlayoutError, match="start_from was"):
        po.learn(Corridor(), **options)


def test_refusals(tmp_path):
    run = po.learn(Corridor(), episodes=2)
    for problem, options, message in [
        ("gamble", {"start_from": run}, "another problem"),
        (Corridor(), {"start_from": run, "method": Counter()}, "cannot go on"),
        (Corridor(), {"method": Counter(), "keep_updates": 3}, "keeps no updates"),
        (Corridor(), {"after": [9]}, "only 2"),
        (Corridor(), {"after": [1], "checkpoint": tmp_path / "run"}, "no history"),
    ]:
        with pytest.raises(po.PlayoutError, match=message):
            po.learn(problem, episodes=2, **options)
