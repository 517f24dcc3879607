"""A learner's structs as the arrays and numbers of a checkpoint."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from playout.runtime.random import Random
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct


def snapshot(**structs: Struct) -> dict[str, Any]:
    """Every number and array in these structs and in those that they hold, uncopied, by dotted name.

    Simulators, actors, entries and tuples are left out.
    """
    return {
        path: _flat(getattr(owner, field))
        for name, top in structs.items()
        for path, owner, field in _walk(name, top)
    }


def refill(state: dict[str, Any], **structs: Struct) -> None:
    """Put a `snapshot` back. An array is filled in place, or replaced if its shape has changed."""
    for name, top in structs.items():
        for path, owner, field in _walk(name, top):
            old, new = getattr(owner, field), state[path]
            if isinstance(old, np.ndarray) and old.dtype.names:
                new = new.reshape(-1).view(old.dtype).reshape(new.shape[:-1])
            if isinstance(old, np.ndarray) and old.shape == new.shape:
                old[...] = new
            else:
                setattr(owner, field, np.array(new) if isinstance(old, np.ndarray) else new)


def _flat(value: Any) -> Any:
    """An array of records as bytes, along one more axis."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.reshape(-1).view(np.uint8).reshape(*value.shape, value.itemsize)
    return value


def _walk(path: str, struct: Struct) -> Iterator[tuple[str, Struct, str]]:
    for field in ["position"] if isinstance(struct, Random) else struct._layout:
        value = getattr(struct, field)
        if isinstance(value, np.ndarray | int | float):
            yield f"{path}.{field}", struct, field
        elif isinstance(value, Struct) and not isinstance(value, Simulator | Actor):
            yield from _walk(f"{path}.{field}", value)
