"""The search plays against itself, and each of its moves gives the network a policy and a value to learn."""

import math
from typing import Any

import numpy as np

from playout.mcts.proofs import choice_in
from playout.mcts.root_parallel import RootParallelSearch
from playout.mcts.searcher import Searcher, StateCache, sign_of, step_in_tree
from playout.mcts.settings import BoundSettings
from playout.mcts.tree import ROOT, action_of, as_int
from playout.mcts.worker import Worker, work
from playout.networks.guide import SHARPNESS, Guide
from playout.problems.episode import Episode
from playout.runtime.codec import Codec
from playout.runtime.index import copy_words
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.pointer import call
from playout.runtime.random import MODEL, POLICY, Random
from playout.runtime.struct import Struct
from playout.selfplay.replay import FORBIDDEN, Positions

PRIOR_KEPT = 0.6  # The policy's target is softmax(PRIOR_KEPT * log prior + Q_WEIGHT * q / scale).
Q_WEIGHT = (1 - PRIOR_KEPT) * SHARPNESS
SEARCH_SHARE = 0.4  # This is 1 - lambda in the value's target.
LUCK_SAMPLES = 6
POOR_MOVE = 0.1  # A move that gives up this many of the guide's units says nothing of its position's value.

_CACHED_STATES = 512
_MOVE = np.dtype(
    [
        ("value", "f8"),  # The search's, for player 0.
        ("reward", "f8"),  # For player 0.
        ("luck", "f8"),
        ("sign", "i8"),
        ("is_cut", "?"),  # Whether the value's target is to ignore what followed.
        ("is_exact", "?"),  # Whether the value is proven.
        ("is_given_up", "?"),  # Whether a game was truncated here.
        ("is_last", "?"),  # Whether nothing followed.
        ("gap", "f8"),  # How far the second best action was behind the best, or NaN.
        ("length", "i8"),  # If the episode stopped here, its length; otherwise 0.
        ("total", "f8"),  # And its return.
    ],
    align=True,
)


class Board(Struct):
    """One sequence of episodes, which is played a stretch at a time: its state, and the moves of its last stretch."""

    state: np.ndarray
    episode: Episode
    positions: Positions
    moves: np.ndarray

    def __init__(self, episode: Episode, width: int, positions: Positions) -> None:
        super().__init__(
            state=np.zeros(width, np.int64),
            episode=episode,
            positions=positions,
            moves=np.zeros(len(positions.values), _MOVE),
        )


class Player(Struct):
    """One thread's search, with its own copy of the network.

    An episode opens with up to `opening` random moves. In long episodes `pace` is below 1: only that share of the
    moves explore, and values are learned from further ahead. Where games go round in circles, `fading` is below 1 and
    draws values towards 0, since any value would be consistent with itself all round a circle. A few
    moves are then random, so that the network also sees how games end.
    """

    worker: Worker
    guide: Guide

    def __init__(self, bound: BoundSettings, opening: int) -> None:
        search = RootParallelSearch(bound, 0)
        worker = search.workers[0]
        worker.stops_at_proof = True
        worker.seeks_quickest_win = False
        width = len(worker.searcher.root)
        # A small cache leaves the processor's own to the weights.
        worker.searcher.state_cache = StateCache(width, 8 * (width + 1) * _CACHED_STATES)
        super().__init__(
            worker=worker,
            guide=worker.searcher.simulate.data,
            rng=Random(0),
            world_rng=Random(0),
            opening=opening,
            pace=1.0,
            fading=1.0,
        )
        self.search = search

    def play(self, board: Board, count: int, codec: Codec, seed: int, stretch: int) -> None:
        """Play `count` moves on a board whose state is in `codec`, on the random numbers of this stretch."""
        search = self.search
        search.reset(seed, stretch)
        self.rng.restart(seed, POLICY, stretch)
        self.world_rng.restart(seed, MODEL, stretch)
        if search.store and board.episode.under_way:
            board.state[:] = search.encode(codec.decode(board.state))
        _play(self, board, count)
        if search.store:
            board.state[:] = np.frombuffer(codec.keep(search.task.codec.decode(board.state)), np.int64)


@kernel
def _play(player: Player, board: Board, count: int) -> None:
    worker, episode = player.worker, board.episode
    searcher = worker.searcher
    edges = searcher.tree.edges
    for row in range(count):
        while not episode.under_way:
            _open(player, board)
        worker.request(board.state, episode.step)
        work(worker, math.inf)

        searcher.return_to_root()
        _record_position(player, board.positions, row)
        best = edges[choice_in(searcher, ROOT)]
        drawn = edges[_improve_policy(player, board.positions.priors[row])]
        played = drawn if player.rng.flip(player.pace) else best
        if player.rng.flip(1 - player.fading):
            played = edges[ROOT + 1 + player.rng.below(as_int(searcher.tree.nodes[ROOT].edges))]

        move = board.moves[row]
        move.sign = best.sign
        move.value = best.sign * best.q
        move.gap = _gap(searcher, action_of(best), best.q)
        draws = as_int(player.world_rng.bits())
        move.luck = _luck(player, action_of(played), draws) if played.outcomes else 0.0
        move.reward = _take(player, board, action_of(played), draws)
        move.is_last = episode.terminated and not searcher.average
        move.is_exact = best.plies != 0
        move.is_given_up = episode.truncated() and searcher.sim.is_game and searcher.discount == 1
        move.is_cut = move.is_exact or _q_of(searcher, played) < best.q - POOR_MOVE * player.guide.unit
        if episode.truncated():
            # A game that has gone on this long is as good as drawn. Any other episode still has its value.
            move.is_last = move.is_given_up
            move.is_cut |= not move.is_last
        move.length = 0 if episode.under_way else episode.step
        move.total = episode.total
    _set_value_targets(player, board, count)


@compiler(_nrt=False)
def _open(player: Player, board: Board) -> None:
    """Begin an episode, with some random moves so that games vary."""
    sim = player.worker.searcher.sim
    sim.rng.position = as_int(player.world_rng.bits())
    board.episode.start(sim)
    _keep_state(player, board)
    for _ in range(player.rng.below(player.opening + 1)):
        if board.episode.under_way:
            _take(player, board, sim.random_action(player.rng), as_int(player.world_rng.bits()))


@compiler(_nrt=False)
def _take(player: Player, board: Board, action: int, draws: int) -> float:
    """Take a real step, from this position in the random stream. Return player 0's reward."""
    sim = player.worker.searcher.sim
    sim.rng.position = draws
    reward = board.episode.take_signed(sim, action, 1.0 * sign_of(sim))
    _keep_state(player, board)
    return reward


@compiler(_nrt=False)
def _luck(player: Player, action: int, draws: int) -> float:
    """How much better for player 0 a step from the root goes on these draws than on others, by the guide's values.

    Its mean is 0, so taking it from a return removes noise and adds no bias (a control variate).
    """
    searcher = player.worker.searcher
    sim = searcher.sim
    luck = 0.0
    for sample in range(1 + LUCK_SAMPLES):
        sim.rng.position = as_int(player.rng.bits()) if sample else draws
        sign = sign_of(sim)
        reward, done = step_in_tree(searcher, action)
        worth = searcher.reward_weight * sign * reward
        if not done:
            worth += searcher.discount * sign_of(sim) * player.guide.evaluate()
        luck += -worth / LUCK_SAMPLES if sample else worth
        searcher.return_to_root()
    return luck


@inlined
def _keep_state(player: Player, board: Board) -> None:
    searcher = player.worker.searcher
    copy_words(board.state, searcher.sim.state)
    if searcher.has_store:
        call(searcher.keep_states, searcher, 0)


@inlined
def _record_position(player: Player, positions: Positions, row: int) -> None:
    reading = player.guide.reading
    reading.read()
    copy_words(positions.words[row], player.guide.words)
    positions.players[row] = reading.sim.player()
    positions.steps[row] = reading.sim.step_number


@inlined
def _q_of(searcher: Searcher, edge: Any) -> float:
    """A root edge's q, or the root's value if the edge is untried."""
    return edge.q if edge.visits or edge.plies else np.float64(searcher.tree.nodes[ROOT].value)


@inlined
def _improve_policy(player: Player, target: np.ndarray) -> int:
    """Fill `target` with the priors, shifted towards the actions that the search liked. Return an edge drawn by it."""
    searcher = player.worker.searcher
    tree = searcher.tree
    best = tree.edges[choice_in(searcher, ROOT)]
    is_won = best.plies != 0 and best.q >= searcher.win
    for action in range(len(target)):
        target[action] = FORBIDDEN
    highest = -np.inf
    for cell in tree.edges_of(ROOT):
        edge = tree.edges[cell]
        if is_won:  # Only wins will do, and the quicker the better.
            logit = -1.0 * edge.plies if edge.plies and edge.q >= searcher.win else -np.inf
        else:
            advantage = (_q_of(searcher, edge) - best.q) / player.guide.scale
            logit = PRIOR_KEPT * math.log(edge.prior) + Q_WEIGHT * advantage
        target[edge.action] = logit
        highest = max(highest, np.float64(target[edge.action]))

    drawn = ROOT + 1
    total = 0.0
    for cell in tree.edges_of(ROOT):
        action = tree.edges[cell].action
        weight = math.exp(target[action] - highest)
        target[action] = weight
        total += weight
        drawn = cell if player.rng.unit() * total < weight else drawn
    for cell in tree.edges_of(ROOT):
        target[tree.edges[cell].action] /= total
    return drawn


@inlined
def _gap(searcher: Searcher, best_action: int, best_q: float) -> float:
    """How far the best of the other tried actions lies from the chosen one, or NaN if there is none."""
    second = -np.inf
    for cell in searcher.tree.edges_of(ROOT):
        edge = searcher.tree.edges[cell]
        if edge.action != best_action and (edge.visits or edge.plies):
            second = max(second, edge.q)
    return abs(best_q - second) if second > -np.inf else np.nan


@inlined
def _set_value_targets(player: Player, board: Board, count: int) -> None:
    """The lambda-return over the search's values (Sutton & Barto, section 12.1), from the last move back."""
    searcher = player.worker.searcher
    share = SEARCH_SHARE * player.pace
    target = 0.0
    for row in range(count - 1, -1, -1):
        move = board.moves[row]
        if move.is_cut or (row == count - 1 and not move.is_last):
            target = move.value
        else:
            future = 0.0 if move.is_last else searcher.discount * target
            target = share * move.value + (1 - share) * (
                searcher.reward_weight * move.reward + future - move.luck
            )
        if not (move.is_last or move.is_exact):
            target *= player.fading
        board.positions.values[row] = move.sign * target
