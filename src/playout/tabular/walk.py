"""A learner's way through a problem: episodes begun, cut and counted, and states turned into rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.errors import ModelError
from playout.runtime.hints import kept_apart, seldom_called
from playout.runtime.index import StateIndex
from playout.runtime.jit import compiler, inlined
from playout.runtime.struct import Struct

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.runtime.simulator import Simulator
    from playout.training.clock import Clock
    from playout.training.curve import Curve

END = -1
"""The row of the state after an episode's end."""

LONG_EVERY = 16  # One episode in so many is not cut short.
_NEGLIGIBLE = 1e-5  # A discounted reward, relative to the episode's largest.
SPARE_ROWS = 2  # One step can meet a first state and the next.


class Walk(Struct):
    """The episode under way: its `row`, its `age` in steps, and its return so far.

    Under a horizon, the same state at another step is another row: the index's keys end with the step.
    An episode is cut at the age `limit`, which is mostly `short` if none ever ends. While its rewards outgrow the
    discount, the limit moves on, up to `longest`.
    A kernel runs until the clock reaches `stop` or `last_episode`.
    """

    age: int
    gain: float

    def __init__(
        self, task: Task, sim: Simulator, clock: Clock, curve: Curve, limit: int, short: int, seed: int
    ) -> None:
        objective, width = task.objective, task.codec.width + 1
        index = StateIndex(width, 64) if objective.horizon else task.new_index(64)
        super().__init__(
            sim=sim,
            clock=clock,
            curve=curve,
            index=index,
            dense=index.dense and task.route == "table",
            key=np.zeros(width, np.int64),
            horizon=objective.horizon or 0,
            discount=objective.discount,
            average=objective.average,
            seed=seed,
            limit=limit,
            cuts=(limit, short),
            longest=0,
            peak_reward=0.0,
            peak_discounted=0.0,
            stop=0,
            last_episode=0,
            row=END,
            next_action=0,  # Sarsa chooses it a step ahead.
            age=0,
            last_age=0,
            first_step=0,
            gain=0.0,
            weight=1.0,
            truncations=0,
            overran=False,
            endings=0,
        )

    @inlined
    def running(self) -> bool:
        return self.clock.steps < self.stop

    @inlined
    def time(self) -> int:
        """The step, as a horizon or a policy counts it."""
        return self.first_step + self.age

    @inlined
    def begin(self) -> None:
        self.sim.start()
        self.set_out(0)
        self.row = self.locate()

    def begin_at(self, row: int) -> None:
        """Begin an episode in a state met before."""
        key = self.index.keys[row]
        self.sim.set_state(key)
        self.set_out(key[-1] if self.horizon else 0)
        self.row = row

    @inlined
    def set_out(self, first_step: int) -> None:
        may_lead_far = (self.endings > 0) | (self.gain == 0)  # To a goal, or to the first reward.
        is_long = may_lead_far | (self.clock.episodes % LONG_EVERY == 0)
        self.limit = self.cuts[0] if is_long else self.cuts[1]
        self.first_step, self.gain, self.weight = first_step, 0.0, 1.0
        self.peak_reward = self.peak_discounted = 0.0
        self.cut_at(self.limit)

    @inlined
    def cut_at(self, age: int) -> None:
        """End this episode at this age at the latest, or where the horizon or the budget does."""
        self.last_age = min(age, self.age + self.clock.max_steps - self.clock.steps)
        if self.horizon:
            self.last_age = min(self.last_age, self.horizon - self.first_step)

    @inlined
    def step(self, action: int) -> tuple[float, bool]:
        """Act and move `row` on. Return the reward and whether the episode is over.

        After a cut, `row` is the state that the episode would have gone on from, and not `END`.
        """
        reward, done = self.sim.step(action)
        self.clock.steps += 1
        self.age += 1
        self.gain += self.weight * reward
        if self.longest:
            self.watch_growth(reward)
        self.weight *= self.discount
        if done or self.age >= self.last_age or self.sim.truncated:
            self.end(done)
            return reward, True
        self.row = self.locate()
        return reward, False

    @inlined
    def watch_growth(self, reward: float) -> None:
        self.peak_reward = max(self.peak_reward, abs(reward))
        self.peak_discounted = max(self.peak_discounted, self.weight * abs(reward))
        if self.age == self.limit:
            self.extend_if_growing()

    @compiler(_nrt=False)
    def extend_if_growing(self) -> None:
        """Put off the cut of a long episode whose later rewards may still count."""
        seldom_called()
        still_counts = self.weight * self.peak_reward > _NEGLIGIBLE * self.peak_discounted
        if still_counts and self.cuts[0] <= self.age < self.longest:
            if self.peak_reward > 1e150:
                raise ModelError(
                    "The rewards grow about as fast as the discount shrinks them, so their total cannot be sampled. "
                    "Give the problem a horizon or a lower discount."
                )
            self.limit = min(self.age + self.age // 4, self.longest)
            self.cut_at(self.limit)

    @inlined
    def locate(self) -> int:
        return self.sim.state[0] if self.dense else self.search()

    @compiler(_nrt=False)
    def search(self) -> int:
        kept_apart()
        if self.horizon:
            for i in range(len(self.sim.state)):
                self.key[i] = self.sim.state[i]
            self.key[-1] = self.time()
        row = self.index.add(self.key if self.horizon else self.sim.state)
        if self.index.room() < SPARE_ROWS:
            self.stop = 0
        return row

    @inlined
    def end(self, done: bool) -> None:
        clock, done = self.clock, done or self.time() == self.horizon
        if done and self.average:  # Life goes on from a first state.
            self.sim.start()
        self.row = END if done and not self.average else self.locate()
        is_stump = clock.steps == clock.max_steps and not (
            done or self.age == self.limit or self.sim.truncated
        )
        if not (is_stump and clock.episodes):
            self.curve.add(self.age, self.gain)  # A stump that the budget left would spoil the curve.
            clock.episodes += 1
            self.truncations += self.sim.truncated
            self.endings += done
            self.overran |= not done and self.age >= self.limit
        self.age = 0
        if clock.episodes == self.last_episode:
            self.stop = 0
