"""Every form in which a user may give the value of a leaf."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from playout.compiler.function import NumericFunction, StateFunction
from playout.errors import PlayoutError
from playout.networks.advantage_policy import AdvantagePolicy
from playout.networks.policy import NetworkQ
from playout.policies.values import QValues, Values
from playout.problems.task import Task
from playout.runtime.cache import digest
from playout.runtime.codec import Listed
from playout.runtime.fingerprint import fingerprint
from playout.runtime.index import StateIndex
from playout.runtime.jit import compiler
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.simulator import Reading, Simulator
from playout.runtime.struct import Struct
from playout.util.options import real


class Leaf(NamedTuple):
    """A leaf value bound to a task. Its function takes the step as its integer argument, and reads a reward."""

    entry: FunctionPointer
    fingerprint: str
    is_python: bool = False
    network: AdvantagePolicy | None = None
    """In place of `entry`: a policy whose value network each simulator gets a copy of."""

    def reading(self, sim: Simulator) -> Reading:
        return Reading(sim, self.network.value_entry(sim) if self.network else self.entry, 1)


def as_leaf(leaf_value: Any, task: Task) -> Leaf:
    """Bind a function, a dict, an array, or a result's values or q to the task.

    Plain numbers are in the problem's own terms. A result knows whether it holds costs.
    """
    convert = task.objective.convert
    network = leaf_value.policy if isinstance(leaf_value, NetworkQ) else leaf_value
    if isinstance(network, AdvantagePolicy):
        bound = network.bind(task)
        return Leaf(NOTHING, bound.fingerprint, bound.is_python, bound)
    if isinstance(leaf_value, Mapping):
        numbers = np.array([[real("A leaf value", value) for value in leaf_value.values()]])
        leaf_value = Values(Listed(task.codec, task.codec.encode_all(leaf_value)), convert(numbers))
    if isinstance(leaf_value, np.ndarray) and leaf_value.shape == (task.n_states,):
        rows = np.arange(len(leaf_value)).reshape(-1, 1)
        leaf_value = Values(Listed(task.codec, rows), convert(leaf_value[None].astype(float)))
    if isinstance(leaf_value, Values):
        table = _table(leaf_value, task)
        return Leaf(FunctionPointer(_look_up, table), digest(fingerprint((table.index.keys, table.layers))))
    if not callable(leaf_value) and hasattr(leaf_value, "actions") and hasattr(leaf_value, "__getitem__"):
        return _best_of(leaf_value, task)
    if not callable(leaf_value):
        hint = " Pass its .values or .q." if hasattr(leaf_value, "q") else ""
        raise PlayoutError(
            "leaf_value is a function of the state, a dict, an array over a table's states, or a result's values or q, "
            f"not a {type(leaf_value).__name__}.{hint}"
        )
    function = StateFunction(leaf_value, task.codec)
    if function.takes_rng:
        raise PlayoutError(
            function.place.say(f"a leaf value makes no draws, so {function.name} cannot take rng.")
        )
    entry = NumericFunction(function, 1, task.bystander(), task.examples()).entry
    reward = (
        FunctionPointer(_negate, Reading(task.bystander(), entry, 1)) if task.objective.minimize else entry
    )
    return Leaf(reward, function.fingerprint, entry.is_python)


@compiler()
def _negate(cost: Reading, reading: Reading, step: int) -> int:
    call(cost.entry, reading, step)
    reading.numbers[0] = -reading.numbers[0]
    return 0


def _table(values: Values, task: Task) -> Struct:
    """The values by step and by the task's encoded state, with NaN where there is none."""
    keys, is_known = task.codec.adopt(values.listed.inner, values.listed.keys)
    if not is_known.any():
        raise PlayoutError(f"leaf_value is for another problem: it has none of {task.name}'s states.")
    keys, rows = np.unique(keys[is_known], axis=0, return_index=True)
    steps = len(values.layers) if task.objective.horizon else 1
    layers = np.empty((steps, len(keys)))
    for step in range(steps):
        present = values.at(step) if steps > 1 else values
        layer = present.best() if isinstance(present, QValues) else present.array
        layers[step] = (0.0 - layer if values.minimize else layer)[is_known][rows]
    layers[~np.isfinite(layers)] = np.nan
    return Struct(index=StateIndex.of(keys), layers=layers)


@compiler()
def _look_up(table: Struct, reading: Reading, step: int) -> int:
    row = table.index.find(reading.sim.state)
    layer = min(step, len(table.layers) - 1)
    reading.numbers[0] = math.nan if row < 0 else table.layers[layer, row]
    return 0


def _best_of(q: Any, task: Task) -> Leaf:
    """The best `q[state, action]` over the allowed actions, for a q that is not a table."""
    sign = -1.0 if getattr(q, "minimize", task.objective.minimize) else 1.0

    def read(reading: Reading, _: int) -> None:
        sim = reading.sim
        state = task.codec.decode(sim.state)
        reading.numbers[0] = max(
            sign * q[state, task.actions[action]] for action in sim.choices[: sim.list_allowed()]
        )

    probes = [q[task.codec.decode(encoded), task.actions[0]] for encoded in task.examples()]
    return Leaf(FunctionPointer.python(read), digest(probes), is_python=True)
