"""Refusing a problem whose states are too many to list, and saying why."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from playout.dp.enumeration.state_count import StateCounter, count_states, take_random_walks
from playout.dp.errors import MAKE_ROOM, OR_SAMPLE
from playout.errors import TooLargeError, TooManyStatesError
from playout.parallel import Pace, run
from playout.policies.policy import Policy
from playout.problems.task import Task
from playout.util.memory import available_bytes, fits

_LEAST_BYTES = 60  # The bytes that a state takes besides its encoding, with one action and one successor.
_MANY = 100  # A field with fewer values is not what makes a problem large.


@dataclass
class Limits:
    """`max_states` and the memory. Wherever it takes `keys`, they are encoded states in the order found."""

    task: Task
    max_states: int

    def check(self, keys: np.ndarray, wanted: int) -> None:
        """Refuse if there are too many states already, or if there is no room for `wanted` more bytes."""
        if len(keys) > self.max_states:
            self._refuse_count(keys, self.max_states)
        if not fits(wanted):
            self.refuse_memory(keys)

    def look_ahead(self, policy: Policy, keys: np.ndarray, successors: float) -> None:
        """Refuse now if random walks meet too many states. A state has about this many `successors`."""
        states_that_fit = len(keys) + available_bytes() // (8 * keys.shape[1] + _LEAST_BYTES)
        sim = self.task.simulator()
        counter = StateCounter(
            sim, policy.actor(sim), min(self.max_states, states_that_fit), min(20, 2 + successors / 2)
        )
        count_states(counter, keys)
        pace = Pace()
        going = True
        while going:
            with pace.slice() as n_walks:
                going = run(take_random_walks, counter, n_walks)
        if counter.count > counter.limit:
            self._refuse_count(counter.sample, counter.limit)

    def refuse_memory(self, keys: np.ndarray) -> NoReturn:
        raise TooLargeError(
            f"The table outgrows the free memory at {len(keys):,} states. {_widest(self._fields(keys))}\n"
            f"{MAKE_ROOM}"
        )

    def _refuse_count(self, keys: np.ndarray, limit: int) -> NoReturn:
        fields = self._fields(keys)
        name, values = next(iter(fields.items()))
        cause = _widest(fields)
        way_out = "Give the fields fewer values"
        if _keeps_growing(values):
            cause = f"The field that keeps growing is {_described(name, values)}."
            way_out = "Bound it in allowed() or step()"
        elif _keeps_changing(values):
            cause = f"The field that keeps taking new values is {_described(name, values)}."
            way_out = "Round it in step()" if values.dtype.kind == "f" else "Bound it in allowed() or step()"
        beyond = ", more than the free memory holds"
        more = "free some memory"
        if limit == self.max_states:
            beyond = ""
            more = "raise max_states"
        raise TooManyStatesError(
            f"More than {limit:,} states are reachable{beyond}. {cause}\n{way_out}, {more}, {OR_SAMPLE}"
        )

    def _fields(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        """Return the fields of a sample of the states, those with the most values first."""
        sample = keys[np.linspace(0, len(keys) - 1, min(len(keys), 20_000)).astype(int)]
        return dict(sorted(self.task.codec.columns(sample).items(), key=lambda field: -_count(field[1])))


def _count(values: np.ndarray) -> int:
    return len(set(map(repr, values.tolist())))


def _keeps_growing(values: np.ndarray) -> bool:
    """Whether a field has many values, and a clearly wider range than in the first quarter of the states."""
    if values.dtype.kind not in "iuf" or _count(values) < _MANY:
        return False
    return bool(np.ptp(values.astype(float)) > 1.25 * np.ptp(values[: len(values) // 4].astype(float)))


def _keeps_changing(values: np.ndarray) -> bool:
    """Whether a field that no range can bound, such as a float or a list, hardly ever repeats a value."""
    return values.dtype.kind not in "iu" and _count(values) > max(
        _MANY, 2 * _count(values[: len(values) // 4])
    )


def _widest(fields: dict[str, np.ndarray]) -> str:
    widest = [_described(*field) for field in list(fields.items())[:3]]
    return f"The widest {'fields so far are' if widest[1:] else 'field so far is'} {', '.join(widest)}."


def _described(name: str, values: np.ndarray) -> str:
    return f"{name} ({values.min():,} to {values.max():,})" if values.dtype.kind in "iuf" else name
