"""What one thread needs to run simulations, and the part of a simulation that lies beyond the tree."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from playout.mcts.settings import NO_LIMIT, Limits
from playout.mcts.tree import Tree, key_of
from playout.runtime.bits import multiply_high
from playout.runtime.jit import inlined
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.random import Random
from playout.runtime.simulator import Actor, Reading, Simulator, private
from playout.runtime.struct import Struct

if TYPE_CHECKING:
    from playout.problems.objective import Objective


from playout.runtime.index import copy_words

AUTOMATIC = -1.0
_MULTIPLIER = np.uint64(6364136223846793005)  # Knuth's congruential generator, whose high bits will do here.
_GOLDEN, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(1 << 63)  # 0.618... and 0.5, in 64 bits.


class Searcher(Struct):
    """A simulator, a tree whose root is the state `root` at `step`, and the way from there to a leaf.

    - `actor` is the rollout policy. If that `is_random`, only its random numbers are used.
    - `leaf` reads a state's value for the player to move, or NaN if it has none.
    - `rewind` takes a simulator whose state cannot be set back to the root.
    - `rollout` is to be set to an entry for `roll_out`.
    - `hold_states` and `drop_states` are those of a `StateStore`, if it `has_store`.
    """

    sim: Simulator
    tree: Tree
    rng: Random
    actor: Actor
    leaf: Reading
    root: np.ndarray
    squares: np.ndarray
    products: np.ndarray
    samples: np.ndarray
    horizon: int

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
        rewind: FunctionPointer | None,
    ) -> None:
        width = len(sim.state)
        super().__init__(
            sim=sim,
            tree=tree,
            recent=StateCache(width),
            rng=Random(0),
            actor=actor,
            is_random=is_random,
            leaf=leaf or Reading(sim, NOTHING, 1),
            has_leaf=leaf is not None,
            rewind=rewind or NOTHING,
            can_set_state=rewind is None,
            rollout=NOTHING,
            has_store=False,
            hold_states=NOTHING,
            drop_states=NOTHING,
            discount=float(objective.discount),
            average=objective.average,
            horizon=objective.horizon or NO_LIMIT,
            lookahead=0,
            leeway=0,  # How many steps more or fewer than that a simulation may look.
            max_depth=0,
            rollout_depth=limits.rollout_depth,
            rollout_end=limits.rollout_end,
            exploration=AUTOMATIC if exploration is None else exploration,
            root=private(width),
            step=0,
            steps_left=0,  # How many steps a simulation from this root may take.
            even_until=0,  # Up to this many visits, the root takes its actions in turn.
            salt=0,  # Picks the random streams of this search.
            tree_steps=0,  # The sum of the simulations' depths in the tree.
            cuts=0,  # How many simulations were cut short.
            future=0.0,  # What the last rollout gave.
            echo=0.0,  # That of this simulation's first swap.
            before=private(width),
            path_nodes=private(1, np.uint32),
            path_edges=private(1, np.uint32),
            path_rewards=private(1, np.float64),
            squares=private(sim.n_actions, np.float64),  # For each root action: its squared deviations...
            products=private(sim.n_actions, np.float64),  # ...and the covariances that swaps add...
            samples=private(sim.n_actions),  # ...over this many simulations.
        )
        self.keep_to(limits)

    def keep_to(self, limits: Limits) -> None:
        """Take up the lookahead of these limits, and make room for a path that deep."""
        self.lookahead, self.leeway = limits.lookahead, limits.lookahead // 3 if limits.varies else 0
        self.max_depth = depth = min(limits.max_depth, self.lookahead - self.leeway, self.horizon)
        self.path_nodes, self.path_edges = private(depth, np.uint32), private(depth, np.uint32)
        self.path_rewards = private(depth, np.float64)

    @inlined
    def return_to_root(self) -> None:
        if self.can_set_state:
            self.sim.set_state(self.root)
        else:
            call(self.rewind, self, 0)

    @inlined
    def vary_lookahead(self, visit: int) -> None:
        """Set how far this visit of a root action looks. Successive visits cover the range evenly."""
        offset = multiply_high(np.uint64(visit) * _GOLDEN + _HALF, 2 * self.leeway + 1)
        self.steps_left = self.lookahead - self.leeway + offset

    @inlined
    def add_node(self, reward: float) -> int:
        """A node for the simulator's state, or 0 if the tree is full."""
        sim = self.sim
        return self.tree.add_node(key_of(sim.state), reward, sim.choices, sim.list_allowed(), sign_of(sim))


@inlined
def sign_of(sim: Simulator) -> int:
    """What turns a reward or value of the player to move into player 0's."""
    return 1 - 2 * sim.player()


@inlined
def advance(sim: Simulator, action: int, average: bool) -> tuple[float, bool]:
    """Take a step. Under the average objective an episode that ends starts again."""
    reward, done = sim.step(action)
    if done or sim.truncated:
        if not average:
            return reward, True
        sim.start()
    return reward, False


@inlined
def roll_out(sim: Simulator, searcher: Searcher, depth: int) -> int:
    """Set `future` to player 0's discounted return from the simulator's state, `depth` steps from the root."""
    actor, rng, discount, total, weight = searcher.actor, searcher.actor.rng, searcher.discount, 0.0, 1.0
    enough = min(depth + searcher.rollout_depth, searcher.rollout_end, searcher.steps_left)
    dice = rng.bits()  # Thrown a step early, so that a branch on the action never waits.
    while True:
        sign = sign_of(sim)
        if depth >= enough:
            value = _value_at_cut(searcher, depth)
            if not math.isnan(value):
                total += weight * sign * value
                break
        if searcher.is_random:
            action, dice = multiply_high(dice, sim.n_actions), dice * _MULTIPLIER + np.uint64(1)
            if not sim.allowed(action):
                action = sim.random_action(rng)
        else:
            action = actor.act(searcher.step + depth)
        reward, done = advance(sim, action, searcher.average)
        if reward:
            total += weight * sign * reward
        if done:
            break
        depth, weight = depth + 1, weight * discount
    searcher.future = total
    return 0


@inlined
def _value_at_cut(searcher: Searcher, depth: int) -> float:
    """What the rest is worth to the player to move; NaN to go on towards a state that has a leaf value."""
    if searcher.step + depth >= searcher.horizon:
        return 0.0
    if searcher.has_leaf:
        call(searcher.leaf.entry, searcher.leaf, searcher.step + depth)
        if depth < searcher.steps_left or not math.isnan(searcher.leaf.numbers[0]):
            return searcher.leaf.numbers[0]
    searcher.cuts += 1
    return 0.0


RECENT_BYTES = 2**20


class StateCache(Struct):
    """Each key has one slot, and a new state pushes out the old. A key stands for its state, so none goes stale."""

    keys: np.ndarray
    states: np.ndarray

    def __init__(self, width: int) -> None:
        slots = 1 << (max(RECENT_BYTES // (8 * (width + 1)), 1).bit_length() - 1)
        super().__init__(keys=np.zeros(slots, np.uint64), states=np.empty((slots, width), np.int64))

    @inlined
    def put(self, key: np.uint64, state: np.ndarray) -> None:
        slot = key & np.uint64(len(self.keys) - 1)
        self.keys[slot] = key
        copy_words(self.states[slot], state)

    @inlined
    def fetch(self, key: np.uint64, state: np.ndarray) -> bool:
        """Write the key's state into `state`, if it is here."""
        slot = key & np.uint64(len(self.keys) - 1)
        if self.keys[slot] != key:
            return False
        copy_words(state, self.states[slot])
        return True
