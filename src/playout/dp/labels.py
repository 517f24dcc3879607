"""From a table's optimum to the answer that a user sees, in the problem's own labels."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from playout.dp.enumeration.table import EnumeratedTable
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.dp.terminal_values import terminal_values
from playout.dp.unrolling import Unrolled
from playout.errors import ModelError
from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.values import QValues, Values
from playout.problems.tables.transitions import owners, signs
from playout.problems.task import Task
from playout.runtime.codec import Listed


def labelled_policy(task: Task, enumerated: EnumeratedTable, optimum: Optimum) -> TablePolicy:
    """Return the optimum's policy, over the problem's own states and actions."""
    choices = enumerated.transitions.action[optimum.choice]
    if isinstance(task, Unrolled):
        steps = _Steps(task, enumerated)
        if choices.ndim == 2:  # Under a time limit there is a layer for each step, and a row's own counts.
            in_time = np.flatnonzero(steps.step < len(choices))
            layers, choices = choices, np.full_like(choices[0], UNKNOWN)
            choices[in_time] = layers[steps.step[in_time], in_time]
        choices = steps.spread(choices, UNKNOWN)
        return TablePolicy(steps.states, task.actions, choices=choices, task=task.original)
    if enumerated.levels and choices.ndim == 1:
        choices[enumerated.levels[-2] :] = UNKNOWN  # At the horizon.
    elif enumerated.depth is not None:
        choices[enumerated.depth > np.arange(len(choices))[:, None]] = UNKNOWN
    return TablePolicy(enumerated.states, task.actions, choices=choices, task=task)


def labelled_values(task: Task, enumerated: EnumeratedTable, optimum: Optimum) -> tuple[Values, QValues]:
    """Return the state values and the action values, both for the player to move, and in costs under `minimize`."""
    layers = np.atleast_2d(optimum.values)
    if enumerated.depth is not None and len(layers) > 1:
        layers = np.where(enumerated.depth <= np.arange(len(layers))[:, None], layers, np.nan)
    q = _ActionValues(enumerated, len(task.actions), task.objective.discount, layers, optimum.gain)
    if enumerated.transitions.player.any():
        layers = layers * signs(enumerated.transitions) + 0.0
    if isinstance(task, Unrolled):
        steps = _Steps(task, enumerated)
        layers = np.vstack([steps.spread(layers[0], np.nan), _final_layer(task.original, enumerated, steps)])
        values, action_values = (
            Values(steps.states, layers),
            QValues(steps.states, task.actions, _ByStep(steps, q)),
        )
    else:
        values, action_values = Values(enumerated.states, layers), QValues(enumerated.states, task.actions, q)
    return values.signed(task.objective.sign), action_values.signed(task.objective.sign)


@dataclass
class _ActionValues:
    """Each step's `(S, A)` array, made when it is asked for."""

    enumerated: EnumeratedTable
    n_actions: int
    discount: float
    values: np.ndarray
    gain: np.ndarray | None

    def __len__(self) -> int:
        return max(len(self.values) - 1, 1)

    def __getitem__(self, step: int) -> np.ndarray:
        table = self.enumerated.transitions
        owner = owners(table)
        next_values = self.values[min(step + 1, len(self.values) - 1)]
        by_pair = Bellman(table, self.discount).q(next_values)
        # A missing pair is not allowed or, if a policy was followed, may just never be taken.
        q = np.full((table.n_states, self.n_actions), -np.inf if self.enumerated.weight is None else np.nan)
        q[owner, table.action] = by_pair if self.gain is None else by_pair - (self.gain * signs(table))[owner]
        q[np.isnan(self.values[step])] = np.nan
        if self.enumerated.levels and len(self.values) == 1:
            q[self.enumerated.levels[-2] :] = np.nan  # At the horizon.
        return q


class _Steps:
    """Where each row of an unrolled table belongs: at which `step`, and in which `row` of the original's `states`."""

    def __init__(self, task: Unrolled, enumerated: EnumeratedTable) -> None:
        keys = enumerated.states.keys
        index, self.row = task.distinct_states(keys)
        self.states = Listed(task.original.codec, index.keys[: index.size], index)
        self.step = keys[:, -1]
        self.horizon = task.horizon

    def spread(self, by_row: np.ndarray, missing: float) -> np.ndarray:
        """Arrange a number for each of the table's rows by step and state."""
        by_step = np.full((self.horizon, len(self.states)), missing, by_row.dtype)
        by_step[self.step, self.row] = by_row
        return by_step


def _final_layer(task: Task, enumerated: EnumeratedTable, steps: _Steps) -> np.ndarray:
    """What each state is worth at the horizon, to the player to move."""
    sign = np.empty(len(steps.states))
    sign[steps.row] = signs(enumerated.transitions)
    with suppress(ModelError):  # Those of the states that are met there have been asked already.
        final = terminal_values(task, steps.states.keys)
        return np.zeros_like(sign) if final is None else sign * final + 0.0
    return np.full_like(sign, np.nan)


@dataclass
class _ByStep:
    """An unrolled table's action values, as an `(S, A)` array for each step."""

    steps: _Steps
    unrolled: _ActionValues

    def __len__(self) -> int:
        return self.steps.horizon

    @cached_property
    def _by_row(self) -> np.ndarray:
        return self.unrolled[0]

    def __getitem__(self, step: int) -> np.ndarray:
        rows = self.steps.step == range(len(self))[step]
        q = np.full((len(self.steps.states), self.unrolled.n_actions), np.nan)
        q[self.steps.row[rows]] = self._by_row[rows]
        return q
