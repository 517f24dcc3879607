"""The zoo's games against the same rules written with arrays and plain loops."""

import numpy as np
import pytest

import playout as po
from playout.zoo.game_2048 import Tiles
from tests.zoo.plain_games import Plain2048, PlainConnectFour, PlainTicTacToe


@pytest.mark.parametrize(
    ("game", "plain"), [(po.zoo.TicTacToe(), PlainTicTacToe()), (po.zoo.ConnectFour(), PlainConnectFour())]
)
def test_board_games_follow_the_plain_rules(game, plain):
    rng = np.random.default_rng(0)
    for _ in range(400):
        ours, theirs, done = game.start(None), plain.start(None), False
        while not done:
            allowed = [action for action in game.actions if game.allowed(ours, action)]
            assert allowed == [action for action in game.actions if plain.allowed(theirs, action)]
            assert game.player(ours) == plain.player(theirs)
            action = int(rng.choice(allowed))
            (ours, reward, done), (theirs, *outcome) = (
                game.step(ours, action, None),
                plain.step(theirs, action, None),
            )
            assert [reward, done] == outcome
        assert not any(game.allowed(ours, action) for action in game.actions)


def test_2048_follows_the_plain_rules_on_the_same_draws():
    game, plain, rng = po.zoo.Game2048(), Plain2048(), np.random.default_rng(0)
    for seed in range(400):
        grid = 2 ** rng.integers(1, rng.integers(3, 16), (4, 4)) * (
            rng.random((4, 4)) < rng.uniform(0.2, 1.5)
        )
        for way, direction in enumerate(game.actions):
            assert game.allowed(Tiles.of(grid), direction) == plain.allowed(grid, way)
            if plain.allowed(grid, way):
                ours, *outcome = game.step(Tiles.of(grid), direction, po.Random(seed))
                theirs, *wanted = plain.step(grid.copy(), way, po.Random(seed))
                assert (ours.grid() == theirs).all() and outcome == wanted
        assert (game.start(po.Random(seed)).grid() == plain.start(po.Random(seed))).all()


def test_a_network_sees_2048s_exponents():
    powers = np.arange(16).reshape(4, 4)
    assert (po.zoo.Game2048().features(Tiles.of(2**powers * (powers > 0))) == powers.ravel()).all()


def test_random_2048_scores_about_1100():
    assert po.evaluate("2048", "random", episodes=5_000, seed=0).mean == pytest.approx(1_095, abs=30)


def test_tic_tac_toe_is_a_draw_with_4520_open_positions():
    assert po.solve("tic-tac-toe").value == 0
    assert int((~po.tabulate("tic-tac-toe").terminal).sum()) == 4_520


def test_pig_to_two_by_hand():
    # Whoever first rolls more than a 1 wins: 5/6 + (1/36) 5/6 + ... = 6/7.
    assert po.solve(po.zoo.Pig(goal=2)).value == pytest.approx(2 * 6 / 7 - 1, abs=1e-6)


def test_pig_against_its_equations():
    goal = 8
    wins = np.ones((goal, goal, goal + 6))  # By my score, theirs and the turn's total; 1 once at the goal.
    for _ in range(60):
        for mine, theirs in np.ndindex(goal, goal):
            for turn in range(goal - mine):
                roll = (1 - wins[theirs, mine, 0] + wins[mine, theirs, turn + 2 : turn + 7].sum()) / 6
                wins[mine, theirs, turn] = max(roll, 1 - wins[theirs, mine + turn, 0])
    assert po.solve(po.zoo.Pig(goal=goal)).value == pytest.approx(2 * wins[0, 0, 0] - 1, abs=1e-5)


def test_boards_are_drawn():
    game = po.zoo.ConnectFour()
    state = game.step(game.step(game.step(game.start(None), 3, None)[0], 3, None)[0], 0, None)[0]
    assert game.render(state).splitlines()[-3:] == [". . . O . . .", "X . . X . . .", "0 1 2 3 4 5 6"]
