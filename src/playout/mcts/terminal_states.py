"""Telling a state in which the episode is over. A problem says `done` only of a step, so that takes evidence."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import ModelError
from playout.parallel import run
from playout.runtime.index import StateIndex
from playout.runtime.jit import kernel
from playout.runtime.simulator import Simulator

if TYPE_CHECKING:
    from playout.problems.tables.table import Table
    from playout.problems.task import Task

_STEPS, _PYTHON_STEPS, _MOST_WORDS = 20_000, 1_000, 1 << 18  # What listing a model's states may cost.


def table_endings(table: Table) -> np.ndarray:
    """For each state, whether it is terminal or only ever reached as an episode's end."""
    outcomes, endings = table.outcomes, np.flatnonzero(table.outcomes.done)
    pairs = np.searchsorted(outcomes.first, endings, "right") - 1
    sources = np.searchsorted(table.transitions.first_pair, pairs, "right") - 1
    targets, finished = outcomes.next_state[endings], np.zeros(table.n_states, bool)
    finished[targets[targets != sources]] = True
    finished[outcomes.next_state[~outcomes.done]] = False
    return table.terminal | (finished & (table.start == 0))


class ModelEndings:
    """The states in which a small model without chance only ever ends. They are listed when first needed."""

    def __init__(self, task: Task) -> None:
        self.task, self.sim = task, task.simulator()
        luck = self.sim.rng.position
        self.sim.start()
        self.start = self.sim.state.copy()
        # Under a horizon the listing would run past it, into states that the model need not handle.
        self.may_tell = self.sim.rng.position == luck and not task.objective.horizon

    def includes(self, state: Any) -> bool:
        """Whether the state is known to be one. In a larger model, or one with chance, none is."""
        if not self.may_tell:
            return False
        words = self.task.codec.encode(state)
        if np.array_equal(words, self.start) or self._listed is None:
            return False
        alive, ended = self._listed
        return ended.find(words) >= 0 > alive.find(words)

    @functools.cached_property
    def _listed(self) -> tuple[StateIndex, StateIndex] | None:
        task = self.task
        steps = min(_PYTHON_STEPS if task.is_python else _STEPS, _MOST_WORDS // task.codec.width)
        alive, ended = (StateIndex(task.codec.width, steps + 1) for _ in range(2))
        try:
            self.may_tell = run(_list_states, self.sim, alive, ended, steps, here=task.is_python)
        except ModelError:  # The search reports it, if it comes to that state.
            self.may_tell = False
        return (alive, ended) if self.may_tell else None


@kernel
def _list_states(sim: Simulator, alive: StateIndex, ended: StateIndex, steps: int) -> bool:
    """Sort all that follows the simulator's state. Give up at a draw, or after so many steps, and return False."""
    alive.add(sim.state)
    row, luck = 0, sim.rng.position
    while row < alive.size:
        for action in range(sim.n_actions):
            sim.set_state(alive.keys[row])
            if sim.allowed(action):
                done, steps = sim.step(action)[1], steps - 1
                if steps < 0 or sim.rng.position != luck:
                    return False
                if done:
                    ended.add(sim.state)
                else:
                    alive.add(sim.state)
        row += 1
    return True


def ends_game(task: Task, sim: Simulator, before: Any, action: Any, state: Any) -> bool:
    """Whether taking `action` in `before`, and perhaps one reply, ends a game in `state` without any chance.

    A last step may return anything, such as the first position, so a state that is also met alive is no end.
    """
    root, words = task.codec.encode(before), task.codec.encode(state)
    moves = _certain_steps(sim, root)
    after, done = moves.get(task.actions.index(action), (root, True))
    steps = [*moves.values(), *({} if done else _certain_steps(sim, after)).values()]
    arrivals = [done for after, done in steps if np.array_equal(after, words)]
    if not (arrivals and all(arrivals)):
        return False
    return not any(np.array_equal(alive, words) for alive in (root, *task.examples()))


def _certain_steps(sim: Simulator, words: np.ndarray) -> dict[int, tuple[np.ndarray, bool]]:
    """The successor and `done` of each allowed action that draws nothing."""
    sim.state[:], steps = words, {}
    for action in sim.choices[: sim.list_allowed()].tolist():
        sim.state[:], luck = words, sim.rng.position
        done = sim.step(action)[1]
        if sim.rng.position == luck:
            steps[action] = sim.state.copy(), done
    return steps
