"""Recognising terminal states. A problem says `done` only of a step, so that takes evidence."""

import functools
from typing import Any

import numpy as np

from playout.errors import ModelError
from playout.parallel import run
from playout.problems.tables.table import Table
from playout.problems.task import Task
from playout.runtime.index import StateIndex
from playout.runtime.jit import kernel
from playout.runtime.simulator import Simulator

# What listing a model's states may cost.
_STEPS = 20_000
_PYTHON_STEPS = 1_000
_MOST_WORDS = 1 << 18


def terminal_in_table(table: Table) -> np.ndarray:
    """For each state, whether it is terminal or only ever reached as an episode's end."""
    outcomes = table.outcomes
    terminations = np.flatnonzero(table.outcomes.done)
    pairs = np.searchsorted(outcomes.first, terminations, "right") - 1
    sources = np.searchsorted(table.transitions.first_pair, pairs, "right") - 1
    targets = outcomes.next_state[terminations]
    finished = np.zeros(table.n_states, bool)
    finished[targets[targets != sources]] = True
    finished[outcomes.next_state[~outcomes.done]] = False
    return table.terminal | (finished & (table.start == 0))


class TerminalStates:
    """The states in which a small model without chance only ever ends. They are listed when first needed."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.sim = task.simulator()
        rng_position = self.sim.rng.position
        self.sim.start()
        self.start = self.sim.state.copy()
        # Under a horizon the listing would run past it, into states that the model need not handle.
        self.is_listable = self.sim.rng.position == rng_position and not task.objective.horizon

    def includes(self, state: Any) -> bool:
        """Whether the state is known to be one. In a larger model, or one with chance, none is."""
        if not self.is_listable:
            return False
        encoded = self.task.codec.encode(state)
        if np.array_equal(encoded, self.start) or self._listed is None:
            return False
        ongoing, terminal = self._listed
        return terminal.find(encoded) >= 0 and ongoing.find(encoded) < 0

    @functools.cached_property
    def _listed(self) -> tuple[StateIndex, StateIndex] | None:
        task = self.task
        steps = min(_PYTHON_STEPS if task.is_python else _STEPS, _MOST_WORDS // task.codec.width)
        ongoing, terminal = (StateIndex(task.codec.width, steps + 1) for _ in range(2))
        try:
            self.is_listable = run(_list_states, self.sim, ongoing, terminal, steps, here=task.is_python)
        except ModelError:  # The search reports it, if it comes to that state.
            self.is_listable = False
        return (ongoing, terminal) if self.is_listable else None


@kernel
def _list_states(sim: Simulator, ongoing: StateIndex, terminal: StateIndex, steps: int) -> bool:
    """List the reachable states, by whether they came with `done`. Return False at a draw, or after `steps`."""
    ongoing.add(sim.state)
    row = 0
    rng_position = sim.rng.position
    while row < ongoing.size:
        for action in range(sim.n_actions):
            sim.set_state(ongoing.keys[row])
            if sim.allowed(action):
                _, done = sim.step(action)
                steps -= 1
                if steps < 0 or sim.rng.position != rng_position:
                    return False
                if done:
                    terminal.add(sim.state)
                else:
                    ongoing.add(sim.state)
        row += 1
    return True


def ends_game(task: Task, sim: Simulator, before: Any, action: Any, state: Any) -> bool:
    """Whether taking `action` in `before`, and perhaps one reply, ends a game in `state` without any chance.

    A last step may return anything, such as the first position, so a state that is also met in play is not terminal.
    """
    if task.uses_step:  # The same position may go on at another step.
        return False
    root, encoded = task.codec.encode(before), task.codec.encode(state)
    moves = _deterministic_steps(sim, root)
    after, done = moves.get(task.actions.index(action), (root, True))
    replies = {} if done else _deterministic_steps(sim, after)
    steps = [*moves.values(), *replies.values()]
    arrivals = [done for after, done in steps if np.array_equal(after, encoded)]
    if not (arrivals and all(arrivals)):
        return False
    return not any(np.array_equal(ongoing, encoded) for ongoing in (root, *task.examples()))


def _deterministic_steps(sim: Simulator, encoded: np.ndarray) -> dict[int, tuple[np.ndarray, bool]]:
    """The successor and `done` of each allowed action that draws nothing."""
    sim.state[:] = encoded
    steps = {}
    for action in sim.choices[: sim.list_allowed()].tolist():
        sim.state[:] = encoded
        rng_position = sim.rng.position
        done = sim.step(action)[1]
        if sim.rng.position == rng_position:
            steps[action] = sim.state.copy(), done
    return steps
