"""`po.compare(exact=True)`."""

import functools

import pytest

import playout as po
from playout.experiments.comparing import trials
from tests.cli.running import run
from tests.experiments.test_costs import Ageing, mend_when_worn, pair


class Noise(po.Model):
    actions = (0, 1)

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        return state, rng.normal(action, 1.0) ** 2, True


def test_rules_are_tuned_and_ranked_by_their_exact_costs():
    costs, _ = pair(Ageing)
    scores = [po.evaluate(costs, functools.partial(mend_when_worn, level=n), exact=True) for n in range(5)]
    least = min(scores, key=float)
    random = po.evaluate(costs, "random", exact=True)
    entries = {"rule": mend_when_worn, "random": "random", "optimal": "optimal"}
    comparison = po.compare(costs, entries, grid={"level": range(5)}, exact=True)
    assert comparison["rule"].exact and comparison["rule"].mean == least.mean
    assert comparison["rule"].metrics["wear"].mean == least.metrics["wear"].mean
    difference = comparison.row("random").difference
    assert difference.exact and difference.mean == pytest.approx(random.mean - po.solve(costs).value)
    assert "random" not in comparison.tied and "exact" in repr(comparison)


def test_a_planner_is_simulated_and_a_method_keeps_the_spread_of_its_seeds():
    costs, _ = pair()
    entries = {"search": po.MCTS(costs, 5), "learned": po.QLearning(), "optimal": "optimal"}
    comparison = po.compare(costs, entries, exact=True, episodes=300, train_steps=30, seeds=4, seed=0)
    assert not comparison["search"].exact and "were simulated: search." in repr(comparison)
    learned = comparison.row("learned")
    assert all(score.exact for score in learned.scores)
    assert learned.scores[0].mean == po.evaluate(costs, learned.policy, exact=True).mean
    assert learned.estimate.confidence == 0.95 and 0 < learned.estimate.high - learned.estimate.low < 100


def test_continuous_draws_are_simulated_as_without_it():
    found = [po.compare(Noise(), ["random"], exact=exact, episodes=99, seed=0) for exact in (False, True)]
    assert found[0]["random"].mean == found[1]["random"].mean


def test_a_checkpoint_keeps_exact_scores_apart_from_simulated_ones(tmp_path, monkeypatch):
    costs, _ = pair(Ageing)
    compare = functools.partial(po.compare, costs, ["random"], episodes=99, checkpoint=tmp_path)
    assert not compare()["random"].exact
    first = compare(exact=True)["random"]
    monkeypatch.setattr(trials, "attempt", None)
    again = compare(exact=True)["random"]
    assert again.exact and (again.low, again.high) == (first.low, first.high)
    assert again.metrics["wear"].mean == first.metrics["wear"].mean


def test_the_command_line():
    rows = run("compare", "blackjack", "--policy", "optimal", "--exact", "--json").json["rows"]
    assert rows[0]["mean"] == pytest.approx(-0.04311311, abs=1e-7)
