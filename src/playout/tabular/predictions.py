"""A finished predictor's estimates, as a `Prediction`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.policies.prediction import Prediction
from playout.tabular.answers import Answers
from playout.tabular.monte_carlo import Episode, standard_errors

if TYPE_CHECKING:
    from playout.tabular.learners import TabularLearner

_FEW_RETURNS = 30


def prediction_of(learner: TabularLearner, options: dict[str, Any], frozen: bool = False) -> Prediction:
    """With `frozen`, it stays as it is while the learner goes on."""
    method, walk, clock = learner.method, learner.walk, learner.clock
    answers = Answers(learner.task, walk.index, learner.table, frozen)
    states, notes = answers.states, []
    known = states["visits"] > 0
    starts = states["starts"] * known
    value = float(starts @ states["value"] / starts.sum()) if starts.any() else np.nan
    shift = value if learner.average else 0.0  # The bias is zero at the start.
    error = errors = None
    if isinstance(learner.memory, Episode) and method.visits == "first" and method.step_size is None:
        whole = learner.memory.whole
        value, error = (
            float(whole["value"][0]) if whole["visits"][0] else np.nan,
            float(standard_errors(whole)[0]),
        )
        errors = answers.values(lambda: standard_errors(states), "error")
        if learner.given and whole["m0"][0] * _FEW_RETURNS > 1:
            notes.append(
                f"The value rests on about {1 / whole['m0'][0]:.0f} episodes' weight, too few to trust its error."
            )
    else:
        notes.append("These estimates have no standard errors; po.MonteCarlo() with no options gives them.")
    if (
        walk.cuts
        and isinstance(learner.memory, Episode)
        and (learner.discount == 1 or learner.task.is_python)
    ):
        notes.append(
            f"{walk.cuts / clock.episodes:.1%} of the episodes were cut, and their returns completed with the "
            "estimates of the time. The errors leave out that bias."
        )
    if not known.all():
        notes.append("A state without an estimate is unknown, and shows as nan.")
    return Prediction(
        value=learner.table.gain if learner.average else value,
        standard_error=error,
        values=answers.values(lambda: np.where(known, states["value"] - shift, np.nan), "value"),
        q=answers.q(tried_only=True, shift=shift),
        visits=answers.values(lambda: states["visits"].astype(np.int64), "visits", missing=0),
        errors=errors,
        options=options,
        facts={
            "objective": str(learner.task.objective),
            "method": method.name,
            "experience": f"{clock.steps:,} steps, {clock.episodes:,} episodes",
            "seed": str(learner.seed),
        },
        notes=notes,
    )
