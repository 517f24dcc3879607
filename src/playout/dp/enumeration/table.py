"""The transitions of a problem, enumerated from its model unless it is a table already."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from playout.dp.enumeration.limits import MAX_STATES
from playout.dp.enumeration.probes import reward_beyond_cut
from playout.dp.enumeration.search import Enumeration
from playout.dp.enumeration.tails import TailCut
from playout.policies.policy import Policy
from playout.problems.tables.transitions import Transitions
from playout.problems.task import Task
from playout.runtime.codec import Listed
from playout.runtime.tape import TAIL
from playout.util.options import whole


class EnumeratedTable(NamedTuple):
    """A problem's transitions, and which states their rows are."""

    transitions: Transitions
    states: Listed
    """The state of each row, as the task's codec encodes it."""

    weight: np.ndarray | None = None
    """If a policy was followed, its probability for each pair; the pairs that it never takes are left out."""

    depth: np.ndarray | None = None
    """If the search stopped at a number of steps, the first step at which each state can be met.

    The states that only the last step reaches stay where they are for no reward, so a state's value is right
    only from its own depth on.
    """

    cut: TailCut = TailCut()
    """What was left out of the tails of draws."""

    levels: list[int] | None = None
    """If each state can be met at only one of those steps, the number that are met by each step."""


def enumerate_table(
    task: Task,
    *,
    start: np.ndarray | None = None,
    policy: Policy | None = None,
    steps: int | None = None,
    max_states: int = MAX_STATES,
    tail: float = TAIL,
    spare: Callable[[np.ndarray], np.ndarray] | None = None,
) -> EnumeratedTable:
    """List the transitions that can be reached from the problem's start, or from the encoded state `start`.

    Given a bound `policy` or a number of `steps`, it may leave out what they cannot reach. An unbounded draw is cut
    off where the probability `tail` is left. Given the encoded states that can be reached, `spare` adds others.
    """
    max_states = min(whole("max_states", max_states), 2**31 - 2)
    if task.table is not None:
        transitions = task.table.transitions
        index = task.new_index()
        if start is not None:
            transitions = transitions._replace(start=1.0 * (np.arange(index.size) == start[0]))
        return EnumeratedTable(transitions, Listed(task.codec, index.keys, index), depth=task.table.depth)
    follows_policy = policy is not None and not policy.uses_step
    enumeration = Enumeration(task, start, policy if follows_policy else None, max_states, tail)
    levels: list[int] = []
    if steps is None:
        _extend_fully(enumeration)
        if spare:
            enumeration.known.extend(spare(enumeration.known.keys[: enumeration.known.size]))
            enumeration.extend()
    else:
        levels = _extend_by_steps(enumeration, steps)
    enumerated = _assemble(enumeration, follows_policy, levels)
    if not enumerated.cut.mass:
        return enumerated
    beyond = reward_beyond_cut(
        task, enumerated.transitions, enumeration.known, enumeration.expanded, tail, follows=steps is None
    )
    return enumerated._replace(cut=enumerated.cut._replace(beyond=beyond))


def _add_companions(enumeration: Enumeration, first: int) -> None:
    """Add the companions of the known states from row `first` on."""
    known = enumeration.known
    known.extend(enumeration.task.companions(known.keys[first : known.size]))


def _extend_fully(enumeration: Enumeration) -> None:
    _add_companions(enumeration, 0)
    while enumeration.expanded < (size := enumeration.known.size):
        enumeration.extend()
        _add_companions(enumeration, size)


def _extend_by_steps(enumeration: Enumeration, steps: int) -> list[int]:
    """Expand the states that episodes can leave. Return how many states are met by each step."""
    _add_companions(enumeration, 0)
    levels = [enumeration.known.size]
    while len(levels) <= steps and enumeration.expanded < levels[-1]:
        enumeration.extend(levels[-1])
        _add_companions(enumeration, levels[-1])
        levels.append(enumeration.known.size)
    return levels


def _assemble(enumeration: Enumeration, follows_policy: bool, levels: list[int]) -> EnumeratedTable:
    columns = {name: column.finished() for name, column in enumeration.columns.items()}
    size = enumeration.known.size
    depth = None
    has_clock = bool(levels) and _each_step_has_its_own_states(columns, levels)
    if enumeration.expanded < size:
        inner, size = levels[-2:]
        columns = _close_frontier(columns, inner, size)
        depth = np.searchsorted(levels, np.arange(size), side="right")
    weight = columns.pop("weight")
    transitions = Transitions(start=np.pad(enumeration.start, (0, size - len(enumeration.start))), **columns)
    states = Listed(enumeration.task.codec, enumeration.known.keys[:size], enumeration.known)
    return EnumeratedTable(
        transitions,
        states,
        weight if follows_policy else None,
        depth,
        enumeration.cut,
        levels if has_clock else None,
    )


def _each_step_has_its_own_states(columns: dict[str, np.ndarray], levels: list[int]) -> bool:
    """Whether every successor is first met at the step after its state, as when the state holds the time."""
    ends = columns["first_successor"][columns["first_pair"][[0, *levels[:-1]]]]
    return all(
        columns["successor"][begin:end].min(initial=level) >= level
        for begin, end, level in zip(ends, ends[1:], levels)
    )


def _close_frontier(columns: dict[str, np.ndarray], inner: int, size: int) -> dict[str, np.ndarray]:
    """Keep the rows of the first `inner` states, and let each of the rest, up to `size`, loop on itself."""
    pairs = columns["first_pair"][inner]
    successors = columns["first_successor"][pairs]
    outer = np.arange(size - inner)
    # For each column: how many entries to keep, and what to append for the outer states.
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
