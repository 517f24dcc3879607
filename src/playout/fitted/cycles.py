"""The default budget: ever longer cycles of learning, until one no longer improves the score.

The learning rate must fall to 0 before a policy shows its worth, so a run cannot simply be watched and stopped.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from playout.networks.advantage_policy import AdvantagePolicy
from playout.networks.network import Weights, named_under
from playout.parallel import Pace, thread_count
from playout.parallel.turns import run_in_turns
from playout.problems.task import Task
from playout.training.clock import ENDLESS, Clock
from playout.training.evaluation import Evaluation, evaluation_episode, play

_FIRST_STEPS = 1 << 18
_FIRST_PYTHON_STEPS = 1 << 13
_MAX_CYCLES = 4
_TOLERANCE = 1e-3  # A cycle is the last if it changes the score by less than this fraction, error included.
_GROUPS = 16  # A score is the mean of so many, whose spread shows its error.
_SCORED_STEPS = 4  # For each step of the first cycle.


class Cycles:
    """The cycles of a run. One with a budget of its own is a single cycle, and is not scored.

    Attributes
    ----------
    rounds
        The rounds that the present cycle has had.
    scores
        For each cycle that is over, the scores of its policy's groups of episodes, on common random numbers.
    best, kept
        The weights and the units of the policy to return, and the number of the cycle that gave it.
    """

    def __init__(self, task: Task, clock: Clock, seed: int, is_python: bool) -> None:
        self.task = task
        self.clock = clock
        self.seed = seed
        self.is_python = is_python
        self.is_open_ended = (
            clock.max_steps == clock.max_episodes == ENDLESS and clock.max_seconds == math.inf
        )
        self.first_steps = _FIRST_PYTHON_STEPS if is_python else _FIRST_STEPS
        self.rounds = 0
        self.scores = np.empty((0, _GROUPS))
        self.best: tuple[Weights, dict[str, float]] | None = None
        self.kept = 0
        if self.is_open_ended:
            clock.per_step = 1 / self._steps_in(_MAX_CYCLES)  # For the progress bar.

    def _steps_in(self, cycles: int) -> int:
        return self.first_steps * (2**cycles - 1)

    def progress(self) -> float:
        """The fraction of the present cycle that is done."""
        if not self.is_open_ended:
            return self.clock.progress()
        begin, end = self._steps_in(len(self.scores)), self._steps_in(len(self.scores) + 1)
        return (self.clock.steps - begin) / (end - begin)

    def count_round(self) -> int:
        """Count a round, and return its number in this cycle, from 1."""
        self.rounds += 1
        return self.rounds

    def is_due(self) -> bool:
        """Whether it is time to call `end`."""
        return self.is_open_ended and self.progress() >= 1

    def end(self, policy: AdvantagePolicy) -> None:
        """Score the policy that a cycle has given, and begin another or finish the run."""
        self.scores = np.vstack([self.scores, self._score(policy)])
        self.rounds = 0
        # More learning counts for more than a difference that may be luck.
        improvement, error = self._improvement()
        if improvement >= -2 * error:
            self.best = policy.parameters, policy.units
            self.kept = len(self.scores) - 1
        has_settled = len(self.scores) > 1 and abs(improvement) + error <= _TOLERANCE * abs(
            self.scores[-1].mean()
        )
        if has_settled or len(self.scores) == _MAX_CYCLES:
            self.clock.max_steps = self.clock.steps

    def _improvement(self) -> tuple[float, float]:
        """How much better the last cycle scored than the one that is kept, and the standard error of that."""
        differences = self.scores[-1] - self.scores[self.kept]
        return differences.mean(), differences.std(ddof=1) / math.sqrt(_GROUPS)

    def _score(self, policy: AdvantagePolicy) -> np.ndarray:
        objective = self.task.objective
        budget = _SCORED_STEPS * self.first_steps // _GROUPS
        scores = np.empty(_GROUPS)

        def score_group(group: int, between_slices: Callable[[], None]) -> None:
            actor = policy.actor(self.task.simulator())
            evaluation = Evaluation(
                actor, evaluation_episode(objective, budget), self.seed, -2 - (group << 32), budget
            )
            pace = Pace()
            is_over = False
            while not is_over:
                between_slices()
                with pace.slice() as steps:
                    is_over = play(evaluation, steps)
            scores[group] = evaluation.score(objective.average)

        jobs = [functools.partial(score_group, group) for group in range(_GROUPS)]
        run_in_turns(jobs, 1 if self.is_python else thread_count())
        return scores

    def state(self) -> dict[str, Any]:
        weights, units = self.best or ({}, None)
        state = {"cycles.rounds": self.rounds, "cycles.scores": self.scores, "cycles.kept": self.kept}
        state |= {"cycles.units": units, "cycles.is_over": self.clock.finished}
        return state | {f"best.{name}": array for name, array in weights.items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.rounds = state["cycles.rounds"]
        self.scores = np.array(state["cycles.scores"])
        self.kept = state["cycles.kept"]
        if state["cycles.units"]:
            self.best = named_under("best.", state), state["cycles.units"]
        if self.is_open_ended and state["cycles.is_over"]:
            self.clock.max_steps = self.clock.steps

    def facts(self) -> dict[str, str]:
        if not len(self.scores):
            return {}
        means = ", ".join(f"{self.task.objective.sign * mean:.5g}" for mean in self.scores.mean(axis=1))
        return {"cycles": f"scored {means}; the policy is from number {self.kept + 1}"}
