"""The simulations of Monte Carlo tree search (Sutton & Barto, section 8.11)."""

import math

import numpy as np

from playout.mcts.chance import follow_chance, is_crowd
from playout.mcts.selection import choose_along_path, select
from playout.mcts.tree import action_of
from playout.mcts.walker import Walker, advance
from playout.runtime.index import copy_words
from playout.runtime.jit import inlined, kernel
from playout.runtime.pointer import call
from playout.runtime.random import MODEL, POLICY


@kernel
def simulate(walker: Walker, count: int) -> None:
    """Run `count` simulations."""
    for _ in range(count):
        walker.future, walker.echo, size = 0.0, 0.0, walker.tree.size
        length, has_ended = descend(walker)
        if walker.has_store and walker.tree.size > size:
            call(walker.hold_states, walker, 0)
        if not has_ended:
            call(walker.rollout, walker, length)
        if walker.has_store:
            call(walker.drop_states, walker, 0)
        back_up(walker, length, walker.future)
        choose_along_path(walker, length)
        walker.tree_steps += length


@inlined
def descend(walker: Walker) -> tuple[int, bool]:
    """Choose a path to a new state or the episode's end; return its length, and whether it is the end.

    A step that draws nothing gives what it gave before, so the simulator takes it only to get somewhere else.
    """
    sim, tree = walker.sim, walker.tree
    node, depth, stepped, deepest = 0, 0, 0, min(walker.max_depth, walker.steps_left)
    while True:
        at = select(walker, node)
        edge = tree.edges[at]
        level = np.uint64(depth)
        walker.path_nodes[level], walker.path_edges[level] = node, at
        if edge.ends:
            walker.path_rewards[level] = edge.sign * edge.q
            return depth + 1, True
        if edge.child and not edge.outcomes and depth + 1 < deepest:
            node = edge.child
            walker.path_rewards[level] = edge.sign * tree.nodes[edge.child].reward
            depth += 1
            continue
        catch_up(walker, stepped, depth)
        action = action_of(edge)
        if not (walker.can_set_state or sim.allowed(action)):
            return depth, False  # An observation hid what decides the mask.
        if is_crowd(edge.outcomes, edge):  # Then a swap may follow.
            copy_words(walker.before, sim.state)
        luck = sim.rng.position
        reward, done = advance(sim, action, walker.average)
        is_certain = walker.can_set_state and sim.rng.position == luck
        walker.path_rewards[level] = edge.sign * reward
        depth = stepped = depth + 1
        if done:
            edge.ends = is_certain
            return depth, True
        if depth >= deepest:
            return depth, False
        if is_certain:
            node = edge.child = walker.add_node(reward) if edge.visits else 0
        else:
            node = follow_chance(walker, edge, luck, depth)
        if not node:
            return depth, False


@inlined
def catch_up(walker: Walker, stepped: int, depth: int) -> None:
    """Move the simulator along the path from `stepped` up to `depth`, from the last state that is remembered.

    The nth simulation of every root action gets the same random numbers, which sharpens their comparison.
    """
    sim, nodes, edges, start = walker.sim, walker.tree.nodes, walker.tree.edges, depth
    while start > stepped and not walker.recent.fetch(nodes[walker.path_nodes[start]].key, sim.state):
        start -= 1
    if not start:
        walker.return_to_root()
    if not stepped:
        visit = edges[walker.path_edges[0]].visits
        sim.rng.restart(walker.salt, MODEL, visit)
        walker.actor.rng.restart(walker.salt, POLICY, visit)
        if walker.leeway:
            walker.vary_lookahead(visit)
    for level in range(start, depth):
        advance(sim, action_of(edges[walker.path_edges[np.uint64(level)]]), walker.average)
        walker.recent.put(nodes[walker.path_nodes[np.uint64(level + 1)]].key, sim.state)


@inlined
def back_up(walker: Walker, length: int, gain: float) -> None:
    """Average the return into each edge on the path, from the last, where `gain` is what came after it."""
    nodes, edges, discount, average = walker.tree.nodes, walker.tree.edges, walker.discount, walker.average
    path_nodes, path_edges, rewards = walker.path_nodes, walker.path_edges, walker.path_rewards
    for depth in range(length - 1, -1, -1):
        at = np.uint64(depth)
        node, edge = nodes[path_nodes[at]], edges[path_edges[at]]
        gain = rewards[at] + discount * gain
        sample = edge.sign * (gain / (walker.steps_left - depth) if average else gain)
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
    walker.squares[place] += surprise * (sample - edge.q)
    walker.products[place] += 2 * surprise * edge.sign * walker.echo
    walker.samples[place] += 1
