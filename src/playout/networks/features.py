"""What a network sees of a state: the model's `features`, an image's bytes, or the state's own numbers."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.runtime.codec import Boxed, Codec, Listed
from playout.runtime.layout import Array, Layout, Members, Misfit, Number, Text
from playout.runtime.random import MODEL
from playout.runtime.readings import byte_reading, cells, field_reading, minding_odd_states

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.runtime.simulator import Reading, Simulator


import gc
from typing import TYPE_CHECKING

from playout.parallel import run
from playout.runtime.index import copy_words
from playout.runtime.jit import kernel
from playout.runtime.random import Random
from playout.runtime.readings import BITS, cell_values, wide_cells
from playout.runtime.simulator import Simulator

if TYPE_CHECKING:
    from playout.problems.task import Task

MAX_CATEGORIES = 20_000
Reader = Callable[["Simulator"], "Reading"]


@dataclasses.dataclass(frozen=True)
class Features:
    """A network's input, described as JSON can hold it, so that it means the same for any form of the problem."""

    source: Literal["function", "bytes", "fields"]
    shape: tuple[int, ...]
    categories: list[list[int] | None] = dataclasses.field(default_factory=list)
    """For "fields": each of the state's cells is a quantity (None), or one of these codes, which get an input each."""
    horizon: int = 0
    """If set, the last input is the share of it that is left."""
    brightest: float | None = None
    """For an image: its largest value."""
    origins: tuple[tuple[int, float], ...] = dataclasses.field(default=(), repr=False)
    """For "fields": cells, each with the number that is taken from it before it is rounded to 32 bits."""
    bits: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    """For "fields": the cells that also get an input for each of their bits, after those of all the cells."""

    @classmethod
    def of(cls, described: dict[str, Any]) -> Features:
        """The features whose fields were stored as JSON."""
        features = cls(**described)
        return dataclasses.replace(
            features,
            shape=tuple(map(int, features.shape)),
            horizon=int(features.horizon),
            origins=tuple((int(cell), origin) for cell, origin in features.origins),
            bits=tuple(map(int, features.bits)),
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def words(self) -> int:
        """The 32-bit cells that one input takes."""
        return -(-self.size // 4) if self.source == "bytes" else self.size

    def reader(self, codec: Codec, function: Any = None, task: Task | None = None) -> Reader:
        """What makes readings on simulators whose states are in `codec`. A `function` needs its `task`."""
        if self.source == "function":
            from playout.compiler.function import NumericFunction, StateFunction

            assert task is not None
            size, sim = self.size - bool(self.horizon), task.bystander()
            return NumericFunction(
                StateFunction(function, codec), size, sim, task.examples(), np.float32
            ).reading
        return minding_odd_states(self._state_reader(codec), codec)

    def _state_reader(self, codec: Codec) -> Reader:
        layout, keys = layout_and_keys(codec)
        if self.source == "bytes":
            if keys is None and _is_bytes(layout) and layout.shape == self.shape:
                return byte_reading
        elif layout is not None and len(cells(layout)) == len(self.categories):
            return lambda sim: field_reading(
                sim, layout, self.categories, keys, dict(self.origins), self.bits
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
        return Features("function", _with_horizon(_shape_given(function, task), horizon), horizon=horizon)
    layout, keys = layout_and_keys(task.codec)
    if layout is None:
        raise PlayoutError(
            f"The states of {task.name} are not numbers in a fixed layout, so a network cannot read them. "
            "Give the model a method features(self, state) that returns numbers, or use po.QLearning()."
        )
    space = getattr(task, "observation_space", None)
    categories = list(_layout_categories(layout, keys) if space is None else _space_categories(space))
    if (size := sum(len(codes) for codes in categories if codes is not None)) > MAX_CATEGORIES:
        raise TooLargeError(
            f"A network would need an input for each of {size:,} unrelated labels, and takes {MAX_CATEGORIES:,}. "
            "Use po.QLearning(), or describe the states by numbers."
        )
    size += categories.count(None)
    if not size + horizon:
        raise PlayoutError(f"The states of {task.name} hold no numbers for a network to read.")
    is_array = isinstance(layout, Array) and not any(categories)
    brightest = _brightest(space) if is_array else None
    if brightest and horizon:
        raise PlayoutError(
            "An image has no place for the number of steps left. Use time_limit in place of horizon."
        )
    if is_array and _is_bytes(layout) and keys is None and not horizon:
        return Features("bytes", layout.shape, brightest=brightest)
    shape = _with_horizon(layout.shape if is_array else (size,), horizon)
    return Features("fields", shape, [codes and list(codes) for codes in categories], horizon, brightest)


def feature_function(task: Task) -> Any:
    function = getattr(task.problem, "features", None)
    return function if callable(function) else None


def layout_and_keys(codec: Codec) -> tuple[Any, np.ndarray | None]:
    """The layout of the states' words, or None; and if states are row numbers, each row's words."""
    keys = None
    if isinstance(codec, Listed):
        codec, keys = codec.inner.plain(codec.keys)
        if isinstance(codec, Boxed):
            return None, None
    return getattr(codec, "layout", None), keys


def _with_horizon(shape: tuple[int, ...], horizon: int) -> tuple[int, ...]:
    return (math.prod(shape) + 1,) if horizon else shape or (1,)


def _is_bytes(layout: Layout | None) -> bool:
    return isinstance(layout, Array) and layout.dtype in (np.uint8, bool) and layout.shape != ()


def _shape_given(function: Any, task: Task) -> tuple[int, ...]:
    from playout.compiler.function import StateFunction, flatten

    def shape(value: Any) -> tuple[int, ...]:
        if not (size := len(flatten(value))):
            raise Misfit("features must return at least one number")
        return value.shape if isinstance(value, np.ndarray) else (size,)

    sim = task.simulator()
    sim.rng.restart(0, MODEL, 0)
    sim.start()
    return StateFunction(function, task.codec).call(lambda: task.codec.decode(sim.state), shape)


def _layout_categories(layout: Layout, keys: np.ndarray | None) -> Iterator[Any]:
    """Names are categories, and so are a table's states if each is just a number."""
    if keys is not None and isinstance(layout, Number) and layout.kind is int:
        yield np.unique(keys).tolist()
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


def _brightest(space: Any) -> float | None:
    """The largest value of an observation that is an image, or a stack of them; None for any other."""
    shape = sorted(getattr(space, "shape", None) or ())
    is_grey = len(shape) == 2 and shape[0] >= 32 and space.dtype == np.uint8
    if not (is_grey or (len(shape) in (3, 4) and shape[-2] >= 5)):
        return None
    top = float(np.max(getattr(space, "high", 1)))
    return top if 0 < top < 1e30 else 1.0


_STEPS, _PYTHON_STEPS, _MOST_WORDS = 2000, 300, 1 << 20
_EXACT = 2**24  # A float32 holds every int up to this.
_OFFSET = 2**12  # A number this many times its range spends half of a float32's digits on its offset.


def with_precision(features: Features, task: Task, may_add_inputs: bool) -> Features:
    """The features, with an origin for each number that varies little for its size, and bits for each large int."""
    if features.source != "fields" or features.brightest:
        return features
    layout, keys = layout_and_keys(task.codec)
    cells = [cell for cell in wide_cells(layout) if features.categories[cell] is None]
    if not cells:
        return features
    states, origins, bits = _random_states(task) if keys is None else keys, [], []
    for cell, values in zip(cells, cell_values(layout, states, cells)):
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
    """The words of the states that a short spell of random play meets."""
    steps = min(_PYTHON_STEPS if task.is_python else _STEPS, max(_MOST_WORDS // task.codec.width, 2))
    states, sim = np.empty((steps, task.codec.width), np.int64), task.simulator()
    sim.rng.restart(0, MODEL, 0)
    run(_play, sim, Random(0), task.objective.step_limit or steps, states, here=task.is_python)
    if task.route == "gymnasium" and task.problem.factory is None:
        del sim
        gc.collect()  # Gives the environment back, which may be the only one.
    return states


@kernel
def _play(sim: Simulator, rng: Random, limit: int, states: np.ndarray) -> None:
    steps_left = 0
    for row in range(len(states)):
        if not steps_left:
            sim.start()
            steps_left = limit
        copy_words(states[row], sim.state)
        done = sim.step(sim.random_action(rng))[1]
        steps_left = 0 if done or sim.truncated else steps_left - 1
