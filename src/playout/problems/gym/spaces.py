"""Gymnasium's spaces as playout's states and actions."""

import itertools
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from playout.errors import PlayoutError, TooLargeError
from playout.runtime.actions import MAX_ACTIONS
from playout.runtime.codec import Boxed, Codec, Packed
from playout.runtime.interpreter import brief
from playout.runtime.layout import Array, Group, Layout, Misfit, Number

Writer = Callable[[Any], None]


def state_codec(space: Any) -> Codec:
    """The codec for observations. Arrays keep their dtype, so an image takes a byte a pixel."""
    return Boxed() if isinstance(space, spaces.Text) else Packed(_layout(space))


def _layout(space: Any) -> Layout:
    if isinstance(space, spaces.Discrete):
        return Number(int)
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        return Array(space.shape, space.dtype)
    if isinstance(space, spaces.Tuple):
        return Group(map(_layout, space))
    if isinstance(space, spaces.Dict):
        return Group(map(_layout, space.values()), dict, list(space))
    raise PlayoutError(
        f"Observations from {space} have no fixed shape. Wrap the environment to give Discrete, Box, "
        "MultiDiscrete or MultiBinary observations, or a Tuple or Dict of them."
    )


def writer(space: Any, codec: Codec, encoded: np.ndarray) -> Writer:
    """A function that copies an observation into `encoded` as `codec` would, or raises `Misfit`."""
    if isinstance(codec, Packed):
        return _writer(space, codec.layout, encoded)
    return lambda observation: np.copyto(encoded, codec.encode(observation))


def _writer(space: Any, layout: Any, encoded: np.ndarray) -> Writer:
    if isinstance(space, spaces.Tuple) and all(isinstance(part, spaces.Discrete) for part in space):
        pack_into = struct.Struct(f"{len(space)}q").pack_into
        cells = encoded.data.cast("B")

        def write_numbers(numbers: Any) -> None:
            try:
                pack_into(cells, 0, *numbers)
            except struct.error:
                cells[: 8 * len(space)] = layout.pack(numbers)

        return write_numbers
    if isinstance(layout, Group):
        names: Any = layout.names or range(len(layout.fields))
        parts = [
            (name, _writer(space[name], field, encoded[at:]))
            for name, field, at in zip(names, layout.fields, layout.starts)
        ]

        def write_group(observation: Any) -> None:
            if len(observation) != len(parts):
                raise Misfit(f"it has {len(observation)} parts")
            for name, write in parts:
                write(observation[name])

        return write_group
    if isinstance(layout, Array):
        shape = layout.shape
        dtype = layout.dtype
        ndarray = np.ndarray
        view = encoded[: layout.width].view(dtype)[: layout.size].reshape(shape)

        def write_array(array: Any) -> None:
            if type(array) is not ndarray or array.shape != shape or array.dtype is not dtype:
                array = layout.unpack(layout.pack(array))
            view[...] = array

        return write_array
    word = encoded.data
    low = int(space.start)
    high = int(space.start + space.n)

    def write_number(number: Any) -> None:
        try:
            word[0] = number
        except TypeError:  # Such as 3.0.
            word[0] = layout.unpack(layout.pack(number))
        if not low <= word[0] < high:
            raise Misfit(f"{number} is not from {low} to {high - 1}")

    return write_number


def action_ranges(space: Any) -> list[range]:
    """The values that each part of an action can take."""
    if isinstance(space, spaces.Discrete):
        return [range(space.start, space.start + space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return [range(start, start + count) for start, count in zip(space.start.flat, space.nvec.flat)]
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    if isinstance(space, spaces.Tuple) and all(isinstance(part, spaces.Discrete) for part in space):
        return [action_ranges(part)[0] for part in space]
    raise PlayoutError(
        f"playout chooses among a finite list of actions, and the action space is {space}. "
        "For continuous actions, wrap the environment in gymnasium.wrappers.DiscretizeAction."
    )


def action_labels(space: Any) -> Any:
    """The actions: numbers, or tuples of numbers if they have several parts."""
    ranges = action_ranges(space)
    if math.prod(map(len, ranges)) > MAX_ACTIONS:
        raise TooLargeError(
            f"{space} has more than {MAX_ACTIONS:,} actions. Split a choice over several steps."
        )
    return ranges[0] if isinstance(space, spaces.Discrete) else list(itertools.product(*ranges))


def action_maker(space: Any, labels: tuple[Any, ...]) -> Callable[[int], Any]:
    """A function from an action's index to what the environment's `step` takes."""
    if isinstance(space, spaces.Discrete | spaces.Tuple):
        return labels.__getitem__
    return lambda index: np.array(labels[index], space.dtype).reshape(space.shape)


def joint_mask(mask: Any, space: Any, masks: bool | str | None = None) -> np.ndarray:
    """A flag for each action, from that or from a flag for each value of each of its parts.

    Where the two have the same length, `masks` may say which it is. A tuple of arrays has one for each part.
    """
    sizes = [len(values) for values in action_ranges(space)]
    flags = np.concatenate(list(map(np.ravel, mask))) if isinstance(mask, tuple) else np.ravel(mask)
    if flags.dtype != bool and not ((flags == 0) | (flags == 1)).all():
        raise Misfit(
            f"an action mask has 1 or True for each allowed action and 0 for the others, not {brief(mask)}"
        )
    by_action = flags != 0
    fits_actions = len(flags) == math.prod(sizes)
    if len(flags) != sum(sizes) or (fits_actions and masks == "by-action"):
        if not fits_actions:
            raise Misfit(
                f"the action mask has {len(flags)} entries, and there are {math.prod(sizes)} actions"
            )
        return by_action
    parts = np.split(by_action, np.cumsum(sizes)[:-1])
    by_part = np.all(np.meshgrid(*parts, indexing="ij"), axis=0).ravel()
    is_stated = masks == "by-part" or (isinstance(mask, tuple) and len(mask) == len(sizes))
    if fits_actions and not is_stated and (by_part != by_action).any():
        raise Misfit(
            f"the action mask {brief(mask)} could have a flag for each action of {space}, or one for each value of "
            'each part. Say which in po.problem: masks="by-action" or masks="by-part"'
        )
    return by_part
