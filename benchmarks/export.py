"""Models exported by `to_gymnasium`, beside Gymnasium's own environments of the same problems."""

import time

import gymnasium as gym
import numpy as np

import playout as po
from benchmarks.harness import row

STEPS = 20_000
PAIRS = {
    "cart-pole": "CartPole-v1",
    "cliff-walking": "CliffWalking-v1",
    "blackjack": "Blackjack-v1",
    "lost-sales": "CartPole-v1",  # Gymnasium has no such problem. It has a mask and a nested state.
}


def rate(env):
    """Random steps in a second of CPU time, resets included."""
    actions = list(np.random.default_rng(0).integers(env.action_space.n, size=STEPS))
    env.reset(seed=0)
    began = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return STEPS / (time.process_time() - began)


def main():
    for name, theirs in PAIRS.items():
        envs = po.to_gymnasium(name), gym.make(theirs)
        ours, peer = np.max([[rate(env) for env in envs] for _ in range(5)], axis=0)
        row(f"step {name}", ours, theirs, peer, "steps/s", 1)
