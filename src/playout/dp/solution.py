"""What `po.solve` returns."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.dp.forward import deterministic, score_within_limit, state_distributions
from playout.dp.policy_grid import policy_grid
from playout.dp.score import Score
from playout.dp.solvers.bellman import Optimum
from playout.policies.prediction import bounded
from playout.policies.table import TablePolicy
from playout.policies.values import QValues, Values
from playout.problems.objective import Objective
from playout.problems.tables.transitions import Transitions
from playout.results import Result, Summary, plain
from playout.runtime.codec import Listed

if TYPE_CHECKING:
    import pandas as pd

    from playout.dp.grid.accuracy import Accuracy


@dataclass(frozen=True, eq=False)
class Iteration:
    """One iteration of value iteration or policy iteration, as `solve(keep_iterates=True)` keeps it.

    Attributes
    ----------
    number : int
        Its place in `Solution.iterates`, from 0.
    values : Values
        In value iteration, the values after `number` sweeps from zero. In policy iteration, those of `policy`.
    policy : TablePolicy
        In value iteration, a policy that is greedy in `values`. In policy iteration, the one that was evaluated.

    Examples
    --------
    >>> import playout as po
    >>> first = po.solve("gambler", "value-iteration", keep_iterates=True).iterates[1]
    >>> first.values[49], first.values[50]
    (0.0, 0.4)
    """

    number: int
    values: Values
    policy: TablePolicy


@dataclass(repr=False, eq=False, kw_only=True)
class Solution(Result):
    """An optimal policy and its values, as `solve` returns them.

    In a game, each number is that of the player to move. Under `minimize` it is a cost.

    Attributes
    ----------
    value : float
        The optimal value from the start. Under `average` it is the gain, the reward per step.
    error_bound : float
        A bound on the distance from `value` to the optimum, and to what `policy` earns. For totals it also holds
        for each entry of `values` and `q`. On a grid it is about the grid's table: see `grid_error`.
    policy : TablePolicy
        An optimal policy. Under a horizon it depends on the step. On a grid it acts between the points too.
    values : Values
        The value of each state. Under `average` it is the bias, which is zero at the start.
    q : QValues
        The value of each action in each state.
    iterations : int
        The number of sweeps of policy improvement, or of steps of backward induction.
    iterates : list of Iteration or None
        With `keep_iterates`, each iteration's `values` and `policy`.
    seconds : float
        The time taken, enumeration included.
    options : Mapping
        The problem's settings, the method and the tolerance.
    objective : Objective
        What was maximised or minimised.

    Examples
    --------
    >>> import playout as po
    >>> solution = po.solve("gambler")
    >>> solution.policy(50)
    50
    >>> round(solution.values[50], 6)
    0.4
    """

    value: float
    error_bound: float
    policy: TablePolicy
    values: Values
    q: QValues
    iterations: int
    iterates: list[Iteration] | None = None
    seconds: float
    options: Mapping[str, Any]
    objective: Objective
    _table: Transitions
    _optimum: Optimum
    _accuracy: Accuracy | None = None

    exported = "value", "error_bound", "value_under_limit", "truncated", "n_states", "iterations", "seconds"

    @property
    def n_states(self) -> int:
        """The number of states that have a value."""
        return len(self.values)

    @property
    def grid_error(self) -> float | None:
        """An estimate of the distance from `value` to the true optimum, or None without `points` and `nodes`.

        It comes from coarser solutions, which are found when it is first read.
        """
        return None if self._accuracy is None else self._accuracy.grid_error + self.error_bound

    @property
    def outside(self) -> float | None:
        """The share of the policy's steps in the true model that fall beyond the grid, or None without one."""
        return None if self._accuracy is None else self._accuracy.outside

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON values, by attribute name."""
        on_grid = {"grid_error": plain(self.grid_error), "outside": self.outside} if self._accuracy else {}
        return super().to_dict() | on_grid

    @property
    def value_under_limit(self) -> float:
        """What the policy earns when the time limit truncates its episodes, or `value` if there is no limit."""
        return self.objective.convert(self._score_under_limit.mean)

    @property
    def truncated(self) -> float:
        """The fraction of the policy's episodes that the time limit truncates."""
        return self._score_under_limit.truncated

    @functools.cached_property
    def _score_under_limit(self) -> Score:
        table = self._table
        objective = self.objective
        if objective.step_limit == objective.horizon:
            return Score(objective.convert(self.value), self.error_bound)
        return score_within_limit(table, objective, deterministic(table, self._optimum.choice))

    def summary(self) -> Summary:
        """Describe the solution in words, as `print` shows it.

        Returns
        -------
        Summary
            A title, the main facts, a small table of the policy, and any warnings.
        """
        objective = self.objective
        whose = ", for the player to move" if self._table.player.any() else ""
        method = "backward induction" if objective.horizon else self.options["method"]
        unit = "iteration" if self.iterations == 1 else "iterations"
        facts = {
            "objective": f"{objective}{whose}",
            "value": bounded(self.value, self.error_bound),
            "size": f"{self.n_states:,} states, {len(self._table.reward):,} allowed actions in all",
            "method": f"{method}: {self.iterations:,} {unit}, {self.seconds:.2f} s",
        }
        notes = []
        if self._accuracy:
            facts["value"] += ", for the grid's table"
            notes += self._accuracy.notes
            facts["grid"] = self._accuracy.description
            facts["grid error"] = f"about {self.grid_error:.2g}, from the true optimum"
            facts["outside"] = f"{100 * self._accuracy.outside:.2g}% of the policy's steps"
        noise = max(2 * self.error_bound, 1e-6) + self._score_under_limit.error_bound
        if abs(self.value_under_limit - self.value) > noise:
            facts["under the limit"] = f"{self.value_under_limit:,.6f}"
            notes.append(
                f"The time limit of {objective.time_limit:,} steps cuts {100 * self.truncated:.3g}% of this policy's "
                f"episodes. For the best total within it, set horizon={objective.time_limit}."
            )
        if self.error_bound > self.options["tolerance"]:
            notes.append("The values are so large that rounding keeps the bound above the tolerance.")
        if self._optimum.gain is not None and np.ptp(self._optimum.gain) > 2 * self.error_bound:
            gain = objective.convert(self._optimum.gain)
            low, high = gain.min(), gain.max()
            notes.append(
                f"The gain depends on the state, from {low:.6g} to {high:.6g}; the value is the start's."
            )
        grid = policy_grid(self.policy, self.values, "bias" if objective.average else "value", self.occupancy)
        return Summary(f"Optimal policy for {self.options['problem']}", facts, [grid], notes)

    def occupancy(self) -> np.ndarray:
        """Estimate how often the policy is in each state, from its first 10 to 100 steps.

        Under a horizon only step 0 counts. Under `average`, if episodes never end, the later steps count most.

        Returns
        -------
        ndarray of shape (n_states,)
            A weight for each state, in the order of `values`. Only the ratios mean anything.

        Examples
        --------
        >>> import playout as po
        >>> solution = po.solve("gambler")
        >>> solution.occupancy().shape == (solution.n_states,)
        True
        """
        table = self._table
        length = 1 if self.objective.horizon else int(np.clip(4_000_000 // self.n_states, 10, 100))
        decay = 0.7 if self.objective.average and not table.ending.any() else 1.0
        visits = np.zeros(self.n_states)
        for step in state_distributions(
            table, table.start, deterministic(table, self._optimum.choice), length
        ):
            visits = (
                decay * visits + step.before[: self.n_states]
            )  # An unrolled table begins with the same rows.
        return visits

    def to_frame(self) -> pd.DataFrame:
        """List the policy and the values as a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each state, and under a horizon for each step, with the state's fields, `action` and `value`.

        Examples
        --------
        >>> import playout as po
        >>> list(po.solve("gambler").to_frame().columns[-2:])
        ['action', 'value']
        """
        frame = self.policy.to_frame()
        listed = self.policy.choices >= 0
        states = self.policy.states.inner
        if isinstance(states, Listed) and states.repeats:  # Only the row that a look-up finds.
            listed &= states.index.rows(states.keys) == range(len(states))
        values = self.values.layers[: len(listed)][listed]
        return frame.rename(columns={"value": "state_value"}).assign(value=values)
