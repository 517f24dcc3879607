"""Scoring settings on common random numbers, within a budget, and keeping the record."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.scoring.payload import Payload
from playout.experiments.scoring.totals import DEFAULT_EPISODES, DEFAULT_STEPS
from playout.experiments.tuning.rule import Draws, Played, Players, play_settings
from playout.experiments.tuning.space import Setting, Space
from playout.parallel import run_together, thread_count
from playout.parallel.executors import run_on_executor
from playout.runtime.cache import digest

_MAX_SHARDS = 32
_SHORTEST_RUN = 200
_PYTHON_COST = 100
_TIMED_SHARE = 0.02  # Of a budget in seconds. Before that much is used, the speed is unknown.


class Tried(NamedTuple):
    """One scoring of one setting. `mean` is a reward, and `spent` counts all steps up to the end of its round."""

    round: int
    spent: int
    setting: Setting
    mean: float
    steps: int


class Arena:
    """Where settings are scored. The budget is `steps` or `seconds`, whichever ends first."""

    def __init__(
        self,
        players: Players,
        space: Space,
        seed: int,
        executor: futures.Executor | None,
        show: Callable[[float, float], None],
    ) -> None:
        self.players = players
        self.space = space
        self.seed = seed
        self.executor = executor
        self.show = show
        self.steps = math.inf
        self.seconds = math.inf
        self.spent = 0
        self.rounds = 0
        self.tried: list[Tried] = []
        self.failures: dict[Setting, PlayoutError] = {}
        self._payload = Payload(players)
        self._is_average = players.contest.task.objective.average
        self._episode_length = 1.0
        self._began = time.perf_counter()

    def start_clock(self, steps: float, seconds: float) -> None:
        self.steps = steps
        self.seconds = seconds
        self._began = time.perf_counter()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    @property
    def used(self) -> float:
        """The share of the budget that is gone."""
        return max(self.spent / self.steps, self.elapsed / self.seconds)

    @property
    def affordable(self) -> float:
        """The steps that the whole budget buys, at the speed so far."""
        if self.seconds == math.inf or self.used < _TIMED_SHARE:
            return self.steps
        return min(self.steps, self.spent * self.seconds / self.elapsed)

    @property
    def cost(self) -> float:
        """Roughly how many compiled steps one step is worth."""
        return max(self.players.contest.cost, _PYTHON_COST if self.players.is_python else 1)

    @property
    def full_steps(self) -> float:
        """About how many steps `po.evaluate` takes by default."""
        episodes = math.inf if self._is_average else max(DEFAULT_EPISODES / self.cost, 1000)
        return min(DEFAULT_STEPS / self.cost, episodes * self._episode_length)

    def draws(self, blocks: int, steps: float) -> Draws:
        """New random numbers, for about `steps` in all."""
        seed = int(digest(self.seed, "tuning", self.rounds)[:12], 16)
        if self._is_average:
            return Draws(seed, blocks, max(int(steps / blocks), _SHORTEST_RUN))
        size = math.ceil(steps / blocks / self._episode_length)
        return Draws(seed, blocks, size + size % 2 if self.players.contest.opponent else size)

    def steps_in(self, draws: Draws) -> float:
        return draws.blocks * draws.size * self._episode_length

    def score(self, settings: Sequence[Setting], draws: Draws) -> np.ndarray:
        """Each setting's mean reward in each block of the draws; minus infinity for one that fails."""
        distinct = list(dict.fromkeys(settings))
        played = dict(zip(distinct, self._play(distinct, draws)))
        self.rounds += 1
        self.spent += sum(each.steps for each in played.values())
        for setting, each in played.items():
            self.tried.append(Tried(self.rounds, self.spent, setting, float(each.means.mean()), each.steps))
            if each.error:
                self.failures[setting] = each.error
        if sound := [each for each in played.values() if not each.error]:
            if not self._is_average:
                lengths = [each.steps / (draws.blocks * draws.size) for each in sound]
                self._episode_length = max(float(np.mean(lengths)), 1.0)
            self.show(self.used, max(each.means.mean() for each in sound))
        return np.array([played[setting].means for setting in settings])

    def _play(self, settings: Sequence[Setting], draws: Draws) -> list[Played]:
        parameters = [self.space.parameters(setting) for setting in settings]
        played: list[Played] = [Played(np.empty(0), 0)] * len(settings)
        if self.executor is not None:
            count = min(len(settings), _MAX_SHARDS)

            def receive(shard: int, result: Callable[[], list[Played]]) -> None:
                played[shard::count] = result()

            calls = [(play_settings, self._payload, parameters[i::count], draws) for i in range(count)]
            run_on_executor(self.executor, calls, receive)
            return played
        waiting = iter(range(len(settings)))

        def work() -> None:
            for position in waiting:
                played[position] = self.players.play(parameters[position], draws)

        if self.players.is_python:
            work()
        else:
            run_together([work] * min(thread_count(), len(settings)))
        return played
