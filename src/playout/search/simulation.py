"""One simulation of Monte Carlo tree search (Sutton & Barto, section 8.11; Kocsis and Szepesvari 2006)."""

import math
from typing import Any

import numpy as np

from playout.engine.entry import NOTHING, Entry, call
from playout.engine.index import copy_words
from playout.engine.jit import inlined, kernel
from playout.engine.random import MODEL, POLICY, Random
from playout.engine.simulator import Actor, Reading, Simulator, private
from playout.engine.struct import Struct
from playout.problems.objective import Objective
from playout.search.settings import NO_LIMIT, Limits
from playout.search.tree import Tree, key_of

AUTOMATIC = -1.0
WIDTH = 0.75  # The automatic c, as a share of a node's spread.
ROOT_FLOOR = 8.0  # Each root action gets an even share of one simulation in this many.
WIDENING = 2  # An edge visited n times has at most 1 + WIDENING * sqrt(n) outcomes.
_ROOT_LOGS = np.sqrt(np.log(np.arange(1024).clip(1)))
_FEW_ACTIONS = 16


class Walker(Struct):
    """What one thread needs to run simulations from `root`, the state at `step`.

    `rewind` takes a simulator whose state cannot be set back to the root. `leaf` reads a state's value for the
    player to move, or NaN if it has none.
    """

    sim: Simulator
    actor: Actor
    tree: Tree
    rng: Random
    root: np.ndarray
    squares: np.ndarray
    samples: np.ndarray

    def __init__(
        self,
        sim: Simulator,
        tree: Tree,
        objective: Objective,
        limits: Limits,
        exploration: float | None,
        actor: Actor,
        is_random: bool,
        leaf: Reading | None,
        rewind: Entry | None,
    ) -> None:
        depth, width = min(limits.max_depth, limits.lookahead, objective.horizon or NO_LIMIT), len(sim.state)
        super().__init__(
            sim=sim,
            tree=tree,
            rng=Random(0),
            actor=actor,
            is_random=is_random,
            leaf=leaf or Reading(sim, NOTHING, 1),
            has_leaf=leaf is not None,
            rewind=rewind or NOTHING,
            can_set_state=rewind is None,
            discount=float(objective.discount),
            average=objective.average,
            horizon=objective.horizon or NO_LIMIT,
            lookahead=limits.lookahead,
            max_depth=depth,
            rollout_depth=limits.rollout_depth,
            exploration=AUTOMATIC if exploration is None else exploration,
            width=WIDTH,
            crn=3,
            listing=0.7,
            root=private(width),
            step=0,
            steps_left=0,  # How many steps a simulation from this root may take.
            salt=0,  # Picks the random streams of this search.
            cuts=0,  # How many simulations used up their steps.
            before=private(width),
            path_nodes=private(depth, np.uint32),
            path_edges=private(depth, np.uint32),
            path_rewards=private(depth, np.float64),
            squares=private(sim.n_actions, np.float64),  # For each root edge: its squared deviations...
            samples=private(sim.n_actions),  # ...over this many simulations.
        )

    @inlined
    def return_to_root(self) -> None:
        if self.can_set_state:
            self.sim.set_state(self.root)
        else:
            call(self.rewind, self, 0)

    @inlined
    def add_node(self) -> int:
        """A node for the simulator's state, or 0 if the tree is full."""
        sim = self.sim
        return self.tree.add_node(key_of(sim.state), sim.choices, sim.list_allowed(), self.sign())

    @inlined
    def sign(self) -> float:
        """What turns a reward or value of the player to move into player 0's."""
        return 1.0 - 2.0 * self.sim.player()

    @inlined
    def advance(self, action: int) -> tuple[float, bool]:
        """Take a step. Under the average objective an episode that ends starts again."""
        reward, done = self.sim.step(action)
        if done or self.sim.truncated:
            if not self.average:
                return reward, True
            self.sim.start()
        return reward, False


@kernel
def simulate(walker: Walker, count: int) -> None:
    """Run `count` simulations."""
    sim, tree = walker.sim, walker.tree
    for _ in range(count):
        walker.return_to_root()
        node, depth, future = 0, 0, 0.0
        while True:
            at = select(walker, node)
            edge = tree.edges[at]
            if depth == 0:
                share_luck(walker, edge.visits)
            elif not (walker.can_set_state or sim.allowed(edge.action)):
                future = roll_out(walker, depth, 1.0)  # The observation hides what decides the mask.
                break
            if is_crowded(edge):
                copy_words(walker.before, sim.state)
            luck = sim.rng.position
            reward, done = walker.advance(edge.action)
            walker.path_nodes[depth], walker.path_edges[depth] = node, at
            walker.path_rewards[depth] = edge.sign * reward
            depth += 1
            if done:
                break
            openness = tree.nodes[np.uint64(node)].edges / sim.n_actions
            node = expand(walker, edge, luck) if depth < min(walker.max_depth, walker.steps_left) else 0
            if not node:
                future = roll_out(walker, depth, openness)
                break
        back_up(walker, depth, future)


@inlined
def select(walker: Walker, at: int) -> np.uint32:
    """Each of the node's edges once, in random order; then the one with the highest Q + c sqrt(log N / n)."""
    node, edges, first = walker.tree.nodes[np.uint32(at)], walker.tree.edges, at + 1
    if node.visits < node.edges:
        fresh = np.uint32(first + node.visits)
        other = np.uint32(fresh + walker.rng.below(node.edges - node.visits))
        edges[fresh].action, edges[other].action = edges[other].action, edges[fresh].action
        return fresh
    is_automatic = walker.exploration == AUTOMATIC
    c = walker.width * node.spread if is_automatic else walker.exploration
    weight = c * (_ROOT_LOGS[node.visits] if node.visits < len(_ROOT_LOGS) else math.sqrt(math.log(node.visits)))
    best, highest, fewest = first, -np.inf, node.visits
    for i in range(first, first + node.edges):
        edge = edges[np.uint64(i)]
        bound = edge.q + weight * edge.doubt
        best = i if bound > highest else best
        highest, fewest = max(bound, highest), min(edge.visits, fewest)
    if is_automatic and (c == 0 or is_starved(fewest + 1.0, node, at == 0)):
        best = first
        while edges[np.uint64(best)].visits != fewest:
            best += 1
    return np.uint32(best)


@inlined
def is_starved(visits: float, node: Any, is_root: bool) -> bool:
    """Whether an edge is owed this many visits, however poor it looks.

    The automatic c knows only the returns seen so far, so a rare prize needs a floor to be found at all. The
    root's floor is higher, so that every action's q is worth reading.
    """
    return visits * node.edges * (min(visits, ROOT_FLOOR) if is_root else 4 * visits) <= node.visits


@inlined
def share_luck(walker: Walker, visit: int) -> None:
    """Give the nth simulation of every root action the same random numbers, which sharpens their comparison."""
    if walker.crn & 1:
        walker.sim.rng.restart(walker.salt, MODEL, visit)
    if walker.crn & 2:
        walker.actor.rng.restart(walker.salt, POLICY, visit)


@inlined
def is_crowded(edge: Any) -> bool:
    """Whether the edge must wait for more visits to get another outcome (Couetoux and others 2011)."""
    return np.int64(edge.outcomes) ** 2 > WIDENING**2 * np.int64(edge.visits)


@inlined
def expand(walker: Walker, edge: Any, luck: int) -> int:
    """The node of the state just reached from `luck`, or 0 if that state is new and so a leaf."""
    sim, tree = walker.sim, walker.tree
    if walker.can_set_state and sim.rng.position == luck:
        if edge.visits and not edge.child:
            edge.child = walker.add_node()
        return edge.child
    key = key_of(sim.state)
    at = tree.find_outcome(edge, key)
    if not at:
        if not is_crowded(edge):
            tree.add_outcome(edge, key, luck)
            return 0
        at = tree.nth_outcome(edge, walker.rng.below(edge.outcomes))
        if walker.can_set_state:
            replay(walker, edge.action, tree.outcomes[at].luck)
    outcome = tree.outcomes[np.uint32(at)]
    if not outcome.child:
        outcome.child = walker.add_node()
    return outcome.child


@inlined
def replay(walker: Walker, action: int, luck: int) -> None:
    """Swap the successor for an earlier one. The fresh reward stands, as expectations add."""
    sim = walker.sim
    position, sim.rng.position = sim.rng.position, luck
    sim.set_state(walker.before)
    walker.advance(action)
    sim.rng.position = position


@inlined
def roll_out(walker: Walker, depth: int, openness: float) -> float:
    """Player 0's discounted return from the simulator's state, which is `depth` steps from the root."""
    sim, actor, total, weight = walker.sim, walker.actor, 0.0, 1.0
    enough, steps_left = depth + walker.rollout_depth, walker.steps_left
    lists = sim.n_actions <= _FEW_ACTIONS and openness < walker.listing
    while walker.step + depth < walker.horizon:
        sign = walker.sign()
        if depth >= enough or depth == steps_left:
            if walker.has_leaf:
                call(walker.leaf.entry, walker.leaf, walker.step + depth)
                if not math.isnan(walker.leaf.numbers[0]):
                    return total + weight * sign * walker.leaf.numbers[0]
            if depth == steps_left or not walker.has_leaf:
                walker.cuts += 1
                break
        if not walker.is_random:
            action = actor.act(walker.step + depth)
        elif lists:
            position = actor.rng.below(sim.list_allowed())
            action = sim.choices[np.uint64(position)]
        else:
            action = sim.random_action(actor.rng)
        reward, done = walker.advance(action)
        total += weight * sign * reward
        if done:
            break
        depth, weight = depth + 1, weight * walker.discount
    return total


@inlined
def back_up(walker: Walker, length: int, gain: float) -> None:
    """Average the return into each edge on the path, from the last, where `gain` is what came after it."""
    tree = walker.tree
    for depth in range(length - 1, -1, -1):
        node, edge = tree.nodes[walker.path_nodes[depth]], tree.edges[walker.path_edges[depth]]
        gain = walker.path_rewards[depth] + walker.discount * gain
        sample = edge.sign * (gain / (walker.steps_left - depth) if walker.average else gain)
        expected = tree.edges[walker.path_edges[depth] if edge.visits else np.uint32(walker.path_nodes[depth] + 1)].q
        node.spread = max(node.spread, abs(sample - expected)) if node.visits else 0.0
        node.visits += 1
        edge.visits += 1
        surprise, share = sample - edge.q, 1 / edge.visits
        edge.q += surprise * share
        edge.doubt = math.sqrt(np.float32(share))
    place = walker.path_edges[0] - 1
    walker.squares[place] += surprise * (sample - edge.q)
    walker.samples[place] += 1
