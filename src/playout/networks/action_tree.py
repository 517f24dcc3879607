"""A choice among many actions as a few small choices in a row, such as the parts of a tuple."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from playout.runtime.jit import inlined
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct

ROOT = 0
MAX_OPTIONS = 64
"""The most options in one choice."""

_FEW_OPTIONS = 16  # Neighbouring parts are chosen together while they have no more combinations than this.


def split_actions(labels: Sequence[Any]) -> np.ndarray:
    """For each action, a row with the option that it takes in each choice, counted from 0."""
    rows = [list(_parts(label)) for label in labels]
    is_structured = len(labels) > MAX_OPTIONS and len(rows[0]) > 1 and len(set(map(len, rows))) == 1
    columns = [_ranks(part) for part in zip(*rows)] if is_structured else []
    if not columns or len(np.unique(columns, axis=1).T) < len(labels):
        columns = [np.arange(len(labels))]
    choices: list[np.ndarray] = []
    for column in columns:
        options = column.max() + 1
        if choices and (options == 1 or (choices[-1].max() + 1) * options <= _FEW_OPTIONS):
            choices[-1] = choices[-1] * options + column
        else:
            choices += _digits(column)
    return np.column_stack(choices).astype(np.int32)


def _parts(label: Any) -> Iterator[Any]:
    if isinstance(label, tuple):
        for part in label:
            yield from _parts(part)
    else:
        yield label


def _ranks(values: Sequence[Any]) -> np.ndarray:
    """Each value's place among the distinct ones: by size if they are numbers, and else as they first appear."""
    distinct = list(dict.fromkeys(values))
    if all(isinstance(value, int | float) for value in distinct):
        distinct.sort()
    places = {value: place for place, value in enumerate(distinct)}
    return np.array([places[value] for value in values])


def _digits(column: np.ndarray) -> list[np.ndarray]:
    """A choice with too many options as a coarse one and ever finer ones."""
    options = int(column.max()) + 1
    if options <= MAX_OPTIONS:
        return [column]
    count = math.ceil(math.log(options, MAX_OPTIONS))
    base = math.ceil(options ** (1 / count))
    return [*_digits(column // base), column % base]


class ActionTree(Struct):
    """The tree whose leaves are the actions, and whose levels are the choices in `options` (`split_actions`).

    Nodes are numbered level by level, so a node's children are `first_child[node]` up to `first_child[node + 1]`.
    Each option of each choice has an `output` of the network. Those of one choice begin at its `first_output`.
    """

    def __init__(self, options: np.ndarray) -> None:
        counts = options.max(axis=0) + 1
        starts = np.cumsum(counts) - counts
        nodes = np.full(len(options), ROOT)  # Each action's ancestor on the level above.
        none = np.array([-1])  # The root's.
        parents, outputs, first_outputs = [none], [none], [none]
        for column, count, start in zip(options.T, counts, starts):
            branches, places = np.unique(nodes * count + column, return_inverse=True)
            nodes = places + sum(map(len, parents))
            parents.append(branches // count)
            outputs.append(start + branches % count)
            first_outputs.append(np.full(len(branches), start))
        parent = np.concatenate(parents)
        first_leaf = len(parent) - len(options)
        super().__init__(
            parent=parent,
            first_child=np.searchsorted(parent, np.arange(first_leaf + 1)),
            output=np.concatenate(outputs),
            first_output=np.concatenate(first_outputs),
            leaves=nodes,
            actions=np.argsort(nodes),
            first_leaf=first_leaf,
            depth=len(counts),
            n_outputs=int(counts.sum()),
            n_inputs=int(starts[-1]),
        )

    @inlined
    def is_leaf(self, node: int) -> bool:
        return node >= self.first_leaf

    @inlined
    def action(self, leaf: int) -> int:
        return self.actions[leaf - self.first_leaf]

    @inlined
    def mark_allowed(self, sim: Simulator, allowed: np.ndarray) -> None:
        """Flag the nodes that lead to an action that is allowed in the simulator's state."""
        for node in range(len(allowed)):
            allowed[node] = False
        for action in sim.choices[: sim.list_allowed()]:
            node = self.leaves[action]
            while node != ROOT and not allowed[node]:
                allowed[node] = True
                node = self.parent[node]

    @inlined
    def describe(self, node: int, inputs: np.ndarray) -> None:
        """Write the choices that lead to `node` as `n_inputs` flags: a 1 for each option up to the one taken."""
        for i in range(self.n_inputs):
            inputs[i] = 0
        while node != ROOT:
            for i in range(self.first_output[node], self.output[node] + 1):
                inputs[i] = 1
            node = self.parent[node]
