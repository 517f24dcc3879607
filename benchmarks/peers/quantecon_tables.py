"""QuantEcon's modified policy iteration on one table, at its best number of evaluation sweeps."""

import json
import sys

import numpy as np
from quantecon.markov import DiscreteDP

from benchmarks.harness import best_of
from tests.dp.tables import OTHER_SHAPES, TABLES

transitions, rewards, discount = (TABLES | OTHER_SHAPES)[sys.argv[1]]()
problem = DiscreteDP(rewards.ravel(), transitions, discount, *np.indices(rewards.shape).reshape(2, -1))


def timed(k):
    # Its values lie within epsilon / 2 of the optimum.
    seconds, result = best_of(lambda: problem.solve("mpi", epsilon=2e-6, max_iter=100_000, k=k))
    return seconds, result.v.mean(), f"k={k}"


print(json.dumps(dict(zip(("seconds", "value", "setting"), min(map(timed, (3, 5, 8, 12, 20)))))))
