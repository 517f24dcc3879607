"""From a table's optimum to the answer that a user sees, in the problem's own labels."""

from dataclasses import dataclass

import numpy as np

from playout.dp.enumeration.table import EnumeratedTable
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.values import QValues, Values
from playout.problems.tables.transitions import owners, signs
from playout.problems.task import Task


def chosen(task: Task, found: EnumeratedTable, best: Optimum) -> TablePolicy:
    """The optimum's policy."""
    choices = found.transitions.action[best.choice]
    if found.depth is not None:
        choices[found.depth > np.arange(len(choices))[:, None]] = UNKNOWN
    return TablePolicy(found.states, task.actions, choices=choices, task=task)


def labelled(task: Task, found: EnumeratedTable, best: Optimum) -> tuple[Values, QValues]:
    """Values and action values, both of the player to move."""
    layers = np.atleast_2d(best.values)
    if found.depth is not None:
        layers = np.where(found.depth <= np.arange(len(layers))[:, None], layers, np.nan)
    q = _ActionValues(found, len(task.actions), task.objective.discount, layers, best.gain)
    if found.transitions.player.any():
        layers = layers * signs(found.transitions) + 0.0
    return Values(found.states, layers), QValues(found.states, task.actions, q)


@dataclass
class _ActionValues:
    """Each step's `(S, A)` array, made when it is asked for."""

    found: EnumeratedTable
    n_actions: int
    discount: float
    values: np.ndarray
    gain: np.ndarray | None

    def __len__(self) -> int:
        return max(len(self.values) - 1, 1)

    def __getitem__(self, step: int) -> np.ndarray:
        table, owner = self.found.transitions, owners(self.found.transitions)
        by_pair = Bellman(table, self.discount).q(self.values[min(step + 1, len(self.values) - 1)])
        q = np.full((table.n_states, self.n_actions), -np.inf if self.found.weight is None else np.nan)
        q[owner, table.action] = by_pair if self.gain is None else by_pair - (self.gain * signs(table))[owner]
        q[np.isnan(self.values[step])] = np.nan
        return q
