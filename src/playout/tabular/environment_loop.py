"""The environment loop of a tabular method: it begins, truncates and counts episodes, and numbers the states."""

from __future__ import annotations

import numpy as np

from playout.problems.episode import Episode
from playout.problems.task import Task
from playout.runtime.hints import kept_apart
from playout.runtime.index import StateIndex
from playout.runtime.jit import compiler, inlined
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct
from playout.training.clock import Clock
from playout.training.curve import Curve

TERMINAL = -1
"""The number of the state after an episode's termination."""

LONGEST_EPISODE = 1_000_000
SPARE_ROWS = 2  # One step can meet a first state and the next.
_LONG_EVERY = 16  # One episode in so many is long in any case.
_TOLERANCE = 1e-5  # See `Episode`.
_LARGEST_REWARD = 1e150  # The step sizes need the squares of errors.


class EnvironmentLoop(Struct):
    """The learner's place in a problem. A kernel runs until the clock reaches `stop` steps or `last_episode`.

    `state` is the current state's number, which is its row in the table. Under a horizon, the same state at another
    step has another number: the index's keys end with the step. `length` counts the steps that `episode` has taken,
    and is 0 between episodes.

    An episode is truncated at the length `limit`. That is `long_limit`, but where no episode ever terminates it is
    mostly `short_limit`. With `follows_growth`, a long episode goes on while its rewards outgrow the discount.
    """

    state: int
    length: int

    def __init__(
        self,
        task: Task,
        sim: Simulator,
        clock: Clock,
        curve: Curve,
        *,
        long_limit: int,
        short_limit: int,
        follows_growth: bool,
        seed: int,
    ) -> None:
        objective = task.objective
        width = task.codec.width + 1
        index = StateIndex(width, 64) if objective.horizon else task.new_index(64)
        episode = Episode(
            objective.discount,
            objective.horizon,
            tolerance=_TOLERANCE if follows_growth else 0.0,
            first_check=long_limit,
            check_every=long_limit // 4,
            largest_reward=_LARGEST_REWARD,
        )
        super().__init__(
            sim=sim,
            clock=clock,
            curve=curve,
            episode=episode,
            index=index,
            states_are_numbers=index.dense and task.route == "table",
            key=np.zeros(width, np.int64),
            has_horizon=bool(objective.horizon),
            average=objective.average,
            seed=seed,
            long_limit=long_limit,
            short_limit=min(short_limit, long_limit),
            limit=long_limit,
            stop=0,
            last_episode=0,
            state=TERMINAL,
            next_action=0,  # Sarsa chooses it a step ahead.
            length=0,
            terminations=0,
            truncations=0,  # By the environment itself.
            reached_limit=False,
        )

    @inlined
    def running(self) -> bool:
        return self.clock.steps < self.stop

    @inlined
    def begin(self) -> None:
        """Begin an episode in one of the problem's first states."""
        self.sim.start()
        self._begin_episode(0)
        self.state = self._locate()

    def begin_in(self, state: int) -> None:
        """Begin an episode in a state met before."""
        key = self.index.keys[state]
        self.sim.set_state(key)
        self._begin_episode(key[-1] if self.has_horizon else 0)
        self.state = state

    @inlined
    def _begin_episode(self, step: int) -> None:
        # A short episode might never get as far as a goal, or as the first reward.
        may_lead_far = (self.terminations > 0) | (self.episode.total == 0)
        is_long = may_lead_far | (self.clock.episodes % _LONG_EVERY == 0)
        self.limit = self.long_limit if is_long else self.short_limit
        self.episode.begin_at(step)
        self.sim.step_number = step
        self.truncate_at(LONGEST_EPISODE if self.episode.may_fade else self.limit)

    @inlined
    def truncate_at(self, length: int) -> None:
        """Truncate this episode at this length, or sooner at its limit or at the end of the budget."""
        if not (self.episode.may_fade and self.limit == self.long_limit):
            length = min(length, self.limit)
        steps_left = min(length - self.length, self.clock.max_steps - self.clock.steps)
        self.episode.limit = self.episode.step + steps_left

    @inlined
    def follow(self, policy: Actor) -> int:
        """A given policy's action."""
        if self.length == 0:
            policy.begin(self.seed, self.clock.episodes)
        return policy.act(self.episode.step)

    @inlined
    def take(self, action: int) -> tuple[float, bool]:
        """Act and move `state` on. Return the reward and whether the episode is over.

        After a truncation, `state` is the one that the episode would have gone on from, and not `TERMINAL`.
        """
        episode = self.episode
        reward = episode.take(self.sim, action)
        is_over = not episode.under_way
        self.clock.steps += 1
        self.length += 1
        if is_over:
            self._end_episode()
        else:
            self.state = self._locate()
        return reward, is_over

    @inlined
    def _locate(self) -> int:
        return self.sim.state[0] if self.states_are_numbers else self._look_up()

    @compiler(_nrt=False)
    def _look_up(self) -> int:
        kept_apart()
        if self.has_horizon:
            for i in range(len(self.sim.state)):
                self.key[i] = self.sim.state[i]
            self.key[-1] = self.episode.step
        state = self.index.add(self.key if self.has_horizon else self.sim.state)
        if self.index.room() < SPARE_ROWS:
            self.stop = 0
        return state

    @inlined
    def _end_episode(self) -> None:
        clock = self.clock
        terminated = self.episode.terminated
        if terminated and self.average:  # The run goes on from a first state.
            self.sim.start()
        self.state = TERMINAL if terminated and not self.average else self._locate()

        # The part of an episode that the end of the budget leaves would spoil the curve.
        is_whole = terminated or self.length == self.limit or self.episode.faded or self.sim.truncated
        if is_whole or clock.steps != clock.max_steps or clock.episodes == 0:
            self.curve.add(self.length, self.episode.total)
            clock.episodes += 1
            self.truncations += self.sim.truncated
            self.terminations += terminated
            self.reached_limit |= not terminated and self.length >= self.limit
        self.length = 0
        if clock.episodes == self.last_episode:
            self.stop = 0
