"""On-policy first-visit Monte Carlo control on Gymnasium's blackjack, as a lean Python loop."""

import json
import random
import sys
import time
from collections import defaultdict

import gymnasium

EPISODES, EPSILON = int(sys.argv[1]), 0.1

env = gymnasium.make("Blackjack-v1").unwrapped  # Without the checking wrappers.
env.reset(seed=0)
random.seed(0)
q, visits = defaultdict(lambda: [0.0, 0.0]), defaultdict(lambda: [0, 0])
steps, total, began = 0, 0.0, time.perf_counter()
for _ in range(EPISODES):
    state, done, pairs = env.reset()[0], False, []
    while not done:
        values = q[state]
        action = random.getrandbits(1) if random.random() < EPSILON else int(values[1] > values[0])
        pairs.append((state, action))
        state, reward, done, _, _ = env.step(action)
    for state, action in pairs:  # No state repeats, and only the last step pays.
        visits[state][action] += 1
        q[state][action] += (reward - q[state][action]) / visits[state][action]
    steps, total = steps + len(pairs), total + reward
print(json.dumps({"rate": steps / (time.perf_counter() - began), "return": total / EPISODES}))
