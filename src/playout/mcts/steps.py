"""Taking a step of the tree in the simulator, which lags behind the path until it is needed."""

from typing import Any

import numpy as np

from playout.mcts.chance import is_too_wide
from playout.mcts.proofs import prove_edge, prove_upwards
from playout.mcts.searcher import Searcher, advance, step_in_tree
from playout.mcts.tree import action_of, as_int
from playout.runtime.index import copy_words
from playout.runtime.jit import inlined
from playout.runtime.random import MODEL, POLICY

# What a step in the tree turned out to be: the last of its path, one that drew nothing, or one that drew.
LAST, DETERMINISTIC, RANDOM = range(3)


@inlined
def end_at_proven_edge(searcher: Searcher, edge: Any, depth: int) -> None:
    """End the path at an edge whose q is exact, and so stands for all that follows."""
    searcher.path_rewards[np.uint64(depth)] = edge.sign * edge.q
    searcher.depth = depth + 1
    searcher.has_terminated = True


@inlined
def take_step(searcher: Searcher, edge: Any, depth: int) -> int:
    """Take the path's edge at `depth` in the simulator, and return what kind of step it was."""
    sim = searcher.sim
    _catch_up(searcher, depth)
    action = action_of(edge)
    if not (searcher.can_set_state or sim.allowed(action)):
        searcher.depth = depth  # An observation hid what decides the mask.
        return LAST

    if is_too_wide(edge.outcomes, edge):  # Then the successor may be swapped for an earlier one.
        copy_words(searcher.state_before, sim.state)
    searcher.rng_before = sim.rng.position
    reward, done = step_in_tree(searcher, action)
    is_deterministic = searcher.can_set_state and sim.rng.position == searcher.rng_before
    searcher.path_rewards[np.uint64(depth)] = edge.sign * reward
    searcher.depth = searcher.simulator_depth = depth + 1
    if done:
        if is_deterministic:
            node = as_int(searcher.path_nodes[np.uint64(depth)])
            prove_edge(searcher.tree, node, edge, reward, 1)
            prove_upwards(searcher, node, depth)
        searcher.has_terminated = True
        return LAST
    if depth + 1 >= searcher.depth_limit:
        return LAST
    return DETERMINISTIC if is_deterministic else RANDOM


@inlined
def _catch_up(searcher: Searcher, depth: int) -> None:
    """Move the simulator along the path to `depth`, from the deepest state that it has or that is cached."""
    sim, cache = searcher.sim, searcher.state_cache
    nodes, edges = searcher.tree.nodes, searcher.tree.edges
    simulator_depth = searcher.simulator_depth
    start = depth
    while start > simulator_depth and not cache.fetch(nodes[searcher.path_nodes[start]].key, sim.state):
        start -= 1
    if start == 0:
        searcher.return_to_root()
    sim.step_number = searcher.step + start
    if simulator_depth == 0:
        _use_common_random_numbers(searcher)
    for level in range(start, depth):
        advance(sim, action_of(edges[searcher.path_edges[np.uint64(level)]]), searcher.average)
        cache.put(nodes[searcher.path_nodes[np.uint64(level + 1)]].key, sim.state)


@inlined
def _use_common_random_numbers(searcher: Searcher) -> None:
    """Give the nth simulation of every root action the same random numbers, which sharpens their comparison."""
    visit = searcher.tree.edges[searcher.path_edges[0]].visits
    searcher.sim.rng.restart(searcher.stream_seed, MODEL, visit)
    searcher.actor.rng.restart(searcher.stream_seed, POLICY, visit)
    if searcher.lookahead_jitter:
        searcher.vary_lookahead(visit)
