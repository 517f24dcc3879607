"""The replay buffer: a ring of slots, each with one frame and the step that was taken from it."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.dqn.priorities import Priorities
from playout.errors import TooLargeError
from playout.runtime.jit import inlined
from playout.runtime.random import MODEL, Random
from playout.runtime.struct import Struct
from playout.util.memory import available_bytes, fits

if TYPE_CHECKING:
    from playout.dqn.method import DQN
    from playout.networks.features import Features, Reader
    from playout.problems.task import Task

NO_ACTION = -1
"""In a slot that cannot be learned from: the newest, the last of a cut episode, or an older frame of a stack."""

_BY_SLOT = "frames", "masks", "actions", "rewards", "hops", "explored"


class ReplayBuffer(Struct):
    """Each observation is kept once: a step's successor is the slot `hops` further on, and 0 hops is an ending.

    An observation is `stack` frames of `words` cells: its slot's and those of the slots before. If it is the last one
    moved along by a frame, it takes one slot; any other takes `stack`, so nothing rests on the frames overlapping.
    """

    def __init__(self, capacity: int, words: int, stack: int, mask_width: int, prioritized: bool) -> None:
        super().__init__(
            frames=np.zeros((capacity, words), np.int32),
            masks=np.zeros((capacity, mask_width), bool),
            actions=np.zeros(capacity, np.int32),
            rewards=np.zeros(capacity, np.float32),
            hops=np.zeros(capacity, np.uint8),
            explored=np.zeros(capacity, bool),
            capacity=capacity,
            stack=stack,
            written=0,
            newest=-1,
            peak=0.0,  # The size of the largest reward so far.
            prioritized=prioritized,
            priorities=Priorities(capacity if prioritized else 1),
        )
        self.actions[:stack] = NO_ACTION

    @staticmethod
    def bytes_per_slot(words: int, mask_width: int, prioritized: bool) -> int:
        return 4 * words + mask_width + 10 + 32 * prioritized

    def state(self) -> dict[str, Any]:
        arrays = {f"replay.{name}": getattr(self, name)[: self.written] for name in _BY_SLOT}
        return arrays | {f"replay.{name}": getattr(self, name) for name in ("written", "newest", "peak")}

    def restore(self, state: dict[str, Any]) -> None:
        self.written, self.newest = state["replay.written"], state["replay.newest"]
        for name in _BY_SLOT:
            getattr(self, name)[: self.written] = state[f"replay.{name}"]
        self.peak = state.get("replay.peak", float(abs(self.rewards).max()))  # It is optional in format 1.

    @inlined
    def size(self) -> int:
        return min(self.written, self.capacity)

    @inlined
    def after(self, slot: int, hops: int) -> int:
        """The slot that many further round the ring, or back if negative."""
        slot += hops
        return slot - self.capacity if slot >= self.capacity else slot + self.capacity if slot < 0 else slot

    @inlined
    def observe(self, observation: np.ndarray) -> int:
        """Keep an observation, which becomes the newest, and return the number of slots that it took."""
        words = self.frames.shape[1]
        fresh = 1 if self.overlaps(observation) else self.stack
        for frame in range(self.stack - fresh, self.stack):
            slot = self.after(self.newest, 1)
            self.retire(slot)
            self.retire(self.after(slot, self.stack - 1))  # Its oldest frame is about to go.
            target, source = self.frames[slot], observation[frame * words :]
            for i in range(words):
                target[i] = source[i]
            self.newest, self.written = slot, self.written + 1
        return fresh

    @inlined
    def overlaps(self, observation: np.ndarray) -> bool:
        """Whether all its frames but the last are those of the newest slots."""
        words, differences = self.frames.shape[1], 0
        for frame in range(self.stack - 1):
            kept, given = (
                self.frames[self.after(self.newest, frame + 2 - self.stack)],
                observation[frame * words :],
            )
            for i in range(words):
                differences |= kept[i] ^ given[i]
        return differences == 0 and self.written > 0

    @inlined
    def retire(self, slot: int) -> None:
        self.actions[slot] = NO_ACTION
        if self.prioritized:
            self.priorities.set(slot, 0.0)

    @inlined
    def record(self, slot: int, action: int, explored: bool, reward: float, hops: int) -> None:
        """Note the step that was taken from `slot`. `explored` says that the action was drawn at random."""
        self.actions[slot], self.explored[slot] = action, explored
        self.rewards[slot], self.hops[slot] = reward, hops
        self.peak = max(self.peak, abs(self.rewards[slot]))
        if self.prioritized:
            self.priorities.set(slot, self.priorities.largest)

    @inlined
    def fetch(self, slots: np.ndarray, inputs: np.ndarray) -> None:
        """Copy each slot's observation to a row of `inputs`."""
        frames, words = self.frames, np.uint64(self.frames.shape[1])
        for frame in range(self.stack):
            back, at = frame + 1 - self.stack, np.uint64(frame) * words
            for row in range(len(slots)):
                source = frames[slots[row] + back]  # A negative index goes round the ring.
                for i in range(words):
                    inputs[row, at + i] = source[i]

    @inlined
    def look_ahead(self, slot: int, n: int, discount: float) -> tuple[float, float, int]:
        """The discounted rewards of up to `n` steps; the weight of the value after them; and that value's slot.

        The sum stops at an episode's end or cut, and before an exploring action, as in Watkins's Q(lambda).
        """
        gain, weight = 0.0, 1.0
        for step in range(n):
            if step and (self.actions[slot] == NO_ACTION or self.explored[slot]):
                break
            gain += weight * self.rewards[slot]
            if self.hops[slot] == 0:
                return gain, 0.0, slot
            weight, slot = weight * discount, self.after(slot, int(self.hops[slot]))
        return gain, weight, slot

    @inlined
    def best(self, q: np.ndarray, n_actions: int, slots: np.ndarray, choices: np.ndarray) -> None:
        """For each row of `q`, choose the action with the highest value among those allowed in its slot."""
        masks = self.masks
        for row in range(len(slots)):
            best, highest = 0, np.float32(-np.inf)
            for action in range(n_actions):
                better = (masks.shape[1] == 0 or masks[slots[row], action]) & (q[row, action] > highest)
                best, highest = action if better else best, q[row, action] if better else highest
            choices[row] = best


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
) -> ReplayBuffer:
    """A replay of `buffer_size` slots, or of as many as the run can fill; refused if memory cannot hold it."""
    per_step = 2 * stack  # An episode's first observation takes slots too.
    recent = max(warmup, 2 * per_step * (method.train_every + method.n))
    capacity = max(min(method.buffer_size or recent, per_step * max_steps), 2 * per_step)
    words = features.words // stack
    each = ReplayBuffer.bytes_per_slot(words, mask_width, method.prioritized)
    if not fits(capacity * each):
        free = available_bytes()
        raise TooLargeError(
            f"A replay buffer of {capacity:,} observations needs {capacity * each / 1e9:,.1f} GB, and "
            f"{free / 1e9:.1f} GB are free. Choose a buffer_size below {int(0.8 * free / each):,}, "
            "or smaller observations."
        )
    return ReplayBuffer(capacity, words, stack, mask_width, method.prioritized)
