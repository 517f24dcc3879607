"""What every kind of policy does alike."""

import functools

import cloudpickle
import numpy as np
import pytest

import playout as po
from playout.loading import as_policy
from playout.problems.load import prepare
from tests.experiments.models import Solo, figures

STATES = [
    (left, player) for left in range(1, 8) for player in (0, 1) if (left, player) not in [(7, 1), (6, 0)]
]


def careful(state, most=2):
    return min(state[0], most)


def whimsical(state, rng):
    return 2 if state[0] > 1 and rng.random() < 0.3 else 1


def reloaded(policy, path, *problem):
    policy.save(path)
    return po.load(path, *problem)


KINDS = {
    "random": lambda folder: "random",
    "function": lambda folder: careful,
    "partial": lambda folder: functools.partial(careful, most=1),
    "function that draws": lambda folder: whimsical,
    "dict": lambda folder: {state: careful(state) for state in STATES},
    "dict of chances": lambda folder: {s: {1: 0.25, 2: 0.75} if s[0] > 1 else 1 for s in STATES},
    "solved": lambda folder: po.solve(Solo()).policy,
    "solved for a horizon": lambda folder: po.solve(po.problem(Solo(), horizon=8)).policy,
    "learned": lambda folder: po.learn(Solo(), po.QLearning(), steps=2000, seed=1).policy,
    "exploring": lambda folder: po.learn(Solo(), po.Sarsa(epsilon=0.3), steps=2000, seed=1).behavior,
    "network": lambda folder: po.learn(Solo(), po.DQN(), steps=300, seed=1).policy,
    "planner": lambda folder: po.MCTS(Solo(), 1000, seed=1),  # Enough to prove both of two equal actions.
    "frame": lambda folder: po.solve(Solo()).policy.to_frame(),
    "saved": lambda folder: reloaded(po.solve(Solo()).policy, folder / "best.policy"),
    "csv": lambda folder: reloaded(po.solve(Solo()).policy, folder / "best.csv"),
}


@pytest.fixture(scope="module")
def task():
    return prepare(po.problem(Solo(), time_limit=8))


@pytest.fixture(scope="module", params=KINDS)
def policy(request, task, tmp_path_factory):
    return as_policy(KINDS[request.param](tmp_path_factory.mktemp("policy")), task)


def test_it_takes_allowed_actions_with_the_probabilities_that_it_states(policy):
    for state in STATES:
        chances = policy.probabilities(state)
        assert list(chances) == [1, 2] and sum(chances.values()) == pytest.approx(1)
        assert state[0] > 1 or chances[2] == 0
        assert chances[policy(state)] > 0 or policy.has_memory


def test_kernels_and_python_agree(policy, task):
    log = po.record(task, policy, episodes=2000, seed=1)
    first = log[log.step == 0]
    for action, chance in policy.probabilities((7, 0)).items():
        assert (first.action == action).mean() == pytest.approx(chance, abs=0.04)
    for row in log[:30].itertuples():
        assert row.probability == pytest.approx(policy.probabilities(row.state, row.step)[row.action])


def test_its_exact_value_is_what_simulation_finds(policy, task):
    if policy.has_memory:
        with pytest.raises(po.PlayoutError, match=r"[Ss]imulat"):
            po.evaluate(task, policy, exact=True)
        return
    sampled = po.evaluate(task, policy, episodes=2000, seed=1, confidence=0.999)
    assert sampled.low - 1e-6 <= po.evaluate(task, policy, exact=True).mean <= sampled.high + 1e-6


def test_predict_takes_one_observation_or_a_batch(policy):
    likeliest = [max((p := policy.probabilities(state)), key=p.get) for state in STATES]
    assert policy.predict(np.array(STATES[5]), deterministic=True)[0] == likeliest[5]
    for size in 1, 2, len(STATES):
        assert policy.predict(np.array(STATES[:size]), deterministic=True)[0].tolist() == likeliest[:size]
    assert policy.predict((5, 0), action_masks=[True, False])[0] == 1
    assert policy.predict(np.array([(5, 0), (4, 1)]), action_masks=np.eye(2))[0].tolist() == [1, 2]
    with pytest.raises(po.PlayoutError, match="action_masks needs 2"):
        policy.predict((5, 0), action_masks=[False, False])


def test_something_that_is_no_state_is_refused(policy):
    for ask in policy, policy.probabilities, policy.predict:
        with pytest.raises(po.PlayoutError, match="not a state"):
            ask("nowhere")


def test_it_acts_alike_in_another_process(policy, task):
    copy = cloudpickle.loads(cloudpickle.dumps(policy.portable()))
    estimates = [po.evaluate(task.problem, each, episodes=50, seed=1) for each in (policy, copy)]
    assert figures(estimates[0]) == figures(estimates[1])


def test_it_is_saved_or_says_why_not(policy, tmp_path):
    if type(policy)._contents is po.Policy._contents:
        with pytest.raises(po.PlayoutError, match="not saved"):
            policy.save(tmp_path / "p")
        return
    for name in ["p", *["p.csv"] * hasattr(policy, "to_csv")]:
        copy = reloaded(policy, tmp_path / name, Solo())
        assert all(
            copy.probabilities(state, 1) == pytest.approx(policy.probabilities(state, 1)) for state in STATES
        )


def test_predict_counts_steps_in_its_state():
    rewards, moves = np.array([[1.0, 0.0], [5.0, 5.0]]), np.array([[[1.0, 0], [0, 1]], [[1, 0], [1, 0]]])
    policy = po.solve(po.Table(moves, rewards, horizon=2)).policy
    assert policy.predict(0) == (1, 1) and policy.predict(0, 1) == (0, 2)
    actions, steps = policy.predict(np.zeros(2, int), np.array([1, 2]), np.array([False, True]))
    assert actions.tolist() == [0, 1] and steps.tolist() == [2, 1]
