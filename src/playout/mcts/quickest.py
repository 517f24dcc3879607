"""The quickest win. The first win that a search proves is often a slow one, so a shorter is looked for."""

import numpy as np

from playout.mcts.searcher import Searcher, step_in_tree
from playout.mcts.tree import ROOT
from playout.runtime.clock import now
from playout.runtime.index import copy_words
from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

DEEPEST = 15
NO_ACTION = -1
_STEPS_PER_CLOCK_READING = 64


class WinFinder(Struct):
    """Depth-first search for a forced win from the root, by iterative deepening. It stores only its path."""

    def __init__(self, searcher: Searcher) -> None:
        sim = searcher.sim
        super().__init__(
            searcher=searcher,
            states=np.empty((DEEPEST, len(sim.state)), np.int64),
            actions=np.empty((DEEPEST, sim.n_actions), np.int64),
            untried=np.zeros(DEEPEST, np.int64),  # How many of each level's actions are left.
            is_own_move=np.zeros(DEEPEST, np.bool_),
            steps_left=0,
            deadline=0.0,
        )

    def find(self, longest: int, steps: int, deadline: float) -> tuple[int, int]:
        """The first action of the quickest win within `longest` steps, and its length; or `NO_ACTION`.

        It gives up after so many `steps`, or when `clock.now` passes the `deadline`.
        """
        self.steps_left = steps
        self.deadline = deadline
        for plies in range(1, min(longest, DEEPEST) + 1):
            action = self.win_within(plies)
            if action != NO_ACTION:
                return action, plies
        return NO_ACTION, 0

    @inlined
    def win_within(self, plies: int) -> int:
        """An action that wins within so many steps whatever the other player does, or `NO_ACTION`."""
        searcher = self.searcher
        sim = searcher.sim
        level = 0
        searcher.return_to_root()
        self.enter(level)
        while self.spend_step():
            self.untried[level] -= 1
            sim.set_state(self.states[level])
            sim.step_number = searcher.step + level
            position = sim.rng.position
            reward, done = step_in_tree(searcher, self.actions[level, self.untried[level]])
            is_certain = sim.rng.position == position
            if is_certain and not done and level + 1 < plies:
                level += 1
                self.enter(level)
                continue
            is_won = is_certain and done and (reward if self.is_own_move[level] else -reward) >= searcher.win
            # One win settles a move of our own, and one escape a move of the other player's.
            while is_won == self.is_own_move[level] or not self.untried[level]:
                if level == 0:
                    return self.actions[0, self.untried[0]] if is_won else NO_ACTION
                level -= 1
        return NO_ACTION

    @inlined
    def enter(self, level: int) -> None:
        """Put the simulator's state on the path."""
        sim = self.searcher.sim
        copy_words(self.states[level], sim.state)
        self.is_own_move[level] = 1 - 2 * sim.player() == self.searcher.tree.edges[ROOT + 1].sign
        self.untried[level] = sim.list_allowed()
        for i in range(self.untried[level]):
            self.actions[level, i] = sim.choices[i]

    @inlined
    def spend_step(self) -> bool:
        if self.steps_left % _STEPS_PER_CLOCK_READING == 0 and now() > self.deadline:
            self.steps_left = 0
        self.steps_left -= 1
        return self.steps_left >= 0
