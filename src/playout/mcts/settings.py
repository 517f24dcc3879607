"""A planner's options: as the user gave them, and as they apply to one problem."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError, TooLargeError
from playout.loading import as_policy
from playout.mcts.leaf_values import as_leaf
from playout.mcts.searcher import NO_LIMIT, Limits
from playout.mcts.stakes import Stakes
from playout.mcts.state_store import state_bytes
from playout.mcts.tree import CELL_BYTES, MAX_CELLS, MAX_VISITS
from playout.problems.objective import Objective, steps_until
from playout.problems.task import Task
from playout.util.memory import available_bytes
from playout.util.options import real, whole

if TYPE_CHECKING:
    from playout.networks.guide import GuidePolicy

DEFAULT_SIMULATIONS = 10_000
DEFAULT_PYTHON_SIMULATIONS = 1_000
DEFAULT_MEMORY = 2**30

# Where a search that has only a tolerance gives up.
TOLERANCE_SIMULATIONS = 10**8
PYTHON_TOLERANCE_SIMULATIONS = 10**6

MAX_THREADS = 1024
MAX_DEPTH = 100_000

# How far a simulation looks.
NEGLIGIBLE = 1e-3  # The discount weight at which it ends.
UNDISCOUNTED_STEPS = 1_000
LONGEST_STEPS = 10_000
AVERAGE_STEPS = 20
AVERAGE_DISCOUNT = 0.99


@dataclass
class Settings:
    """The options of `MCTS`, checked."""

    simulations: int | None = None
    seconds: float | None = None
    tolerance: float | None = None
    exploration: float | None = None
    rollout: Any = None
    leaf_value: Any = None
    max_depth: int | None = None
    rollout_depth: int | None = None
    threads: int = 1
    max_memory: int = DEFAULT_MEMORY
    guide: Any = None

    def __post_init__(self) -> None:
        for name, least in ("simulations", 1), ("max_depth", 1), ("rollout_depth", 0):
            if getattr(self, name) is not None:
                setattr(self, name, whole(name, getattr(self, name), least))
        for name, strict in ("seconds", True), ("tolerance", True), ("exploration", False):
            if getattr(self, name) is not None:
                setattr(self, name, real(name, getattr(self, name), 0, strict=strict))
        self.threads = whole("threads", self.threads)
        self.max_memory = whole("max_memory", self.max_memory)
        for name, most in ("simulations", MAX_VISITS), ("threads", MAX_THREADS):
            if (getattr(self, name) or 0) > most:
                raise TooLargeError(f"{name} must be at most {most:,}, not {getattr(self, name):,}.")
        for name in "rollout", "leaf_value", "rollout_depth":
            if self.guide is not None and getattr(self, name) is not None:
                raise PlayoutError(f"A guide values the leaves itself, so it cannot be combined with {name}.")

    def max_simulations(self, task: Task) -> int:
        """The most simulations in one search."""
        if self.simulations or self.seconds:
            return self.simulations or MAX_VISITS
        if self.tolerance:
            return PYTHON_TOLERANCE_SIMULATIONS if task.is_python else TOLERANCE_SIMULATIONS
        return DEFAULT_PYTHON_SIMULATIONS if task.is_python else DEFAULT_SIMULATIONS

    def cost(self, task: Task) -> float:
        """About how many compiled steps one search is worth."""
        by_count = 20 * self.max_simulations(task) * (1000 if task.is_python else 1)
        if self.seconds:
            return min(by_count, 1e8 * self.seconds)
        return min(by_count, 1e7) if self.tolerance else by_count

    def limits(self, task: Task) -> Limits:
        """How far a simulation goes, judging by the objective alone."""
        rollout_depth = self.rollout_depth
        if rollout_depth is not None:
            rollout_depth = min(rollout_depth, NO_LIMIT)
        elif self.leaf_value is not None and self.rollout is None:
            rollout_depth = 0
        max_depth = min(self.max_depth or MAX_DEPTH, MAX_DEPTH)
        if self.guide is not None:
            return Limits(task.objective.horizon or LONGEST_STEPS, max_depth, rollout_depth=0)
        if task.objective.average:
            return self._average_limits(max_depth, rollout_depth)
        return self._episodic_limits(task, max_depth, rollout_depth)

    def _average_limits(self, max_depth: int, rollout_depth: int | None) -> Limits:
        """No step counts less than another, so only simulations of like length can be compared."""
        if rollout_depth is None and self.leaf_value is None:
            return Limits(AVERAGE_STEPS, max_depth, is_provisional=True, varies=True)
        in_tree = max_depth if self.max_depth else 1
        beyond_tree = AVERAGE_STEPS - 1 if rollout_depth is None else rollout_depth
        return Limits(in_tree + beyond_tree, max_depth)

    def _episodic_limits(self, task: Task, max_depth: int, rollout_depth: int | None) -> Limits:
        objective = task.objective
        if objective.horizon:
            step_limit = NO_LIMIT
        elif objective.discount < 1:
            step_limit = LONGEST_STEPS
        else:
            step_limit = objective.time_limit or (LONGEST_STEPS if task.is_game else UNDISCOUNTED_STEPS)
        effective_horizon = NO_LIMIT
        if objective.discount < 1:
            effective_horizon = steps_until(NEGLIGIBLE, objective.discount)

        if rollout_depth is None:
            lookahead = min(step_limit, effective_horizon)
            if self.leaf_value is not None:
                return Limits(lookahead, max_depth)
            return Limits(
                lookahead,
                max_depth,
                lossy_fraction=float(step_limit < effective_horizon),
                is_provisional=effective_horizon < min(step_limit, objective.horizon or NO_LIMIT),
            )
        # With nothing to stand for the rest, a longer simulation gathers more, and a deep branch would look better
        # just for being deep. So unless the user shapes the tree too, rollouts all stop at the same step.
        stop_together = self.leaf_value is None and not self.max_depth and not task.is_game
        rollout_end = 1 + rollout_depth if stop_together else NO_LIMIT
        lookahead = min(step_limit + rollout_depth, effective_horizon)
        return Limits(lookahead, max_depth, rollout_depth, rollout_end)


def guide_discount(objective: Objective) -> float:
    """The discount in a guide's values. For an average they are means of the rewards, with weights that fall so."""
    return AVERAGE_DISCOUNT if objective.average else float(objective.discount)


def _as_guide(guide: Any, task: Task) -> GuidePolicy:
    from playout.networks.guide import GuidePolicy  # A plain search needs no networks.

    policy = as_policy(guide, task) if isinstance(guide, GuidePolicy | str | os.PathLike) else guide
    if not isinstance(policy, GuidePolicy):
        hint = "Pass its .policy." if hasattr(guide, "policy") else "Other policies can be a rollout."
        raise PlayoutError(
            f"guide is the policy that po.SelfPlay learned, or its file, not a {type(policy).__name__}. {hint}"
        )
    return policy


class BoundSettings:
    """The settings as they apply to one task, with the rollout policy, the leaf value and the guide compiled for it."""

    def __init__(
        self, task: Task, settings: Settings, limits: Limits | None = None, stakes: Stakes | None = None
    ) -> None:
        if not task.can_set_state:
            from playout.problems.gym.copies import copyable  # Gymnasium is slow to import.

            task = copyable(task)
        self.task = task
        self.settings = settings
        self.limits = limits or settings.limits(task)
        self.stakes = stakes  # The first search to be made from these settings surveys them.
        self.max_simulations = settings.max_simulations(task)
        self.rollout = as_policy("random" if settings.rollout is None else settings.rollout, task)
        self.leaf = None if settings.leaf_value is None else as_leaf(settings.leaf_value, task)
        self.guide = None if settings.guide is None else _as_guide(settings.guide, task)
        self.is_python = any(part and part.is_python for part in (task, self.rollout, self.leaf, self.guide))
        self.threads = 1 if self.is_python else min(settings.threads, self.max_simulations)
        self.capacity = self._cells_per_tree()

    def _cells_per_tree(self) -> int:
        max_memory = self.settings.max_memory
        root_cells = 1 + len(self.task.actions)
        least = self.threads * CELL_BYTES * root_cells
        if max_memory < least:
            raise PlayoutError(f"max_memory is in bytes, and the root needs {least:,}, not {max_memory:,}.")
        memory = max(least, min(max_memory, available_bytes() // 3))
        cells = memory // self.threads // (CELL_BYTES + state_bytes(self.task))
        return max(min(cells, MAX_CELLS), root_cells)
