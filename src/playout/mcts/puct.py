"""Search with a guide: PUCT, as in AlphaZero (Silver and others 2018).

It shares the tree, the steps, chance and proofs with `uct`. The guide's priors steer the selection, and its value of
the leaf takes the rollout's place. Rewards and returns are player 0's, as there.
"""

import math

import numpy as np

from playout.mcts.chance import follow_outcome
from playout.mcts.proofs import best_proven_edge, proof_of, prove_edge, prove_upwards
from playout.mcts.searcher import AUTOMATIC, Searcher, sign_of, step_in_tree
from playout.mcts.steps import DETERMINISTIC, RANDOM, end_at_proven_edge, take_step
from playout.mcts.tree import ROOT, Tree, action_of, as_int
from playout.networks.guide import Guide
from playout.runtime.index import copy_words
from playout.runtime.jit import compiler, inlined, kernel

# Both are multiples of the guide's `scale`.
EXPLORATION = 1.5
UNTRIED_PENALTY = 0.2  # An untried action is taken to be this much worse than its node.

_LEAST_LOGIT = np.float32(-20)


@kernel
def simulate(guide: Guide, searcher: Searcher, count: int) -> int:
    """Run `count` simulations from the root, or until the searcher `has_news`. Return how many ran."""
    if searcher.is_root_new:
        searcher.is_root_new = False
        searcher.return_to_root()
        evaluate(guide, searcher, as_int(ROOT), as_int(0))
    for done in range(count):
        searcher.begin_simulation()
        leaf_value = select_and_expand(guide, searcher)
        searcher.keep_tree_states()
        searcher.forget_other_states()
        back_up(searcher, leaf_value)
        if searcher.has_news:
            return done + 1
    return count


@inlined
def select_and_expand(guide: Guide, searcher: Searcher) -> float:
    """Go down the tree to a state that is not in it, add that, and return its value."""
    tree = searcher.tree
    node = ROOT
    depth = 0
    while True:
        cell = _root_edge_to_try(searcher) if node == ROOT and searcher.root_tries else 0
        cell = cell or best_edge(searcher, node, guide.scale)
        edge = tree.edges[np.uint64(cell)]
        searcher.add_to_path(depth, node, cell)
        if edge.plies:
            end_at_proven_edge(searcher, edge, depth)
            return 0.0
        if edge.child and not edge.outcomes and depth + 1 < searcher.depth_limit:
            node = as_int(edge.child)
            searcher.path_rewards[np.uint64(depth)] = edge.sign * tree.nodes[node].reward
        else:
            kind = take_step(searcher, edge, depth)
            node = 0
            if searcher.has_terminated:
                return 0.0
            if kind == DETERMINISTIC:
                node = edge.child = searcher.add_node(edge.sign * searcher.path_rewards[np.uint64(depth)])
            elif kind == RANDOM:
                node = as_int(follow_outcome(searcher, edge, True))
            if not node:  # The tree is full, or the path is at its limit.
                return sign_of(searcher.sim) * guide.evaluate()
            if node >= searcher.size_before:
                return evaluate(guide, searcher, node, depth + 1)
        depth += 1


@inlined
def best_edge(searcher: Searcher, cell: int, scale: float) -> int:
    """The edge with the highest Q + c P sqrt(N) / (1 + n), of the node in `cell`."""
    node, edges = searcher.tree.nodes[np.uint64(cell)], searcher.tree.edges
    c = EXPLORATION * scale if searcher.exploration == AUTOMATIC else searcher.exploration
    weight = c * math.sqrt(np.float32(1 + node.visits))
    untried_q = node.value - UNTRIED_PENALTY * scale
    best = cell + 1
    highest = -np.inf
    for i in range(cell + 1, cell + 1 + node.edges):
        edge = edges[np.uint64(i)]
        if edge.plies and (cell != ROOT or edge.q <= -searcher.win):  # It has nothing more to teach.
            continue
        q = edge.q if edge.visits or edge.plies else untried_q
        bound = q + weight * edge.prior / (1 + edge.visits)
        best = i if bound > highest else best
        highest = bound if bound > highest else highest
    return best


@inlined
def _root_edge_to_try(searcher: Searcher) -> int:
    """An untried edge of the root, drawn by the priors, or 0 once enough have been tried.

    Without this an action that the guide has ruled out would never get the chance to prove it wrong.
    """
    tree = searcher.tree
    drawn = 0
    total = 0.0
    for cell in tree.edges_of(ROOT):
        edge = tree.edges[cell]
        if not (edge.visits or edge.plies):
            total += edge.prior
            drawn = cell if searcher.rng.unit() * total <= edge.prior else drawn
    searcher.root_tries = searcher.root_tries - 1 if drawn else 0
    return drawn


@compiler(_nrt=False)
def evaluate(guide: Guide, searcher: Searcher, cell: int, depth: int) -> float:
    """Give a new node, which is the simulator's state, its priors and its value. Return that value."""
    tree = searcher.tree
    node, edges = tree.nodes[cell], tree.edges
    for i in tree.edges_of(cell):
        edges[i].prior = 1 / node.edges
    if searcher.is_sudden:
        _prove_endings(searcher, cell, depth)
    proof = proof_of(tree, cell, searcher.win) if edges[cell + 1].near_proof else 0
    if proof:
        node.estimate = edges[proof].q
    else:
        node.estimate = guide.evaluate()
        _set_priors(guide, tree, cell)
    node.value = node.estimate
    return edges[cell + 1].sign * np.float64(node.value)


@inlined
def _set_priors(guide: Guide, tree: Tree, node: int) -> None:
    """The softmax of the guide's logits, over the allowed actions."""
    edges = tree.edges
    highest = np.float32(-np.inf)
    for cell in tree.edges_of(node):
        edges[cell].prior = guide.logit(action_of(edges[cell]))
        highest = max(highest, edges[cell].prior)
    total = np.float32(0)
    for cell in tree.edges_of(node):
        edges[cell].prior = math.exp(max(edges[cell].prior - highest, _LEAST_LOGIT))
        total += edges[cell].prior
    for cell in tree.edges_of(node):
        edges[cell].prior /= total


@inlined
def _prove_endings(searcher: Searcher, node: int, depth: int) -> None:
    """Try each action of a new node, and prove those that end the game. A step costs far less than an evaluation."""
    sim, tree = searcher.sim, searcher.tree
    copy_words(searcher.state_before, sim.state)
    step = sim.step_number
    for cell in tree.edges_of(node):
        position = sim.rng.position
        reward, done = step_in_tree(searcher, action_of(tree.edges[cell]))
        if done and sim.rng.position == position:
            prove_edge(tree, node, tree.edges[cell], reward, 1)
        sim.set_state(searcher.state_before)
        sim.step_number = step
    if tree.edges[node + 1].near_proof:
        prove_upwards(searcher, node, depth)


@inlined
def back_up(searcher: Searcher, leaf_value: float) -> None:
    """Bring the path's values up to date, from the leaf to the root.

    A node's value is not a plain mean of its simulations: see `_value_of`. So each passes up the return that makes
    the mean of all that it has passed up equal to its present value.
    """
    tree = searcher.tree
    total = leaf_value
    for depth in range(searcher.depth - 1, -1, -1):
        level = np.uint64(depth)
        node, edge = tree.nodes[searcher.path_nodes[level]], tree.edges[searcher.path_edges[level]]
        total = searcher.reward_weight * searcher.path_rewards[level] + searcher.discount * total
        sample = edge.q if edge.plies else edge.sign * total
        error = sample - edge.q
        node.visits += 1
        edge.visits += 1
        edge.q += error / edge.visits
        before = np.float64(node.value)
        node.value = _value_of(searcher, as_int(searcher.path_nodes[level]))
        total = edge.sign * (before + (node.visits + 1) * (node.value - before))
        if depth == 0:
            searcher.record_root_sample(edge, sample, error)


@inlined
def _value_of(searcher: Searcher, node: int) -> float:
    """The mean of the guide's estimate and the unproven edges' returns, or a proven edge's q if that is higher."""
    tree = searcher.tree
    total = np.float64(tree.nodes[node].estimate)
    count = 1.0
    for cell in tree.edges_of(node):
        edge = tree.edges[np.uint64(cell)]
        visits = 0.0 if edge.plies else np.float64(edge.visits)
        total += visits * edge.q
        count += visits
    if not tree.edges[node + 1].near_proof:
        return total / count
    exact = tree.edges[best_proven_edge(tree.edges, tree.edges_of(node))].q
    return exact if proof_of(tree, node, searcher.win) else max(total / count, exact)
