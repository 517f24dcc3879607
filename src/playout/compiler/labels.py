"""A model's actions, as its compiled code receives them."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numba import types

from playout.compiler.language.containers import new_tuple
from playout.compiler.language.inlining import glue
from playout.compiler.language.kinds import LooseTuple
from playout.compiler.words import numba_type, reader
from playout.runtime.actions import Actions
from playout.runtime.codec import Packed
from playout.runtime.layout import Layout, Number


class Labels(NamedTuple):
    """Actions that count from 0; that are packed in `keys`; or that are tuples of ints, each after its length."""

    form: Literal["counted", "packed", "ragged"]
    layout: Layout
    keys: np.ndarray

    @property
    def kind(self) -> Any:
        return LooseTuple(types.int64) if self.form == "ragged" else numba_type(self.layout)

    def reader(self) -> Any:
        """The compiled `label(keys, action)`."""
        if self.form == "counted":
            return glue(lambda keys, action: action)
        if self.form == "ragged":
            return glue(lambda keys, action: new_tuple(keys[action, 1 : 1 + keys[action, 0]]))
        read = reader(self.layout)
        return glue(lambda keys, action: read(keys[np.uint64(action)]))


def labels_of(actions: Actions) -> Labels | None:
    """None if the actions are not of one kind."""
    if isinstance(actions.codec, Packed):
        layout = actions.codec.layout
        counts = layout.signature() == "int" and actions.labels == tuple(range(len(actions)))
        return Labels("counted" if counts else "packed", layout, actions.keys)
    if not all(type(row) is tuple and all(type(n) is int and abs(n) < 2**63 for n in row) for row in actions):
        return None
    longest = max(map(len, actions))
    return Labels(
        "ragged", Number(int), np.array([(len(row), *row, *[0] * (longest - len(row))) for row in actions])
    )
