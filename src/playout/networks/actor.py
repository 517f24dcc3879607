"""A network that chooses actions on a simulator, in compiled code."""

from __future__ import annotations

import numpy as np

from playout.networks.network import ONLINE, Network
from playout.runtime.jit import inlined, kernel
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Actor, Reading
from playout.runtime.struct import Struct


class NetworkActor(Struct):
    """A network that observes one simulator. Under a `horizon`, its last input is the fraction of steps left."""

    def __init__(self, network: Network, reading: Reading, horizon: int, epsilon: float = 0.0) -> None:
        width = network.inputs.shape[1]
        observation = np.zeros(width, np.float32)
        super().__init__(
            network=network,
            reading=reading,
            state_features=reading.numbers.view(np.int32)[: width - (horizon > 0)],
            observation=observation.view(np.int32),
            observation_floats=observation,
            horizon=horizon,
            epsilon=epsilon,
        )

    def actor(self) -> Actor:
        """The epsilon-greedy policy, in the form that any kernel can follow."""
        return Actor(
            self.reading.sim, FunctionPointer(_act, self), FunctionPointer(_fill_probabilities, self)
        )

    @inlined
    def observe(self, step: int) -> None:
        """Fill `observation` from the simulator's state, at this `step` of the episode."""
        self.reading.sim.step_number = step
        self.reading.read()
        observation, state_features = self.observation, self.state_features
        for i in range(len(state_features)):
            observation[i] = state_features[i]
        if self.horizon:
            self.observation_floats[-1] = max(1 - step / self.horizon, 0.0)

    @kernel
    def greedy(self) -> int:
        """The allowed action with the highest output for `observation`."""
        sim = self.reading.sim
        count = sim.list_allowed()
        inputs, observation = self.network.inputs[0], self.observation
        for i in range(len(observation)):
            inputs[i] = observation[i]
        q = self.network.action_values(ONLINE, 1)
        best = sim.choices[0]
        for action in sim.choices[1:count]:
            best = action if q[0, action] > q[0, best] else best
        return best


@kernel
def _act(agent: NetworkActor, actor: Actor, step: int) -> int:
    if agent.epsilon and actor.rng.flip(agent.epsilon):
        return actor.sim.random_action(actor.rng)
    agent.observe(step)
    return agent.greedy()


@kernel
def _fill_probabilities(agent: NetworkActor, actor: Actor, step: int) -> int:
    agent.observe(step)
    fill_epsilon_greedy(actor, agent.greedy(), agent.epsilon)
    return 0


@inlined
def fill_epsilon_greedy(actor: Actor, best: int, epsilon: float) -> None:
    """Share `epsilon` among the allowed actions, and give the rest of the probability to the `best`."""
    count = actor.sim.list_allowed()
    for action in range(len(actor.probabilities)):
        actor.probabilities[action] = 0.0
    for action in actor.sim.choices[:count]:
        actor.probabilities[action] = epsilon / count
    actor.probabilities[best] += 1 - epsilon
