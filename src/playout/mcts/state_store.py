"""Keeping an interpreted model's states within `max_memory`.

A state with no fixed shape, such as a frozenset, stays in the codec, and its words are only its number there.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.runtime.codec import Boxed, Codec
from playout.runtime.pointer import FunctionPointer

if TYPE_CHECKING:
    from playout.mcts.searcher import Searcher
    from playout.problems.task import Task

_NUMBERING_BYTES = 200  # A state's places in the codec's two dicts.


class StateStore:
    """Has a codec that only this searcher uses forget each simulation's states, but for those of new cells."""

    def __init__(self, codec: Codec, searcher: Searcher) -> None:
        assert isinstance(codec, Boxed)
        self.codec, self.tree = codec, searcher.tree
        self.held = self.lasting = len(codec.kept)  # Those of a rollout policy or of leaf values.
        searcher.has_store = True
        searcher.hold_states, searcher.drop_states = (
            FunctionPointer.python(self._hold),
            FunctionPointer.python(self._drop),
        )

    def encode_root(self, state: Any) -> np.ndarray:
        """A new root's words. Freed cells leave their states behind, so now and then the tree starts afresh."""
        if self.held - self.lasting > len(self.tree.nodes):
            self.clear()
        words = self.codec.encode(state)
        self._hold()
        return words

    def clear(self) -> None:
        """Empty the tree. States are numbered as at first, since the numbers steer a search."""
        self.tree.size, self.held, self.codec.last_number = 0, self.lasting, self.lasting
        self._drop()

    def _hold(self, *_: Any) -> None:
        self.held = len(self.codec.kept)

    def _drop(self, *_: Any) -> None:
        self.codec.forget_after(self.held)


def state_bytes(task: Task) -> int:
    """About how much a cell costs in kept states: one of its own, and one left by a freed cell."""
    if not isinstance(task.codec, Boxed) or task.route != "interpreted":
        return 0
    states = [task.codec.decode(words) for words in task.examples() if words[-1]]
    return 2 * max((_size(state) + _NUMBERING_BYTES for state in states), default=0)


def _size(value: Any) -> int:
    parts = value if isinstance(value, tuple | frozenset) else ()
    return sys.getsizeof(value) + sum(map(_size, parts))
