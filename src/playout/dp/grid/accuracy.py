"""How far a grid's answer is from the true optimum, judged by solving on other grids.

A wider grid shows what the edges do. Coarser grids and other numbers of nodes show what the spacing does.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from playout.dp.grid.nodes import MAX_NODES
from playout.dp.grid.plan import GridPlan
from playout.dp.grid.task import Gridded
from playout.dp.grid.walks import Walk, walk
from playout.errors import PlayoutError
from playout.policies.axes import ON_POINT, Axes
from playout.policies.policy import Policy
from playout.problems.task import Task

_STEPS = 20_000
_LARGE = 20_000  # Points times actions.
_FEWEST_THIN = 15
_SPOILED = 0.005  # An edge may move the value by this fraction of an episode's rewards, in absolute size.
_OFTEN_OUTSIDE = 0.01  # If no wider grid can be solved, this share of the steps may lie beyond an edge.


class Accuracy:
    """The checks of one answer, `value`. It raises if an edge spoils that.

    `optimum` solves any discrete task, and `policy` acts in the true model.
    """

    def __init__(
        self, plan: GridPlan, listed: Gridded, value: float, policy: Policy, optimum: Callable[[Task], float]
    ) -> None:
        self.plan = plan
        self.value = value
        self.optimum = optimum
        self.nodes = plan.nodes if listed.has_continuous_draws else None
        parts = str(plan.axes), f"{self.nodes} nodes" if self.nodes else ""
        self.description = ", ".join(filter(None, parts))
        self.notes = plan.notes
        self.outside = 0.0
        self.edge_error = 0.0
        self.shortfall = 0.0
        if plan.axes.points:
            taken = walk(plan.model, policy, _STEPS)
            self._check_edges(taken, listed.reach())
            self.shortfall = self._shortfall(taken)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"grid_error": self.grid_error, "plan": None, "optimum": None}

    @functools.cached_property
    def grid_error(self) -> float:
        """The sum of the changes from halving the points, from other numbers of nodes, and from moving the edges.

        Two trials of each kind guard against one that agrees by chance.
        """
        points = self.plan.axes.points
        halves = [{name: halve(row) for name, row in points.items()} for halve in (_every_other, _staggered)]
        nodes = self.plan.nodes
        try:
            coarse = [self._value_with(half) if points else self.value for half in halves]
            counts = {max((nodes + 1) // 2, 2), min(nodes + 1, MAX_NODES)} - {nodes} if self.nodes else set()
            others = [self._value_with(halves[0], count) for count in counts]
        except PlayoutError:
            return np.inf
        from_spacing = max(abs(value - self.value) for value in coarse)
        from_nodes = max((abs(value - coarse[0]) for value in others), default=0.0)
        return from_spacing + 2 * from_nodes + 2 * self.edge_error + self.shortfall

    def _shortfall(self, taken: Walk) -> float:
        """How far the policy's true score is from the value, if its episodes end and are all alike.

        With no noise to smooth it, the value may jump, which all grids blur alike.
        """
        model = self.plan.model
        starts = np.flatnonzero(taken.steps == 0)
        if len(starts) < 3 or model.is_game or model.objective.average:
            return 0.0
        weights = model.objective.discount**taken.steps
        totals = np.add.reduceat(weights * taken.rewards, starts)[:-1]  # The last episode may be unfinished.
        if np.ptp(totals) or not taken.terminated[starts[1:] - 1].all():
            return 0.0
        return abs(model.objective.convert(float(totals[0])) - self.value)

    def _value_with(self, points: dict[str, np.ndarray], nodes: int | None = None) -> float:
        axes = Axes(self.plan.model.codec, self.plan.axes.points | points)
        plan = replace(self.plan, axes=axes, nodes=nodes or self.plan.nodes)
        return replace(plan, max_states=8 * plan.max_states).run(self.optimum)[0]

    def _check_edges(self, taken: Walk, reach: dict[str, tuple[float, float]]) -> None:
        """Solve again beyond each edge that the policy comes near and that some action can cross."""
        axes = self.plan.axes
        keys = axes.laid_out(taken.keys)
        if not len(keys):
            return
        seen = {name: place.column(keys).astype(np.float64) for name, place in axes.places.items()}
        beyond = {name: _is_beyond(seen[name], row) for name, row in axes.points.items()}
        self.outside = float(np.logical_or.reduce([*beyond.values()]).mean())
        allowed = _SPOILED * max(abs(self.value), self._size_of_rewards(taken))
        for name, row in axes.points.items():
            wider = _widened(row, seen[name], reach[name])
            if len(wider) == len(row):
                continue
            try:
                shift = self._shift(name, wider, allowed)
            except PlayoutError:
                if beyond[name].mean() > _OFTEN_OUTSIDE:
                    raise self._spoiled(name, seen[name], "no wider grid could be solved") from None
                continue
            self.edge_error += abs(shift)
            if abs(shift) > allowed:
                change = f"from {self.value:.6g} to {self.value + shift:.6g}"
                effect = f"points from {wider[0]:.4g} to {wider[-1]:.4g} move the value {change}"
                raise self._spoiled(name, seen[name], effect)

    def _shift(self, name: str, wider: np.ndarray, allowed: float) -> float:
        """How much `wider` points for one field move the value. A large problem is first tried on a thin grid."""
        axes = self.plan.axes
        thin = {field: _thinned(row) for field, row in axes.points.items()}
        is_large = axes.size * len(self.plan.model.actions) > _LARGE
        if is_large and 4 * math.prod(map(len, thin.values())) < axes.size:
            added = np.setdiff1d(wider, axes.points[name])
            shift = self._value_with(thin | {name: np.union1d(thin[name], added)}) - self._value_with(thin)
            if abs(shift) < allowed / 4:
                return shift
        return self._value_with({name: wider}) - self.value

    def _size_of_rewards(self, taken: Walk) -> float:
        """What the value would be if no rewards cancelled."""
        objective = self.plan.model.objective
        if objective.average:
            return float(np.abs(taken.rewards).mean())
        return float(np.abs(taken.rewards) @ objective.discount**taken.steps) / np.count_nonzero(
            taken.steps == 0
        )

    def _spoiled(self, name: str, seen: np.ndarray, effect: str) -> PlayoutError:
        row = self.plan.axes.points[name]
        return PlayoutError(
            f"The edge of the grid for {name} spoils the answer: {effect}.\n"
            f"Its points run from {row[0]:.6g} to {row[-1]:.6g}. The policy takes {name} from {seen.min():.4g} to "
            f"{seen.max():.4g}, and is beyond them in {_is_beyond(seen, row).mean():.1%} of its steps. Widen them."
        )


def _is_beyond(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    slack = ON_POINT * float(points[-1] - points[0])
    return (values < points[0] - slack) | (values > points[-1] + slack)


def _every_other(points: np.ndarray) -> np.ndarray:
    return np.append(points[:-1:2], points[-1])


def _thinned(points: np.ndarray) -> np.ndarray:
    """Half or a quarter of the points, if that leaves enough."""
    for _ in range(2):
        if len(points) > 2 * _FEWEST_THIN:
            points = _every_other(points)
    return points


def _staggered(points: np.ndarray) -> np.ndarray:
    """Both ends, and the middle of every other cell. So a jump in the value that lies on a point is moved off it."""
    middles = (points[:-1:2] + points[1::2]) / 2
    return np.unique(np.concatenate([points[[0, -1]], middles]).astype(points.dtype))


def _widened(points: np.ndarray, seen: np.ndarray, reach: tuple[float, float]) -> np.ndarray:
    below = -_extension(-points[::-1].astype(np.float64), -np.nanmin(seen), -reach[0])
    above = _extension(points.astype(np.float64), np.nanmax(seen), reach[1])
    return np.unique(np.concatenate([below, points, above]).astype(points.dtype))


def _extension(points: np.ndarray, seen: float, reach: float) -> np.ndarray:
    """Points above the last, ever further apart. They go no further than the model has, so that all are valid."""
    edge = points[-1]
    span = edge - points[0]
    distance = min(max(seen - edge, min(reach - edge, span / 4)), 2 * span)
    if seen < points[-2] or distance <= ON_POINT * span:
        return np.empty(0)
    gap = edge - points[-2]
    count = int(min(np.ceil(distance / gap), max(8, len(points) // 4)))
    places = np.arange(1, count + 1)
    even = min(gap, distance / count) * places
    return edge + even + (distance - even[-1]) * (places / count) ** 2
