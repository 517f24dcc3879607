"""The policy that takes each allowed action equally often."""

from typing import Any

import numpy as np

from playout.policies.policy import Policy
from playout.problems.task import Task
from playout.runtime.jit import compiler
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Actor, Simulator


class RandomPolicy(Policy):
    name = fingerprint = "random"
    is_simple = True

    def __init__(self, task: Task) -> None:
        self.task = task
        self.actions = task.actions
        self.uses_step = task.uses_step

    def weights(self, state: Any, step: int) -> np.ndarray:
        allowed = self.task.mask(state, step)
        return allowed / allowed.sum()

    def bind(self, task: Task) -> Policy:
        return RandomPolicy(task)

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        return Actor(sim, FunctionPointer(_act, None), FunctionPointer(fill_uniform, None))

    def portable(self) -> Any:
        return "random"

    def __repr__(self) -> str:
        return "random"


@compiler()
def _act(_: None, actor: Actor, step: int) -> int:
    return actor.sim.random_action(actor.rng)


@compiler()
def fill_uniform(_: None, actor: Actor, step: int) -> int:
    for action in range(len(actor.probabilities)):
        actor.probabilities[action] = 0.0
    count = actor.sim.list_allowed()
    for i in range(count):
        actor.probabilities[actor.sim.choices[i]] = 1 / count
    return 0
