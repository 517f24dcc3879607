"""A small copy of the top of a tree, which stays as it is when the search moves on."""

from typing import Any

import numpy as np

from playout.mcts.proofs import choice_in
from playout.mcts.searcher import Searcher
from playout.mcts.tree import ROOT, Tree
from playout.runtime.jit import inlined, routine

LEVELS = 3  # How many levels are copied in full, up to about `ROWS` edges.
ROWS = 300
LINE = 30  # How far the principal line is followed.
RARE = 100  # A branch with less than one in this many of the visits is not opened.

_INTEGER_FIELDS = "parent", "level", "cell", "action", "player", "visits", "outcomes", "plies", "on_line"
ROW = np.dtype([*((name, "i8") for name in _INTEGER_FIELDS), ("q", "f8"), ("error", "f8")])


def outline(searcher: Searcher) -> np.ndarray:
    """A row for each edge of the root, whose `parent` is -1, then for the edges under the well-visited ones."""
    rows = np.zeros(ROWS + (LINE + 1) * min(searcher.sim.n_actions, ROWS) + searcher.sim.n_actions, ROW)
    return rows[: _fill(searcher, rows)].copy()


@routine
def _fill(searcher: Searcher, rows: np.ndarray) -> int:
    tree = searcher.tree
    size = _add_edges(searcher, ROOT, rows, 0, -1, True) if tree.size else 0
    for i in range(size):
        rows[i].error = searcher.standard_error(rows[i].cell)
    i = 0
    while i < size:
        row = rows[i]
        is_near_top = row.level < LEVELS - 1 and row.visits * RARE >= tree.nodes[ROOT].visits and size < ROWS
        if is_near_top or (row.on_line and row.level < LINE):
            node = _usual_successor(tree, tree.edges[row.cell])
            counts = tree.nodes[node]
            is_telling = (
                counts.edges < counts.visits or row.plies or (searcher.has_guide and counts.visits)
            )  # Counts say nothing until all are tried.
            if node and is_telling and size + counts.edges <= len(rows):
                size = _add_edges(searcher, node, rows, size, i, row.on_line != 0)
        i += 1
    return size


@inlined
def _add_edges(searcher: Searcher, node: int, rows: np.ndarray, size: int, parent: int, on_line: bool) -> int:
    """Append a row for each of the node's edges, and return the new number of rows."""
    tree = searcher.tree
    best = choice_in(searcher, node)
    level = 0 if parent < 0 else rows[parent].level + 1
    for cell in tree.edges_of(node):
        edge, row = tree.edges[cell], rows[size]
        row.parent = parent
        row.level = level
        row.cell = cell
        row.on_line = on_line and cell == best
        row.action = edge.action
        row.player = edge.sign < 0
        row.visits = edge.visits
        row.q = edge.q
        row.plies = edge.plies
        row.outcomes = max(edge.outcomes, edge.child != 0)
        size += 1
    return size


@inlined
def _usual_successor(tree: Tree, edge: Any) -> Any:
    """The node of the edge's most visited successor, or 0."""
    if not edge.outcomes:
        return np.int64(edge.child)
    best = 0
    stack = tree.stack[:, 0]
    stack[0] = edge.child
    waiting = 1
    while waiting:
        waiting -= 1
        outcome = tree.outcomes[stack[waiting]]
        if outcome.child and (not best or tree.nodes[outcome.child].visits > tree.nodes[best].visits):
            best = outcome.child
        for under in outcome.lower, outcome.upper:
            if under:
                stack[waiting] = under
                waiting += 1
    return best
