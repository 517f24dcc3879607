"""A small copy of the top of a tree, which stays as it is when the search moves on."""

from typing import Any

import numpy as np

from playout.mcts.searcher import Searcher
from playout.mcts.tree import Tree
from playout.mcts.worker import standard_error
from playout.runtime.jit import inlined, routine

LEVELS, ROWS, LINE = 3, 300, 30
RARE = 100  # A branch with less than one in this many of the visits is not opened.
ROW = np.dtype(
    [
        (name, "i8")
        for name in ("parent", "level", "cell", "action", "player", "visits", "outcomes", "on_line")
    ]
    + [("q", "f8"), ("error", "f8")]
)


def outline(searcher: Searcher) -> np.ndarray:
    """A row for each edge of the root, whose `parent` is -1, then for the edges under the well-visited ones."""
    rows = np.zeros(ROWS + (LINE + 1) * min(searcher.sim.n_actions, ROWS) + searcher.sim.n_actions, ROW)
    return rows[: _fill(searcher, rows)].copy()


@routine
def _fill(searcher: Searcher, rows: np.ndarray) -> int:
    tree = searcher.tree
    size = _add_edges(tree, 0, rows, 0, -1, True) if tree.size else 0
    for i in range(size):
        rows[i].error = standard_error(searcher, rows[i].cell)
    at = 0
    while at < size:
        row = rows[at]
        is_top = row.level < LEVELS - 1 and row.visits * RARE >= tree.nodes[0].visits and size < ROWS
        node = (
            _usual_successor(tree, tree.edges[row.cell])
            if is_top or (row.on_line and row.level < LINE)
            else 0
        )
        # Until each action has been tried, the counts say nothing.
        if (
            node
            and tree.nodes[node].edges < tree.nodes[node].visits
            and size + tree.nodes[node].edges <= len(rows)
        ):
            size = _add_edges(tree, node, rows, size, at, row.on_line != 0)
        at += 1
    return size


@inlined
def _add_edges(tree: Tree, node: int, rows: np.ndarray, size: int, parent: int, on_line: bool) -> int:
    best, level = tree.favourite(node), 0 if parent < 0 else rows[parent].level + 1
    for cell in range(node + 1, node + 1 + tree.nodes[node].edges):
        edge, row = tree.edges[cell], rows[size]
        row.parent, row.level, row.cell, row.on_line = parent, level, cell, on_line and cell == best
        row.action, row.player, row.visits, row.q = edge.action, edge.sign < 0, edge.visits, edge.q
        row.outcomes = max(edge.outcomes, edge.child != 0)
        size += 1
    return size


@inlined
def _usual_successor(tree: Tree, edge: Any) -> Any:
    """The node of the edge's most visited successor, or 0."""
    if not edge.outcomes:
        return np.int64(edge.child)
    best, waiting, stack = 0, 1, tree.stack[:, 0]
    stack[0] = edge.child
    while waiting:
        waiting -= 1
        outcome = tree.outcomes[stack[waiting]]
        if outcome.child and (not best or tree.nodes[outcome.child].visits > tree.nodes[best].visits):
            best = outcome.child
        for under in outcome.lower, outcome.upper:
            if under:
                stack[waiting], waiting = under, waiting + 1
    return best
