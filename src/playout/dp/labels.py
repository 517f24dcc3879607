"""From a table's optimum to the answer that a user sees, in the problem's own labels."""

from dataclasses import dataclass

import numpy as np

from playout.dp.enumeration.table import EnumeratedTable
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.values import QValues, Values
from playout.problems.tables.transitions import owners, signs
from playout.problems.task import Task


def labelled_policy(task: Task, enumerated: EnumeratedTable, optimum: Optimum) -> TablePolicy:
    """Return the optimum's policy, over the problem's own states and actions."""
    choices = enumerated.transitions.action[optimum.choice]
    if enumerated.depth is not None:
        choices[enumerated.depth > np.arange(len(choices))[:, None]] = UNKNOWN
    return TablePolicy(enumerated.states, task.actions, choices=choices, task=task)


def labelled_values(task: Task, enumerated: EnumeratedTable, optimum: Optimum) -> tuple[Values, QValues]:
    """Return the state values and the action values, both for the player to move."""
    layers = np.atleast_2d(optimum.values)
    if enumerated.depth is not None:
        layers = np.where(enumerated.depth <= np.arange(len(layers))[:, None], layers, np.nan)
    q = _ActionValues(enumerated, len(task.actions), task.objective.discount, layers, optimum.gain)
    if enumerated.transitions.player.any():
        layers = layers * signs(enumerated.transitions) + 0.0
    return Values(enumerated.states, layers), QValues(enumerated.states, task.actions, q)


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
        return q
