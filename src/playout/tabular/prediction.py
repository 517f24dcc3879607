"""What the learners of a given policy's values share: their estimates as a `Prediction`."""

from __future__ import annotations

from typing import Any

import numpy as np

from playout.policies.prediction import Prediction
from playout.tabular.answers import Answers
from playout.tabular.learner import TabularLearner

STARTS = [("starts", "f8")]
"""The field in which a predictor counts the episodes that began in each state."""


class Predictor(TabularLearner):
    """A learner of the values of its `target_policy`."""

    def start_value(self) -> float:
        """The mean estimate over the first states."""
        states = self.table.states[: self.loop.index.size]
        starts = states["starts"] * (states["visits"] > 0)
        return float(starts @ states["value"] / starts.sum()) if starts.any() else np.nan

    def value(self) -> float:
        """The estimate of the problem's objective."""
        return self.table.average_reward if self.average else self.start_value()

    def standard_error(self) -> float | None:
        """That of `value`, or None if the method gives none."""
        return None

    def standard_errors(self, states: np.ndarray) -> np.ndarray:
        """Those of these states' values, for a method that gives a `standard_error`."""
        raise NotImplementedError

    def findings(self) -> dict[str, str]:
        """The method's own lines for the summary."""
        return {}

    def cautions(self, states: np.ndarray) -> list[str]:
        """The method's own reasons not to trust the estimates of these states."""
        return []

    def prediction(self, options: dict[str, Any], frozen: bool = False) -> Prediction:
        """The estimates so far. With `frozen`, they stay as they are while the learner goes on."""
        answers = Answers(self.task, self.loop.index, self.table, frozen)
        states = answers.states
        shift = self.start_value() if self.average else 0.0  # Relative values are 0 at the start.
        error = self.standard_error()
        errors = None
        notes = self.cautions(states)
        if error is None:
            notes.append(
                "These estimates have no standard errors. First-visit Monte Carlo with sample averages gives them."
            )
        else:
            errors = answers.values(lambda: self.standard_errors(states), "error")
        if not states["visits"].all():
            notes.append("A state without an estimate is unknown, and shows as nan.")
        return Prediction(
            value=self.task.objective.convert(self.value()),
            standard_error=error,
            values=answers.values(
                lambda: np.where(states["visits"] > 0, states["value"] - shift, np.nan), "value"
            ).signed(self.task.objective.sign),
            q=answers.q(tried_only=True, shift=shift),
            visits=answers.values(lambda: states["visits"].astype(np.int64), "visits", missing=0),
            errors=errors,
            options=options,
            facts={
                **self.findings(),
                "objective": str(self.task.objective),
                "method": self.method.name,
                "experience": f"{self.clock.steps:,} steps, {self.clock.episodes:,} episodes",
                "seed": str(self.seed),
            },
            notes=notes,
        )
