"""A tabular method at work: its structs set up, grown as states are met, saved and restored."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.loading import as_policy
from playout.parallel import run
from playout.policies.table import TablePolicy
from playout.policies.uniform import RandomPolicy
from playout.problems.objective import steps_until
from playout.tabular import defaults, limits
from playout.tabular.answers import Answers
from playout.tabular.directed import DirectedExploration
from playout.tabular.estimates import CELL, TD_CELL, Estimates
from playout.tabular.migration import migrate
from playout.tabular.rates import Rate
from playout.tabular.ties import TieBreaker
from playout.tabular.walk import SPARE_ROWS, Walk
from playout.tabular.window import Window
from playout.training.clock import ENDLESS
from playout.training.learner import Learner
from playout.training.snapshot import refill, snapshot
from playout.training.world import World
from playout.util.arrays import lengthen

if TYPE_CHECKING:
    from playout.policies.policy import Policy
    from playout.policies.values import QValues
    from playout.problems.task import Task
    from playout.runtime.struct import Struct
    from playout.training.clock import Clock


class TabularLearner(Learner):
    """It predicts `policy` if given one, from the encoded state `start` if given that, and otherwise learns its own."""

    method: Any
    row, cell = CELL, TD_CELL
    """The fields of a state, and of each of its actions."""

    is_off_policy = False
    """Whether the book's update holds whatever actions are taken."""

    memory: Any
    """The steps that await their updates."""

    halfway: float | None = None
    """A prediction's value when half of its budget was spent, where that is the only sign of its error."""

    def __init__(
        self,
        method: Any,
        task: Task,
        clock: Clock,
        seed: int,
        policy: Policy | None = None,
        start: Any = None,
    ) -> None:
        super().__init__(method, task, clock, seed)
        options, objective = vars(method), task.objective
        limits.refuse_unsuited(task, options.get("discount"))
        self.world, self.target = World(task, seed), policy
        if start is not None:
            self.world.sim.fix_start(start)
        self.given = None if options.get("behavior") is None else as_policy(method.behavior, task)
        self.steered = options.get("discount") is not None
        self.discount = method.discount if self.steered else objective.discount
        self.average = objective.average and not self.steered
        limit = self.episode_limit()
        self.walk = Walk(task, self.world.sim, clock, self.curve, limit, min(limit, self.short_limit()), seed)
        if objective.discount < 1 and not (objective.horizon or self.time_limit() or self.steered):
            self.walk.longest = defaults.LONGEST_EPISODE
        self.table, self.actors = self.blank_table(), self.prepare()

        policies = list(filter(None, (self.given, policy)))
        is_python = self.world.sim.is_python or any(each.is_python for each in policies)
        cannot_hang = task.route == "table" and all(
            isinstance(p, TablePolicy | RandomPolicy) for p in policies
        )
        self.runs_here = is_python or cannot_hang  # Otherwise Ctrl-C needs the kernel on a thread of its own.
        if not is_python:
            self.first_slice = max(20_000 // max((int(each.cost) for each in policies), default=1), 1)

    def blank_table(self) -> Estimates:
        method, task, untuned = self.method, self.task, self.method.step_size is None
        epsilon = defaults.rate(vars(method).get("epsilon"), self.epsilon())
        return Estimates(
            self.row,
            self.cell,
            len(task.actions),
            initial=self.initial(),
            discount=self.discount,
            average=self.average,
            step_size=defaults.rate(method.step_size, self.step_size()),
            adapts=untuned and self.cell is TD_CELL,
            epsilon=defaults.NEVER if self.given else epsilon,
            ties=self.tie_breaker(),
            directed=self.directed_exploration(),
            double=vars(method).get("double", False),
            checks_masks=self.world.sim.has_mask and not task.can_set_state,
            seed=self.seed,
        )

    def tie_breaker(self) -> TieBreaker:
        can_circle = self.discount == 1 and not (self.average or self.task.objective.horizon or self.target)
        enabled = can_circle and self.method.step_size is None
        return TieBreaker(len(self.task.actions), enabled, bootstraps=self.cell is TD_CELL)

    def directed_exploration(self) -> DirectedExploration:
        """It is on unless the user has said how to explore, or has asked for the book's on-policy update."""
        options = vars(self.method)
        is_given = (
            self.target or self.given or options.get("exploring_starts") or options.get("epsilon") is not None
        )
        enabled = not is_given and (self.is_off_policy or self.method.step_size is None)
        is_uncut = self.walk.limit == defaults.LONGEST_EPISODE and not self.average
        return DirectedExploration(
            len(self.task.actions), enabled, defaults.PATIENCE if is_uncut else ENDLESS
        )

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.task, self.walk.index, self.table)

    def time_limit(self) -> int | None:
        """The problem's own, unless it has a horizon: a cut would then leave later steps unknown."""
        return None if self.task.objective.horizon else self.task.objective.time_limit

    def episode_limit(self) -> int:
        steps = 0 if self.clock.max_steps == ENDLESS else self.clock.max_steps
        stretches = defaults.PREDICTION_STRETCHES if self.target else defaults.STRETCHES
        return self.time_limit() or defaults.episode_limit(
            self.task.objective, self.discount, steps // stretches
        )

    def short_limit(self) -> int:
        """The age at which control cuts most episodes, unless the user has said what an episode is or how many."""
        objective, counted = self.task.objective, self.clock.max_episodes != ENDLESS
        is_set = objective.time_limit or objective.horizon or counted or self.method.step_size is not None
        if is_set or self.target or objective.discount == 1 or self.discount == 1:
            return ENDLESS
        weight = defaults.SHORT_EXPLORING if vars(self.method).get("exploring_starts") else defaults.SHORT
        return steps_until(weight, max(self.discount, objective.discount))

    def step_size(self) -> Rate:
        return defaults.SAMPLE_AVERAGE

    def epsilon(self) -> Rate:
        return defaults.NEVER

    def initial(self) -> float:
        return self.method.initial or 0.0

    def window_size(self) -> int:
        return self.method.n

    def prepare(self) -> dict[str, Any]:
        """Set `memory`, and return the actors that the kernel needs."""
        self.memory = Window(min(self.window_size(), self.walk.limit, self.clock.max_steps))
        return {
            name: p.actor(self.world.sim)
            for name, p in [("policy", self.target), ("behavior", self.given)]
            if p
        }

    @abstractmethod
    def run_kernel(self) -> None:
        """Learn until `walk.stop`."""

    def call(self, kernel: Any, *more: Any, most_episodes: int = ENDLESS) -> None:
        """Run a kernel until `walk.stop`, or until the clock shows `most_episodes`."""
        self.walk.last_episode = min(self.clock.max_episodes, most_episodes)
        run(kernel, self.walk, self.table, *more, here=self.runs_here)

    def advance(self) -> None:
        self.make_room()
        self.walk.stop = self.clock.pause_at
        self.run_kernel()
        if self.discount == 1 and not self.average and self.walk.limit == defaults.LONGEST_EPISODE:
            limits.refuse_endless(self.task, self.walk, predicts=self.target is not None)
        if self.clock.finished:
            limits.refuse_continuous(self.task, self.walk)
            limits.refuse_overflow(self.table)

    def make_room(self) -> None:
        index, table = self.walk.index, self.table
        rows = len(index.keys)
        if index.size + SPARE_ROWS > rows and not index.dense:
            limits.refuse_continuous(self.task, self.walk)
            rows *= 4 if rows < 100_000 else 2
        if rows > len(table.states):
            limits.require_memory(self.task, index, table, rows)
            index.grow(rows)
            lengthen(table, rows, "states", "pairs", "halves")
            lengthen(table.ties, rows, "tolls", "states", "successors")
            lengthen(table.directed, rows, "distance")

    def _structs(self) -> dict[str, Struct]:
        streams = {name: actor.rng for name, actor in self.actors.items()}
        return {"walk": self.walk, "table": self.table, "memory": self.memory, **streams}

    def state(self) -> dict[str, Any]:
        return self.world.state() | snapshot(**self._structs())

    def restore(self, state: dict[str, Any]) -> None:
        refill(migrate(state, self.state()), **self._structs())
        if not self.clock.finished and not self.world.restore(state):
            self.walk.age = 0
            self.memory.clear()

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"behavior": self.given.fingerprint} if self.given else {})

    def start_value(self) -> float:
        """A prediction's mean over the first states."""
        states = self.table.states[: self.walk.index.size]
        starts = states["starts"] * (states["visits"] > 0)
        return float(starts @ states["value"] / starts.sum()) if starts.any() else np.nan

    def value(self) -> float:
        return self.table.gain if self.average else self.start_value()

    def policy(self) -> Policy:
        return self.answers.greedy(self.method.initial is None)

    def behavior(self) -> Policy:
        return self.given or self.answers.exploring(self.clock.progress())

    def q(self) -> QValues:
        return self.answers.q(self.method.initial is None)

    def chosen(self) -> dict[str, str]:
        """What a predictor has settled for itself, as lines for the summary."""
        return {}

    def facts(self) -> dict[str, str]:
        pairs = self.answers.pairs[self.answers.states["n_allowed"] > 0]
        untried = np.count_nonzero((pairs["visits"] == 0) & (pairs["value"] > -np.inf))
        met = f"{self.table.met:,}" + f", with {untried:,} of their actions untried" * bool(untried)
        return {"states met": met}
