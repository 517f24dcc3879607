"""Budgets, reuse, memory, threads, seeds and bad input."""

import _thread
import json
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import playout as po
from playout.zoo.game_2048 import Tiles
from tests.mcts.problems import Guess, Heap, after, bandit, corridor, random_table
from tests.zoo.plain_games import PlainTicTacToe

FOUR = po.zoo.ConnectFour()


def under(branches, *actions):
    for action in actions:
        branches = next(branch for branch in branches if branch.action == action).branches
    return branches


def test_stopping_by_count_clock_and_tolerance():
    by_count = po.MCTS("gamble", 1_234, seconds=60, tolerance=1e-9).search(0)
    assert (by_count.stopped_by, by_count.simulations) == ("simulations", 1_234)
    by_clock = po.MCTS(FOUR, seconds=0.25).search(after(FOUR))
    assert by_clock.stopped_by == "seconds" and by_clock.seconds >= 0.25
    gamble = po.zoo.Gamble(chance=0.7)
    loose, tight = (po.MCTS(gamble, tolerance=tolerance, seed=0).search(0) for tolerance in (0.05, 0.002))
    assert loose.stopped_by == tight.stopped_by == "tolerance"
    assert loose.simulations < 5_000 and tight.simulations > 4 * 0.21 / 0.002**2
    assert tight.value == pytest.approx(0.7, abs=0.002)


def test_reuse_keeps_the_counts_after_the_opponents_reply():
    planner = po.MCTS(FOUR, 50_000, seed=0)
    first = planner.search(after(FOUR))
    move, reply = first.principal_line[:2]
    kept = {branch.action: branch.visits for branch in under(first.tree, move, reply)}
    second = planner.search(after(FOUR, move, reply))
    assert second.reused == sum(kept.values()) > 0
    assert sum(second.visits.values()) == second.reused + second.simulations
    assert all(second.visits[action] >= kept[action] for action in kept)
    assert planner.search(after(FOUR, *[0] * 6, *[6] * 6)).reused == 0


@pytest.mark.parametrize(
    ("problem", "start", "following"),
    [(FOUR, after(FOUR), after(FOUR, 3)), (po.zoo.Pig(), (0, 0, 0, 0), (0, 0, 4, 0))],
)
def test_the_kept_subtree_is_unchanged_and_the_rest_is_freed(problem, start, following):
    planner = po.MCTS(problem, 30_000, seed=0)
    first = planner.search(start)
    planner._root_search.workers[0].max_simulations = 1
    second = planner.search(following)
    assert second.reused > 1_000 and second.memory < 0.9 * first.memory

    # Every visit of an unproven edge but the first of each successor must be found again in the nodes under it.
    tree = planner._root_search.workers[0].searcher.tree
    cells = []

    def walk_node(at):
        node = tree.nodes[at]
        edges = tree.edges[at + 1 : at + 1 + node["edges"]]
        cells.extend(range(at, at + 1 + node["edges"]))
        assert edges["visits"].sum() == node["visits"]
        for edge in edges[edges["child"] > 0]:
            beneath = (walk_outcome if edge["outcomes"] else walk_node)(int(edge["child"]))
            assert beneath + max(edge["outcomes"], 1) == edge["visits"] or edge["plies"]
        return node["visits"]

    def walk_outcome(at):
        cells.append(at)
        child, *others = (int(tree.outcomes[at][name]) for name in ("child", "lower", "upper"))
        return (walk_node(child) if child else 0) + sum(walk_outcome(other) for other in others if other)

    walk_node(0)
    assert sorted(cells) == list(range(tree.size))


def test_asking_again_adds_to_the_search_until_a_reset():
    planner = po.MCTS(FOUR, 500, seed=3)
    first, second = planner.search(after(FOUR)), planner.search(after(FOUR))
    assert (first.reused, second.reused, sum(first.visits.values())) == (0, 500, 500)
    planner.reset()
    assert planner.search(after(FOUR)).q == first.q


def test_reuse_under_a_horizon_needs_the_same_step():
    planner = po.MCTS(bandit(1.0, horizon=9), 100)
    planner.search(0, 0)
    later = planner.search(0, 2)
    # The ninth simulation proved the value, and no later one went beneath the root.
    assert (later.reused, later.value) == (7, 7)
    earlier = planner.search(0, 1)
    assert (earlier.reused, earlier.value) == (0, 8)


@pytest.mark.parametrize("game", [FOUR, po.zoo.Pig(goal=20)])
def test_a_full_tree_stops_growing_and_the_search_goes_on(game):
    planner = po.MCTS(game, 20_000, max_memory=20_000, seed=0)
    found = planner.search(after(game))
    assert found.is_full and 19_000 < found.memory <= 20_000
    assert sum(found.visits.values()) == 20_000 and found.action in (3, "roll")
    assert planner.search(after(game, found.action)).memory <= 20_000


def test_threads_share_one_search():
    state = after(FOUR, 3, 3, 4, 4)
    planner = po.MCTS(FOUR, 30_001, threads=3, seed=0)
    found = planner.search(state)
    assert found.simulations == sum(found.visits.values()) == 30_001
    assert found.action in (2, 5) and found.value > 0.9
    assert found.tree[0].visits == found.visits[found.action]
    opening = planner.search(after(FOUR))
    assert planner.search(after(FOUR, opening.action)).reused == opening.tree[0].visits - 3
    assert po.MCTS(FOUR, 1, threads=2).search(state).simulations == 1


def test_threads_draw_different_numbers():
    one, two = (po.MCTS("gamble", 5_000 * n, threads=n, seed=0).search(0) for n in (1, 2))
    assert one.q["gamble"] != two.q["gamble"]


def test_one_planner_may_be_called_from_several_threads():
    planner = po.MCTS(FOUR, 2_000)
    with ThreadPoolExecutor(4) as pool:
        searches = list(pool.map(planner.search, [after(FOUR)] * 8))
    assert sorted(found.reused for found in searches) == list(range(0, 16_000, 2_000))


def test_a_seed_fixes_the_score_on_any_number_of_threads(monkeypatch):
    scores = []
    for threads in "1", "3":
        monkeypatch.setenv("PLAYOUT_THREADS", threads)
        table = random_table(0, horizon=6)
        scores.append(po.evaluate(table, po.MCTS(table, 40), episodes=300, seed=1).mean)
    assert scores[0] == scores[1]


def test_scoring_makes_no_trip_through_python(monkeypatch):
    planner = po.MCTS("tic-tac-toe", 50)
    monkeypatch.setattr(po.MCTS, "_search", None)
    assert po.evaluate("tic-tac-toe", planner, opponent="random", episodes=50, seed=0).mean > 0.5


def test_ctrl_c_stops_the_searches_of_a_score():
    po.evaluate(FOUR, po.MCTS(FOUR, 5), opponent="random", episodes=2)
    planner, before = po.MCTS(FOUR, seconds=600, max_memory=10**6), set(threading.enumerate())
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        po.evaluate(FOUR, planner, opponent="random", episodes=4)
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_the_planner_does_not_share_the_episodes_luck():
    gamble = po.zoo.Gamble(sure=0.5, chance=0.5)
    score = po.evaluate(gamble, po.MCTS(gamble, 2, seed=0), episodes=4_000, seed=0)
    assert score.mean == pytest.approx(0.5, abs=0.02)  # Seeing the draw would earn 0.75.


def test_it_plans_in_its_own_problem():
    hopeful = po.MCTS(po.zoo.Gamble(chance=0.9), 200)
    assert po.evaluate(po.zoo.Gamble(chance=0.0), hopeful, episodes=20, seed=0).mean == 0
    tabled = po.MCTS(po.tabulate(Heap()), 500, threads=2)
    assert po.evaluate(Heap(), tabled, opponent="random", episodes=20, side=0, seed=0).mean > 0.5


def test_it_survives_pickling():
    table = random_table(0, discount=0.9)
    exact = po.solve(table)
    planner = po.MCTS(table, 300, rollout=exact.policy, leaf_value=exact.values, rollout_depth=3, seed=4)
    found = planner.search(0)
    twin = cloudpickle.loads(cloudpickle.dumps(planner))
    assert twin.search(0).q == found.q == cloudpickle.loads(cloudpickle.dumps(found)).q
    assert twin.fingerprint == planner.fingerprint != po.MCTS(table, 300, seed=4).fingerprint


def test_compare_takes_it_and_exact_scoring_refuses_it():
    table = random_table(0, horizon=5)
    entries = {"planner": po.MCTS(table, 500), "random": "random"}
    comparison = po.compare(table, entries, episodes=400, seed=0)
    assert comparison["planner"].low > comparison["random"].high
    with pytest.raises(po.PlayoutError):
        po.evaluate(table, entries["planner"], exact=True)


def test_it_is_a_policy():
    game = po.zoo.TicTacToe()
    planner, state = po.MCTS(game, 2_000, seed=0), after(game, 0, 3, 1, 4)
    assert planner(state) == planner.predict(state)[0] == 2
    assert planner.probabilities(state)[2] == 1
    assert planner.predict(state, action_masks=np.arange(9) != 2)[0] == 5
    with pytest.raises(po.PlayoutError, match="not saved"):
        planner.save("planner")


def test_the_result_prints_and_exports():
    game = po.zoo.TicTacToe()
    found = po.MCTS(game, 5_000, seed=0).search(after(game, 0, 1, 4))
    assert found.principal_line[0] == found.action and found.value < -0.8 < 0.8 < found.line[1].q
    assert [branch.player for branch in found.line[:2]] == [1, 0]
    assert found.to_frame().set_index("action")["visits"].to_dict() == found.visits
    assert json.loads(json.dumps(found.to_dict()))["options"]["seed"] == 0
    assert "principal line" in repr(found) and "<table" in found._repr_html_()
    assert "never tried" in repr(po.MCTS(game, 3).search(after(game)))


def test_an_interpreted_model_gives_the_same_search():
    class Uncompiled(Guess):
        def step(self, state, call, rng):
            threading.get_ident()
            return Guess.step(self, state, call, rng)

    with warnings.catch_warnings(action="ignore", category=po.InterpretedWarning):
        slow = po.MCTS(Uncompiled(sure=0.2), 4, seed=0)
    assert slow.task.route == "interpreted"
    assert slow.search((0, 0.0)).q == po.MCTS(Guess(sure=0.2), 4, seed=0).search((0, 0.0)).q


def test_a_fault_in_the_search_names_its_cause_and_leaves_the_planner_usable():
    planner = po.MCTS(corridor(9), 5, rollout=dict.fromkeys(range(5, 9), 0))
    with pytest.raises(po.PlayoutError, match="no action for state 1"):
        planner.search(0)
    assert planner.search(5).value == 4


@pytest.mark.parametrize(
    ("problem", "state", "message"),
    [
        ("tic-tac-toe", after(po.zoo.TicTacToe(), 0, 3, 1, 4, 2), "finished"),
        ("connect-four", after(FOUR, 0, 1, 0, 1, 0, 1, 0), "finished"),
        ("pig", (3, 100, 0, 1), "finished"),
        ("2048", Tiles.of([[2, 4, 2, 4], [4, 2, 4, 2]] * 2), "finished"),
        ("gamble", 1, "No action is allowed"),
        ("FrozenLake-v1", 5, "finished"),
        ("FrozenLake-v1", 16, "not a state"),
        ("connect-four", np.zeros((6, 7)), "not a state"),
        ("pig", None, "not a state"),
    ],
)
def test_states_with_nothing_to_plan(problem, state, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.MCTS(problem).search(state)


def test_a_game_that_ends_under_the_planners_eyes_is_known_to_be_finished():
    game = PlainTicTacToe()  # Its `allowed` knows only which cells are empty.
    planner, moves = po.MCTS(game, 2_000, seed=0), (0, 3, 1, 4, 2)
    assert planner(after(game, *moves[:-1])) == moves[-1]
    with pytest.raises(po.PlayoutError, match="finished"):
        planner(after(game, *moves))
    reply = planner(after(game, 0, 1, 4, 8, 6))  # Crosses win at 2 or 3, whichever is left.
    with pytest.raises(po.PlayoutError, match="finished"):
        planner(after(game, 0, 1, 4, 8, 6, reply, 2 if reply == 3 else 3))


def test_a_last_step_may_return_the_first_position():
    class Again(Heap):
        def step(self, state, take, rng):
            after, reward, done = Heap.step(self, state, take, rng)
            return (7, 0) if done else after, reward, done

    planner = po.MCTS(Again(), 100, seed=0)
    assert planner((1, 0)) == 1 and planner((7, 0)) in (1, 2)


@pytest.mark.parametrize(
    "option",
    [
        {"simulations": 0},
        {"simulations": 1e10},
        {"seconds": 0},
        {"tolerance": float("nan")},
        {"exploration": -1},
        {"max_depth": 0},
        {"rollout_depth": 1.5},
        {"threads": 0},
        {"max_memory": 64},
        {"leaf_value": 3},
        {"seed": -1},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises(po.PlayoutError, match=next(iter(option))):
        po.MCTS("gamble", **option)


class Collector(po.Model):
    """Take eight of twelve cards, each for its number; another is dealt with each."""

    actions = range(12)

    def start(self, rng):
        threading.get_ident()  # This keeps it in the interpreter.
        return frozenset()

    def allowed(self, hand, card):
        return card not in hand

    def step(self, hand, card, rng):
        hand = hand | {card, int(rng.integers(12, 1_000))}
        return hand, 1.0 * card, sum(held < 12 for held in hand) == 8


@pytest.mark.filterwarnings("ignore::playout.InterpretedWarning")
def test_states_with_no_fixed_shape_count_towards_max_memory():
    planner = po.MCTS(
        Collector(), 300, max_memory=400_000, rollout=lambda hand: max({*range(12)} - hand), seed=0
    )
    first = planner.search(frozenset())
    assert first.action >= 4 and first.value > 55  # The best eight are worth 60.
    tracemalloc.start()
    for card in range(12):
        planner.search(frozenset({card}))
    taken = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert taken < 400_000  # Keeping every state would take 15 MB.
    planner.reset()
    assert planner.search(frozenset()).q == first.q


@pytest.mark.filterwarnings("ignore::playout.InterpretedWarning")
def test_forgetting_states_spares_the_tree_and_the_leaf_values():
    class Few(Collector):
        actions = range(3)

        def step(self, hand, card, rng):
            return hand | {card}, 0.0, len(hand) == 2

    values = {frozenset(pair): float(sum(pair)) for pair in ((0, 1), (0, 2), (1, 2))}
    planner = po.MCTS(Few(), 200, max_depth=2, leaf_value=values, seed=0)
    assert planner.search(frozenset()).value == pytest.approx(3, abs=0.2)
    planner = po.MCTS(po.problem(Few(), horizon=3), 200, seed=0)
    planner.search(frozenset())
    assert planner.search(frozenset({1}), 1).reused > 0
