"""What is at stake in a game. A proof may stop at the first win only if nothing is worth more than a win.

A model does not declare its rewards, so that takes evidence. A game counts as one of wins, draws and losses while
every reward that has been seen came at an episode's end, and all but the zeros were of one size. The evidence is a
survey from the start, and then every step of every simulation.
"""

import math
from typing import NamedTuple

from playout.errors import ModelError
from playout.mcts.searcher import Searcher, step_in_tree
from playout.mcts.tree import as_int
from playout.parallel import run
from playout.runtime.index import StateIndex
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import MODEL
from playout.runtime.struct import Struct

# The steps in each half of the survey.
_STEPS = 5_000
_PYTHON_STEPS = 500
_MOST_WORDS = 1 << 18


class Stakes(NamedTuple):
    """What a survey found."""

    win: float = math.inf
    """What a win is worth. It is infinite if the problem is not a game of wins, draws and losses."""
    is_sudden: bool = False
    """Whether a winning move is usually one of several, so that it pays to look for one."""


def survey_stakes(searcher: Searcher, is_python: bool) -> Stakes:
    """Play at random from the start, and then try every action in the states that are nearest to it."""
    sim = searcher.sim
    steps = _PYTHON_STEPS if is_python else _STEPS
    tally = Struct(win=0.0, wins=0, sudden_wins=0)
    nearest = StateIndex(len(sim.state), min(steps, max(_MOST_WORDS // len(sim.state), 1)) + 1)
    try:
        run(_survey, searcher, tally, nearest, steps, here=is_python)
    except ModelError:  # The search reports it, if it comes to that state.
        return Stakes()
    if not 0 < tally.win < math.inf:
        return Stakes()
    return Stakes(tally.win, 2 * tally.sudden_wins > tally.wins)


@kernel
def _survey(searcher: Searcher, tally: Struct, nearest: StateIndex, steps: int) -> None:
    sim = searcher.sim
    sim.rng.restart(0, MODEL, 0)
    sim.start()
    nearest.add(sim.state)
    for _ in range(steps):
        count = sim.list_allowed()
        action = sim.choices[sim.rng.below(count)]
        position = sim.rng.position
        reward, done = step_in_tree(searcher, action)
        _note(tally, reward, done)
        tally.wins += reward != 0
        tally.sudden_wins += reward > 0 and count > 1 and sim.rng.position == position
        if done or sim.step_number >= searcher.lookahead:
            sim.start()

    row = step = 0
    next_step_at = 1
    while row < nearest.size and steps > 0:
        if row == next_step_at:
            step += 1
            next_step_at = nearest.size
        for action in range(sim.n_actions):
            sim.set_state(nearest.keys[row])
            sim.step_number = step
            if sim.allowed(action):
                reward, done = step_in_tree(searcher, as_int(action))
                _note(tally, reward, done)
                steps -= 1
                if not done and nearest.room() > 0:
                    nearest.add(sim.state)
        row += 1


@inlined
def _note(tally: Struct, reward: float, done: bool) -> None:
    if reward:
        is_alike = done and (tally.win == 0 or tally.win == abs(reward))
        tally.win = abs(reward) if is_alike else math.inf
