"""The epsilon-greedy policy of a run under a horizon."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.policies.policy import Policy
from playout.problems.load import prepare
from playout.runtime.codec import Listed
from playout.runtime.jit import compiler
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct

if TYPE_CHECKING:
    from playout.problems.task import Task


class EpsilonGreedyPolicy(Policy):
    """`greedy`, but a random allowed action with the probability `epsilon[step, row of states]`."""

    name = "epsilon-greedy"
    uses_step = True

    def __init__(self, greedy: Policy, states: Listed, epsilon: np.ndarray, task: Task) -> None:
        self.greedy = greedy
        self.states = states
        self.epsilon = np.ascontiguousarray(epsilon)
        self.task = task
        self.actions = task.actions

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.greedy, self.states, self.epsilon, self.task.problem)

    def weights(self, state: Any, step: int) -> np.ndarray:
        greedy = self.greedy.weights(state, step)
        allowed = self.task.mask(state, step)
        row = self.states.row(state)
        epsilon = self.epsilon[step, row] if row >= 0 else 1.0
        return (1 - epsilon) * greedy + epsilon * allowed / allowed.sum()

    def bind(self, task: Task) -> Policy:
        keys, held = task.codec.adopt(self.states.inner, self.states.keys)
        return EpsilonGreedyPolicy(
            self.greedy.bind(task), Listed(task.codec, keys[held]), self.epsilon[:, held], task
        )

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        data = Struct(greedy=self.greedy.actor(sim, True), index=self.states.index, epsilon=self.epsilon)
        return Actor(sim, FunctionPointer(_act, data), FunctionPointer(_fill_probabilities, data))


def _unpickle(greedy: Policy, states: Listed, epsilon: np.ndarray, problem: Any) -> Policy:
    task = prepare(problem)
    return EpsilonGreedyPolicy(greedy, states, epsilon, task).bind(task)


@compiler()
def _fill_probabilities(data: Struct, actor: Actor, step: int) -> int:
    data.greedy.fill_probabilities(step)  # It refuses a step past the horizon.
    row = data.index.find(actor.sim.state)
    count = actor.sim.list_allowed()
    epsilon = data.epsilon[step, row] if row >= 0 else 1.0
    for action in range(len(actor.probabilities)):
        actor.probabilities[action] = (1 - epsilon) * data.greedy.probabilities[action]
    for i in range(count):
        actor.probabilities[actor.sim.choices[i]] += epsilon / count
    return 0


@compiler()
def _act(data: Struct, actor: Actor, step: int) -> int:
    actor.fill_probabilities(step)
    return actor.rng.pick(actor.probabilities)
