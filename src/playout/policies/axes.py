"""A grid over some fields of the state, and the multilinear weights of a state's neighbouring points."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from playout.errors import PlayoutError
from playout.runtime.codec import TAG, Boxed, Codec
from playout.runtime.index import StateIndex
from playout.runtime.jit import inlined
from playout.runtime.layout import Array, Group, Layout, Number
from playout.runtime.struct import Struct

MAX_AXES = 10
ON_POINT = 1e-9  # A state within this fraction of a cell from a point is on it.
_DTYPES = np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64)
_DOUBLE, _SINGLE, _WHOLE = range(3)


class Place(NamedTuple):
    """Where a number lies among the bytes of an encoded state."""

    offset: int
    dtype: np.dtype

    def column(self, keys: np.ndarray) -> np.ndarray:
        """A view of this number in each of the encoded states, which are contiguous."""
        return keys.view(self.dtype)[:, self.offset // self.dtype.itemsize]


def places_of(codec: Codec) -> dict[str, Place | None]:
    """Each field of the state by its name, with its place if it can be put on a grid."""
    layout = getattr(codec, "layout", None)
    if layout is None:
        return {}
    names = layout.columns(
        np.zeros((0, layout.width), np.int64), "" if getattr(layout, "names", 0) else "state"
    )
    return dict(zip(names, _places(layout, 0)))


def _places(layout: Layout, offset: int) -> Iterator[Place | None]:
    if isinstance(layout, Group):
        for field, start in zip(layout.fields, layout.starts):
            yield from _places(field, offset + 8 * start)
    elif isinstance(layout, Array):
        for i in range(layout.size):
            yield Place(offset + i * layout.dtype.itemsize, layout.dtype) if layout.dtype in _DTYPES else None
    elif isinstance(layout, Number) and layout.kind is not bool:
        yield Place(offset, np.dtype(np.float64 if layout.kind is float else np.int64))
    else:
        yield from (None for _ in layout.columns(np.zeros((0, layout.width), np.int64), ""))


class Axes:
    """The rising `points` of some fields, by name, for the states of one codec."""

    def __init__(self, codec: Codec, points: Any) -> None:
        """`points` is what the user gave: arrays by name, or one array for a state that is one number."""
        fields = places_of(codec)
        if not isinstance(points, Mapping):
            if len(fields) != 1:
                raise PlayoutError(
                    f"points must name its fields, as in points={{field: array}}. {_listing(fields)}"
                )
            points = dict.fromkeys(fields, points)
        if len(points) > MAX_AXES:
            raise PlayoutError(f"A grid can have at most {MAX_AXES} fields, not {len(points)}.")
        self.is_boxed = isinstance(codec, Boxed)
        self.places: dict[str, Place] = {}
        self.points: dict[str, np.ndarray] = {}
        for key, given in points.items():
            name = (
                key if key in fields else f"state_{key}"
            )  # A plain tuple's fields may go by their positions.
            if name not in fields:
                raise PlayoutError(
                    f"points names {key!r}, which is no field of the state. {_listing(fields)}"
                )
            if (place := fields[name]) is None:
                raise PlayoutError(
                    f"The field {name} cannot have points: it is not always a float or an int."
                )
            self.places[name] = place
            self.points[name] = _checked(name, given, place.dtype)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.points.values()))

    def __str__(self) -> str:
        return ", ".join(
            f"{name}: {len(points):,} points from {points[0]:.6g} to {points[-1]:.6g}"
            for name, points in self.points.items()
        )

    def laid_out(self, keys: np.ndarray) -> np.ndarray:
        """A copy of those encoded states whose fields can be read. The others are odd, and stay exact."""
        return keys[keys[:, -1] == 0 if self.is_boxed else keys[:, 0] >> 32 != TAG]

    def exact_parts(self, keys: np.ndarray) -> np.ndarray:
        """The distinct values that the fields without points take together, as encoded states."""
        keys = self.laid_out(keys)
        for place in self.places.values():
            place.column(keys)[:] = 0
        rows = StateIndex(keys.shape[1], len(keys))
        rows.extend(keys)
        return rows.keys[: rows.size]

    def spread(self, parts: np.ndarray) -> np.ndarray:
        """Each of the `exact_parts` at every point of the grid."""
        keys = np.repeat(parts, self.size, axis=0)
        for place, column in zip(self.places.values(), np.meshgrid(*self.points.values(), indexing="ij")):
            place.column(keys)[:] = np.tile(column.ravel(), len(parts))
        return keys


def _listing(fields: Mapping[str, Any]) -> str:
    if not fields:
        return "Make the state a number, or a tuple, NamedTuple, dataclass or array of fixed size."
    return f"The fields are {', '.join(list(fields)[:30])}."


def _checked(name: str, given: Any, dtype: np.dtype) -> np.ndarray:
    try:
        points = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim != 1 or len(points) < 2 or not np.isfinite(points).all():
        raise PlayoutError(
            f"The points of {name} must be two or more finite numbers, such as np.linspace(0, 1, 101)."
        )
    if dtype.kind == "i" and (points % 1).any():
        raise PlayoutError(f"The field {name} is an int, so its points must be whole. Or leave it exact.")
    points = points.astype(dtype) + dtype.type(0)  # Adding 0 turns -0.0 into 0.0, as in states.
    if not (np.diff(points) > 0).all():
        raise PlayoutError(
            f"The points of {name} must rise, with none twice. For a range, write np.linspace."
        )
    return points


class Cell(Struct):
    """The cell of the grid that holds a state. Beyond an edge, a state counts as on that edge.

    After `locate`, the corners are numbered from 0. `lowest` and `highest` are the extremes of all states so far.
    """

    n_open: int

    def __init__(self, axes: Axes) -> None:
        places = list(axes.places.values())
        points = list(axes.points.values())
        shifts = [8 * (place.offset % 8) for place in places]
        bits = [
            row.view(f"u{row.itemsize}").astype(np.uint64) << np.uint64(shift)
            for row, shift in zip(points, shifts)
        ]
        kept = [~(((1 << 8 * row.itemsize) - 1) << shift) % 2**64 for row, shift in zip(points, shifts)]
        super().__init__(
            is_boxed=axes.is_boxed,
            word=np.array([place.offset // 8 for place in places], np.uint64),
            shift=np.array(shifts, np.int64),
            kind=np.array([_DTYPES.index(place.dtype) for place in places], np.int64),
            other_bits=np.array(kept, np.uint64).view(
                np.int64
            ),  # Those of the word that are not the field's.
            first=np.cumsum([0, *map(len, points)]),
            points=np.concatenate([np.empty(0), *points]),
            bits=np.concatenate([np.empty(0, np.uint64), *bits]).view(np.int64),
            lowest=np.full(len(places), np.inf),
            highest=np.full(len(places), -np.inf),
            # The axes on which the state lies between two points, the lower of those, and the upper one's weight.
            n_open=0,
            axis=np.zeros(len(places), np.uint64),
            lower=np.zeros(len(places), np.uint64),
            share=np.zeros(len(places)),
        )

    @inlined
    def read(self, state: np.ndarray, axis: int) -> float:
        word = state[self.word[axis]]
        if self.kind[axis] == _DOUBLE:
            return np.int64(word).view(np.float64)
        if self.kind[axis] == _SINGLE:
            return np.float64(np.int32(word >> self.shift[axis]).view(np.float32))
        return np.float64(word)

    @inlined
    def write(self, state: np.ndarray, axis: int, point: np.uint64) -> None:
        word = self.word[axis]
        state[word] = state[word] & self.other_bits[axis] | self.bits[point]

    @inlined
    def locate(self, state: np.ndarray) -> int:
        """Move an encoded state to corner 0 of its cell, and return the number of corners."""
        self.n_open = 0
        if state[-1] != 0 if self.is_boxed else state[0] >> 32 == TAG:
            return 1
        points = self.points
        for axis in range(uint64(len(self.word))):
            x = self.read(state, axis)
            self.lowest[axis] = min(self.lowest[axis], x)
            self.highest[axis] = max(self.highest[axis], x)
            lower = uint64(self.first[axis])
            count = uint64(self.first[axis + uint64(1)] - 1) - lower
            while count > 1:  # A bisection without branches.
                half = count >> uint64(1)
                lower += half if points[lower + half] <= x else uint64(0)
                count -= half
            upper = lower + uint64(1)
            share = (x - points[lower]) / (points[upper] - points[lower])
            self.write(state, axis, upper if share >= 1 - ON_POINT else lower)
            if ON_POINT < share < 1 - ON_POINT:
                at = uint64(self.n_open)
                self.axis[at] = axis
                self.lower[at] = lower
                self.share[at] = share
                self.n_open += 1
        return 1 << self.n_open

    @inlined
    def weight(self, corner: int) -> float:
        weight = 1.0
        for at in range(uint64(self.n_open)):
            weight *= self.share[at] if (uint64(corner) >> at) & uint64(1) else 1 - self.share[at]
        return weight

    @inlined
    def move(self, state: np.ndarray, corner: int) -> None:
        """Move the state from any corner of its cell to this one."""
        for at in range(uint64(self.n_open)):
            self.write(state, self.axis[at], self.lower[at] + ((uint64(corner) >> at) & uint64(1)))
