"""Self-play: its speed beside mctx with pgx, its use of two cores, and the strength of what it learns.

`python -m benchmarks.selfplay PROBLEM TRAINING_SECONDS GAMES [THINKING_SECONDS]` plays any problem's match on one core.
"""

import os
import sys

import numpy as np

import playout as po
from benchmarks.harness import one_core, peer, row

OPENING = 2  # The random moves that begin each pair of games.


def trained(problem, seconds):
    return po.learn(problem, po.SelfPlay(), seconds=seconds, seed=0)


def evaluations_per_second(seconds=10, **options):
    learner = po.learn("connect-four", po.SelfPlay(**options), seconds=seconds, seed=0).learner
    return learner.evaluations / learner.clock.seconds


def speed():
    """Neither side trains while it is timed beside the other."""
    with one_core():
        playing = evaluations_per_second(replays=0.01)
        learning = evaluations_per_second()
        theirs = peer("mctx_selfplay.py").answer["evaluations_per_second"]
    row("Self-play of connect-four", playing, "mctx with pgx", theirs, "evaluations/s", 2)
    os.environ["PLAYOUT_THREADS"] = "2"
    row("With training, two threads", evaluations_per_second(), "one thread", learning, "evaluations/s", 1.7)
    del os.environ["PLAYOUT_THREADS"]


def play_game(game, planners, number):
    """The first planner's return. Games come in pairs, with one opening and the sides changed."""
    rng = po.Random(number // 2)
    state, total, step, done = game.start(rng), 0.0, 0, False
    while not done:
        side = (game.player(state) + number) % 2
        if step < OPENING:
            action = rng.choice([action for action in game.actions if game.allowed(state, action)])
        else:
            action = planners[side](state)
        state, reward, done = game.step(state, action, rng)
        total += -reward if side else reward
        step += 1
    return total


def match(name, seconds, games, thinking=0.01):
    """A guided search beside a plain one, with equal time for each move."""
    problem = po.problem(name)
    with one_core():
        guide = trained(problem, seconds).policy
        planners = [po.MCTS(problem, seconds=thinking, guide=each) for each in (guide, None)]
        if po.prepare(problem).is_game:
            points = np.mean([1 + np.sign(play_game(problem, planners, n)) for n in range(games)]) / 2
            result = f"{points:.1%} of the points"
        else:
            guided, plain = (po.evaluate(problem, planner, games, seed=0).mean for planner in planners)
            result = f"a mean of {guided:,.0f} against {plain:,.0f}"
    print(f"{name}, trained for {seconds:g} s, {thinking:g} s a move, {games} games: {result}", flush=True)


def pig(seconds=60):
    with one_core():
        guide = trained("pig", seconds).policy
    best = po.solve("pig").policy
    for name, policy, games in (
        ("alone", guide, 20_000),
        ("100 simulations", po.MCTS("pig", 100, guide=guide), 5_000),
    ):
        won = (1 + po.evaluate("pig", policy, games, opponent=best, seed=0).mean) / 2
        print(f"pig, trained for {seconds:g} s, {name}: {won:.1%} of {games:,} games against the optimum")


def main():
    speed()
    match("connect-four", 180, 200)
    pig()
    match("2048", 180, 20, thinking=0.001)


if __name__ == "__main__":
    match(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), *map(float, sys.argv[4:]))
