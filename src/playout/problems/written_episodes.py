"""A `Log` from episodes that are written out as lists of steps."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.io.cells import hashable
from playout.io.sheet import read_sheet
from playout.problems.log import Log
from playout.problems.log_file import ROLES
from playout.runtime.interpreter import brief
from playout.util.options import real

_FORM = "(state, action, reward), or each one (state, action, reward, probability)"


def log_of_episodes(episodes: Sequence[Any]) -> Log:
    """Each episode is a list of `(state, action, reward)`, or of those and the action's probability, and terminates."""
    import pandas as pd

    if not episodes:
        raise PlayoutError("There are no episodes to learn from.")
    rows: list[tuple[Any, ...]] = []
    for number, episode in enumerate(episodes):
        if not isinstance(episode, list | tuple) or not episode:
            raise PlayoutError(f"Episode {number} must be a list of steps, not {brief(episode)}.")
        for step, row in enumerate(episode):
            sizes = (len(rows[0]),) if rows else (3, 4)
            rows.append(_checked(row, sizes, f"step {step} of episode {number}"))

    columns = dict(zip(("state", "action", "reward", "probability"), zip(*rows)))
    states, state = _numbered(columns["state"])
    actions, action = _numbered(columns["action"])
    frame = pd.DataFrame({name: pd.Series(column, dtype=object) for name, column in columns.items()})
    return Log(
        read_sheet(frame, list(columns)),
        dict.fromkeys(ROLES) | {name: name for name in columns},
        first=np.cumsum([0, *map(len, episodes)]),
        reward=np.array(columns["reward"], float),
        probability=np.array(columns["probability"], float) if "probability" in columns else None,
        state=state,
        action=action,
        states=states,
        actions=actions,
    )


def _checked(row: Any, sizes: tuple[int, ...], place: str) -> tuple[Any, ...]:
    if not isinstance(row, list | tuple) or len(row) not in sizes:
        raise PlayoutError(f"Each step must be {_FORM}, but {place} is {brief(row)}.")
    labels = hashable(row[0]), hashable(row[1])
    try:
        hash(labels)
    except TypeError:
        raise PlayoutError(f"The state and the action at {place} must be hashable, as a tuple is.") from None
    reward = real(f"The reward at {place}", row[2], -1e150, 1e150)
    if len(row) == 3:
        return *labels, reward
    probability = real(f"The probability at {place}", row[3], 0, 1)
    if probability == 0:
        raise PlayoutError(f"The action at {place} was taken, so its probability cannot be 0.")
    return *labels, reward, probability


def _numbered(column: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """The distinct labels, sorted if they can be, and each row's place among them."""
    labels = list(dict.fromkeys(column))
    with suppress(TypeError):
        labels = sorted(labels)
    places = {label: place for place, label in enumerate(labels)}
    return labels, np.array([places[label] for label in column])
