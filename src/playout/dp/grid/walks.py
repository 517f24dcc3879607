"""A short simulation of the true model, which shows where a policy goes."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from playout.errors import ModelError
from playout.parallel import Pace
from playout.policies.policy import Policy
from playout.problems.episode import Episode
from playout.problems.objective import steps_until
from playout.problems.task import Task
from playout.runtime.index import copy_words
from playout.runtime.jit import kernel
from playout.runtime.simulator import Actor, Simulator

_LONGEST_EPISODE = 2000
_INTERPRETED_SHARE = 10  # The interpreter takes this many times fewer steps.


class Walk(NamedTuple):
    """For each step: the encoded state, its number within the episode, the action, the reward, and whether it ended."""

    keys: np.ndarray
    steps: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray


def walk(task: Task, policy: Policy, n_steps: int, tries: int = 1) -> Walk:
    """Play episodes, each for as long as it matters to the value. A fault in the model ends the walk early.

    A step that ends its episode is taken again, up to this many `tries` in all, to see more of the later states.
    """
    objective = task.objective
    limit = objective.horizon or _LONGEST_EPISODE
    if objective.discount < 1:
        limit = min(limit, steps_until(0.01, objective.discount))
    n_steps = max(n_steps // (_INTERPRETED_SHARE if task.is_python else 1), min(limit, 100_000))
    sim = task.simulator()
    actor = policy.actor(sim)
    episode = Episode(objective.discount, objective.horizon, limit)
    keys = np.zeros((n_steps, task.codec.width), np.int64)
    steps = np.full(n_steps, -1)
    taken = Walk(keys, steps, np.zeros_like(steps), np.zeros(n_steps), np.zeros(n_steps, np.bool_))
    pace = Pace(4096)
    done = 0
    with suppress(ModelError):
        while done < n_steps:
            with pace.slice() as size:
                sim.run(_play, actor, episode, taken, done, min(done + size, n_steps), tries)
            done += size
    return Walk(*(column[: np.count_nonzero(taken.steps >= 0)] for column in taken))


@kernel
def _play(
    sim: Simulator, actor: Actor, episode: Episode, taken: Walk, first: int, stop: int, tries: int
) -> None:
    for i in range(first, stop):
        if not episode.under_way:
            episode.start(sim)
        copy_words(taken.keys[i], sim.state)
        taken.steps[i] = episode.step
        for _ in range(tries):
            episode.begin_at(taken.steps[i])
            sim.set_state(taken.keys[i])
            taken.actions[i] = actor.act(episode.step)
            taken.rewards[i] = episode.take(sim, taken.actions[i])
            taken.terminated[i] = episode.terminated
            if not episode.terminated:
                break
