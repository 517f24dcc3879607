"""What a search finds, against exact answers."""

import math

import numpy as np
import pytest

import playout as po
from tests.mcts.problems import Guess, Heap, after, bandit, corridor, random_table


@pytest.mark.parametrize("seed", range(4))
def test_root_values_approach_exact_dp(seed):
    table = random_table(seed, discount=0.9, horizon=4)
    exact = po.solve(table)
    few, many = (po.MCTS(table, count, seed=seed).search(0) for count in (1_000, 500_000))
    assert many.value == pytest.approx(exact.values[0], abs=0.03)
    errors = [max(abs(found.q[a] - exact.q[0, a]) for a in range(3)) for found in (few, many)]
    assert errors[1] < min(0.2, errors[0] / 3)


@pytest.mark.parametrize("seed", range(3))
def test_never_ending_discounted_problem(seed):
    table = random_table(seed, discount=0.4)
    found = po.MCTS(table, 300_000, seed=seed).search(0)
    assert found.value == pytest.approx(po.solve(table).values[0], abs=0.04)
    assert found.truncated == 0


def test_later_steps_have_less_of_the_horizon():
    planner = po.MCTS(bandit(1.0, discount=0.5, horizon=3), 20)
    assert [planner.search(0, step).value for step in range(3)] == [1.75, 1.5, 1.0]
    with pytest.raises(po.PlayoutError, match="past the horizon"):
        planner.search(0, 3)


@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1.0, 1e4, 1e12])
@pytest.mark.parametrize(("chance", "best"), [(0.3, "safe"), (0.7, "gamble")])
def test_gamble_at_any_scale(scale, chance, best):
    gamble = po.zoo.Gamble(scale=scale, chance=chance)
    planner = po.MCTS(gamble, 2_000, seed=0)
    right = gamble.scale * max(chance, 0.5)
    log = po.record(gamble, planner, episodes=100, seed=0)
    assert set(log["action"]) == {best}
    assert planner.search(0).value == pytest.approx(right, rel=0.05)


def test_a_rare_prize_is_found():
    gamble = po.zoo.Gamble(sure=0.005, chance=0.02)
    assert set(po.record(gamble, po.MCTS(gamble), episodes=50, seed=0)["action"]) == {"gamble"}


def test_errors_cover_the_noise():
    searches = [po.MCTS("gamble", 3_000, seed=seed).search(0) for seed in range(40)]
    scores = [(found.q["gamble"] - 0.3) / found.errors["gamble"] for found in searches]
    assert 0.7 < np.std(scores) < 1.35
    assert searches[0].errors["safe"] == 0


def test_explicit_exploration_is_the_plain_formula():
    rewards, c, visits = [0.0, 3.0, 4.0], 2.5, [1, 1, 1]
    for total in range(3, 1_000):
        bounds = [q + c * math.sqrt(math.log(total) / n) for q, n in zip(rewards, visits)]
        visits[np.argmax(bounds)] += 1
    found = po.MCTS(bandit(*rewards, horizon=1), 1_000, exploration=c).search(0)
    assert list(found.visits.values()) == visits


def test_each_allowed_action_is_tried_first_in_random_order():
    game = po.zoo.TicTacToe()
    assert po.MCTS(game, 7).search(after(game, 0, 4)).visits == dict.fromkeys([1, 2, 3, 5, 6, 7, 8], 1)
    firsts = po.record(game, po.MCTS(game, 1), episodes=900, seed=0).query("step == 0")["action"]
    assert firsts.value_counts().between(65, 135).sum() == 9


def test_one_new_state_for_each_simulation():
    # Only what the tree holds is seen, so the nth simulation gathers n rewards.
    found = po.MCTS(corridor(50), 9, rollout_depth=0).search(0)
    assert found.value == pytest.approx(np.mean(range(1, 10)))
    assert po.MCTS(corridor(50), 10, max_depth=3, rollout_depth=2).search(0).value == pytest.approx(4.7)


def test_continuous_outcomes_still_deepen_the_tree():
    # A tree that never meets a state twice would value the guess at 0, as random play does.
    found = po.MCTS(Guess(), 50_000, seed=0).search((0, 0.0))
    assert found.action == 1 and found.value > 0.85
    assert 100 < found.tree[0].outcomes <= 1 + 2 * math.sqrt(50_000)


@pytest.mark.parametrize(("common", "rare_share"), [(1, 0.5), (20, 0.2)])
def test_wide_outcomes_keep_their_probabilities(common, rare_share):
    # One of a few common states follows, and pays nothing; or one of a thousand rare ones that pay 1.
    size = common + 1_002
    transitions = np.zeros((size, 1, size))
    transitions[0, 0, 1:-1] = np.r_[
        np.full(common, (1 - rare_share) / common), np.full(1_000, rare_share / 1_000)
    ]
    transitions[1:, 0, -1] = 1
    rewards = 1.0 * (np.arange(size) > common)[:, None]
    rewards[-1] = 0
    table = po.prepare(po.Table(transitions, rewards, terminal=[size - 1]))
    values = [po.MCTS(table, 1_000, seed=seed).search(0).value for seed in range(30)]
    assert np.mean(values) == pytest.approx(rare_share, abs=0.01)


def test_tic_tac_toe_is_never_lost():
    planner = po.MCTS("tic-tac-toe", seed=0)
    perfect = po.solve("tic-tac-toe").policy
    assert po.evaluate("tic-tac-toe", planner, opponent=perfect, episodes=40, seed=0).mean == 0
    score = po.evaluate("tic-tac-toe", planner, opponent="random", episodes=100, seed=0)
    assert score.facts["games"].endswith(" 0 lost") and score.mean > 0.8


def test_only_a_corner_saves_noughts():
    game = po.zoo.TicTacToe()
    for seed in range(10):
        found = po.MCTS(game, seed=seed).search(after(game, 4, 0, 8))
        assert found.action in (2, 6)
        assert {cell for cell, q in found.q.items() if q > -0.5} == {2, 6}


@pytest.mark.parametrize("state", [(4, 1), (5, 0), (6, 1), (7, 0)])
def test_the_sign_follows_the_player_who_moves_twice(state):
    exact = po.solve(Heap())
    found = po.MCTS(Heap(), 20_000, seed=0).search(state)
    assert found.q == pytest.approx({take: exact.q[state, take] for take in (1, 2)}, abs=0.1)


def test_pig_against_minimax():
    game = po.zoo.Pig(goal=10)
    exact = po.solve(game)
    for state in (0, 0, 0, 0), (0, 7, 6, 1):
        found = po.MCTS(game, 300_000, seed=0).search(state)
        assert found.action == exact.policy(state)
        assert found.value == pytest.approx(exact.values[state], abs=0.04)


def test_average_reward_is_per_step_and_blind_to_a_shift():
    low, high = (po.MCTS(bandit(x, x + 1, average=True), 2_000, seed=0).search(0) for x in (0.0, 1024.0))
    assert low.action == high.action == 1
    assert 0.5 < low.value < 1 and high.value - 1024 == pytest.approx(low.value, abs=0.1)


def test_average_reward_starts_again_after_an_end():
    assert po.MCTS(corridor(3, average=True), 100).search(0).value == pytest.approx(1)


def test_a_deep_branch_does_not_win_by_gathering_more_steps():
    planner = po.MCTS(bandit(100.0, 101.0, discount=0.999), 1_000, rollout_depth=30)
    log = po.record(po.problem(planner.problem, time_limit=1), planner, episodes=40, seed=0)
    assert set(log["action"]) == {1}


def test_an_endless_total_is_cut_and_says_so():
    found = po.MCTS(bandit(1.0), 10).search(0)
    assert (found.value, found.truncated) == (1_000, 1)
    assert "were truncated" in repr(found)


def test_exact_leaf_values_give_exact_q_in_one_step():
    for objective in {"discount": 0.95}, {"horizon": 5}:
        table = random_table(0, **objective)
        exact = po.solve(table)
        for values in exact.values, exact.q:
            found = po.MCTS(table, 100_000, leaf_value=values, max_depth=1, seed=0).search(0)
            assert found.q == pytest.approx({a: exact.q[0, a] for a in range(3)}, abs=0.03)


def test_a_leaf_value_may_take_the_step():
    planner = po.MCTS(bandit(1.0, horizon=9), 5, max_depth=1, leaf_value=lambda state, step: 10.0 * step)
    assert planner.search(0, 3).value == 41


def test_leaf_values_in_a_game_are_the_movers():
    exact = po.solve(Heap())
    found = po.MCTS(Heap(), 2, leaf_value=exact.values).search((7, 0))
    assert found.q == pytest.approx({take: exact.q[(7, 0), take] for take in (1, 2)})


def test_bias_as_leaf_value_keeps_the_best_average():
    table = random_table(1, average=True)
    exact = po.solve(table)
    planner = po.MCTS(table, 20_000, leaf_value=exact.values, seed=0)
    assert [planner(state) for state in range(8)] == [exact.policy(state) for state in range(8)]


def test_a_leaf_value_replaces_or_follows_the_rollout():
    def value(state):
        return 100.0 * state

    table = corridor(50, discount=0.5)
    assert po.MCTS(table, 1, leaf_value=value).search(0).value == 1 + 100 / 2
    assert po.MCTS(table, 1, leaf_value=value, rollout_depth=2).search(0).value == 1.75 + 300 / 8


def test_a_rollout_goes_on_to_a_state_that_has_a_value():
    assert po.MCTS(corridor(50), 1, leaf_value={4: 10.0}).search(0).value == 14
    values = np.where(np.arange(51) == 4, 10.0, np.nan)
    assert po.MCTS(corridor(50), 1, leaf_value=values).search(0).value == 14


def test_any_policy_rolls_out():
    table = bandit(0.0, 1.0, horizon=6)
    for rollout in {0: 1}, lambda state: 1, po.MCTS(table, 50):
        assert po.MCTS(table, 2, rollout=rollout, seed=0).search(0).q == {0: 5, 1: 6}


class Deferred(po.Model):
    """A normal number is drawn, and paid a step later."""

    actions = (0,)

    def start(self, rng):
        return False, 0.0

    def step(self, state, action, rng):
        return (True, rng.normal()), state[1], state[0]


def test_errors_count_the_luck_that_widening_reuses():
    # 4,000 simulations share about 130 draws, so the spread of their returns alone would say 0.016.
    searches = [po.MCTS(Deferred(), 4_000, seed=seed).search((False, 0.0)) for seed in range(40)]
    assert 0.7 < np.std([found.value / found.errors[0] for found in searches]) < 1.35
    found = po.MCTS(Deferred(), tolerance=0.1, seed=0).search((False, 0.0))
    assert found.stopped_by == "tolerance" and found.tree[0].outcomes > 1 / 0.05**2
