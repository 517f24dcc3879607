"""Directed exploration: episodes that ignore rewards and head for the actions that were tried longest ago."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from playout.runtime.hints import short_loops
from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

if TYPE_CHECKING:
    from playout.tabular.environment_loop import EnvironmentLoop

PATIENCE = 1000
"""The length from which an episode that nothing would truncate may become a directed one."""

_FIRST_FRACTION = 0.3  # Of the steps. It falls evenly to 0 over the run.
_STEPS_PER_PAIR = 50  # A smaller budget cannot go over the table often enough for values to spread.
_STEP_SIZE = 0.5
_NO_STATE = -1


class DirectedExploration(Struct):
    """Q-learning with a cost of 1 for every step, in a table of its own (Koenig and Simmons 1993).

    `distance[state, action]` starts at 0 and rises as the action is taken, so the least one leads towards what has been
    neglected. That crosses a chain or opens a combination lock in polynomial time, where random actions need
    exponential time. Rewards play no part, so neither do their scale and offset. The end of an episode leads to the
    start of the next, so it is neither sought nor shunned.

    `in_episode` says whether the episode is a directed one, and `steps` counts the steps of all such episodes. An
    ordinary episode that has lasted `patience` steps may become one.
    """

    distance: np.ndarray
    in_episode: bool
    steps: int
    counted_at: int
    last_state: int | np.uint64

    def __init__(self, n_actions: int, enabled: bool, patience: int) -> None:
        super().__init__(
            distance=np.zeros((0, n_actions if enabled else 0)),
            enabled=enabled,
            patience=patience,
            in_episode=False,
            steps=0,
            counted_at=0,
            last_state=_NO_STATE,
            last_action=0,
        )

    @inlined
    def schedule(self, loop: EnvironmentLoop, states_met: int) -> None:
        """Decide whether the coming steps are directed."""
        steps = loop.clock.steps
        progress = loop.clock.progress()
        if self.in_episode:
            self.steps += steps - self.counted_at
        self.counted_at = steps
        is_due = self.steps < _FIRST_FRACTION * steps * (1 - progress / 2)
        if loop.length == 0:
            self.in_episode = is_due
        elif loop.length >= self.patience:
            self.in_episode |= is_due
        pairs_met = states_met * self.distance.shape[1]
        self.in_episode &= _STEPS_PER_PAIR * pairs_met * progress < steps

    @inlined
    def act(self, state: np.uint64, q: np.ndarray) -> int:
        """The action to take in this state, whose entries in the Q-table are `q`."""
        action = self.arrive(state, q)
        self.last_state = state
        self.last_action = action
        return action

    @inlined
    def arrive(self, state: np.uint64, q: np.ndarray) -> int:
        """Learn that the last directed action led to this state, and return the state's most neglected action."""
        action, least = self.nearest(state, q)
        if self.last_state != _NO_STATE:
            pair = np.uint64(self.last_state), np.uint64(self.last_action)
            self.distance[pair] += _STEP_SIZE * (1 + least - self.distance[pair])
            self.last_state = _NO_STATE
        return action

    @inlined
    def nearest(self, state: np.uint64, q: np.ndarray) -> tuple[int, float]:
        """The allowed action with the least distance, and that distance."""
        short_loops()
        best = 0
        least = math.inf
        for action in range(len(q)):
            is_allowed = q[np.uint64(action)].value > -math.inf
            distance = self.distance[state, np.uint64(action)] if is_allowed else math.inf
            best = action if distance < least else best
            least = distance if distance < least else least
        return best, least
