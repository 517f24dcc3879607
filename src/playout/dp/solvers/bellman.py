"""The Bellman operators of one table, and what rounding can do to them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from playout.dp.solvers import backups
from playout.dp.solvers.backups import PolicyRows
from playout.dp.solvers.slices import Slices
from playout.errors import NotConvergedError
from playout.problems.tables.transitions import Transitions, offsets, owners, signs

ROUNDOFF = 2.0**-53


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


class Bellman:
    """Sweeps of a table, for the best action or for the policy in `choice`."""

    def __init__(self, table: Transitions, discount: float) -> None:
        self.table, self.discount = table, float(discount)
        self.slices = Slices(table.first_successor[table.first_pair] + table.first_pair)
        self.room, self.choice = np.empty(table.n_states, np.int64), np.empty(table.n_states, np.int64)
        self.slices.at_once(backups.survey, table, self.room, self.choice)
        self._seen = np.zeros(table.n_states)  # The values of the last `improve`.
        self.precision = (int(self.room.max()) + 8) * ROUNDOFF

    def rounding(self, values: np.ndarray) -> float:
        """A bound on the rounding in a backup that neither reads nor gives more than the largest of `values`."""
        largest = max(values.max(), -values.min())
        if not largest < 1e300:
            raise NotConvergedError("The values overflow 64-bit floats. Scale the rewards down.")
        return float(self.precision * largest)

    def improve(self, values: np.ndarray, out: np.ndarray) -> tuple[Change, float]:
        """One sweep for the best actions, whose policy `follow` then uses. Also returns its `rounding`."""
        rounding = self.rounding(values)
        self._raise_ceilings(values, rounding)
        backup = self.table, self.policy[0], self._rivals, values, out, self.choice, rounding
        change = Change.of(self.slices.at_once(backups.improve, *backup))
        return change, max(rounding, self.rounding(out))

    def _raise_ceilings(self, values: np.ndarray, rounding: float) -> None:
        """Add the most that the values' change since the last `improve` can have given to any pair."""
        step, rise = np.subtract(values, self._seen, out=self._seen), self._rivals.rise
        gains = float(step.max()), -float(step.min())
        margin = 8 * (rounding + self.precision * (max(gains) + max(map(abs, rise.tolist()))))
        rise += [self.discount * (gain if self.closed else max(gain, 0)) + margin for gain in gains]
        self._seen[:] = values

    @functools.cached_property
    def closed(self) -> bool:
        """With no endings, adding a constant to the values adds a known constant to their backup."""
        return not self.table.ending.any()

    def ahead(self, values: np.ndarray) -> np.ndarray:
        """For each pair, the expected value of the next state."""
        out = np.empty(len(self.table.reward))
        self.slices.at_once(backups.look_ahead, self.table, values, out)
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
        self.slices.at_once(backups.advantages, self.table, self.discount, values, out, size)
        return out, (np.diff(self.table.first_successor) + 8) * ROUNDOFF * size

    def _for_mover(self, by_pair: np.ndarray) -> np.ndarray:
        return by_pair * signs(self.table)[owners(self.table)] if self.table.player.any() else by_pair

    def follow(self, values: np.ndarray, out: np.ndarray) -> Change:
        rows, slices = self.policy
        return Change.of(slices.at_once(backups.follow, rows, values, out))

    @functools.cached_property
    def _rivals(self) -> backups.ActionBounds:
        """As they are for values of zero."""
        return backups.ActionBounds(self.table.reward.copy(), np.zeros(2))

    @functools.cached_property
    def policy(self) -> tuple[PolicyRows, Slices]:
        """The rows of `choice` as of the last sweep for the best actions, and their slices."""
        table, size, first = self.table, self.table.n_states, offsets(self.room)
        copies = 4 * len(table.probability) > len(table.successor)  # Or else they are packed close already.
        rows = PolicyRows(
            self.discount,
            copies,
            pair=np.full(size, -1),
            rival=np.full(size, np.inf),
            first=first,
            length=np.empty(size, np.uint32),
            shared=np.empty(0 if copies else size, np.uint64),
            reward=np.empty(size),
            successor=np.empty(first[-1], np.int32),
            probability=np.empty(first[-1]) if copies else table.probability,
        )
        return rows, Slices(first)
