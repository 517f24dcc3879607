"""A learned table in the problem's own states and actions."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import TooLargeError
from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.values import QValues, Values, Visits
from playout.runtime.codec import Listed
from playout.tabular.epsilon_greedy import EpsilonGreedyPolicy
from playout.tabular.q_table import FORBIDDEN
from playout.tabular.ties import leave_cycles
from playout.training.schedules import ramp_at
from playout.util.memory import available_bytes

if TYPE_CHECKING:
    from playout.policies.policy import Policy
    from playout.problems.task import Task
    from playout.runtime.index import StateIndex
    from playout.tabular.q_table import QTable


class Rows:
    """The states of an index as they stand, or a `frozen` copy. Under a horizon they make a layer for each step."""

    def __init__(self, task: Task, index: StateIndex, frozen: bool = False) -> None:
        self.task = task
        self.horizon = task.objective.horizon
        self.index = None if frozen and not index.dense else index
        self.keys = index.keys[: index.size].copy() if frozen else index.keys[: index.size]

    @cached_property
    def _places(self) -> tuple[Listed, Any, Any]:
        """The distinct states; and under a horizon, each row's step and its place among those."""
        keys = self.keys
        if not self.horizon:
            return Listed(self.task.codec, keys, self.index), None, None
        distinct, places = np.unique(keys[:, :-1], axis=0, return_inverse=True)
        steps = keys[:, -1]
        earliest = np.full(len(distinct), self.horizon)
        np.minimum.at(earliest, places.ravel(), steps)
        order = earliest.argsort(kind="stable")  # So that those with a value at step 0 come first.
        return Listed(self.task.codec, distinct[order]), steps, order.argsort()[places.ravel()]

    @cached_property
    def _sorted(self) -> tuple[Listed, Any]:
        """The states in an order that does not depend on the order of meeting them, and their places in `_places`."""
        if self.horizon or self.task.n_states:
            return self._places[0], slice(None)
        order = np.lexsort(self.keys.T[::-1])
        return Listed(self.task.codec, self.keys[order]), order

    def _layers(self, make: Callable[[], np.ndarray], missing: float) -> Layers:
        """The numbers that `make` gives for each row, by step and then by state in `_sorted`."""
        listed, steps, places = self._places
        _, order = self._sorted

        def layer(step: int) -> np.ndarray:
            by_row = make()
            if not self.horizon:
                return by_row[order]
            numbers = np.full((len(listed), *by_row.shape[1:]), missing, by_row.dtype)
            numbers[places[steps == step]] = by_row[steps == step]
            return numbers

        return Layers(self.horizon or 1, layer)

    def _by_step(self, by_row: np.ndarray, missing: float) -> np.ndarray:
        listed, steps, places = self._places
        if not self.horizon:
            return by_row[None]
        if 3 * self.horizon * len(listed) * by_row.itemsize > available_bytes():
            raise TooLargeError(
                f"A policy for {len(listed):,} states at each of {self.horizon:,} steps does not fit in memory. "
                "Use a discount in place of the horizon."
            )
        numbers = np.full((self.horizon, len(listed)), missing, by_row.dtype)
        numbers[steps, places] = by_row
        return numbers

    def _policy(self, choices: np.ndarray) -> TablePolicy:
        layers = self._by_step(choices.astype(np.int32), UNKNOWN)
        return TablePolicy(self._places[0], self.task.actions, choices=layers, guesses=True, task=self.task)


class Answers(Rows):
    """A table's rows as they stand, or a `frozen` copy of them."""

    def __init__(self, task: Task, index: StateIndex, table: QTable, frozen: bool = False) -> None:
        super().__init__(task, index, frozen)
        self.epsilon = table.epsilon
        rows = (array[: index.size] for array in (table.states, table.q))
        self.states, self.entries = (array.copy() if frozen else array for array in rows)
        self.tolls = table.ties.tolls[: index.size].copy() if table.ties.found else 0.0
        self.successors = table.ties.successors[: index.size].copy() if table.ties.found else None

    def values(self, make: Callable[[], np.ndarray], name: str, missing: float = np.nan) -> Values:
        return Values(self._sorted[0], self._layers(make, missing), name, missing)

    def visits(self) -> Visits:
        layers = self._layers(lambda: self.entries["visits"].astype(np.int64), 0)
        return Visits(self._sorted[0], self.task.actions, layers, "visits", missing=0)

    def _q(self, tried_only: bool, shift: float = 0.0) -> np.ndarray:
        value = self.entries["value"]
        is_unmet = self.states["n_allowed"] == 0
        is_untried = (self.entries["visits"] == 0) & (value != FORBIDDEN)
        unknown = is_unmet[:, None] | (tried_only & is_untried)
        return np.where(unknown, np.nan, value - shift)

    def q(self, tried_only: bool, shift: float = 0.0) -> QValues:
        """With `tried_only`, an action that was never updated is unknown rather than at its initial value."""
        layers = self._layers(lambda: self._q(tried_only, shift) + self.tolls, np.nan)
        return QValues(self._sorted[0], self.task.actions, layers, missing=np.nan).signed(
            self.task.objective.sign
        )

    def greedy(self, tried_only: bool) -> TablePolicy:
        """The best action by `q`, net of any tolls. Among equals it is the one that the learner had settled on."""
        q = self._q(tried_only)
        held = self.states["greedy"].astype(np.int64)
        q[np.isnan(q)] = FORBIDDEN
        top = q.max(axis=1)
        choices = np.where(q[np.arange(len(q)), held] == top, held, q.argmax(axis=1))
        if self.successors is not None:
            choices = leave_cycles(choices, q, self.successors)
        return self._policy(np.where(top == FORBIDDEN, UNKNOWN, choices))

    def epsilon_greedy(self, progress: float) -> Policy:
        """The epsilon-greedy policy at this point of the run."""
        rate = self.epsilon
        states = self.states
        decay = rate.delay / (rate.delay + np.maximum(states["visits"], 1) - 1)
        epsilon = ramp_at(rate.ramp, progress) * decay**rate.power
        met = states["n_allowed"] > 0
        if self.horizon and self.horizon > 1:
            greedy = self._policy(np.where(met, states["greedy"].astype(np.int64), UNKNOWN))
            return EpsilonGreedyPolicy(greedy, self._places[0], self._by_step(epsilon, 1.0), self.task)
        per_action = met * epsilon / np.maximum(states["n_allowed"], 1)
        by_row = (self.entries["value"] != FORBIDDEN) * per_action[:, None]
        by_row[np.arange(len(by_row)), states["greedy"]] += met * (1 - epsilon)
        probabilities = self._layers(lambda: by_row, 0.0)[0]
        return TablePolicy(
            self._sorted[0],
            self.task.actions,
            action_probabilities=probabilities,
            guesses=True,
            task=self.task,
        )


class Layers:
    """A sequence of arrays that are made when asked for."""

    def __init__(self, count: int, make: Callable[[int], np.ndarray]) -> None:
        self.count = count
        self.make = make

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, step: int) -> np.ndarray:
        return self.make(step)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, ([self.make(step) for step in range(self.count)],)
