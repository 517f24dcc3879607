"""The types of the arguments that the public functions share, for users' own annotations."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, Union

import numpy as np

if TYPE_CHECKING:
    import gymnasium

    from playout.policies.policy import Policy
    from playout.problems.gym.environment import Environment
    from playout.problems.model import Model
    from playout.problems.tables.table import Table
    from playout.problems.task import Task
    from playout.training.learner import Method


class Frame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def columns(self) -> Any: ...


PathLike: TypeAlias = str | os.PathLike[str]
"""The name of a file or a folder."""

ProblemLike: TypeAlias = Union[
    "Model[Any, Any]",
    "Table",
    "Environment",
    "Task",
    "gymnasium.Env[Any, Any]",
    "gymnasium.envs.registration.EnvSpec",
    Callable[..., Any],
    Frame,
    PathLike,
]
"""A model or its class, a table, a Gymnasium environment, id or factory, a zoo name, a file, or a data frame."""

PolicyLike: TypeAlias = Union[
    "Policy", Callable[..., Any], Mapping[Any, Any], Sequence[Any], np.ndarray, Frame, PathLike
]
"""A `Policy`, "random", a function of the state, a dict, an array, a file, or a data frame."""

MethodLike: TypeAlias = Union["Method", "type[Method]", str]
"""A learning method, its class, or its name, such as "q-learning"."""

LogLike: TypeAlias = Frame | PathLike
"""A log of decisions, as a file or a data frame."""

Points: TypeAlias = Mapping[Any, Sequence[float] | np.ndarray] | Sequence[float] | np.ndarray
"""A grid: the rising points of each continuous field by its name, or those of a state that is one number."""
