"""A tabular method's run over given episodes: pass by pass, or by batch updating (Sutton & Barto, section 6.3)."""

from __future__ import annotations

import math
from itertools import count
from typing import Any

import numpy as np

from playout.errors import NotConvergedError, PlayoutError
from playout.parallel import run
from playout.problems.episode import Episode
from playout.problems.log import Log
from playout.tabular import given_episodes, limits
from playout.tabular.directed_exploration import DirectedExploration
from playout.tabular.environment_loop import TERMINAL
from playout.tabular.given_episodes import STEP, Pass
from playout.tabular.importance_sampling import MOMENTS_ENTRY, Averaging
from playout.tabular.monte_carlo import MonteCarlo
from playout.tabular.n_step import NStepBuffer
from playout.tabular.q_learning import QLearning
from playout.tabular.q_table import ADAPTIVE_ENTRY, ENTRY, QTable
from playout.tabular.rates import SAMPLE_AVERAGE, ZERO, as_rate
from playout.tabular.sarsa import Sarsa
from playout.tabular.ties import TieBreaker
from playout.tabular.trajectory import Trajectory
from playout.training.clock import ENDLESS
from playout.training.schedules import PerVisit
from playout.util.arrays import lengthen
from playout.util.memory import fits

_TOLERANCE = 1e-13  # The change in a pass at which batch updating ends, as a fraction of the largest value.
_ROUNDING = 1e-10  # A change that has stopped falling is put down to rounding if it is below this.


class GivenLearner:
    """The estimates that `method` makes of a log. With `target`, each row's probability under another policy."""

    def __init__(
        self, method: Any, log: Log, target: np.ndarray | None, discount: float, is_batch: bool, seed: int
    ) -> None:
        self.method = method
        self.log = log
        self.discount = discount
        self.is_batch = is_batch
        self.is_weighted = target is not None
        self.is_control = isinstance(method, QLearning | Sarsa)
        self.seed = seed
        self._refuse_unsuited()
        self.steps = _steps(log, target, needs_next_action=isinstance(method, Sarsa) and not method.expected)
        self.table = self._make_table()
        self.estimates = self._make_table() if is_batch else self.table
        self.kernel, self.arguments = self._choose_kernel()

    def _refuse_unsuited(self) -> None:
        method = self.method
        if self.is_weighted and not isinstance(method, MonteCarlo):
            raise PlayoutError(
                f"Importance sampling is for po.MonteCarlo(), so {method.name} takes no target policy."
            )
        if isinstance(method, Sarsa) and method.expected and not isinstance(method.epsilon, int | float):
            raise PlayoutError(
                "Expected Sarsa averages over an epsilon-greedy policy: give it a number as epsilon."
            )
        if self.is_batch and getattr(method, "double", False):
            raise PlayoutError(
                "Double Q-learning picks a table at random, so it has no batch form. Give passes."
            )
        n_states, n_actions = len(self.log.states), len(self.log.actions)
        if not fits(3 * n_states * n_actions * np.dtype(MOMENTS_ENTRY).itemsize):
            raise PlayoutError(
                f"A table of {n_states:,} states and {n_actions:,} actions does not fit in memory. Put them in bins."
            )

    def _make_table(self) -> QTable:
        """Every action is allowed in every state. A batch's step size is 1/N, which averages a pass's targets."""
        method = self.method
        n_actions = len(self.log.actions)
        is_monte_carlo = isinstance(method, MonteCarlo)
        initial = (-1.0 if self.log.minimize else 1.0) * (method.initial or 0.0)
        table = QTable(
            MOMENTS_ENTRY if is_monte_carlo else ENTRY,
            MOMENTS_ENTRY if is_monte_carlo else ADAPTIVE_ENTRY,
            n_actions,
            initial=initial,
            discount=self.discount,
            average=False,
            step_size=SAMPLE_AVERAGE if self.is_batch else as_rate(method.step_size, SAMPLE_AVERAGE),
            is_adaptive=False,
            epsilon=as_rate(getattr(method, "epsilon", None), ZERO),
            ties=TieBreaker(n_actions, enabled=False, bootstraps=False),
            directed=DirectedExploration(n_actions, enabled=False, patience=ENDLESS),
            double=getattr(method, "double", False),
            checks_masks=False,
            seed=self.seed,
        )
        table.grow(len(self.log.states))
        table.states["n_allowed"] = n_actions
        table.states["runner_up"] = initial
        for entries in table.states, table.q, table.double_q:
            entries["value"] = initial
        return table

    def _choose_kernel(self) -> tuple[Any, tuple[Any, ...]]:
        method = self.method
        if isinstance(method, MonteCarlo):
            trajectory = Trajectory(
                first_visits=method.visits == "first", exploring_starts=False, truncates_cycles=False
            )
            lengthen(trajectory, max(self.log.longest, len(trajectory.steps)), "steps")
            self.averaging = Averaging(
                weighted=method.sampling == "weighted", improve_every=1, shares_errors=False
            )
            return given_episodes.monte_carlo_pass, (trajectory, self.averaging, self.is_weighted or None)
        buffer = NStepBuffer(min(method.n or 1, self.log.longest))
        if isinstance(method, Sarsa):
            return given_episodes.sarsa_pass, (buffer, method.expected)
        return given_episodes.q_learning_pass if self.is_control else given_episodes.td_pass, (buffer,)

    @property
    def entries(self) -> np.ndarray:
        """The estimates that the method is after: q in control, and v in prediction."""
        return self.table.q if self.is_control else self.table.states

    @property
    def averages_returns(self) -> bool:
        """Whether each estimate is a plain mean of returns from different episodes."""
        is_mean = self.is_batch or self.method.step_size in (None, PerVisit(1))
        return isinstance(self.method, MonteCarlo) and self.method.visits == "first" and is_mean

    def learn(self, passes: int, keep_updates: int) -> None:
        """Go over the episodes so many times, updating at each step."""
        self.table.keep_updates(min(keep_updates, passes * len(self.steps)), Episode(self.discount, None))
        for number in range(passes):
            self._pass(number, passes)

    def converge(self, keep_updates: int) -> int:
        """Set each estimate to the mean of its targets, until that changes nothing. Return the number of passes.

        That is where batch updating ends, with any step size that is small enough. The updates that are kept are
        those of one more pass, so they show the final targets.
        """
        self.table.keep_updates(0, Episode(self.discount, None))
        earlier_change = math.inf
        for passes in count(1):
            change = self._batch_pass()
            scale = np.abs(self.table.q["value"]).max()
            if change <= _TOLERANCE * scale:
                break
            # A change takes at most a pass for each estimate to reach an end, and must then be smaller.
            if passes % (np.count_nonzero(self.entries["visits"]) + 10) == 0:
                if change > (1 - 1e-9) * earlier_change:
                    if change <= _ROUNDING * scale:
                        break
                    raise NotConvergedError(
                        f"Batch updating does not settle: pass {passes:,} still changed a value by {change:.3g}. "
                        "The episodes may hold a cycle that pays without end. Use a discount below 1, or give passes."
                    )
                earlier_change = change

        self.table.keep_updates(min(keep_updates, len(self.steps)), Episode(self.discount, None))
        self._batch_pass()
        rows = self.table.updates.rows[: self.table.updates.count]
        place = (rows["state"], rows["action"]) if self.is_control else rows["state"]
        rows["before"] = rows["after"] = self.entries["value"][place]
        return passes

    def _batch_pass(self) -> float:
        """Average the targets that the estimates give as they stand, and return the largest change."""
        table, estimates = self.table, self.estimates
        estimates.states[:] = table.states
        estimates.q[:] = table.q
        estimates.epsilon_level = getattr(self.method, "expected", False) and self.method.epsilon
        table.states["visits"] = 0
        table.q["visits"] = 0
        if isinstance(self.method, MonteCarlo):
            self.averaging.from_start["visits"] = 0
        self._pass(0, 1)
        pairs = (table.states, estimates.states), (table.q, estimates.q)
        return float(max(np.abs(new["value"] - old["value"]).max() for new, old in pairs))

    def _pass(self, number: int, passes: int) -> None:
        given = Pass(self.steps, number * self.log.n_episodes, passes * self.log.n_episodes)
        run(self.kernel, self.table, self.estimates, given, *self.arguments, here=True)
        limits.refuse_overflow(self.table)


def _steps(log: Log, target: np.ndarray | None, needs_next_action: bool) -> np.ndarray:
    """The log's rows as `STEP`s.

    An episode terminates unless `done` says otherwise. If one that was truncated does not tell what came next, its
    last row serves only to complete the returns before it.
    """
    assert log.state is not None and log.action is not None
    steps = np.zeros(len(log.reward), STEP)
    steps["episode"] = np.repeat(np.arange(log.n_episodes), log.lengths)
    steps["step"] = np.arange(len(steps)) - log.first[steps["episode"]]
    steps["state"] = log.state
    steps["action"] = log.action
    steps["reward"] = log.reward
    steps["next_state"][:-1] = log.state[1:]
    steps["next_action"][:-1] = log.action[1:]
    steps["target_probability"] = 1.0 if target is None else target
    steps["behavior_probability"] = 1.0 if target is None else log.probability

    last = log.first[1:] - 1
    steps["next_state"][last] = TERMINAL
    truncated = last[:0] if log.done is None else last[~log.done[last]]
    if log.next_state is not None and not needs_next_action:
        is_known = log.next_state[truncated] >= 0
        steps["next_state"][truncated[is_known]] = log.next_state[truncated[is_known]]
        truncated = truncated[~is_known]
    steps = np.delete(steps, truncated)
    if not len(steps):
        raise PlayoutError("Every episode is truncated at its first step, so there is nothing to learn from.")
    steps["is_last"] = np.diff(steps["episode"], append=-1) != 0
    return steps
