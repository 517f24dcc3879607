"""Cases that break naive solvers, on tables small enough to work by hand or in fractions."""

from fractions import Fraction

import numpy as np
import pytest

from playout.dp.solvers.optimise import optimise
from playout.dp.solvers.options import METHODS, SolverOptions
from playout.errors import NotConvergedError, UnboundedError
from playout.problems.objective import Objective
from tests.dp import oracles


def problem_of(*states, player=None):
    """From each state's list of (reward, {successor: probability}); what the probabilities lack ends."""
    shape = len(states), max(map(len, states))
    moves, reward, allowed = np.zeros((*shape, len(states))), np.zeros(shape), np.zeros(shape, bool)
    for state, actions in enumerate(states):
        for action, (pay, successors) in enumerate(actions):
            reward[state, action], allowed[state, action] = pay, True
            moves[state, action, list(successors)] = list(successors.values())
    return oracles.Dense(moves, reward, allowed, np.eye(len(states))[0], np.int8(player or [0] * len(states)))


def solved(problem, method="auto", tolerance=1e-6, **objective):
    table = problem.transitions()
    best = optimise(table, Objective(**objective), tolerance, SolverOptions(method))
    return best, table.action[best.choice].tolist()


@pytest.mark.parametrize("method", METHODS)
def test_values_are_not_left_short_by_a_constant(method):
    best, _ = solved(problem_of([(3, {0: 0.5, 1: 0.5})], [(3.2, {0: 0.5, 1: 0.5})]), method, discount=0.99)
    np.testing.assert_allclose(best.values, [309.9, 310.1], atol=1e-6, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_a_tiny_change_between_sweeps_is_not_taken_for_convergence(method):
    best, _ = solved(problem_of([(2.0**-30, {0: 1 - 2.0**-10})]), method, tolerance=1e-8)
    assert abs(best.values[0] - 2.0**-20) <= best.error_bound <= 1e-8


@pytest.mark.parametrize("discount", [1 - 2.0**-30, 1.0])
def test_the_bound_covers_rounding(discount):
    for seed in range(20):
        stay, back, first, second = np.random.default_rng(seed).random(4)
        leak = 2.0**-28
        problem = problem_of(
            [(1e6 * first, {0: stay, 1: 1 - stay - leak})], [(-second, {0: back, 1: 1 - back})]
        )
        best, _ = solved(problem, discount=discount, tolerance=1e-12)
        (a, b), (c, d) = np.eye(2, dtype=int) - Fraction(discount) * np.vectorize(Fraction)(
            problem.moves[:, 0]
        )
        first, second = map(Fraction, problem.reward[:, 0])
        truth = (d * first - b * second) / (a * d - b * c)
        assert 0 < abs(Fraction(best.values[0]) - truth) <= best.error_bound < 1e-5 * abs(truth)


@pytest.mark.parametrize("method", METHODS)
def test_the_policy_leaves_a_free_loop_by_the_shortest_way(method):
    waiting, detour, direct = (0, {0: 1}), (0, {1: 1}), (0, {2: 1})
    best, policy = solved(problem_of([waiting, detour, direct], [(0, {0: 1}), direct], [(1, {})]), method)
    np.testing.assert_allclose(best.values, 1, atol=1e-6)
    assert policy == [2, 1, 0]


@pytest.mark.parametrize("objective", [{}, {"horizon": 9}], ids=str)
def test_ties_go_to_the_shorter_episode_without_loops_too(objective):
    _, policy = solved(problem_of([(0, {1: 1}), (1, {})], [(1, {})]), **objective)
    assert np.ravel(policy)[0] == 1


def test_a_free_loop_is_kept_only_if_leaving_costs():
    assert solved(problem_of([(-1, {}), (0, {0: 1})]))[1] == [1]
    assert solved(problem_of([(0, {0: 1}), (0, {})]))[1] == [1]


def test_a_tiny_cost_is_not_a_free_loop():
    best, policy = solved(problem_of([(-1e-9, {0: 1}), (-1, {})]))
    assert policy == [1] and best.values[0] == pytest.approx(-1)


def test_a_loop_that_pays_is_refused():
    with pytest.raises(UnboundedError, match=r"unbounded.*discount.*horizon.*average"):
        solved(problem_of([(5, {}), (-1, {1: 1})], [(1.001, {0: 1})]))


def test_a_trap_that_can_be_avoided_does_not_spoil_the_rest():
    best, policy = solved(problem_of([(9, {1: 0.5}), (2, {})], [(-1, {1: 1})]))
    assert best.values.tolist() == [2, -np.inf] and policy[0] == 1


@pytest.mark.parametrize("method", METHODS)
def test_shaping_rewards_cancel_around_loops(method):
    problem = problem_of(
        [(0, {0: 1}), (0.1, {1: 1})], [(-0.1, {0: 1}), (0.2, {2: 1})], [(-0.2, {1: 1}), (1, {})]
    )
    best, policy = solved(problem, method)
    np.testing.assert_allclose(best.values, [1.3, 1.2, 1], atol=best.error_bound + 1e-15, rtol=0)
    assert policy == [1, 1, 1]


def test_a_total_that_swings_for_ever_is_refused():
    with pytest.raises(UnboundedError, match="undefined"):
        solved(problem_of([(1, {1: 1}), (-5, {})], [(-1, {0: 1})]))


@pytest.mark.parametrize("method", METHODS)
def test_the_gain_depends_on_the_class_that_is_reached(method):
    gamble, safe = (100, {1: 0.5, 2: 0.5}), (0, {4: 1})
    problem = problem_of([gamble, safe], [(1, {1: 1})], [(10, {3: 1})], [(0, {2: 1})], [(2.9, {4: 1})])
    best, policy = solved(problem, method, average=True)
    np.testing.assert_allclose(best.gain, [3, 1, 5, 5, 2.9], atol=best.error_bound, rtol=0)
    assert policy[0] == 0


def test_running_out_of_iterations_raises():
    table = problem_of([(1, {0: 0.999})]).transitions()
    with pytest.raises(NotConvergedError, match="No convergence in 50 iterations"):
        optimise(table, Objective(0.999), 1e-6, SolverOptions("value-iteration", 50))


def test_a_player_may_move_twice_and_repetition_is_a_draw():
    twice = problem_of([(0, {1: 1}), (1, {})], [(3, {2: 1})], [(1, {}), (0, {})], player=[0, 0, 1])
    assert solved(twice)[0].values.tolist() == [2, 2, -1]
    best, policy = solved(problem_of([(-1, {}), (0, {1: 1})], [(-1, {}), (0, {0: 1})], player=[0, 1]))
    assert best.values.tolist() == [0, 0] and policy == [1, 1]


def test_a_game_with_no_total_is_refused():
    with pytest.raises(NotConvergedError, match="does not settle"):
        solved(problem_of([(2, {1: 1})], [(1, {0: 1})], player=[0, 1]))
