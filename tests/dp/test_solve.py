"""`po.solve` and its result, as a user meets them."""

import functools
import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import playout as po
from playout.dp.evaluation import evaluate_exactly, predict_exactly


@dataclass
class Pig(po.Model):
    """Roll to add to the turn's points, which a 1 wipes out, or hold to bank them."""

    goal: int = 10
    actions = ("hold", "roll")

    def start(self, rng):
        return (0, 0, 0, 0)

    def player(self, state):
        return state[3]

    def step(self, state, action, rng):
        mine, theirs, turn, player = state
        if action == "hold":
            return (theirs, mine + turn, 0, 1 - player), 0.0, False
        die = rng.integers(1, 7)
        if die == 1:
            return (theirs, mine, 0, 1 - player), 0.0, False
        won = mine + turn + die >= self.goal
        return (mine, theirs, turn + die, player), 1.0 if won else 0.0, won


class Saver(po.Model):
    """Savings grow without limit, and spending them pays their square."""

    actions = ("save", "spend")
    horizon = 4

    def start(self, rng):
        return 0

    def step(self, savings, action, rng):
        if action == "save":
            return savings + 1, 0.0, False
        return 0, 1.0 * savings**2, False


def machine(**objective):
    """State 0 works and pays 1; state 1 is broken, and only there is repair (action 1) allowed."""
    moves = np.array([[[0.9, 0.1], [1, 0]], [[0, 1], [1, 0]]])
    return po.Table(moves, [[1, 0], [0, -2]], start=0, allowed=[[True, False], [True, True]], **objective)


def test_values_and_q_match_the_closed_form():
    best = po.solve(machine(discount=0.9))
    working = (1 - 0.18) / (1 - 0.81 - 0.081)
    broken = -2 + 0.9 * working
    np.testing.assert_allclose(best.values, [working, broken])
    np.testing.assert_allclose(best.q, [[working, -np.inf], [0.9 * broken, broken]])
    assert best.policy(1) == 1 and best.value == best.value_under_limit == best.values[0]
    assert best.to_frame().to_dict("list") == {
        "state": [0, 1],
        "action": [0, 1],
        "value": list(best.values.array),
    }
    assert json.loads(json.dumps(best.to_dict()))["error_bound"] == best.error_bound


def test_the_average_gives_the_gain_and_the_bias():
    best = po.solve(machine(average=True))
    assert best.value == pytest.approx(8 / 11, abs=1e-6)
    np.testing.assert_allclose(best.values, [0, -2 - 8 / 11], atol=1e-5)
    np.testing.assert_allclose(np.asarray(best.q).max(1), best.values, atol=1e-5)


def test_under_a_horizon_everything_depends_on_the_step():
    best = po.solve(machine(horizon=10))
    assert [best.policy(1, step) for step in (0, 9)] == [1, 0]
    assert best.values.at(8)[0] == pytest.approx(1.9) and best.q.at(9)[1, 1] == -2
    assert len(best.to_frame()) == 20


def test_a_horizon_bounds_an_endless_set_of_states():
    best = po.solve(Saver())
    assert best.value == 9 and [best.policy(step, step) for step in range(4)] == ["save"] * 3 + ["spend"]
    assert best.values.at(3)[2] == 4 and 2 not in best.values
    assert predict_exactly(Saver(), best.policy).value == evaluate_exactly(Saver(), best.policy).mean == 9


def test_the_printed_result_says_what_the_time_limit_costs():
    best = po.solve("FrozenLake-v1")
    assert best.value_under_limit == pytest.approx(0.74, abs=1e-3)  # Slower optimal policies earn 0.55.
    assert all(part in repr(best) for part in ("0.823529", "0.740165", "horizon=100"))
    assert "horizon=" not in repr(po.solve("Taxi-v4"))


def test_the_printed_policy_has_the_users_names():
    assert "by row (down) and column (across)" in repr(po.solve("windy-gridworld"))
    shown = po.solve("blackjack")
    assert "usable_ace" in repr(shown) and "usable_ace" in shown._repr_html_()


def test_pig_matches_plain_value_iteration():
    @functools.cache
    def chance(mine, theirs, turn, turns_left):
        if mine + turn >= 10 or not turns_left:
            return 1.0 if turns_left else 0.5
        rolls = sum(chance(mine, theirs, turn + die, turns_left) for die in range(2, 7))
        lost, held = (1 - chance(theirs, mine + kept, 0, turns_left - 1) for kept in (0, turn))
        return max(held, (lost + rolls) / 6)

    best = po.solve(Pig())
    for (mine, theirs, turn, _), value in best.values.items():
        assert value == pytest.approx(2 * chance(mine, theirs, turn, 40) - 1, abs=1e-6)
    assert best.q[(0, 0, 0, 1), "hold"] == pytest.approx(-best.value)
    assert evaluate_exactly(Pig(), best.policy).mean == pytest.approx(best.value, abs=2e-6)
    assert evaluate_exactly(Pig(), best.policy, opponent=best.policy).mean == pytest.approx(0, abs=2e-6)
    assert evaluate_exactly(Pig(), best.policy, opponent="random").mean > 0.5


def test_huge_values_get_the_bound_that_rounding_allows():
    table = po.Table(np.ones((1, 1, 1)), [[1e9]], discount=0.99)
    best = po.solve(table)
    assert 1e-6 < best.error_bound < 1 and "rounding" in repr(best)
    with pytest.raises(po.PlayoutError, match="Pass tolerance="):
        po.solve(table, tolerance=1e-9)


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (machine(), {}, "unbounded.*discount.*horizon.*average"),
        (po.Table(np.ones((1, 1, 1)), [[-1]]), {}, "never end.*discount.*horizon.*average"),
        (po.Table(np.ones((1, 1, 1)), [[1e308]], discount=0.9), {}, "overflow"),
        (machine(horizon=10**12), {}, "Shorten the horizon"),
        (machine(discount=0.99), {"method": "value-iteration", "max_iterations": 3}, "No convergence"),
        (machine(discount=0.9), {"method": "simplex"}, "method must be one of"),
        (machine(discount=0.9), {"tolerance": 0}, "tolerance must be"),
    ],
)
def test_refusals(problem, options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.solve(problem, **options)


def test_a_small_problem_is_solved_without_scipy_solvers():
    script = (
        "import sys, playout as po\n"
        "for average in False, True: repr(po.solve(po.problem('gambler', average=average)))\n"
        "print({'scipy.sparse', 'scipy.linalg', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_values_iterate_over_their_numbers():
    values = po.solve(
        po.Table(np.eye(3)[:, None], [[3], [1], [2]], start=[0.5, 0.25, 0.25], discount=0.5)
    ).values
    assert list(values) == pytest.approx([6, 2, 4]) and (max(values), sum(values)) == pytest.approx((6, 12))
    assert dict(values.items()) == pytest.approx({0: 6, 1: 2, 2: 4})
