"""One search on one thread: placing the root, simulating, and knowing when to stop."""

import math

import numpy as np

from playout.mcts.searcher import AUTOMATIC, Searcher
from playout.mcts.settings import NO_LIMIT
from playout.mcts.tree import ANY_DEPTH, MAX_VISITS, NOWHERE, find_state, keep_subtree, key_of
from playout.mcts.ucb import ROOT_FLOOR
from playout.mcts.uct import simulate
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


class Worker(Struct):
    """A searcher with a budget. `ask` sets it a question, and `think` works on it until `status` is a reason."""

    searcher: Searcher
    status: int
    done: int
    reused: int
    elapsed: float

    def __init__(
        self, searcher: Searcher, count: int, seconds: float | None, tolerance: float | None
    ) -> None:
        super().__init__(
            searcher=searcher,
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
            earlier=private(searcher.sim.n_actions, np.float64),  # The root's q at the last check.
        )

    @inlined
    def forget(self, seed: int, number: int) -> None:
        """Drop the tree, and move to the random numbers of this seed and number."""
        self.searcher.tree.size = 0
        self.searcher.rng.restart(seed, STREAM, number)

    @inlined
    def ask(self, state: np.ndarray, step: int) -> None:
        """The clock starts here."""
        copy_words(self.searcher.root, state)
        self.step, self.status, self.began = step, ASKED, now()


@kernel
def think(worker: Worker, patience: float) -> None:
    """Simulate until the search is over, or for `patience` seconds if that comes first."""
    time, batch = now(), 1
    pause = time + patience
    if worker.status == ASKED and patience:
        _begin(worker)
    last = min(worker.count, MAX_VISITS - worker.reused)
    while worker.status == UNDER_WAY and time < pause:
        size = min(batch, last - worker.done, worker.next_check - worker.done)
        simulate(worker.searcher, size)
        worker.done += size
        began, time = time, now()
        worker.elapsed = time - worker.began
        if worker.done == worker.next_check and _has_converged(worker):
            worker.status = TOLERANCE
        elif worker.done == last:
            worker.status = COUNT
        elif worker.elapsed >= worker.seconds:
            worker.status = CLOCK
        if worker.elapsed * ROOT_FLOOR >= worker.seconds:
            worker.searcher.even_until = 0
        if time - began < _BATCH_SECONDS:
            batch = 2 * size
        elif time - began > 4 * _BATCH_SECONDS:
            batch = max(1, size // 2)


@inlined
def _begin(worker: Worker) -> None:
    """Make the state asked about the root, keeping what the tree knows of it."""
    searcher, tree = worker.searcher, worker.searcher.tree
    searcher.salt = np.int64(searcher.rng.bits())
    found = _reusable(searcher, worker.step - searcher.step)
    if found == NOWHERE:
        tree.size = 0
        searcher.return_to_root()
        searcher.add_node(0.0)
    elif found:
        keep_subtree(tree, found)
    searcher.step, searcher.cuts, searcher.tree_steps = worker.step, 0, 0
    searcher.steps_left = max(1, min(searcher.lookahead, searcher.horizon - searcher.step))
    searcher.actor.begin(searcher.salt, 0)
    for at in range(1, 1 + tree.nodes[0].edges):
        action = tree.edges[at].action
        searcher.squares[action], searcher.products[action], searcher.samples[action] = 0.0, 0.0, 0
    worker.status, worker.done, worker.reused = UNDER_WAY, 0, tree.nodes[0].visits
    worker.next_check = FIRST_CHECK if worker.tolerance else NO_LIMIT
    # A q rises as the tree under it grows, so an early favourite would stay one. Start them all level.
    searcher.even_until = 0 if worker.tolerance else worker.reused + worker.count // ROOT_FLOOR


@inlined
def _reusable(searcher: Searcher, steps_since: int) -> int:
    """The node whose counts hold for the new root, or `NOWHERE`."""
    if searcher.average and searcher.has_leaf:
        return NOWHERE  # Its values are spread over another number of steps.
    # An observation may not be the whole state, so trust only the very next one.
    if not searcher.can_set_state:
        depth, is_lost = 1, searcher.sim.has_mask
    elif searcher.horizon == NO_LIMIT:
        depth, is_lost = ANY_DEPTH, False
    else:
        depth, is_lost = steps_since, steps_since < 0
    return NOWHERE if is_lost else find_state(searcher.tree, key_of(searcher.root), depth)


@inlined
def standard_error(searcher: Searcher, edge: int) -> float:
    """Of a root edge's q, from the spread of this search's returns; NaN with fewer than two of them."""
    action = searcher.tree.edges[edge].action
    samples = searcher.samples[action]
    if samples < 2:
        return math.nan
    scatter = searcher.squares[action] + max(searcher.products[action], 0.0)
    return math.sqrt(scatter / (samples - 1) / searcher.tree.edges[edge].visits)


@inlined
def _has_converged(worker: Worker) -> bool:
    """Whether each root q is precise, and has hardly moved since there were half as many simulations."""
    searcher, edges, tolerance = worker.searcher, worker.searcher.tree.edges, worker.tolerance
    root, best = searcher.tree.nodes[0], edges[searcher.tree.favourite(0)]
    settled = worker.done > FIRST_CHECK
    for at in range(1, 1 + root.edges):
        q, margin = edges[at].q, 2 * standard_error(searcher, at)
        if math.isnan(margin):
            margin = root.spread / math.sqrt(edges[at].visits)
        # Plain UCB all but stops visiting an action that is clearly worse, so its q would never settle.
        is_dropped = searcher.exploration != AUTOMATIC and q + margin < best.q
        drift, worker.earlier[edges[at].action] = abs(q - worker.earlier[edges[at].action]), q
        settled &= is_dropped or (margin <= tolerance and drift <= tolerance)
    worker.next_check = 2 * worker.done
    return settled
