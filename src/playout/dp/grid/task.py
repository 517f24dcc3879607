"""A continuous model as a discrete one: each next state moves to a corner of its cell, by one more random draw.

The corners' probabilities are the multilinear weights, so listing the outcomes interpolates the next state's value.
"""

from typing import Any

import numpy as np

from playout.dp.grid.nodes import Nodes
from playout.errors import TooManyStatesError
from playout.policies.axes import Axes, Cell
from playout.problems.model_task import ModelTask
from playout.problems.task import Identity, Task
from playout.runtime.index import copy_words
from playout.runtime.jit import compiler, inlined
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Simulator, private
from playout.runtime.struct import Struct


class Gridded(Task):
    """The `model` with its states on `axes`, and with `nodes` outcomes for each continuous draw.

    If it `is_whole`, every point of the grid is listed, and not only those that episodes reach.
    """

    def __init__(self, model: ModelTask, axes: Axes, nodes: int, max_states: int, is_whole: bool) -> None:
        self.model = model
        self.axes = axes
        self.nodes = nodes
        self.max_states = max_states
        self.is_whole = is_whole
        self.problem = model.problem
        self.name = model.name
        self.objective = model.objective
        self.actions = model.actions
        self.codec = model.codec
        self.route = model.route
        self.is_game = model.is_game
        self.uses_step = model.uses_step
        self.has_terminal_value = model.has_terminal_value
        self._listing: list[tuple[Cell, Nodes]] = []

    @property
    def identity(self) -> Identity:
        return self.model.identity

    def settings(self) -> dict[str, Any]:
        return self.model.settings()

    @property
    def has_continuous_draws(self) -> bool:
        """Whether listing has met any."""
        return any(nodes.n_draws for _, nodes in self._listing)

    def reach(self) -> dict[str, tuple[float, float]]:
        """The least and the greatest value that listing has met for each field, on the grid or beyond it."""
        lowest = np.min([cell.lowest for cell, _ in self._listing], axis=0)
        highest = np.max([cell.highest for cell, _ in self._listing], axis=0)
        return dict(zip(self.axes.points, zip(lowest.tolist(), highest.tolist())))

    def companions(self, keys: np.ndarray) -> np.ndarray:
        if not (self.is_whole and self.axes.points):
            return keys[:0]
        parts = self.axes.exact_parts(keys)
        if len(parts) * self.axes.size > self.max_states:
            raise TooManyStatesError(
                f"The grid has {len(parts) * self.axes.size:,} states or more, and max_states is "
                f"{self.max_states:,}. Give it fewer points, or raise max_states."
            )
        return self.axes.spread(parts)

    def simulator(self) -> Simulator:
        return self._around(self.model.simulator(), Cell(self.axes), is_listing=False)

    def enumerator(self) -> Simulator:
        cell = Cell(self.axes)
        nodes = Nodes(self.nodes)
        self._listing.append((cell, nodes))
        return self._around(self.model.enumerator(nodes.pointer()), cell, is_listing=True)

    def _around(self, inner: Simulator, cell: Cell, is_listing: bool) -> Simulator:
        if not self.axes.points:
            return inner
        rounding = _Rounding(inner, cell, is_listing)
        entries = {"start": _start, "step": _step}
        if inner.has_mask:
            entries |= {"allowed": _allowed, "choices": _choices}
        if inner.is_game:
            entries["player"] = _player
        if inner.has_terminal_value:
            entries["terminal_value"] = _terminal_value
        pointers = {name: FunctionPointer(entry, rounding) for name, entry in entries.items()}
        sim = Simulator(self.codec.width, len(self.actions), tape=inner.tape, **pointers)
        sim.is_python = inner.is_python
        return sim


class _Rounding(Struct):
    """The model's last outcome. Its own draws end at `position` on the tape, and the draw of the corner follows."""

    def __init__(self, inner: Simulator, cell: Cell, is_listing: bool) -> None:
        super().__init__(
            inner=inner,
            cell=cell,
            is_listing=is_listing,
            position=0,
            contrast=0.0,
            reward=0.0,
            n_corners=1,
            after=private(len(inner.state)),  # Corner 0.
        )

    @inlined
    def follow(self, sim: Simulator) -> Simulator:
        """The model's own simulator, put where `sim` is."""
        self.inner.set_state(sim.state)
        self.inner.step_number = sim.step_number
        return self.inner

    @inlined
    def can_resume(self, sim: Simulator) -> bool:
        """Whether this run differs from the last only in its corner. If so, the model need not run again."""
        tape = sim.tape
        if not (self.is_listing and tape.length > self.position):
            return False
        tape.position = self.position
        tape.contrast = self.contrast
        return True

    @inlined
    def remember(self, sim: Simulator, done: bool) -> None:
        self.position = sim.tape.position
        self.contrast = sim.tape.contrast
        copy_words(self.after, self.inner.state)
        self.n_corners = 1 if done else self.cell.locate(self.after)

    @inlined
    def draw_corner(self, sim: Simulator) -> None:
        cell = self.cell
        tape = sim.tape
        copy_words(sim.state, self.after)
        if self.n_corners == 1:
            return
        if self.is_listing:
            if tape.is_new():
                for corner in range(self.n_corners):
                    tape.offer(corner, cell.weight(corner))
            cell.move(sim.state, tape.take())
        else:
            drawn = 0
            for at in range(cell.n_open):
                drawn |= int(sim.rng.flip(cell.share[at])) << at
            cell.move(sim.state, drawn)


@compiler(_nrt=False)
def _start(rounding: _Rounding, sim: Simulator, _: int) -> int:
    if not rounding.can_resume(sim):
        rounding.inner.start()
        rounding.remember(sim, False)
    rounding.draw_corner(sim)
    return 0


@compiler(_nrt=False)
def _step(rounding: _Rounding, sim: Simulator, action: int) -> int:
    done = False
    if not rounding.can_resume(sim):
        rounding.reward, done = rounding.follow(sim).step(action)
        rounding.remember(sim, done)
    rounding.draw_corner(sim)
    sim.reward = rounding.reward
    return int(done)


@compiler(_nrt=False)
def _allowed(rounding: _Rounding, sim: Simulator, action: int) -> int:
    return int(rounding.follow(sim).allowed(action))


@compiler(_nrt=False)
def _choices(rounding: _Rounding, sim: Simulator, _: int) -> int:
    count = rounding.follow(sim).list_allowed()
    copy_words(sim.choices[:count], rounding.inner.choices)
    return count


@compiler(_nrt=False)
def _player(rounding: _Rounding, sim: Simulator, _: int) -> int:
    return rounding.follow(sim).player()


@compiler(_nrt=False)
def _terminal_value(rounding: _Rounding, sim: Simulator, _: int) -> int:
    sim.reward = rounding.follow(sim).terminal_value()
    return 0
