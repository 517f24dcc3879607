import numpy as np
import pytest
from numpy.testing import assert_allclose

import playout as po
from tests.tabular.worlds import Script, diary, grid, loopy

ALWAYS_0 = dict.fromkeys(range(4), 0)


def test_td_zero_by_hand():
    problem = po.problem(Script([0, 1, 0], [1, 2, 4]), discount=0.5)
    found = po.predict(problem, ALWAYS_0, po.TD(step_size=0.5, initial=2), episodes=1)
    # v0 = 2 + (1 + 1 - 2) / 2 = 2; v1 = 2 + (2 + 1 - 2) / 2 = 2.5; v0 = 2 + (4 - 2) / 2 = 3.
    assert (found.values[0], found.values[1], found.visits[0], found.value) == (3, 2.5, 2, 3)
    assert np.isnan(found.values[2]) and found.visits[2] == 0


def test_two_step_td_by_hand_finishes_its_updates_at_the_end():
    found = po.predict(
        Script([0, 1, 2], [1, 2, 4]), ALWAYS_0, po.TD(n=2, step_size=1, initial=10), episodes=1
    )
    assert grid(found.values, 3).tolist() == [1 + 2 + 10, 2 + 4, 4]


def test_q_learning_by_hand():
    method = po.QLearning(behavior=ALWAYS_0, step_size=0.5, initial=2)
    run = po.learn(Script([0, 1, 0], [-2, 2, 4]), method, episodes=1)
    # q00 = 2 + (-2 + 2 - 2) / 2 = 1; q10 = 2 + (2 + max(1, 2) - 2) / 2 = 3; q00 = 1 + (4 - 1) / 2.
    assert grid(run.q, 2).tolist() == [[2.5, 2], [3, 2]]


def test_double_q_learning_by_hand():
    method = po.QLearning(double=True, behavior=ALWAYS_0, step_size=1, initial=-9)
    runs = [po.learn(Script([0, 1], [0, 7]), method, episodes=2, seed=seed) for seed in range(40)]
    # State 1's first update reaches one half. State 0 sees it only if that half does not pick the action,
    # and the other half, which has a tie, happens to pick action 0. No half ever values its own pick.
    assert {run.q[1, 0] for run in runs} == {-1, 7}
    assert {run.q[0, 0] for run in runs} == {-9, -1}
    assert 2 <= sum(run.q[0, 0] == -1 for run in runs) <= 18


def n_step(episodes, n, bootstrap, discount=0.9):
    """Sutton and Barto's n-step loop with a step size of 0.25. `bootstrap(q, state, action)` ends a return."""
    q = np.zeros((4, 2))
    for steps in episodes:
        for t, step in enumerate(steps):
            ahead = steps[t : t + n]
            target = sum(discount**k * later.reward for k, later in enumerate(ahead))
            if not ahead[-1].done:
                action = steps[t + n].action if t + n < len(steps) else None
                target += discount ** len(ahead) * bootstrap(q, ahead[-1].after, action)
            yield q, step, target


@pytest.mark.parametrize("n", [1, 3, 50])
@pytest.mark.parametrize("cut", [None, 4])
def test_td_follows_the_book_through_cuts(n, cut):
    problem, episodes = diary(cut)
    found = po.predict(problem, "random", po.TD(n=n, step_size=0.25), episodes=30, seed=1)
    for v, step, target in n_step(episodes, n, lambda v, state, _: v[state, 0]):
        v[step.state, 0] += 0.25 * (target - v[step.state, 0])
    assert_allclose(grid(found.values, 4), v[:, 0])


@pytest.mark.parametrize("n", [1, 3])
def test_sarsa_follows_the_book(n):
    problem, episodes = diary()
    run = po.learn(problem, po.Sarsa(n=n, step_size=0.25, epsilon=0.4), episodes=30, seed=1)
    for q, step, target in n_step(episodes, n, lambda q, state, action: q[state, action]):
        q[step[:2]] += 0.25 * (target - q[step[:2]])
    assert_allclose(grid(run.q, 4), q)


def test_expected_sarsa_follows_the_book():
    problem, episodes = diary(cut=5)
    run = po.learn(problem, po.Sarsa(expected=True, step_size=0.25, epsilon=0.4), episodes=30, seed=1)
    for q, step, target in n_step(
        episodes, 1, lambda q, state, _: 0.6 * q[state].max() + 0.4 * q[state].mean()
    ):
        q[step[:2]] += 0.25 * (target - q[step[:2]])
    assert_allclose(grid(run.q, 4), q)


@pytest.mark.parametrize("n", [1, 3])
def test_q_learning_cuts_a_return_at_the_first_action_that_is_not_greedy(n):
    problem, episodes = diary(cut=9)
    run = po.learn(problem, po.QLearning(n=n, step_size=0.25, epsilon=0.5), episodes=30, seed=1)
    q, waiting = np.zeros((4, 2)), []

    def update_oldest():
        target = 0 if waiting[-1].done else q[waiting[-1].after].max()
        for step in reversed(waiting):
            target = step.reward + 0.9 * target
        pair = waiting.pop(0)[:2]
        q[pair] += 0.25 * (target - q[pair])

    for steps in episodes:
        for step in steps:
            if q[step[:2]] < q[step.state].max():
                while waiting:
                    update_oldest()
            waiting.append(step)
            if len(waiting) == n:
                update_oldest()
        while waiting:
            update_oldest()
    assert_allclose(grid(run.q, 4), q)


@pytest.mark.parametrize(
    "options",
    [{}, {"n": 4}, {"double": True}, {"double": True, "n": 3}, {"behavior": "random", "n": 4}],
    ids=str,
)
def test_q_learning_reaches_the_optimum(options):
    table = loopy()
    run = po.learn(table, po.QLearning(**options), steps=5_000_000, seed=0)
    assert_allclose(grid(run.q), grid(po.solve(table).q), atol=0.08)


@pytest.mark.parametrize("options", [{}, {"n": 4}, {"expected": True}], ids=str)
def test_sarsa_reaches_the_values_of_its_own_exploring_policy(options):
    table = loopy()
    run = po.learn(table, po.Sarsa(epsilon=0.5, **options), steps=1_000_000, seed=0)
    assert_allclose(grid(run.q), grid(po.predict(table, run.behavior).q), atol=0.08)
    assert np.nanmax(grid(po.solve(table).values) - grid(run.q).max(axis=1)) > 0.5


@pytest.mark.parametrize("n", [1, 5])
def test_td_reaches_the_exact_values(n):
    table = loopy(discount=0.95)
    exact, found = (
        po.predict(table, "random"),
        po.predict(table, "random", po.TD(n=n), steps=5_000_000, seed=0),
    )
    assert_allclose(grid(found.values), grid(exact.values), atol=0.04)
    assert_allclose(grid(found.q), grid(exact.q), atol=0.06)
    assert found.value == pytest.approx(exact.value, abs=0.03)


def test_a_huge_n_is_every_visit_monte_carlo():
    table, budget = loopy(), {"episodes": 500, "seed": 3}
    td = po.predict(table, "random", po.TD(n=10**9, step_size=po.PerVisit(1)), **budget)
    every = po.predict(table, "random", po.MonteCarlo(visits="every"), **budget)
    first = po.predict(table, "random", po.MonteCarlo(), **budget)
    assert_allclose(grid(td.values), grid(every.values), rtol=1e-10)
    assert_allclose(grid(td.q), grid(every.q), rtol=1e-10)
    assert not np.allclose(grid(first.values), grid(every.values), rtol=1e-3)


@pytest.mark.parametrize(
    "method", [po.QLearning(epsilon=0), po.Sarsa(epsilon=0), po.MonteCarlo(epsilon=0)], ids=str
)
def test_ties_are_broken_at_random_among_the_allowed_actions(method):
    allowed = np.array([[True, False, True, True], [True] * 4])
    bandit = po.Table(np.eye(2)[np.ones((2, 4), int)], np.zeros((2, 4)), [1, 0], allowed, terminal=[1])
    pulls = po.learn(bandit, method, episodes=3000, seed=0).learner.table.q["visits"][0]
    assert_allclose(pulls, [1000, 0, 1000, 1000], rtol=0.1)


def test_default_steps_keep_up_with_long_returns():
    problem = loopy(ending=0.0005)
    exact = po.predict(problem, "random").value
    found = [po.predict(problem, "random", po.TD(n=1), steps=2e6, seed=seed) for seed in range(20)]
    assert np.mean([each.value for each in found]) == pytest.approx(exact, rel=0.05)  # One run errs by 5%.
    assert "rewards in a return" not in found[0].facts


def test_returns_lengthen_by_default_only_where_they_span_hundreds_of_steps():
    taxis = [po.predict("Taxi-v4", "random", po.TD(), steps=4e7, seed=seed) for seed in range(4)]
    assert np.mean([taxi.value for taxi in taxis]) == pytest.approx(-9682, rel=0.03)
    assert int(taxis[0].facts["rewards in a return"]) > 8
    short = [po.predict(loopy(), "random", po.TD(n=n), steps=1000, seed=0).value for n in (None, 1)]
    assert short[0] == short[1]
