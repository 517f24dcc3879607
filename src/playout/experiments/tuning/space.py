"""The settings that a rule may have, and the vector of real numbers that stands for each."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.errors import PlayoutError, TooLargeError

MAX_COORDINATES = 1000
_LARGEST = 1e15  # Whole numbers up to this size are exact as floats.
_RANGE_WIDTH = 4.0  # In coordinates, whose first spread is 1.
_MARGIN = 0.04  # The share of a range by which it is extended, so that its very ends are tried too.
_MOST_PAIRED = 12  # With up to this many whole numbers, neighbours also differ in two of them.

Setting = tuple[float, ...]
"""Every number of the parameters, in order. A choice counts as its position."""


@dataclass(frozen=True)
class Numbers:
    """A number or an array: within `low` and `high`, or else anywhere around `start`. The arrays are flat."""

    shape: tuple[int, ...] | None  # None for a plain number.
    is_whole: bool
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def size(self) -> int:
        return len(self.start)

    width = size

    @property
    def is_bounded(self) -> bool:
        return bool(self.high[0] < _LARGEST)

    def decode(self, coordinates: np.ndarray) -> np.ndarray:
        """The numbers at these coordinates. A range is mirrored at its ends, so that every vector is a setting."""
        if self.is_bounded:
            share = 1 - np.abs((coordinates / _RANGE_WIDTH + 0.5) % 2 - 1)
            values = self.start + (share - 0.5) * self._span
        else:
            values = self.start + coordinates * self._scale
        return np.clip(np.rint(values) if self.is_whole else values, self.low, self.high)

    def encode(self, values: np.ndarray) -> np.ndarray:
        unit = self._span / _RANGE_WIDTH if self.is_bounded else self._scale
        return (values - self.start) / np.where(unit > 0, unit, 1.0)

    @property
    def _span(self) -> np.ndarray:
        return self.high - self.low + 1 if self.is_whole else (self.high - self.low) * (1 + 2 * _MARGIN)

    @property
    def _scale(self) -> np.ndarray:
        """How far from `start` to look at first: half its size. Zeros in an array are taken for weights in a sum."""
        sizes = np.abs(self.start)
        typical = sizes.mean() or (4.0 if self.size == 1 else 1 / np.sqrt(self.size))
        return np.maximum(np.maximum(sizes, typical) / 2, 2.0 * self.is_whole)

    def value(self, values: np.ndarray) -> Any:
        typed = values.astype(np.int64 if self.is_whole else np.float64)
        return typed.item() if self.shape is None else typed.reshape(self.shape)

    def moves(self, position: int, now: float) -> list[float]:
        """The values next to this one."""
        beside = (now - 1, now + 1) if self.is_whole else ()
        return [value for value in beside if self.low[position] <= value <= self.high[position]]


@dataclass(frozen=True)
class Choices:
    """One of `values`. Numbers lie in order along one coordinate. Otherwise each has its own, and the largest wins."""

    values: tuple[Any, ...]
    is_ordered: bool

    size = 1
    shape = None
    is_bounded = True

    @property
    def width(self) -> int:
        return 1 if self.is_ordered else len(self.values)

    @property
    def _positions(self) -> Numbers:
        return _range("", 0, len(self.values) - 1)

    def decode(self, coordinates: np.ndarray) -> np.ndarray:
        return self._positions.decode(coordinates) if self.is_ordered else np.array([coordinates.argmax()])

    def encode(self, values: np.ndarray) -> np.ndarray:
        return self._positions.encode(values) if self.is_ordered else 1.0 * (np.arange(self.width) == values)

    def value(self, values: np.ndarray) -> Any:
        return self.values[int(values[0])]

    def moves(self, position: int, now: float) -> list[float]:
        if self.is_ordered:
            return self._positions.moves(position, now)
        return [float(other) for other in range(len(self.values)) if other != now]


class Space:
    """The parameters that `po.tune` was given. The origin of its coordinates is the start, or a range's middle."""

    def __init__(self, parameters: Any) -> None:
        if not (isinstance(parameters, Mapping) and parameters and all(type(n) is str for n in parameters)):
            raise PlayoutError(
                f'Say what to tune, by name, as in {{"level": (10, 60)}}. {parameters!r} does not.'
            )
        self.parts = {name: _read(name, given) for name, given in parameters.items()}
        self.width = sum(part.width for part in self.parts.values())
        if self.width > MAX_COORDINATES:
            raise TooLargeError(
                f"These are {self.width:,} numbers and choices, and at most {MAX_COORDINATES:,} can be tuned. "
                "For so many, learn a policy: po.FittedPolicyIteration()."
            )
        self.is_bounded = np.concatenate([[part.is_bounded] * part.width for part in self.parts.values()])

    def _split(self, vector: Any, length: str) -> Iterator[tuple[str, Numbers | Choices, np.ndarray]]:
        vector = np.asarray(vector, float)
        first = 0
        for name, part in self.parts.items():
            end = first + getattr(part, length)
            yield name, part, vector[first:end]
            first = end

    def decode(self, coordinates: np.ndarray) -> Setting:
        pieces = [part.decode(own) for _, part, own in self._split(coordinates, "width")]
        return tuple(np.concatenate(pieces).tolist())

    def encode(self, setting: Setting) -> np.ndarray:
        return np.concatenate([part.encode(own) for _, part, own in self._split(setting, "size")])

    def parameters(self, setting: Setting) -> dict[str, Any]:
        """The setting as the rule takes it."""
        return {name: part.value(own) for name, part, own in self._split(setting, "size")}

    def neighbors(self, setting: Setting) -> list[Setting]:
        """The settings that differ by a step in one whole number or choice; in a small space, also in two."""
        places = [(part, position) for part in self.parts.values() for position in range(part.size)]
        moves = [
            {index: value}
            for index, (part, position) in enumerate(places)
            for value in part.moves(position, setting[index])
        ]
        if len(moves) <= _MOST_PAIRED:
            moves += [a | b for a, b in itertools.combinations(moves, 2) if a.keys() != b.keys()]
        return [tuple(move.get(index, now) for index, now in enumerate(setting)) for move in moves]

    def edges(self, setting: Setting) -> Iterator[tuple[str, float]]:
        """Each number that lies at an end of its range, or within a hundredth of it, with that end."""
        for name, part, own in self._split(setting, "size"):
            if isinstance(part, Numbers) and part.is_bounded:
                for label, value, low, high in zip(element_names(name, part.shape), own, part.low, part.high):
                    reach = 0.0 if part.is_whole else (high - low) / 100
                    if low < high and min(value - low, high - value) <= reach:
                        yield label, low if value - low <= reach else high


def element_names(name: str, shape: tuple[int, ...] | None) -> list[str]:
    """`name` for a number, and `name[0]`, `name[1]` and so on for an array."""
    if not shape:
        return [name]
    return [f"{name}[{', '.join(map(str, index))}]" for index in np.ndindex(shape)]


def _read(name: str, given: Any) -> Numbers | Choices:
    if isinstance(given, set | frozenset) and given:
        values = [value.item() if isinstance(value, np.generic) else value for value in given]
        is_ordered = all(isinstance(value, numbers.Real) for value in values)
        # A set's own order varies between processes.
        key = float if is_ordered else lambda value: getattr(value, "__qualname__", None) or repr(value)
        return Choices(tuple(sorted(values, key=key)), is_ordered)
    if isinstance(given, tuple) and len(given) == 2:
        return _range(name, *given)
    if isinstance(given, list):
        raise PlayoutError(
            f"{name} is a list, which is ambiguous. Give a tuple for a range, (10, 60); a set for choices, "
            "{10, 60}; or a NumPy array for a place to start, np.array([10, 60])."
        )
    start = _numbers(name, given)
    shape = start.shape if isinstance(given, np.ndarray) else None
    far = np.full(start.size, _LARGEST)
    return Numbers(shape, start.dtype.kind != "f", start.astype(float).ravel(), -far, far)


def _range(name: str, first: Any, last: Any) -> Numbers:
    low, high = _numbers(name, first), _numbers(name, last)
    is_whole = "f" not in (low.dtype.kind, high.dtype.kind)
    if low.ndim and high.ndim and low.shape != high.shape:
        raise PlayoutError(f"The ends of the range of {name} differ in shape: {low.shape} and {high.shape}.")
    shape = low.shape or high.shape or None
    low, high = (end.astype(float).ravel() for end in np.broadcast_arrays(low, high))
    if (low > high).any():
        raise PlayoutError(f"A range is (lowest, highest), and that of {name} is {(first, last)!r}.")
    return Numbers(shape, is_whole, (low + high) / 2, low, high)


def _numbers(name: str, given: Any) -> np.ndarray:
    array = np.asarray(given if isinstance(given, numbers.Real | np.ndarray) else None)
    if array.dtype.kind not in "iuf" or not array.size:
        raise PlayoutError(
            f"{name} cannot be tuned from {given!r}. Give a range such as (10, 60), a number or a NumPy array to "
            "start from, or a set of choices such as {False, True}."
        )
    if not (np.abs(array.astype(float)) < _LARGEST).all():
        raise PlayoutError(f"The numbers for {name} must be finite and below {_LARGEST:g}, unlike {given!r}.")
    return array
