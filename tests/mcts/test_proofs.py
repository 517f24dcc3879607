"""Exact values in the search, against exact dynamic programming."""

import itertools
from dataclasses import dataclass

import pytest

import playout as po
from tests.mcts.problems import Heap, after

FOUR = po.zoo.ConnectFour()


@dataclass
class Maze(po.Model):
    """A game tree whose shape, turns and rewards are scrambled from `salt`. Each kind of `stakes` pays otherwise."""

    salt: int = 0
    stakes: str = "wins"
    discount: float = 1.0

    actions = range(3)

    def start(self, rng):
        return 1, 0

    def noise(self, node):
        return (node * node * 7919 + node * 104_729 + self.salt * 15_485_863) % 1_000_003

    def player(self, state):
        return self.noise(state[0]) // 7 % 2

    def step(self, state, action, rng):
        node, depth = 3 * state[0] + action, state[1] + 1
        noise = self.noise(node)
        done = depth == 6 or (depth > 1 and noise % 5 == 0)
        if self.stakes == "wins":
            reward = noise // 11 % 3 - 1 if done else 0
        elif self.stakes == "margins":
            reward = noise // 11 % 9 - 4 if done else 0
        else:
            reward = noise // 11 % 3 - 1
        return (node, depth), 1.0 * reward, done


@pytest.mark.parametrize(
    ("stakes", "discount"), [("wins", 1.0), ("wins", 0.9), ("margins", 1.0), ("running", 0.9)]
)
def test_proofs_agree_with_minimax(stakes, discount):
    for salt in range(8):
        game = Maze(salt, stakes, discount)
        exact = po.solve(game)
        whole = po.MCTS(game, seconds=60, seed=salt).search((1, 0))
        assert whole.stopped_by == "proof"
        assert whole.proven == whole.value == pytest.approx(exact.values[1, 0])
        assert exact.q[(1, 0), whole.action] == pytest.approx(whole.proven)
        for simulations in 10, 60, 400:
            found = po.MCTS(game, simulations, seed=salt).search((1, 0))
            assert found.principal_line[0] == found.action
            assert found.proven in (None, pytest.approx(whole.proven))
            for branch in found.tree:
                if branch.plies:
                    assert branch.q == pytest.approx(exact.q[(1, 0), branch.action])
                    assert found.errors[branch.action] == 0


def test_tic_tac_toe_is_proved_from_every_opening():
    game = po.zoo.TicTacToe()
    exact, planner = po.solve(game), po.MCTS(game, tolerance=1e-9, seed=0)
    for moves in [(), *itertools.permutations(range(9), 2)]:
        found = planner.search(after(game, *moves))
        assert (found.proven, found.stopped_by) == (exact.values[found.state], "proof")
        assert exact.q[found.state, found.action] == found.proven
    assert "proven" in repr(found) and found.to_dict()["proven"] == found.proven


def test_a_count_of_simulations_is_run_in_full():
    found = po.MCTS(Heap(), 500, seed=0).search((7, 0))
    assert (found.stopped_by, found.simulations) == ("simulations", 500)
    assert found.proven == po.solve(Heap()).values[7, 0]


def test_chance_is_never_proved():
    found = po.MCTS("gamble", 5_000, seed=0).search(0)
    assert found.proven is None and [branch.plies for branch in found.tree] == [1, 0]
    assert po.MCTS(po.zoo.Pig(goal=4), 5_000, seed=0).search((0, 0, 0, 0)).proven is None


@pytest.mark.parametrize("seed", range(10))
def test_it_takes_the_quickest_win_and_the_slowest_loss(seed):
    planner = po.MCTS(FOUR, 300, seed=seed)
    now = planner.search(
        after(FOUR, 3, 3, 4, 4, 2, 2)
    )  # Either end wins at once, and anything else wins later.
    assert now.action in (1, 5) and now.proven == 1 and now.tree[0].plies == 1
    soon = po.MCTS(FOUR, 20_000, seed=seed).search(after(FOUR, 3, 3, 4, 4))
    assert soon.action in (2, 5) and soon.tree[0].plies == 3
    game = po.zoo.TicTacToe()
    lost = po.MCTS(game, 2_000, seed=seed).search(after(game, 0, 1, 4))
    assert (lost.action, lost.proven) == (8, -1)


def test_a_proven_loss_is_not_played_however_often_it_was_visited():
    for seed in range(30):
        found = po.MCTS(FOUR, 150, seed=seed).search(after(FOUR, 0, 1, 0, 1, 0))
        assert found.action == 0 and found.proven is None


@dataclass
class Lock(po.Model):
    """Take 1 now, or dial `length` digits without a mistake for 5."""

    length: int = 20

    actions = range(4)

    def start(self, rng):
        return 0

    def player(self, dialled):
        return 0

    def step(self, dialled, digit, rng):
        if digit != 1 + dialled % 3:
            return dialled, 1.0, True
        return dialled + 1, 5.0 if dialled + 1 == self.length else 0.0, dialled + 1 == self.length


def test_a_win_proves_nothing_where_a_greater_one_can_be_had():
    found = po.MCTS(Lock(), seconds=60, seed=0).search(0)
    assert (found.action, found.proven) == (1, 5)


def test_a_reward_that_the_survey_missed_withdraws_the_proofs():
    found = po.MCTS(Lock(5_000), 200, seed=0).search(4_998)
    assert (found.action, found.proven) == (1, 5)
    assert sum(found.visits.values()) == found.simulations == 200


def test_a_proof_includes_the_terminal_value():
    @dataclass
    class Walk(po.Model):
        actions = (-1, 2)
        horizon = 5
        discount = 0.9

        def start(self, rng):
            return 0

        def step(self, place, move, rng):
            return place + move, -0.5 * move, False

        def terminal_value(self, place):
            return 3.0 * (place % 7)

    def worth(moves):
        return sum(-0.5 * move * 0.9**step for step, move in enumerate(moves)) + 0.9**5 * 3 * (sum(moves) % 7)

    best = max(map(worth, itertools.product(Walk.actions, repeat=5)))
    assert po.MCTS(Walk(), seconds=60).search(0).proven == pytest.approx(best)
