"""A network that chooses actions on a simulator, in compiled code."""

from __future__ import annotations

import numpy as np

from playout.networks.network import ONLINE, Network
from playout.runtime.jit import inlined, kernel
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Actor, Reading
from playout.runtime.struct import Struct


class NetworkActor(Struct):
    """A network that looks at one simulator. Under a `horizon`, its last input is the share of steps left."""

    def __init__(self, network: Network, reading: Reading, horizon: int, epsilon: float = 0.0) -> None:
        cells = reading.numbers.view(np.int32)[: network.inputs.shape[1] - (horizon > 0)]
        seen = np.zeros(network.inputs.shape[1], np.float32)
        super().__init__(
            network=network,
            reading=reading,
            cells=cells,
            observation=seen.view(np.int32),
            numbers=seen,
            horizon=horizon,
            epsilon=epsilon,
        )

    def actor(self) -> Actor:
        return Actor(
            self.reading.sim, FunctionPointer(_act, self), FunctionPointer(_fill_probabilities, self)
        )

    @inlined
    def look(self, step: int) -> None:
        """Fill `observation` from the simulator's state."""
        self.reading.read()
        observation, cells = self.observation, self.cells
        for i in range(len(cells)):
            observation[i] = cells[i]
        if self.horizon:
            self.numbers[-1] = max(1 - step / self.horizon, 0.0)

    @kernel
    def greedy(self) -> int:
        """The allowed action with the highest q-value for `observation`."""
        sim, inputs, observation = self.reading.sim, self.network.inputs[0], self.observation
        count = sim.list_allowed()
        for i in range(len(observation)):
            inputs[i] = observation[i]
        q, best = self.network.forward(ONLINE, 1), sim.choices[0]
        for action in sim.choices[1:count]:
            best = action if q[0, action] > q[0, best] else best
        return best


@kernel
def _act(chooser: NetworkActor, actor: Actor, step: int) -> int:
    if chooser.epsilon and actor.rng.flip(chooser.epsilon):
        return actor.sim.random_action(actor.rng)
    chooser.look(step)
    return chooser.greedy()


@kernel
def _fill_probabilities(chooser: NetworkActor, actor: Actor, step: int) -> int:
    chooser.look(step)
    best, count = chooser.greedy(), actor.sim.list_allowed()
    for action in range(len(actor.probabilities)):
        actor.probabilities[action] = 0.0
    for action in actor.sim.choices[:count]:
        actor.probabilities[action] = chooser.epsilon / count + (1 - chooser.epsilon) * (action == best)
    return 0
