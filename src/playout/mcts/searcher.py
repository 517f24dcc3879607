"""What one thread's simulations work on: a simulator, a tree, and the path from the root to a leaf."""

import math
from typing import Any, NamedTuple

import numpy as np

from playout.mcts.tree import Tree, key_of
from playout.problems.objective import Objective
from playout.runtime.bits import multiply_high
from playout.runtime.index import copy_words
from playout.runtime.jit import inlined
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.random import Random
from playout.runtime.simulator import Actor, Reading, Simulator, private
from playout.runtime.struct import Struct

AUTOMATIC = -1.0
"""The value of `exploration` when the user gives none."""

NO_LIMIT = 2**60
STATE_CACHE_BYTES = 2**20

# The fractions 0.618... and 0.5, in 64 bits.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(1 << 63)


class Limits(NamedTuple):
    """How far one simulation goes: `lookahead` steps in all, `max_depth` in the tree, `rollout_depth` after it."""

    lookahead: int
    max_depth: int
    rollout_depth: int = NO_LIMIT
    rollout_end: int = NO_LIMIT
    """How many steps from the root a rollout stops, although the tree may grow past that."""
    lossy_fraction: float = 0.0
    """Of the simulations that are truncated at the lookahead, the fraction that leave out rewards that matter."""
    is_provisional: bool = False
    """Whether the lookahead holds only for some rewards, and so is to be checked against the problem's."""
    varies: bool = False
    """Whether simulations look a third more or less far, so that no payoff always falls just out of sight."""


class Searcher(Struct):
    """A simulator, a tree whose root is the state `root` at `step`, and the simulation that is under way.

    - `actor` is the rollout policy. If that `is_random`, only its random numbers are used.
    - `leaf` reads a state's value for the player to move, or NaN if it has none.
    - `rewind` takes a simulator whose state cannot be set back to the root.
    - `simulate` is to be set to a pointer to that of `uct` or `puct`, and `rollout` to `uct.follow_rollout_policy`.
    - `win` is what a win is worth, while the problem looks like a game of wins and losses: see `stakes`.
    - `keep_states` and `forget_states` are those of a `StateStore`, if it `has_store`.
    """

    sim: Simulator
    tree: Tree
    rng: Random
    actor: Actor
    leaf: Reading
    root: np.ndarray
    squared_deviations: np.ndarray
    covariances: np.ndarray
    samples: np.ndarray
    horizon: int
    steps_left: int
    win: float
    depth: int
    shared_deviation: float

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
            state_cache=StateCache(width),
            rng=Random(0),
            actor=actor,
            is_random=is_random,
            leaf=leaf or Reading(sim, NOTHING, 1),
            has_leaf=leaf is not None,
            rewind=rewind or NOTHING,
            can_set_state=rewind is None,
            simulate=NOTHING,
            rollout=NOTHING,
            has_store=False,
            keep_states=NOTHING,
            forget_states=NOTHING,
            # The objective and the options.
            discount=float(objective.discount),
            reward_weight=1.0,  # What a reward counts for in a guided search: see `settings.guide_discount`.
            average=objective.average,
            win=math.inf,
            is_sudden=False,
            has_guide=False,
            horizon=objective.horizon or NO_LIMIT,
            lookahead=0,
            lookahead_jitter=0,  # How many steps more or fewer than `lookahead` a simulation may look.
            max_depth=0,
            rollout_depth=limits.rollout_depth,
            rollout_end=limits.rollout_end,
            exploration=AUTOMATIC if exploration is None else exploration,
            # This search.
            root=private(width),
            step=0,
            steps_left=0,  # How many steps a simulation from this root may take.
            round_robin_until=0,  # Up to this many visits, the root takes its actions in turn.
            is_root_new=False,  # Whether the guide has yet to see it.
            root_tries=0,  # How many more of its actions a guided search is to try, whatever their priors.
            has_news=False,  # Whether a root edge has just been proven, or `win` withdrawn.
            stream_seed=0,  # The seed of its random streams.
            tree_steps=0,  # The sum of the simulations' depths in the tree.
            truncations=0,  # How many simulations were truncated.
            # For each root action, the sums over this search that give its standard error.
            squared_deviations=private(sim.n_actions, np.float64),
            covariances=private(sim.n_actions, np.float64),
            samples=private(sim.n_actions),
            # This simulation.
            path_nodes=private(1, np.uint32),
            path_edges=private(1, np.uint32),
            path_rewards=private(1, np.float64),
            depth=0,  # The length of the path.
            depth_limit=0,
            simulator_depth=0,  # How far along the path the simulator is. It follows only when it must.
            has_terminated=False,
            state_before=private(width),  # The state before the last step, if that may have to be replayed.
            rng_before=0,  # The position of the model's random stream before the last step.
            size_before=0,  # The tree's size when the simulation began.
            shared_deviation=0.0,  # See `chance._shared_deviation`. Only the first swap counts.
            rollout_return=0.0,
        )
        self.set_limits(limits)

    def set_limits(self, limits: Limits) -> None:
        """Take up the lookahead of these limits, and make room for a path that deep."""
        self.lookahead = limits.lookahead
        self.lookahead_jitter = limits.lookahead // 3 if limits.varies else 0
        self.max_depth = min(limits.max_depth, self.lookahead - self.lookahead_jitter, self.horizon)
        self.path_nodes = private(self.max_depth, np.uint32)
        self.path_edges = private(self.max_depth, np.uint32)
        self.path_rewards = private(self.max_depth, np.float64)

    @inlined
    def begin_simulation(self) -> None:
        self.depth_limit = min(self.max_depth, self.steps_left)
        self.simulator_depth = 0
        self.has_terminated = False
        self.size_before = self.tree.size
        self.shared_deviation = 0.0

    @inlined
    def add_to_path(self, depth: int, node: int, edge: int | np.uint32) -> None:
        self.path_nodes[np.uint64(depth)] = node
        self.path_edges[np.uint64(depth)] = edge

    @inlined
    def add_node(self, reward: float) -> int:
        """A node for the simulator's state, or 0 if the tree is full. Every node is made here."""
        sim = self.sim
        return self.tree.add_node(key_of(sim.state), reward, sim.choices, sim.list_allowed(), sign_of(sim))

    @inlined
    def return_to_root(self) -> None:
        if self.can_set_state:
            self.sim.set_state(self.root)
        else:
            call(self.rewind, self, 0)
        self.sim.step_number = self.step

    @inlined
    def vary_lookahead(self, visit: int) -> None:
        """Set how far this visit of a root action looks. Successive visits cover the range evenly."""
        offset = multiply_high(np.uint64(visit) * _GOLDEN_RATIO + _HALF, 2 * self.lookahead_jitter + 1)
        self.steps_left = self.lookahead - self.lookahead_jitter + offset

    @inlined
    def note_reward(self, reward: float, done: bool) -> None:
        """Withdraw `win` if this reward shows that the game has other stakes."""
        if self.win < math.inf and reward and not (done and abs(reward) == self.win):
            self.win = math.inf
            self.has_news = True

    @inlined
    def keep_tree_states(self) -> None:
        """Have the store keep this simulation's states so far, if the tree now refers to them."""
        if self.has_store and self.tree.size > self.size_before:
            call(self.keep_states, self, 0)

    @inlined
    def forget_other_states(self) -> None:
        if self.has_store:
            call(self.forget_states, self, 0)

    @inlined
    def record_root_sample(self, edge: Any, sample: float, error: float) -> None:
        """Count a return that has just been averaged into a root edge. `error` is how far it lay from the old q."""
        self.squared_deviations[edge.action] += error * (sample - edge.q)  # Welford's update.
        self.covariances[edge.action] += 2 * error * edge.sign * self.shared_deviation
        self.samples[edge.action] += 1
        self.tree_steps += self.depth

    @inlined
    def standard_error(self, cell: int) -> float:
        """That of a root edge's q, from the returns of this search. It is NaN with fewer than two of them."""
        edge = self.tree.edges[cell]
        samples = self.samples[edge.action]
        if edge.plies:
            return 0.0
        if samples < 2:
            return math.nan
        scatter = self.squared_deviations[edge.action] + max(self.covariances[edge.action], 0.0)
        return math.sqrt(scatter / (samples - 1) / edge.visits)


class StateCache(Struct):
    """The states of lately visited nodes, which spare a simulation the steps from the root to them.

    Each key has one slot, and a new state pushes out the old. A key stands for its state, so none goes stale.
    """

    keys: np.ndarray
    states: np.ndarray

    def __init__(self, width: int, size: int = STATE_CACHE_BYTES) -> None:
        affordable = max(size // (8 * (width + 1)), 1)
        slots = 1 << (affordable.bit_length() - 1)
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


@inlined
def sign_of(sim: Simulator) -> int:
    """What turns a reward or value of the player to move into player 0's."""
    return 1 - 2 * sim.player()


@inlined
def advance(sim: Simulator, action: int, average: bool) -> tuple[float, bool]:
    """Take a step, and return the reward and `done`. Under the average objective an episode that ends starts again."""
    reward, done = sim.step(action)
    if done or sim.truncated:
        if not average:
            return reward, True
        sim.start()
    return reward, False


@inlined
def step_in_tree(searcher: Searcher, action: int) -> tuple[float, bool]:
    """`advance`, but a step to the horizon is `done`, and its reward includes the terminal value."""
    sim = searcher.sim
    if sim.step_number + 1 == searcher.horizon:
        reward, done = sim.last_step(action, searcher.discount)[0], True
    else:
        reward, done = advance(sim, action, searcher.average)
    searcher.note_reward(reward, done)
    return reward, done
