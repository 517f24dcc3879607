"""The simulations of Monte Carlo tree search (Sutton & Barto, section 8.11; Kocsis and Szepesvari 2006)."""

import math
from typing import Any

import numpy as np

from playout.engine.entry import call
from playout.engine.index import copy_words
from playout.engine.jit import inlined, kernel
from playout.engine.random import MODEL, POLICY
from playout.engine.root_log import root_log
from playout.search.tree import key_of
from playout.search.walker import AUTOMATIC, Walker, advance

ORDER, ROOT_ORDER = 3, 4  # Random streams.
WIDE, NARROW, NARROWS_AFTER = 0.75, 0.5, 1_000
ROOT_FLOOR = 8  # The root's actions have even shares of one simulation in this many.
WIDENING = 2  # An edge visited n times has at most 1 + WIDENING * sqrt(n) outcomes drawn only once.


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
        width = automatic_width(walker)
        for at in walker.path_nodes[:length]:
            if walker.tree.nodes[at].visits >= walker.tree.nodes[at].edges:
                choose(walker, at, width)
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
        if not (walker.can_set_state or sim.allowed(edge.action)):
            return depth, False  # An observation hid what decides the mask.
        if is_crowd(edge.outcomes, edge):  # Then a swap may follow.
            copy_words(walker.before, sim.state)
        luck = sim.rng.position
        reward, done = advance(sim, edge.action, walker.average)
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
def choose(walker: Walker, at: np.uint32, width: float) -> None:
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
    for level in range(start, depth):
        advance(sim, edges[walker.path_edges[np.uint64(level)]].action, walker.average)
        walker.recent.put(nodes[walker.path_nodes[np.uint64(level + 1)]].key, sim.state)


@inlined
def is_crowd(count: int, edge: Any) -> np.bool_:
    """Whether so many single outcomes must wait for more visits to get another (Couetoux and others 2011)."""
    return np.int64(count) ** 2 > WIDENING**2 * np.int64(edge.visits)


@inlined
def follow_chance(walker: Walker, edge: Any, luck: int, depth: int) -> int:
    """The node of the state that a step just drew from `luck`, or 0 if that state is new and so a leaf."""
    tree, key = walker.tree, key_of(walker.sim.state)
    at = tree.find_outcome(edge, key)
    if not at:
        singles = tree.count_singles(edge.child)
        if not is_crowd(singles, edge):
            tree.add_outcome(edge, key, luck)
            return 0
        # What has not been drawn yet is like what has been drawn once (Good 1953), not like the common outcomes.
        at = tree.nth_single(edge, walker.rng.below(singles))
        if walker.can_set_state:
            replay(walker, edge.action, tree.outcomes[at].luck)
            if not walker.echo:
                other = tree.nth_single(edge, walker.rng.below(singles))
                walker.echo = echo(walker, tree.outcomes[at].child, tree.outcomes[other].child, depth)
    elif tree.outcomes[at].luck:
        tree.note_repeat(edge, at)
    outcome = tree.outcomes[np.uint32(at)]
    if not outcome.child:
        outcome.child = walker.add_node(0.0)
    return outcome.child


@inlined
def echo(walker: Walker, node: int, other: int, depth: int) -> float:
    """How far the earlier simulations through a swapped-in node stand out, in all, in player 0's root value.

    They share their luck with this one. Times this one's surprise, it estimates its covariance with them.
    """
    tree = walker.tree
    if not (node and other and tree.nodes[node].visits and tree.nodes[other].visits):
        return 0.0
    weight = 1 - depth / walker.steps_left if walker.average else walker.discount**depth
    return weight * (tree.nodes[node].visits + 1) * (tree.mean_return(node) - tree.mean_return(other))


@inlined
def replay(walker: Walker, action: int, luck: int) -> None:
    """Swap the successor for an earlier one. The fresh reward stands, as expectations add."""
    sim = walker.sim
    position, sim.rng.position = sim.rng.position, luck
    sim.set_state(walker.before)
    advance(sim, action, walker.average)
    sim.rng.position = position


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
