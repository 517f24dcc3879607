"""A spell of random play, which shows what a problem's states and episodes are like."""

from typing import NamedTuple

import numpy as np

from playout.parallel import run
from playout.problems.episode import Episode
from playout.problems.task import Task
from playout.runtime.index import copy_words
from playout.runtime.jit import kernel
from playout.runtime.random import MODEL, Random
from playout.runtime.simulator import Simulator

_STEPS = 10_000
_PYTHON_STEPS = 1_500
_MOST_WORDS = 1 << 21
_LONGEST_EPISODE = 1_000
_STEP = np.dtype([("step", "i8"), ("reward", "f8")])


class Survey(NamedTuple):
    """The encoded `states` that were met, at their `steps`, and the mean size of the rewards that were not 0."""

    states: np.ndarray
    steps: np.ndarray
    reward: float

    @property
    def mean_length(self) -> float:
        return len(self.steps) / np.count_nonzero(self.steps == 0)


def survey(task: Task) -> Survey:
    """Play at random, on the same random numbers every time."""
    width = task.codec.width
    count = min(_PYTHON_STEPS if task.is_python else _STEPS, max(_MOST_WORDS // width, 2))
    states = np.empty((count, width), np.int64)
    steps = np.zeros(count, _STEP)
    sim = task.simulator()
    sim.rng.restart(0, MODEL, 0)
    objective = task.objective
    episode = Episode(1.0, objective.horizon, min(objective.time_limit or _LONGEST_EPISODE, _LONGEST_EPISODE))
    run(_play_randomly, sim, episode, Random(0), states, steps, here=task.is_python)
    rewards = abs(steps["reward"][steps["reward"] != 0])
    return Survey(states, steps["step"], float(rewards.mean()) if len(rewards) else 1.0)


@kernel
def _play_randomly(
    sim: Simulator, episode: Episode, rng: Random, states: np.ndarray, steps: np.ndarray
) -> None:
    for row in range(len(states)):
        if not episode.under_way:
            episode.start(sim)
        copy_words(states[row], sim.state)
        steps[row].step = episode.step
        steps[row].reward = episode.take(sim, sim.random_action(rng))
