"""OpenSpiel's C++ search from a game's first position: `open_spiel_search.py GAME SIMULATIONS REPEATS`."""

import json
import resource
import sys

import pyspiel

from benchmarks.harness import best_of

EXPLORATION = 2**0.5

name, simulations, repeats = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
game = pyspiel.load_game(name)


def search():
    evaluator = pyspiel.RandomRolloutEvaluator(1, 0)
    bot = pyspiel.MCTSBot(game, evaluator, EXPLORATION, simulations, 10_000, False, 0, False)
    best = bot.mcts_search(game.new_initial_state()).best_child()
    return best.action, best.total_reward / best.explore_count


before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
seconds, (action, value) = best_of(search, repeats)
grown = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
print(json.dumps({"seconds": seconds, "action": action, "value": value, "bytes": grown}))
