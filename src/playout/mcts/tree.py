"""The search tree: one array of 32-byte cells, each a node, an edge or a chance outcome.

A node stands for a state, and its edges, one for each allowed action, fill the cells after it. The child of an
edge whose step draws nothing is a node. The child of any other edge is the first of its outcomes, which form a
binary search tree by key; each outcome's child is a node. No state is stored, and a state gets its node only when
an action is first chosen in it, so a leaf costs one cell at most.

A cell always lies after the cell that points to it. The root is cell 0, so a pointer of 0 means "none".
"""

from typing import Any

import numpy as np

from playout.runtime.bits import advance, mix
from playout.runtime.hints import prefetch
from playout.runtime.jit import inlined, kernel
from playout.runtime.struct import Struct

ROOT = 0
NOWHERE = -1
"""No node, where the root would be a valid answer."""
ANY_DEPTH = -1

CELL_BYTES = 32
MAX_CELLS = 2**31 - 1
MAX_VISITS = 4_000_000_000  # Counts have 32 bits.
MAX_PLIES = 2**16 - 1
_CACHE_LINE_BYTES = 64

as_int: Any = np.int64
"""Widens a cell's count or pointer to the int that every other is, so that each function is compiled only once."""


def _cell(**fields: str) -> np.dtype:
    return np.dtype(
        {"names": list(fields), "formats": list(fields.values()), "itemsize": CELL_BYTES}, align=True
    )


def _with_overlay(cell: np.dtype, host: str, *names: str) -> np.dtype:
    """A cell with these float32 fields in the bytes of `host`. A guided search uses them, and a plain one `host`."""
    fields: dict[str, Any] = dict(cell.fields or {})
    fields |= {name: (np.float32, fields[host][1] + 4 * i) for i, name in enumerate(names)}
    formats, offsets = zip(*fields.values())
    return np.dtype(
        {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": CELL_BYTES}, align=True
    )


NODE = _cell(
    key="u8",
    reward="f8",  # That of the step to here, if it is deterministic.
    spread="f8",  # The furthest that a return has been from its edge's q; for an untried edge, from the first's.
    visits="u4",
    edges="u4",  # How many there are.
)
# The guide's estimate of the state, and the value that the search has made of it; both for the player to move.
NODE = _with_overlay(NODE, "spread", "estimate", "value")

EDGE = _cell(
    q="f8",  # The mean return, for the player who acts.
    inverse_sqrt_visits="f4",
    visits="u4",
    action="u4",
    child="u4",
    outcomes="u4",  # How many there are: 0 if the step is deterministic.
    sign="i1",  # 1 if player 0 acts, and -1 if player 1 does.
    near_proof="?",  # Whether any edge of its node is proven.
    plies="u2",  # If the edge is proven, so that q is exact: the steps to the episode's end. Otherwise 0.
)
EDGE = _with_overlay(EDGE, "inverse_sqrt_visits", "prior")

OUTCOME = _cell(
    key="u8",
    rng_position="i8",  # For a singleton, where the random stream gives it. It is 0 once it is drawn again.
    child="u4",
    lower="u4",
    upper="u4",
    singletons="u4",  # How many there are among this outcome and those under it.
)


@inlined
def key_of(state: np.ndarray) -> np.uint64:
    """A 64-bit hash of an encoded state. Each word is hashed on its own, so that a wide state takes vector code."""
    key = np.uint64(0)
    for i in range(len(state)):
        key += mix(state[i] ^ advance(0, i + 1))
    return key


@inlined
def action_of(edge: Any) -> Any:
    """The edge's action as an int64, like every other, so that the simulator's methods are compiled only once."""
    return np.int64(edge.action)


class Tree(Struct):
    """Up to `capacity` cells. The system lends the memory only as they come into use.

    `nodes`, `edges`, `outcomes` and `raw` are views of the same cells. `marks` and `stack` are scratch space.
    """

    size: int
    nodes: np.ndarray
    edges: np.ndarray
    outcomes: np.ndarray
    raw: np.ndarray
    marks: np.ndarray
    stack: np.ndarray

    def __init__(self, capacity: int) -> None:
        cells = np.empty(capacity * CELL_BYTES + _CACHE_LINE_BYTES, np.uint8)
        cells = cells[-cells.ctypes.data % _CACHE_LINE_BYTES :][: capacity * CELL_BYTES]
        super().__init__(
            size=0,
            nodes=cells.view(NODE),
            edges=cells.view(EDGE),
            outcomes=cells.view(OUTCOME),
            raw=cells.view(np.uint64).reshape(capacity, -1),
            marks=np.empty(capacity, np.int32),
            stack=np.empty((capacity, 2), np.int32),
        )

    def add_node(self, key: np.uint64, reward: float, actions: np.ndarray, count: int, sign: int) -> int:
        """A new node with an edge for each of `actions[:count]`, or 0 if the tree is full."""
        cell = self.size
        edges = self.edges
        if cell + 1 + count > len(edges):
            return 0
        self.size = cell + 1 + count
        node = self.nodes[cell]
        node.key = key
        node.reward = reward
        node.spread = 0.0
        node.visits = 0
        node.edges = count
        for i in range(count):
            edge = edges[np.uint64(cell + 1 + i)]
            edge.action = actions[i]
            edge.sign = sign
            edge.near_proof = False
            edge.q = 0.0
            edge.visits = edge.child = edge.outcomes = edge.plies = 0
        return cell

    def edges_of(self, node: int) -> range:
        return range(node + 1, node + 1 + self.nodes[node].edges)

    def is_fully_expanded(self, node: int) -> bool:
        """Whether each of the node's actions has been tried. Its edges are needed next, so this prefetches them."""
        for offset in range(2, 10, _CACHE_LINE_BYTES // CELL_BYTES):  # As many as most nodes have.
            prefetch(self.edges, node + offset)
        counts = self.nodes[np.uint32(node)]
        return counts.visits >= counts.edges

    def swap(self, a: np.uint64, b: np.uint64) -> None:
        raw = self.raw
        for i in range(CELL_BYTES // 8):
            raw[a, i], raw[b, i] = raw[b, i], raw[a, i]

    def mean_return(self, node: int) -> float:
        """Player 0's mean return over the simulations through a visited node."""
        total = 0.0
        for cell in self.edges_of(node):
            total += self.edges[cell].q * self.edges[cell].visits
        return self.edges[node + 1].sign * total / self.nodes[node].visits

    def find_outcome(self, edge: Any, key: np.uint64) -> int:
        """The edge's outcome with this key, or 0. Keys are random, so the way down is short."""
        cell = edge.child
        while cell and self.outcomes[cell].key != key:
            outcome = self.outcomes[cell]
            cell = outcome.lower if key < outcome.key else outcome.upper
        return cell

    def add_outcome(self, edge: Any, key: np.uint64, rng_position: int) -> int:
        """Record a new successor as a singleton. Return its cell, or 0 if the tree is full."""
        cell = self.size
        if cell == len(self.outcomes):
            return 0
        self.size = cell + 1
        new = self.outcomes[cell]
        new.key = key
        new.rng_position = rng_position
        new.child = new.lower = new.upper = 0
        new.singletons = 1
        edge.outcomes += 1
        edge.child = edge.child or cell
        above = edge.child
        while above != cell:
            outcome = self.outcomes[above]
            outcome.singletons += 1
            if key < outcome.key:
                above = outcome.lower = outcome.lower or cell
            else:
                above = outcome.upper = outcome.upper or cell
        return cell

    def note_repeat(self, edge: Any, cell: int) -> None:
        """Record that a singleton of the edge has been drawn again."""
        repeated = self.outcomes[cell]
        above = edge.child
        while above != cell:
            outcome = self.outcomes[above]
            outcome.singletons -= 1
            above = outcome.lower if repeated.key < outcome.key else outcome.upper
        repeated.singletons -= 1
        repeated.rng_position = 0

    def count_singletons(self, cell: int) -> Any:
        return np.int64(self.outcomes[cell].singletons) if cell else 0

    def nth_singleton(self, edge: Any, rank: int) -> int:
        """The edge's singleton that has `rank` others before it."""
        cell = edge.child
        while True:
            outcome = self.outcomes[cell]
            before = self.count_singletons(outcome.lower)
            is_singleton = outcome.rng_position != 0
            if rank == before and is_singleton:
                return cell
            if rank < before:
                cell = outcome.lower
            else:
                cell = outcome.upper
                rank -= before + is_singleton


# Tree reuse: the subtree under the state that really followed is kept, and the rest is freed.


@kernel
def find_state(tree: Tree, key: np.uint64, depth: int) -> int:
    """The most visited node with this key, `depth` steps under the root or at `ANY_DEPTH`; or `NOWHERE`."""
    best: Any = NOWHERE
    most_visits = 0
    waiting = _push(tree, 0, ROOT, 0) if tree.size else 0
    while waiting:
        waiting -= 1
        cell, level = np.int64(tree.stack[waiting, 0]), np.int64(tree.stack[waiting, 1])
        if cell < 0:  # On the stack, an outcome's cell is negated.
            outcome = tree.outcomes[-cell]
            for under in -np.int64(outcome.lower), -np.int64(outcome.upper), np.int64(outcome.child):
                if under:
                    waiting = _push(tree, waiting, under, level)
            continue
        node = tree.nodes[cell]
        if node.visits <= most_visits:
            continue
        if node.key == key and (depth == level or depth == ANY_DEPTH):  # noqa: SIM109
            best = cell
            most_visits = node.visits
        elif level != depth:
            for i in range(cell + 1, cell + 1 + node.edges):
                child = np.int64(tree.edges[i].child)
                if child and tree.edges[i].visits > most_visits:
                    waiting = _push(tree, waiting, -child if tree.edges[i].outcomes else child, level + 1)
    return best


@inlined
def _push(tree: Tree, waiting: int, cell: int | np.int64, level: int | np.int64) -> int:
    tree.stack[waiting, 0] = cell
    tree.stack[waiting, 1] = level
    return waiting + 1


@kernel
def keep_subtree(tree: Tree, root: int) -> None:
    """Slide the cells under `root` to the front, in their order, so that it becomes cell 0 (mark and compact)."""
    size = _mark(tree, root)
    marks = tree.marks
    marks[0] = 1  # So that a pointer to nothing stays 0.
    for old in range(root, tree.size):
        new = abs(marks[old]) - 1
        if marks[old] > 0:
            count = tree.nodes[old].edges
            tree.nodes[new] = tree.nodes[old]
            for i in range(1, count + 1):
                tree.edges[new + i] = tree.edges[old + i]
                tree.edges[new + i].child = abs(marks[tree.edges[new + i].child]) - 1
        elif marks[old] < 0:
            tree.outcomes[new] = tree.outcomes[old]
            outcome = tree.outcomes[new]
            outcome.child = marks[outcome.child] - 1
            outcome.lower = abs(marks[outcome.lower]) - 1
            outcome.upper = abs(marks[outcome.upper]) - 1
    tree.size = size


@inlined
def _mark(tree: Tree, root: int) -> int:
    """Mark each node that is kept with its new place + 1, and each outcome with minus that. Return the cells kept."""
    marks = tree.marks
    for cell in range(root, tree.size):
        marks[cell] = 0
    marks[root] = 1
    size = 0
    for cell in range(root, tree.size):
        if marks[cell] > 0:
            marks[cell] = size + 1
            size += 1 + tree.nodes[cell].edges
            for i in tree.edges_of(cell):
                marks[tree.edges[i].child] = -1 if tree.edges[i].outcomes else 1
        elif marks[cell] < 0:
            marks[cell] = -(size + 1)
            size += 1
            outcome = tree.outcomes[cell]
            marks[outcome.lower] = marks[outcome.upper] = -1
            marks[outcome.child] = 1
    return size
