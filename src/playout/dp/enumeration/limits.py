"""Refusing a problem whose states or outcomes are too many to list, and saying why."""

import time
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np

from playout.dp.enumeration.effort import runs_per_state
from playout.dp.enumeration.state_count import StateCounter, count_states, take_random_walks
from playout.dp.errors import or_approximate
from playout.errors import TooLargeError, TooManyStatesError
from playout.parallel import Pace, run, stop_if_interrupted
from playout.policies.policy import Policy
from playout.problems.task import Task
from playout.util.memory import available_bytes, fits

MAX_STATES = 20_000_000
MAX_SECONDS = 1800  # A listing that would take longer is refused, unless `max_states` was changed.
_PATIENCE = 500_000  # The most steps of random walks that may pass without a new state.
_WALK_SECONDS = 1.0  # How long to count states for, if that is only to estimate the time.
_LEAST_BYTES = 60  # The bytes that a state takes besides its encoding, with one action and one successor.
_MANY = 100  # A field with fewer values is not what makes a problem large.


class Speed(NamedTuple):
    """What one of the `threads` has done so far."""

    seconds: float
    states: float
    runs: int
    threads: int
    is_merging: bool
    """If so, later states may cost far less than the first."""


@dataclass
class Limits:
    """`max_states`, time and memory. Wherever it takes `keys`, they are encoded states in the order found."""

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
        self._count_states(policy, keys, min(20, 2 + successors / 2), _PATIENCE, np.inf)

    def check_time(self, policy: Policy | None, keys: np.ndarray, speed: Speed) -> None:
        """Refuse if listing these states, and those that walks by `policy` meet, would take too long."""
        allowed = MAX_SECONDS * speed.threads * (10 if speed.is_merging else 1)
        seconds_per_state = speed.seconds / speed.states
        if self.max_states != MAX_STATES or seconds_per_state * MAX_STATES < allowed:
            return
        count = len(keys)
        if policy is not None:
            patience = min(_PATIENCE, 100 + speed.runs // 50)
            count = max(count, self._count_states(policy, keys, 4, patience, _WALK_SECONDS))
        if count * seconds_per_state < allowed:
            return
        # The states so far may have had more outcomes than the others.
        runs = runs_per_state(self.task, keys)
        if speed.is_merging:
            runs = min(runs, speed.runs / speed.states)
        seconds = count * runs * speed.seconds / speed.runs
        if seconds > allowed:
            raise TooLargeError(
                f"Listing this model would take about {_duration(seconds / speed.threads)} or more: it has at least "
                f"{count:,} states, and step must run about {runs:,.0f} times in each, once for each action and "
                f"outcome.\nMake fewer draws in a step, set max_states to try all the same, {self.way_out}"
            )

    @property
    def way_out(self) -> str:
        return or_approximate(self.task.is_game)

    def _count_states(
        self, policy: Policy, keys: np.ndarray, steps_per_state: float, patience: int, seconds: float
    ) -> int:
        """Return a lower bound on the number of states, from random walks, or refuse if that is too many."""
        deadline = time.thread_time() + seconds
        states_that_fit = len(keys) + available_bytes() // (8 * keys.shape[1] + _LEAST_BYTES)
        sim = self.task.simulator()
        limit = min(self.max_states, states_that_fit)
        counter = StateCounter(sim, policy.actor(sim), limit, steps_per_state, patience)
        count_states(counter, keys)
        pace = Pace()
        going = True
        while going and time.thread_time() < deadline:
            stop_if_interrupted()
            with pace.slice() as n_walks:
                going = run(take_random_walks, counter, n_walks)
        if counter.count > counter.limit:
            self._refuse_count(counter.sample, counter.limit)
        return counter.count

    def refuse_memory(self, keys: np.ndarray) -> NoReturn:
        raise TooLargeError(
            f"The table outgrows the free memory at {len(keys):,} states. {_widest(self._fields(keys))}\n"
            f"Free some memory, give the problem fewer states, actions or outcomes, {self.way_out}"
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
            f"More than {limit:,} states are reachable{beyond}. {cause}\n{way_out}, {more}, {self.way_out}"
        )

    def _fields(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        """Return the fields of a sample of the states, those with the most values first."""
        sample = keys[np.linspace(0, len(keys) - 1, min(len(keys), 20_000)).astype(int)]
        return dict(sorted(self.task.codec.columns(sample).items(), key=lambda field: -_count(field[1])))


def _duration(seconds: float) -> str:
    for unit, length in ("years", 365 * 86_400), ("days", 86_400), ("hours", 3600):
        if seconds > 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds / 60:.0f} minutes"


def _count(values: np.ndarray) -> int:
    return len(set(map(repr, values.tolist())))


def _keeps_growing(values: np.ndarray) -> bool:
    """Whether a field has many values, and a clearly wider range than in the first quarter of the states."""
    if values.dtype.kind not in "iuf" or _count(values) < _MANY:
        return False
    factor = 1.5 if values.dtype.kind == "f" else 1.25  # Floats creep towards the ends of a bounded range.
    return bool(np.ptp(values.astype(float)) > factor * np.ptp(values[: len(values) // 4].astype(float)))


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
