"""What a policy is worth, state by state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from playout.policies.values import QValues, Values, side_by_side
from playout.results import Result, Summary

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False, eq=False, kw_only=True)
class Prediction(Result):
    """What `predict` returns: a policy's value from the start, and in each state.

    Attributes
    ----------
    value : float
        The expected return from the start, or the reward per step under `average`.
    values : Values
        The state-value function, as `values[state]`.
    q : QValues or None
        The action-value function, as `q[state, action]`, if the method gives one.
    error_bound : float or None
        For an exact prediction, a bound on the error of `value`.
    standard_error : float or None
        For a sampled prediction, the standard error of `value`, if the method gives one.
    visits : Values or None
        For a sampled prediction, how often each state was visited.
    errors : Values or None
        The standard errors of `values`, if the method gives them.
    history : dict
        The prediction as it stood after each number of episodes in `predict`'s `after`.
    updates : pandas.DataFrame or None
        The first updates of `values`, if `predict` was given `keep_updates`.
    options : dict
        The problem, its objective and the method's settings.

    Examples
    --------
    >>> import playout as po
    >>> prediction = po.predict("random-walk", "random")
    >>> round(prediction.value, 4), round(prediction.values[1], 4)
    (0.5, 0.1667)
    """

    value: float
    values: Values
    options: Mapping[str, Any]
    q: QValues | None = None
    error_bound: float | None = None
    standard_error: float | None = None
    visits: Values | None = None
    errors: Values | None = None
    facts: Mapping[str, str] = field(default_factory=dict)
    """More lines to print, such as the objective and the method."""
    notes: Sequence[str] = ()
    history: Mapping[int, Prediction] = field(default_factory=dict)
    """The prediction as it stood after each number of episodes in `po.predict`'s `after`."""
    updates: pd.DataFrame | None = None

    exported = "value", "error_bound", "standard_error"

    def summary(self) -> Summary:
        if self.error_bound is not None:
            value = bounded(self.value, self.error_bound)
        elif self.standard_error is not None:
            value = f"{self.value:.6g}, with a standard error of {self.standard_error:.2g}"
        else:
            value = f"{self.value:.6g}"
        facts = {"value": value, **self.facts, "states": f"{len(self.values):,}"}
        return Summary(
            f"A policy's value in {self.options['problem']}", facts, [self.values.grid()], self.notes
        )

    def to_frame(self) -> pd.DataFrame:
        """List each state and its value.

        Returns
        -------
        pandas.DataFrame
            The state's fields and its value, with its visits and standard error if there are any.

        Examples
        --------
        >>> import playout as po
        >>> list(po.predict("random-walk", "random").to_frame().columns)
        ['state', 'value']
        """
        import pandas as pd

        columns = {"value": self.values, "visits": self.visits, "error": self.errors}
        known = {name: column.array for name, column in columns.items() if column is not None}
        return pd.DataFrame(side_by_side(self.values.listed.frame(), known))


def bounded(value: float, error_bound: float) -> str:
    """An exact answer in words. The bound is rounded up, so that the printed one holds too."""
    shown = f"{value + 0.0:,.6f}" if abs(value) >= 1e-3 or not value else f"{value:.6e}"
    return f"{shown}, to within {1.05 * error_bound:.1e}" if error_bound else shown
