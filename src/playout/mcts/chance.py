"""Where a simulation goes after a step that drew: to its successor, or if there are too many, to an older one."""

from typing import Any

import numpy as np

from playout.mcts.searcher import Searcher, advance
from playout.mcts.tree import action_of, key_of
from playout.runtime.jit import inlined

WIDENING = 2  # An edge visited n times has at most 1 + WIDENING * sqrt(n) outcomes drawn only once.


@inlined
def is_crowd(count: int, edge: Any) -> np.bool_:
    """Whether so many single outcomes must wait for more visits to get another (Couetoux and others 2011)."""
    return np.int64(count) ** 2 > WIDENING**2 * np.int64(edge.visits)


@inlined
def follow_chance(searcher: Searcher, edge: Any, luck: int, depth: int) -> int:
    """The node of the state that a step just drew from `luck`, or 0 if that state is new and so a leaf."""
    tree, key = searcher.tree, key_of(searcher.sim.state)
    at = tree.find_outcome(edge, key)
    if not at:
        singles = tree.count_singles(edge.child)
        if not is_crowd(singles, edge):
            tree.add_outcome(edge, key, luck)
            return 0
        # What has not been drawn yet is like what has been drawn once (Good 1953), not like the common outcomes.
        at = tree.nth_single(edge, searcher.rng.below(singles))
        if searcher.can_set_state:
            replay(searcher, action_of(edge), tree.outcomes[at].luck)
            if not searcher.echo:
                other = tree.nth_single(edge, searcher.rng.below(singles))
                searcher.echo = echo(searcher, tree.outcomes[at].child, tree.outcomes[other].child, depth)
    elif tree.outcomes[at].luck:
        tree.note_repeat(edge, at)
    outcome = tree.outcomes[np.uint32(at)]
    if not outcome.child:
        outcome.child = searcher.add_node(0.0)
    return outcome.child


@inlined
def echo(searcher: Searcher, node: int, other: int, depth: int) -> float:
    """How far the earlier simulations through a swapped-in node stand out, in all, in player 0's root value.

    They share their luck with this one. Times this one's surprise, it estimates its covariance with them.
    """
    tree = searcher.tree
    if not (node and other and tree.nodes[node].visits and tree.nodes[other].visits):
        return 0.0
    weight = 1 - depth / searcher.steps_left if searcher.average else searcher.discount**depth
    return weight * (tree.nodes[node].visits + 1) * (tree.mean_return(node) - tree.mean_return(other))


@inlined
def replay(searcher: Searcher, action: int, luck: int) -> None:
    """Swap the successor for an earlier one. The fresh reward stands, as expectations add."""
    sim = searcher.sim
    position, sim.rng.position = sim.rng.position, luck
    sim.set_state(searcher.before)
    advance(sim, action, searcher.average)
    sim.rng.position = position
