"""Any policy as a weight on each pair of a table: the probability of taking that action in that state."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.dp.enumeration.table import EnumeratedTable
from playout.dp.solvers import reshape
from playout.parallel import Pace, run
from playout.policies.policy import Policy
from playout.runtime.codec import Listed
from playout.runtime.jit import compiler, kernel
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct

if TYPE_CHECKING:
    from playout.problems.tables.transitions import Transitions
    from playout.problems.task import Task


class PolicyWeights:
    """Asks a bound policy about the states of a table, and only about those that matter."""

    def __init__(self, task: Task, enumerated: EnumeratedTable, policy: Policy) -> None:
        self.enumerated = enumerated
        self.table = enumerated.transitions
        self.actor = policy.actor(task.bystander(), with_probabilities=True)
        self.is_python = policy.is_python or task.is_python
        self.pace = Pace(256)
        self.is_over = np.zeros(self.table.n_states, bool) if task.table is None else task.table.idle

    def weights(self, states: np.ndarray, step: int = 0, spread: bool = False) -> np.ndarray:
        """Return each pair's probability in `states`, a mask. With `spread`, the states that follow are added to it."""
        weight = np.zeros(len(self.table.reward))
        queue = np.empty(len(states), np.int64)
        head = 0
        tail = int(np.count_nonzero(states))
        queue[:tail] = np.flatnonzero(states)
        given = self.actor, self.table, self.enumerated.states.keys, self.is_over, step
        work = *given, weight, queue, states, spread
        while head < tail:
            with self.pace.slice() as size:
                head, tail = run(_fill_probabilities, *work, head, tail, head + size, here=self.is_python)
        return weight

    def reached(self) -> EnumeratedTable:
        """Return the part of the table that a policy which ignores the step reaches from the start."""
        if self.enumerated.weight is not None:
            return self.enumerated
        seen = self.table.start > 0
        weight = self.weights(seen, spread=True)
        part = reshape.keep(self.table, weight > 0, np.flatnonzero(seen))
        states = Listed(self.enumerated.states.inner, self.enumerated.states.keys[seen])
        return EnumeratedTable(
            part._replace(action=self.table.action[part.action]),
            states,
            weight[part.action],
            cut=self.enumerated.cut,
        )


@kernel
def _fill_probabilities(
    actor: Actor,
    table: Transitions,
    keys: np.ndarray,
    is_over: np.ndarray,
    step: int,
    weight: np.ndarray,
    queue: np.ndarray,
    seen: np.ndarray,
    spread: bool,
    head: int,
    tail: int,
    stop: int,
) -> tuple[int, int]:
    """Ask the policy about the queued states from `head` up to `stop`, and return the new `head` and `tail`."""
    while head < min(tail, stop):
        state = queue[head]
        head += 1
        if is_over[state]:
            weight[table.first_pair[state]] = 1.0
            continue
        actor.sim.set_state(keys[state])
        actor.fill_probabilities(step)
        for pair in range(table.first_pair[state], table.first_pair[state + 1]):
            weight[pair] = actor.probabilities[table.action[pair]]
            if spread and weight[pair] > 0:
                for i in range(table.first_successor[pair], table.first_successor[pair + 1]):
                    successor = table.successor[i]
                    if not seen[successor]:
                        seen[successor] = True
                        queue[tail] = successor
                        tail += 1
    return head, tail


class JointPolicy(Policy):
    """Two bound policies as one, each moving for its own player."""

    def __init__(self, task: Task, first: Policy, second: Policy) -> None:
        self.task = task
        self.actions = task.actions
        self.sides = first, second
        self.uses_step = first.uses_step or second.uses_step
        self.is_python = first.is_python or second.is_python

    def weights(self, state: Any, step: int) -> np.ndarray:
        sim = self.task.bystander()
        sim.state[:] = self.task.codec.encode(state)
        return self.sides[sim.player()].weights(state, step)

    def bind(self, task: Task) -> Policy:
        return JointPolicy(task, *(side.bind(task) for side in self.sides))

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        both = Struct(
            first=self.sides[0].actor(sim, with_probabilities),
            second=self.sides[1].actor(sim, with_probabilities),
        )
        return Actor(
            sim, FunctionPointer(_act_in_turn, both), FunctionPointer(_fill_probabilities_in_turn, both)
        )


@compiler()
def _act_in_turn(both: Struct, actor: Actor, step: int) -> int:
    return (both.second if actor.sim.player() else both.first).act(step)


@compiler()
def _fill_probabilities_in_turn(both: Struct, actor: Actor, step: int) -> int:
    mover = both.second if actor.sim.player() else both.first
    mover.fill_probabilities(step)
    for action in range(len(actor.probabilities)):
        actor.probabilities[action] = mover.probabilities[action]
    return 0
