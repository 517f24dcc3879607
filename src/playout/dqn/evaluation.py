"""Periodic evaluation of the greedy policy, which keeps the best weights seen."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from playout.dqn.acting import Trial, play
from playout.errors import PlayoutError
from playout.networks.actor import NetworkActor
from playout.parallel import Pace, run

if TYPE_CHECKING:
    from playout.networks.architecture import Architecture
    from playout.networks.features import Reader
    from playout.networks.network import Network, Weights
    from playout.problems.task import Task
    from playout.runtime.simulator import Simulator

_LONGEST = 1000  # An episode with no limit of its own is cut here, unless the budget is larger.
_FIRST_EPISODE, _FIRST_IN_FINAL = -2, -(1 << 40)  # Scored episodes count up from 0, and these count down.
_FINAL = 3  # How many times longer the final is than an evaluation.


class Selection:
    """Every evaluation plays the same episodes. At the end the best meets the last, on episodes new to both."""

    def __init__(self, task: Task, design: Architecture, reader: Reader, seed: int) -> None:
        self.task, self.design, self.reader, self.seed = task, design, reader, seed
        self.best: Weights = {}
        self.notes = {"score": -math.inf, "step": 0, "unit": 1.0, "offset": 0.0}
        self.trial: Trial | None = None
        self.pace = Pace()
        self.is_python = task.is_python or design.module is not None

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
        """The length of an evaluation in a run of so many steps, which keeps their share of its time small."""
        return max(int(steps / evaluations * (0.4 if self.is_python else 2.0)), 1)

    def score(self, network: Network, budget: int, first: int = _FIRST_EPISODE) -> float | None:
        """Play one slice of an evaluation. Once it is over, return the score in the problem's objective."""
        objective = self.task.objective
        if self.trial is None:
            longest = budget if objective.average else max(budget, _LONGEST)
            self.trial = Trial(self.seed, first, budget, objective.step_limit or longest, objective.discount)
            self.chooser = NetworkActor(network, self.reader(self.sim), self.design.features.horizon)
        with self.pace.slice() as steps:
            if not run(play, self.sim, self.chooser, self.trial, steps, here=self.is_python):
                return None
        self.pace.size = steps  # The slice ended early, so its time says nothing.
        trial, self.trial = self.trial, None
        return trial.gain / (trial.steps if objective.average else trial.episodes)

    def offer(self, network: Network, **notes: float) -> None:
        """Keep these weights if none scored higher."""
        if notes["score"] >= self.notes["score"]:
            self.best, self.notes = network.weights(), notes

    def finish(self, network: Network, budget: int, **notes: float) -> float:
        """Hold the final, and return the last weights' score. The best of many noisy scores is too high to go by."""
        if self.best:
            champion = self.design.build()
            champion.load(self.best)
            self.notes["score"] = self._final(champion, budget)
        self.offer(network, score=(score := self._final(network, budget)), **notes)
        return score

    def _final(self, network: Network, budget: int) -> float:
        while (score := self.score(network, _FINAL * budget, _FIRST_IN_FINAL)) is None:
            pass
        return score
