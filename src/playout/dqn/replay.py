"""The replay buffer: a ring of slots, each with one frame and the step that was taken from it."""

from __future__ import annotations

from typing import Any

import numpy as np

from playout.dqn.priorities import SumTree
from playout.errors import TooLargeError
from playout.networks.network import Network
from playout.runtime.jit import compiler, inlined
from playout.runtime.struct import Struct
from playout.util.memory import available_bytes, fits

NO_ACTION = -1
"""Marks a slot with no transition: the newest, the last of a truncated episode, or an older frame of a stack."""


class ReplayBuffer(Struct):
    """Each observation is kept once: a step's next state is `to_next` slots further on, and 0 means termination.

    An observation is `stack` frames of `width` 32-bit cells: its slot's and those of the slots before. If it is the
    last one moved along by a frame, it takes one slot. Any other takes `stack`, so the frames need not overlap.
    """

    written: int
    newest: int
    max_abs_reward: float

    def __init__(self, capacity: int, width: int, stack: int, mask_width: int, prioritized: bool) -> None:
        _check_memory(capacity, 4 * width + mask_width + 10 + (32 if prioritized else 0))
        super().__init__(
            frames=np.zeros((capacity, width), np.int32),
            masks=np.zeros((capacity, mask_width), bool),
            actions=np.zeros(capacity, np.int32),
            rewards=np.zeros(capacity, np.float32),
            to_next=np.zeros(capacity, np.uint8),
            explored=np.zeros(capacity, bool),
            capacity=capacity,
            stack=stack,
            written=0,  # The number of slots ever written.
            newest=-1,
            max_abs_reward=0.0,
            prioritized=prioritized,
            priorities=SumTree(capacity if prioritized else 1),
        )
        self.actions[:stack] = NO_ACTION

    def _stored_arrays(self) -> dict[str, np.ndarray]:
        """The slots that are in use, by their names in a checkpoint."""
        arrays = {
            "replay.frames": self.frames,
            "replay.masks": self.masks,
            "replay.actions": self.actions,
            "replay.rewards": self.rewards,
            "replay.hops": self.to_next,
            "replay.explored": self.explored,
        }
        return {name: array[: self.written] for name, array in arrays.items()}

    def state(self) -> dict[str, Any]:
        return self._stored_arrays() | {
            "replay.written": self.written,
            "replay.newest": self.newest,
            "replay.peak": self.max_abs_reward,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.written = state["replay.written"]
        self.newest = state["replay.newest"]
        for name, array in self._stored_arrays().items():
            array[:] = state[name]
        # It is optional in format 1.
        self.max_abs_reward = state.get("replay.peak", float(abs(self.rewards).max()))

    def slots_since(self, written: int) -> np.ndarray:
        """The slots, oldest first, that were written after the first `written`."""
        return np.arange(written, self.written) % self.capacity

    def rewards_at(self, slots: np.ndarray) -> np.ndarray:
        """The rewards of those of `slots` that hold a transition."""
        return self.rewards[slots[self.actions[slots] != NO_ACTION]].astype(float)

    @inlined
    def size(self) -> int:
        return min(self.written, self.capacity)

    @inlined
    def after(self, slot: int, count: int) -> int:
        """The slot that many further round the ring, or back if negative."""
        slot += count
        if slot >= self.capacity:
            return slot - self.capacity
        return slot + self.capacity if slot < 0 else slot

    @inlined
    def observe(self, observation: np.ndarray) -> int:
        """Keep an observation, which becomes the newest, and return the number of slots that it took."""
        width = self.frames.shape[1]
        new_frames = 1 if self.overlaps(observation) else self.stack
        for frame in range(self.stack - new_frames, self.stack):
            slot = self.after(self.newest, 1)
            self.invalidate(slot)
            self.invalidate(self.after(slot, self.stack - 1))  # Its oldest frame is about to go.
            kept = self.frames[slot]
            given = observation[frame * width :]
            for i in range(width):
                kept[i] = given[i]
            self.newest = slot
            self.written += 1
        return new_frames

    @inlined
    def overlaps(self, observation: np.ndarray) -> bool:
        """Whether all its frames but the last are those of the newest slots."""
        width = self.frames.shape[1]
        differences = 0
        for frame in range(self.stack - 1):
            kept = self.frames[self.after(self.newest, frame + 2 - self.stack)]
            given = observation[frame * width :]
            for i in range(width):
                differences |= kept[i] ^ given[i]
        return differences == 0 and self.written > 0

    @inlined
    def invalidate(self, slot: int) -> None:
        self.actions[slot] = NO_ACTION
        if self.prioritized:
            self.priorities.set(slot, 0.0)

    @inlined
    def record(self, slot: int, action: int, explored: bool, reward: float, to_next: int) -> None:
        """Note the step that was taken from `slot`. `explored` says that the action was drawn at random."""
        self.actions[slot] = action
        self.explored[slot] = explored
        self.rewards[slot] = reward
        self.to_next[slot] = to_next
        self.max_abs_reward = max(self.max_abs_reward, abs(self.rewards[slot]))
        if self.prioritized:
            self.priorities.set(slot, self.priorities.largest)

    @inlined
    def fetch(self, slots: np.ndarray, inputs: np.ndarray) -> None:
        """Copy each slot's observation to a row of `inputs`."""
        frames = self.frames
        width = np.uint64(frames.shape[1])
        for frame in range(self.stack):
            age = self.stack - 1 - frame
            at = np.uint64(frame) * width
            for row in range(len(slots)):
                source = frames[slots[row] - age]  # A negative index goes round the ring.
                for i in range(width):
                    inputs[row, at + i] = source[i]

    @inlined
    def n_step_transition(self, slot: int, n: int, discount: float) -> tuple[float, float, int]:
        """The discounted rewards of up to `n` steps; the discount of the value after them; and that value's slot.

        The sum stops at termination, at truncation, and before an exploring action, as in Watkins's Q(lambda).
        """
        total = 0.0
        weight = 1.0
        for step in range(n):
            if step and (self.actions[slot] == NO_ACTION or self.explored[slot]):
                break
            total += weight * self.rewards[slot]
            if self.to_next[slot] == 0:
                return total, 0.0, slot
            weight *= discount
            slot = self.after(slot, int(self.to_next[slot]))
        return total, weight, slot

    @inlined
    def argmax_allowed(self, q: np.ndarray, n_actions: int, slots: np.ndarray, out: np.ndarray) -> None:
        """For each row of `q`, find the action with the highest value among those allowed in its slot."""
        masks = self.masks
        for row in range(len(slots)):
            best = 0
            highest = np.float32(-np.inf)
            for action in range(n_actions):
                is_allowed = masks.shape[1] == 0 or masks[slots[row], action]
                is_better = is_allowed & (q[row, action] > highest)
                best = action if is_better else best
                highest = q[row, action] if is_better else highest
            out[row] = best


@compiler()
def q_values(replay: ReplayBuffer, network: Network, mode: int, slots: np.ndarray) -> np.ndarray:
    """A row of q-values for the observation in each of `slots`. The network's next pass overwrites them."""
    replay.fetch(slots, network.inputs)
    return network.action_values(mode, len(slots))


def _check_memory(capacity: int, bytes_per_slot: int) -> None:
    needed = capacity * bytes_per_slot
    if not fits(needed):
        free = available_bytes()
        raise TooLargeError(
            f"A replay buffer of {capacity:,} observations needs {needed / 1e9:,.1f} GB, and "
            f"{free / 1e9:.1f} GB are free. Choose a buffer_size below {int(0.8 * free / bytes_per_slot):,}, "
            "or smaller observations."
        )
