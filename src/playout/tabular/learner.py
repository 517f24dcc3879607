"""One run of a tabular method: its structs are set up, grown as states are met, saved and restored.

docs/learning.md has the measurements behind the defaults, here and in each method's file.
"""

from __future__ import annotations

import copy
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.loading import as_policy
from playout.parallel import run
from playout.policies.policy import Policy
from playout.policies.table import TablePolicy
from playout.policies.uniform import RandomPolicy
from playout.policies.values import QValues, Visits
from playout.problems.objective import steps_until
from playout.problems.task import Task
from playout.runtime.simulator import Actor
from playout.tabular import checkpoint, limits
from playout.tabular.answers import Answers
from playout.tabular.directed_exploration import PATIENCE, DirectedExploration
from playout.tabular.environment_loop import LONGEST_EPISODE, SPARE_ROWS, EnvironmentLoop
from playout.tabular.n_step import NStepBuffer
from playout.tabular.q_table import ADAPTIVE_ENTRY, ENTRY, FORBIDDEN, QTable
from playout.tabular.rates import SAMPLE_AVERAGE, ZERO, Rate, as_rate
from playout.tabular.ties import TieBreaker
from playout.training.clock import ENDLESS, Clock
from playout.training.learner import Learner, Stage
from playout.training.snapshot import Fields, read_fields, restore_fields
from playout.training.world import World

if TYPE_CHECKING:
    import pandas as pd

_SHORT_WEIGHT = 0.005
"""A short episode is truncated where the discount has fallen to this weight. Most episodes of control are short, so
that experience goes where it counts."""

_EXPLORING_START_WEIGHT = 0.1
"""An exploring start tries just one new action, so its episodes are shorter still."""


class TabularLearner(Learner):
    """What the tabular learners share. A subclass gives its kernel, its fields and its defaults.

    Given a `target_policy`, it predicts that policy's values, from the encoded state `start` if there is one.
    Otherwise it learns a policy of its own.
    """

    method: Any

    state_fields = ENTRY
    entry_fields = ADAPTIVE_ENTRY
    """The fields of a state, and of each of its actions."""

    is_off_policy = False
    """Whether the book's update holds whatever actions are taken."""

    buffer: Any
    """The steps that await their updates."""

    buffer_fields = checkpoint.N_STEP_FIELDS

    def __init__(
        self,
        method: Any,
        task: Task,
        clock: Clock,
        seed: int,
        target_policy: Policy | None = None,
        start: Any = None,
    ) -> None:
        super().__init__(method, task, clock, seed)
        self.own_discount = self.option("discount") is not None
        self.discount = method.discount if self.own_discount else task.objective.discount
        self.average = task.objective.average and not self.own_discount
        limits.refuse_unsuited(task, self.option("discount"))

        self.world = World(task, seed)
        if start is not None:
            self.world.sim.fix_start(start)
        self.target_policy = target_policy
        self.behavior_policy = None if self.option("behavior") is None else as_policy(method.behavior, task)
        self.loop = self._make_loop()
        self.table = self._make_table()
        self.prepare()
        self.target_actor = self.actor(target_policy) if target_policy else None
        self.behavior_actor = self.actor(self.behavior_policy) if self.behavior_policy else None

        policies = [policy for policy in (self.behavior_policy, target_policy) if policy]
        is_python = self.world.sim.is_python or any(policy.is_python for policy in policies)
        only_tables = all(isinstance(policy, TablePolicy | RandomPolicy) for policy in policies)
        # Compiled user code may hang, and then Ctrl-C needs the kernel to be on a thread of its own.
        self.runs_here = is_python or (task.route == "table" and only_tables)
        if not is_python:
            cost = max((int(policy.cost) for policy in policies), default=1)
            self.first_slice = max(20_000 // cost, 1)

    def option(self, name: str) -> Any:
        """One of the method's options, or None if it has no such option."""
        return getattr(self.method, name, None)

    @property
    def is_tuned(self) -> bool:
        """Whether the tuned defaults apply. A given `step_size` asks for the book's plain update."""
        return self.method.step_size is None

    # What a method gives

    @abstractmethod
    def run_kernel(self) -> None:
        """Learn until `loop.stop`."""

    def default_step_size(self) -> Rate:
        return SAMPLE_AVERAGE

    def default_epsilon(self) -> Rate:
        return ZERO

    def initial_value(self) -> float:
        return self.task.objective.convert(self.method.initial or 0.0)

    def prepare(self) -> None:
        """Set `buffer`, and whatever else the kernel needs."""
        self.buffer = self.n_step_buffer(self.method.n)

    def actor(self, policy: Policy) -> Actor:
        return policy.actor(self.world.sim)

    def time_limit(self) -> int | None:
        """The problem's own, unless it has a horizon: truncating would then leave later steps unknown."""
        return None if self.task.objective.horizon else self.task.objective.time_limit

    # Setting up

    def n_step_buffer(self, n: int) -> NStepBuffer:
        return NStepBuffer(min(n, self.loop.long_limit, self.clock.max_steps))

    def _make_loop(self) -> EnvironmentLoop:
        return EnvironmentLoop(
            self.task,
            self.world.sim,
            self.clock,
            self.curve,
            long_limit=limits.long_limit(
                self.task.objective,
                self.time_limit(),
                self.discount,
                self.clock,
                predicts=self.target_policy is not None,
            ),
            short_limit=self._short_limit(),
            follows_growth=not (self.task.objective.horizon or self.time_limit() or self.own_discount),
            seed=self.seed,
        )

    def _short_limit(self) -> int:
        """The length at which control truncates most episodes, unless the user has said what or how many they are."""
        objective = self.task.objective
        discount = max(self.discount, objective.discount)
        episodes_are_given = objective.step_limit or self.clock.max_episodes != ENDLESS
        if episodes_are_given or self.target_policy or discount == 1 or not self.is_tuned:
            return ENDLESS
        weight = _EXPLORING_START_WEIGHT if self.option("exploring_starts") else _SHORT_WEIGHT
        return steps_until(weight, discount)

    def _make_table(self) -> QTable:
        n_actions = len(self.task.actions)
        is_td_control = self.entry_fields is ADAPTIVE_ENTRY
        can_cycle = self.discount == 1 and not (self.average or self.task.objective.horizon)
        breaks_ties = can_cycle and self.is_tuned and not self.target_policy
        return QTable(
            self.state_fields,
            self.entry_fields,
            n_actions,
            initial=self.initial_value(),
            discount=self.discount,
            average=self.average,
            step_size=as_rate(self.method.step_size, self.default_step_size()),
            is_adaptive=self.is_tuned and is_td_control,
            epsilon=ZERO if self.behavior_policy else as_rate(self.option("epsilon"), self.default_epsilon()),
            ties=TieBreaker(n_actions, breaks_ties, bootstraps=is_td_control),
            directed=self._make_directed_exploration(),
            double=bool(self.option("double")),
            checks_masks=self.world.sim.has_mask and not self.task.can_set_state,
            seed=self.seed,
        )

    def _make_directed_exploration(self) -> DirectedExploration:
        """It is on unless the user has said how to explore, or has asked for the book's on-policy update."""
        exploration_is_given = (
            self.target_policy
            or self.behavior_policy
            or self.option("exploring_starts")
            or self.option("epsilon") is not None
        )
        enabled = not exploration_is_given and (self.is_off_policy or self.is_tuned)
        patience = PATIENCE if self._waits_for_termination else ENDLESS
        return DirectedExploration(len(self.task.actions), enabled, patience)

    @property
    def _waits_for_termination(self) -> bool:
        return self.loop.long_limit == LONGEST_EPISODE and not self.average

    # Running

    def call(self, kernel: Any, *arguments: Any, last_episode: int = ENDLESS) -> None:
        """Run `kernel(loop, table, *arguments)` until `loop.stop`, or until the clock shows `last_episode`."""
        self.loop.last_episode = min(self.clock.max_episodes, last_episode)
        run(kernel, self.loop, self.table, *arguments, here=self.runs_here)

    def advance(self) -> None:
        self.make_room()
        self.loop.stop = self.clock.pause_at
        self.run_kernel()
        if self.discount == 1 and self._waits_for_termination:
            limits.refuse_endless(self.task, self.loop, predicts=self.target_policy is not None)
        if self.clock.finished:
            limits.refuse_continuous(self.task, self.loop)
            limits.refuse_overflow(self.table)

    def make_room(self) -> None:
        """Grow whatever the next step could overflow."""
        index = self.loop.index
        rows = len(index.keys)
        if index.size + SPARE_ROWS > rows and not index.dense:
            limits.refuse_continuous(self.task, self.loop)
            rows *= 4 if rows < 100_000 else 2
        if rows > len(self.table.states):
            limits.require_memory(self.task, index, self.table.bytes_per_state(), rows)
            index.grow(rows)
            self.table.grow(rows)

    def keep_updates(self, count: int) -> None:
        self.table.keep_updates(min(count, self.clock.max_steps), self.loop.episode)

    def start_from(self, earlier: Any) -> None:
        """Any tabular method's estimates and counts will do. The schedules begin again."""
        if not isinstance(earlier, TabularLearner):
            raise self._cannot_start_from(earlier)
        self.loop.index = copy.deepcopy(earlier.loop.index)
        self.table.copy_estimates(earlier.table)
        if self.seed == earlier.seed:
            self.world.go_on_from(earlier.world)
            self.table.rng.position = earlier.table.rng.position
            self.loop.seed = earlier.loop.seed // 2 + earlier.clock.steps

    # Checkpoints

    def _stored_fields(self) -> Fields:
        behavior = checkpoint.BEHAVIOR_FIELDS if self.behavior_policy else {}
        return {**checkpoint.LEARNER_FIELDS, **self.buffer_fields, **behavior}

    def state(self) -> dict[str, Any]:
        return self.world.state() | read_fields(self, self._stored_fields())

    def restore(self, state: dict[str, Any]) -> None:
        restore_fields(self, self._stored_fields(), checkpoint.migrate(state, self.state()))
        if not self.clock.finished and not self.world.restore(state):
            self.loop.length = 0
            self.buffer.clear()

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        if self.behavior_policy:
            identity["behavior"] = self.behavior_policy.fingerprint
        return identity

    # Results

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.task, self.loop.index, self.table)

    def policy(self) -> Policy:
        return self.answers.greedy(tried_only=self.method.initial is None)

    def behavior(self) -> Policy:
        return self.behavior_policy or self.answers.epsilon_greedy(self.clock.progress())

    def q(self) -> QValues:
        return self.answers.q(tried_only=self.method.initial is None)

    def visits(self) -> Visits:
        return self.answers.visits()

    def updates(self) -> pd.DataFrame | None:
        if not len(self.table.updates.rows):
            return None
        task = self.task
        return self.table.updates.to_frame(
            task.codec, self.loop.index.keys, task.actions, task.objective.sign
        )

    def stage(self) -> Stage:
        answers = Answers(self.task, self.loop.index, self.table, frozen=True)
        tried_only = self.method.initial is None
        clock = self.clock
        return Stage(
            clock.steps, clock.episodes, answers.greedy(tried_only), answers.q(tried_only), answers.visits()
        )

    def facts(self) -> dict[str, str]:
        entries = self.answers.entries[self.answers.states["n_allowed"] > 0]
        untried = np.count_nonzero((entries["visits"] == 0) & (entries["value"] > FORBIDDEN))
        met = f"{self.table.states_met:,}"
        if untried:
            met += f", with {untried:,} of their actions untried"
        return {"states met": met}
