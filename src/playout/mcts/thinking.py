"""One search on one thread: placing the root, simulating, and knowing when to stop."""

import math

import numpy as np

from playout.mcts.reuse import ANY_DEPTH, NOWHERE, find_state, keep_subtree
from playout.mcts.selection import ROOT_FLOOR
from playout.mcts.settings import NO_LIMIT
from playout.mcts.simulation import simulate
from playout.mcts.tree import MAX_VISITS, key_of
from playout.mcts.walker import AUTOMATIC, Walker
from playout.runtime.clock import now
from playout.runtime.index import copy_words
from playout.runtime.jit import inlined, kernel
from playout.runtime.simulator import private
from playout.runtime.struct import Struct

REASONS = "simulations", "seconds", "tolerance"
COUNT, CLOCK, TOLERANCE, UNDER_WAY, ASKED = range(5)
FIRST_CHECK = 500
STREAM = 2
_BATCH_SECONDS = 1e-5  # Between two readings of the clock, within a factor of four.


class Thinker(Struct):
    """A walker with a budget. `ask` sets it a question, and `think` works on it until `status` is a reason."""

    walker: Walker
    status: int
    done: int
    reused: int
    elapsed: float

    def __init__(self, walker: Walker, count: int, seconds: float | None, tolerance: float | None) -> None:
        super().__init__(
            walker=walker,
            count=count,
            seconds=seconds or math.inf,
            tolerance=tolerance or 0.0,
            status=COUNT,
            step=0,
            done=0,
            reused=0,
            began=0.0,
            elapsed=0.0,
            next_check=0,
            earlier=private(walker.sim.n_actions, np.float64),  # The root's q at the last check.
        )

    @inlined
    def forget(self, seed: int, number: int) -> None:
        """Drop the tree, and move to the random numbers of this seed and number."""
        self.walker.tree.size = 0
        self.walker.rng.restart(seed, STREAM, number)

    @inlined
    def ask(self, state: np.ndarray, step: int) -> None:
        """The clock starts here."""
        copy_words(self.walker.root, state)
        self.step, self.status, self.began = step, ASKED, now()


@kernel
def think(thinker: Thinker, patience: float) -> None:
    """Simulate until the search is over, or for `patience` seconds if that comes first."""
    time, batch = now(), 1
    pause = time + patience
    if thinker.status == ASKED and patience:
        _begin(thinker)
    last = min(thinker.count, MAX_VISITS - thinker.reused)
    while thinker.status == UNDER_WAY and time < pause:
        size = min(batch, last - thinker.done, thinker.next_check - thinker.done)
        simulate(thinker.walker, size)
        thinker.done += size
        began, time = time, now()
        thinker.elapsed = time - thinker.began
        if thinker.done == thinker.next_check and _has_converged(thinker):
            thinker.status = TOLERANCE
        elif thinker.done == last:
            thinker.status = COUNT
        elif thinker.elapsed >= thinker.seconds:
            thinker.status = CLOCK
        if thinker.elapsed * ROOT_FLOOR >= thinker.seconds:
            thinker.walker.even_until = 0
        if time - began < _BATCH_SECONDS:
            batch = 2 * size
        elif time - began > 4 * _BATCH_SECONDS:
            batch = max(1, size // 2)


@inlined
def _begin(thinker: Thinker) -> None:
    """Make the state asked about the root, keeping what the tree knows of it."""
    walker, tree = thinker.walker, thinker.walker.tree
    walker.salt = np.int64(walker.rng.bits())
    found = _reusable(walker, thinker.step - walker.step)
    if found == NOWHERE:
        tree.size = 0
        walker.return_to_root()
        walker.add_node(0.0)
    elif found:
        keep_subtree(tree, found)
    walker.step, walker.cuts, walker.tree_steps = thinker.step, 0, 0
    walker.steps_left = max(1, min(walker.lookahead, walker.horizon - walker.step))
    walker.actor.begin(walker.salt, 0)
    for at in range(1, 1 + tree.nodes[0].edges):
        action = tree.edges[at].action
        walker.squares[action], walker.products[action], walker.samples[action] = 0.0, 0.0, 0
    thinker.status, thinker.done, thinker.reused = UNDER_WAY, 0, tree.nodes[0].visits
    thinker.next_check = FIRST_CHECK if thinker.tolerance else NO_LIMIT
    # A q rises as the tree under it grows, so an early favourite would stay one. Start them all level.
    walker.even_until = 0 if thinker.tolerance else thinker.reused + thinker.count // ROOT_FLOOR


@inlined
def _reusable(walker: Walker, steps_since: int) -> int:
    """The node whose counts hold for the new root, or `NOWHERE`."""
    if walker.average and walker.has_leaf:
        return NOWHERE  # Its values are spread over another number of steps.
    # An observation may not be the whole state, so trust only the very next one.
    if not walker.can_set_state:
        depth, is_lost = 1, walker.sim.has_mask
    elif walker.horizon == NO_LIMIT:
        depth, is_lost = ANY_DEPTH, False
    else:
        depth, is_lost = steps_since, steps_since < 0
    return NOWHERE if is_lost else find_state(walker.tree, key_of(walker.root), depth)


@inlined
def standard_error(walker: Walker, edge: int) -> float:
    """Of a root edge's q, from the spread of this search's returns; NaN with fewer than two of them."""
    action = walker.tree.edges[edge].action
    samples = walker.samples[action]
    if samples < 2:
        return math.nan
    scatter = walker.squares[action] + max(walker.products[action], 0.0)
    return math.sqrt(scatter / (samples - 1) / walker.tree.edges[edge].visits)


@inlined
def _has_converged(thinker: Thinker) -> bool:
    """Whether each root q is precise, and has hardly moved since there were half as many simulations."""
    walker, edges, tolerance = thinker.walker, thinker.walker.tree.edges, thinker.tolerance
    root, best = walker.tree.nodes[0], edges[walker.tree.favourite(0)]
    settled = thinker.done > FIRST_CHECK
    for at in range(1, 1 + root.edges):
        q, margin = edges[at].q, 2 * standard_error(walker, at)
        if math.isnan(margin):
            margin = root.spread / math.sqrt(edges[at].visits)
        # Plain UCB all but stops visiting an action that is clearly worse, so its q would never settle.
        is_dropped = walker.exploration != AUTOMATIC and q + margin < best.q
        drift, thinker.earlier[edges[at].action] = abs(q - thinker.earlier[edges[at].action]), q
        settled &= is_dropped or (margin <= tolerance and drift <= tolerance)
    thinker.next_check = 2 * thinker.done
    return settled
