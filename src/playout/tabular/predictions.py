"""A predictor's estimates, as a `Prediction`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.policies.prediction import Prediction
from playout.tabular.answers import Answers
from playout.tabular.monte_carlo import Episode, standard_errors

if TYPE_CHECKING:
    from playout.tabular.learner import TabularLearner

_FEW_EPISODES = 30
_UNSETTLED = 0.05  # A change over the run's second half, as a share of the values' scale.


def prediction_of(learner: TabularLearner, options: dict[str, Any], frozen: bool = False) -> Prediction:
    """With `frozen`, it stays as it is while the learner goes on."""
    method, clock = learner.method, learner.clock
    answers = Answers(learner.task, learner.walk.index, learner.table, frozen)
    states, value, error, errors = answers.states, learner.value(), None, None
    shift = learner.start_value() if learner.average else 0.0  # The bias is zero at the start.
    if isinstance(learner.memory, Episode) and method.visits == "first" and method.step_size is None:
        whole = learner.memory.whole
        value, error = (
            float(whole["value"][0]) if whole["visits"][0] else np.nan,
            float(standard_errors(whole)[0]),
        )
        if learner.given and learner.memory.effective_episodes() < _FEW_EPISODES:
            error = np.inf  # The heavy weights that would show the true spread have not been seen.
        errors = answers.values(lambda: standard_errors(states), "error")
    return Prediction(
        value=value,
        standard_error=error,
        values=answers.values(
            lambda: np.where(states["visits"] > 0, states["value"] - shift, np.nan), "value"
        ),
        q=answers.q(tried_only=True, shift=shift),
        visits=answers.values(lambda: states["visits"].astype(np.int64), "visits", missing=0),
        errors=errors,
        options=options,
        facts={
            **({} if learner.halfway is None else {"value halfway": f"{learner.halfway:.6g}"}),
            "objective": str(learner.task.objective),
            "method": method.name,
            **learner.chosen(),
            "experience": f"{clock.steps:,} steps, {clock.episodes:,} episodes",
            "seed": str(learner.seed),
        },
        notes=list(_cautions(learner, states, errors is not None)),
    )


def _cautions(learner: TabularLearner, states: np.ndarray, has_errors: bool) -> Iterator[str]:
    if learner.halfway is not None:
        value, spread = learner.value(), np.ptp(states["value"][states["visits"] > 0])
        if abs(value - learner.halfway) > _UNSETTLED * max(abs(value), spread):
            yield "The value was still moving, so do not trust it. Use more steps, a larger n, or po.MonteCarlo()."
    if isinstance(learner.memory, Episode):
        if learner.given and (count := learner.memory.effective_episodes()) < _FEW_EPISODES:
            yield f"The weights rest on about {count:.0f} episodes, too few to bound the value's error."
        if learner.walk.truncations:
            yield (
                f"{learner.walk.truncations / learner.clock.episodes:.1%} of the episodes were cut by the environment, "
                "and their returns completed with the estimates of the time. The errors leave out that bias."
            )
    if not has_errors:
        yield "These estimates have no standard errors. First-visit Monte Carlo with sample averages gives them."
    if not states["visits"].all():
        yield "A state without an estimate is unknown, and shows as nan."
