import functools
import json
import pickle
import threading
import time

import numpy as np
import pytest

import playout as po
from playout.experiments.comparing import trials
from tests.experiments.models import Coins, Lottery, Race, figures, random_table, stake

TABLE = random_table(3, discount=0.9, time_limit=20)
QUICK = {"seeds": 3, "train_steps": 300, "episodes": 200, "seed": 1}


def stakes(*amounts):
    return {str(amount): functools.partial(stake, amount=amount) for amount in amounts}


def table_of(comparison):
    return comparison.to_frame().drop(columns="seconds")


def test_every_row_is_scored_as_evaluate_would():
    best = po.solve(TABLE).policy
    comparison = po.compare(TABLE, {"random": "random", "best": best}, episodes=3000, seed=4)
    assert list(comparison) == ["best", "random"] and comparison.best == "best" and not comparison.tied
    assert figures(comparison["best"]) == figures(po.evaluate(TABLE, best, episodes=3000, seed=4))
    row = comparison.row("random")
    assert row.difference.mean == pytest.approx(row.estimate.mean - comparison["best"].mean)
    assert row.gap.mean == pytest.approx(comparison.optimum.mean - row.estimate.mean)


def test_the_optimum_is_the_best_under_the_time_limit():
    comparison = po.compare("FrozenLake-v1", ["optimal", "random"], episodes=20_000, seed=1)
    clocked = po.solve(po.problem("FrozenLake-v1", horizon=100)).value
    assert comparison.optimum.mean == pytest.approx(clocked, abs=1e-6) and clocked < 0.75
    assert comparison.row("optimal").gap.low < 0 < comparison.row("optimal").gap.high


@pytest.mark.parametrize("problem", [random_table(5), Lottery(length=5)], ids=["table", "model"])
def test_the_optimal_entry_earns_the_best_average_under_a_time_limit(problem):
    problem = po.problem(problem, average=True, time_limit=3)
    comparison = po.compare(problem, ["optimal"], steps=1000, seed=1)
    earned = po.evaluate(problem, comparison.policy, exact=True).mean
    assert earned == pytest.approx(comparison.optimum.mean, abs=1e-5)


def test_one_episode_tells_nothing_apart():
    assert po.compare(Lottery(), stakes(20, 50), episodes=1).tied == ["50"]


def test_a_mistyped_method_is_named():
    assert "Did you mean 'q-learning'" in po.compare(TABLE, ["qlearning"]).rows[0].error


def test_a_comparison_can_be_pickled():
    comparison = po.compare(Lottery(), [stake, "random", "optimal", po.QLearning()], **QUICK)
    copy = pickle.loads(pickle.dumps(comparison))
    assert table_of(copy).equals(table_of(comparison))
    for name in comparison:
        assert copy.row(name).policy.probabilities(0) == comparison.row(name).policy.probabilities(0)
    assert pickle.loads(pickle.dumps(comparison)).row("stake").policy(0) == 20


def test_pairing_narrows_differences():
    comparison = po.compare(
        Lottery(prize=100.0, length=5), stakes(20) | {"r": "random"}, episodes=500, seed=1
    )
    difference = comparison.row("r").difference
    assert (
        difference.high < 0 and difference.high - difference.low < 0.02 * comparison["r"].standard_error * 4
    )


@pytest.mark.parametrize("objective", [{"horizon": 5}, {"average": True}], ids=str)
def test_differences_cover(objective):
    table = random_table(3, **objective)
    entries = {"first": np.zeros(6, int), "random": "random"}
    first, random = (po.evaluate(table, policy, exact=True).mean for policy in entries.values())
    found = [po.compare(table, entries, steps=8000, max_states=0, seed=seed) for seed in range(200)]
    rows = [comparison.rows[1] for comparison in found]
    truths = [first - random if row.name == "first" else random - first for row in rows]
    assert 0.92 <= np.mean([r.difference.low <= t <= r.difference.high for r, t in zip(rows, truths)]) < 1


def test_a_methods_interval_covers_its_mean_over_seeds():
    method, options = po.QLearning(step_size=0.5), {"train_steps": 40, "episodes": 100, "max_states": 0}
    truth = po.compare(TABLE, [method], seeds=200, seed=0, **options | {"episodes": 2000})["q-learning"].mean
    found = [
        po.compare(TABLE, [method], seeds=5, seed=seed, **options)["q-learning"] for seed in range(1, 51)
    ]
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.9
    assert np.std([each.mean for each in found]) == pytest.approx(
        np.mean([e.standard_error for e in found]), 0.3
    )


def test_entries_that_cannot_be_told_apart():
    comparison = po.compare(Lottery(), stakes(19, 21, 50), episodes=1000, seed=1)
    assert len(comparison.tied) == 1 and comparison.rows[-1].name == "50"
    assert "cannot be told apart" in repr(comparison)


def test_a_method_is_trained_as_learn_would():
    comparison = po.compare(TABLE, {"q": po.QLearning()}, **QUICK | {"seeds": [7, 8]})
    run = po.learn(TABLE, po.QLearning(), steps=300, seed=7)
    assert comparison.policy.to_frame().equals(run.policy.to_frame())
    assert comparison.curves.query("seed == 7")["return"].tolist() == run.curve["return"].tolist()
    assert comparison["q"].mean == pytest.approx(
        np.mean([score.mean for score in comparison.row("q").scores])
    )


def test_a_rule_tuned_over_fifty_values_compiles_once_and_is_scored_afresh():
    from playout.compiler import build

    po.compare(Lottery(), [stake], episodes=10)
    before = len(build._built)
    comparison = po.compare(
        Lottery(), [stake, "random"], grid={"amount": range(12, 62)}, episodes=300, seed=2
    )
    row = comparison.row("stake")
    assert len(build._built) == before and row.parameters == {"amount": 20} and row.label in repr(comparison)
    assert [setting.parameters["amount"] for setting in row.sweep if setting.error] == [60, 61]
    assert row.sweep[8].estimate.mean != row.estimate.mean
    assert row.estimate.mean == po.evaluate(Lottery(), stake, episodes=300, seed=2).mean


def test_a_methods_options_are_tuned():
    comparison = po.compare(
        TABLE, ["sarsa(n=2)"], grid={"epsilon": [0.1, 0.3], "step_size": [0.1, 0.5]}, **QUICK
    )
    assert len(comparison.sweeps) == 4 and set(comparison.rows[0].parameters) == {"epsilon", "step_size"}


def test_a_failing_entry_loses_none_of_the_others():
    entries = {"forbidden": stakes(99)["99"], "partial": {0: 1}, "no policy": 5, "fine": stake}
    comparison = po.compare(Lottery(length=2), entries, episodes=100)
    assert comparison.best == "fine" and comparison.to_frame().error.notna().tolist() == [
        False,
        True,
        True,
        True,
    ]
    assert "partial failed: The policy has no action for state 1" in repr(comparison)
    with pytest.raises(po.PlayoutError, match="no policy failed"):
        comparison["no policy"]
    assert json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["rows"][1]["mean"] is None


def test_a_policy_that_never_ends_costs_a_method_only_that_seed(monkeypatch):
    monkeypatch.setattr("playout.experiments.scoring.contest._ENDLESS_STEPS", 10_000)
    entries = {"sarsa": po.Sarsa(step_size=0.5, epsilon=0.1), "optimal": "optimal"}
    comparison = po.compare("cliff-walking", entries, seeds=30, train_steps=20_000, episodes=2, seed=0)
    row = comparison.row("sarsa")
    scored = {seed: score.mean for seed, score in zip(row.seeds, row.scores) if seed not in row.unscored}
    assert 0 < len(scored) < 30 and all("may never end" in why for why in row.unscored.values())
    assert row.estimate.mean == pytest.approx(np.mean(list(scored.values())))
    assert row.estimate.low == row.difference.low == -np.inf and not row.tied
    assert set(comparison.curves.seed) == set(row.seeds) and "could not be scored" in repr(comparison)
    json.dumps(comparison.to_dict(), allow_nan=False)

    untrained = po.compare("cliff-walking", entries, seeds=2, train_steps=3000, episodes=2, seed=0)
    assert set(untrained.curves.name) == {"sarsa"} and po.plot(untrained, "curve").axes


def test_with_no_entries_it_picks_what_suits():
    assert set(po.compare(TABLE, **QUICK)) == {"optimal", "q-learning", "sarsa", "monte-carlo", "random"}
    game = po.compare(Race(), episodes=100, seed=1)
    assert set(game) == {"optimal", "mcts", "random"} and game.rows[-1].name == "random"
    assert not any(row.error for row in game.rows)


@pytest.mark.parametrize("objective", [{}, {"discount": 0.8}, {"time_limit": 4}], ids=str)
def test_a_games_optimum_is_the_best_reply(objective):
    discount, limit = objective.get("discount", 1), objective.get("time_limit", 99)

    def worth(left, is_ours, steps):
        if left == 0 or steps == 0:
            return 0.0
        after = [
            (left == take) * (1 if is_ours else -1) + discount * worth(left - take, not is_ours, steps - 1)
            for take in (1, 2)[:left]
        ]
        return max(after) if is_ours else np.mean(after)

    comparison = po.compare(po.problem(Race(), **objective), ["random"], episodes=100, seed=1)
    assert comparison.optimum.mean == pytest.approx((worth(7, True, limit) + worth(7, False, limit)) / 2)


def test_many_equal_entries_are_seldom_told_apart():
    """Each entry pulls an arm of its own, and all the arms pay alike."""
    arms, outcomes = 10, 64
    rng = np.random.default_rng(0)
    transitions, rewards = np.zeros((outcomes + 1, arms, outcomes + 1)), np.zeros((outcomes + 1, arms))
    transitions[0, :, 1:], transitions[1:, :, 0] = 1 / outcomes, 1
    prizes = rng.normal(size=outcomes)
    rewards[1:] = np.transpose([rng.permutation(prizes) for _ in range(arms)])
    table = po.prepare(po.Table(transitions, rewards, start=np.eye(outcomes + 1)[0], horizon=2))
    entries = {str(arm): np.full(outcomes + 1, arm) for arm in range(arms)}
    found = [po.compare(table, entries, episodes=100, max_states=0, seed=seed) for seed in range(100)]
    assert sum(len(comparison.tied) < arms - 1 for comparison in found) <= 7


def test_a_run_that_is_stopped_while_scoring_is_not_kept(tmp_path, monkeypatch):
    attempt, scoring = trials.attempt, threading.Event()

    def stopped(trial, check, cores):
        if trial.entry.contents.name == "stopper":
            scoring.wait(30)
            raise KeyboardInterrupt

        def slow():
            scoring.set()
            time.sleep(0.2)
            check()

        return attempt(trial, slow, cores)

    options = {"episodes": 2000, "seed": 1}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("PLAYOUT_THREADS", "2")
        patch.setattr(trials, "attempt", stopped)
        po.compare(TABLE, {"random": "random", "stopper": "random"}, checkpoint=tmp_path, **options)
    resumed = po.compare(TABLE, ["random"], checkpoint=tmp_path, **options)
    assert figures(resumed["random"]) == figures(po.evaluate(TABLE, "random", **options))


def test_an_interrupted_comparison_keeps_its_finished_runs(tmp_path, monkeypatch):
    entries, options = (
        [po.QLearning(), po.Sarsa(), "random"],
        QUICK | {"seed": None, "checkpoint": tmp_path / "runs"},
    )
    attempts, attempt, allowed = [], trials.attempt, 4

    def counted(*arguments):
        if len(attempts) == allowed:
            raise KeyboardInterrupt
        attempts.append(arguments)
        return attempt(*arguments)

    monkeypatch.setenv("PLAYOUT_THREADS", "1")
    monkeypatch.setattr(trials, "attempt", counted)
    with pytest.raises(KeyboardInterrupt):
        po.compare(TABLE, entries, **options)
    allowed = None
    next((tmp_path / "runs").glob("run-*")).write_bytes(b"cut short")
    resumed = po.compare(TABLE, entries, **options)
    assert len(attempts) == 7 + 1
    unbroken = po.compare(TABLE, entries, **QUICK | {"seed": resumed.seed})
    assert table_of(resumed).equals(table_of(unbroken)) and resumed.curves.equals(unbroken.curves)
    again = po.compare(TABLE, entries, **options).row("sarsa").policy
    assert again.to_frame().equals(unbroken.row("sarsa").policy.to_frame())


def test_a_checkpoint_is_not_taken_for_another_run(tmp_path):
    for model, amount in (Lottery(), 20), (Lottery(prize=2.0), 20), (Lottery(prize=2.0), 30):
        rule = functools.partial(stake, amount=amount)
        kept = po.compare(model, {"rule": rule}, episodes=50, seed=1, checkpoint=tmp_path)["rule"]
        assert kept.mean == po.evaluate(model, rule, episodes=50, seed=1).mean


def test_a_checkpoint_notices_an_edit_to_an_environment(tmp_path):
    class Edited(Coins):
        def step(self, action):
            return 0, 1.0, True, False, {}

    assert po.compare(Edited, ["random"], episodes=5, checkpoint=tmp_path)["random"].mean == 1
    Edited.step = lambda self, action: (0, 2.0, True, False, {})
    assert po.compare(Edited, ["random"], episodes=5, checkpoint=tmp_path)["random"].mean == 2


SHOP = """
import gymnasium
PRICES = {"tea": 1}
def takings():
    return PRICES["tea"] * 1
class Shop(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    tax = 1
    def __init__(self, size=1):
        self._size, self.sold, self.visits = size, 0, []
    @property
    def rate(self):
        return 1 * self.tax
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        self.sold += 1
        self.visits.append(action)
        return 0, takings() * self.rate * self._size, True, False, {}
shop = Shop(1)
"""


@pytest.mark.parametrize("part", ['"tea": 1', '"] * 1', "tax = 1", "return 1", "Shop(1"])
def test_a_checkpoint_notices_an_edit_to_what_an_environment_uses(part, tmp_path):
    for source, value, runs in (SHOP, 1, 1), (SHOP, 1, 1), (SHOP.replace(part, part[:-1] + "2"), 2, 2):
        exec(compile(source, str(tmp_path / "shop.py"), "exec"), module := {"__name__": "shop"})
        for _ in range(2):  # What playing changes in the environment is no edit.
            kept = po.compare(module["shop"], ["random"], episodes=5, checkpoint=tmp_path)
            assert kept["random"].mean == value and len(list(tmp_path.glob("run-*"))) == runs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"amont": [1]}}, "Did you mean"),
        ({"grid": {"amount": 3}}, "list of values"),
        ({"grid": {"amount": range(10**12)}}, "more than 10,000"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"checkpoint": __file__}, "must be a folder"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.compare(Lottery(), [stake], **options)
