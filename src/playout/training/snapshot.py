"""A learner's attributes as the arrays and numbers of a checkpoint, under names that never change."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np

Fields = Mapping[str, str]
"""For each name in a checkpoint, the dotted path of the attribute that it holds.

The names belong to the stored format. When an attribute is renamed, only its path changes.
"""

CLOCK_AND_CURVE: Fields = {
    "clock.steps": "clock.steps",
    "clock.episodes": "clock.episodes",
    "curve.sums": "curve.sums",
    "curve.used": "curve.used",
    "curve.per_bin": "curve.per_bin",
    "curve.in_last": "curve.in_last",
}
"""What every learner has."""

TIME_BUDGET: Fields = {
    "clock.seconds": "clock.seconds",
    "clock.time_used": "clock.time_used",
    "clock.max_steps": "clock.max_steps",
}
"""What a run with a budget of seconds has too."""


def read_fields(root: object, fields: Fields) -> dict[str, Any]:
    """The numbers and arrays of `root` that `fields` lists, uncopied, by their stored names."""
    return {name: _flat(attrgetter(path)(root)) for name, path in fields.items()}


def restore_fields(root: object, fields: Fields, state: Mapping[str, Any]) -> None:
    """Put back what `read_fields` gave. An array is filled in place, or replaced if its shape has changed."""
    for name, path in fields.items():
        owner_path, _, attribute = path.rpartition(".")
        owner = attrgetter(owner_path)(root) if owner_path else root
        old = getattr(owner, attribute)
        new = state[name]
        if not isinstance(old, np.ndarray):
            setattr(owner, attribute, new)
            continue
        if old.dtype.names:
            new = new.reshape(-1).view(old.dtype).reshape(new.shape[:-1])
        if old.shape == new.shape:
            old[...] = new
        else:
            setattr(owner, attribute, np.array(new))


def _flat(value: Any) -> Any:
    """An array of records as bytes, along one more axis."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.reshape(-1).view(np.uint8).reshape(*value.shape, value.itemsize)
    return value
