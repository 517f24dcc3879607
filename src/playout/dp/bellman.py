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


class Bellman:
    """Sweeps of a table, for the best action or for the policy in `choice`."""

    def __init__(self, table: Transitions, discount: float, choice: np.ndarray | None = None) -> None:
        self.table, self.discount = table, float(discount)
        self.choice = (table.first_pair[:-1] if choice is None else choice).copy()
        self.slices = Slices(table.first_successor[table.first_pair] + table.first_pair)
        self.room = np.empty(table.n_states, np.int64)
        self.slices.at_once(sweeps.measure, table, self.room)
        self.precision = (int(self.room.max()) + 8) * ROUNDOFF

    def rounding(self, values: np.ndarray) -> float:
        """A bound on the rounding in a backup that neither reads nor gives more than the largest of `values`."""
        largest = max(values.max(), -values.min())
        if not largest < 1e300:
            raise NotConvergedError("The values overflow 64-bit floats. Scale the rewards down.")
        return float(self.precision * largest)

    def improve(self, values: np.ndarray, out: np.ndarray, slack: float = 0.0) -> Change:
        run = self.slices.in_turn if out is values else self.slices.at_once
        return Change.of(run(sweeps.improve, self.table, self.discount, values, out, self.choice, slack))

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

    def _for_mover(self, by_pair: np.ndarray) -> np.ndarray:
        return by_pair * signs(self.table)[owners(self.table)] if self.table.player.any() else by_pair

    def pack(self, boldness: float = 0.0) -> None:
        """Make `follow` and `relax` use the present `choice`."""
        rows, slices = self._policy
        slices.at_once(sweeps.pack, self.table, self.discount, self.choice, rows, boldness)

    def forget(self) -> None:
        """Make the next `pack` start afresh, as it must for a new boldness."""
        self._policy[0].pair[:] = -1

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
            begin=first[:-1],
            end=np.empty(size, np.int64),
            reward=np.empty(size),
            stride=np.empty(size),
            successor=np.empty(first[-1], np.int32),
            probability=np.empty(first[-1]),
        )
        return rows, Slices(first)
