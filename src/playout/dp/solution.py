"""What `po.solve` returns."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.dp.forward import certain, score_within_limit, walk
from playout.dp.policy_grid import policy_grid
from playout.dp.score import Score
from playout.dp.solvers.bellman import Optimum
from playout.policies.prediction import bounded
from playout.policies.table import TablePolicy
from playout.policies.values import QValues, Values
from playout.problems.objective import Objective
from playout.problems.tables.transitions import Transitions
from playout.results import Result, Summary
from playout.runtime.codec import Listed

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False, eq=False, kw_only=True)
class Solution(Result):
    """An optimal `policy`, and its `value` from the start, which is within `error_bound` of the optimum.

    For totals the bound also holds for each of `values` and `q`. Under `average`, `value` is the gain and `values` the
    bias, zero at the start. In a game, each number is that of the player to move.
    """

    value: float
    error_bound: float
    policy: TablePolicy
    values: Values
    q: QValues
    iterations: int
    seconds: float
    options: Mapping[str, Any]
    objective: Objective
    _table: Transitions
    _best: Optimum

    exported = "value", "error_bound", "value_under_limit", "truncated", "n_states", "iterations", "seconds"

    @property
    def n_states(self) -> int:
        return len(self.values)

    @property
    def value_under_limit(self) -> float:
        """What the policy earns when the time limit cuts its episodes; `value` if there is no limit."""
        return self._limited.mean

    @property
    def truncated(self) -> float:
        """The share of the policy's episodes that the time limit cuts."""
        return self._limited.truncated

    @functools.cached_property
    def _limited(self) -> Score:
        table, objective = self._table, self.objective
        if objective.step_limit == objective.horizon:
            return Score(self.value, self.error_bound)
        return score_within_limit(table, objective, certain(table, self._best.choice))

    def summary(self) -> Summary:
        table, objective, notes = self._table, self.objective, []
        method = "backward induction" if objective.horizon else self.options["method"]
        facts = {
            "objective": str(objective) + ", for the player to move" * bool(table.player.any()),
            "value": bounded(self.value, self.error_bound),
            "size": f"{self.n_states:,} states, {len(table.reward):,} allowed actions in all",
            "method": f"{method}: {self.iterations:,} iteration{'s' * (self.iterations != 1)}, {self.seconds:.2f} s",
        }
        if (
            abs(self.value_under_limit - self.value)
            > max(2 * self.error_bound, 1e-6) + self._limited.error_bound
        ):
            facts["under the limit"] = f"{self.value_under_limit:,.6f}"
            notes.append(
                f"The time limit of {objective.time_limit:,} steps cuts {100 * self.truncated:.3g}% of this policy's "
                f"episodes. For the best total within it, set horizon={objective.time_limit}."
            )
        if self.error_bound > self.options["tolerance"]:
            notes.append("The values are so large that rounding keeps the bound above the tolerance.")
        if self._best.gain is not None and np.ptp(self._best.gain) > 2 * self.error_bound:
            low, high = self._best.gain.min(), self._best.gain.max()
            notes.append(
                f"The gain depends on the state, from {low:.6g} to {high:.6g}; the value is the start's."
            )
        grid = policy_grid(self.policy, self.values, "bias" if objective.average else "value", self.occupancy)
        return Summary(f"Optimal policy for {self.options['problem']}", facts, [grid], notes)

    def occupancy(self) -> np.ndarray:
        """Roughly how often the policy is in each state: at step 0 under a horizon, and late on under `average`."""
        length = 1 if self.objective.horizon else int(np.clip(4_000_000 // self.n_states, 10, 100))
        steps = walk(self._table, self._table.start, certain(self._table, self._best.choice), length)
        fading = 0.7 if self.objective.average and not self._table.ending.any() else 1.0
        return functools.reduce(
            lambda seen, step: fading * seen + step.before, steps, np.zeros(self.n_states)
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each state, and each step under a horizon: the action to take, and the value."""
        frame = self.policy.to_frame()
        listed, states = self.policy.choices >= 0, self.policy.states.inner
        if isinstance(states, Listed) and states.repeats:  # Only the row that a look-up finds.
            listed &= states.index.rows(states.keys) == range(len(states))
        values = self.values.layers[: len(listed)][listed]
        return frame.rename(columns={"value": "state_value"}).assign(value=values)
