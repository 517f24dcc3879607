"""A policy that the user wrote as a function."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from playout.compiler.function import StateFunction
from playout.compiler.policy import PolicyFunction
from playout.policies.policy import Policy
from playout.problems.identity.description import function_digest
from playout.problems.task import Task
from playout.runtime.simulator import Actor, Simulator


class FunctionPolicy(Policy):
    """`function(state)`, perhaps with `rng` and `step`. Its probabilities come from enumerating its draws."""

    is_simple = True

    def __init__(self, function: Callable[..., Any], task: Task) -> None:
        self.task = task
        self.actions = task.actions
        self.function = StateFunction(function, task.codec)
        self.rule = PolicyFunction(self.function, task.actions, task.bystander(), task.examples())
        self.uses_step = self.function.takes_step
        self.is_python = self.rule.is_python
        self._local = threading.local()

    @property
    def fingerprint(self) -> str:
        return function_digest(self.function.function)

    def weights(self, state: Any, step: int) -> np.ndarray:
        if not hasattr(self._local, "actor"):
            self._local.actor = self.actor(self.task.bystander(), with_probabilities=True)
        actor = self._local.actor
        actor.sim.state[:] = self.task.codec.encode(state)
        actor.fill_probabilities(step)
        return actor.probabilities.copy()

    def exchange(self, function: Callable[..., Any]) -> bool:
        """Become `function`, if it differs only in its values. That is far quicker than making a new policy."""
        is_done = self.rule.exchange(self.function.replaced(function))
        self.function = self.rule.function
        return is_done

    def bind(self, task: Task) -> Policy:
        return self if task is self.task else FunctionPolicy(self.function.function, task)

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        return self.rule.actor(sim, with_probabilities)

    def portable(self) -> Any:
        return self.function.function

    @property
    def name(self) -> str:
        return self.function.name

    def __repr__(self) -> str:
        return self.function.name
