"""Exact values in the tree (MCTS-Solver; Winands, Bjornsson and Saito 2008).

An edge is proven when its step draws nothing, and either ends the episode or leads to a proven node. A node is proven
when all of its edges are, or when one of them earns `searcher.win`, which no return exceeds (see `stakes`).
"""

from typing import Any

import numpy as np

from playout.mcts.searcher import Searcher
from playout.mcts.tree import MAX_PLIES, Tree, as_int
from playout.runtime.jit import compiler, inlined, kernel


@inlined
def prove_edge(tree: Tree, node: int, edge: Any, q: float, plies: int) -> None:
    """Record that an edge of this node is worth exactly `q`, in an episode that ends after so many steps."""
    edge.q = q
    edge.plies = min(plies, MAX_PLIES)
    for cell in tree.edges_of(node):
        tree.edges[cell].near_proof = True


@compiler(_nrt=False)
def prove_upwards(searcher: Searcher, node: int, depth: int) -> None:
    """Pass on the news that `node`, at this depth of the path, has a newly proven edge."""
    tree = searcher.tree
    while depth > 0:
        best = proof_of(tree, node, searcher.win)
        depth -= 1
        edge = tree.edges[searcher.path_edges[depth]]
        if not best or edge.outcomes:
            return
        below = tree.edges[best]
        total = searcher.path_rewards[depth] + searcher.discount * (below.sign * below.q)
        node = as_int(searcher.path_nodes[depth])
        prove_edge(tree, node, edge, edge.sign * total, as_int(below.plies) + 1)
    searcher.has_news = True


@compiler(_nrt=False)
def proof_of(tree: Tree, node: int, win: float) -> int:
    """The edge that gives the node's exact value, or 0 if that is not known."""
    best = best_proven_edge(tree.edges, tree.edges_of(node))
    if best < 0:
        return 0
    if tree.edges[best].q < win:
        for cell in tree.edges_of(node):
            if not tree.edges[cell].plies:
                return 0
    return best


@inlined
def best_proven_edge(edges: np.ndarray, cells: range) -> int:
    """The proven edge with the highest q, or -1. Ties go to a quick gain or a slow loss, then to the first action."""
    best = -1
    for cell in cells:
        if edges[cell].plies and (best < 0 or _by_proof(edges[cell]) > _by_proof(edges[best])):
            best = cell
    return best


@inlined
def _by_proof(edge: Any) -> tuple[float, float, int]:
    return edge.q, -np.sign(edge.q) * edge.plies, -as_int(edge.action)


@inlined
def _by_visits(edge: Any) -> tuple[int, float, int]:
    return as_int(edge.visits), edge.q, -as_int(edge.action)


@kernel
def chosen_edge(edges: np.ndarray, first: int, count: int, win: float) -> int:
    """The edge to play, of `count` from `first`: the most visited unproven one, unless a proven one is as good.

    A proven loss is played only if every edge is one.
    """
    cells = range(first, first + count)
    proven = best_proven_edge(edges, cells)
    unproven = -1
    for cell in cells:
        if not edges[cell].plies and (unproven < 0 or _by_visits(edges[cell]) > _by_visits(edges[unproven])):
            unproven = cell
    if proven < 0 or unproven < 0:
        return max(proven, unproven)
    if edges[proven].q <= -win:
        return unproven
    is_as_good = edges[proven].q >= min(edges[unproven].q, win) or not edges[unproven].visits
    return proven if is_as_good else unproven


@inlined
def choice_in(searcher: Searcher, node: int) -> int:
    """The edge to play in this node."""
    tree = searcher.tree
    return chosen_edge(tree.edges, node + 1, as_int(tree.nodes[node].edges), searcher.win)
