"""OpenSpiel's C++ search from a game's first position: `open_spiel_search.py GAME SIMULATIONS REPEATS`."""

import json
import resource
import sys
from pathlib import Path

import pyspiel

from benchmarks.harness import best_of

EXPLORATION = 2**0.5

name, simulations, repeats = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
game = pyspiel.load_game(name)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def search():
    evaluator = pyspiel.RandomRolloutEvaluator(1, 0)
    bot = pyspiel.MCTSBot(game, evaluator, EXPLORATION, simulations, 10_000, False, 0, False)
    return bot.mcts_search(game.new_initial_state())


before = resident_bytes()
root = search()
grown = resident_bytes() - before
best = root.best_child()  # It copies the subtree, so it stays out of both measurements.
answer = {"action": best.action, "value": best.total_reward / best.explore_count, "bytes": grown}
del root, best
print(json.dumps(answer | {"seconds": best_of(search, repeats)[0]}))
