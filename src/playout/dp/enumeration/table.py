"""The exact table of a problem that was written as a simulator."""

from typing import NamedTuple

import numpy as np

from playout.dp.enumeration.search import Enumeration
from playout.dp.enumeration.tails import TailCut
from playout.errors import PlayoutError
from playout.policies.policy import Policy
from playout.problems.tables.transitions import Transitions
from playout.problems.task import Task
from playout.runtime.codec import Listed
from playout.runtime.tape import TAIL
from playout.util.options import whole

MAX_STATES = 20_000_000
# How far past a horizon it is worth going, to give every state a value at every step.
_SPARE_STATES = 100_000


class EnumeratedTable(NamedTuple):
    """A problem's transitions, and which states their rows are."""

    transitions: Transitions
    states: Listed
    """In the words of the task's codec."""

    weight: np.ndarray | None = None
    """If a policy was followed, its probability for each pair; the pairs that it never takes are left out."""

    depth: np.ndarray | None = None
    """If the search stopped at a number of steps, the first step at which each state can be met.

    The states that only the last step reaches stay where they are for no reward, so a state's value is right
    only from its own depth on.
    """

    cut: TailCut = TailCut()


def enumerate_table(
    task: Task,
    *,
    start: np.ndarray | None = None,
    policy: Policy | None = None,
    steps: int | None = None,
    max_states: int = MAX_STATES,
    tail: float = TAIL,
) -> EnumeratedTable:
    """The transitions from the problem's start, or from the encoded state `start`.

    A bound `policy` and a number of `steps` are leave to list less, which a ready table has no use for.
    """
    max_states = min(whole("max_states", max_states), 2**31 - 2)
    if task.table is not None:
        transitions, index = task.table.transitions, task.new_index()
        if start is not None:
            transitions = transitions._replace(start=1.0 * (np.arange(index.size) == start[0]))
        return EnumeratedTable(transitions, Listed(task.codec, index.keys, index), depth=task.table.depth)
    follows = policy is not None and not policy.uses_step
    reach = Enumeration(task, start, policy if follows else None, max_states, tail)
    if steps is None:
        reach.extend()
        return _finish(reach, follows, None)
    levels = [reach.known.size]  # How many states can be met by each step.
    while len(levels) <= steps and reach.expanded < levels[-1]:
        reach.extend(levels[-1])
        levels.append(reach.known.size)
    try:
        reach.extend(levels[-1] + min(_SPARE_STATES // (100 if task.is_python else 1), max_states))
    except PlayoutError:  # No run gets this far.
        return _finish(reach, follows, levels)
    return _finish(reach, follows, levels if reach.expanded < reach.known.size else None)


def _finish(reach: Enumeration, follows: bool, levels: list[int] | None) -> EnumeratedTable:
    columns = {name: column.finished() for name, column in reach.columns.items()}
    size, depth = reach.known.size, None
    if levels is not None:
        inner, size = levels[-2:]
        columns, depth = _close(columns, inner, size), np.searchsorted(levels, np.arange(size), side="right")
    weight = columns.pop("weight")
    transitions = Transitions(start=np.pad(reach.start, (0, size - len(reach.start))), **columns)
    states = Listed(reach.task.codec, reach.known.keys[:size], reach.known if levels is None else None)
    return EnumeratedTable(transitions, states, weight if follows else None, depth, reach.cut)


def _close(columns: dict[str, np.ndarray], inner: int, size: int) -> dict[str, np.ndarray]:
    """Keep the rows of the first `inner` states, and let each of the rest, up to `size`, loop on itself."""
    pairs = columns["first_pair"][inner]
    successors, outer = columns["first_successor"][pairs], np.arange(size - inner)
    parts = {
        "player": (inner, 0),
        "first_pair": (inner + 1, pairs + 1 + outer),
        "first_successor": (pairs + 1, successors + 1 + outer),
        "successor": (successors, inner + outer),
        "probability": (None, 1),
        "shared": (pairs, len(columns["probability"])),
        "weight": (pairs, 1),
    } | dict.fromkeys(("action", "reward", "ending"), (pairs, 0))
    return {
        name: np.append(columns[name][:kept], np.full(len(outer), fill, columns[name].dtype))
        for name, (kept, fill) in parts.items()
    }
