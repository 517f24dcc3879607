"""Keeping the subtree under the state that really followed, and freeing the rest."""

from typing import Any

import numpy as np

from playout.mcts.tree import Tree
from playout.runtime.jit import inlined, kernel

NOWHERE = -1
ANY_DEPTH = -1


@kernel
def find_state(tree: Tree, key: np.uint64, depth: int) -> int:
    """The most visited node with this key, `depth` steps under the root or at `ANY_DEPTH`; or `NOWHERE`."""
    best: Any = NOWHERE
    most = 0
    waiting = _push(tree, 0, 0, 0) if tree.size else 0
    while waiting:
        waiting -= 1
        at, level = np.int64(tree.stack[waiting, 0]), np.int64(tree.stack[waiting, 1])
        if at < 0:  # An outcome.
            outcome = tree.outcomes[-at]
            for cell in -np.int64(outcome.lower), -np.int64(outcome.upper), np.int64(outcome.child):
                waiting = _push(tree, waiting, cell, level) if cell else waiting
            continue
        node = tree.nodes[at]
        if node.visits <= most:
            continue
        if node.key == key and (depth == level or depth == ANY_DEPTH):  # noqa: SIM109
            best, most = at, node.visits
        elif level != depth:
            for i in range(at + 1, at + 1 + node.edges):
                child = np.int64(tree.edges[i].child)
                if child and tree.edges[i].visits > most:
                    waiting = _push(tree, waiting, -child if tree.edges[i].outcomes else child, level + 1)
    return best


@inlined
def _push(tree: Tree, waiting: int, cell: int | np.int64, level: int | np.int64) -> int:
    tree.stack[waiting, 0], tree.stack[waiting, 1] = cell, level
    return waiting + 1


@kernel
def keep_subtree(tree: Tree, root: int) -> None:
    """Slide the cells under `root` to the front, in their order, so that it becomes cell 0."""
    size = _mark(tree, root)
    marks = tree.marks
    marks[0] = 1  # So that a pointer to nothing stays 0.
    for old in range(root, tree.size):
        if marks[old] > 0:
            new, count = marks[old] - 1, tree.nodes[old].edges
            tree.nodes[new] = tree.nodes[old]
            for i in range(1, count + 1):
                tree.edges[new + i] = tree.edges[old + i]
                tree.edges[new + i].child = abs(marks[tree.edges[new + i].child]) - 1
        elif marks[old] < 0:
            tree.outcomes[-marks[old] - 1] = tree.outcomes[old]
            outcome = tree.outcomes[-marks[old] - 1]
            outcome.child = marks[outcome.child] - 1
            outcome.lower, outcome.upper = abs(marks[outcome.lower]) - 1, abs(marks[outcome.upper]) - 1
    tree.size = size


@inlined
def _mark(tree: Tree, root: int) -> int:
    """Mark each node that is kept with its new place + 1, and each outcome with minus that. Return the cells kept."""
    marks, size = tree.marks, 0
    for at in range(root, tree.size):
        marks[at] = 0
    marks[root] = 1
    for at in range(root, tree.size):
        if marks[at] > 0:
            marks[at], size = size + 1, size + 1 + tree.nodes[at].edges
            for i in range(at + 1, at + 1 + tree.nodes[at].edges):
                marks[tree.edges[i].child] = -1 if tree.edges[i].outcomes else 1
        elif marks[at] < 0:
            marks[at], size = -size - 1, size + 1
            outcome = tree.outcomes[at]
            marks[outcome.lower], marks[outcome.upper], marks[outcome.child] = -1, -1, 1
    return size
