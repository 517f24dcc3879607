"""The doubly robust estimate of a policy's value (Jiang and Li 2016), cross-fitted on two halves of the log."""

import numpy as np

from playout.offline.fitted_q import FittedQ
from playout.offline.importance_sampling import Trajectories, rows_of
from playout.runtime.jit import routine
from playout.stats.importance import ONE, as_float, times_ratio


@routine
def doubly_robust(log: Trajectories, state: np.ndarray, pair: np.ndarray, fit: FittedQ) -> float:
    """The mean of v(s) + ratio * (r - q(s, a)), weighted and discounted along each episode.

    `state` and `pair` are each row's. An episode uses the q and v that were fitted to the other half of the log.
    """
    q, v = fit.q, fit.v
    per_episode = 1 / len(fit.half)
    estimate = 0.0
    for episode in range(len(fit.half)):
        model = np.uint8(1 - fit.half[episode])
        weight = ONE
        for t, row in enumerate(rows_of(log.first, episode)):
            to_go = np.uint64(min(len(log.discounts) - t, len(q) - 1))
            baseline = as_float(weight) * per_episode * v[to_go, np.uint64(state[row]), model]
            weight = times_ratio(weight, log.target[row], log.behavior[row])
            residual = log.reward[row] - q[to_go, np.uint64(pair[row]), model]
            estimate += log.discounts[t] * (baseline + as_float(weight) * per_episode * residual)
    return estimate
