"""Which edge a simulation takes from a node: UCB (Kocsis and Szepesvari 2006), with a c that follows the returns."""

from typing import Any

import numpy as np

from playout.mcts.root_log import root_log
from playout.mcts.walker import AUTOMATIC, Walker
from playout.runtime.jit import inlined

ORDER, ROOT_ORDER = 3, 4  # Random streams.
WIDE, NARROW, NARROWS_AFTER = 0.75, 0.5, 1_000
ROOT_FLOOR = 8  # The root's actions have even shares of one simulation in this many.


@inlined
def select(walker: Walker, at: int) -> np.uint32:
    """Each of the node's edges once, in random order; then the one that `choose` has put first."""
    node, edges, first = walker.tree.nodes[np.uint32(at)], walker.tree.edges, at + 1
    walker.tree.fetch(at)
    if node.visits >= node.edges:
        return np.uint32(first)
    if at:  # Like its other luck, the order is shared with the same visit of every other root action.
        walker.rng.restart(walker.salt, ORDER, edges[walker.path_edges[0]].visits)
    else:
        walker.rng.restart(walker.salt, ROOT_ORDER, node.visits)
    fresh = np.uint32(first + node.visits)
    other = np.uint32(fresh + walker.rng.below(node.edges - node.visits))
    edges[fresh].action, edges[other].action = edges[other].action, edges[fresh].action
    return fresh


@inlined
def choose_along_path(walker: Walker, length: int) -> None:
    """Settle what the next simulation does in each node that this one has changed."""
    nodes, width = walker.tree.nodes, automatic_width(walker)
    for at in walker.path_nodes[:length]:
        if nodes[at].visits >= nodes[at].edges:
            choose(walker, at, width)


@inlined
def choose(walker: Walker, at: int, width: float) -> None:
    """Put first the node's edge with the highest Q + c sqrt(log N / n)."""
    node, edges, first = walker.tree.nodes[at], walker.tree.edges, at + 1
    is_automatic = walker.exploration == AUTOMATIC
    c = width * node.spread if is_automatic else walker.exploration
    weight = c * root_log(node.visits)
    best, highest, doubt = first, -np.inf, 0.0
    for i in range(first, first + node.edges):
        edge = edges[np.uint64(i)]
        bound = edge.q + weight * edge.doubt
        best = i if bound > highest else best
        highest = bound if bound > highest else highest
        doubt = doubt if doubt > np.float64(edge.doubt) else np.float64(edge.doubt)
    if is_automatic:
        is_even = c == 0 or (at == 0 and node.visits < walker.even_until)
        if is_even or is_starved(1 + np.rint(1 / doubt**2), node, at == 0):
            best = first
            while edges[np.uint64(best)].doubt != doubt:  # The least visited.
                best += 1
    walker.tree.swap(np.uint64(first), np.uint64(best))


@inlined
def automatic_width(walker: Walker) -> float:
    """The automatic c, as a share of a node's spread. In a game, a long search does better to go deep."""
    visits = walker.tree.nodes[0].visits
    if walker.sim.is_game and visits > NARROWS_AFTER:
        return NARROW + (WIDE - NARROW) * NARROWS_AFTER / visits
    return WIDE


@inlined
def is_starved(visits: float, node: Any, is_root: bool) -> bool:
    """Whether an edge is owed this many visits, however poor it looks.

    The automatic c knows only the returns seen so far, so a rare prize needs a floor to be found at all. The
    root's floor is higher, so that every action's q is worth reading.
    """
    return visits * node.edges * (min(visits, ROOT_FLOOR) if is_root else 4 * visits) <= node.visits
