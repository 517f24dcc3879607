"""UCT: the four phases of Monte Carlo tree search (Sutton & Barto, section 8.11; Kocsis and Szepesvari 2006).

Rewards and returns are player 0's throughout. An edge's `sign` turns them into those of the player who acts.
"""

import math
from typing import Any

import numpy as np

from playout.mcts.chance import follow_outcome, is_too_wide
from playout.mcts.searcher import Searcher, advance, sign_of
from playout.mcts.tree import NOWHERE, ROOT, action_of, key_of
from playout.mcts.ucb import best_edge, rank_along_path
from playout.runtime.bits import multiply_high
from playout.runtime.index import copy_words
from playout.runtime.jit import inlined, kernel
from playout.runtime.pointer import call
from playout.runtime.random import MODEL, POLICY
from playout.runtime.simulator import Simulator

# What a step in the tree turned out to be: the last of its path, one that drew nothing, or one that drew.
_LAST, _DETERMINISTIC, _RANDOM = range(3)

# The random streams that order the untried actions.
_ORDER_STREAM = 3
_ROOT_ORDER_STREAM = 4

_MULTIPLIER = np.uint64(6364136223846793005)  # Knuth's congruential generator, whose high bits will do here.


@kernel
def simulate(searcher: Searcher, count: int) -> None:
    """Run `count` simulations from the root."""
    for _ in range(count):
        searcher.begin_simulation()
        node = select(searcher)
        if node != NOWHERE:
            expand(searcher, node)
        leaf_return = roll_out(searcher)
        back_up(searcher, leaf_return)


@inlined
def select(searcher: Searcher) -> int:
    """Follow the highest upper confidence bounds from the root, and return the first node with an untried action.

    Return `NOWHERE` if the path stops first: at the episode's end, at the depth limit, or at a new chance outcome.
    """
    tree = searcher.tree
    depth_limit = searcher.depth_limit
    node = ROOT
    depth = 0
    while tree.is_fully_expanded(node):
        cell = best_edge(node)
        edge = tree.edges[cell]
        searcher.add_to_path(depth, node, cell)
        # A step that draws nothing gives what it gave before, so the simulator need not take it again.
        if edge.terminates:
            searcher.path_rewards[np.uint64(depth)] = edge.sign * edge.q
            searcher.depth = depth + 1
            searcher.has_terminated = True
            return NOWHERE
        if edge.child and not edge.outcomes and depth + 1 < depth_limit:
            node = edge.child
            searcher.path_rewards[np.uint64(depth)] = edge.sign * tree.nodes[edge.child].reward
        else:
            node = _step_to_child(searcher, edge, depth)
            if not node:
                return NOWHERE
        depth += 1
    searcher.depth = depth
    return node


@inlined
def expand(searcher: Searcher, node: int) -> None:
    """Take one of the node's untried actions. Its successor is the simulation's leaf.

    Most leaves are never reached again, so a leaf gets a node only when `select` comes back to it.
    """
    cell = _draw_untried_edge(searcher, node)
    edge = searcher.tree.edges[cell]
    searcher.add_to_path(searcher.depth, node, cell)
    if _take_step(searcher, edge, searcher.depth) == _RANDOM:
        searcher.tree.add_outcome(edge, key_of(searcher.sim.state), searcher.rng_before)


@inlined
def roll_out(searcher: Searcher) -> float:
    """The return from the leaf on: that of the rollout policy, the leaf value, or one after the other."""
    searcher.keep_tree_states()
    searcher.rollout_return = 0.0
    if not searcher.has_terminated:
        call(searcher.rollout, searcher, searcher.depth)  # This is `follow_rollout_policy`.
    searcher.forget_other_states()
    return searcher.rollout_return


@inlined
def back_up(searcher: Searcher, leaf_return: float) -> None:
    """Average the simulation's return into the q of each edge on its path, from the leaf up to the root."""
    nodes, edges = searcher.tree.nodes, searcher.tree.edges
    path_nodes, path_edges, rewards = searcher.path_nodes, searcher.path_edges, searcher.path_rewards
    discount = searcher.discount
    is_average = searcher.average
    length = searcher.depth

    total = leaf_return
    for depth in range(length - 1, -1, -1):
        level = np.uint64(depth)
        node, edge = nodes[path_nodes[level]], edges[path_edges[level]]
        total = rewards[level] + discount * total
        sample = edge.sign * (total / (searcher.steps_left - depth) if is_average else total)
        error = sample - edge.q
        if edge.visits or node.visits:
            gap = abs(error if edge.visits else sample - edges[path_nodes[level] + 1].q)
            node.spread = gap if gap > node.spread else node.spread
        node.visits += 1
        edge.visits += 1
        step_size = 1 / edge.visits
        edge.q += step_size * error
        edge.inverse_sqrt_visits = math.sqrt(np.float32(step_size))

    searcher.record_root_sample(edge, sample, error)
    rank_along_path(searcher, length)


@inlined
def follow_rollout_policy(sim: Simulator, searcher: Searcher, depth: int) -> int:
    """Set `rollout_return` to the discounted return from the simulator's state, `depth` steps from the root.

    It is called through a function pointer, so that it can be compiled as one with the model and the policy.
    """
    actor = searcher.actor
    rng = actor.rng
    discount = searcher.discount
    last_depth = min(depth + searcher.rollout_depth, searcher.rollout_end, searcher.steps_left)
    total = 0.0
    weight = 1.0
    random_bits = rng.bits()  # They are drawn a step early, so that a branch on the action never waits.
    while True:
        sign = sign_of(sim)
        if depth >= last_depth:
            value = _leaf_value(searcher, depth)
            if not math.isnan(value):
                total += weight * sign * value
                break
        if searcher.is_random:
            action = multiply_high(random_bits, sim.n_actions)
            random_bits = random_bits * _MULTIPLIER + np.uint64(1)
            if not sim.allowed(action):
                action = sim.random_action(rng)
        else:
            action = actor.act(searcher.step + depth)
        reward, done = advance(sim, action, searcher.average)
        if reward:
            total += weight * sign * reward
        if done:
            break
        depth += 1
        weight *= discount
    searcher.rollout_return = total
    return 0


@inlined
def _leaf_value(searcher: Searcher, depth: int) -> float:
    """What the rest is worth to the player to move, or NaN to go on towards a state that has a leaf value."""
    if searcher.step + depth >= searcher.horizon:
        return searcher.sim.terminal_value()
    if searcher.has_leaf:
        call(searcher.leaf.entry, searcher.leaf, searcher.step + depth)
        if depth < searcher.steps_left or not math.isnan(searcher.leaf.numbers[0]):
            return searcher.leaf.numbers[0]
    searcher.truncations += 1
    return 0.0


@inlined
def _draw_untried_edge(searcher: Searcher, cell: int) -> np.uint32:
    """Put a random untried action on the first untried edge of the node in `cell`, and return that edge."""
    node, edges = searcher.tree.nodes[np.uint32(cell)], searcher.tree.edges
    if cell == ROOT:
        searcher.rng.restart(searcher.stream_seed, _ROOT_ORDER_STREAM, node.visits)
    else:  # Common random numbers: the same visit of every root action gets the same order.
        searcher.rng.restart(searcher.stream_seed, _ORDER_STREAM, edges[searcher.path_edges[0]].visits)
    untried = np.uint32(cell + 1 + node.visits)
    drawn = np.uint32(untried + searcher.rng.below(node.edges - node.visits))
    edges[untried].action, edges[drawn].action = edges[drawn].action, edges[untried].action
    return untried


@inlined
def _step_to_child(searcher: Searcher, edge: Any, depth: int) -> int:
    """Take a tried edge in the simulator. Return the node of its successor, or 0 if the path stops there."""
    kind = _take_step(searcher, edge, depth)
    if kind == _RANDOM:
        return follow_outcome(searcher, edge)
    if kind == _LAST:
        return 0
    edge.child = searcher.add_node(edge.sign * searcher.path_rewards[np.uint64(depth)])
    return edge.child


@inlined
def _take_step(searcher: Searcher, edge: Any, depth: int) -> int:
    """Take the path's edge at `depth` in the simulator, and return what kind of step it was."""
    sim = searcher.sim
    _catch_up(searcher, depth)
    action = action_of(edge)
    if not (searcher.can_set_state or sim.allowed(action)):
        searcher.depth = depth  # An observation hid what decides the mask.
        return _LAST

    if is_too_wide(edge.outcomes, edge):  # Then the successor may be swapped for an earlier one.
        copy_words(searcher.state_before, sim.state)
    searcher.rng_before = sim.rng.position
    reward, done = advance(sim, action, searcher.average)
    is_deterministic = searcher.can_set_state and sim.rng.position == searcher.rng_before
    searcher.path_rewards[np.uint64(depth)] = edge.sign * reward
    searcher.depth = searcher.simulator_depth = depth + 1
    if done:
        edge.terminates = is_deterministic
        searcher.has_terminated = True
        return _LAST
    if depth + 1 >= searcher.depth_limit:
        return _LAST
    return _DETERMINISTIC if is_deterministic else _RANDOM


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
