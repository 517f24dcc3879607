import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import playout as po
from playout.experiments.methods import as_method
from tests.tabular.worlds import grid, loopy

BANDIT = po.Table(np.eye(2)[np.ones((2, 2), int)], [[0, 1], [0, 0]], [1, 0], terminal=[1])


def test_the_budget_is_whichever_runs_out_first():
    assert po.learn(loopy(), episodes=7, steps=1e6).episodes == 7
    assert po.learn(loopy(), po.MonteCarlo(), episodes=1e6, steps=777).steps == 777


@pytest.mark.parametrize("method", [po.QLearning(), po.MonteCarlo(), po.DQN(hidden=(8,), warmup=10)])
def test_a_budget_of_seconds_is_spent_once_however_often_the_call_is_repeated(method, tmp_path):
    run, again = (po.learn(BANDIT, method, seconds=0.3, checkpoint=tmp_path / "run") for _ in range(2))
    assert run.learner.clock.seconds >= 0.3 and run.learner.clock.progress() == 1
    assert again.resumed_at == again.steps == run.steps
    assert run.options["seconds"] == 0.3 and run.options["steps"] is None
    with pytest.raises(po.PlayoutError, match=r"seconds was 0\.3, and is now 1"):
        po.learn(BANDIT, method, seconds=1, checkpoint=tmp_path / "run")


def test_schedules_follow_a_budget_of_seconds():
    run = po.learn(BANDIT, po.QLearning(epsilon=po.Linear(1, 0, 0.5)), seconds=0.3, seed=0)
    assert run.curve["return"].iloc[0] < 0.7 and run.behavior.probabilities(0)[1] == 1


def test_steps_may_run_out_before_seconds():
    assert po.learn(BANDIT, steps=50, seconds=1000).steps == 50
    with pytest.raises(po.PlayoutError, match="seconds must be"):
        po.learn(BANDIT, seconds=0)


def test_the_curve_has_each_episode_of_a_short_run_and_stays_small_in_a_long_one():
    short, long = (
        po.learn(BANDIT, po.Sarsa(epsilon=1), episodes=count, seed=0).curve for count in (999, 1_000_001)
    )
    assert short["episode"].tolist() == list(range(1, 1000)) and set(short["return"]) == {0, 1}
    assert len(long) <= 10_000 and long["step"].iloc[-1] == 1_000_001


def test_schedules():
    falling = po.learn(BANDIT, po.QLearning(epsilon=po.Linear(1, 0.2, 0.5)), episodes=400_000, seed=0)
    eighths = [part.mean() for part in np.array_split(falling.curve["return"].to_numpy(), 8)]
    assert_allclose(2 - 2 * np.array(eighths), [0.9, 0.7, 0.5, 0.3, 0.2, 0.2, 0.2, 0.2], atol=0.015)
    counted = po.learn(BANDIT, po.QLearning(epsilon=po.PerVisit(0.25)), episodes=10_000, seed=0)
    assert counted.behavior.probabilities(0)[0] == pytest.approx(0.05)
    assert (1 - counted.curve["return"]).sum() == pytest.approx(10_000**0.75 / 0.75 / 2, rel=0.1)


def test_a_seed_fixes_the_run_on_any_thread():
    def q(seed):
        return grid(po.learn(loopy(), po.Sarsa(), steps=200_000, seed=seed).q)

    with ThreadPoolExecutor(3) as pool:
        same, again, other = pool.map(q, [1, 1, 2])
    assert_array_equal(same, again)
    assert_array_equal(same, q(1))
    assert not np.array_equal(same, other)


def test_results_travel(tmp_path):
    table = loopy(horizon=3)
    run = po.learn(table, steps=10_000, seed=0)
    run.policy.save(tmp_path / "policy")
    assert (
        po.load(tmp_path / "policy", table)(2, 1)
        == pickle.loads(pickle.dumps(run.policy))(2, 1)
        == run.policy(2, 1)
    )
    assert_array_equal(pickle.loads(pickle.dumps(run.q)).at(2), run.q.at(2))


def test_the_history_is_what_shorter_predictions_give():
    table = loopy()
    found = po.predict(table, "random", po.MonteCarlo(), after=[50, 3], episodes=80, start=2, seed=0)
    assert list(found.history) == [3, 50]
    for count, then in [*found.history.items(), (80, found)]:
        alone = po.predict(table, "random", po.MonteCarlo(), episodes=count, start=2, seed=0)
        assert_array_equal(then.values, alone.values)
        assert then.value == alone.value == then.values[2]
    exact = po.predict(table, "random", start=2)
    assert exact.value == pytest.approx(exact.values[2])


def test_methods_as_text():
    wanted = po.Sarsa(n=4, expected=True, epsilon=po.Linear(1, 0.1, 0.5))
    assert as_method("sarsa(n=4, expected=true, epsilon=Linear(1, 0.1, fraction=0.5))") == wanted
    assert as_method("monte_carlo", {"visits": "every", "step_size": "per_visit(0.7)"}) == po.MonteCarlo(
        visits="every", step_size=po.PerVisit(0.7)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: as_method("qlearning"), "q-learning"),
        (lambda: as_method("sarsa(epsilom=1)"), "epsilon"),
        (lambda: as_method("sarsa(print(1))"), "by name"),
        (lambda: po.QLearning(epsilon=1.5), "epsilon"),
        (lambda: po.QLearning(step_size=po.Linear(2, 0)), "step_size"),
        (lambda: po.QLearning(behavior="random", epsilon=0.1), "does the exploring"),
        (lambda: po.Sarsa(n=0), "n must"),
        (lambda: po.TD(step_size=0), "nothing is learned"),
        (lambda: po.MonteCarlo(visits="last"), "first"),
        (lambda: po.learn(BANDIT, po.TD()), "po.predict"),
        (lambda: po.learn(BANDIT, steps=-1), "steps"),
        (lambda: po.predict(BANDIT, "random", po.Sarsa()), "po.learn"),
        (lambda: po.predict(BANDIT, "random", po.MonteCarlo(epsilon=0.1)), "epsilon is for po.learn"),
        (lambda: po.predict(BANDIT, "random", episodes=10), "method that samples"),
        (lambda: po.predict(BANDIT, "random", po.TD(), episodes=10, after=[11]), "only 10"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(po.PlayoutError, match=message):
        call()


@pytest.mark.parametrize(
    ("horizon", "method"), [(None, po.Sarsa()), (3, po.Sarsa()), (None, po.QLearning(behavior="random"))]
)
def test_a_run_on_a_compiled_model_pickles(horizon, method):
    problem = po.problem("blackjack", horizon=horizon)
    run = po.learn(problem, method, steps=20_000, seed=0)
    twin = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(run))))
    assert repr(twin) == repr(run) and twin.to_dict() == run.to_dict() and twin.curve.equals(run.curve)
    assert_array_equal(twin.q, run.q)
    for name in "policy", "behavior":
        before, after = (po.evaluate(problem, getattr(r, name), episodes=500, seed=0) for r in (run, twin))
        assert before.mean == after.mean


def test_a_policy_that_walks_in_circles_is_scored_and_said_to_be_cut():
    trap = po.Table(np.eye(2)[[[0, 1], [1, 1]]], [[-1, -1], [0, 0]], [1, 0], terminal=[1])
    run = po.learn(trap, po.QLearning(behavior={0: 0}), steps=10, seed=0)
    assert run.score.truncated == 1 and "100.0% of the scored episodes were cut" in repr(run)
