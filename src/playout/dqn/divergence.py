"""Stopping a run whose values have left all bounds, with the likely cause."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.errors import DivergedError
from playout.training.schedules import ramp_at

if TYPE_CHECKING:
    from playout.dqn.learner import DQNLearner

_MARGIN = 100  # Values overshoot for a while and recover, but not by this factor.
_LONGEST = 100_000  # Steps, in an undiscounted episode with no horizon.


def value_bound(learner: DQNLearner) -> float:
    """The largest plausible q-value, in the network's units, with a wide margin."""
    trainer, peak = learner.trainer, learner.replay.peak
    steps = min(1 / max(1 - trainer.discount, 1 / _LONGEST), learner.task.objective.horizon or _LONGEST)
    return _MARGIN * max(peak / trainer.unit, 1.0) * max(steps, 10)


def check_values(learner: DQNLearner) -> None:
    """Raise if the run has diverged. A larger reward than any before only raises the bound."""
    explorer, magnitude = learner.explorer, learner.trainer.magnitude
    if not magnitude <= explorer.bound:
        explorer.bound = max(explorer.bound, value_bound(learner))
    finite = np.isfinite(magnitude) and all(np.isfinite(x).all() for x in learner.network.weights().values())
    if not (finite and magnitude <= explorer.bound):
        size = f"reached {magnitude * learner.trainer.unit:.3g}" if finite else "are no longer finite"
        raise DivergedError(
            f"DQN diverged at step {learner.clock.steps:,}: its q-values {size}. {_likely_cause(learner)} "
            "A checkpoint, if there is one, holds the last state that was sound."
        )


def _likely_cause(learner: DQNLearner) -> str:
    method, replay, rate = learner.method, learner.replay, ramp_at(learner.trainer.learning_rate, 0.0)
    seen = (
        replay.frames[: replay.written].view(np.float32)
        if learner.design.features.source != "bytes"
        else np.ones(1)
    )
    if not np.isfinite(seen).all():
        return "An observation holds NaN or a number beyond 32-bit floats: fix it in the problem."
    if not np.isfinite(replay.rewards[: replay.written]).all():
        return "A reward is beyond 32-bit floats: use a larger unit."
    if rate > 0.01:
        return f"The likely cause is learning_rate={rate:g}: try 0.001."
    if not method.sync_every:
        return "The likely cause is target_every=None, so that the targets chase the values: try 100."
    if method.buffer_size is None:
        return "The likely cause is buffer_size=None, so that updates are correlated: try 100,000."
    if not method.normalize and abs(seen).max() > 100:
        return f"The likely cause is inputs as large as {abs(seen).max():.3g}: scale them, or use normalize=True."
    if learner.trainer.discount == 1:
        return "The likely cause is a discount of 1, under which errors never fade: try discount=0.99."
    return (
        "The likely cause is targets from states or actions that are seldom tried, as at a time limit. "
        "Try a smaller learning_rate or discount, or a larger target_every or epsilon."
    )
