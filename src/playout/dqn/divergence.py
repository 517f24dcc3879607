"""Stopping a run whose q-values have left all bounds, with the likely cause."""

import numpy as np

from playout.dqn.replay import ReplayBuffer
from playout.dqn.update import Trainer
from playout.errors import DivergedError
from playout.networks.network import Network
from playout.training.schedules import ramp_at

_MARGIN = 100  # Values overshoot for a while and recover, but not by this factor.
_LONGEST_EPISODE = 100_000  # Assumed of an undiscounted problem with no horizon.


def q_limit(trainer: Trainer, replay: ReplayBuffer, horizon: int | None) -> float:
    """The largest plausible q-value, in the network's units, with a wide margin."""
    effective_horizon = 1 / max(1 - trainer.discount, 1 / _LONGEST_EPISODE)
    steps = min(effective_horizon, horizon or _LONGEST_EPISODE)
    return _MARGIN * max(replay.max_abs_reward / trainer.unit, 1.0) * max(steps, 10)


def check_divergence(
    trainer: Trainer, replay: ReplayBuffer, network: Network, horizon: int | None, step: int
) -> None:
    """Raise if the run has diverged. A larger reward than any before only raises the limit."""
    if not trainer.is_within_limit():
        trainer.q_limit = max(trainer.q_limit, q_limit(trainer, replay, horizon))
    is_finite = all(np.isfinite(x).all() for x in (trainer.mean_abs_q, *network.weights().values()))
    if is_finite and trainer.is_within_limit():
        return
    symptom = f"reached {trainer.mean_abs_q * trainer.unit:.3g}" if is_finite else "are no longer finite"
    raise DivergedError(
        f"DQN diverged at step {step:,}: its q-values {symptom}. {_likely_cause(trainer, replay, network)} "
        "A checkpoint, if there is one, holds the last state that was sound."
    )


def _likely_cause(trainer: Trainer, replay: ReplayBuffer, network: Network) -> str:
    inputs = np.ones(1) if network.is_bytes else replay.frames[: replay.written].view(np.float32)
    learning_rate = ramp_at(trainer.learning_rate, 0.0)
    is_normalized = trainer.clips_values
    if not np.isfinite(inputs).all():
        return "An observation holds NaN or a number beyond 32-bit floats: fix it in the problem."
    if not np.isfinite(replay.rewards[: replay.written]).all():
        return "A reward is beyond 32-bit floats: use a larger unit."
    if learning_rate > 0.01:
        return f"The likely cause is learning_rate={learning_rate:g}: try 0.001."
    if not trainer.target_every:
        return "The likely cause is target_every=None, so that the targets chase the values: try 100."
    if not trainer.uses_replay:
        return "The likely cause is buffer_size=None, so that updates are correlated: try 100,000."
    if not is_normalized and abs(inputs).max() > 100:
        return f"The likely cause is inputs as large as {abs(inputs).max():.3g}: scale them, or use normalize=True."
    if trainer.discount == 1:
        return "The likely cause is a discount of 1, under which errors never fade: try discount=0.99."
    return (
        "The likely cause is targets from states or actions that are seldom tried, as at a time limit. "
        "Try a smaller learning_rate or discount, or a larger target_every or epsilon."
    )
