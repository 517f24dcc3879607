"""The defaults that adapt to a problem: the discount, restarts, and the inputs for large numbers."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import playout as po
from playout.dqn.method import DQNLearner
from playout.io import storage
from tests.dqn.stored_models import Lamps, stored_run
from tests.dqn.worlds import small

STORED = Path(__file__).parent / "stored"


@dataclass
class Cask(po.Model):
    """Sell at once for 1, or seal the cask for `years`, after which it fetches `price`."""

    years: int = 150
    price: float = 2.0

    actions = ("sell", "keep")

    def start(self, rng):
        return 0

    def allowed(self, age, action):
        return age == 0 or action == "keep"

    def step(self, age, action, rng):
        if action == "sell":
            return 0, 1.0, True
        return age + 1, self.price if age == self.years else 0.0, age == self.years


@pytest.mark.parametrize(
    "problem", [Cask(), po.problem(Cask(price=250.0), average=True)], ids=["total", "average"]
)
def test_a_far_reward_is_worth_the_wait(problem, tmp_path):
    run = po.learn(problem, small(), steps=60_000, seed=0)
    assert run.policy(0) == "keep" == po.solve(problem).policy(0)
    assert run.policy.discount**150 > 0.7 and f"{run.policy.discount:g} in learning" in str(run)
    run.policy.save(tmp_path / "p")
    assert po.load(tmp_path / "p", problem).discount == run.policy.discount


@pytest.mark.parametrize(
    ("problem", "options", "discount"),
    [
        ("cart-pole", {}, 0.99),
        (Cask(years=2), {}, 0.99),
        (Cask(), {"discount": 0.9}, 0.9),
        (po.problem(Cask(), discount=0.8), {}, 0.8),
    ],
)
def test_near_rewards_and_given_discounts_stand(problem, options, discount):
    assert po.learn(problem, small(evaluations=0, **options), steps=3000, seed=0).policy.discount == discount


class Depot(po.Model):
    """Orders take three days, unmet demand waits, and nothing bounds the stock."""

    actions = range(10)
    average = True

    def start(self, rng):
        return 0, 0, 0

    def step(self, state, order, rng):
        stock = state[0] - rng.poisson(2.0)
        return (stock + state[1], state[2], order), -float(max(stock, -9 * stock)), False


def test_stock_that_can_run_away_is_held_near_the_best_rule():
    def order_up_to_12(state):  # The best policy: 12 is the 0.9 quantile of four days' demand.
        return min(max(12 - sum(state), 0), 9)

    run = po.learn(Depot(), po.DQN(hidden=(32, 32), batch_size=64), steps=80_000, seed=0)
    learned, best = (
        po.evaluate(Depot(), p, steps=100_000, seed=1).mean for p in (run.policy, order_up_to_12)
    )
    assert learned > 1.1 * best


def test_evaluation_follows_rewards_that_grow():
    class Dividend(po.Model):
        actions, discount = ("hold",), 0.9

        def start(self, rng):
            return 1.0

        def step(self, paid, action, rng):
            return paid * 1.1, paid, False

    history = po.learn(Dividend(), small(), steps=200, seed=0).learner.history.to_frame()
    assert history.evaluation.iloc[-1] == pytest.approx(1 / (1 - 0.9 * 1.1), rel=0.002)


@pytest.mark.parametrize(
    "model", [Lamps(), Lamps(base=2**60, spread=2), Lamps(base=1.7e9, spread=2)], ids=str
)
def test_the_last_digit_of_a_large_number_is_seen(model, tmp_path):
    po.learn(model, small(learning_rate=0.005), steps=3000, seed=0).policy.save(tmp_path / "p")
    assert po.evaluate(model, po.load(tmp_path / "p"), episodes=500, seed=1).mean > 0.95


def test_a_version_1_checkpoint_resumes_with_all_that_it_learned(tmp_path, monkeypatch):
    path = shutil.copy(STORED / "lamps_1.checkpoint", tmp_path)
    saved, restore, found = storage.read(path, "checkpoint"), DQNLearner.restore, {}

    def restore_and_look(learner, state):
        restore(learner, state)
        found.update({name: np.array(x) for name, x in learner.state().items() if name in saved.arrays})

    monkeypatch.setattr(DQNLearner, "restore", restore_and_look)
    run = stored_run(path)
    assert 0 < run.resumed_at < run.learner.clock.steps == 2000
    for name in "body.online", "body.lagged", "body.mean", "replay.frames", "replay.rewards", "scale":
        np.testing.assert_array_equal(found[name], saved.arrays[name])
    assert run.learner.trainer.updates > saved.metadata["state"]["trainer.updates"] > 0
    assert run.policy.discount == 0.99
    assert stored_run(path).policy.fingerprint == run.policy.fingerprint
