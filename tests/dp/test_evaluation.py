"""Exact prediction and evaluation against dense linear algebra."""

import numpy as np
import pytest

import playout as po
from playout.dp.evaluation import best_possible, evaluate_exactly, predict_exactly
from playout.problems.objective import Objective
from tests.dp import oracles

SEEDS = range(25)


def table_of(problem, **objective):
    actions, is_game = range(problem.reward.shape[1]), bool(problem.player.any())
    return po.Table.from_transitions(
        problem.transitions(), actions=actions, objective=Objective(**objective), is_game=is_game
    )


def random_policy(problem, seed):
    rng = np.random.default_rng(seed)
    weight = problem.allowed * rng.choice([0.0, 1, 3], problem.allowed.shape)
    weight += problem.allowed * (weight.sum(1, keepdims=True) == 0)
    return weight / weight.sum(1, keepdims=True)


def assert_score(score, truth):
    assert abs(score.mean - truth) <= score.error_bound + 1e-12 and score.error_bound <= 1e-6


@pytest.mark.parametrize("discount", [0.9, 1.0])
def test_a_random_policy_is_not_taken_for_its_first_action(discount):
    for seed in SEEDS:
        problem = oracles.random_problem(seed, last_only=discount == 1)
        table, policy = table_of(problem, discount=discount), random_policy(problem, seed)
        truth, prediction = oracles.total(problem, policy, discount), predict_exactly(table, policy)
        q = np.where(problem.allowed, problem.reward + discount * problem.moves @ truth, -np.inf)
        np.testing.assert_allclose(prediction.values, truth, 0, prediction.error_bound + 1e-12)
        np.testing.assert_allclose(prediction.q, q, 0, prediction.error_bound + 1e-12)
        assert_score(evaluate_exactly(table, policy), problem.start @ truth)
        assert_score(evaluate_exactly(table, policy, start=0), truth[0])


def test_the_average():
    for seed in SEEDS:
        problem = oracles.random_problem(seed, ending=seed % 2 / 8)
        policy = random_policy(problem, seed)
        truth = problem.start @ oracles.gain(problem, policy)
        assert_score(evaluate_exactly(table_of(problem, average=True), policy), truth)


def test_a_time_limit_cuts_evaluation_but_not_prediction():
    for seed in SEEDS:
        problem = oracles.random_problem(seed)
        table, policy = table_of(problem, discount=0.9, time_limit=3), random_policy(problem, seed)
        score, within = evaluate_exactly(table, policy), oracles.over_steps(problem, [policy] * 3, 0.9)
        assert_score(score, problem.start @ within)
        going_on = problem.start @ np.linalg.matrix_power(problem.chain(policy)[0], 3)
        assert score.truncated == pytest.approx(going_on.sum())
        np.testing.assert_allclose(
            predict_exactly(table, policy).values, oracles.total(problem, policy, 0.9), atol=1e-6
        )
        over_horizon = table_of(problem, discount=0.9, horizon=3)
        np.testing.assert_allclose(predict_exactly(over_horizon, policy).values, within, atol=1e-12)
        assert evaluate_exactly(over_horizon, policy).truncated == 0
        assert_score(best_possible(table), po.solve(over_horizon).value)


def test_the_average_under_a_time_limit_restarts_at_each_cut():
    for seed in SEEDS[:10]:
        problem = oracles.random_problem(seed)
        counting = problem._replace(reward=np.ones_like(problem.reward))

        def rate(*by_step, problem=problem, counting=counting):
            reward, length = (
                problem.start @ oracles.over_steps(each, by_step) for each in (problem, counting)
            )
            return reward / length

        table, policy = table_of(problem, average=True, time_limit=2), random_policy(problem, seed)
        assert_score(evaluate_exactly(table, policy), rate(policy, policy))
        assert_score(
            best_possible(table), max(rate(a, b) for a in problem.policies() for b in problem.policies())
        )


@pytest.mark.parametrize("time_limit", [None, 4])
def test_against_an_opponent_the_policy_plays_both_sides(time_limit):
    for seed in SEEDS:
        problem = oracles.random_problem(seed, game=True)
        if problem.player.any():
            mine, theirs = random_policy(problem, seed), random_policy(problem, seed + 100)
            first, second = (
                problem.start @ oracles.over_steps(problem, [both] * (time_limit or 60), 0.5)
                for both in (np.where(problem.player[:, None] == side, mine, theirs) for side in (0, 1))
            )
            table = table_of(problem, discount=0.5, time_limit=time_limit)
            assert_score(evaluate_exactly(table, mine, opponent=theirs), (first - second) / 2)
            assert_score(evaluate_exactly(table, mine, opponent=theirs, side=1), -second)


def wavering(state, step, rng):
    return rng.integers(4) if step % 2 else 1


def test_a_random_function_of_the_step():
    rng = np.random.default_rng(0)
    moves, allowed = rng.dirichlet(np.ones(3), (3, 4)), np.ones((3, 4), bool)
    problem = oracles.Dense(moves, rng.random((3, 4)), allowed, np.eye(3)[0], np.zeros(3, np.int8))
    table = po.Table(moves, problem.reward, start=0, horizon=4)
    by_step = [np.ones(3, int), np.full((3, 4), 0.25)] * 2
    np.testing.assert_allclose(
        predict_exactly(table, wavering).values.at(1), oracles.over_steps(problem, by_step[1:])
    )
    assert_score(evaluate_exactly(table, wavering), oracles.over_steps(problem, by_step)[0])
    for exactly in predict_exactly, evaluate_exactly:
        with pytest.raises(po.PlayoutError, match="depends on the step"):
            exactly(po.problem(table, horizon=None, discount=0.9), wavering)


def test_a_policy_needs_an_answer_only_where_it_goes():
    along_the_cliff = {36: 0, **dict.fromkeys(range(24, 35), 1), 35: 2}
    prediction = predict_exactly("CliffWalking-v1", along_the_cliff)
    assert prediction.value == evaluate_exactly("CliffWalking-v1", along_the_cliff).mean == -13
    assert set(prediction.values.states) == set(along_the_cliff) and np.isnan(prediction.q[36, 1])
    assert "the policy reaches" in repr(prediction) and list(prediction.to_frame()) == ["state", "value"]
    del along_the_cliff[30]
    with pytest.raises(po.PlayoutError, match="no action for state 30"):
        predict_exactly("CliffWalking-v1", along_the_cliff)


def test_refusals():
    table = po.Table(np.ones((1, 2, 1)), [[-1, 0]], allowed=[[True, False]])
    with pytest.raises(po.PlayoutError, match="not allowed"):
        evaluate_exactly(table, {0: 1})
    with pytest.raises(po.PlayoutError, match="never end"):
        predict_exactly(table, {0: 0})
    with pytest.raises(po.PlayoutError, match="no opponent"):
        evaluate_exactly(table, "random", opponent="random")
