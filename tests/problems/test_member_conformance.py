"""A model that uses a member gives what its twin gives, which says the same without it."""

import math
import pickle
import warnings
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

import playout as po

HORIZON = 4
CHANCE = (0.9, 0.3, 0.6, 0.5)  # Indexed by the step, so that a step past the last is a fault.


@dataclass
class Shop(po.Model):
    """Uses every member."""

    discount: float = 0.9
    actions = (0, 1, 2)
    horizon = HORIZON

    def start(self, rng):
        return rng.integers(2)

    def legal_actions(self, stock, step):
        return [order for order in (2, 1, 0) if stock + order <= 3 and (order < 2 or CHANCE[step] > 0.4)]

    def step(self, stock, order, rng, step):
        demand = rng.binomial(2, CHANCE[step])
        sold = min(demand, stock + order)
        closed = rng.random() < 0.1
        return stock + order - sold, 3.0 * sold - 2 * order, closed, {"sold": sold, "demand": demand}

    def terminal_value(self, stock):
        return 2.5 * stock - 1

    def features(self, stock, step):
        return stock, CHANCE[step]


class InterpretedShop(Shop):
    def terminal_value(self, stock):
        return float(Fraction(5, 2) * stock - 1)


@dataclass
class Twin(po.Model):
    """Keeps a clock in its state, pays the terminal value on its last step, and may pay a metric instead."""

    discount: float = 0.9
    pays: int = 0
    actions = (0, 1, 2)
    horizon = HORIZON

    def start(self, rng):
        return rng.integers(2), 0

    def allowed(self, state, order):
        return state[0] + order <= 3 and (order < 2 or CHANCE[state[1] % HORIZON] > 0.4)

    def step(self, state, order, rng):
        stock, clock = state
        demand = rng.binomial(2, CHANCE[clock % HORIZON])
        sold = min(demand, stock + order)
        closed = rng.random() < 0.1
        left = stock + order - sold
        reward = 3.0 * sold - 2 * order
        if clock == HORIZON - 1 and not closed:
            reward += self.discount * (2.5 * left - 1)
        paid = (reward, 1.0 * sold, 1.0 * demand)[self.pays]
        return (left, clock + 1), paid, closed or clock == HORIZON - 1

    def features(self, state):
        return state[0], CHANCE[state[1]]


@pytest.fixture(params=[Shop, InterpretedShop])
def shop(request):
    with warnings.catch_warnings(action="error" if request.param is Shop else "ignore"):
        yield request.param()


def refill(stock, step):
    return 1 if stock <= step % 2 else 0


def refill_twin(state):
    return 1 if state[0] <= state[1] % 2 else 0


POLICIES = [("random", "random"), (refill, refill_twin)]


def test_solutions_agree_in_every_state_and_step(shop):
    ours, twins = po.solve(shop), po.solve(Twin())
    assert ours.value == pytest.approx(twins.value, abs=1e-6)
    for stock, step in twins.values.states:
        assert ours.values.at(step)[stock] == pytest.approx(twins.values.at(step)[stock, step], abs=1e-6)
        assert ours.policy(stock, step) == twins.policy((stock, step), step)
        assert ours.q.at(step)[stock, 0] == pytest.approx(twins.q.at(step)[(stock, step), 0], abs=1e-6)
    assert ours.values.at(HORIZON)[2] == 4
    assert ours.policy(3, 0) == 0  # No episode starts there.
    assert po.evaluate(shop, ours.policy, exact=True).mean == pytest.approx(ours.value, abs=1e-6)
    assert po.solve(po.tabulate(shop)).value == pytest.approx(ours.value, abs=1e-6)
    assert "backward induction" in str(ours)
    assert {"step", "state", "action", "value"} <= set(ours.to_frame())


@pytest.mark.parametrize(("policy", "twins"), POLICIES)
@pytest.mark.parametrize("options", [{"exact": True}, {"episodes": 300, "seed": 1}])
@pytest.mark.parametrize("time_limit", [None, 2])
def test_scores_and_metrics_agree(shop, policy, twins, options, time_limit):
    score = po.evaluate(po.problem(shop, time_limit=time_limit), policy, **options)
    estimates = score, score.metrics["sold"], score.metrics["demand"]
    for pays, ours in enumerate(estimates):
        twin = po.problem(Twin(1.0 if pays else 0.9, pays), time_limit=time_limit)
        wanted = po.evaluate(twin, twins, **options)
        assert ours.exact == wanted.exact
        for figure in "mean", "low", "high", "truncated":
            assert getattr(ours, figure) == pytest.approx(getattr(wanted, figure), abs=1e-6)
    ratio = pickle.loads(pickle.dumps(score)).ratio("sold", "demand")
    assert ratio.low <= ratio.mean <= ratio.high
    assert ratio.mean == pytest.approx(estimates[1].mean / estimates[2].mean)


@pytest.mark.parametrize(("policy", "twins"), POLICIES)
def test_predictions_agree(shop, policy, twins):
    ours, wanted = po.predict(shop, policy), po.predict(Twin(), twins)
    assert ours.value == pytest.approx(wanted.value, abs=1e-6)
    assert ours.values.at(2)[1] == pytest.approx(wanted.values.at(2)[1, 2], abs=1e-6)
    from_two = po.evaluate(shop, policy, exact=True, start=2).mean
    assert from_two == pytest.approx(po.evaluate(Twin(), twins, exact=True, start=(2, 0)).mean, abs=1e-6)


def test_logs_agree_and_have_the_metrics(shop):
    ours, twins = (po.record(model, "random", episodes=50, seed=3) for model in (shop, Twin()))
    for column in "action", "reward", "probability", "done":
        np.testing.assert_allclose(ours[column], twins[column])
    assert ours["sold"].tolist() == po.record(Twin(pays=1), "random", episodes=50, seed=3)["reward"].tolist()


@pytest.mark.parametrize(
    "method", [po.QLearning(), po.Sarsa(), po.MonteCarlo(exploring_starts=True)], ids=repr
)
def test_tabular_methods_learn_the_same(shop, method):
    ours, twins = (po.learn(model, method, steps=2000, seed=0) for model in (shop, Twin()))
    for step in 1, 3:
        assert ours.q.at(step)[1, 1] == pytest.approx(twins.q.at(step)[(1, step), 1])


def test_dqn_learns_the_same():
    ours, twins = (po.learn(model, po.DQN(), steps=1500, seed=0) for model in (Shop(), Twin()))
    for step in range(HORIZON):
        assert ours.q.at(step)[1, 1] == pytest.approx(twins.q.at(step)[(1, step), 1], abs=1e-4)
        assert ours.policy(0, step) == twins.policy((0, step), step)


@pytest.mark.parametrize("step", [1, 3])
def test_a_search_finds_the_exact_action_values(step):
    found = po.MCTS(Shop(), simulations=100_000, seed=0).search(0, step=step)
    exact = po.solve(Shop())
    assert (2 in found.q) == (step == 3)
    assert found.q[found.action] == pytest.approx(exact.values.at(step)[0], abs=0.1)


def test_exported_environments_agree(shop):
    ours, twins = po.to_gymnasium(shop), po.to_gymnasium(Twin())
    for seed in range(10):
        np.testing.assert_array_equal(ours.reset(seed=seed)[0], twins.reset(seed=seed)[0])
        for step in range(HORIZON):
            np.testing.assert_array_equal(ours.action_masks(), twins.action_masks())
            _, reward, done, _, info = ours.step(2)
            assert info["sold"] <= info["demand"]
            if step == HORIZON - 1:  # The twin has no features for its last state.
                assert done
                break
            assert (reward, done) == twins.step(2)[1:3]
            if done:
                break


def test_a_comparison_has_the_metrics_and_keeps_them(tmp_path):
    entries = {"refill": refill, "optimal": "optimal", "learned": po.QLearning()}
    options = {"episodes": 500, "train_steps": 500, "seeds": 2, "seed": 0, "checkpoint": tmp_path}
    first, again = (po.compare(Shop(), entries, **options) for _ in range(2))
    assert first.optimum.mean == pytest.approx(po.solve(Twin()).value, abs=1e-6)
    assert first.to_frame()["sold"].tolist() == again.to_frame()["sold"].tolist()
    exact = po.evaluate(Shop(), refill, exact=True)
    assert first["refill"].metrics["sold"].mean == pytest.approx(exact.metrics["sold"].mean, abs=0.25)
    assert 0 < first["learned"].ratio("sold", "demand").mean <= 1
    assert "demand" in str(first)


def test_check_reads_every_member(shop):
    assert "Shop" in str(po.check(shop))


def test_the_interval_of_a_ratio_covers():
    truth = po.evaluate(Shop(), refill, exact=True).ratio("sold", "demand").mean
    scores = (po.evaluate(Shop(), refill, episodes=100, seed=seed) for seed in range(200))
    ratios = [score.ratio("sold", "demand") for score in scores]
    assert 0.91 <= np.mean([ratio.low <= truth <= ratio.high for ratio in ratios]) <= 0.99


@dataclass
class Pile(po.Model):
    """A game with a terminal value, which is for the player to move. A six earns another turn."""

    discount: float = 0.9
    actions = (1, 2)
    horizon = 3

    def start(self, rng):
        return 0, 0

    def player(self, state):
        return state[1]

    def step(self, state, added, rng):
        mover = state[1] if rng.integers(6) == 0 else 1 - state[1]
        return (state[0] + added, mover), -0.5 * added, False, {"added": added}

    def terminal_value(self, state):
        return state[0] % 3 - 0.25


class PileWithStep(Pile):
    def allowed(self, state, added, step):
        return True


def pile_value(total, steps, choose):
    """The mover's value, by recursion."""
    if steps == 0:
        return total % 3 - 0.25
    return choose([-0.5 * a + 0.9 * (1 - 5) / 6 * pile_value(total + a, steps - 1, choose) for a in (1, 2)])


@pytest.mark.parametrize("game", [Pile(), PileWithStep()], ids=lambda game: type(game).__name__)
def test_a_terminal_value_goes_to_the_player_to_move(game):
    best, usual = pile_value(0, 3, max), pile_value(0, 3, np.mean)
    solution = po.solve(game)
    assert solution.value == pytest.approx(best)
    assert po.predict(game, solution.policy).value == pytest.approx(best)
    assert po.predict(game, "random").value == pytest.approx(usual)
    exact = po.evaluate(game, "random", exact=True)
    assert exact.mean == pytest.approx(usual)
    assert exact.metrics["added"].mean == pytest.approx(4.5)
    against = po.evaluate(game, lambda state: 2, opponent=lambda state: 2, side=1, exact=True)
    assert against.metrics["added"].mean == pytest.approx(6)
    sampled = po.evaluate(game, solution.policy, episodes=20_000, seed=0, confidence=0.999)
    assert sampled.low <= best <= sampled.high
    found = po.MCTS(game, simulations=50_000, seed=0).search((0, 0))
    assert found.q[found.action] == pytest.approx(best, abs=0.05)
    assert po.compare(game, ["random", "optimal"], episodes=100, seed=0).optimum is not None


class Server(po.Model):
    """Busy for a third of its steps, in the long run."""

    actions = (0,)
    average = True

    def start(self, rng):
        return 0

    def step(self, busy, action, rng):
        after = int(rng.random() < (0.6 if busy else 0.2))
        return after, 1.0, False, {"busy": busy, "cost": 2}


def test_under_average_a_metric_is_per_step():
    assert po.evaluate(Server(), "random", exact=True).metrics["busy"].mean == pytest.approx(1 / 3, abs=1e-6)
    score = po.evaluate(Server(), "random", steps=200_000, seed=0, confidence=0.999)
    assert score.metrics["busy"].low < 1 / 3 < score.metrics["busy"].high
    assert score.ratio("busy", "cost").low < 1 / 6 < score.ratio("busy", "cost").high < 0.18
    assert "metric_cost" in po.record(Server(), "random", steps=5, seed=0)


def test_a_total_without_end_is_not_passed_off_as_finite():
    endless = po.problem(Server(), average=False, discount=0.5)
    assert math.isnan(po.evaluate(endless, "random", exact=True).metrics["busy"].mean)
    assert "covers only" in po.evaluate(endless, "random", episodes=10, seed=0).metrics["busy"].notes[0]


def pay_at_the_end(model, clock, action, rng):
    return clock + 1, model.terminal_value(clock) if clock == 2 else 0, False


class Plain(po.Model):
    actions = (0, 1)
    horizon = 3

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        return state + 1, 0.0, False


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"step": lambda self, s, a, rng, step: (s, 0, False), "horizon": None}, "needs a horizon"),
        ({"features": lambda self, s, step: s, "horizon": None}, "needs a horizon"),
        ({"legal_actions": lambda self, s: [0, 7]}, "gave 7, which is not one of"),
        ({"legal_actions": lambda self, s: [True, False]}, "not True or False"),
        ({"legal_actions": lambda self, s: range(2 - s)}, "no action is allowed in state 2"),
        ({"terminal_value": lambda self, s: 1, "step": pay_at_the_end}, "count twice"),
        ({"terminal_value": lambda self, s: math.inf}, "terminal value is inf"),
        ({"step": lambda self, s, a, rng: (s, 0, False, 5)}, "dict of metrics"),
        ({"step": lambda self, s, a, rng: (s, 0, False, {"x": "5"})}, "metric 'x' is '5'"),
        ({"step": lambda self, s, a, rng: (s, 0, False, {"x": 1} if a else {"y": 1})}, "same names"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_misused_member_is_refused(members, message):
    with pytest.raises(po.ModelError, match=message):
        po.evaluate(type("Odd", (Plain,), members)(), "random", episodes=10, seed=0)


def test_allowed_decides_where_a_model_has_both():
    members = {"allowed": lambda self, s, a: a == 1, "legal_actions": lambda self, s: [0]}
    assert set(po.record(type("Both", (Plain,), members)(), "random", episodes=5, seed=0)["action"]) == {1}


class Stairs(po.Model):
    """`allowed` says what each subclass says with `legal_actions`."""

    actions = range(5)
    horizon = 6

    def start(self, rng):
        return rng.integers(4)

    def step(self, level, action, rng):
        return (level + action) % 4, action - 1.5 * level, False


class Allowing(Stairs):
    def allowed(self, level, action):
        return action == 4 if level == 0 else action <= level


class Branching(Stairs):
    def legal_actions(self, level):
        if level == 3:
            return np.arange(4)[::-1]
        if level == 2:
            return (2, *range(2), 2)
        return range(2) if level else [4]


class Joining(Stairs):
    def legal_actions(self, level):
        return [action for action in range(1, level + 1)] + ([0] if level else []) or [4]  # noqa: C416


class Yielding(Stairs):
    def legal_actions(self, level):
        if level == 0:
            yield 4
            return
        yield from (action for action in self.actions if action <= level)


class Static(Stairs):
    @staticmethod
    def legal_actions(level):
        return range(level + 1) if level else range(4, 5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [Branching, Joining, Yielding, Static])
def test_legal_actions_compiles_and_equals_allowed(model):
    ours, wanted = (po.record(each(), "random", episodes=30, seed=0) for each in (model, Allowing))
    assert ours.equals(wanted)
    assert po.solve(model()).value == po.solve(Allowing()).value


class Costly(Shop):
    minimize = True

    def step(self, stock, order, rng, step):
        left, reward, closed, metrics = super().step(stock, order, rng, step)
        return left, -reward, closed, metrics

    def terminal_value(self, stock):
        return -super().terminal_value(stock)


@pytest.mark.parametrize("options", [{"exact": True}, {"episodes": 200, "seed": 0}])
def test_costs_mirror_the_terminal_value_and_leave_the_metrics(options):
    costs, rewards = po.solve(Costly()), po.solve(Shop())
    for step in 0, 2, HORIZON:
        np.testing.assert_allclose(costs.values.at(step).array, -rewards.values.at(step).array)
    assert costs.q.at(2)[1, 1] == -rewards.q.at(2)[1, 1]
    ours, wanted = (po.evaluate(model, refill, **options) for model in (Costly(), Shop()))
    assert ours.mean == pytest.approx(-wanted.mean)
    assert ours.metrics["sold"].mean == pytest.approx(wanted.metrics["sold"].mean)
    assert ours.ratio("sold", "demand").low == pytest.approx(wanted.ratio("sold", "demand").low)


class Savings(po.Model):
    """Has a terminal value and no step, and more states than any horizon reaches."""

    actions = (0, 1)
    discount = 0.8
    horizon = 3

    def start(self, rng):
        return 0

    def step(self, saved, deposit, rng):
        return saved + deposit * rng.integers(1, 3), 1.0 - deposit, rng.random() < 0.1

    def terminal_value(self, saved):
        return 4 * math.sqrt(saved)


def savings_value(saved, steps, choose):
    if steps == 0:
        return 4 * math.sqrt(saved)
    later = [0.9 * 0.8 * savings_value(saved + gain, steps - 1, choose) for gain in range(3)]
    return choose([1 + later[0], (later[1] + later[2]) / 2])


def test_a_terminal_value_is_discounted_and_not_paid_after_done_or_a_time_limit():
    best, usual = savings_value(0, 3, max), savings_value(0, 3, np.mean)
    for problem in Savings(), po.tabulate(Savings()):
        solution = po.solve(problem)
        assert solution.value == pytest.approx(best)
        assert po.evaluate(problem, solution.policy, exact=True).mean == pytest.approx(best)
        assert po.predict(problem, "random").value == pytest.approx(usual)
        sampled = po.evaluate(problem, "random", episodes=20_000, seed=0, confidence=0.999)
        assert sampled.low < usual < sampled.high
    cut = po.problem(Savings(), time_limit=2)
    assert po.evaluate(cut, lambda saved: 1, exact=True).mean == 0
    assert po.evaluate(cut, lambda saved: 1, episodes=10, seed=0).mean == 0


def test_a_log_with_metrics_can_be_judged():
    judged = po.evaluate_log(po.record(Shop(), "random", episodes=3000, seed=0), refill, discount=0.9)
    assert judged.low < po.evaluate(Shop(), refill, exact=True).mean < judged.high
