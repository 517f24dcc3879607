"""Telling the user which `points` a continuous model needs, from where random play takes it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from playout.dp.grid.walks import Walk, walk
from playout.errors import NotEnumerableError, TooManyStatesError
from playout.policies.axes import Axes, places_of
from playout.policies.uniform import RandomPolicy
from playout.problems.model_task import ModelTask
from playout.problems.task import Task

TRIES = 6  # Random actions would end most episodes of a stopping problem at once.
_STEPS = 50_000
_SUGGESTED_POINTS = 401, 61, 21, 11  # For each field, by the number of fields.


@contextmanager
def suggesting_a_grid(task: Task) -> Iterator[None]:
    """Add the options to write to a refusal of a model that is continuous."""
    try:
        yield
    except (NotEnumerableError, TooManyStatesError) as error:
        is_draw = isinstance(error, NotEnumerableError)
        if not isinstance(task, ModelTask) or (is_draw and "is continuous" not in str(error)):
            raise
        if not (advice := grid_advice(task, Axes(task.codec, {}))) and not is_draw:
            raise
        advice = advice or "To solve it with 51 outcomes for each such draw, pass nodes=51 (--nodes 51)."
        raise type(error)(f"{error}\n{advice}") from None


def continuous_fields(task: Task, axes: Axes, taken: Walk) -> dict[str, np.ndarray]:
    """The values of each float field without points that keeps taking new values, which are not round numbers."""
    keys = axes.laid_out(taken.keys)
    fields = {}
    for name, place in places_of(task.codec).items():
        if place and place.dtype.kind == "f" and name not in axes.points:
            values = place.column(keys).astype(np.float64)
            values = values[np.isfinite(values)]
            uneven = values[~np.isclose(values.round(3), values, 1e-7, 0) & (values * 4096 % 1 != 0)]
            uneven = uneven.astype(np.float32)  # Rounding errors make no new values.
            count = len(np.unique(uneven))
            if count > max(20, 1.6 * len(np.unique(uneven[: len(uneven) // 2]))):
                fields[name] = values
    return fields


def lattice_notes(axes: Axes, taken: Walk) -> list[str]:
    """Point out each field with points that seems to take only a few values, of which the points miss some."""
    keys = axes.laid_out(taken.keys)
    notes = []
    for name, place in axes.places.items():
        values = place.column(keys).astype(np.float32)
        distinct = np.unique(values)
        is_settled = (
            1 < len(distinct) <= min(len(values) / 20, 1.1 * len(np.unique(values[: len(values) // 2])))
        )
        if is_settled and not np.isin(distinct, axes.points[name].astype(np.float32)).all():
            notes.append(
                f"Under random actions {name} took only {len(distinct)} values, not all of them among its points. "
                "If it is discrete, leave it out of points, and it stays exact."
            )
    return notes


def grid_advice(task: Task, axes: Axes) -> str:
    """The points to write for the continuous fields that `axes` lacks, or nothing if there are none."""
    fields = continuous_fields(task, axes, walk(task, RandomPolicy(task), _STEPS, TRIES))
    if not fields:
        return ""
    count = _SUGGESTED_POINTS[min(len(fields) + len(axes.points), len(_SUGGESTED_POINTS)) - 1]
    seen = ", ".join(f"{name} from {x.min():.4g} to {x.max():.4g}" for name, x in fields.items())
    spacings = {name: _spacing(values) for name, values in fields.items()}
    arrays = {name: f"np.{kind}({low:g}, {high:g}, {count})" for name, (kind, low, high) in spacings.items()}
    points = "{" + ", ".join(f'"{name}": {array}' for name, array in arrays.items()) + "}"
    if len(places_of(task.codec)) == 1:
        [points] = arrays.values()
    options = " ".join(
        f"--points {name}={low:g}:{high:g}:{count}{':geometric' if kind == 'geomspace' else ''}"
        for name, (kind, low, high) in spacings.items()
    )
    verb = "Add these to the grid" if axes.points else "To solve it on a grid, pass"
    return (
        f"Under random actions the states had {seen}; a good policy may go further. {verb}\n"
        f"    points={points}\nor on the command line {options}"
    )


def _spacing(values: np.ndarray) -> tuple[str, float, float]:
    """NumPy's name for the spacing, and round ends. A positive field with a long upper tail is spaced geometrically."""
    low, middle, high = np.quantile(values, [0, 0.5, 1]).tolist()
    if low > 0 and high > 3 * middle and middle < 30 * low:
        return "geomspace", _rounded(low, low, math.floor), _rounded(high, high, math.ceil)
    return "linspace", _rounded(low, high - low, math.floor), _rounded(high, high - low, math.ceil)


def _rounded(value: float, size: float, direction: Callable[[float], int]) -> float:
    """Round to the second digit of `size`."""
    unit = 10.0 ** (math.floor(math.log10(size)) - 1)
    return direction(round(value / unit, 6)) * unit
