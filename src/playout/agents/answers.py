"""An agent's tables and policies, in the problem's own states and actions."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import DivergedError
from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.values import QValues, Values
from playout.runtime.random import Random
from playout.tabular.answers import Rows

if TYPE_CHECKING:
    from playout.agents.agent import Agent
    from playout.agents.interpreted import InterpretedAgent
    from playout.problems.task import Task
    from playout.runtime.index import StateIndex

_CALLS = 100_000
_MOST_CALLS_IN_A_STATE = 1000
"""How often `act` is asked, in all and in one state, to find the policy that it follows."""


class AgentAnswers(Rows):
    """The rows of the index's states. The row that stands for every end is left out."""

    def __init__(self, task: Task, index: StateIndex, run: InterpretedAgent, frozen: bool = False) -> None:
        super().__init__(task, index, frozen)
        self.run = run
        calls = run.calls
        self.rows = slice(calls.first_row, calls.first_row + index.size)
        self.is_met = calls.is_open[self.rows]
        self.is_allowed = self.is_met[:, None] & (
            calls.is_allowed[self.rows] if calls.has_mask else calls.is_allowed
        )

    def agent(self) -> Agent:
        agent = object.__new__(type(self.run.agent))
        vars(agent).update(self.run.attributes | {name: self._table(name) for name in self.run.tables})
        return agent

    def _table(self, name: str) -> Values:
        """A state that was never met has the table's initial value."""
        numbers = self.run.tables[name][self.rows]
        initial = numbers.dtype.type(self.run.declared[name].initial).item()
        layers = self._layers(lambda: numbers.copy(), initial)
        if numbers.ndim == 1:
            return Values(self._sorted[0], layers, name, initial)
        return QValues(self._sorted[0], self.task.actions, layers, name, initial)

    def _q(self) -> np.ndarray:
        """The table named q, with `-inf` for whatever is not known to be allowed."""
        return np.where(self.is_allowed, self.run.tables["q"][self.rows], -np.inf)

    def q(self) -> QValues:
        layers = self._layers(lambda: np.where(self.is_met[:, None], self._q(), np.nan), np.nan)
        return QValues(self._sorted[0], self.task.actions, layers, missing=np.nan).signed(
            self.task.objective.sign
        )

    def greedy(self) -> TablePolicy:
        """The first of the best allowed actions."""
        q = self._q()
        if np.isnan(q).any():
            raise DivergedError(
                f"{self.run.agent.name}'s table q holds NaN, so no policy is greedy in it. Its values may have grown "
                "without bound, or the -inf of a forbidden action may have got into a sum or a product. "
                "run.agent has the tables."
            )
        is_best = self.is_allowed & (q == q.max(axis=1, keepdims=True))
        return self._policy(np.where(self.is_met, is_best.argmax(axis=1), UNKNOWN))

    @cached_property
    def sampled_behavior(self) -> TablePolicy:
        """How often `act` takes each action, when it is asked again and again in each state at an episode's start.

        A policy under a horizon holds one action for each step and state, so there it is the commonest.
        """
        counts = self._count_actions()
        if self.horizon:
            return self._policy(np.where(counts.any(axis=1), counts.argmax(axis=1), UNKNOWN))
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        probabilities = self._layers(lambda: shares, 0.0)[0]
        return TablePolicy(
            self._sorted[0],
            self.task.actions,
            action_probabilities=probabilities,
            guesses=True,
            task=self.task,
        )

    def _count_actions(self) -> np.ndarray:
        """It asks a copy, whose numbers are put back before each call. A forbidden answer counts for nothing."""
        run = self.run
        agent = copy.deepcopy(run.agent)
        rng = Random(0)
        rng.position = run.calls.rng.position

        def ask(name: str, *arguments: Any) -> Any:
            rng_name = run.rng_names[name]
            return getattr(agent, name)(*arguments, **({rng_name: rng} if rng_name else {}))

        if "begin" in run.rng_names:
            ask("begin")
        attributes = dict(vars(agent))
        met = np.flatnonzero(self.is_met)
        repeats = min(max(_CALLS // max(len(met), 1), 1), _MOST_CALLS_IN_A_STATE)
        counts = np.zeros(self.is_allowed.shape, np.int64)
        for state in met.tolist():
            allowed = np.flatnonzero(self.is_allowed[state])
            for _ in range(repeats):
                vars(agent).update(attributes)
                position = rng.position
                counts[state, int(ask("act", state + self.rows.start, allowed.copy()))] += 1
                if rng.position == position:  # It drew nothing.
                    break
        return counts * self.is_allowed
