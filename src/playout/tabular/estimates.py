"""The table that a method learns: its estimates, their step sizes, and the policy that is greedy for them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import ModelError
from playout.runtime.hints import kept_apart, prefetch, seldom_called, short_loops
from playout.runtime.jit import compiler, inlined
from playout.runtime.random import Random
from playout.runtime.struct import Struct
from playout.tabular.rates import Rate, adaptive_step, head_start, rate_at
from playout.tabular.walk import END, Walk
from playout.training.schedules import ramp_at

if TYPE_CHECKING:
    from playout.runtime.simulator import Simulator
    from playout.tabular.directed import DirectedExploration
    from playout.tabular.ties import TieBreaker

CELL = [("value", "f8"), ("visits", "f8")]
"""One estimate. A method may add fields of its own."""

TD_CELL = CELL + [("square", "f8"), ("drift", "f4"), ("memory", "f4")]
"""It also has its errors' mean square and mean, over about the last `memory` visits."""

_STATE = [("greedy", "u4"), ("n_allowed", "u4"), ("rival", "f8")]
FORBIDDEN = -math.inf
_RATE_PERIOD = 64  # Schedules are read at each episode's start, and then after this many steps.
_GAIN_STATES = (
    1000  # The gain follows the mean q, as if over no more states than this: most of many are seldom met.
)
_LEARNER = 2  # The random stream.
_apart = compiler(_nrt=False)


class Estimates(Struct):
    """`pairs[row, action]` holds q, which is `FORBIDDEN` where the action is.

    In prediction `states[row]` holds v, and counts the episodes' `starts`. In control it holds the `greedy` action,
    its value, and a `rival` value that no other action passes. A row is blank, with `n_allowed` 0, until its state
    is met. With `double`, q is the mean of two `halves[row, side, action]`. If it `adapts`, an update
    takes an `adaptive_step`. Once `ties` has found a circle, values are net of its tolls.
    """

    def __init__(
        self,
        state: list[tuple[str, str]],
        cell: list[tuple[str, str]],
        n_actions: int,
        *,
        initial: float,
        discount: float,
        average: bool,
        step_size: Rate,
        adapts: bool,
        epsilon: Rate,
        ties: TieBreaker,
        directed: DirectedExploration,
        double: bool,
        checks_masks: bool,
        seed: int,
    ) -> None:
        super().__init__(
            states=np.zeros(0, np.dtype(_STATE + state, align=True)),
            pairs=np.zeros((0, n_actions), np.dtype(cell, align=True)),
            halves=np.zeros((0, 2 * double, n_actions), np.dtype(cell, align=True)),
            double=double,
            rng=Random(seed, _LEARNER),
            met=0,
            initial=initial,
            discount=discount,
            ties=ties,
            directed=directed,
            average=average,
            gain=0.0,
            adapts=adapts,
            step_size=step_size,
            step_level=0.0,
            epsilon=epsilon,
            epsilon_level=0.0,
            checks_masks=checks_masks,
        )

    @inlined
    def current(self, walk: Walk) -> np.uint64:
        """The row to act in. If no episode is under way, one begins."""
        if walk.age % _RATE_PERIOD == 0:
            if walk.age == 0:
                walk.begin()
                self.meet(walk)
            self.read_schedules(walk)
        return np.uint64(walk.row)

    @inlined
    def take(self, walk: Walk, action: int) -> tuple[float, bool]:
        """`walk.step`, with the next state's row made ready."""
        row = np.uint64(walk.row)
        reward, over = walk.step(action)
        if walk.row != END:
            self.meet(walk)
        if self.ties.enabled:
            self.ties.watch(walk, row, np.uint64(action), reward, action == self.states[row].greedy)
        return reward, over

    @inlined
    def read_schedules(self, walk: Walk) -> None:
        clock = walk.clock
        self.step_level = ramp_at(self.step_size.ramp, clock.progress())
        if self.adapts and not self.average:
            self.step_level += head_start(self.span(walk)) * (1 - clock.progress())
        self.epsilon_level = ramp_at(self.epsilon.ramp, clock.progress())
        if self.ties.found:
            self.ties.schedule(clock, self.met)
        if self.directed.enabled:
            self.directed.schedule(walk, self.met)
        if walk.weight < 1e-200:  # Denormal numbers are slow.
            walk.weight = 0.0

    @inlined
    def span(self, walk: Walk) -> float:
        """H, the mean number of steps before a return ends or is discounted away."""
        return walk.clock.steps / (1 + walk.endings + (1 - self.discount) * walk.clock.steps)

    @inlined
    def meet(self, walk: Walk) -> None:
        width = self.pairs.shape[1]
        prefetch(self.pairs, walk.row * width)  # Else a large table is waited for once more, at the update.
        prefetch(self.pairs, walk.row * width + width - 1)
        if self.states[np.uint64(walk.row)].n_allowed == 0 or self.checks_masks:
            self.open_row(walk.sim, walk.row)

    @_apart
    def open_row(self, sim: Simulator, row: int) -> None:
        seldom_called()
        state, cells, count = self.states[row], self.pairs[row], sim.list_allowed()
        if state.n_allowed:
            changed = count != state.n_allowed
            for i in range(count):
                changed |= cells[sim.choices[i]].value == FORBIDDEN
            if changed and not sim.truncated:
                raise ModelError(
                    "The action mask differs between two visits to one observation, so a table cannot hold it. "
                    "Put what decides the mask into the observation, or use po.DQN()."
                )
            return
        for action in range(len(cells)):
            cells[action].value = FORBIDDEN
        for i in range(count):
            cells[sim.choices[i]].value = self.initial
        for side in range(self.halves.shape[1]):
            for action in range(len(cells)):
                self.halves[row, side, action].value = cells[action].value
        state.value, state.n_allowed, state.greedy = self.initial, count, sim.choices[self.rng.below(count)]
        state.rival = self.initial
        self.met += 1

    @inlined
    def max_q(self, row: int) -> float:
        """The greedy action's value, or 0 after the end."""
        return 0.0 if row == END else self.states[np.uint64(row)].value

    @inlined
    def visit(self, cell: Any) -> float:
        """Count an update of this estimate, and return its step size (the book's alpha)."""
        cell.visits += 1
        return rate_at(self.step_size, self.step_level, cell.visits)

    @inlined
    def step_size_for(self, cell: Any, error: float) -> float:
        """Count a TD update of this estimate, and return its step size."""
        return adaptive_step(cell, error, self.step_level) if self.adapts else self.visit(cell)

    @inlined
    def tolls_of(self, row: int, action: int) -> float:
        """The tolls that this action's value is net of."""
        if not self.ties.found or row == END:
            return 0.0
        state = np.uint64(row)
        return self.ties.tolls_ahead(state, action, self.pairs[state, np.uint64(action)].value)

    @inlined
    def greedy_tolls(self, row: int) -> float:
        """The tolls that `max_q` is net of."""
        return (
            self.tolls_of(row, self.states[np.uint64(row)].greedy) if self.ties.found and row != END else 0.0
        )

    @inlined
    def learn_tolls(
        self, row: np.uint64, action: np.uint64, tolls: float, step_size: float, error: float
    ) -> None:
        """Follow an update whose target was net of these tolls."""
        if self.ties.found:
            self.ties.learn(row, action, tolls, step_size)
            self.ties.measure_noise(row, action, error, self.pairs[row, action].value)

    @inlined
    def follow_change(self, row: np.uint64, action: np.uint64, change: float) -> None:
        """Follow a change in q with the policy, and with the gain (Wan, Naik and Sutton 2021).

        Directed episodes leave the gain alone, since they may stray to states with costs of any size.
        """
        self.improve(row, action)
        if self.average and not self.directed.in_episode:
            self.gain += change / min(self.met, _GAIN_STATES)

    @inlined
    def improve(self, row: np.uint64, action: np.uint64) -> None:
        """Keep the policy greedy in a state where this action's value has changed.

        The greedy action holds its place in a tie, since a newcomer may only lead back to it. But a tie at the
        initial value is drawn again each time, or a learner that had found no reward yet would walk in circles.
        """
        state, value = self.states[row], self.pairs[row, action].value
        top, rival = (
            (value, state.rival) if action == state.greedy else (state.value, max(state.rival, value))
        )
        state.value, state.rival = top, rival
        if top <= rival and (top < rival or top == self.initial):
            self.choose_greedy(row)

    @_apart
    def choose_greedy(self, row: np.uint64) -> None:
        kept_apart()
        state = self.states[row]
        state.greedy, state.value, state.rival = best_of(self.pairs[row], self.rng)

    @inlined
    def behave(self, row: np.uint64) -> int:
        """The action to take while learning."""
        if self.directed.in_episode:
            return self.directed.act(row, self.pairs[row])
        return self.epsilon_greedy(row)

    @inlined
    def epsilon_greedy(self, row: np.uint64) -> int:
        state, epsilon = self.states[row], self.epsilon_level
        if self.epsilon.power:
            state.visits += 1
            epsilon = rate_at(self.epsilon, epsilon, state.visits)
        if self.rng.flip(epsilon):
            return self.any_action(row)
        return np.int64(state.greedy)  # type: ignore[return-value]

    @inlined
    def any_action(self, row: np.uint64) -> int:
        """An allowed action, each equally likely."""
        short_loops()
        cells, count = self.pairs[row], self.states[row].n_allowed
        position = self.rng.below(count)
        if count == len(cells):
            return position
        action = seen = 0
        for i in range(len(cells)):
            seen += cells[i].value != FORBIDDEN
            action += seen <= position
        return action

    @inlined
    def expected(self, row: np.uint64) -> float:
        """The state's value under the epsilon-greedy policy."""
        short_loops()
        state, cells, total = self.states[row], self.pairs[row], 0.0
        for action in range(len(cells)):
            total += cells[action].value if cells[action].value != FORBIDDEN else 0.0
        epsilon = rate_at(self.epsilon, self.epsilon_level, max(state.visits, 1.0))
        return (1 - epsilon) * state.value + epsilon * total / state.n_allowed


@inlined
def best_of(cells: np.ndarray, rng: Random) -> tuple[int, float, float]:
    """The action with the highest value, that value, and the next highest. Ties are broken at random."""
    short_loops()
    best, top, second = 0, FORBIDDEN, FORBIDDEN
    for action in range(len(cells)):
        value = cells[np.uint64(action)].value
        lower = value if value < top else top
        second = lower if lower > second else second
        best = action if value > top else best
        top = value if value > top else top
    return _any_equal(cells, top, rng) if second == top else best, top, second


@inlined
def _any_equal(cells: np.ndarray, value: float, rng: Random) -> int:
    short_loops()
    count = 0
    for i in range(len(cells)):
        count += cells[np.uint64(i)].value == value
    position, action, seen = rng.below(count), 0, 0
    for i in range(len(cells) - 1):
        seen += cells[np.uint64(i)].value == value
        action += seen <= position
    return action
