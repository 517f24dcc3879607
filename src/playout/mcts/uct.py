"""UCT: the four phases of Monte Carlo tree search (Sutton & Barto, section 8.11; Kocsis and Szepesvari 2006).

Rewards and returns are player 0's throughout. An edge's `sign` turns them into those of the player who acts.
"""

import math
from typing import Any

import numpy as np

from playout.mcts.chance import follow_outcome
from playout.mcts.proofs import best_proven_edge
from playout.mcts.searcher import Searcher, advance, sign_of
from playout.mcts.steps import LAST, RANDOM, end_at_proven_edge, take_step
from playout.mcts.tree import NOWHERE, ROOT, as_int, key_of
from playout.mcts.ucb import best_edge, rank_along_path
from playout.runtime.bits import multiply_high
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.pointer import call
from playout.runtime.simulator import Simulator

# The random streams that order the untried actions.
_ORDER_STREAM = 3
_ROOT_ORDER_STREAM = 4

_MULTIPLIER = np.uint64(6364136223846793005)  # Knuth's congruential generator, whose high bits will do here.


@kernel
def simulate(_: None, searcher: Searcher, count: int) -> int:
    """Run `count` simulations from the root, or until the searcher `has_news`. Return how many ran."""
    for done in range(count):
        searcher.begin_simulation()
        node = select(searcher)
        if node != NOWHERE:
            expand(searcher, node)
        leaf_return = roll_out(searcher)
        back_up(searcher, leaf_return)
        if searcher.has_news:
            return done + 1
    return count


@inlined
def select(searcher: Searcher) -> int:
    """Follow the highest upper confidence bounds from the root, and return the first node with an untried action.

    Return `NOWHERE` if the path stops first: at a proof, the episode's end, the depth limit or a new outcome.
    """
    tree = searcher.tree
    depth_limit = searcher.depth_limit
    node = ROOT
    depth = 0
    while tree.is_fully_expanded(node):
        cell = best_edge(node)
        edge = tree.edges[cell]
        searcher.add_to_path(depth, node, cell)
        if edge.plies:
            end_at_proven_edge(searcher, edge, depth)
            return NOWHERE
        # A step that draws nothing gives what it gave before, so the simulator need not take it again.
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
    if take_step(searcher, edge, searcher.depth) == RANDOM:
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
        if edge.near_proof:
            sample = edge.q if edge.plies else sample
            if depth:
                total = _return_of_node(searcher, as_int(path_nodes[level]), edge, total)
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


@compiler(_nrt=False)
def _return_of_node(searcher: Searcher, node: int, edge: Any, total: float) -> float:
    """What a simulation through this edge earns for the node: a proven edge's q, if that looked as good beforehand.

    Proven edges are not taken again, so the simulations that they would have had go to the others.
    """
    proven = searcher.tree.edges[best_proven_edge(searcher.tree.edges, searcher.tree.edges_of(node))]
    is_as_good = proven.q >= edge.q and (edge.plies or (edge.visits and proven.q > -searcher.win))
    return proven.sign * proven.q if is_as_good else total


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
        if done:
            searcher.note_reward(total, False)
            searcher.note_reward(reward, True)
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
        value = searcher.sim.terminal_value()
        searcher.note_reward(value, True)
        return value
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
    kind = take_step(searcher, edge, depth)
    if kind == RANDOM:
        return follow_outcome(searcher, edge, False)
    if kind == LAST:
        return 0
    edge.child = searcher.add_node(edge.sign * searcher.path_rewards[np.uint64(depth)])
    return edge.child
