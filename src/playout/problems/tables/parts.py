"""What a `Table` holds, however it was stated."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.problems.tables.rows import TOLERANCE, Rows, gathered
from playout.problems.tables.transitions import Transitions, offsets, owners


class Outcomes(NamedTuple):
    """What a step can bring, unmerged, for sampling. Those of pair `p` are `first[p]:first[p + 1]`."""

    first: np.ndarray  # int64 (P + 1,)
    next_state: np.ndarray  # int32
    probability: np.ndarray  # float64
    reward: np.ndarray  # float64
    done: np.ndarray  # bool


class Parts(NamedTuple):
    """A table as it was stated: entering an end state does not yet count as an ending."""

    transitions: Transitions
    outcomes: Outcomes | None = None
    terminal: np.ndarray | None = None  # bool (S,): the states declared to end an episode.
    absorbing: np.ndarray | None = None  # bool (S,): the states that are never left and pay nothing.


def ending_at(table: Transitions, ends: np.ndarray) -> Transitions:
    """`table` with every step into one of the states `ends` counted as the end of the episode."""
    rows = Rows(table.first_successor[:-1], table.first_successor[1:], table.successor, table.probability)
    ending = table.ending.copy()
    first, successor, probability = gathered(rows, ends, ending, str)
    return table._replace(ending=ending, first_successor=first, successor=successor, probability=probability)


def listed(parts: Parts, ends: np.ndarray) -> Outcomes:
    """Every pair's outcomes, at least one. An ending that names no next state stays in its own."""
    table, outcomes = parts.transitions, parts.outcomes
    if outcomes is None:
        reward = np.repeat(table.reward, np.diff(table.first_successor))
        outcomes = Outcomes(
            table.first_successor, table.successor, table.probability, reward, np.zeros(len(reward), bool)
        )
        unlisted = table.ending > 0
    else:
        unlisted = np.diff(outcomes.first) == 0
    outcomes = outcomes._replace(done=outcomes.done | ends[outcomes.next_state])
    if not unlisted.any():
        return outcomes
    state = owners(table)
    added: tuple = state[unlisted], table.ending[unlisted], table.reward[unlisted], True
    columns = (
        np.insert(column, outcomes.first[1:][unlisted], more) for column, more in zip(outcomes[1:], added)
    )
    return Outcomes(outcomes.first + offsets(unlisted), *columns)


def start_distribution(start: Any, states: Sequence[Any]) -> np.ndarray:
    """A probability for each state, from None (uniform), an array, one state, or {state: probability}."""
    if start is None:
        return np.full(len(states), 1 / len(states))
    if isinstance(start, Mapping) or np.isscalar(start) or (isinstance(start, tuple) and start in states):
        rows = {state: row for row, state in enumerate(states)}
        given, start = start if isinstance(start, Mapping) else {start: 1.0}, [0.0] * len(states)
        for state, chance in given.items():
            if state not in rows:
                raise PlayoutError(f"start names the state {state!r}, which the table does not have.")
            start[rows[state]] = chance
    chances = numbers("start", start)
    if chances.shape != (len(states),):
        raise PlayoutError(
            f"start must be one state, or a probability for each of the {len(states):,} states, "
            f"not an array of shape {chances.shape}."
        )
    if not (valid := chances >= 0).all():
        bad = int(valid.argmin())
        raise PlayoutError(f"start gives state {states[bad]!r} the probability {chances[bad]:g}.")
    if abs(chances.sum() - 1) > TOLERANCE:
        raise PlayoutError(f"The probabilities in start sum to {chances.sum():.9g}, not 1.")
    return chances / chances.sum()


def numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        if array.dtype.kind in "biufO":
            return np.asarray(array, float, order="C")
    except (TypeError, ValueError):
        pass
    raise PlayoutError(f"{name} must be one rectangular array of real numbers.")
