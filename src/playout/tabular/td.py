"""Temporal-difference prediction: TD(0) and n-step TD (Sutton & Barto, sections 6.1 and 7.1).

Under the average reward it is differential (section 10.3): each reward counts less `table.average_reward`, which is
otherwise 0. A truncated episode's returns are completed with the estimate of its last state.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.policies.policy import Policy
from playout.problems.task import Task
from playout.runtime.hints import short_loops
from playout.runtime.jit import inlined, kernel
from playout.runtime.simulator import Actor
from playout.tabular.environment_loop import EnvironmentLoop
from playout.tabular.learner import TabularLearner
from playout.tabular.method import TabularMethod
from playout.tabular.n_step import NStepBuffer
from playout.tabular.prediction import STARTS, Predictor
from playout.tabular.q_table import ENTRY, QTable
from playout.tabular.rates import Rate
from playout.training.clock import ENDLESS, Clock
from playout.training.schedules import Linear, ramp
from playout.util.options import whole

_RESCALING = 4.0
"""A reward takes about H updates to reach the states H steps before it. So where returns span H steps, the default
step size is at least `cH / (cH + N)`, which makes the initial error fall as `N ** -c`. This is the c of that rescaled
linear step size (Wainwright 2019).
"""

_UPDATES_PER_SPAN = 128.0
"""Step sizes that large also bias the values, by about H / N in all. So by default n is H over this number."""

_LARGEST_N = 1024
_UNSETTLED = 0.05  # A change over the run's second half, as a fraction of the values' scale.


@dataclass(frozen=True, kw_only=True)
class TD(TabularMethod):
    """n-step TD, which predicts a policy's values from n rewards and the estimate after them.

    It is for `predict`. See Sutton & Barto, sections 6.1 and 7.1.

    Parameters
    ----------
    step_size : float, Linear or PerVisit, optional
        How far an estimate moves towards each target (the book's alpha), above 0 and at most 1. By default it is tuned
        as the run goes on. Giving one also turns off the other tuning of the update, which is then the book's.
    initial : float, optional
        The value from which every estimate starts. By default it is 0, and an action never tried stays unknown.
    n : int, optional
        The number of rewards in a return. By default it is 1; with no `step_size`, it is more where returns span
        hundreds of steps.

    Raises
    ------
    PlayoutError
        If an option is out of range.

    Examples
    --------
    >>> import playout as po
    >>> prediction = po.predict("random-walk-19", "random", po.TD(n=4), episodes=20_000, seed=0)
    >>> abs(prediction.value) < 0.1  # The true value is 0.
    True
    """

    name = "td"

    n: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n is not None:
            self._check("n", whole)

    def learner(self, task: Task, clock: Clock, seed: int) -> TabularLearner:
        """Refuse, since TD learns no policy."""
        raise PlayoutError(
            "td predicts a given policy's values: use po.predict. To learn a policy, use po.QLearning() or po.Sarsa()."
        )

    def predictor(self, task: Task, clock: Clock, seed: int, policy: Policy, start: Any) -> Predictor:
        """A learner of a bound policy's values, from the problem's start or from the encoded state `start`."""
        return TDPredictor(self, task, clock, seed, policy, start)


@kernel
def n_step_td(
    loop: EnvironmentLoop,
    table: QTable,
    buffer: NStepBuffer,
    policy: Actor,
    rescaling: float,
    chooses_n: bool,
) -> None:
    """Follow the policy, and update the step whose n rewards are now known. At n = 1 this is TD(0)."""
    short_loops()
    while loop.running():
        state = table.observe(loop)
        if loop.length == 0:
            table.states[state].starts += 1
            if chooses_n:
                buffer.n = min(max(int(table.span(loop) / _UPDATES_PER_SPAN), 1), len(buffer.steps))
        action = loop.follow(policy)
        reward, is_over = table.take(loop, action)

        if table.average:  # Unlike the mean reward, the mean TD error is not misled by time limits.
            error = reward - table.average_reward + table.value(loop.state) - table.states[state].value
            table.average_reward += error / loop.clock.steps
        buffer.push(state, action, reward - table.average_reward, table.discount, 0.0)
        while buffer.is_due(is_over):
            update(table, buffer, table.value(loop.state), rescaling / buffer.n * table.span(loop))


@inlined
def update(table: QTable, buffer: NStepBuffer, next_value: float, rescaled_span: float) -> None:
    """Move the oldest step's v, and its q, towards the n-step return (equations 7.1 and 7.2).

    `rescaled_span` is the cH of `_RESCALING`, or 0 for the scheduled step size alone.
    """
    state, action, rewards, discount, _ = buffer.pop()
    n_step_return = rewards + discount * next_value
    v = table.states[state]
    q = table.q[state, action]
    least_step_size = table.step_size_level * rescaled_span / (rescaled_span + v.visits + 1)
    change = max(table.visit(v), least_step_size) * (n_step_return - v.value)
    table.record(state, action, buffer.size, n_step_return, v.value, v.value + change)
    v.value += change
    q.value += max(table.visit(q), least_step_size) * (n_step_return - q.value)


class TDPredictor(Predictor):
    state_fields = ENTRY + STARTS
    entry_fields = ENTRY

    halfway: float | None = None
    """The value when half of the budget was spent, which is the only sign of its error."""

    def default_step_size(self) -> Rate:
        """Sample averages would keep the early targets, which came from the initial values, for too long."""
        return Rate(ramp(Linear(1, 0)), power=0.5, floor=1.0)

    @property
    def chooses_n(self) -> bool:
        return self.method.n is None and self.is_tuned and not self.average

    def prepare(self) -> None:
        self.buffer = self.n_step_buffer(_LARGEST_N if self.chooses_n else self.method.n or 1)

    def run_kernel(self) -> None:
        if not self.is_tuned or self.halfway is not None:
            self._run_until(ENDLESS)
            return
        clock = self.clock
        half_steps = (clock.max_steps + 1) // 2
        half_episodes = (round(1 / clock.per_episode) + 1) // 2 if clock.per_episode else ENDLESS
        self.loop.stop = min(self.loop.stop, half_steps)
        self._run_until(half_episodes)
        if clock.steps == half_steps or clock.episodes == half_episodes:
            self.halfway = self.value()

    def _run_until(self, last_episode: int) -> None:
        rescaling = _RESCALING if self.is_tuned and not self.average else 0.0
        self.call(
            n_step_td, self.buffer, self.target_actor, rescaling, self.chooses_n, last_episode=last_episode
        )

    def findings(self) -> dict[str, str]:
        findings = {}
        if self.halfway is not None:
            findings["value halfway"] = f"{self.task.objective.convert(self.halfway):.6g}"
        if self.chooses_n and self.buffer.n > 1:
            findings["rewards in a return"] = str(self.buffer.n)
        return findings

    def cautions(self, states: np.ndarray) -> list[str]:
        if self.halfway is None:
            return []
        value = self.value()
        spread = np.ptp(states["value"][states["visits"] > 0])
        if abs(value - self.halfway) > _UNSETTLED * max(abs(value), spread):
            return [
                "The value was still moving, so do not trust it. Use more steps, a larger n, or po.MonteCarlo()."
            ]
        return []
