"""Fitted policy iteration, against exact solutions."""

import itertools
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import playout as po
from playout.fitted import cycles
from playout.fitted.learner import FittedLearner

FITTED = po.FittedPolicyIteration()
LOST_SALES = po.problem("lost-sales", penalty=9, lead_time=3)


@dataclass
class Offers(po.Model):
    """Each wait for another offer costs 1, and a sale ends the episode."""

    actions = ("wait", "sell")

    def start(self, rng):
        return 0

    def step(self, offer, action, rng):
        if action == "sell":
            return offer, 1.0 * offer, True
        return rng.integers(30), -1.0, False


class Shelves(po.Model):
    """Three products share a lorry, which has a fixed cost and room for eight units."""

    discount = 0.9
    actions = tuple(itertools.product(range(5), repeat=3))

    def start(self, rng):
        return 0, 0, 0

    def allowed(self, stock, order):
        return sum(order) <= 8 and max(stock[0] + order[0], stock[1] + order[1], stock[2] + order[2]) <= 6

    def step(self, stock, order, rng):
        a = stock[0] + order[0] - rng.integers(2)
        b = stock[1] + order[1] - rng.integers(3)
        c = stock[2] + order[2] - rng.integers(4)
        left = max(a, 0), max(b, 0), max(c, 0)
        return left, -(6.0 * (sum(order) > 0) + sum(left) + 9 * (sum(left) - a - b - c)), False


def gap(problem, policy):
    best = po.evaluate(problem, po.solve(problem).policy, exact=True).mean
    return abs(po.evaluate(problem, policy, exact=True).mean / best - 1)


@pytest.fixture(scope="module")
def shelves():
    return po.learn(Shelves(), FITTED, steps=90_000, seed=0)


@pytest.mark.parametrize(
    "problem",
    [LOST_SALES, Offers(), po.problem(Offers(), horizon=6), po.problem(Offers(), discount=0.9)],
    ids=["average", "total", "horizon", "discounted"],
)
def test_it_is_near_the_optimum_under_each_objective(problem):
    run = po.learn(problem, FITTED, steps=80_000, seed=0)
    assert run.steps == 80_000
    assert gap(problem, run.policy) < 0.005


def test_done_restarts_under_average():
    problem = po.problem(Offers(), average=True)
    assert gap(problem, po.learn(problem, FITTED, steps=40_000, seed=0).policy) < 0.005


def test_tuple_actions_are_chosen_part_by_part_within_the_mask(shelves):
    assert shelves.policy.design.tree.depth == 3
    assert gap(Shelves(), shelves.policy) < 0.01
    q = shelves.policy.q_values((5, 0, 0))
    assert np.isfinite(q).tolist() == [Shelves().allowed((5, 0, 0), order) for order in Shelves.actions]
    assert q.max() == pytest.approx(po.solve(Shelves()).values[5, 0, 0], rel=0.03)


def test_the_policy_saves_loads_and_pickles(shelves, tmp_path):
    shelves.policy.save(tmp_path / "shelves.policy")
    for copy in po.load(tmp_path / "shelves.policy", Shelves()), pickle.loads(pickle.dumps(shelves.policy)):
        np.testing.assert_array_equal(copy.q_values((1, 0, 2)), shelves.policy.q_values((1, 0, 2)))
    steps = po.record(Shelves(), shelves.policy, steps=50, seed=0)
    assert [shelves.policy(state) for state in steps["state"]] == list(steps["action"])


def test_a_seed_fixes_the_result_on_any_number_of_threads(monkeypatch):
    fingerprints = set()
    for threads in "1", "3":
        monkeypatch.setenv("PLAYOUT_THREADS", threads)
        fingerprints.add(po.learn(LOST_SALES, FITTED, steps=10_000, seed=3).policy.fingerprint)
    assert len(fingerprints) == 1


def test_the_default_budget_stops_by_itself_and_resumes_exactly(monkeypatch, tmp_path):
    monkeypatch.setattr(cycles, "_FIRST_STEPS", 1 << 14)
    whole = po.learn(Offers(), FITTED, seed=1)
    assert 1 << 14 < whole.steps <= 15 << 14
    assert gap(Offers(), whole.policy) < 0.005

    advance = FittedLearner.advance

    def interrupted(learner):
        if learner.clock.steps > 40_000:
            raise KeyboardInterrupt
        advance(learner)
        learner.clock.pause_at = learner.clock.steps

    options = {"seed": 1, "checkpoint": tmp_path / "run", "checkpoint_every": 0}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FittedLearner, "advance", interrupted)
        po.learn(Offers(), FITTED, **options)
    for least in 30_000, whole.steps:
        resumed = po.learn(Offers(), FITTED, **options)
        assert resumed.resumed_at >= least
        assert (resumed.steps, resumed.policy.fingerprint) == (whole.steps, whole.policy.fingerprint)
        assert resumed.curve.equals(whole.curve)


def test_it_refuses_a_game_and_bad_options():
    with pytest.raises(po.PlayoutError, match="is a game"):
        po.learn("tic-tac-toe", FITTED)
    with pytest.raises(po.PlayoutError, match="candidates"):
        po.FittedPolicyIteration(candidates=1)


@dataclass
class Deadline(po.Model):
    """Work gets dearer with every step, and what is left undone is fined."""

    actions = range(4)
    horizon = 6
    minimize = True

    def start(self, rng):
        return 10

    def legal_actions(self, left):
        return range(min(left, 3) + 1)

    def step(self, left, effort, rng, step):
        return left - rng.binomial(effort, 0.7), (1 + 0.3 * step) * effort**2, False

    def terminal_value(self, left):
        return 9.0 * left


def test_costs_the_step_and_a_terminal_value_count_in_the_policy_and_as_leaf_values():
    run = po.learn(Deadline(), FITTED, steps=50_000, seed=0)
    best = po.solve(Deadline())
    assert gap(Deadline(), run.policy) < 0.005
    assert run.policy.q_values(10).min() == pytest.approx(best.value, rel=0.02)
    search = po.MCTS(Deadline(), simulations=300, leaf_value=run.q, seed=0).search(10)
    assert search.value == pytest.approx(best.value, rel=0.1)


def test_a_refusal_and_a_check_lead_here():
    with pytest.raises(po.TooLargeError, match="fitted-policy-iteration"):
        po.solve(LOST_SALES, max_states=100)
    assert po.check(LOST_SALES).methods["FittedPolicyIteration"].works
