"""A network for states' values and one for actions' advantages, which observe one simulator."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from playout.networks.action_tree import ROOT, ActionTree
from playout.networks.actor import fill_epsilon_greedy
from playout.networks.architecture import Architecture
from playout.networks.features import Features
from playout.networks.network import ONLINE, Network
from playout.runtime.jit import inlined, kernel
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Actor, Reading
from playout.runtime.struct import Struct

_NO_NODE = -1


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """The shapes of the two networks.

    Both read the state's `features` and, under a horizon, 1 over the steps left. The advantage network also reads
    the choices made so far in the `tree` of actions, and gives each option's advantage in the next.
    """

    features: Features
    options: np.ndarray
    """The actions, as `split_actions` gives them."""
    hidden: tuple[int, ...]
    value_hidden: tuple[int, ...]

    @functools.cached_property
    def tree(self) -> ActionTree:
        return ActionTree(self.options)

    @property
    def state_inputs(self) -> int:
        return self.features.size + (self.features.horizon > 0)

    @property
    def value(self) -> Architecture:
        inputs = Features("function", (self.state_inputs,))
        return Architecture(inputs, 1, hidden=self.value_hidden, smooth=True)

    @property
    def advantage(self) -> Architecture:
        inputs = Features("function", (self.state_inputs + self.tree.n_inputs,))
        return Architecture(inputs, self.tree.n_outputs, hidden=self.hidden, smooth=True)


class Units(Struct):
    """How the networks' outputs become rewards.

    An advantage is `advantage` times an output. A state's value is `value` times the output, plus what a reward of
    `gain` in every step that is left would be worth. Those are large and known, and would drown what matters.
    """

    value: float
    advantage: float
    gain: float
    discount: float

    def __init__(
        self, discount: float, value: float = 1.0, advantage: float = 1.0, gain: float = 0.0
    ) -> None:
        super().__init__(discount=float(discount), value=value, advantage=advantage, gain=gain)

    def to_json(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("discount", "value", "advantage", "gain")}


class ActorCritic(Struct):
    """The two networks at work on one simulator. `look` at its state, and then ask about the choices there."""

    def __init__(self, design: Design, reading: Reading, units: Units, rows: int = 1) -> None:
        features = design.features
        size = features.size - (features.horizon > 0)
        is_bytes = features.source == "bytes"
        super().__init__(
            value=design.value.build(rows),
            advantage=design.advantage.build(),
            tree=design.tree,
            units=units,
            reading=reading,
            state_floats=reading.numbers[: 0 if is_bytes else size],
            state_bytes=reading.numbers.view(np.uint8)[: size if is_bytes else 0],
            state_inputs=design.state_inputs,
            horizon=features.horizon,
            allowed=np.ones(len(design.tree.parent), bool),
            scored_node=_NO_NODE,  # The node whose advantages are in the network's outputs.
        )

    def actor(self, epsilon: float = 0.0) -> Actor:
        """The epsilon-greedy policy, in the form that any kernel can follow."""
        data = Struct(agent=self, epsilon=epsilon)
        return Actor(
            self.reading.sim, FunctionPointer(_act, data), FunctionPointer(_fill_probabilities, data)
        )

    @inlined
    def observe(self, network: Network, row: int, step: int) -> None:
        """Write the simulator's state, at this `step` of the episode, into a row of a network's inputs."""
        self.reading.sim.step_number = step
        self.reading.read()
        inputs, floats, state_bytes = network.input_floats[row], self.state_floats, self.state_bytes
        for i in range(len(floats)):
            inputs[i] = floats[i]
        for i in range(len(state_bytes)):
            inputs[i] = state_bytes[i]
        if self.horizon:
            left = max(self.horizon - step, 1)
            inputs[len(floats)] = left / self.horizon
            inputs[len(floats) + 1] = 1 / left

    @inlined
    def baseline(self, step: int) -> float:
        """The part of a state's value that the network does not give: the worth of `gain` in each step to come."""
        gain, discount = self.units.gain, self.units.discount
        if gain == 0:
            return 0.0
        if not self.horizon:
            return gain / (1 - discount)
        left = max(self.horizon - step, 1)
        return gain * (left if discount == 1 else (1 - discount**left) / (1 - discount))

    @kernel
    def state_value(self, step: int) -> float:
        """The value of the simulator's state."""
        self.observe(self.value, 0, step)
        return self.units.value * self.value.forward(ONLINE, 1)[0, 0] + self.baseline(step)

    @kernel
    def look(self, step: int) -> None:
        """Take in the simulator's state and its allowed actions."""
        self.observe(self.advantage, 0, step)
        if self.reading.sim.has_mask:
            self.tree.mark_allowed(self.reading.sim, self.allowed)
        self.scored_node = _NO_NODE

    @inlined
    def advantages(self, node: int) -> np.ndarray:
        """The network's outputs for the choice at `node`. A child's is at its `tree.output`."""
        if node != self.scored_node:
            self.tree.describe(node, self.advantage.input_floats[0, self.state_inputs :])
            self.advantage.forward(ONLINE, 1)
            self.scored_node = node
        return self.advantage.outputs[0]

    @kernel
    def best_child(self, node: int) -> int:
        """The allowed option with the highest advantage."""
        tree, advantages = self.tree, self.advantages(node)
        best = _NO_NODE
        highest = np.float32(0)
        for child in range(tree.first_child[node], tree.first_child[node + 1]):
            if self.allowed[child] and (best == _NO_NODE or advantages[tree.output[child]] > highest):
                best = child
                highest = advantages[tree.output[child]]
        return best

    @inlined
    def greedy(self, node: int) -> int:
        """The action that the best options lead to from `node`."""
        while not self.tree.is_leaf(node):
            node = self.best_child(node)
        return self.tree.action(node)

    @kernel
    def fill_advantages(self, totals: np.ndarray) -> None:
        """For each node, sum how far the options that lead to it fall short of the best, in rewards."""
        tree = self.tree
        totals[ROOT] = 0.0
        for node in range(tree.first_leaf):
            children = range(tree.first_child[node], tree.first_child[node + 1])
            for child in children:
                totals[child] = -np.inf
            if node == ROOT or self.allowed[node]:
                advantages = self.advantages(node)
                highest = advantages[tree.output[self.best_child(node)]]
                for child in children:
                    if self.allowed[child]:
                        shortfall = highest - advantages[tree.output[child]]
                        totals[child] = totals[node] - self.units.advantage * shortfall


@kernel
def read_value(agent: ActorCritic, reading: Reading, step: int) -> int:
    reading.numbers[0] = agent.state_value(step)
    return 0


@kernel
def _act(data: Struct, actor: Actor, step: int) -> int:
    if data.epsilon and actor.rng.flip(data.epsilon):
        return actor.sim.random_action(actor.rng)
    data.agent.look(step)
    return data.agent.greedy(ROOT)


@kernel
def _fill_probabilities(data: Struct, actor: Actor, step: int) -> int:
    data.agent.look(step)
    fill_epsilon_greedy(actor, data.agent.greedy(ROOT), data.epsilon)
    return 0
