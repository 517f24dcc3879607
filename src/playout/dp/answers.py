"""From a table's optimum to the answer that a user sees, in the problem's own labels."""

from dataclasses import dataclass

import numpy as np

from playout.dp.bellman import ROUNDOFF, Bellman, Optimum
from playout.dp.errors import WAY_OUT
from playout.dp.forward import Score
from playout.dp.tabulate import TOLERANCE, Exact
from playout.errors import NotConvergedError, UnboundedError
from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.values import QValues, Values
from playout.problems.tables.transitions import owners, signs
from playout.problems.task import Task

LAST_DIGITS = 1e-9  # The share of the largest value that rounding may claim.


def from_start(start: np.ndarray, best: Optimum, tolerance: float, sign: np.ndarray | float = 1.0) -> Score:
    """The value of the start, times `sign`, once it is known to be finite and accurate enough."""
    first = np.flatnonzero(start)
    values = (sign * (np.atleast_2d(best.values)[0] if best.gain is None else best.gain))[first]
    if np.isinf(values).any():
        raise UnboundedError(
            f"The total reward is unbounded: an episode may never end, and keep losing. {WAY_OUT}"
        )
    terms = start[first] * values
    bound = best.error_bound + (len(first) > 1) * 64 * ROUNDOFF * float(np.abs(terms).sum())
    # Floats cannot hold six decimals of a huge value; nine digits then do, unless more were asked for.
    if bound > tolerance and (tolerance < TOLERANCE or bound > LAST_DIGITS * _largest(best)):
        raise NotConvergedError(
            f"Rounding keeps the error bound at {bound:.1e}, above the tolerance of {tolerance:g}. "
            f"Pass tolerance={2 * bound:.0e}, or discount more."
        )
    return Score(float(terms.sum()) + 0.0, float(bound))


def _largest(best: Optimum) -> float:
    values = best.values if best.gain is None else best.gain
    return float(np.abs(values[np.isfinite(values)]).max())


def chosen(task: Task, found: Exact, best: Optimum) -> TablePolicy:
    """The optimum's policy."""
    choices = found.transitions.action[best.choice]
    if found.depth is not None:
        choices[found.depth > np.arange(len(choices))[:, None]] = UNKNOWN
    return TablePolicy(found.states, task.actions, choices=choices, task=task)


def labelled(task: Task, found: Exact, best: Optimum) -> tuple[Values, QValues]:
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

    found: Exact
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
