"""The sources of random numbers that an environment may draw from besides its `np_random`."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

from playout.problems.gym.wrappers import layers

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
SOURCES = *GENERATORS, gymnasium.Space


def own_generators(env: Any) -> list[tuple[int, str]]:
    """The attributes that hold a generator other than `np_random`: their places in `layers`, and their names."""
    return [
        (depth, name)
        for depth, layer in enumerate(layers(env))
        for name, value in vars(layer).items()
        if isinstance(value, GENERATORS) and name != "_np_random"
    ]


def seed_source(source: Any, seed: int) -> None:
    """Seed one of the `SOURCES` in place."""
    if isinstance(source, np.random.Generator):
        source.bit_generator.state = type(source.bit_generator)(seed).state
    elif isinstance(source, gymnasium.Space):
        source._np_random = np.random.default_rng(seed)
    else:
        source.seed(seed)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


@contextmanager
def global_randomness_kept() -> Iterator[None]:
    """An environment may draw from `random` or `np.random`, so a trial seeds them, and then puts them back."""
    pythons = random.getstate()
    numpys = np.random.get_state()
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)
