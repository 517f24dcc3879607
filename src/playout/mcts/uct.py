"""The simulations of Monte Carlo tree search (Sutton & Barto, section 8.11)."""

import math

import numpy as np

from playout.mcts.chance import follow_chance, is_crowd
from playout.mcts.searcher import Searcher, advance
from playout.mcts.tree import action_of
from playout.mcts.ucb import choose_along_path, select
from playout.runtime.index import copy_words
from playout.runtime.jit import inlined, kernel
from playout.runtime.pointer import call
from playout.runtime.random import MODEL, POLICY


@kernel
def simulate(searcher: Searcher, count: int) -> None:
    """Run `count` simulations."""
    for _ in range(count):
        searcher.future, searcher.echo, size = 0.0, 0.0, searcher.tree.size
        length, has_ended = descend(searcher)
        if searcher.has_store and searcher.tree.size > size:
            call(searcher.hold_states, searcher, 0)
        if not has_ended:
            call(searcher.rollout, searcher, length)
        if searcher.has_store:
            call(searcher.drop_states, searcher, 0)
        back_up(searcher, length, searcher.future)
        choose_along_path(searcher, length)
        searcher.tree_steps += length


@inlined
def descend(searcher: Searcher) -> tuple[int, bool]:
    """Choose a path to a new state or the episode's end; return its length, and whether it is the end.

    A step that draws nothing gives what it gave before, so the simulator takes it only to get somewhere else.
    """
    sim, tree = searcher.sim, searcher.tree
    node, depth, stepped, deepest = 0, 0, 0, min(searcher.max_depth, searcher.steps_left)
    while True:
        at = select(searcher, node)
        edge = tree.edges[at]
        level = np.uint64(depth)
        searcher.path_nodes[level], searcher.path_edges[level] = node, at
        if edge.ends:
            searcher.path_rewards[level] = edge.sign * edge.q
            return depth + 1, True
        if edge.child and not edge.outcomes and depth + 1 < deepest:
            node = edge.child
            searcher.path_rewards[level] = edge.sign * tree.nodes[edge.child].reward
            depth += 1
            continue
        catch_up(searcher, stepped, depth)
        action = action_of(edge)
        if not (searcher.can_set_state or sim.allowed(action)):
            return depth, False  # An observation hid what decides the mask.
        if is_crowd(edge.outcomes, edge):  # Then a swap may follow.
            copy_words(searcher.before, sim.state)
        luck = sim.rng.position
        reward, done = advance(sim, action, searcher.average)
        is_certain = searcher.can_set_state and sim.rng.position == luck
        searcher.path_rewards[level] = edge.sign * reward
        depth = stepped = depth + 1
        if done:
            edge.ends = is_certain
            return depth, True
        if depth >= deepest:
            return depth, False
        if is_certain:
            node = edge.child = searcher.add_node(reward) if edge.visits else 0
        else:
            node = follow_chance(searcher, edge, luck, depth)
        if not node:
            return depth, False


@inlined
def catch_up(searcher: Searcher, stepped: int, depth: int) -> None:
    """Move the simulator along the path from `stepped` up to `depth`, from the last state that is remembered.

    The nth simulation of every root action gets the same random numbers, which sharpens their comparison.
    """
    sim, nodes, edges, start = searcher.sim, searcher.tree.nodes, searcher.tree.edges, depth
    while start > stepped and not searcher.recent.fetch(nodes[searcher.path_nodes[start]].key, sim.state):
        start -= 1
    if not start:
        searcher.return_to_root()
    if not stepped:
        visit = edges[searcher.path_edges[0]].visits
        sim.rng.restart(searcher.salt, MODEL, visit)
        searcher.actor.rng.restart(searcher.salt, POLICY, visit)
        if searcher.leeway:
            searcher.vary_lookahead(visit)
    for level in range(start, depth):
        advance(sim, action_of(edges[searcher.path_edges[np.uint64(level)]]), searcher.average)
        searcher.recent.put(nodes[searcher.path_nodes[np.uint64(level + 1)]].key, sim.state)


@inlined
def back_up(searcher: Searcher, length: int, gain: float) -> None:
    """Average the return into each edge on the path, from the last, where `gain` is what came after it."""
    nodes, edges, discount, average = (
        searcher.tree.nodes,
        searcher.tree.edges,
        searcher.discount,
        searcher.average,
    )
    path_nodes, path_edges, rewards = searcher.path_nodes, searcher.path_edges, searcher.path_rewards
    for depth in range(length - 1, -1, -1):
        at = np.uint64(depth)
        node, edge = nodes[path_nodes[at]], edges[path_edges[at]]
        gain = rewards[at] + discount * gain
        sample = edge.sign * (gain / (searcher.steps_left - depth) if average else gain)
        surprise = sample - edge.q
        if edge.visits or node.visits:
            gap = abs(surprise if edge.visits else sample - edges[path_nodes[at] + 1].q)
            node.spread = gap if gap > node.spread else node.spread
        node.visits += 1
        edge.visits += 1
        share = 1 / edge.visits
        edge.q += surprise * share
        edge.doubt = math.sqrt(np.float32(share))
    place = edge.action
    searcher.squares[place] += surprise * (sample - edge.q)
    searcher.products[place] += 2 * surprise * edge.sign * searcher.echo
    searcher.samples[place] += 1
