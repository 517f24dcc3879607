"""Q-learning (Sutton & Barto, section 6.5), with its double (6.7) and n-step (7.5) forms.

Under the average reward it is differential (section 10.3): each reward counts less `table.average_reward`, which is
otherwise 0. Tolls are 0 too, unless the `TieBreaker` is charging for a cycle.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from playout.problems.task import Task
from playout.runtime.hints import kept_apart, short_loops
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.simulator import Actor
from playout.tabular.environment_loop import TERMINAL, EnvironmentLoop
from playout.tabular.learner import TabularLearner
from playout.tabular.method import ControlMethod
from playout.tabular.n_step import NStepBuffer
from playout.tabular.q_table import QTable, argmax
from playout.tabular.rates import Rate
from playout.training.clock import Clock
from playout.training.schedules import Linear, ramp
from playout.util.options import whole

if TYPE_CHECKING:
    from playout.typing import PolicyLike


@dataclass(frozen=True, kw_only=True)
class QLearning(ControlMethod):
    """Q-learning, which learns the optimal q whatever the exploration (Sutton & Barto, sections 6.5, 6.7 and 7.5).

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
        The most rewards in a return. It stops short at an action that is not greedy (tree backup).
    double : bool, default False
        Keep two estimates, so that noise does not inflate the maximum.
    behavior : policy, optional
        A policy to act by, in place of the epsilon-greedy one. It cannot go with `epsilon`.

    Raises
    ------
    PlayoutError
        If an option is out of range, or two options contradict each other.

    Examples
    --------
    >>> import playout as po
    >>> run = po.learn("cliff-walking", po.QLearning(), steps=200_000, seed=0)
    >>> run.score.mean
    -13.0
    """

    name = "q-learning"

    n: int = 1
    double: bool = False
    behavior: PolicyLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("n", whole)
        self._check_flag("double")

    def learner(self, task: Task, clock: Clock, seed: int) -> TabularLearner:
        """A learner that has seen nothing."""
        return QLearner(self, task, clock, seed)


@kernel
def q_learning(loop: EnvironmentLoop, table: QTable, behavior: Actor | None) -> None:
    """Act, and update q after each step."""
    short_loops()
    while loop.running():
        state = table.observe(loop)
        action = np.uint64(table.explore(state) if behavior is None else loop.follow(behavior))
        reward, _ = table.take(loop, action)  # type: ignore[arg-type]
        max_q = table.value(loop.state)
        toll = table.ties.toll(reward, loop.state, max_q)
        target = reward - table.average_reward - toll + table.discount * max_q
        update(table, state, action, target, loop.state, toll, 0)


@inlined
def update(
    table: QTable,
    state: np.uint64,
    action: np.uint64,
    target: float,
    next_state: int,
    toll: float,
    delay: int,
) -> None:
    """Move q towards its target: the reward plus the discounted greatest q of the next state (equation 6.8)."""
    q = table.q[state, action]
    error = target - q.value
    step_size = table.step_size_for(q, error)
    table.record(state, action, delay, target, q.value, q.value + step_size * error)
    q.value += step_size * error
    table.after_update(state, action, step_size, error, toll + table.greedy_tolls(next_state))


@compiler(_nrt=False)
def double_update(
    table: QTable,
    state: np.uint64,
    action: np.uint64,
    reward: float,
    discount: float,
    next_state: int,
    toll: float,
    delay: int,
) -> None:
    """Update Q1 or Q2: that one picks the greedy action, and the other values it (equation 6.10)."""
    kept_apart()
    double_q = table.double_q
    side = table.rng.below(2)
    next_q = 0.0
    if next_state != TERMINAL:
        greedy = argmax(double_q[next_state, side], table.rng)[0]
        next_q = double_q[next_state, 1 - side, greedy].value
    q = double_q[state, side, action]
    target = reward - toll + discount * next_q
    error = target - q.value
    step_size = table.step_size_for(q, error)
    table.record(state, action, delay, target, q.value, q.value + step_size * error)
    q.value += step_size * error

    mean = table.q[state, action]  # The policy follows the mean of the two.
    mean.value = (double_q[state, 0, action].value + double_q[state, 1, action].value) / 2
    mean.visits += 1
    table.after_update(state, action, step_size / 2, error, toll + table.greedy_tolls(next_state))


@kernel
def tree_backup(loop: EnvironmentLoop, table: QTable, buffer: NStepBuffer, behavior: Actor | None) -> None:
    """n-step Q-learning, single or double.

    A return stops short at the first action that is not greedy, and is completed there with the greedy value. So it
    needs no importance ratios.
    """
    short_loops()
    while loop.running():
        state = table.observe(loop)
        action = table.explore(state) if behavior is None else loop.follow(behavior)
        is_greedy = table.q[state, action].value >= table.states[state].value
        update_due_steps(table, table, buffer, loop.state, not is_greedy)
        reward, is_over = table.take(loop, action)
        toll = table.ties.toll(reward, loop.state, table.value(loop.state))
        buffer.push(state, action, reward - table.average_reward, table.discount, toll)
        update_due_steps(table, table, buffer, loop.state, is_over)


@inlined
def update_due_steps(
    table: QTable, estimates: QTable, buffer: NStepBuffer, next_state: int, flush: bool
) -> None:
    """Update the steps whose returns are due, completing those with the `estimates` of `next_state`."""
    while buffer.is_due(flush):
        state, action, rewards, discount, tolls = buffer.pop()
        if table.double:
            double_update(table, state, action, rewards, discount, next_state, tolls, buffer.size)
        else:
            target = rewards - tolls + discount * estimates.value(next_state)
            update(table, state, action, target, next_state, tolls, buffer.size)


class QLearner(TabularLearner):
    is_off_policy = True

    def default_epsilon(self) -> Rate:
        """It need not fall to 0, since exploring does not change the values that are learned."""
        return Rate(ramp(Linear(1, 0.1, 0.25)))

    def run_kernel(self) -> None:
        if self.method.n > 1 or self.method.double:
            self.call(tree_backup, self.buffer, self.behavior_actor)
        else:
            self.call(q_learning, self.behavior_actor)
