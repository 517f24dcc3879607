"""Tree search from a game's first position, beside OpenSpiel's C++ bot with the same exploration constant.

Each game runs as the zoo has it, and as `tests/zoo/plain_games.py` has it: with arrays and plain loops. Two more
run only as first drafts, with lists.
"""

import psutil

import playout as po
from benchmarks._first_drafts import Mancala, Reversi
from benchmarks.harness import agree, best_of, one_core, peer, row
from tests.zoo.plain_games import PlainConnectFour, PlainPig, PlainTicTacToe

SIMULATIONS, EXPLORATION = 100_000, 2**0.5
GAMES = {
    "connect-four": ("connect_four", PlainConnectFour, 10),
    "tic-tac-toe": ("tic_tac_toe", PlainTicTacToe, 3),
    "pig": ("pig", PlainPig, 5),
}
DRAFTS = {"mancala": (Mancala, 50_000), "othello": (Reversi, 2_000)}


def timed(problem, simulations=SIMULATIONS, **options):
    """Simulations a second with a new tree each time, and the last search."""
    planner = po.MCTS(problem, simulations, seed=0, **options)
    start = planner.problem.start(po.Random(0))

    def search():
        planner.reset()
        return planner.search(start)

    seconds, found = best_of(search, 7)
    return simulations / seconds, found


def resident_bytes(problem):
    """How far one search makes the process grow."""
    planner = po.MCTS(problem, SIMULATIONS, exploration=EXPLORATION, seed=0)
    before = psutil.Process().memory_info().rss
    planner.search(planner.problem.start(po.Random(0)))
    return psutil.Process().memory_info().rss - before


def race(name):
    their_name, plain, target = GAMES[name]
    with one_core():
        theirs = peer("open_spiel_search.py", their_name, SIMULATIONS, 3).answer
        for label, problem in (name, name), (f"{name}, plain loops", plain):
            rate, found = timed(problem, exploration=EXPLORATION)
            agree(label, 0.1, playout=found.value, peer=theirs["value"])
            note = f"default exploration {timed(problem)[0] / 1e6:.2f}M"
            row(
                f"MCTS on {label}", rate, "OpenSpiel", SIMULATIONS / theirs["seconds"], "sims/s", target, note
            )
    if name == "connect-four":
        ours = resident_bytes(plain) / SIMULATIONS
        row(f"MCTS on {name}, memory a simulation", ours, "OpenSpiel", theirs["bytes"] / SIMULATIONS, "B", 1)


def race_draft(name):
    draft, simulations = DRAFTS[name]
    with one_core():
        theirs = peer("open_spiel_search.py", name, simulations, 3).answer
        rate, found = timed(draft, simulations, exploration=EXPLORATION)
    agree(name, 0.15, playout=found.value, peer=theirs["value"])
    row(f"MCTS on {name}, first draft", rate, "OpenSpiel", simulations / theirs["seconds"], "sims/s", 2)


def tenfold(name, simulations=1_000_000):
    """A longer search also goes deeper, so its job is counted in steps through the tree too."""
    searches = []
    for count in simulations, 10 * simulations:
        planner = po.MCTS(name, count, seed=0)
        searches.append(planner.search(planner.problem.start(po.Random(0))))
    small, large = searches
    print(
        f"{f'MCTS on {name}, 1M and 10M simulations':44} {small.seconds:.2f} s, {large.seconds:.2f} s: "
        f"time {large.seconds / small.seconds:.1f}x, memory {large.memory / small.memory:.1f}x, "
        f"tree steps {10 * large.depth / small.depth:.1f}x ({small.depth:.1f} and {large.depth:.1f} a simulation)",
        flush=True,
    )


def main():
    for name in GAMES:
        race(name)
    for name in DRAFTS:
        race_draft(name)
    one, two = (timed("connect-four", 5 * SIMULATIONS, threads=threads)[0] for threads in (1, 2))
    row("MCTS on connect-four, two threads", two, "one thread", one, "sims/s", 1.7)
    for name in "connect-four", "tic-tac-toe", "pig", "gambler":
        tenfold(name)
