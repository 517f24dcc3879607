"""Short seeded runs, held to exact values."""

import enum

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import playout as po
from tests.cli.running import run as command
from tests.dqn.worlds import Guess, Ladder, Sighted, small


def assert_optimal(run, problem, tolerance):
    best = po.solve(problem)
    for rung in range(6):
        wanted = [best.q[rung, action] for action in Ladder.actions]
        np.testing.assert_allclose([run.q[rung, action] for action in Ladder.actions], wanted, atol=tolerance)
        assert run.policy(rung) == best.policy(rung)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dueling": True, "prioritized": True, "loss": "huber"},
        {"regularization": 1.0},
        {"target_every": None, "buffer_size": None},
        {"polyak": 0.05, "max_gradient_norm": 1.0, "double": False},
    ],
    ids=str,
)
def test_it_finds_the_optimal_values_within_the_masks(options):
    method = small(learning_rate=po.Linear(0.01, 0), epsilon=0.5, **options)
    assert_optimal(po.learn(Sighted(), method, steps=30_000, seed=1), Sighted(), 0.1)


def test_it_bootstraps_through_a_time_limit():
    run = po.learn(po.problem(Sighted(), time_limit=3), small(epsilon=0.5), steps=30_000, seed=1)
    assert_optimal(run, Sighted(), 0.1)


@pytest.mark.parametrize("pay", [1e-6, 1e6])
def test_the_unit_of_reward_does_not_matter(pay):
    assert_optimal(po.learn(Sighted(pay), small(epsilon=0.5), steps=30_000, seed=1), Sighted(pay), 0.1 * pay)


def test_under_a_horizon_the_choice_depends_on_the_step():
    problem = po.problem(Sighted(), horizon=8, discount=1)
    run, best = po.learn(problem, small(epsilon=0.5), steps=60_000, seed=1), po.solve(problem)
    assert po.evaluate(problem, run.policy, exact=True).mean == pytest.approx(best.value, abs=0.06)
    for step in 4, 7:
        assert run.q.at(step)[4, "rest"] == pytest.approx(best.q.at(step)[4, "rest"], abs=0.25)


def test_a_linear_network_on_a_table_is_tabular():
    rng = np.random.default_rng(0)
    table = po.Table(np.eye(5)[rng.integers(5, size=(5, 2))], 100 + rng.normal(size=(5, 2)), discount=0.8)
    run = po.learn(
        table, small(hidden=(), epsilon=0.5, learning_rate=po.Linear(0.01, 0)), steps=40_000, seed=1
    )
    np.testing.assert_allclose(
        [run.policy.q_values(s) for s in range(5)], np.asarray(po.solve(table).q), atol=0.3
    )


def test_the_defaults_balance_the_real_pole():
    run = po.learn("CartPole-v1", po.DQN(), steps=50_000, seed=0)
    assert po.evaluate(po.problem("CartPole-v1", route="step"), run.policy, episodes=5, seed=0).mean > 450


def test_the_average_objective_comes_near_the_optimum():
    problem = po.zoo.LostSales()
    run = po.learn(problem, po.DQN(hidden=(64, 64)), steps=40_000, seed=0)
    # The optimum is -4.395, and base-stock -4.64.
    assert po.evaluate(problem, run.policy, exact=True).mean > -4.55


@pytest.mark.parametrize(
    ("space", "answer"),
    [
        (spaces.Discrete(7, start=-3), lambda x: x % 2),
        (spaces.Box(1e6, 1e6 + 100, (2,), np.float64), lambda x: x[1] > 1e6 + 50),
        (spaces.Box(0, 255, (3,), np.uint8), lambda x: x[2] > 100),
        (spaces.Tuple([spaces.Box(0, 1e-4, ()), spaces.MultiDiscrete([2, 5])]), lambda x: x[1][1] % 2),
        (spaces.Dict(a=spaces.MultiBinary(3), b=spaces.Box(0, 1e-4, (2, 2))), lambda x: x["b"][1, 0] > 5e-5),
    ],
    ids=lambda x: type(x).__name__,
)
def test_any_observations_are_read_and_scaled(space, answer, tmp_path):
    run = po.learn(Guess(space, answer), small(learning_rate=0.01, evaluations=0), steps=1200, seed=0)
    run.policy.save(tmp_path / "p")
    policy = po.load(tmp_path / "p")
    space.seed(1)
    assert np.mean([policy(x) == answer(x) for x in (space.sample() for _ in range(100))]) > 0.9


def test_names_in_a_state_are_categories():
    colour = enum.IntEnum("Colour", "RED GREEN BLUE")
    rows = {"state": [(c, s) for c in colour for s in ("in", "out")] * 2, "action": [0] * 6 + [1] * 6}
    rows["reward"] = [
        float((c == colour.GREEN) == action) for (c, _), action in zip(rows["state"], rows["action"])
    ]
    table = po.problem(pd.DataFrame(rows).assign(next_state=rows["state"], probability=1.0, done=True))
    run = po.learn(table, small(hidden=(), learning_rate=0.02), steps=2000, seed=0)
    assert [run.policy(state) for state in table.states] == [
        po.solve(table).policy(state) for state in table.states
    ]


def test_an_environments_mask_is_obeyed_and_remembered():
    problem = po.problem(po.to_gymnasium(Ladder()), discount=0.9, route="step")
    run = po.learn(problem, small(epsilon=0.5, evaluations=0), steps=500, seed=1)
    replay = run.learner.replay
    taken = np.flatnonzero(replay.actions[: replay.written] >= 0)
    assert replay.masks[taken, replay.actions[taken]].all() and not replay.masks[taken].all()


@pytest.mark.parametrize("persistence", [1, 100])
def test_epsilon_is_the_share_of_random_steps(persistence):
    method = small(epsilon=0.3, persistence=persistence, warmup=0, train_every=10**6, evaluations=0)
    replay = po.learn("cart-pole", method, steps=100_000, seed=0).learner.replay
    assert replay.explored.mean() == pytest.approx(0.3, abs=0.025)


def test_the_policy_is_the_best_seen_and_not_the_last():
    run = po.learn(
        "cart-pole", po.DQN(hidden=(32, 32), learning_rate=po.Linear(0.002, 0.5)), steps=30_000, seed=0
    )
    scores = run.learner.history.to_frame().evaluation.dropna()
    assert scores.iloc[-1] < 0.7 * scores.max()
    assert po.evaluate("cart-pole", run.policy, episodes=50, seed=0).mean > 0.8 * scores.max()


def test_the_command_line(tmp_path):
    options = "-o", "hidden=(16, 16)", "-o", f"log={tmp_path / 'log.csv'}", "--save", tmp_path / "p"
    learned = command(
        "learn", "CartPole-v1", "--method", "dqn", "--steps", 5000, "--seed", 0, "--json", *options
    )
    scored = command("evaluate", "CartPole-v1", "--policy", tmp_path / "p", "--episodes", 500, "--json")
    assert scored.json["mean"] == pytest.approx(learned.json["score"]["mean"], rel=0.2)
    assert (tmp_path / "log.csv").read_text().splitlines()[-1].startswith("5000,")
