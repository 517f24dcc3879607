"""A problem that speaks in costs gives the mirror image of its twin that speaks in rewards, in every verb."""

import math
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import playout as po
from tests.cli.running import run


@dataclass
class Repairs(po.Model):
    """A machine wears out. Its number is a cost, or with `minimize=False` the negated cost as a reward."""

    minimize: bool = True
    actions = ("run", "mend")
    discount = 0.9

    def start(self, rng):
        return rng.integers(2)

    def allowed(self, wear, action):
        return action == "mend" or wear < 4

    def step(self, wear, action, rng):
        cost = 6.0 if action == "mend" else wear * rng.integers(1, 4) - 1.0
        wear = 0 if action == "mend" else wear + rng.bernoulli(0.5)
        return wear, cost if self.minimize else -cost, rng.bernoulli(0.1)


class Scrapped(Repairs):
    discount, horizon = 1.0, 5

    def terminal_value(self, wear):
        return 3.0 * wear if self.minimize else -3.0 * wear


class Ageing(Scrapped):
    def step(self, wear, action, rng, step):
        wear, paid, done = Repairs.step(self, wear, action, rng)
        return wear, paid * (1 + step), done, {"wear": wear}


@dataclass
class Sticks(po.Model):
    """Whoever takes the last stick pays 1."""

    minimize: bool = True
    actions = (1, 2)

    def start(self, rng):
        return 6, 0

    def player(self, state):
        return state[1]

    def step(self, state, taken, rng):
        left = max(state[0] - taken, 0)
        cost = 1.0 if left == 0 else 0.0
        return (left, 1 - state[1]), cost if self.minimize else -cost, left == 0


def pair(kind=Repairs, **changes):
    return po.problem(kind(True), **changes), po.problem(kind(False), **changes)


def tables():
    return tuple(map(po.tabulate, pair()))


def environments():
    """An environment whose number is read as a cost, and one that negates it."""
    import gymnasium

    def negated():
        return gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda reward: -reward)

    return po.problem("FrozenLake-v1", minimize=True, route="step"), po.problem(negated, route="step")


PAIRS = {
    "discounted": pair,
    "average": lambda: pair(average=True),
    "time limit": lambda: pair(time_limit=3),
    "terminal value": lambda: pair(Scrapped),
    "step": lambda: pair(Ageing),
    "table": tables,
    "table with terminal values": lambda: map(po.tabulate, pair(Scrapped)),
    "file": lambda: [po.problem(table.to_frame(), discount=0.9) for table in tables()],
    "game": lambda: pair(Sticks),
}
everywhere = pytest.mark.parametrize("twins", PAIRS.values(), ids=PAIRS)


def mirrors(costs, rewards):
    np.testing.assert_allclose(np.array(costs, float), -np.array(rewards, float), rtol=1e-9, atol=1e-12)


def estimates_mirror(cost, reward):
    mirrors([cost.mean, cost.low, cost.high], [reward.mean, reward.high, reward.low])
    np.testing.assert_allclose(cost.standard_error, reward.standard_error)


def mend_when_worn(wear, level=2):
    return "mend" if wear >= level else "run"


def test_the_least_cost_is_the_hand_worked_one():
    table = po.Table([[[1.0], [1.0]]], [[3, 2]], discount=0.5, minimize=True)
    best = po.solve(table)
    assert (best.policy(0), best.value, best.q[0, 0]) == (1, pytest.approx(4), pytest.approx(5))
    assert po.solve(po.problem(table, minimize=False)).value == pytest.approx(6)
    assert po.solve(po.problem("gamble", minimize=True)).value == pytest.approx(0.3)
    assert po.solve(Repairs()).q[4, "run"] == math.inf


@everywhere
def test_exact_methods(twins):
    costs, rewards = twins()
    cost, reward = po.solve(costs), po.solve(rewards)
    mirrors([cost.value, cost.value_under_limit], [reward.value, reward.value_under_limit])
    mirrors(cost.values.layers, reward.values.layers)
    mirrors(cost.q, reward.q)
    mirrors(cost.to_frame()["value"], reward.to_frame()["value"])
    assert cost.policy.to_frame().equals(reward.policy.to_frame())
    assert "cost" in repr(cost) and "reward" not in repr(cost)
    cost, reward = po.predict(costs, "random"), po.predict(rewards, "random")
    mirrors([cost.value, *cost.values], [reward.value, *reward.values])
    mirrors(cost.q, reward.q)
    estimates_mirror(*(po.evaluate(each, "random", exact=True) for each in (costs, rewards)))


@pytest.mark.parametrize("twins", [*PAIRS.values(), environments], ids=[*PAIRS, "environment"])
def test_simulation(twins):
    costs, rewards = twins()
    estimates_mirror(*(po.evaluate(each, "random", steps=3000, seed=0) for each in (costs, rewards)))
    cost, reward = (po.record(each, "random", steps=50, seed=0) for each in (costs, rewards))
    mirrors(cost.pop("cost"), reward.pop("reward"))
    assert cost.equals(reward)
    assert "; costs " in po.check(costs, seed=0).facts["random play"]


@pytest.mark.parametrize("options", [{"exact": True}, {"episodes": 100, "seed": 0}])
def test_metrics_keep_their_sign(options):
    cost, reward = (po.evaluate(each, "random", **options).metrics["wear"] for each in pair(Ageing))
    assert cost.mean == pytest.approx(reward.mean) and cost.mean > 0


def test_a_range_is_of_costs():
    costs, rewards = pair()
    cost = po.evaluate(costs, "random", 200, return_range=(-10, 80), seed=0)
    estimates_mirror(cost, po.evaluate(rewards, "random", 200, return_range=(-80, 10), seed=0))
    with pytest.raises(po.PlayoutError, match=r"A return of \d.* outside return_range=\(-10.0, 1.0\)"):
        po.evaluate(costs, "random", 200, return_range=(-10, 1), seed=0)


@pytest.mark.parametrize("method", [po.QLearning, po.Sarsa, po.MonteCarlo])
@pytest.mark.parametrize(("twins", "initial"), [(pair, None), (pair, -20), (lambda: pair(Scrapped), None)])
def test_tabular_learning(method, twins, initial):
    costs, rewards = twins()
    cost = po.learn(costs, method(initial=initial), steps=3000, seed=0)
    reward = po.learn(rewards, method(initial=initial and -initial), steps=3000, seed=0)
    mirrors(pickle.loads(pickle.dumps(cost.q)), reward.q)
    mirrors(cost.curve["return"], reward.curve["return"])
    estimates_mirror(cost.score, reward.score)
    assert reward.summary().facts["while exploring"] == f"-{cost.summary().facts['while exploring']}"


class Plodder(po.Agent):
    q = po.ByAction(0.0)

    def act(self, state, allowed, rng):
        return rng.choice(allowed)

    def update(self, state, action, reward, next_state, done):
        self.q[state, action] += 0.1 * (reward - self.q[state, action])


def test_an_agent_sees_rewards_and_its_run_gives_costs():
    cost, reward = (po.learn(each, Plodder(), steps=2000, seed=0) for each in pair())
    np.testing.assert_array_equal(cost.agent.q, reward.agent.q)
    mirrors(cost.q, reward.q)
    mirrors(cost.q.best(), reward.q.best())


@pytest.mark.parametrize("method", [po.TD(), po.MonteCarlo()], ids=repr)
def test_sampled_prediction(method):
    cost, reward = (po.predict(each, mend_when_worn, method, after=[20, 200], seed=0) for each in pair())
    mirrors([cost.value, *cost.values], [reward.value, *reward.values])
    mirrors(cost.history[20].values, reward.history[20].values)
    assert list(cost.visits) == list(reward.visits)


def test_deep_learning(tmp_path):
    costs, rewards = pair()
    cost, reward = (po.learn(each, po.DQN(hidden=(8,)), steps=1500, seed=0) for each in (costs, rewards))
    cost.policy.save(tmp_path / "policy")
    mirrors(po.load(tmp_path / "policy", costs).q_values(4), reward.policy.q_values(4))
    mirrors(cost.q[1, "run"], reward.q[1, "run"])
    mirrors(*(run.learner.history.to_frame()[["return", "evaluation"]] for run in (cost, reward)))
    found = (
        po.MCTS(each, 50, leaf_value=run.q, seed=0).search(1)
        for each, run in ((costs, cost), (rewards, reward))
    )
    assert next(found).visits == next(found).visits


def test_a_checkpoint_is_not_resumed_with_the_other_sign(tmp_path):
    for first, second in (True, False), (False, True):
        path = tmp_path / str(first)
        po.learn(po.problem("gamble", minimize=first), steps=100, checkpoint=path)
        with pytest.raises(po.PlayoutError, match="minimize"):
            po.learn(po.problem("gamble", minimize=second), steps=100, checkpoint=path)


LEAVES = {
    "none": lambda problem, sign: None,
    "function": lambda problem, sign: lambda wear: sign * 4.0 * wear,
    "dict": lambda problem, sign: {wear: sign * 4.0 * wear for wear in range(5)},
    "values": lambda problem, sign: po.solve(problem).values,
    "q": lambda problem, sign: po.solve(problem).q,
}


@pytest.mark.parametrize("leaf", LEAVES.values(), ids=LEAVES)
def test_search(leaf):
    planners = [
        po.MCTS(each, 300, leaf_value=leaf(each, sign), seed=0) for each, sign in zip(pair(), (1, -1))
    ]
    cost, reward = (planner.search(2) for planner in planners)
    assert (cost.action, cost.visits, cost.principal_line) == (
        reward.action,
        reward.visits,
        reward.principal_line,
    )
    mirrors(
        [cost.value, *cost.q.values(), cost.tree[0].q], [reward.value, *reward.q.values(), reward.tree[0].q]
    )


def test_search_under_a_mask_falls_back_on_the_next_least_cost():
    table = po.Table(np.ones((1, 3, 1)), [[1, 9, 4]], horizon=1, minimize=True)
    assert po.MCTS(table, 100, seed=0).predict(0, action_masks=[False, True, True])[0] == 2


@pytest.mark.filterwarnings("error:constrained_layout")
def test_comparison_and_its_report(tmp_path):
    entries = {"random": "random", "rule": mend_when_worn, "learned": po.QLearning()}
    options = {"grid": {"level": [0, 1, 2, 4]}, "seeds": 2, "train_steps": 300, "episodes": 300, "seed": 0}
    cost, reward = (po.compare(each, entries, **options) for each in pair())
    assert (list(cost), cost.tied) == (list(reward), reward.tied)
    assert cost.row("rule").parameters == reward.row("rule").parameters
    estimates_mirror(cost.optimum, reward.optimum)
    mirrors(cost.curves["return"], reward.curves["return"])
    for ours, theirs in zip(cost.rows, reward.rows):
        estimates_mirror(ours.estimate, theirs.estimate)
        estimates_mirror(ours.difference, theirs.difference)
        assert (ours.gap.low, ours.gap.high) == pytest.approx((theirs.gap.low, theirs.gap.high))
    assert cost.summary().grids[1].rows[0][0] == str(cost.row("rule").parameters["level"])
    po.report([cost, po.solve(Repairs())], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "total cost" in page and "reward" not in page


def test_plots_speak_in_costs():
    from matplotlib.text import Text

    def words(result):
        return " ".join(text.get_text() for text in po.plot(result).findobj(Text))

    compared = words(po.compare(Repairs(), ["random", "optimal"], episodes=100, seed=0))
    assert "left is better" in compared and "discounted cost" in compared
    assert "least q" in words(po.solve(Repairs()).q).lower()


def test_gymnasium_sees_rewards():
    env = po.to_gymnasium(Repairs())
    env.reset(seed=0)
    assert env.step(1)[1] == -6
    env = po.to_gymnasium(po.problem("CartPole-v1", minimize=True))
    env.reset(seed=0)
    assert env.step(0)[1] == -1


@pytest.mark.parametrize("span", [None, (-1, 9)])
def test_logs(span):
    costs, rewards = (po.record(each, "random", 2000, seed=0) for each in pair(time_limit=3))
    cost = po.evaluate_log(
        costs.rename(columns={"cost": "bill"}), mend_when_worn, cost="bill", reward_range=span
    )
    reward = po.evaluate_log(rewards, mend_when_worn, reward_range=span and (-9, 1))
    estimates_mirror(cost, reward)
    estimates_mirror(cost.difference, reward.difference)
    mirrors([cost.logged, *cost.estimates.values()], [reward.logged, *reward.estimates.values()])
    assert cost.verdict.startswith("better") and cost.mean < cost.logged
    assert span or "no cost lies outside [-1, 8]" in cost.provisos
    cost, reward = (
        po.improve_log(costs, reward_range=span),
        po.improve_log(rewards, reward_range=span and (-9, 1)),
    )
    estimates_mirror(cost, reward)
    assert cost.changes == reward.changes
    mirrors(*(po.solve(po.Table.from_log(log)).values for log in (costs, rewards)))
    with pytest.raises(po.PlayoutError, match=r"the cost [68] is outside reward_range \[-1, 5\]"):
        po.evaluate_log(costs, mend_when_worn, reward_range=(-1, 5))


def test_a_table_file_has_rewards_or_costs():
    frame = pd.DataFrame({"state": 0, "action": [0, 1], "next_state": 0, "probability": 1, "cost": [3, 2]})
    assert po.solve(po.problem(frame, horizon=2)).value == 4
    with pytest.raises(po.PlayoutError, match="both"):
        po.problem(frame.assign(reward=1))


def test_the_command_line(tmp_path):
    assert "0.300000" in run("solve", "gamble", "--minimize").out
    po.Table([[[1.0], [1.0]]], [[3, 2]], minimize=True).to_frame().to_csv(tmp_path / "table.csv", index=False)
    assert "q 2, cost 2" in run("plan", tmp_path / "table.csv", "--horizon", 1, "--play").out
    log = pd.DataFrame({"bill": [0.0, 1.0] * 100, "probability": 0.5, "new": [1.0, 0.0] * 100})
    log.to_csv(tmp_path / "log.csv", index=False)
    assert "better" in run("log", tmp_path / "log.csv", "--target", "new", "--cost", "bill").out
