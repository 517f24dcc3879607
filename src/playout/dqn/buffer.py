"""Sizing the replay buffer for a problem."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING

import numpy as np

from playout.dqn.replay import Replay
from playout.errors import TooLargeError
from playout.runtime.random import MODEL, Random
from playout.util.memory import available_bytes, fits

if TYPE_CHECKING:
    from playout.dqn.method import DQN
    from playout.networks.features import Features, Reader
    from playout.problems.task import Task

_TRIAL_STEPS, _ENOUGH_CHANGES = 300, 8


def stack_depth(task: Task, features: Features, reader: Reader) -> int:
    """The length of an image's first axis if, in a short trial, each step moves frames along it; else 1."""
    depth = features.shape[0]
    if not features.brightest or len(features.shape) < 3 or depth > 255:
        return 1
    if features.source == "bytes" and features.size // depth % 4:
        return 1
    try:
        return depth if _slides(task, reader, features.words, depth) else 1
    finally:
        if task.problem.factory is None:
            gc.collect()  # Gives the environment back, which may be the only one.


def _slides(task: Task, reader: Reader, words: int, depth: int) -> bool:
    sim, rng, changes, over = task.simulator(), Random(0), 0, True
    reading = reader(sim)
    sim.rng.restart(0, MODEL, 0)

    def look() -> np.ndarray:
        reading.read()
        return reading.numbers[:words].view(np.int32).reshape(depth, -1).copy()

    for _ in range(_TRIAL_STEPS):
        if over:
            sim.start()
        before = look()
        over = sim.step(sim.random_action(rng))[1] or sim.truncated
        after = look()
        if not over and not np.array_equal(before[1:], after[:-1]):
            return False
        changes += not np.array_equal(before, after)
        if changes == _ENOUGH_CHANGES:
            break
    return changes > 0


def make_replay(
    method: DQN, features: Features, stack: int, mask_width: int, max_steps: int, warmup: int
) -> Replay:
    """A replay of `buffer_size` slots, or of as many as the run can fill; refused if memory cannot hold it."""
    per_step = 2 * stack  # An episode's first observation takes slots too.
    recent = max(warmup, 2 * per_step * (method.train_every + method.n))
    capacity = max(min(method.buffer_size or recent, per_step * max_steps), 2 * per_step)
    words = features.words // stack
    each = Replay.bytes_per_slot(words, mask_width, method.prioritized)
    if not fits(capacity * each):
        free = available_bytes()
        raise TooLargeError(
            f"A replay buffer of {capacity:,} observations needs {capacity * each / 1e9:,.1f} GB, and "
            f"{free / 1e9:.1f} GB are free. Choose a buffer_size below {int(0.8 * free / each):,}, "
            "or smaller observations."
        )
    return Replay(capacity, words, stack, mask_width, method.prioritized)
