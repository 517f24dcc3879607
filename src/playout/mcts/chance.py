"""Chance outcomes, with progressive widening (Couetoux and others 2011).

An outcome is a singleton until it is drawn a second time. Only the singletons are limited, so common outcomes keep
their probabilities, and the tree still deepens where no state ever repeats.
"""

from typing import Any

import numpy as np

from playout.mcts.searcher import Searcher, advance
from playout.mcts.tree import action_of, key_of
from playout.runtime.jit import inlined

WIDENING = 2
"""An edge that has been visited n times has at most 1 + WIDENING * sqrt(n) singletons."""


@inlined
def is_too_wide(singletons: int, edge: Any) -> np.bool_:
    """Whether an edge with this many singletons must wait for more visits to get another."""
    return np.int64(singletons) ** 2 > WIDENING**2 * np.int64(edge.visits)


@inlined
def follow_outcome(searcher: Searcher, edge: Any, adds_leaf: bool) -> int:
    """The node of the successor that the simulator has just drawn. If that is new it is 0, unless `adds_leaf`."""
    tree = searcher.tree
    key = key_of(searcher.sim.state)
    cell = tree.find_outcome(edge, key)
    if not cell:
        singletons = tree.count_singletons(edge.child)
        if is_too_wide(singletons, edge):
            cell = _swap_for_singleton(searcher, edge, singletons)
        else:
            cell = tree.add_outcome(edge, key, searcher.rng_before)
            if not (cell and adds_leaf):
                return 0
    elif tree.outcomes[cell].rng_position:
        tree.note_repeat(edge, cell)

    outcome = tree.outcomes[np.uint32(cell)]
    if not outcome.child:
        outcome.child = searcher.add_node(0.0)
    return outcome.child


@inlined
def _swap_for_singleton(searcher: Searcher, edge: Any, singletons: int) -> int:
    """Swap the new successor for a random singleton, and return that outcome.

    What has not been drawn yet is like what has been drawn once (Good 1953), and not like the common outcomes.
    """
    tree = searcher.tree
    cell = tree.nth_singleton(edge, searcher.rng.below(singletons))
    if searcher.can_set_state:
        _replay_step(searcher, action_of(edge), tree.outcomes[cell].rng_position)
        if not searcher.shared_deviation:
            other = tree.nth_singleton(edge, searcher.rng.below(singletons))
            searcher.shared_deviation = _shared_deviation(
                searcher, tree.outcomes[cell].child, tree.outcomes[other].child
            )
    return cell


@inlined
def _replay_step(searcher: Searcher, action: int, rng_position: int) -> None:
    """Take the last step again on earlier random numbers. The first reward stands, as expectations add."""
    sim = searcher.sim
    resume_at = sim.rng.position
    sim.rng.position = rng_position
    sim.set_state(searcher.state_before)
    sim.step_number -= 1
    advance(sim, action, searcher.average)
    sim.rng.position = resume_at


@inlined
def _shared_deviation(searcher: Searcher, node: int, other: int) -> float:
    """How far the earlier simulations through `node` stand out from those through `other`, in total, at the root.

    They share a draw with this simulation. Times this one's error, it estimates its covariance with them, which
    the standard errors have to count.
    """
    tree, depth = searcher.tree, searcher.depth
    if not (node and other and tree.nodes[node].visits and tree.nodes[other].visits):
        return 0.0
    weight = 1 - depth / searcher.steps_left if searcher.average else searcher.discount**depth
    return weight * (tree.nodes[node].visits + 1) * (tree.mean_return(node) - tree.mean_return(other))
