"""The Q-table: its estimates, their step sizes, and the epsilon-greedy policy that follows from them.

Kernels hold a state's number as `np.uint64` where it cannot be `TERMINAL`, which spares a test for negative indices.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from playout.errors import ModelError
from playout.problems.episode import Episode
from playout.runtime.hints import kept_apart, prefetch, seldom_called, short_loops
from playout.runtime.jit import compiler, inlined
from playout.runtime.random import Random
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct
from playout.tabular.directed_exploration import DirectedExploration
from playout.tabular.environment_loop import TERMINAL, EnvironmentLoop
from playout.tabular.rates import Rate, adaptive_step_size, head_start, rate_at
from playout.tabular.ties import TieBreaker
from playout.tabular.updates import UpdateLog
from playout.training.schedules import ramp_at
from playout.util.arrays import lengthen

# Checkpoints hold records as bytes, so the order and types of their fields are part of the stored format.
ENTRY = [("value", "f8"), ("visits", "f8")]
"""The fields of one estimate. A method may add its own."""

ADAPTIVE_ENTRY = [*ENTRY, ("mean_square_error", "f8"), ("mean_error", "f4"), ("memory", "f4")]
"""An estimate that can take an adaptive step size. The means are over about the last `memory` visits."""

_STATE = [("greedy", "u4"), ("n_allowed", "u4"), ("runner_up", "f8")]

FORBIDDEN = -math.inf
"""The value of an action that is not allowed."""

_SCHEDULE_PERIOD = 64  # Schedules are read at each episode's start, and then after this many steps.
_MOST_STATES = 1000  # The average reward follows the mean q as if over no more: most of many are seldom met.
_RANDOM_STREAM = 2
_NO_EPISODE = Episode(1.0, None)


class QTable(Struct):
    """The estimates of a tabular method.

    Attributes
    ----------
    q
        `q[state, action]` is an entry with a `value`. Once `ties` has found a cycle, values are net of its tolls.
    states
        In prediction, `states[state]` holds v. In control it holds the `greedy` action, its value, and a `runner_up`
        value that no other action passes, so that few updates need to search the row. `n_allowed` is 0 until the
        state is met.
    double_q
        In double Q-learning, `double_q[state, side, action]` holds Q1 and Q2, and `q` is their mean.
    average_reward
        The estimated reward per step, which stays 0 unless that is the objective.
    updates
        The record of updates, to which they are added while `keeps_updates`.
    """

    updates: UpdateLog
    keeps_updates: bool
    states_met: int
    average_reward: float

    def __init__(
        self,
        state_fields: list[tuple[str, str]],
        entry_fields: list[tuple[str, str]],
        n_actions: int,
        *,
        initial: float,
        discount: float,
        average: bool,
        step_size: Rate,
        is_adaptive: bool,
        epsilon: Rate,
        ties: TieBreaker,
        directed: DirectedExploration,
        double: bool,
        checks_masks: bool,
        seed: int,
    ) -> None:
        entry = np.dtype(entry_fields, align=True)
        super().__init__(
            states=np.zeros(0, np.dtype(_STATE + state_fields, align=True)),
            q=np.zeros((0, n_actions), entry),
            double_q=np.zeros((0, 2 if double else 0, n_actions), entry),
            double=double,
            rng=Random(seed, _RANDOM_STREAM),
            states_met=0,
            initial=initial,
            discount=discount,
            ties=ties,
            directed=directed,
            average=average,
            average_reward=0.0,
            is_adaptive=is_adaptive,
            step_size=step_size,
            step_size_level=0.0,
            epsilon=epsilon,
            epsilon_level=0.0,
            checks_masks=checks_masks,
            updates=UpdateLog(0, _NO_EPISODE),
            keeps_updates=False,
        )

    def keep_updates(self, count: int, episode: Episode) -> None:
        """Record the next `count` updates. `episode` counts the steps."""
        self.updates = UpdateLog(count, episode)
        self.keeps_updates = count > 0

    def _arrays_by_state(self) -> list[tuple[Struct, str]]:
        return [
            *[(self, name) for name in ("states", "q", "double_q")],
            *[(self.ties, name) for name in ("tolls", "states", "successors")],
            (self.directed, "distance"),
        ]

    def bytes_per_state(self) -> int:
        arrays = [getattr(owner, name) for owner, name in self._arrays_by_state()]
        return sum(math.prod(array.shape[1:]) * array.itemsize for array in arrays)

    def grow(self, n_states: int) -> None:
        for owner, name in self._arrays_by_state():
            lengthen(owner, n_states, name)

    def copy_estimates(self, source: QTable) -> None:
        """Fill this empty table from one of any method. An action that was never tried gets this one's `initial`."""
        self.grow(len(source.states))
        self.states_met = source.states_met
        self.average_reward = source.average_reward if self.average else 0.0
        for mine, theirs in (self.states, source.states), (self.q, source.q):
            for name in set(mine.dtype.names) & set(theirs.dtype.names) - {"last_episode"}:
                mine[name] = theirs[name]
        if "weight" in self.q.dtype.names:  # Returns that were on-policy had the importance weight 1.
            self.q["weight"][self.q["weight"] == 0] = 1.0

        values = self.q["value"]
        if source.ties.found and self.ties.enabled:
            self.ties.copy_tolls(source.ties)
        elif source.ties.found:
            values += source.ties.tolls
        values[(self.q["visits"] == 0) & (values != FORBIDDEN)] = self.initial
        if self.double:
            self.double_q[:] = source.double_q if source.double and not source.ties.found else self.q[:, None]

        rows = np.arange(len(values))
        best = values.max(axis=1)
        held = self.states["greedy"]
        self.states["greedy"] = np.where(values[rows, held] == best, held, values.argmax(axis=1))
        self.states["value"] = self.states["runner_up"] = best

    # Following the environment loop

    @inlined
    def observe(self, loop: EnvironmentLoop) -> np.uint64:
        """The state to act in. If no episode is under way, one begins."""
        if loop.length % _SCHEDULE_PERIOD == 0:
            if loop.length == 0:
                loop.begin()
                self.meet(loop)
            self.read_schedules(loop)
        return np.uint64(loop.state)

    @inlined
    def take(self, loop: EnvironmentLoop, action: int) -> tuple[float, bool]:
        """`loop.take`, with the next state's row made ready."""
        state = np.uint64(loop.state)
        reward, is_over = loop.take(action)
        if loop.state != TERMINAL:
            self.meet(loop)
        if self.ties.enabled:
            self.ties.watch(loop, state, np.uint64(action), reward, action == self.states[state].greedy)
        return reward, is_over

    @inlined
    def read_schedules(self, loop: EnvironmentLoop) -> None:
        progress = loop.clock.progress()
        self.step_size_level = ramp_at(self.step_size.ramp, progress)
        if self.is_adaptive and not self.average:
            self.step_size_level += head_start(self.span(loop)) * (1 - progress)
        self.epsilon_level = ramp_at(self.epsilon.ramp, progress)
        if self.keeps_updates:
            self.updates.episode_number = loop.clock.episodes
        if self.ties.found:
            self.ties.schedule(loop.clock, self.states_met)
        if self.directed.enabled:
            self.directed.schedule(loop, self.states_met)
        if loop.episode.weight < 1e-200:  # Denormal numbers are slow.
            loop.episode.weight = 0.0

    @inlined
    def span(self, loop: EnvironmentLoop) -> float:
        """The effective horizon H: the mean number of steps before a return ends or is discounted away."""
        return loop.clock.steps / (1 + loop.terminations + (1 - self.discount) * loop.clock.steps)

    @inlined
    def meet(self, loop: EnvironmentLoop) -> None:
        """Make the row of the loop's state ready."""
        width = self.q.shape[1]
        prefetch(self.q, loop.state * width)  # Else a large table is waited for once more, at the update.
        prefetch(self.q, loop.state * width + width - 1)
        if self.states[np.uint64(loop.state)].n_allowed == 0 or self.checks_masks:
            self._open_row(loop.sim, loop.state)

    @compiler(_nrt=False)
    def _open_row(self, sim: Simulator, state: int) -> None:
        """Give a new state its initial values, or check that a known one allows the same actions as before."""
        seldom_called()
        record = self.states[state]
        entries = self.q[state]
        count = sim.list_allowed()
        if record.n_allowed:
            changed = count != record.n_allowed
            for i in range(count):
                changed |= entries[sim.choices[i]].value == FORBIDDEN
            if changed and not sim.truncated:
                raise ModelError(
                    "The action mask differs between two visits to one observation, so a table cannot hold it. "
                    "Put what decides the mask into the observation, or use po.DQN()."
                )
            return
        for action in range(len(entries)):
            entries[action].value = FORBIDDEN
        for i in range(count):
            entries[sim.choices[i]].value = self.initial
        for side in range(self.double_q.shape[1]):
            for action in range(len(entries)):
                self.double_q[state, side, action].value = entries[action].value
        record.value = self.initial
        record.runner_up = self.initial
        record.n_allowed = count
        record.greedy = sim.choices[self.rng.below(count)]
        self.states_met += 1

    # The parts of an update

    @inlined
    def value(self, state: int) -> float:
        """v in prediction, and the greatest q in control. It is 0 for `TERMINAL`."""
        return 0.0 if state == TERMINAL else self.states[np.uint64(state)].value

    @inlined
    def expected_q(self, state: np.uint64) -> float:
        """The mean q under the epsilon-greedy policy."""
        short_loops()
        record = self.states[state]
        entries = self.q[state]
        total = 0.0
        for action in range(len(entries)):
            total += entries[action].value if entries[action].value != FORBIDDEN else 0.0
        epsilon = rate_at(self.epsilon, self.epsilon_level, max(record.visits, 1.0))
        return (1 - epsilon) * record.value + epsilon * total / record.n_allowed

    @inlined
    def visit(self, entry: Any) -> float:
        """Count an update of this entry, and return its scheduled step size (the book's alpha)."""
        entry.visits += 1
        return rate_at(self.step_size, self.step_size_level, entry.visits)

    @inlined
    def step_size_for(self, entry: Any, error: float) -> float:
        """`visit` for TD control, where the default step size adapts to the errors."""
        if self.is_adaptive:
            return adaptive_step_size(entry, error, self.step_size_level)
        return self.visit(entry)

    @inlined
    def record(self, state: Any, action: Any, delay: int, target: float, before: float, after: float) -> None:
        """Keep an update if that was asked for. Its step came `delay` before the latest."""
        if self.keeps_updates:
            self.keeps_updates = self.updates.add(
                np.int64(state), np.int64(action), delay, target, before, after
            )

    @inlined
    def after_update(
        self, state: np.uint64, action: np.uint64, step_size: float, error: float, tolls: float
    ) -> None:
        """Follow a TD update of q with the tolls that its target was net of, the policy and the average reward.

        The average reward is learned as by Wan, Naik and Sutton (2021). Directed episodes leave it alone, since they
        may stray to states with costs of any size.
        """
        self.learn_tolls(state, action, step_size, error, tolls)
        self.improve(state, action)
        if self.average and not self.directed.in_episode:
            self.average_reward += step_size * error / min(self.states_met, _MOST_STATES)

    # Tolls, which are all 0 unless the `TieBreaker` has found a cycle

    @inlined
    def tolls_of(self, state: int, action: int) -> float:
        """The tolls that this action's value is net of."""
        if not self.ties.found or state == TERMINAL:
            return 0.0
        row = np.uint64(state)
        return self.ties.tolls_ahead(row, action, self.q[row, np.uint64(action)].value)

    @inlined
    def greedy_tolls(self, state: int) -> float:
        """The tolls that the greatest q is net of."""
        if not self.ties.found or state == TERMINAL:
            return 0.0
        return self.tolls_of(state, self.states[np.uint64(state)].greedy)

    @inlined
    def learn_tolls(
        self, state: np.uint64, action: np.uint64, step_size: float, error: float, tolls: float
    ) -> None:
        """Follow an update whose target was net of these tolls."""
        if self.ties.found:
            self.ties.learn(state, action, tolls, step_size)
            self.ties.measure_noise(state, action, error, self.q[state, action].value)

    # The policy

    @inlined
    def improve(self, state: np.uint64, action: np.uint64) -> None:
        """Keep the policy greedy in a state where this action's value has changed.

        The greedy action holds its place in a tie, since a newcomer may only lead back to it. But a tie at the
        initial value is drawn again each time, or a learner that had found no reward yet would repeat one cycle.
        """
        record = self.states[state]
        value = self.q[state, action].value
        is_greedy = action == record.greedy
        best = value if is_greedy else record.value
        runner_up = record.runner_up if is_greedy else max(record.runner_up, value)
        record.value = best
        record.runner_up = runner_up
        if best <= runner_up and (best < runner_up or best == self.initial):
            self.choose_greedy(state)

    @compiler(_nrt=False)
    def choose_greedy(self, state: np.uint64) -> None:
        kept_apart()
        record = self.states[state]
        record.greedy, record.value, record.runner_up = argmax(self.q[state], self.rng)

    @inlined
    def explore(self, state: np.uint64) -> int:
        """The action to take while learning."""
        if self.directed.in_episode:
            return self.directed.act(state, self.q[state])
        return self.epsilon_greedy(state)

    @inlined
    def epsilon_greedy(self, state: np.uint64) -> int:
        record = self.states[state]
        epsilon = self.epsilon_level
        if self.epsilon.power:
            record.visits += 1
            epsilon = rate_at(self.epsilon, epsilon, record.visits)
        if self.rng.flip(epsilon):
            return self.random_action(state)
        return np.int64(record.greedy)  # type: ignore[return-value]

    @inlined
    def random_action(self, state: np.uint64) -> int:
        """An allowed action, each equally likely."""
        short_loops()
        entries = self.q[state]
        count = self.states[state].n_allowed
        position = self.rng.below(count)
        if count == len(entries):
            return position
        action = seen = 0
        for i in range(len(entries)):  # Counting is quicker than a branch that cannot be predicted.
            seen += entries[i].value != FORBIDDEN
            action += seen <= position
        return action


@inlined
def argmax(entries: np.ndarray, rng: Random) -> tuple[int, float, float]:
    """The action with the highest value, that value, and the next highest. Ties are broken at random."""
    short_loops()
    greedy = 0
    best = runner_up = FORBIDDEN
    for action in range(len(entries)):
        value = entries[np.uint64(action)].value
        lower = value if value < best else best
        runner_up = lower if lower > runner_up else runner_up
        greedy = action if value > best else greedy
        best = value if value > best else best
    if runner_up == best:
        greedy = _random_action_worth(entries, best, rng)
    return greedy, best, runner_up


@inlined
def _random_action_worth(entries: np.ndarray, value: float, rng: Random) -> int:
    short_loops()
    count = 0
    for i in range(len(entries)):
        count += entries[np.uint64(i)].value == value
    position = rng.below(count)
    action = seen = 0
    for i in range(len(entries) - 1):
        seen += entries[np.uint64(i)].value == value
        action += seen <= position
    return action
