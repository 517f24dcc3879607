"""Self-play on small problems of every kind, against their exact solutions."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import playout as po
from playout.cli.main import playout
from playout.experiments import checkpoint
from tests.mcts.problems import Heap, after, random_table

SMALL = po.SelfPlay(hidden=(64, 32))
GAME = po.zoo.TicTacToe()


@pytest.fixture(scope="module")
def run():
    return po.learn(GAME, SMALL, steps=60_000, seed=0)


def same_weights(a, b):
    assert a.parameters.keys() == b.parameters.keys()
    for name, weights in a.parameters.items():
        assert_array_equal(weights, b.parameters[name])


def test_a_short_guided_search_never_loses_tic_tac_toe(run):
    perfect = po.solve(GAME).policy
    guided = po.MCTS(GAME, 30, guide=run.policy)
    assert po.evaluate(GAME, guided, opponent=perfect, episodes=40, seed=0).mean == 0
    assert (
        po.evaluate(GAME, guided, opponent="random", episodes=400, seed=0).facts["games"].endswith(" 0 lost")
    )
    assert po.evaluate(GAME, guided, opponent=po.MCTS(GAME, 30), episodes=200, seed=0).low > 0


def test_the_network_alone_knows_the_values(run):
    exact = po.solve(GAME)
    states = [after(GAME, a, b) for a in range(9) for b in range(9) if a != b]
    assert np.mean([abs(run.policy.value(state) - exact.values[state]) for state in states]) < 0.25
    assert np.mean([exact.q[state, run.policy(state)] == exact.values[state] for state in states]) > 0.9
    assert run.q[states[0], run.policy(states[0])] == run.policy.value(states[0])


def test_the_curve_and_the_score_show_strength(run):
    assert list(run.curve) == ["step", "episode", "return", "length", "rating"]
    assert run.curve["step"].iloc[-1] == run.steps == 60_000
    assert run.curve["rating"].iloc[-1] > 150 and run.curve["return"].iloc[-1] > 0.75
    assert run.score.mean > 0.75 and "against random" in repr(run) and "Elo" in repr(run)


def test_guided_proofs_are_exact(run):
    exact, planner = po.solve(GAME), po.MCTS(GAME, seconds=60, guide=run.policy)
    for moves in (), (0,), (0, 1), (4, 1), (0, 1, 4), (0, 3, 1, 4):
        found = planner.search(after(GAME, *moves))
        assert (found.proven, found.stopped_by) == (exact.values[found.state], "proof")
        assert exact.q[found.state, found.action] == found.proven
        assert found.principal_line[0] == found.action


def test_the_policy_is_saved_pickled_and_compared(run, tmp_path):
    run.policy.save(path := tmp_path / "guide.policy")
    state = after(GAME, 4)
    copies = po.load(path, GAME), pickle.loads(pickle.dumps(run)).policy
    for policy in copies:
        assert policy.value(state) == run.policy.value(state)
        assert policy.fingerprint == run.policy.fingerprint
    planners = [po.MCTS(GAME, 50, guide=guide, seed=0) for guide in (run.policy, path)]
    planners.append(pickle.loads(pickle.dumps(planners[1])))
    assert len({str(planner.search(state).q) for planner in planners}) == 1
    assert planners[0].fingerprint != po.MCTS(GAME, 50, seed=0).fingerprint
    entries = {"guided": planners[0], "alone": run.policy, "learning": SMALL, "random": "random"}
    match = po.compare(GAME, entries, opponent="random", episodes=200, train_steps=8_000, seeds=1, seed=0)
    assert min(match[name].low for name in ("guided", "alone", "learning")) > match["random"].high


def test_the_sparse_pass_is_the_dense_one(run):
    policy, state = run.policy, after(GAME, 4, 0, 8)
    value = policy.value(state)
    guide = policy._thread_actor()
    count = guide.encoder.encode(guide.words, state.player, 0)
    x = np.zeros(policy.architecture.features.size)
    x[guide.encoder.indices[:count]] = guide.encoder.values[:count]
    for layer in range(3):
        x = policy.parameters[f"{layer}.weight"] @ (np.maximum(x, 0) if layer else x)
        x += policy.parameters[f"{layer}.bias"]
    assert [guide.logit(action) for action in range(9)] == pytest.approx(x[:9], abs=1e-4)
    assert value == pytest.approx(np.tanh(x[9]), abs=1e-4)


def test_a_seed_fixes_the_result_on_any_threads_and_across_a_kill(tmp_path, monkeypatch):
    game, options = po.zoo.Pig(goal=20), {"steps": 19_000, "seed": 3}
    monkeypatch.setenv("PLAYOUT_THREADS", "1")
    whole = po.learn(game, SMALL, **options)
    save = checkpoint.Checkpoint.save

    def save_then_die(self, learner):
        save(self, learner)
        if learner.clock.steps > 9_000:
            raise SystemExit

    monkeypatch.setenv("PLAYOUT_THREADS", "3")
    monkeypatch.setattr("playout.experiments.learn.SLICE_SECONDS", 1e-9)
    with monkeypatch.context() as killing, pytest.raises(SystemExit):
        killing.setattr(checkpoint.Checkpoint, "save", save_then_die)
        po.learn(game, SMALL, checkpoint=tmp_path / "run", checkpoint_every=0, **options)
    resumed = po.learn(game, SMALL, checkpoint=tmp_path / "run", **options)
    assert 9_000 < resumed.resumed_at < 19_000
    same_weights(resumed.policy, whole.policy)
    assert resumed.curve.equals(whole.curve)


def test_budgets_are_exact():
    assert po.learn(GAME, SMALL, episodes=77, seed=0).episodes == 77
    assert po.learn(GAME, SMALL, steps=5, seed=0).steps == 5
    assert po.learn(GAME, SMALL, seconds=0.1).steps > 0


def test_a_player_may_move_twice():
    exact, policy = po.solve(Heap()), po.learn(Heap(), SMALL, steps=20_000, seed=0).policy
    for state in (3, 0), (4, 1), (5, 0), (7, 0):
        assert exact.q[state, policy(state)] == exact.values[state]
        assert policy.value(state) == pytest.approx(exact.values[state], abs=0.2)


def test_a_game_of_dice():
    game = po.zoo.Pig(goal=20)
    policy = po.learn(game, SMALL, steps=60_000, seed=0).policy
    assert po.evaluate(game, policy, opponent=po.solve(game).policy, episodes=20_000, seed=0).mean > -0.06


@dataclass
class Chase(po.Model):
    """Two players walk round a ring, and whoever lands on the other wins. Positions repeat, and play need not end."""

    actions = (-1, 1, 2)

    def start(self, rng):
        return 5, 0  # How far ahead the other player is, and who is to move.

    def player(self, state):
        return state[1]

    def step(self, state, stride, rng):
        ahead = (stride - state[0]) % 9
        return (ahead, 1 - state[1]), 1.0 * (ahead == 0), ahead == 0


def test_positions_may_repeat():
    policy = po.learn(Chase(), SMALL, steps=20_000, seed=0).policy
    score = po.evaluate(po.problem(Chase(), time_limit=200), policy, opponent="random", episodes=300, seed=0)
    assert score.facts["games"].endswith(" 0 lost") and score.mean > 0.9


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"horizon": 6}, {"average": True}])
def test_one_player_with_rewards_along_the_way(objective):
    table = random_table(1, **objective)
    best, blind = (
        po.evaluate(table, policy, exact=True).mean for policy in (po.solve(table).policy, "random")
    )
    policy = po.learn(table, SMALL, steps=40_000, seed=0).policy
    assert po.evaluate(table, policy, exact=True).mean > best - 0.1 * (best - blind)
    found = po.MCTS(table, 500, guide=policy, seed=0).search(0)
    if "average" in objective:  # The value is a reward per step, and so short a run is still raising it.
        assert blind < found.value < best
    else:
        assert found.value == pytest.approx(po.solve(table).values[0], rel=0.1)


@dataclass
class Stock(po.Model):
    """Order for 300 a unit, and pay 1,000 for each customer who is turned away, or 100 for each unit left over."""

    actions = range(4)
    horizon = 8
    minimize = True

    def start(self, rng):
        return 0

    def step(self, stock, order, rng):
        left = stock + order - rng.integers(0, 4)
        return min(max(left, 0), 9), 300.0 * order + max(100 * left, -1000 * left), False


def test_costs_at_any_scale():
    exact, policy = po.solve(Stock()), po.learn(Stock(), SMALL, steps=40_000, seed=0).policy
    assert po.evaluate(Stock(), policy, exact=True).mean < 1.02 * exact.values[0]
    assert policy.value(0) == pytest.approx(exact.values[0], rel=0.1)
    assert po.MCTS(Stock(), 500, guide=policy, seed=0).search(0).value == pytest.approx(
        exact.values[0], rel=0.1
    )


class Cards(po.Model):
    """Players take turns to take one of five cards, and whoever takes the 3 wins."""

    actions = range(5)

    def start(self, rng):
        return frozenset(range(5))

    def player(self, cards):
        return 1 - len(cards) % 2

    def allowed(self, cards, card):
        return card in cards

    def step(self, cards, card, rng):
        return cards - {card}, 1.0 * (card == 3), card == 3


class MixedCards(Cards):
    """The same with two jokers, which give the state no layout."""

    def start(self, rng):
        return frozenset([*range(5), "joker", ("joker", 2)])


@pytest.mark.filterwarnings("ignore::playout.InterpretedWarning")
@pytest.mark.parametrize(("game", "steps"), [(Cards(), 6_000), (MixedCards(), 1_500)])
def test_states_that_are_sets(game, steps, tmp_path):
    run = po.learn(game, SMALL, steps=steps, seed=0, checkpoint=tmp_path / "run")
    run.policy.save(tmp_path / "policy")
    policy = po.load(tmp_path / "policy", game)
    cards = game.start(None)
    assert policy(cards - {2}) == po.MCTS(game, 10, guide=policy)(cards - {0, 1, 4}) == 3
    assert policy.architecture.features.is_hashed == isinstance(game, MixedCards)
    same_weights(po.learn(game, SMALL, steps=steps, checkpoint=tmp_path / "run").policy, policy)


def test_features_take_the_place_of_the_state():
    class Blind(po.zoo.TicTacToe):
        def features(self, marks):
            return (0.5,)

    policy = po.learn(Blind(), SMALL, steps=3_000, seed=0).policy
    assert policy.value(after(GAME, 0, 1)) == policy.value(after(GAME, 4, 8))


@pytest.mark.parametrize(
    "option", [{"hidden": ()}, {"simulations": 1}, {"learning_rate": 0}, {"replays": -1}]
)
def test_bad_options_are_named(option):
    with pytest.raises(po.PlayoutError, match=next(iter(option))):
        po.SelfPlay(**option)


def test_what_cannot_guide_is_refused(run):
    with pytest.raises(po.PlayoutError, match=r"Pass its \.policy"):
        po.MCTS(GAME, guide=run)
    with pytest.raises(po.PlayoutError, match="rollout"):
        po.MCTS(GAME, guide=run.policy, rollout="random")
    with pytest.raises(po.PlayoutError, match="chooses among"):
        po.MCTS("connect-four", guide=run.policy)


def test_the_command_line_learns_a_guide_and_plays_with_it(tmp_path):
    path = str(tmp_path / "guide.policy")
    options = ["--method", "self-play", "-o", "hidden=(32,)", "--seconds", "0.2", "--save", path]
    learned = CliRunner().invoke(
        playout, ["learn", "tic-tac-toe", *options, "--report", str(tmp_path / "run.html")]
    )
    assert learned.exit_code == 0 and "Elo" in learned.output
    assert "Strength" in (tmp_path / "run.html").read_text()
    options = ["--guide", path, "--play", "--side", "second", "--after", "0,3,1,4"]
    played = CliRunner().invoke(playout, ["plan", "tic-tac-toe", *options])
    assert "playout takes 2" in played.output and "You lose." in played.output
