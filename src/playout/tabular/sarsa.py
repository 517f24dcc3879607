"""Sarsa (Sutton & Barto, section 6.4), with its expected (6.6) and n-step (7.2) forms.

Under the average reward it is differential (section 10.3): each reward counts less `table.average_reward`, which is
otherwise 0. Tolls are 0 too, unless the `TieBreaker` is charging for a cycle.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from playout.problems.task import Task
from playout.runtime.hints import short_loops
from playout.runtime.jit import inlined, kernel
from playout.tabular.environment_loop import TERMINAL, EnvironmentLoop
from playout.tabular.learner import TabularLearner
from playout.tabular.method import ControlMethod
from playout.tabular.n_step import NStepBuffer
from playout.tabular.q_table import QTable
from playout.tabular.rates import Rate
from playout.training.clock import Clock
from playout.training.schedules import Linear, ramp
from playout.util.options import whole


@dataclass(frozen=True, kw_only=True)
class Sarsa(ControlMethod):
    """Sarsa, which learns the q of the epsilon-greedy policy that it follows (Sutton & Barto, sections 6.4, 6.6, 7.2).

    Parameters
    ----------
    step_size : float, Linear or PerVisit, optional
        How far an estimate moves towards each target (the book's alpha), above 0 and at most 1. By default it is tuned
        as the run goes on. Giving one also turns off the other tuning of the update, which is then the book's.
    initial : float, optional
        The value from which every estimate starts. By default it is 0, and an action never tried stays unknown.
    epsilon : float, Linear or PerVisit, optional
        The probability of a random allowed action. By default it falls over the run, and some episodes head for
        the actions that were tried longest ago.
    discount : float, optional
        A discount to learn with, in place of the problem's objective. Scores ignore it.
    n : int, default 1
        The number of rewards in a return.
    expected : bool, default False
        End each return with the mean over the policy's next actions, not with the one that it takes.

    Raises
    ------
    PlayoutError
        If an option is out of range, or two options contradict each other.

    Examples
    --------
    While it explores, Sarsa keeps away from the cliff, so its path is longer than the shortest, of 13 steps.

    >>> import playout as po
    >>> method = po.Sarsa(step_size=0.1, epsilon=0.1, expected=True)
    >>> po.learn("cliff-walking", method, steps=200_000, seed=0).score.mean
    -15.0
    """

    name = "sarsa"

    n: int = 1
    expected: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("n", whole)
        self._check_flag("expected")

    def learner(self, task: Task, clock: Clock, seed: int) -> TabularLearner:
        """A learner that has seen nothing."""
        return SarsaLearner(self, task, clock, seed)


@kernel
def sarsa(loop: EnvironmentLoop, table: QTable, buffer: NStepBuffer, expected: bool) -> None:
    """Act, choose the next action, and update the step whose n rewards are now known.

    In a directed episode the next action is drawn and not taken, so each return there has one reward.
    """
    short_loops()
    while loop.running():
        state = table.observe(loop)
        is_directed = table.directed.in_episode
        action = table.explore(state) if loop.length == 0 or is_directed else loop.next_action
        reward, is_over = table.take(loop, action)

        next_q = 0.0
        if loop.state != TERMINAL:
            next_state = np.uint64(loop.state)
            loop.next_action = table.epsilon_greedy(next_state)
            next_q = table.expected_q(next_state) if expected else table.q[next_state, loop.next_action].value

        toll = table.ties.toll(reward, loop.state, next_q)
        buffer.push(state, action, reward - table.average_reward, table.discount, toll)
        while buffer.is_due(is_over or is_directed):
            update(table, buffer, loop.state, loop.next_action, next_q)


@inlined
def update(table: QTable, buffer: NStepBuffer, next_state: int, next_action: int, next_q: float) -> None:
    """Move the oldest step's q towards its rewards plus the discounted q after them (equations 6.7 and 7.5)."""
    state, action, rewards, discount, tolls = buffer.pop()
    q = table.q[state, action]
    target = rewards - tolls + discount * next_q
    error = target - q.value
    step_size = table.step_size_for(q, error)
    table.record(state, action, buffer.size, target, q.value, q.value + step_size * error)
    q.value += step_size * error
    table.after_update(state, action, step_size, error, tolls + table.tolls_of(next_state, next_action))


class SarsaLearner(TabularLearner):
    def default_epsilon(self) -> Rate:
        """It falls sooner in the states that are often met, whose exploration would distort the others' values.

        It reaches 0 well before the end, which leaves the values time to become those of the greedy policy.
        """
        return Rate(ramp(Linear(1, 0, 0.7)), power=0.25, delay=25.0 * len(self.task.actions))

    def run_kernel(self) -> None:
        self.call(sarsa, self.buffer, self.method.expected)
