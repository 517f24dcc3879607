"""What a network sees of a state: the model's `features`, an image's bytes, or the state's own numbers."""

from __future__ import annotations

import dataclasses
import gc
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.parallel import run
from playout.problems.episode import Episode
from playout.problems.task import Task
from playout.runtime.codec import Boxed, Codec, Listed
from playout.runtime.index import copy_words
from playout.runtime.jit import kernel
from playout.runtime.layout import Array, Layout, Members, Misfit, Number, Text
from playout.runtime.random import MODEL, Random
from playout.runtime.readings import (
    BITS,
    byte_reading,
    cell_values,
    cells,
    field_reading,
    minding_odd_states,
    wide_cells,
)
from playout.runtime.simulator import Reading, Simulator

MAX_CATEGORIES = 20_000

Reader = Callable[[Simulator], Reading]
"""Makes the object that reads a simulator's state as a network's inputs."""


@dataclasses.dataclass(frozen=True)
class Features:
    """A network's input, described as JSON can hold it, so that it means the same for any form of the problem."""

    source: Literal["function", "bytes", "fields"]
    shape: tuple[int, ...]
    categories: list[list[int] | None] = dataclasses.field(default_factory=list)
    """For "fields": each of the state's cells is a quantity (None), or one of these codes, which are one-hot."""
    horizon: int = 0
    """If set, the last input is the fraction of it that is left."""
    max_pixel: float | None = None
    """For an image: its largest value."""
    origins: tuple[tuple[int, float], ...] = ()
    """For "fields": cells, each with the number that is taken from it before it is rounded to 32 bits."""
    bits: tuple[int, ...] = ()
    """For "fields": the cells that also get an input for each of their bits, after those of all the cells."""

    def to_json(self) -> dict[str, Any]:
        """The fields, by their names in policies' files and in checkpoints."""
        return {
            "source": self.source,
            "shape": self.shape,
            "categories": self.categories,
            "horizon": self.horizon,
            "brightest": self.max_pixel,
            "origins": self.origins,
            "bits": self.bits,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Features:
        """The features that `to_json` described."""
        return cls(
            source=stored["source"],
            shape=tuple(map(int, stored["shape"])),
            categories=stored.get("categories", []),
            horizon=int(stored.get("horizon", 0)),
            max_pixel=stored.get("brightest"),
            origins=tuple((int(cell), origin) for cell, origin in stored.get("origins", ())),
            bits=tuple(map(int, stored.get("bits", ()))),
        )

    def is_consistent(self) -> bool:
        """Whether the fields agree with each other, which those from a damaged file may not."""
        named_cells = [*self.bits, *dict(self.origins)]
        if not all(0 <= cell < len(self.categories) for cell in named_cells):
            return False
        if self.horizon < 0 or min(self.shape) <= 0:
            return False
        if self.source == "fields":
            from_cells = sum(len(codes) if codes else 1 for codes in self.categories)
            return from_cells + BITS * len(self.bits) + (self.horizon > 0) == self.size
        if self.source == "bytes":
            return self.horizon == 0
        return self.source == "function"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        """The 32-bit cells that one input takes."""
        return math.ceil(self.size / 4) if self.source == "bytes" else self.size

    def reader(self, codec: Codec, function: Any = None, task: Task | None = None) -> Reader:
        """What makes readings on simulators whose states are in `codec`. A `function` needs its `task`."""
        if self.source == "function":
            from playout.compiler.function import NumericFunction, StateFunction

            assert task is not None
            size = self.size - bool(self.horizon)
            sim = task.bystander()
            compiled = StateFunction(function, codec)
            return NumericFunction(compiled, size, sim, task.examples(), np.float32).reading
        return minding_odd_states(self._state_reader(codec), codec)

    def _state_reader(self, codec: Codec) -> Reader:
        layout, encoded = layout_and_rows(codec)
        if self.source == "bytes":
            if encoded is None and _is_bytes(layout) and layout.shape == self.shape:
                return byte_reading
        elif layout is not None and len(cells(layout)) == len(self.categories):
            return lambda sim: field_reading(
                sim, layout, self.categories, encoded, dict(self.origins), self.bits
            )
        raise PlayoutError(
            f"The network was made for other states: it takes {self}, and a state here is {layout}."
        )

    def __str__(self) -> str:
        if self.source == "bytes":
            return f"bytes of shape {self.shape}"
        return f"{len(self.categories) or self.size} {'features' if self.source == 'function' else 'fields'}"


def features_of(task: Task) -> Features:
    """The input for this task: `features` if the model has them, or else the state itself."""
    horizon = task.objective.horizon or 0
    if function := feature_function(task):
        return Features("function", _with_horizon(shape_given(function, task), horizon), horizon=horizon)
    layout, encoded = layout_and_rows(task.codec)
    if layout is None:
        raise PlayoutError(
            f"The states of {task.name} are not numbers in a fixed layout, so a network cannot read them. "
            "Give the model a method features(self, state) that returns numbers, or use po.QLearning()."
        )
    space = getattr(task, "observation_space", None)
    categories = list(_layout_categories(layout, encoded) if space is None else _space_categories(space))
    size = sum(len(codes) for codes in categories if codes is not None)
    if size > MAX_CATEGORIES:
        raise TooLargeError(
            f"A network would need an input for each of {size:,} unrelated labels, and takes {MAX_CATEGORIES:,}. "
            "Use po.QLearning(), or describe the states by numbers."
        )
    size += categories.count(None)
    if not size + horizon:
        raise PlayoutError(f"The states of {task.name} hold no numbers for a network to read.")
    is_array = isinstance(layout, Array) and not any(categories)
    max_pixel = _max_pixel(space) if is_array else None
    if max_pixel and horizon:
        raise PlayoutError(
            "An image has no place for the number of steps left. Use time_limit in place of horizon."
        )
    if is_array and _is_bytes(layout) and encoded is None and not horizon:
        return Features("bytes", layout.shape, max_pixel=max_pixel)
    shape = _with_horizon(layout.shape if is_array else (size,), horizon)
    return Features("fields", shape, [codes and list(codes) for codes in categories], horizon, max_pixel)


def feature_function(task: Task) -> Any:
    """The model's `features` method, or None."""
    function = getattr(task.problem, "features", None)
    return function if callable(function) else None


def layout_and_rows(codec: Codec) -> tuple[Any, np.ndarray | None]:
    """The layout of the encoded states, or None; and if states are a table's rows, each row's encoded state."""
    encoded = None
    if isinstance(codec, Listed):
        codec, encoded = codec.inner.plain(codec.keys)
        if isinstance(codec, Boxed):
            return None, None
    return getattr(codec, "layout", None), encoded


def _with_horizon(shape: tuple[int, ...], horizon: int) -> tuple[int, ...]:
    return (math.prod(shape) + 1,) if horizon else shape or (1,)


def _is_bytes(layout: Layout | None) -> bool:
    return isinstance(layout, Array) and layout.dtype in (np.uint8, bool) and layout.shape != ()


def shape_given(function: Any, task: Task) -> tuple[int, ...]:
    """The shape of the numbers that a model's `features` returns."""
    from playout.compiler.function import StateFunction, flatten

    def shape(value: Any) -> tuple[int, ...]:
        size = len(flatten(value))
        if not size:
            raise Misfit("features must return at least one number")
        return value.shape if isinstance(value, np.ndarray) else (size,)

    sim = task.simulator()
    sim.rng.restart(0, MODEL, 0)
    sim.start()
    return StateFunction(function, task.codec).call(lambda: task.codec.decode(sim.state), shape)


def _layout_categories(layout: Layout, encoded: np.ndarray | None) -> Iterator[Any]:
    """Names are categories, and so are a table's states if each is just a number."""
    if encoded is not None and isinstance(layout, Number) and layout.kind is int:
        yield np.unique(encoded).tolist()
        return
    for leaf, _ in layout.leaves():
        if isinstance(leaf, Text | Members):
            yield sorted(leaf.known if isinstance(leaf, Text) else leaf.members)
        else:
            yield from [None] * getattr(leaf, "size", 1)


def _space_categories(space: Any) -> Iterator[Any]:
    from gymnasium import spaces

    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _space_categories(part)
    elif isinstance(space, spaces.Discrete):
        yield range(space.start, space.start + space.n)
    elif isinstance(space, spaces.MultiDiscrete):
        yield from (range(start, start + count) for start, count in zip(space.start.flat, space.nvec.flat))
    else:
        yield from [None] * math.prod(space.shape)


def _max_pixel(space: Any) -> float | None:
    """The largest value of an observation that is an image, or a stack of them; None for any other."""
    shape = sorted(getattr(space, "shape", None) or ())
    is_grey = len(shape) == 2 and shape[0] >= 32 and space.dtype == np.uint8
    if not (is_grey or (len(shape) in (3, 4) and shape[-2] >= 5)):
        return None
    top = float(np.max(getattr(space, "high", 1)))
    return top if 0 < top < 1e30 else 1.0


_SAMPLE_STEPS = 2000
_PYTHON_SAMPLE_STEPS = 300
_MAX_SAMPLE_WORDS = 1 << 20
_EXACT = 2**24  # A float32 holds every int up to this.
_OFFSET = 2**12  # A number this many times its range spends half of a float32's digits on its offset.


def with_precision(features: Features, task: Task, may_add_inputs: bool) -> Features:
    """Keep states apart whose numbers have more digits than a network's 32-bit inputs.

    A number that varies little for its size gets an origin, and a large int gets an input for each of its bits.
    """
    if features.source != "fields" or features.max_pixel:
        return features
    layout, encoded = layout_and_rows(task.codec)
    wide = [cell for cell in wide_cells(layout) if features.categories[cell] is None]
    if not wide:
        return features
    states = _random_states(task) if encoded is None else encoded
    origins = []
    bits = []
    for cell, values in zip(wide, cell_values(layout, states, wide)):
        low, high = values.min().item(), values.max().item()
        size = max(abs(low), abs(high))
        if size > _OFFSET * max(high - low, low == high):
            origins.append((cell, low))
            size = high - low
        if isinstance(size, int) and size > _EXACT and may_add_inputs:
            bits.append(cell)
    shape = (features.size + BITS * len(bits),) if bits else features.shape
    return dataclasses.replace(features, shape=shape, origins=tuple(origins), bits=tuple(bits))


def _random_states(task: Task) -> np.ndarray:
    """The encoded states that a short spell of random play meets."""
    width = task.codec.width
    steps = min(_PYTHON_SAMPLE_STEPS if task.is_python else _SAMPLE_STEPS, max(_MAX_SAMPLE_WORDS // width, 2))
    states = np.empty((steps, width), np.int64)
    sim = task.simulator()
    sim.rng.restart(0, MODEL, 0)
    episode = Episode(1.0, limit=task.objective.step_limit)
    run(_play_randomly, sim, episode, Random(0), states, here=task.is_python)
    if task.route == "gymnasium" and task.problem.factory is None:
        del sim
        gc.collect()  # Gives the environment back, which may be the only one.
    return states


@kernel
def _play_randomly(sim: Simulator, episode: Episode, rng: Random, states: np.ndarray) -> None:
    for row in range(len(states)):
        if not episode.under_way:
            episode.start(sim)
        copy_words(states[row], sim.state)
        episode.take(sim, sim.random_action(rng))
