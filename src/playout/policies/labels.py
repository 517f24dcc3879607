"""States and actions on their way into a stored file, and back."""

from typing import Any

import numpy as np

from playout.io.storage import Stored
from playout.runtime.actions import Actions
from playout.runtime.codec import Boxed, Codec, Listed, Packed, codec_from_description
from playout.runtime.descriptions import describe_value, value_from_description
from playout.runtime.layout import Members, Misfit, Text


def store_states(codec: Codec, keys: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """A description as JSON, and the keys to store with it."""
    codec, keys = codec.plain(keys)
    return codec.describe(), keys


def restore_states(stored: Stored, description: Any, keys: np.ndarray) -> Listed:
    """The states that `store_states` gave, each of which is checked to stand for a value."""
    with stored.checking():
        try:
            codec = codec_from_description(description)
        except Misfit as misfit:
            raise ValueError(misfit) from None
        assert isinstance(codec, Packed | Boxed)
        fits = keys.dtype == np.int64 and keys.shape[1:] == (codec.width,)
        stored.require(fits, "its states are not of the size that it describes")
        laid_out = keys
        if isinstance(codec, Boxed):
            known = (keys[:, -1] >= (codec.layout is None)) & (keys[:, -1] <= len(codec.kept))
            stored.require(known.all(), "it lists a state that it does not describe")
            laid_out = keys[keys[:, -1] == 0]
        for leaf, at in codec.layout.leaves() if codec.layout else ():
            if isinstance(leaf, Text | Members):
                codes = list(leaf.known if isinstance(leaf, Text) else leaf.members)
                stored.require(
                    np.isin(laid_out[:, at], codes).all(), "a state has a name that it does not list"
                )
        if len(keys):
            codec.decode(keys[0])
    return Listed(codec, keys)


def store_actions(actions: Actions) -> list[Any]:
    return [label if type(label) in (int, str) else describe_value(label) for label in actions]


def restore_actions(description: Any) -> Actions:
    return Actions([value_from_description(label) for label in description])
