"""From the user's `points` and `nodes` to a discrete task."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from playout.dp.grid.advice import TRIES, continuous_fields, grid_advice, lattice_notes
from playout.dp.grid.nodes import MAX_NODES, Nodes
from playout.dp.grid.task import Gridded
from playout.dp.grid.walks import Walk, walk
from playout.errors import ModelError, NotEnumerableError, PlayoutError, UnboundedError
from playout.policies.axes import Axes
from playout.policies.uniform import RandomPolicy
from playout.problems.model_task import ModelTask
from playout.problems.task import Task
from playout.util.options import whole

T = TypeVar("T")

_RUNS = 2_000_000  # The default number of nodes keeps to about this many runs of `step`,
_LEAST_NODES = 7, 5, 3  # unless that would give fewer than these for one, two and more draws,
_MOST_NODES = 41  # or more than this.
_FIRST_STEPS = 2000
_COUNTED_STEPS = 24


@dataclass(frozen=True)
class GridPlan:
    """How a model is made discrete."""

    model: ModelTask
    axes: Axes
    nodes: int
    max_states: int
    notes: list[str]
    """What the user should know about their choice."""

    @classmethod
    def of(cls, task: Task, points: Any, nodes: int | None, max_states: int) -> GridPlan:
        """Check the user's options, and choose the number of nodes if they gave none."""
        if not isinstance(task, ModelTask):
            raise PlayoutError(f"points and nodes are for a po.Model, and {task.name} is not one.")
        axes = Axes(task.codec, {} if points is None else points)
        taken = walk(task, RandomPolicy(task), _FIRST_STEPS, TRIES)
        if continuous_fields(task, axes, taken) and (advice := grid_advice(task, axes)):
            raise NotEnumerableError(f"{task.name} has a continuous field without points.\n{advice}")
        count = _default_nodes(task, axes, taken) if nodes is None else whole("nodes", nodes)
        if count > MAX_NODES:
            raise PlayoutError(f"nodes must be at most {MAX_NODES:,}, not {count:,}.")
        return cls(task, axes, count, whole("max_states", max_states), lattice_notes(axes, taken))

    def run(self, method: Callable[[Task], T]) -> tuple[T, Gridded]:
        """Apply an exact method to the whole grid or, if that has impossible states, to those that can be reached."""
        task = Gridded(self.model, self.axes, self.nodes, self.max_states, is_whole=True)
        with suppress(ModelError, UnboundedError):
            return method(task), task
        task = Gridded(self.model, self.axes, self.nodes, self.max_states, is_whole=False)
        return method(task), task


def _default_nodes(task: ModelTask, axes: Axes, taken: Walk) -> int:
    """An odd number, so that the median is a node."""
    draws = max(_most_draws(task, taken), 1)
    states = axes.size * max(len(axes.exact_parts(taken.keys)), 1)
    if task.uses_step:
        states *= task.objective.horizon or 1
    runs = _RUNS / (100 if task.is_python else 1)
    affordable = (runs / (states * len(task.actions))) ** (1 / draws)
    count = int(np.clip(affordable, _LEAST_NODES[min(draws, len(_LEAST_NODES)) - 1], _MOST_NODES))
    return count - 1 + count % 2


def _most_draws(task: ModelTask, taken: Walk) -> int:
    """The most continuous draws in a call of `step`, over a sample of the walk's steps."""
    nodes = Nodes(3)
    sim = task.enumerator(nodes.pointer())
    most = 0
    for i in range(0, len(taken.keys), 1 + len(taken.keys) // _COUNTED_STEPS):
        nodes.n_draws = 0
        sim.tape.rewind()
        sim.tape.sample_rest(i << 32)
        sim.state[:] = taken.keys[i]
        sim.step_number = int(taken.steps[i])
        with suppress(ModelError):
            sim.step(int(taken.actions[i]))
        most = max(most, nodes.n_draws)
    return most
