"""Periodic evaluation of the greedy policy, which keeps the best weights seen."""

from __future__ import annotations

import functools
import math

from playout.errors import PlayoutError
from playout.networks.actor import NetworkActor
from playout.networks.architecture import Architecture
from playout.networks.features import Reader
from playout.networks.network import Network, Weights
from playout.parallel import Pace, run
from playout.problems.task import Task
from playout.runtime.simulator import Simulator
from playout.training.evaluation import Evaluation, evaluation_episode, play

# The episodes of a run's score count up from 0, and those of evaluations count down from these.
_FIRST_EPISODE, _FIRST_FINAL_EPISODE = -2, -(1 << 40)
_FINAL_LENGTH = 3  # How many times longer the final evaluation is than the others.


class Evaluator:
    """Scores networks on common random numbers, and keeps the best one's weights with notes on them."""

    def __init__(self, task: Task, architecture: Architecture, reader: Reader, seed: int) -> None:
        self.task = task
        self.architecture = architecture
        self.reader = reader
        self.seed = seed
        self.is_python = task.is_python or architecture.module is not None
        self.best_weights: Weights = {}
        self.best_notes = {"score": -math.inf, "step": 0, "unit": 1.0, "offset": 0.0}
        self._evaluation: Evaluation | None = None
        self._pace = Pace()

    @functools.cached_property
    def sim(self) -> Simulator:
        sim = self.task.simulator()
        if self.task.route == "gymnasium":
            try:
                sim.driver.borrow()
            except PlayoutError as error:
                raise PlayoutError(f"{error} With evaluations=0, DQN needs only one.") from error
        return sim

    def budget(self, steps: float, evaluations: int) -> int:
        """The length of an evaluation in a run of so many steps, which keeps their part of its time small."""
        per_training_step = 0.4 if self.is_python else 2.0
        return max(int(steps / evaluations * per_training_step), 1)

    def score(self, network: Network, budget: int, first: int = _FIRST_EPISODE) -> float | None:
        """Play one slice of an evaluation. Once it is over, return the score in the problem's objective."""
        if self._evaluation is None:
            actor = NetworkActor(network, self.reader(self.sim), self.architecture.features.horizon)
            self._evaluation = Evaluation(
                actor.actor(), evaluation_episode(self.task.objective, budget), self.seed, first, budget
            )
        evaluation = self._evaluation
        with self._pace.slice() as steps:
            if not run(play, evaluation, steps, here=self.is_python):
                return None
        self._pace.size = steps  # The slice ended early, so its time says nothing.
        self._evaluation = None
        return evaluation.score(self.task.objective.average)

    def keep_if_best(self, network: Network, score: float, notes: dict[str, float]) -> None:
        if score >= self.best_notes["score"]:
            self.best_weights = network.weights()
            self.best_notes = notes | {"score": score}

    def finish(self, network: Network, budget: int, notes: dict[str, float]) -> float:
        """Compare the best weights with the last on new episodes, and return the last ones' score.

        The best of many noisy scores is too high to go by.
        """
        if self.best_weights:
            best = self.architecture.build()
            best.load(self.best_weights)
            self.best_notes["score"] = self._final_score(best, budget)
        score = self._final_score(network, budget)
        self.keep_if_best(network, score, notes)
        return score

    def _final_score(self, network: Network, budget: int) -> float:
        score = None
        while score is None:
            score = self.score(network, _FINAL_LENGTH * budget, _FIRST_FINAL_EPISODE)
        return score
