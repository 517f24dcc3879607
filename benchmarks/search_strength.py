"""How well the search plays by the clock: Connect Four against OpenSpiel's C++ bot, and 2048.

`python -m benchmarks.search_strength connect-four|2048|plain-2048 GAMES [FIRST_SEED]` runs one study at any size.
"""

import statistics
import subprocess
import sys

import numpy as np

import playout as po
from benchmarks.harness import PEERS, peer_python
from tests.zoo.plain_games import Plain2048

SECONDS = 0.01


def connect_four(seeds):
    """Sides alternate. OpenSpiel's solver is on, as that is its stronger setting in play."""
    game, points, ours, theirs = po.zoo.ConnectFour(), [], [], []
    command = peer_python(), PEERS / "open_spiel_player.py", str(SECONDS)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bot:
        for seed in seeds:
            planner, state, columns, done = (
                po.MCTS(game, seconds=SECONDS, seed=seed),
                game.start(None),
                [],
                False,
            )
            while not done:
                if is_ours := state.player == seed % 2:
                    found = planner.search(state)
                    column = found.action
                    ours.append(found.simulations)
                else:
                    print(*columns, file=bot.stdin, flush=True)
                    column, simulations = map(int, bot.stdout.readline().split())
                    theirs.append(simulations)
                columns.append(column)
                state, reward, done = game.step(state, column, None)
            points.append((1 + (reward if is_ours else -reward)) / 2)
    print(
        f"Connect Four, {SECONDS} s a move: {np.mean(points):.1%} of the points against OpenSpiel (target 85%): "
        f"{points.count(1)} won, {points.count(0.5)} drawn, {points.count(0)} lost; median simulations a move "
        f"{statistics.median(ours):,.0f} against {statistics.median(theirs):,.0f}"
    )


def tiles_2048(seeds, game, largest):
    """A game stops once it has the tile."""
    reached, counts = 0, []
    for seed in seeds:
        planner, rng, done = po.MCTS(game, seconds=SECONDS, seed=seed), po.Random(seed), False
        state = game.start(rng)
        while not done and largest(state) < 2048:
            found = planner.search(state)
            counts.append(found.simulations)
            state, _, done = game.step(state, found.action, rng)
        reached += largest(state) >= 2048
    print(
        f"{type(game).__name__}, {SECONDS} s a move: the 2048 tile in {reached} of {len(seeds)} games (target 90%); "
        f"median simulations a move {statistics.median(counts):,.0f}"
    )


STUDIES = {
    "connect-four": connect_four,
    "2048": lambda seeds: tiles_2048(seeds, po.zoo.Game2048(), lambda tiles: tiles.grid().max()),
    "plain-2048": lambda seeds: tiles_2048(seeds, Plain2048(), np.max),
}


def main():
    STUDIES["connect-four"](range(100))
    STUDIES["2048"](range(3))


if __name__ == "__main__":
    name, games, first = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 0
    STUDIES[name](range(first, first + games))
