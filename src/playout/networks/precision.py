"""Keeping states apart whose numbers have more digits than a network's 32-bit inputs."""

from __future__ import annotations

import dataclasses
import gc
from typing import TYPE_CHECKING

import numpy as np

from playout.networks.features import layout_and_keys
from playout.parallel import run
from playout.runtime.fields import BITS, cell_values, wide_cells
from playout.runtime.index import copy_words
from playout.runtime.jit import kernel
from playout.runtime.random import MODEL, Random
from playout.runtime.simulator import Simulator

if TYPE_CHECKING:
    from playout.networks.features import Features
    from playout.problems.task import Task

_STEPS, _PYTHON_STEPS, _MOST_WORDS = 2000, 300, 1 << 20
_EXACT = 2**24  # A float32 holds every int up to this.
_OFFSET = 2**12  # A number this many times its range spends half of a float32's digits on its offset.


def with_precision(features: Features, task: Task, may_add_inputs: bool) -> Features:
    """The features, with an origin for each number that varies little for its size, and bits for each large int."""
    if features.source != "fields" or features.brightest:
        return features
    layout, keys = layout_and_keys(task.codec)
    cells = [cell for cell in wide_cells(layout) if features.categories[cell] is None]
    if not cells:
        return features
    states, origins, bits = _random_states(task) if keys is None else keys, [], []
    for cell, values in zip(cells, cell_values(layout, states, cells)):
        low, high = values.min().item(), values.max().item()
        size = max(abs(low), abs(high))
        if size > _OFFSET * max(high - low, low == high):
            origins.append((cell, low))
            size = high - low
        if isinstance(size, int) and size > _EXACT and may_add_inputs:
            bits.append(cell)
    shape = (features.size + BITS * len(bits),) if bits else features.shape
    return dataclasses.replace(features, shape=shape, origins=tuple(origins), bits=tuple(bits))


def _random_states(task: Task) -> np.ndarray:
    """The words of the states that a short spell of random play meets."""
    steps = min(_PYTHON_STEPS if task.is_python else _STEPS, max(_MOST_WORDS // task.codec.width, 2))
    states, sim = np.empty((steps, task.codec.width), np.int64), task.simulator()
    sim.rng.restart(0, MODEL, 0)
    run(_play, sim, Random(0), task.objective.step_limit or steps, states, here=task.is_python)
    if task.route == "gymnasium" and task.problem.factory is None:
        del sim
        gc.collect()  # Gives the environment back, which may be the only one.
    return states


@kernel
def _play(sim: Simulator, rng: Random, limit: int, states: np.ndarray) -> None:
    steps_left = 0
    for row in range(len(states)):
        if not steps_left:
            sim.start()
            steps_left = limit
        copy_words(states[row], sim.state)
        done = sim.step(sim.random_action(rng))[1]
        steps_left = 0 if done or sim.truncated else steps_left - 1
