"""Which edge a simulation takes from a node: UCB (Kocsis and Szepesvari 2006), with a c that follows the returns."""

from typing import Any

import numpy as np

from playout.mcts.searcher import AUTOMATIC, Searcher
from playout.runtime.jit import inlined

ORDER, ROOT_ORDER = 3, 4  # Random streams.
WIDE, NARROW, NARROWS_AFTER = 0.75, 0.5, 1_000
ROOT_FLOOR = 8  # The root's actions have even shares of one simulation in this many.


@inlined
def select(searcher: Searcher, at: int) -> np.uint32:
    """Each of the node's edges once, in random order; then the one that `choose` has put first."""
    node, edges, first = searcher.tree.nodes[np.uint32(at)], searcher.tree.edges, at + 1
    searcher.tree.fetch(at)
    if node.visits >= node.edges:
        return np.uint32(first)
    if at:  # Like its other luck, the order is shared with the same visit of every other root action.
        searcher.rng.restart(searcher.salt, ORDER, edges[searcher.path_edges[0]].visits)
    else:
        searcher.rng.restart(searcher.salt, ROOT_ORDER, node.visits)
    fresh = np.uint32(first + node.visits)
    other = np.uint32(fresh + searcher.rng.below(node.edges - node.visits))
    edges[fresh].action, edges[other].action = edges[other].action, edges[fresh].action
    return fresh


@inlined
def choose_along_path(searcher: Searcher, length: int) -> None:
    """Settle what the next simulation does in each node that this one has changed."""
    nodes, width = searcher.tree.nodes, automatic_width(searcher)
    for at in searcher.path_nodes[:length]:
        if nodes[at].visits >= nodes[at].edges:
            choose(searcher, at, width)


@inlined
def choose(searcher: Searcher, at: int, width: float) -> None:
    """Put first the node's edge with the highest Q + c sqrt(log N / n)."""
    node, edges, first = searcher.tree.nodes[at], searcher.tree.edges, at + 1
    is_automatic = searcher.exploration == AUTOMATIC
    c = width * node.spread if is_automatic else searcher.exploration
    weight = c * root_log(node.visits)
    best, highest, doubt = first, -np.inf, 0.0
    for i in range(first, first + node.edges):
        edge = edges[np.uint64(i)]
        bound = edge.q + weight * edge.doubt
        best = i if bound > highest else best
        highest = bound if bound > highest else highest
        doubt = doubt if doubt > np.float64(edge.doubt) else np.float64(edge.doubt)
    if is_automatic:
        is_even = c == 0 or (at == 0 and node.visits < searcher.even_until)
        if is_even or is_starved(1 + np.rint(1 / doubt**2), node, at == 0):
            best = first
            while edges[np.uint64(best)].doubt != doubt:  # The least visited.
                best += 1
    searcher.tree.swap(np.uint64(first), np.uint64(best))


@inlined
def automatic_width(searcher: Searcher) -> float:
    """The automatic c, as a share of a node's spread. In a game, a long search does better to go deep."""
    visits = searcher.tree.nodes[0].visits
    if searcher.sim.is_game and visits > NARROWS_AFTER:
        return NARROW + (WIDE - NARROW) * NARROWS_AFTER / visits
    return WIDE


@inlined
def is_starved(visits: float, node: Any, is_root: bool) -> bool:
    """Whether an edge is owed this many visits, however poor it looks.

    The automatic c knows only the returns seen so far, so a rare prize needs a floor to be found at all. The
    root's floor is higher, so that every action's q is worth reading.
    """
    return visits * node.edges * (min(visits, ROOT_FLOOR) if is_root else 4 * visits) <= node.visits


_DROPPED = 14  # Of a float32's 23 fraction bits.
_ONE = int(np.float32(1).view(np.int32)) >> _DROPPED
_COUNTS = (np.arange(_ONE, _ONE + (32 << 23 - _DROPPED) + 1, dtype=np.int32) << _DROPPED).view(np.float32)
_ROOT_LOGS = np.sqrt(np.log(_COUNTS.astype(np.float64)))


@inlined
def root_log(count: int) -> float:
    """For counts from 1 to 2 ** 32: exact up to 1,024, and beyond that low by at most 0.015%."""
    return _ROOT_LOGS[np.uint32((np.float32(count).view(np.int32) >> _DROPPED) - _ONE)]
