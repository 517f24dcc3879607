"""Keeping an interpreted model's states within `max_memory`.

A state with no fixed shape, such as a frozenset, stays in the codec, and its encoding is only its number there.
"""

import sys
from typing import Any

import numpy as np

from playout.mcts.searcher import Searcher
from playout.problems.task import Task
from playout.runtime.codec import Boxed, Codec
from playout.runtime.pointer import FunctionPointer

_NUMBERING_BYTES = 200  # A state's places in the codec's two dicts.


class StateStore:
    """Makes the codec forget each simulation's states, but for those that the tree refers to.

    The codec must be one that only this searcher uses.
    """

    def __init__(self, codec: Codec, searcher: Searcher) -> None:
        assert isinstance(codec, Boxed)
        self.codec = codec
        self.tree = searcher.tree
        self.lasting = len(codec.kept)  # The states of a rollout policy or of leaf values.
        self.held = self.lasting
        searcher.has_store = True
        searcher.keep_states = FunctionPointer.python(self._keep)
        searcher.forget_states = FunctionPointer.python(self._forget)

    def encode_root(self, state: Any) -> np.ndarray:
        """Encode a new root. Freed cells leave their states behind, so now and then the tree starts afresh."""
        if self.held - self.lasting > len(self.tree.nodes):
            self.clear()
        encoded = self.codec.encode(state)
        self._keep()
        return encoded

    def clear(self) -> None:
        """Empty the tree. States are numbered as at first, since the numbers steer a search."""
        self.tree.size = 0
        self.held = self.codec.last_number = self.lasting
        self._forget()

    def _keep(self, *_: Any) -> None:
        self.held = len(self.codec.kept)

    def _forget(self, *_: Any) -> None:
        self.codec.forget_after(self.held)


def state_bytes(task: Task) -> int:
    """About how much a cell costs in kept states: one of its own, and one left by a freed cell."""
    if not isinstance(task.codec, Boxed) or task.route != "interpreted":
        return 0
    states = [task.codec.decode(encoded) for encoded in task.examples() if encoded[-1]]
    return 2 * max((_size(state) + _NUMBERING_BYTES for state in states), default=0)


def _size(value: Any) -> int:
    parts = value if isinstance(value, tuple | frozenset) else ()
    return sys.getsizeof(value) + sum(map(_size, parts))
