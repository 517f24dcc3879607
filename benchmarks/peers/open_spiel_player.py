"""OpenSpiel's C++ bot at Connect Four: `open_spiel_player.py SECONDS`.

For each line of input, the columns played so far, it prints its column and the simulations that it ran.
"""

import sys

import pyspiel

game = pyspiel.load_game("connect_four")
evaluator = pyspiel.RandomRolloutEvaluator(1, 0)
bot = pyspiel.MCTSBot(
    game, evaluator, 2**0.5, 10**9, 10_000, True, 0, False, max_wall_clock_time=float(sys.argv[1])
)
for line in sys.stdin:
    state = game.new_initial_state()
    for column in line.split():
        state.apply_action(int(column))
    root = bot.mcts_search(state)
    print(root.best_child().action, root.explore_count, flush=True)
