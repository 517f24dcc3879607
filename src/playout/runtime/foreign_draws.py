"""Noticing draws from Python's and NumPy's global generators, which libraries use unless they are given another."""

import ctypes
import functools
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from playout.errors import ModelError
from playout.runtime.faults import FOREIGN_RANDOMNESS, changing_line, place_of

_RERUNS = 20
_PYTHONS: Any = random.random.__self__  # type: ignore[attr-defined]
_NUMPYS: Any = np.random.random.__self__  # type: ignore[attr-defined]


def generator_states() -> tuple[Any, ...]:
    """What changes with every draw. The generators' own `getstate` takes longer than a light step of a model."""
    bits = np.random.get_bit_generator()  # type: ignore[attr-defined]
    return _memory_of(_PYTHONS).raw, _PYTHONS.gauss_next, _memory_of(_NUMPYS).raw, _memory_of(bits).raw


@functools.lru_cache(8)
def _memory_of(generator: Any) -> Any:
    """The object's bytes after its reference count, among which is its state. The cache keeps it alive."""
    header = object.__basicsize__
    return (ctypes.c_char * (type(generator).__basicsize__ - header)).from_address(id(generator) + header)


def refuse_if_drawing(function: Any, call: Callable[[], Any]) -> None:
    """Raise if `call`, which runs the user's `function`, draws every time.

    One change of the generators proves nothing: another thread may have drawn, or a cache been filled.
    """
    for _ in range(_RERUNS):
        before = generator_states()
        with suppress(Exception):
            call()
        if generator_states() == before:
            return
    place = changing_line(generator_states, call) or place_of(function)
    raise ModelError(place.say(FOREIGN_RANDOMNESS))
