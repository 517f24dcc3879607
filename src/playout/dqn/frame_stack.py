"""Recognising observations that are stacks of frames, so that the replay buffer keeps each frame once."""

from __future__ import annotations

import gc

import numpy as np

from playout.networks.features import Features, Reader
from playout.problems.task import Task
from playout.runtime.random import MODEL, Random

_MAX_STEPS = 300
_ENOUGH_CHANGES = 8


def stack_depth(task: Task, features: Features, reader: Reader) -> int:
    """The length of an image's first axis if, in some random steps, each moves frames along it; else 1."""
    depth = features.shape[0]
    if not features.max_pixel or len(features.shape) < 3 or depth > 255:
        return 1
    if features.source == "bytes" and features.size // depth % 4:  # A frame must fill whole 32-bit cells.
        return 1
    try:
        return depth if _frames_slide(task, reader, features.width, depth) else 1
    finally:
        if task.problem.factory is None:
            gc.collect()  # Gives the environment back, which may be the only one.


def _frames_slide(task: Task, reader: Reader, width: int, depth: int) -> bool:
    sim = task.simulator()
    reading = reader(sim)
    sim.rng.restart(0, MODEL, 0)
    rng = Random(0)

    def frames() -> np.ndarray:
        reading.read()
        return reading.numbers[:width].view(np.int32).reshape(depth, -1).copy()

    changes = 0
    is_over = True
    for _ in range(_MAX_STEPS):
        if is_over:
            sim.start()
        before = frames()
        _, done = sim.step(sim.random_action(rng))
        is_over = done or sim.truncated
        after = frames()
        if not is_over and not np.array_equal(before[1:], after[:-1]):
            return False
        changes += not np.array_equal(before, after)
        if changes == _ENOUGH_CHANGES:
            break
    return changes > 0
