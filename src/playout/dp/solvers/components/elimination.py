"""A policy's values by state elimination, which is Gaussian elimination on the sparse equations v = r + P v.

Nodes are eliminated in the order of the policy's own components, and in post-order within each, so an equation only
ever holds the nodes that loops come back to. Each pivot is a sum of probabilities, with nothing subtracted (Grassmann,
Taksar & Heyman, 1985). The result is only a guess, which the sweeps go on to prove.
"""

import numpy as np
from numpy import uint32, uint64

from playout.dp.solvers.backups import row_kernel, sweep_kernel
from playout.dp.solvers.components.subproblem import (
    BACKWARD,
    ERROR,
    LEAVES,
    LENGTH,
    ROUNDING,
    VALUE,
    Subproblem,
    links_of,
    sweep_work,
)
from playout.dp.solvers.components.workspace import Workspace
from playout.dp.solvers.graph import search_components

TOLL = 4  # The column of `Workspace.sums` for the error that is a fraction of the largest value.
SMALLEST_PIVOT = 1e-13
# Elimination gives up once its operations pass this many for each row and link, in proportion to the nodes done.
MAX_WORK = 48
HEAD_START = 300_000

EVALUATED, NEVER_LEAVES, FILLS_IN = range(3)


@sweep_kernel
def eliminate(part: Subproblem, n_nodes: int, slack: float, space: Workspace) -> int:
    """Put the policy's totals of VALUE, LENGTH, ERROR and TOLL into `space.sums`, at each node's `space.place`.

    A row's toll is its ROUNDING, plus `slack` for a BACKWARD step. Returns EVALUATED, or the reason for giving up.
    """
    search = space.search
    for node in range(n_nodes):
        space.begin[node] = part.first_link[part.policy[node]]
        space.end[node] = part.first_link[part.policy[node] + uint32(1)]
    n_components = search_components(space.begin[:n_nodes], space.end, part.target, search, n_nodes)
    for turn in range(n_nodes):
        space.place[uint32(search.order[turn])] = turn

    max_entries = len(space.entry_node) - n_nodes
    work_per_node = MAX_WORK * sweep_work(part, n_nodes) / n_nodes
    work_limit = space.work_left[0] - HEAD_START - work_per_node * n_nodes / 20
    for component in range(n_components):
        first, last = search.first[component], search.first[component + 1]
        space.first_entry[first] = 0
        for turn in range(first, last):
            row = part.policy[uint32(search.order[uint32(turn)])]
            if not _reduce_equation(part, row, slack, first, turn, space):
                return NEVER_LEAVES
            work_limit -= work_per_node
            if space.first_entry[uint32(turn + 1)] > max_entries or space.work_left[0] < work_limit:
                return FILLS_IN
        for turn in range(last - 2, first - 1, -1):
            _substitute_back(uint32(turn), space)
    return EVALUATED


@row_kernel
def _reduce_equation(
    part: Subproblem, row: int, slack: float, first: int, turn: int, space: Workspace
) -> bool:
    """Rewrite a node's equation in terms of later nodes only, and say whether it has a pivot.

    The nodes whose turn is before `first` are solved.
    """
    sums, weight = space.sums, space.weight
    value, length, error = part.rows[row, VALUE], part.rows[row, LENGTH], part.rows[row, ERROR]
    toll = part.rows[row, ROUNDING] + slack * part.rows[row, BACKWARD]
    leaves = part.rows[row, LEAVES]
    begin = space.first_entry[uint32(turn)]
    n_earlier = 0
    end = begin
    for link in links_of(part, row):
        other = space.place[uint32(part.target[link])]
        share = part.probability[link]
        if other < first:
            value, length, error, toll = _plus(value, length, error, toll, share, sums, uint32(other))
            leaves += share
        else:
            n_earlier, end = _add_term(space, other, share, turn, n_earlier, end)

    work = 4
    while n_earlier:
        other = uint32(_pop(space.heap, n_earlier))
        n_earlier -= 1
        share = weight[other]
        weight[other] = 0.0
        value, length, error, toll = _plus(value, length, error, toll, share, sums, other)
        leaves += share * sums[other, LEAVES]
        for entry in range(uint64(space.first_entry[other]), uint64(space.first_entry[other + uint32(1)])):
            term = share * space.entry_weight[entry]
            n_earlier, end = _add_term(space, space.entry_node[entry], term, turn, n_earlier, end)
            work += 1
    space.work_left[0] -= work

    pivot = leaves
    for entry in range(uint64(begin), uint64(end)):
        pivot += weight[uint32(space.entry_node[entry])]
    for entry in range(uint64(begin), uint64(end)):
        later = uint32(space.entry_node[entry])
        space.entry_weight[entry] = weight[later] / pivot
        weight[later] = 0.0
    place = uint32(turn)
    space.first_entry[place + uint32(1)] = end
    sums[place, VALUE] = value / pivot
    sums[place, LENGTH] = length / pivot
    sums[place, ERROR] = error / pivot
    sums[place, LEAVES] = leaves / pivot
    sums[place, TOLL] = toll / pivot
    return pivot >= SMALLEST_PIVOT


@row_kernel
def _plus(
    value: float, length: float, error: float, toll: float, share: float, sums: np.ndarray, other: np.uint32
) -> tuple[float, float, float, float]:
    return (
        value + share * sums[other, VALUE],
        length + share * sums[other, LENGTH],
        error + share * sums[other, ERROR],
        toll + share * sums[other, TOLL],
    )


@row_kernel
def _add_term(
    space: Workspace, other: int, term: float, turn: int, n_earlier: int, end: int
) -> tuple[int, int]:
    """Add to the weight of the node at `other`. A new one joins the heap if it is earlier, or else the entries."""
    if other != turn and term > 0:
        if space.weight[uint32(other)] == 0:
            if other < turn:
                _push(space.heap, n_earlier, other)
                n_earlier += 1
            else:
                space.entry_node[uint64(end)] = other
                end += 1
        space.weight[uint32(other)] += term
    return n_earlier, end


@row_kernel
def _substitute_back(turn: np.uint32, space: Workspace) -> None:
    sums = space.sums
    for entry in range(uint64(space.first_entry[turn]), uint64(space.first_entry[turn + uint32(1)])):
        later = uint32(space.entry_node[entry])
        share = space.entry_weight[entry]
        sums[turn, VALUE] += share * sums[later, VALUE]
        sums[turn, LENGTH] += share * sums[later, LENGTH]
        sums[turn, ERROR] += share * sums[later, ERROR]
        sums[turn, TOLL] += share * sums[later, TOLL]


@row_kernel
def _push(heap: np.ndarray, size: int, item: int) -> None:
    """Add to a binary heap of `size` items, the least first. Numba's own heaps are lists, which allocate."""
    while size > 0 and heap[uint64((size - 1) >> 1)] > item:
        heap[uint64(size)] = heap[uint64((size - 1) >> 1)]
        size = (size - 1) >> 1
    heap[uint64(size)] = item


@row_kernel
def _pop(heap: np.ndarray, size: int) -> int:
    least = heap[0]
    size -= 1
    item = heap[uint64(size)]
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += heap[uint64(child + 1)] < heap[uint64(child)]
        if item <= heap[uint64(child)]:
            break
        heap[uint64(hole)] = heap[uint64(child)]
        hole = child
    heap[uint64(hole)] = item
    return least
