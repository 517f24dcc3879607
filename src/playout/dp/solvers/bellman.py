"""The Bellman operators of one table, and bounds on their rounding errors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from playout.dp.solvers import backups
from playout.dp.solvers.backups import ActionBounds, PolicyRows
from playout.dp.solvers.slices import Slices
from playout.errors import NotConvergedError
from playout.problems.tables.transitions import Transitions, offsets, owners, signs

ROUNDOFF = 2.0**-53  # The largest relative error of one operation on 64-bit floats.


@dataclass(frozen=True)
class Optimum:
    """A table's optimal values, which the policy `choice` earns, both to within `error_bound`."""

    values: np.ndarray
    """(S,), or (steps + 1, S) under a horizon: player 0's values, or the bias under `average`."""
    choice: np.ndarray
    """(S,), or (steps, S) under a horizon: the pair taken."""
    error_bound: float
    sensitivity: float
    """How far the answer can move when every reward moves by 1: in effect, the length of an episode."""
    gain: np.ndarray | None = None
    """(S,): under `average`, the reward per step from each state. The error bound then applies to this."""


class Change(NamedTuple):
    """The least and the most that a sweep added to a value, and how many states it gave a new action."""

    low: float
    high: float
    switches: int = 0

    @classmethod
    def combine(cls, slices: Sequence[tuple]) -> Change:
        """Combine what a sweep's kernel returned for each slice of the states."""
        if len(slices) == 1:
            return cls(*slices[0])
        lows, highs, *switches = zip(*slices)
        return cls(min(lows), max(highs), *map(sum, switches))

    @property
    def size(self) -> float:
        """The maximum norm."""
        return max(self.high, -self.low)

    @property
    def half_span(self) -> float:
        return (self.high - self.low) / 2

    @property
    def middle(self) -> float:
        return (self.high + self.low) / 2


class Bellman:
    """The backups of a table, for the best action or for the policy `choice`, which starts greedy in the reward."""

    def __init__(self, table: Transitions, discount: float) -> None:
        self.table = table
        self.discount = float(discount)
        self.slices = Slices(table.first_successor[table.first_pair] + table.first_pair)
        self.choice = np.empty(table.n_states, np.int64)
        self._longest_row = np.empty(table.n_states, np.int64)
        self.slices.in_parallel(backups.survey_sweep, table, self._longest_row, self.choice)
        self.precision = (int(self._longest_row.max()) + 8) * ROUNDOFF  # The relative error of one backup.
        self._previous_values = np.zeros(table.n_states)  # Those of the last `optimality_backup`.

    def optimality_backup(self, values: np.ndarray, out: np.ndarray) -> tuple[Change, float]:
        """Back up `values` into `out` by the best actions, which become the policy. Also returns the rounding."""
        rounding = self.rounding(values)
        self._loosen_action_bounds(values, rounding)
        changes = self.slices.in_parallel(
            backups.optimality_sweep,
            self.table,
            self.policy_rows,
            self._action_bounds,
            values,
            out,
            self.choice,
            rounding,
        )
        return Change.combine(changes), max(rounding, self.rounding(out))

    def policy_backup(self, values: np.ndarray, out: np.ndarray) -> Change:
        """Back up `values` into `out` by the policy of the last `optimality_backup`."""
        changes = self.policy_slices.in_parallel(backups.policy_sweep, self.policy_rows, values, out)
        return Change.combine(changes)

    def expected_values(self, values: np.ndarray) -> np.ndarray:
        """Return the expected value of the next state, for each pair."""
        out = np.empty(len(self.table.reward))
        self.slices.in_parallel(backups.expectation_sweep, self.table, values, out)
        return out

    def q(self, values: np.ndarray) -> np.ndarray:
        """Return each pair's value to the player who takes it."""
        return self.table.reward + self._for_player_to_move(self.discount * self.expected_values(values))

    def regret(self, values: np.ndarray) -> np.ndarray:
        """Return how much less each pair is worth than its state."""
        return self._for_player_to_move(values[owners(self.table)]) - self.q(values)

    def advantages(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative of `regret`, as exactly as the table's numbers allow, and a bound on each error."""
        out, magnitude = np.empty((2, len(self.table.reward)))
        self.slices.in_parallel(backups.advantage_sweep, self.table, self.discount, values, out, magnitude)
        return out, (np.diff(self.table.first_successor) + 8) * ROUNDOFF * magnitude

    def rounding(self, values: np.ndarray) -> float:
        """Bound the rounding error of a backup that neither reads nor gives more than the largest of `values`."""
        largest = max(values.max(), -values.min())
        if not largest < 1e300:
            raise NotConvergedError("The values overflow 64-bit floats. Scale the rewards down.")
        return float(self.precision * largest)

    @functools.cached_property
    def never_terminates(self) -> bool:
        """Whether no pair can terminate. Adding a constant to the values then adds a known one to their backup."""
        return not self.table.ending.any()

    @functools.cached_property
    def policy_rows(self) -> PolicyRows:
        """The rows of `choice` as of the last backup by the best actions."""
        table = self.table
        n_states = table.n_states
        first = offsets(self._longest_row)
        # Probabilities that many pairs share are compact already, and need no copy.
        owns_probabilities = 4 * len(table.probability) > len(table.successor)
        return PolicyRows(
            self.discount,
            owns_probabilities,
            pair=np.full(n_states, -1),
            other_bound=np.full(n_states, np.inf),
            first=first,
            length=np.empty(n_states, np.uint32),
            shared=np.empty(0 if owns_probabilities else n_states, np.uint64),
            reward=np.empty(n_states),
            successor=np.empty(first[-1], np.int32),
            probability=np.empty(first[-1]) if owns_probabilities else table.probability,
        )

    @functools.cached_property
    def policy_slices(self) -> Slices:
        return Slices(self.policy_rows.first)

    @functools.cached_property
    def _action_bounds(self) -> ActionBounds:
        """They start as the action values for state values of zero."""
        return ActionBounds(upper=self.table.reward.copy(), drift=np.zeros(2))

    def _loosen_action_bounds(self, values: np.ndarray, rounding: float) -> None:
        """Add the most that any pair can have gained from the values' change since the last optimality backup."""
        drift = self._action_bounds.drift
        step = np.subtract(values, self._previous_values, out=self._previous_values)
        rises = float(step.max()), -float(step.min())  # For each player.
        margin = 8 * (rounding + self.precision * (max(rises) + max(map(abs, drift.tolist()))))
        for player, rise in enumerate(rises):
            if not self.never_terminates:  # The value of termination stays at 0.
                rise = max(rise, 0)
            drift[player] += self.discount * rise + margin
        self._previous_values[:] = values

    def _for_player_to_move(self, by_pair: np.ndarray) -> np.ndarray:
        return by_pair * signs(self.table)[owners(self.table)] if self.table.player.any() else by_pair
