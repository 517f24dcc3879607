"""Estimating how many runs of `step` a listing needs, from a few sampled ones (after Knuth, 1975)."""

import numpy as np

from playout.dp.enumeration.merging import START
from playout.problems.task import Task
from playout.runtime.simulator import Simulator

_SAMPLES = 64


def runs_per_call(task: Task, state: np.ndarray, action: int) -> float:
    """The usual number of ways in which the draws of one call can fall."""
    sim = task.enumerator()
    return float(np.median([_breadth(sim, state, action, seed) for seed in range(_SAMPLES)]))


def runs_per_state(task: Task, keys: np.ndarray) -> float:
    """The mean number of runs for all of a state's actions, over a sample of these encoded states."""
    sim = task.enumerator()
    rng = np.random.default_rng(0)
    runs = []
    for seed, state in enumerate(keys[rng.integers(len(keys), size=_SAMPLES)]):
        sim.set_state(state)
        n_allowed = sim.list_allowed()
        runs.append(n_allowed * _breadth(sim, state, int(sim.choices[rng.integers(n_allowed)]), seed))
    return sum(runs) / len(runs)


def _breadth(sim: Simulator, state: np.ndarray, action: int, seed: int) -> float:
    """Sample one run, and return the product of its draws' numbers of outcomes."""
    sim.tape.rewind()
    sim.tape.sample_rest(seed << 32)
    if action == START:
        sim.start()
    else:
        sim.set_state(state)
        sim.step(action)
    return float(sim.tape.breadth)
