from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose

import playout as po
from tests.tabular.worlds import Script, diary, grid, loopy

ALWAYS_0 = dict.fromkeys(range(4), 0)
TARGET, BEHAVIOR = np.array([[0.8, 0.2], [1, 0], [0.5, 0.5], [0.3, 0.7]]), np.tile([0.6, 0.4], (4, 1))


@pytest.mark.parametrize(
    ("options", "value", "visits"),
    [({}, 3, 1), ({"visits": "every"}, 3.5, 2), ({"step_size": 0.5, "initial": 1}, 2, 1)],
)
def test_one_episode_by_hand(options, value, visits):
    problem = po.problem(Script([0, 1, 0], [1, 2, 4]), discount=0.5)  # The returns are 3, 4 and 4.
    found = po.predict(problem, ALWAYS_0, po.MonteCarlo(**options), episodes=1)
    assert (found.values[0], found.q[0, 0], found.visits[0], found.value) == (value, value, visits, value)
    assert np.isnan([found.values[3], found.q[0, 1]]).all() and 3 not in found.values


def weighted_returns(episodes, first_only, ratios):
    """The (weight, return) pairs for each state and for each state and action, straight from the definitions."""
    found = defaultdict(list)
    for steps in episodes:
        for t, step in enumerate(steps):
            gain = sum(0.9**k * later.reward for k, later in enumerate(steps[t:]))
            for width in 1, 2:  # The ratio for v starts at t, and for q at t + 1.
                if not (first_only and any(earlier[:width] == step[:width] for earlier in steps[:t])):
                    found[step[:width]].append(
                        (np.prod([ratios[s[:2]] for s in steps[t + width - 1 :]]), gain)
                    )
    return {key: np.array(pairs).T for key, pairs in found.items()}


@pytest.mark.parametrize("visits", ["first", "every"])
@pytest.mark.parametrize("sampling", [None, "ordinary", "weighted"])
def test_prediction_follows_the_definitions(visits, sampling):
    problem, episodes = diary()
    options = {"behavior": BEHAVIOR, "sampling": sampling} if sampling else {}
    found = po.predict(problem, TARGET, po.MonteCarlo(visits=visits, **options), episodes=80, seed=1)
    ratios = TARGET / BEHAVIOR if sampling else np.ones((4, 2))
    for key, (weights, gains) in weighted_returns(episodes, visits == "first", ratios).items():
        mean = weights @ gains / (weights.sum() if sampling == "weighted" else len(gains))
        assert (found.q[key] if len(key) == 2 else found.values[key[0]]) == pytest.approx(mean)
        if len(key) == 1:
            assert found.visits[key[0]] == (
                np.count_nonzero(weights) if sampling == "weighted" else len(gains)
            )
        if len(key) == 1 and visits == "first":
            error = (weights * gains).std(ddof=1) / np.sqrt(len(gains))
            if sampling == "weighted":
                shares = weights / weights.sum()
                error = np.sqrt(shares**2 @ (gains - mean) ** 2 / (1 - shares @ shares))
            assert found.errors[key[0]] == pytest.approx(error)
    assert (found.errors is None) == (visits == "every")


def test_a_cut_return_is_completed_with_the_current_estimate():
    problem, episodes = diary(cut=3)
    found = po.predict(problem, "random", po.MonteCarlo(visits="every"), episodes=50, seed=1)
    values, counts = np.zeros(4), np.zeros(4)
    for steps in episodes:
        gain = 0 if steps[-1].done else values[steps[-1].after]
        for step in reversed(steps):
            gain, counts[step.state] = step.reward + 0.9 * gain, counts[step.state] + 1
            values[step.state] += (gain - values[step.state]) / counts[step.state]
    assert_allclose(grid(found.values, 4), values)
    assert "were truncated" in repr(found)


def test_prediction_runs_past_the_time_limit():
    found = po.predict("Taxi-v4", "random", po.MonteCarlo(), episodes=1000, seed=0)
    assert abs(found.value + 9682) < 3 * found.standard_error < 1200


@pytest.mark.parametrize("method", [po.MonteCarlo(), po.MonteCarlo(behavior="random")], ids=["on", "off"])
def test_standard_errors_cover(method):
    task = po.prepare(loopy(ending=0.4, masked=False))
    policy = np.tile([0.5, 0.3, 0.2], (6, 1))
    exact, misses = po.predict(task, policy), []
    for seed in range(200):
        found = po.predict(task, policy, method, episodes=1000, seed=seed)
        misses.append([(found.value - exact.value) / found.standard_error])
        misses[-1] += list((grid(found.values) - grid(exact.values)) / grid(found.errors))
    assert_allclose(np.std(misses, axis=0), 1, atol=0.17)


def test_exploring_starts_give_q_for_actions_that_the_policy_never_takes():
    table, policy = loopy(), dict.fromkeys(range(6), 1)
    found = po.predict(table, policy, po.MonteCarlo(exploring_starts=True), episodes=300_000, seed=0)
    exact = po.predict(table, policy)
    assert_allclose(grid(found.q), grid(exact.q), atol=0.1)
    assert_allclose(grid(found.values), grid(exact.values), atol=0.06)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"visits": "every"},
        {"exploring_starts": True},
        {"exploring_starts": True, "improve_every": 5000},
        {"behavior": "random"},
        {"behavior": "random", "sampling": "ordinary", "visits": "every"},
    ],
    ids=str,
)
def test_control_finds_the_optimum(options):
    table = loopy(ending=0.7)  # Short episodes keep the importance weights' variance finite.
    best, run = po.solve(table), po.learn(table, po.MonteCarlo(**options), steps=1_000_000, seed=0)
    assert [run.policy(state) for state in range(5)] == [best.policy(state) for state in range(5)]
    assert_allclose(grid(run.q).max(axis=1), grid(best.values), atol=0.08)


def test_on_policy_control_averages_first_visits():
    problem, episodes = diary()
    run = po.learn(problem, po.MonteCarlo(epsilon=0.3, step_size=po.PerVisit(1)), episodes=40, seed=1)
    for key, (_, gains) in weighted_returns(episodes, True, np.ones((4, 2))).items():
        assert len(key) == 1 or run.q[key] == pytest.approx(gains.mean())


def test_off_policy_control_follows_the_book():
    problem, episodes = diary()
    method = po.MonteCarlo(behavior=BEHAVIOR, visits="every", step_size=po.PerVisit(1), initial=-50)
    run = po.learn(problem, method, episodes=200, seed=1)
    q, totals = np.full((4, 2), -50.0), np.zeros((4, 2))
    for steps in episodes:
        gain, weight = 0, 1
        for step in reversed(steps):
            gain, totals[step[:2]] = step.reward + 0.9 * gain, totals[step[:2]] + weight
            q[step[:2]] += weight / totals[step[:2]] * (gain - q[step[:2]])
            if step.action != q[step.state].argmax():
                break
            weight /= BEHAVIOR[step[:2]]
    assert_allclose(grid(run.q, 4), q)


def test_the_policy_holds_still_between_improvements():
    problem, episodes = diary()
    po.learn(problem, po.MonteCarlo(epsilon=0, improve_every=25, initial=100), episodes=50, seed=1)
    rounds = [{step[:2] for steps in episodes[at : at + 25] for step in steps} for at in (0, 25)]
    assert len(rounds[0]) == len(rounds[1]) == 4 and not rounds[0] & rounds[1]


def test_epsilon_is_spread_over_the_allowed_actions():
    allowed = np.array([[True, False, True, True], [True] * 4])
    bandit = po.Table(np.eye(2)[np.ones((2, 4), int)], [[0, 9, 1, 2], [0] * 4], [1, 0], allowed, terminal=[1])
    run = po.learn(bandit, po.MonteCarlo(epsilon=0.3), episodes=50_000, seed=0)
    assert run.behavior.probabilities(0) == pytest.approx({0: 0.1, 1: 0, 2: 0.1, 3: 0.8})
    assert run.curve["return"].mean() == pytest.approx(0.1 * 1 + 0.8 * 2, abs=0.01)
    assert run.score.mean == 2


def test_a_behavior_that_never_takes_an_action_is_refused():
    table, behavior = loopy(masked=False), np.tile([0.4, 0.3, 0.3], (6, 1))
    behavior[3] = 0.5, 0.5, 0
    with pytest.raises(po.PlayoutError, match="action 2 in state 3"):
        po.predict(table, "random", po.MonteCarlo(behavior=behavior), episodes=100)
    with pytest.raises(po.PlayoutError, match="action 2 in state 3"):
        po.learn(table, po.MonteCarlo(behavior=behavior), episodes=100)
    assert po.predict(
        table, dict.fromkeys(range(5), 0), po.MonteCarlo(behavior=behavior), episodes=100, seed=0
    ).value


@pytest.mark.parametrize("sampling", ["weighted", "ordinary"])
def test_weights_survive_long_episodes(sampling):
    table = po.Table(np.ones((1, 2, 1)), [[1, 1]], horizon=3000)
    method = po.MonteCarlo(behavior=np.array([[0.5, 0.5]]), sampling=sampling)
    found = po.predict(table, np.array([[0.99, 0.01]]), method, episodes=20, seed=0)  # Weights near 1e-2100.
    assert found.value == pytest.approx(3000 if sampling == "weighted" else 0)
    assert "too few" in repr(found)


def test_exploring_starts_escape_a_policy_that_loops():
    table = po.tabulate("CliffWalking-v1")
    run = po.learn(table, po.MonteCarlo(exploring_starts=True), episodes=30_000, seed=0)
    assert po.evaluate(table, run.policy, exact=True).mean >= -17


@pytest.mark.parametrize("steps", [1, 3, 4, 5])
def test_a_prediction_finishes_the_episode_in_which_its_steps_run_out(steps):
    found = po.predict(Script([0, 1, 2, 3], [1, 1, 1, 10]), "random", po.MonteCarlo(), steps=steps)
    assert found.value == 13 and grid(found.values, 4).tolist() == [13, 12, 11, 10]
    assert found.visits[0] == (steps + 3) // 4
