"""A few sweeps of mdpax's value iteration on its own perishable inventory problem: shelf life, then lead time."""

import json
import sys
import time

from mdpax.problems import DeMoorSingleProductPerishable
from mdpax.solvers import ValueIteration

SWEEPS = 2

life, lead_time = map(int, sys.argv[1:])
problem = DeMoorSingleProductPerishable(max_useful_life=life, lead_time=lead_time)
solver = ValueIteration(problem=problem, gamma=0.99, verbose=0)


def solve_for(sweeps):
    """The wall time and the processor time. Each call also extracts a policy."""
    began = time.perf_counter(), time.process_time()
    solver.solve(max_iterations=sweeps).policy.block_until_ready()
    return time.perf_counter() - began[0], time.process_time() - began[1]


solve_for(1)  # It compiles.
seconds, processor = ((more - one) / SWEEPS for one, more in zip(solve_for(1), solve_for(1 + SWEEPS)))
print(json.dumps({"states": problem.n_states, "seconds": seconds, "processor": processor}))
