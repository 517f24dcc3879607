"""The Bellman operators of one table, and what rounding can do to them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from playout.dp import sweeps
from playout.dp.reshape import offsets, owners, signs
from playout.dp.slices import Slices
from playout.errors import PlayoutError
from playout.problems.transitions import Transitions

ROUNDOFF = 2.0**-53


class NotConvergedError(PlayoutError):
    """An exact method could not prove its answer to within the tolerance."""


class UnboundedError(PlayoutError):
    """The total reward is infinite or undefined."""


@dataclass(frozen=True)
class Optimum:
    """A table's optimal values, which the policy `choice` earns, both to within `error_bound`."""

    values: np.ndarray
    """(S,), or (steps + 1, S) under a horizon: player 0's values, or the bias under `average`."""
    choice: np.ndarray
    """(S,), or (steps, S) under a horizon: the pair taken."""
    error_bound: float
    reach: float
    """How far the answer can move when every reward moves by 1."""
    gain: np.ndarray | None = None
    """(S,): under `average`, the reward per step from each state. The error bound is about this."""


class Change(NamedTuple):
    """The least and the most that a sweep added to a value, and how many states it gave a new action."""

    low: float
    high: float
    switches: int = 0

    @classmethod
    def of(cls, slices: Sequence[tuple]) -> Change:
        lows, highs, *switches = zip(*slices)
        return cls(min(lows), max(highs), *map(sum, switches))

    @property
    def size(self) -> float:
        return max(self.high, -self.low)

    @property
    def half_span(self) -> float:
        return (self.high - self.low) / 2

    @property
    def middle(self) -> float:
        return (self.high + self.low) / 2


def worth_evaluating(change: float, unsettled: float) -> float:
    """The change at which to stop evaluating a policy, if that share of its actions has just switched."""
    return change * min(0.6, unsettled**0.7)


class Bellman:
    """Sweeps of a table, for the best action or for the policy in `choice`."""

    def __init__(self, table: Transitions, discount: float) -> None:
        self.table, self.discount = table, float(discount)
        self.slices = Slices(table.first_successor[table.first_pair] + table.first_pair)
        self.room, self.choice = np.empty(table.n_states, np.int64), np.empty(table.n_states, np.int64)
        self.slices.at_once(sweeps.survey, table, self.room, self.choice)
        self._drift = self._boldness = 0.0
        self._seen: np.ndarray | None = None  # The values of the last sweep, if its leads still count.
        self.precision = (int(self.room.max()) + 8) * ROUNDOFF

    def rounding(self, values: np.ndarray) -> float:
        """A bound on the rounding in a backup that neither reads nor gives more than the largest of `values`."""
        largest = max(values.max(), -values.min())
        if not largest < 1e300:
            raise NotConvergedError("The values overflow 64-bit floats. Scale the rewards down.")
        return float(self.precision * largest)

    def improve(self, values: np.ndarray, out: np.ndarray, slack: float = 0.0) -> Change:
        """One sweep for the best actions, whose policy `follow` and `relax` then use."""
        run, drift = self.slices.at_once, np.inf
        if out is values:
            run, self._seen = self.slices.in_turn, None
        else:
            drift = self._drift_to(values)
        backup = self.table, self.discount, values, out, self.choice, self._policy[0]
        return Change.of(run(sweeps.improve, *backup, (slack, drift, self._boldness)))

    def _drift_to(self, values: np.ndarray) -> float:
        if self._seen is None:
            self._policy[0].safe_until[:] = self._drift = 0.0
            self._seen = values.copy()
            return 0.0
        step = np.subtract(values, self._seen, out=self._seen)
        low, high = step.min(), step.max()
        moved = high - low if self.closed else max(high, 0) - min(low, 0)
        self._drift += float(
            moved + 8 * (self.rounding(values) + self.precision * (max(high, -low) + self._drift))
        )
        self._seen[:] = values
        return self._drift

    @functools.cached_property
    def closed(self) -> bool:
        """With no endings, adding a constant to the values adds a known constant to their backup."""
        return not self.table.ending.any()

    def ahead(self, values: np.ndarray) -> np.ndarray:
        """For each pair, the expected value of the next state."""
        out = np.empty(len(self.table.reward))
        self.slices.at_once(sweeps.look_ahead, self.table, values, out)
        return out

    def q(self, values: np.ndarray) -> np.ndarray:
        """Each pair's value to the player who takes it."""
        return self.table.reward + self._for_mover(self.discount * self.ahead(values))

    def regret(self, values: np.ndarray) -> np.ndarray:
        """How much less each pair is worth than its state."""
        return self._for_mover(values[owners(self.table)]) - self.q(values)

    def advantages(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The negative of `regret`, as exactly as the table's own numbers allow, and a bound on each one's error."""
        out, size = np.empty((2, len(self.table.reward)))
        self.slices.at_once(sweeps.advantages, self.table, self.discount, values, out, size)
        return out, (np.diff(self.table.first_successor) + 8) * ROUNDOFF * size

    def _for_mover(self, by_pair: np.ndarray) -> np.ndarray:
        return by_pair * signs(self.table)[owners(self.table)] if self.table.player.any() else by_pair

    def embolden(self, boldness: float) -> None:
        """Set how far `relax` overshoots, from the next `improve` on."""
        self._boldness, self._policy[0].pair[:] = boldness, -1

    def follow(self, values: np.ndarray, out: np.ndarray) -> Change:
        rows, slices = self._policy
        return Change.of(slices.at_once(sweeps.follow, rows, values, out))

    def relax(self, values: np.ndarray) -> Change:
        rows, slices = self._policy
        return Change.of(slices.in_turn(sweeps.relax, rows, values))

    @functools.cached_property
    def _policy(self) -> tuple[sweeps.Rows, Slices]:
        size, first = self.table.n_states, offsets(self.room)
        rows = sweeps.Rows(
            pair=np.full(size, -1),
            safe_until=np.zeros(size),
            begin=first[:-1],
            end=np.empty(size, np.int64),
            reward=np.empty(size),
            stride=np.empty(size),
            successor=np.empty(first[-1], np.int32),
            probability=np.empty(first[-1]),
        )
        return rows, Slices(first)
