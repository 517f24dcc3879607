"""A policy and values that were found at the points of a grid, for the states between those too."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from playout.errors import PlayoutError
from playout.io import storage
from playout.policies.axes import Axes, Cell, places_of
from playout.policies.policy import Policy
from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.table import restore as restore_table
from playout.policies.values import QValues, Values
from playout.results import Summary
from playout.runtime.cache import digest
from playout.runtime.codec import Listed
from playout.runtime.fingerprint import fingerprint
from playout.runtime.index import copy_words
from playout.runtime.jit import compiler, inlined
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct

if TYPE_CHECKING:
    from playout.problems.task import Task

KIND = "grid policy"
_MAX_REGRETS = 100_000_000  # Steps times states times actions. Beyond that, the neighbouring points vote.
_LEAST_REGRET = 1e-30  # That of an action which ties with the chosen one, so that the choice stands.


class GridPolicy(TablePolicy):
    """In any state, the allowed action that is best by the interpolated action values of the neighbouring points.

    `table` has the choices at the points, and `q` their action values. Without `q`, the points vote by their weights.
    If the table lacks all the neighbours, the nearest state that it has stands for them.
    """

    name = "Grid policy"
    is_simple = False

    def __init__(self, table: TablePolicy, axes: Axes, q: QValues | None = None) -> None:
        super().__init__(table.states, table.actions, choices=table.choices, task=table.task)
        self.axes = axes
        self._q = q
        self._local = threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"regrets": self.regrets, "_q": None, "_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    @functools.cached_property
    def regrets(self) -> np.ndarray:
        """By step, point and action: how much less it is worth than the choice, or infinity if it is not allowed."""
        shape = *self.choices.shape, len(self.actions)
        if self._q is None or np.prod(shape) > _MAX_REGRETS:
            return np.empty((0, *shape[1:]), np.float32)
        regrets = np.empty(shape, np.float32)
        rows = np.arange(len(self.states))
        for step, choices in enumerate(self.choices):
            q = self._q.layers[step]
            with np.errstate(invalid="ignore", over="ignore"):
                gaps = np.abs(q - q[rows, choices][:, None])
                regrets[step] = np.maximum(np.where(np.isnan(gaps), np.inf, gaps), _LEAST_REGRET)
            regrets[step, rows, choices] = 0.0
        return regrets

    def __call__(self, state: Any, step: int = 0) -> Any:
        return self.actions[self._act_in(state, step)[0]]

    def weights(self, state: Any, step: int) -> np.ndarray:
        return 1.0 * (np.arange(len(self.actions)) == self._act_in(state, step)[0])

    def weights_within(self, state: Any, step: int, mask: np.ndarray) -> np.ndarray:
        _, neighbours = self._act_in(state, step)
        return 1.0 * (np.arange(len(self.actions)) == neighbours.best(np.flatnonzero(mask), True))

    def _act_in(self, state: Any, step: int) -> tuple[int, _Neighbours]:
        """The action's index, from this thread's own actor."""
        if not hasattr(self._local, "actor"):
            if self.task:
                sim = self.task.bystander()
            else:
                sim = Simulator(self.states.inner.width, len(self.actions), start=NOTHING, step=NOTHING)
            self._local.actor = self.actor(sim)
        actor = self._local.actor
        actor.sim.state[:] = self.states.inner.encode(state)
        return actor.act(step), actor.act_pointer.data

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        return Actor(sim, FunctionPointer(_act, _Neighbours(self)))

    def bind(self, task: Task) -> TablePolicy:
        if task is self.task:
            return self
        table = super().bind(task)
        if isinstance(task.codec, Listed):  # A table's states are the points themselves.
            return table
        if len(table.states) != len(self.states):
            raise PlayoutError(f"The policy is for another problem: {task.name} lacks some of its states.")
        names = dict(zip(places_of(self.states.inner), places_of(task.codec)))
        points = {names.get(name, name): row for name, row in self.axes.points.items()}
        bound = GridPolicy(table, Axes(task.codec, points))
        bound.regrets = self.regrets
        if task.actions.labels != self.actions.labels:
            bound.regrets = np.full((*self.regrets.shape[:2], len(task.actions)), np.inf, np.float32)
            bound.regrets[..., [*map(task.actions.index, self.actions)]] = self.regrets
        return bound

    @property
    def fingerprint(self) -> str:
        return digest(super().fingerprint, fingerprint((*self.axes.points.items(), self.regrets)))

    def _contents(self) -> storage.Contents:
        _, metadata, arrays = super()._contents()
        points = {name: row.tolist() for name, row in self.axes.points.items()}
        return storage.Contents(KIND, {**metadata, "points": points}, {**arrays, "regrets": self.regrets})

    def summary(self) -> Summary:
        listed = super().summary()
        facts = {"grid": str(self.axes)} if self.axes.points else {}
        return Summary(listed.title, facts, listed.grids, ["It acts in the states between these too."])


class _Neighbours(Struct):
    """One actor's work: by action, the `weight` of the neighbours that allow it, and the sum of their `regret`."""

    total: float

    def __init__(self, policy: GridPolicy) -> None:
        width = policy.states.inner.width
        is_float = np.zeros(width, np.bool_)
        for place in places_of(policy.states.inner).values():
            if place and place.dtype == np.float64:
                is_float[place.offset // 8] = True
        super().__init__(
            cell=Cell(policy.axes),
            index=policy.states.index,
            choices=policy.choices,
            regrets=policy.regrets,
            knows_mask=policy.task is not None,
            refuse_step=FunctionPointer.python(lambda actor, step: policy._choice(0, step)),
            is_float=is_float,
            state=np.zeros(width, np.int64),
            total=0.0,
            weight=np.zeros(len(policy.actions)),
            regret=np.zeros(len(policy.actions)),
        )

    @inlined
    def add(self, layer: int, row: int, weight: float) -> None:
        self.total += weight
        for action in range(len(self.weight)):
            if len(self.regrets):
                regret = np.float64(self.regrets[layer, row, action])
            else:
                regret = 1.0 * (action != self.choices[layer, row])
            if regret < np.inf:
                self.weight[action] += weight
                self.regret[action] += weight * regret

    @compiler(_nrt=False)
    def nearest(self, layer: int) -> int:
        """The row with a choice whose numbers differ least from those of `state`, in sum."""
        nearest = 0
        least = np.inf
        for row in range(self.index.size):
            distance = 0.0
            for word in range(len(self.state)):
                ours = np.int64(self.state[word])
                theirs = np.int64(self.index.keys[row, word])
                if self.is_float[word]:
                    distance += abs(ours.view(np.float64) - theirs.view(np.float64))
                else:  # Strings have huge codes, whose differences mean nothing.
                    distance += min(abs(1.0 * ours - 1.0 * theirs), 1e9)
            if distance < least and self.choices[layer, row] != UNKNOWN:
                nearest = row
                least = distance
        return nearest

    @compiler(_nrt=False)
    def best(self, actions: np.ndarray, are_allowed: bool) -> int:
        """The action with the least regret. Unless all `are_allowed`, those that most neighbours allow come first."""
        best = actions[0]
        most_support = 0.0
        least = np.inf
        for action in actions:
            if self.weight[action] > 0:
                support = 1.0 if are_allowed else self.weight[action]
                regret = self.regret[action] / self.weight[action]
                if support > most_support or (support == most_support and regret < least):
                    best = action
                    most_support = support
                    least = regret
        return best


@compiler(_nrt=False)
def _act(neighbours: _Neighbours, actor: Actor, step: int) -> int:
    layer = step if len(neighbours.choices) > 1 else 0
    if not 0 <= layer < len(neighbours.choices):
        call(neighbours.refuse_step, actor, step)
    neighbours.total = 0.0
    for action in range(len(neighbours.weight)):
        neighbours.weight[action] = neighbours.regret[action] = 0.0
    cell = neighbours.cell
    copy_words(neighbours.state, actor.sim.state)
    for corner in range(cell.locate(neighbours.state)):
        cell.move(neighbours.state, corner)
        row = neighbours.index.find(neighbours.state)
        if row >= 0 and neighbours.choices[layer, row] != UNKNOWN:
            neighbours.add(layer, row, cell.weight(corner))
    if neighbours.total == 0:
        neighbours.add(layer, neighbours.nearest(layer), 1.0)
    return neighbours.best(actor.sim.choices[: actor.sim.list_allowed()], neighbours.knows_mask)


def restore(stored: storage.Stored, task: Task | None, network: Any) -> Policy:
    """The policy that `GridPolicy.save` wrote."""
    table = restore_table(stored, None, network)
    stored.require(not table.is_random and len(table.states), "it has no choices")
    policy = GridPolicy(table, Axes(table.states.inner, dict(stored.metadata["points"])))
    policy.regrets = stored.array("regrets", np.float32, (None, len(table.states), len(table.actions)))
    stored.require(len(policy.regrets) in (0, len(table.choices)), "its steps do not add up")
    return policy if task is None else policy.bind(task)


class GridValues(Values):
    """Values at the points of `axes`, which are interpolated for a state between those."""

    axes: Axes

    @classmethod
    def of(cls, values: Values, axes: Axes) -> Self:
        interpolated = object.__new__(cls)
        vars(interpolated).update(vars(values), axes=axes)
        return interpolated

    def _row(self, state: Any) -> Any:
        cell = Cell(self.axes)
        words = self.listed.inner.encode(state)
        total = 0.0
        for corner in range(cell.locate(words)):
            cell.move(words, corner)
            total = total + cell.weight(corner) * super()._row(self.listed.inner.decode(words))
        return total


class GridQValues(GridValues, QValues):
    """The same for action values. An action that a neighbour forbids counts as forbidden."""
