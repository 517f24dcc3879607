"""The search tree: one array of 32-byte cells, each a node, an edge or an outcome.

A node stands for a state, and its edges, one for each allowed action, fill the cells after it. The child of an
edge whose step draws nothing is a node. The child of any other edge is the first of its outcomes, which form a
binary search tree by key; each outcome's child is a node. No state is stored, and a state
gets its node only when an action is first chosen in it, so a leaf costs one cell at most.

Once all of a node's edges have been tried, the first is always the one to take next. So the way down reads one
edge at each level, and the work of choosing is done on the way back, when every level can be worked on at once.

A cell always lies after the cell that points to it. The root is cell 0, so a pointer of 0 means "none".
"""

from typing import Any

import numpy as np

from playout.runtime.bits import advance, mix
from playout.runtime.hints import prefetch
from playout.runtime.jit import inlined, kernel
from playout.runtime.struct import Struct

CELL_BYTES, _LINE_BYTES = 32, 64
MAX_CELLS = 2**31 - 1
MAX_VISITS = 4_000_000_000  # Counts have 32 bits.


def _cell(**fields: str) -> np.dtype:
    return np.dtype(
        {"names": list(fields), "formats": list(fields.values()), "itemsize": CELL_BYTES}, align=True
    )


NODE = _cell(key="u8", reward="f8", spread="f8", visits="u4", edges="u4")
"""`reward` is that of a certain step to here. `spread` is the furthest that a return has been from its edge's q,
or for an untried edge from the first edge's."""

EDGE = _cell(q="f8", doubt="f4", visits="u4", action="u4", child="u4", outcomes="u4", sign="i1", ends="?")
"""`doubt` is 1 / sqrt(visits). `q` is for the player who acts, whose `sign` is 1 for player 0 and -1 for player 1.
`ends` is set if the step is known to end the episode without a draw."""

OUTCOME = _cell(key="u8", luck="i8", child="u4", lower="u4", upper="u4", singles="u4")
"""An outcome is single until it is drawn a second time. `luck` is the position of the random stream that gives a
single one, and 0 after that. `singles` counts them among it and those under it."""


@inlined
def key_of(state: np.ndarray) -> np.uint64:
    """64 bits that stand for a state. The words are scrambled apart, so that a wide state takes vector code."""
    key = np.uint64(0)
    for i in range(len(state)):
        key += mix(state[i] ^ advance(0, i + 1))
    return key


@inlined
def action_of(edge: Any) -> Any:
    """As the int that every other action is, so that the simulator's methods are compiled only once."""
    return np.int64(edge.action)


class Tree(Struct):
    """Up to `capacity` cells. The system lends the memory only as they come into use."""

    size: int
    nodes: np.ndarray
    edges: np.ndarray
    outcomes: np.ndarray
    words: np.ndarray
    marks: np.ndarray
    stack: np.ndarray

    def __init__(self, capacity: int) -> None:
        cells = np.empty(capacity * CELL_BYTES + _LINE_BYTES, np.uint8)
        cells = cells[-cells.ctypes.data % _LINE_BYTES :][: capacity * CELL_BYTES]
        super().__init__(
            size=0,
            nodes=cells.view(NODE),
            edges=cells.view(EDGE),
            outcomes=cells.view(OUTCOME),
            words=cells.view(np.uint64).reshape(capacity, -1),
            marks=np.empty(capacity, np.int32),
            stack=np.empty((capacity, 2), np.int32),
        )

    def add_node(self, key: np.uint64, reward: float, actions: np.ndarray, count: int, sign: int) -> int:
        """A new node with an edge for each of `actions[:count]`, or 0 if the tree is full."""
        at, edges = self.size, self.edges
        if at + 1 + count > len(edges):
            return 0
        self.size = at + 1 + count
        node = self.nodes[at]
        node.key, node.reward, node.spread, node.visits, node.edges = key, reward, 0.0, 0, count
        for i in range(count):
            edge = edges[np.uint64(at + 1 + i)]
            edge.action, edge.sign, edge.ends = actions[i], sign, False
            edge.q, edge.visits, edge.child, edge.outcomes = 0.0, 0, 0, 0
        return at

    def swap(self, a: np.uint64, b: np.uint64) -> None:
        words = self.words
        for i in range(CELL_BYTES // 8):
            words[a, i], words[b, i] = words[b, i], words[a, i]

    def fetch(self, node: int) -> None:
        """Start to bring a node's edges into the cache, or as many as most nodes have."""
        for cell in range(2, 10, _LINE_BYTES // CELL_BYTES):
            prefetch(self.edges, node + cell)

    def find_outcome(self, edge: Any, key: np.uint64) -> int:
        """The edge's outcome with this key, or 0. Keys are random, so the way down is short."""
        at = edge.child
        while at and self.outcomes[at].key != key:
            outcome = self.outcomes[at]
            at = outcome.lower if key < outcome.key else outcome.upper
        return at

    def note_repeat(self, edge: Any, at: int) -> None:
        """A single outcome of the edge has been drawn again."""
        repeated, above = self.outcomes[at], edge.child
        while above != at:
            outcome = self.outcomes[above]
            outcome.singles -= 1
            above = outcome.lower if repeated.key < outcome.key else outcome.upper
        repeated.singles, repeated.luck = repeated.singles - 1, 0

    def count_singles(self, at: int) -> Any:
        return np.int64(self.outcomes[at].singles) if at else 0

    def nth_single(self, edge: Any, rank: int) -> int:
        """The edge's single outcome that has `rank` others before it."""
        at = edge.child
        while True:
            outcome = self.outcomes[at]
            before, is_single = self.count_singles(outcome.lower), outcome.luck != 0
            if rank == before and is_single:
                return at
            at, rank = (outcome.lower, rank) if rank < before else (outcome.upper, rank - before - is_single)

    def add_outcome(self, edge: Any, key: np.uint64, luck: int) -> None:
        """Note a new successor, unless the tree is full."""
        at = self.size
        if at == len(self.outcomes):
            return
        self.size = at + 1
        new = self.outcomes[at]
        new.key, new.luck, new.child, new.lower, new.upper, new.singles = key, luck, 0, 0, 0, 1
        edge.outcomes += 1
        edge.child = edge.child or at
        above = edge.child
        while above != at:
            outcome = self.outcomes[above]
            outcome.singles += 1
            if key < outcome.key:
                above = outcome.lower = outcome.lower or at
            else:
                above = outcome.upper = outcome.upper or at

    def mean_return(self, node: int) -> float:
        """Player 0's, over the simulations through a visited node."""
        total = 0.0
        for at in range(node + 1, node + 1 + self.nodes[node].edges):
            total += self.edges[at].q * self.edges[at].visits
        return self.edges[node + 1].sign * total / self.nodes[node].visits

    def favourite(self, node: int) -> int:
        """The node's most visited edge; among equals, the one with the highest q."""
        best = node + 1
        for at in range(node + 2, node + 1 + self.nodes[node].edges):
            if (self.edges[at].visits, self.edges[at].q) > (self.edges[best].visits, self.edges[best].q):
                best = at
        return best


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
