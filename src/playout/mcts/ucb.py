"""The tree policy: UCB1 (Auer and others 2002), with an exploration constant that follows the returns.

A node's bounds change only when a simulation passes through it. So they are compared after the backup, when the
processor can work on all levels at once, and the best edge is put first. Selection then reads one edge a level.
"""

from typing import Any

import numpy as np

from playout.mcts.searcher import AUTOMATIC, Searcher
from playout.mcts.tree import ROOT
from playout.runtime.jit import inlined

# The automatic c is a multiple of a node's spread. In a game it falls after this many simulations.
SCALE = 0.75
INITIAL_GAME_SCALE = 1.1
FINAL_GAME_SCALE = 0.5
SCALE_FALLS_AFTER = 1_000

ROOT_FLOOR = 8
"""One simulation in this many is shared evenly among the root's actions."""


@inlined
def best_edge(node: int) -> np.uint32:
    """The edge of a fully expanded node that `put_best_edge_first` has chosen."""
    return np.uint32(node + 1)


@inlined
def rank_along_path(searcher: Searcher, length: int) -> None:
    """Choose the next edge to take in each fully expanded node that this simulation has changed."""
    nodes = searcher.tree.nodes
    scale = exploration_scale(searcher)
    for cell in searcher.path_nodes[:length]:
        if nodes[cell].visits >= nodes[cell].edges:
            put_best_edge_first(searcher, cell, scale)


@inlined
def put_best_edge_first(searcher: Searcher, cell: int, scale: float) -> None:
    """Put first the edge with the highest Q + c sqrt(log N / n), of the node in `cell`."""
    node, edges = searcher.tree.nodes[cell], searcher.tree.edges
    first = cell + 1
    is_automatic = searcher.exploration == AUTOMATIC
    c = scale * node.spread if is_automatic else searcher.exploration
    weight = c * sqrt_log(node.visits)

    best = first
    highest = -np.inf
    rarest = 0.0  # The 1 / sqrt(n) of the least visited edge.
    skips_proofs = edges[np.uint64(first)].near_proof and cell != ROOT
    for i in range(first, first + node.edges):  # Conditional expressions keep this loop free of branches.
        edge = edges[np.uint64(i)]
        if skips_proofs and _is_closed(edge, searcher.win):
            continue
        bound = edge.q + weight * edge.inverse_sqrt_visits
        best = i if bound > highest else best
        highest = bound if bound > highest else highest
        rarity = np.float64(edge.inverse_sqrt_visits)
        rarest = rarest if rarest > rarity else rarity

    if is_automatic and rarest:
        takes_turns = c == 0 or (cell == ROOT and node.visits < searcher.round_robin_until)
        if takes_turns or is_below_visit_floor(np.rint(1 / rarest**2), node, cell == ROOT):
            best = first
            while edges[best].inverse_sqrt_visits != rarest or (
                skips_proofs and _is_closed(edges[best], searcher.win)
            ):
                best += 1
    searcher.tree.swap(np.uint64(first), np.uint64(best))


@inlined
def _is_closed(edge: Any, win: float) -> bool:
    """Whether simulations pass over an edge beneath the root, since it is proven and has nothing more to teach.

    A proven loss is still taken now and then. Rollouts blunder too, and a mean without blunders could not be compared
    with its neighbours'.
    """
    return edge.plies != 0 and edge.q > -win


@inlined
def exploration_scale(searcher: Searcher) -> float:
    """The automatic c, as a multiple of a node's spread. In a game, a long search does better to go deep."""
    visits = searcher.tree.nodes[ROOT].visits
    if not searcher.sim.is_game:
        return SCALE
    if visits <= SCALE_FALLS_AFTER:
        return INITIAL_GAME_SCALE
    return FINAL_GAME_SCALE + (INITIAL_GAME_SCALE - FINAL_GAME_SCALE) * SCALE_FALLS_AFTER / visits


@inlined
def is_below_visit_floor(visits: float, node: Any, is_root: bool) -> bool:
    """Whether an edge with this many visits is owed another, however poor it looks (forced exploration).

    The automatic c knows only the returns seen so far, so a rare reward needs a floor to be found at all. With A
    actions, the floor is sqrt(N / 4A). The root's is N / 8A, so that every action's q is worth reading.
    """
    wanted = visits + 1
    factor = min(wanted, ROOT_FLOOR) if is_root else 4 * wanted
    return wanted * node.edges * factor <= node.visits


# The table of sqrt(log n) has a row for each float32 from 1 to 2 ** 32 whose last fraction bits are 0.
_FRACTION_BITS = 23
_DROPPED_BITS = 14
_FIRST_ROW = int(np.float32(1).view(np.int32)) >> _DROPPED_BITS
_ROWS = _FIRST_ROW + np.arange((32 << (_FRACTION_BITS - _DROPPED_BITS)) + 1, dtype=np.int32)
_SQRT_LOGS = np.sqrt(np.log((_ROWS << _DROPPED_BITS).view(np.float32).astype(np.float64)))


@inlined
def sqrt_log(count: int) -> float:
    """sqrt(log count) from a table, since computing it would take a quarter of a search's time.

    It is exact up to 1,024, and beyond that it is low by at most 0.015%.
    """
    row = (np.float32(count).view(np.int32) >> _DROPPED_BITS) - _FIRST_ROW
    return _SQRT_LOGS[np.uint32(row)]
