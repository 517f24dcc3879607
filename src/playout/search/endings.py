"""Telling a state in which the episode is over. A problem says `done` only of a step, so that takes evidence."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from playout.engine.simulator import Simulator
    from playout.problems.table import Table
    from playout.problems.task import Task


def table_endings(table: Table) -> np.ndarray:
    """For each state, whether it is terminal or only ever reached as an episode's end."""
    outcomes, endings = table.outcomes, np.flatnonzero(table.outcomes.done)
    pairs = np.searchsorted(outcomes.first, endings, "right") - 1
    sources = np.searchsorted(table.transitions.first_pair, pairs, "right") - 1
    targets, finished = outcomes.next_state[endings], np.zeros(table.n_states, bool)
    finished[targets[targets != sources]] = True
    finished[outcomes.next_state[~outcomes.done]] = False
    return table.terminal | (finished & (table.start == 0))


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
