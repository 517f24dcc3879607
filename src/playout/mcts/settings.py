"""A planner's options, and the limits that follow from them and the problem's objective."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from playout.errors import TooLargeError
from playout.mcts.tree import MAX_VISITS
from playout.problems.objective import steps_until
from playout.util.options import real, whole

if TYPE_CHECKING:
    from playout.problems.task import Task

SIMULATIONS, PYTHON_SIMULATIONS = 10_000, 1_000
TOLERANCE_SIMULATIONS, PYTHON_TOLERANCE_SIMULATIONS = 10**8, 10**6  # Where a tolerance alone gives up.
MEMORY = 2**30
MAX_THREADS = 1024
MAX_DEPTH = 100_000
NEGLIGIBLE = 1e-3  # The discounting at which a simulation ends.
UNDISCOUNTED_STEPS, LONGEST_STEPS, AVERAGE_STEPS = 1_000, 10_000, 20
NO_LIMIT = 2**60


class Limits(NamedTuple):
    """How far one simulation goes: `lookahead` steps in all, `max_depth` in the tree, `rollout_depth` after it."""

    lookahead: int
    max_depth: int
    rollout_depth: int = NO_LIMIT
    rollout_end: int = NO_LIMIT
    """How many steps from the root a rollout stops, although the tree may grow past that."""
    loss: float = 0.0
    """Of the simulations that use up the lookahead, the share that leave out rewards that matter."""
    is_guess: bool = False
    """Whether the lookahead holds only for some rewards, and so is to be checked against the problem's."""
    varies: bool = False
    """Whether simulations look a third more or less far, so that no payoff always falls just beyond the cut."""


@dataclass
class Settings:
    simulations: int | None
    seconds: float | None
    tolerance: float | None
    exploration: float | None
    rollout: Any
    leaf_value: Any
    max_depth: int | None
    rollout_depth: int | None
    threads: int
    max_memory: int

    def __post_init__(self) -> None:
        for name, least in ("simulations", 1), ("max_depth", 1), ("rollout_depth", 0):
            if getattr(self, name) is not None:
                setattr(self, name, whole(name, getattr(self, name), least))
        for name, strict in ("seconds", True), ("tolerance", True), ("exploration", False):
            if getattr(self, name) is not None:
                setattr(self, name, real(name, getattr(self, name), 0, strict=strict))
        self.threads, self.max_memory = whole("threads", self.threads), whole("max_memory", self.max_memory)
        for name, most in ("simulations", MAX_VISITS), ("threads", MAX_THREADS):
            if (getattr(self, name) or 0) > most:
                raise TooLargeError(f"{name} must be at most {most:,}, not {getattr(self, name):,}.")

    def count(self, task: Task) -> int:
        """The most simulations in one search."""
        if self.simulations or self.seconds:
            return self.simulations or MAX_VISITS
        if self.tolerance:
            return PYTHON_TOLERANCE_SIMULATIONS if task.is_python else TOLERANCE_SIMULATIONS
        return PYTHON_SIMULATIONS if task.is_python else SIMULATIONS

    def cost(self, task: Task) -> float:
        """About how many compiled steps one search is worth."""
        by_count = 20 * self.count(task) * (1000 if task.is_python else 1)
        if self.seconds:
            return min(by_count, 1e8 * self.seconds)
        return min(by_count, 1e7) if self.tolerance else by_count

    def limits(self, task: Task) -> Limits:
        objective, rollout_depth = task.objective, self.rollout_depth
        if rollout_depth is None and self.leaf_value is not None and self.rollout is None:
            rollout_depth = 0
        max_depth = min(self.max_depth or MAX_DEPTH, MAX_DEPTH)
        if objective.average:  # Only simulations of like length can be compared, as no step counts less.
            if rollout_depth is None and self.leaf_value is None:
                return Limits(AVERAGE_STEPS, max_depth, is_guess=True, varies=True)
            beyond = AVERAGE_STEPS - 1 if rollout_depth is None else min(rollout_depth, NO_LIMIT)
            return Limits((max_depth if self.max_depth else 1) + beyond, max_depth)
        if objective.horizon:
            cut = NO_LIMIT
        elif objective.discount < 1:
            cut = LONGEST_STEPS
        else:
            cut = objective.time_limit or (LONGEST_STEPS if task.is_game else UNDISCOUNTED_STEPS)
        fading = NO_LIMIT if objective.discount == 1 else steps_until(NEGLIGIBLE, objective.discount)
        if rollout_depth is None:
            if self.leaf_value is not None:
                return Limits(min(cut, fading), max_depth)
            is_guess = fading < min(cut, objective.horizon or NO_LIMIT)
            return Limits(min(cut, fading), max_depth, loss=float(cut < fading), is_guess=is_guess)
        rollout_depth = min(rollout_depth, NO_LIMIT)
        # With nothing to stand for the rest, a longer simulation gathers more, and a deep branch would look better
        # just for being deep. So unless the user shapes the tree too, rollouts all stop at the same step.
        is_level = self.leaf_value is None and not self.max_depth and not task.is_game
        end = 1 + rollout_depth if is_level else NO_LIMIT
        return Limits(min(cut + rollout_depth, fading), max_depth, rollout_depth, end)
