"""The tabular methods' updates, applied to episodes that are given and not played.

Each kernel makes one pass. Returns are completed from `estimates`, which is `table` itself except in batch updating.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from playout.runtime.jit import inlined, kernel
from playout.tabular import monte_carlo, q_learning, sarsa, td
from playout.tabular.environment_loop import TERMINAL
from playout.tabular.importance_sampling import Averaging
from playout.tabular.n_step import NStepBuffer
from playout.tabular.q_table import QTable
from playout.tabular.trajectory import Trajectory
from playout.training.schedules import ramp_at

STEP = np.dtype(
    [
        *[(name, "i8") for name in ("episode", "step", "state", "action", "next_state", "next_action")],
        *[(name, "f8") for name in ("reward", "target_probability", "behavior_probability")],
        ("is_last", "?"),
    ],
    align=True,
)
"""One given step. Its `next_state` is `TERMINAL` if it terminates the episode."""


class Pass(NamedTuple):
    """A pass over `steps`, which comes after `episodes_before` of a run's `n_episodes`."""

    steps: np.ndarray
    episodes_before: int
    n_episodes: int


@inlined
def take(table: QTable, given: Pass, step: Any) -> tuple[np.uint64, int]:
    """Count a step as taken, and return its state and action. Schedules are read when an episode begins."""
    if step.step == 0:
        number = given.episodes_before + step.episode
        table.step_size_level = ramp_at(table.step_size.ramp, number / given.n_episodes)
        table.epsilon_level = ramp_at(table.epsilon.ramp, number / given.n_episodes)
        table.updates.episode_number = number
    table.updates.episode.step = step.step + 1
    return np.uint64(step.state), step.action


@kernel
def monte_carlo_pass(
    table: QTable, estimates: QTable, given: Pass, trajectory: Trajectory, averaging: Averaging, behavior: Any
) -> None:
    """`behavior` is None unless returns are weighted by importance sampling."""
    for i in range(len(given.steps)):
        step = given.steps[i]
        state, action = take(table, given, step)
        kept = trajectory.add(table, state, action, step.target_probability, step.behavior_probability)
        kept.reward = step.reward
        if step.is_last:
            last_value = estimates.value(step.next_state)
            monte_carlo.update_prediction(table, trajectory, averaging, last_value, behavior)
            trajectory.clear()


@kernel
def td_pass(table: QTable, estimates: QTable, given: Pass, buffer: NStepBuffer) -> None:
    for i in range(len(given.steps)):
        step = given.steps[i]
        state, action = take(table, given, step)
        buffer.push(state, action, step.reward, table.discount, 0.0)
        while buffer.is_due(step.is_last):
            td.update(table, buffer, estimates.value(step.next_state), 0.0)


@kernel
def sarsa_pass(table: QTable, estimates: QTable, given: Pass, buffer: NStepBuffer, expected: bool) -> None:
    for i in range(len(given.steps)):
        step = given.steps[i]
        state, action = take(table, given, step)
        next_q = 0.0
        if step.next_state != TERMINAL:
            next_state = np.uint64(step.next_state)
            next_q = (
                estimates.expected_q(next_state)
                if expected
                else estimates.q[next_state, step.next_action].value
            )
        buffer.push(state, action, step.reward, table.discount, 0.0)
        while buffer.is_due(step.is_last):
            sarsa.update(table, buffer, step.next_state, step.next_action, next_q)


@kernel
def q_learning_pass(table: QTable, estimates: QTable, given: Pass, buffer: NStepBuffer) -> None:
    for i in range(len(given.steps)):
        step = given.steps[i]
        is_greedy = estimates.q[step.state, step.action].value >= estimates.value(step.state)
        q_learning.update_due_steps(table, estimates, buffer, step.state, not is_greedy)
        state, action = take(table, given, step)
        buffer.push(state, action, step.reward, table.discount, 0.0)
        q_learning.update_due_steps(table, estimates, buffer, step.next_state, step.is_last)
