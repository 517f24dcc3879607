"""One search on one thread: placing the root, simulating, and knowing when to stop."""

import math

import numpy as np

from playout.mcts.proofs import choice_in, proof_of, prove_edge
from playout.mcts.quickest import NO_ACTION, WinFinder
from playout.mcts.searcher import AUTOMATIC, NO_LIMIT, Searcher
from playout.mcts.tree import ANY_DEPTH, MAX_VISITS, NOWHERE, ROOT, as_int, find_state, keep_subtree, key_of
from playout.mcts.ucb import ROOT_FLOOR
from playout.runtime.clock import now
from playout.runtime.index import copy_words
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.pointer import call
from playout.runtime.simulator import private
from playout.runtime.struct import Struct

# A worker's status. The first four are the reasons for which a search stops.
PROVEN, OUT_OF_SIMULATIONS, OUT_OF_TIME, CONVERGED, RUNNING, REQUESTED = range(6)
STOPPED_BY = {
    PROVEN: "proof",
    OUT_OF_SIMULATIONS: "simulations",
    OUT_OF_TIME: "seconds",
    CONVERGED: "tolerance",
}

FIRST_CHECK = 500
"""Convergence is checked after this many simulations, and each time that their number doubles."""

# The steps spent looking for a quicker win: so many for each simulation, within these limits.
_SHORTENING_STEPS_EACH = 10
_LEAST_SHORTENING_STEPS = 20_000
_MOST_SHORTENING_STEPS = 200_000
_PYTHON_COST = 20

_SEED_STREAM = 2
_BATCH_SECONDS = 1e-5  # The time between two readings of the clock, within a factor of four.


class Worker(Struct):
    """A searcher with a budget. `request` sets a search, and `work` runs it while `status` is `RUNNING`."""

    searcher: Searcher
    status: int
    simulations: int
    reused: int
    elapsed: float
    win_in: int

    def __init__(
        self, searcher: Searcher, max_simulations: int, seconds: float | None, tolerance: float | None
    ) -> None:
        super().__init__(
            searcher=searcher,
            max_simulations=max_simulations,
            seconds=seconds or math.inf,
            tolerance=tolerance or 0.0,
            stops_at_proof=bool(seconds or tolerance),
            surveyed_win=math.inf,  # The searcher's `win` before any simulation has told against it.
            finder=WinFinder(searcher),
            seeks_quickest_win=True,
            step_cost=_PYTHON_COST if searcher.sim.is_python else 1,
            win_in=0,  # The length of the win that the last search proved, if it proved one.
            status=OUT_OF_SIMULATIONS,
            step=0,
            simulations=0,
            reused=0,
            began=0.0,
            elapsed=0.0,
            next_check=0,
            checked_q=private(searcher.sim.n_actions, np.float64),  # The root's q at the last check.
        )

    @inlined
    def reset(self, seed: int, episode: int) -> None:
        """Drop the tree, and move to the random numbers of this seed and episode."""
        self.searcher.tree.size = 0
        self.searcher.win = self.surveyed_win
        self.win_in = 0
        self.searcher.rng.restart(seed, _SEED_STREAM, episode)

    @inlined
    def request(self, state: np.ndarray, step: int) -> None:
        """Ask for a search from this encoded state. The clock starts here."""
        copy_words(self.searcher.root, state)
        self.step = step
        self.status = REQUESTED
        self.began = now()


@kernel
def work(worker: Worker, slice_seconds: float) -> None:
    """Simulate until the search is over, or for `slice_seconds` if that comes first."""
    time = now()
    pause_at = time + slice_seconds
    if worker.status == REQUESTED and slice_seconds:
        _begin_search(worker)
    searcher = worker.searcher
    batch = 1
    while worker.status == RUNNING and time < pause_at:
        last = min(worker.max_simulations, MAX_VISITS - worker.reused)
        count = min(batch, last - worker.simulations, worker.next_check - worker.simulations)
        win = searcher.win
        count = call(searcher.simulate, searcher, count)
        worker.simulations += count
        batch_began = time
        time = now()
        worker.elapsed = time - worker.began

        searcher.has_news &= worker.stops_at_proof
        if searcher.has_news and _is_settled(searcher):
            worker.status = PROVEN
        elif worker.simulations == worker.next_check and _has_converged(worker):
            worker.status = CONVERGED
        elif worker.simulations == last:
            worker.status = OUT_OF_SIMULATIONS
        elif worker.elapsed >= worker.seconds:
            worker.status = OUT_OF_TIME
        if worker.elapsed * ROOT_FLOOR >= worker.seconds:
            searcher.round_robin_until = 0
        if worker.status != RUNNING and searcher.win < math.inf and worker.seeks_quickest_win:
            _shorten_win(worker)
        if searcher.win != win:  # The proofs so far may be wrong, so the search begins again.
            searcher.tree.size = 0
            _begin_search(worker)

        if time - batch_began < _BATCH_SECONDS:
            batch = 2 * count
        elif time - batch_began > 4 * _BATCH_SECONDS:
            batch = max(1, count // 2)


@inlined
def _is_settled(searcher: Searcher) -> bool:
    """Whether the root is proven, and each of its actions has been tried. Until then that is asked again."""
    tree = searcher.tree
    searcher.has_news = proof_of(tree, ROOT, searcher.win) != 0
    for cell in tree.edges_of(ROOT):
        if not (tree.edges[cell].visits or tree.edges[cell].plies):
            return False
    return searcher.has_news


@compiler(_nrt=False)
def _shorten_win(worker: Worker) -> None:
    """Look for a quicker win than the one just proven or, failing that, than the one that the last search proved."""
    searcher = worker.searcher
    tree = searcher.tree
    best = tree.edges[choice_in(searcher, ROOT)]
    is_won = best.plies != 0 and best.q >= searcher.win
    known = as_int(best.plies) if is_won else worker.win_in
    worker.win_in = known if is_won else 0
    if known <= 1 or searcher.discount < 1:  # Under a discount, the values themselves tell which is quicker.
        return
    steps = max(_SHORTENING_STEPS_EACH * worker.simulations, _LEAST_SHORTENING_STEPS // worker.step_cost)
    deadline = worker.began + worker.seconds
    action, plies = worker.finder.find(known - 1, min(steps, _MOST_SHORTENING_STEPS), deadline)
    searcher.forget_other_states()
    worker.elapsed = now() - worker.began
    if action == NO_ACTION:
        return
    for cell in tree.edges_of(ROOT):
        if tree.edges[cell].action == action and (tree.edges[cell].visits or searcher.has_guide):
            prove_edge(tree, ROOT, tree.edges[cell], searcher.win, plies)
            worker.win_in = plies


@compiler(_nrt=False)
def _begin_search(worker: Worker) -> None:
    """Make the requested state the root, keeping what the tree knows of it."""
    searcher = worker.searcher
    tree = searcher.tree
    searcher.stream_seed = np.int64(searcher.rng.bits())
    node = _reusable_node(searcher, worker.step - searcher.step)
    searcher.step = worker.step
    if node == NOWHERE:
        tree.size = 0
        searcher.return_to_root()
        searcher.add_node(0.0)
        searcher.is_root_new = True
    elif node != ROOT:
        keep_subtree(tree, node)

    searcher.steps_left = max(1, min(searcher.lookahead, searcher.horizon - searcher.step))
    searcher.truncations = searcher.tree_steps = 0
    searcher.has_news = True  # The kept tree may hold a proof.
    searcher.actor.begin(searcher.stream_seed, 0)
    for cell in tree.edges_of(ROOT):
        action = tree.edges[cell].action
        searcher.squared_deviations[action] = searcher.covariances[action] = 0.0
        searcher.samples[action] = 0

    worker.status = RUNNING
    worker.simulations = 0
    worker.reused = tree.nodes[ROOT].visits
    worker.next_check = FIRST_CHECK if worker.tolerance else NO_LIMIT
    # A q rises as the tree under it grows, so an early favourite would stay one. Start them all level.
    even_start = worker.reused + worker.max_simulations // ROOT_FLOOR
    searcher.round_robin_until = 0 if worker.tolerance else even_start
    searcher.root_tries = 2 * worker.max_simulations // 3


@inlined
def _reusable_node(searcher: Searcher, steps_since: int) -> int:
    """The node whose counts hold for the new root, or `NOWHERE`."""
    if searcher.average and searcher.has_leaf:
        return NOWHERE  # Its values are spread over another number of steps.
    if not searcher.can_set_state:
        if searcher.sim.has_mask:
            return NOWHERE
        depth = 1  # An observation may not be the whole state, so trust only the very next one.
    elif searcher.horizon == NO_LIMIT:
        depth = ANY_DEPTH
    elif steps_since < 0:
        return NOWHERE
    else:
        depth = steps_since
    return find_state(searcher.tree, key_of(searcher.root), depth)


@inlined
def _has_converged(worker: Worker) -> bool:
    """Whether each root q is precise, and has hardly moved since there were half as many simulations."""
    searcher = worker.searcher
    tree = searcher.tree
    best = tree.edges[choice_in(searcher, ROOT)]
    has_converged = worker.simulations > FIRST_CHECK
    for cell in tree.edges_of(ROOT):
        edge = tree.edges[cell]
        margin = 2 * searcher.standard_error(cell)
        if math.isnan(margin):
            margin = 0.0 if searcher.has_guide else tree.nodes[ROOT].spread / math.sqrt(edge.visits)
        drift = abs(edge.q - worker.checked_q[edge.action])
        worker.checked_q[edge.action] = edge.q
        # Plain UCB and PUCT all but stop visiting an action that is clearly worse, so its q would never settle.
        is_dropped = (searcher.has_guide or searcher.exploration != AUTOMATIC) and edge.q + margin < best.q
        has_converged &= is_dropped or (margin <= worker.tolerance and drift <= worker.tolerance)
    worker.next_check = 2 * worker.simulations
    return has_converged
