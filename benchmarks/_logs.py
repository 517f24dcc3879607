"""The log that playout and its peer are timed on. It needs only NumPy."""

import numpy as np


def workload(lengths, states=100, actions=4, seed=0):
    """Columns for episodes of these lengths, and the new policy's (states, actions) probabilities."""
    rng = np.random.default_rng(seed)
    behavior = 0.5 * rng.dirichlet(np.ones(actions), states) + 0.5 / actions
    policy = 0.8 * behavior + 0.2 * rng.dirichlet(np.ones(actions), states)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    state, draw = rng.integers(states, size=len(episode)), rng.random(len(episode))
    action = sum(draw > edge[state] for edge in behavior.cumsum(1).T[:-1])
    columns = {
        "episode": episode,
        "step": np.arange(len(episode)) - np.repeat(np.cumsum(lengths) - lengths, lengths),
        "state": state,
        "action": action,
        "reward": 1.0 * (rng.random(len(episode)) < rng.random((states, actions))[state, action]),
        "probability": behavior[state, action],
    }
    return columns, policy
