"""What `po.tune` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.experiments.tuning.arena import Tried
from playout.experiments.tuning.space import Space, element_names
from playout.loading import as_policy
from playout.problems.load import prepare
from playout.results import Grid, Result, Summary
from playout.stats.estimate import Estimate

if TYPE_CHECKING:
    import pandas as pd

    from playout.policies.policy import Policy


@dataclass(repr=False, eq=False)
class Tuning(Result):
    """A tuned rule, as `po.tune` returns it.

    Attributes
    ----------
    parameters : dict
        The best values found, by name.
    policy : Policy
        The rule with those values.
    score : Estimate
        What it earns, or costs, on random numbers that the search never saw. It has the model's `metrics` too.
    history : pandas.DataFrame
        A row for each scoring of a setting: its `round`, the steps `spent` by then, its `mean` over so many `steps`,
        and a column for each number. A setting that failed has no mean.
    at_edge : list of str
        The numbers that lie at an end of their range.
    steps : int
        How many steps the search simulated.
    seconds : float
        How long the call took.
    notes : list of str
        What to keep in mind when reading the figures.
    options : dict
        What is needed to repeat the call.

    Examples
    --------
    >>> import playout as po
    >>> def stick(hand, on):
    ...     return 0 if hand.total >= on else 1
    >>> tuning = po.tune("blackjack", stick, {"on": (18, 21)}, seed=0)
    >>> tuning.parameters, tuning.at_edge
    ({'on': 18}, ['on'])
    """

    parameters: dict[str, Any]
    score: Estimate
    at_edge: list[str]
    steps: int
    seconds: float
    title: str
    notes: Sequence[str]
    options: Mapping[str, Any]
    _rule: Any = field(kw_only=True)
    _problem: Any = field(kw_only=True)
    _space: Space = field(kw_only=True)
    _tried: Sequence[Tried] = field(kw_only=True)

    exported = "parameters", "score", "at_edge", "steps", "seconds", "notes"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "policy"}

    @property
    def seed(self) -> int:
        """The seed that repeats the search."""
        return self.options["seed"]

    @cached_property
    def policy(self) -> Policy:
        """The rule with the best values."""
        return as_policy(self._rule, prepare(self._problem))

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each scoring of a setting."""
        import pandas as pd

        sign = -1.0 if self.options.get("minimize") else 1.0
        frame = pd.DataFrame(self._tried).drop(columns="setting")
        frame["mean"] = sign * frame["mean"].replace(-np.inf, np.nan)
        numbers = pd.DataFrame([elements(self._space.parameters(each.setting)) for each in self._tried])
        numbers = numbers.rename(columns={name: f"{name} (parameter)" for name in frame})
        return pd.concat([frame, numbers], axis="columns")

    def to_frame(self) -> pd.DataFrame:
        """The `history`."""
        return self.history.copy()

    def summary(self) -> Summary:
        score = self.score.summary()
        settings = len({each.setting for each in self._tried})
        facts = {
            "cost" if self.options.get("minimize") else "score": self.score.brief(),
            **{name: fact for name, fact in score.facts.items() if name in ("games", "truncated")},
            "tried": f"{settings:,} settings, in {self.steps:,} steps and {self.seconds:.1f} s",
            "seed": str(self.seed),
        }
        rows = [[name, _text(value)] for name, value in elements(self.parameters).items()]
        grids = [Grid("", ["parameter", "best"], rows), *score.grids]
        return Summary(self.title, facts, grids, [*self.notes, *score.notes])


def elements(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters, with each array as its separate numbers."""
    found: dict[str, Any] = {}
    for name, value in parameters.items():
        if isinstance(value, np.ndarray):
            found.update(zip(element_names(name, value.shape), value.ravel().tolist()))
        else:
            found[name] = value
    return found


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else getattr(value, "__name__", None) or str(value)
