"""The policy of a value network and an advantage network, and its file."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.io import storage
from playout.networks.action_tree import MAX_OPTIONS
from playout.networks.actor_critic import ActorCritic, Design, Units, read_value
from playout.networks.architecture import Architecture
from playout.networks.features import Features
from playout.networks.matrices import padded
from playout.networks.network import named_under
from playout.networks.policy import NetworkPolicy, check_layers, restore_bound
from playout.policies.labels import restore_actions
from playout.problems.task import Task
from playout.runtime.interpreter import brief
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Actor, Simulator

KIND = "advantage policy"


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class AdvantagePolicy(NetworkPolicy):
    """The allowed action with the highest advantage. A q-value is the state's value plus the action's advantage.

    Attributes
    ----------
    parameters : dict of str to ndarray
        The weights of both networks, and the shift and the scale of their inputs.
    units : dict of str to float
        How their outputs become rewards.

    Examples
    --------
    >>> import playout as po
    >>> policy = po.learn("gamble", po.FittedPolicyIteration(), steps=20_000, seed=0).policy
    >>> policy(0)
    'safe'
    """

    design: Design
    units: dict[str, float]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cost *= self.design.tree.depth

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        return self.network_actor(sim).actor(self.epsilon)

    def network_actor(self, sim: Simulator) -> Any:
        agent = ActorCritic(self.design, self._reading(sim), Units(**self.units))
        agent.value.load(named_under("value.", self.parameters))
        agent.advantage.load(named_under("advantage.", self.parameters))
        return agent

    def value_entry(self, sim: Simulator) -> FunctionPointer:
        """The entry of a `Reading` on `sim` that gives its state's value, as a reward, at the given step."""
        return FunctionPointer(read_value, self.network_actor(sim))

    def _unmasked_values(self, state: Any, step: int) -> np.ndarray:
        agent, tree = self._actor_in(state), self.design.tree
        agent.look(step)
        advantages = np.empty(len(tree.parent))
        agent.fill_advantages(advantages)
        values = agent.state_value(step) + advantages[tree.leaves]
        if not np.isfinite(values[agent.allowed[tree.leaves]]).all():
            raise PlayoutError(f"The network has no finite q-values for the state {brief(state)}.")
        return values

    def _contents(self) -> storage.Contents:
        metadata = self._metadata() | {"value_hidden": self.design.value_hidden, "units": self.units}
        return storage.Contents(KIND, metadata, self.parameters | {"options": self.design.options})

    def __repr__(self) -> str:
        exploring = f", epsilon={self.epsilon:g}" if self.epsilon else ""
        return f"AdvantagePolicy({self.design.advantage}{exploring})"


def policy_fields(design: Design, units: Units) -> dict[str, Any]:
    """What an `AdvantagePolicy` takes from its design and its units."""
    architecture = Architecture(design.features, design.tree.n_outputs, hidden=design.hidden, smooth=True)
    return {
        "architecture": architecture,
        "design": design,
        "units": units.to_json(),
        "discount": units.discount,
    }


def restore(stored: storage.Stored, task: Task | None) -> NetworkPolicy:
    """The policy that `AdvantagePolicy.save` wrote. Kernels will trust its sizes, so they are checked."""
    metadata = stored.metadata
    features = Features.from_json(metadata["features"])
    stored.require(features.is_consistent(), "its inputs do not add up")
    n_actions = len(restore_actions(metadata["actions"]))
    options = stored.array("options", np.int32, (n_actions, stored.arrays["options"].shape[-1]))
    is_in_range = options.size > 0 and options.min() >= 0 and options.max() < MAX_OPTIONS
    stored.require(is_in_range and len(np.unique(options, axis=0)) == n_actions, "its actions do not add up")
    hidden, value_hidden = (tuple(map(int, metadata[name])) for name in ("hidden", "value_hidden"))
    stored.require(
        all(0 < size == padded(size) for size in hidden + value_hidden), "a layer has a wrong size"
    )
    design = Design(features, options, hidden, value_hidden)
    check_layers(stored, design.value, "value.")
    check_layers(stored, design.advantage, "advantage.")
    units = Units(**{name: float(number) for name, number in metadata["units"].items()})
    is_finite = all(map(math.isfinite, units.to_json().values()))
    stored.require(is_finite and units.advantage > 0, "its scales are out of range")
    parameters = {name: array for name, array in stored.arrays.items() if name != "options"}
    return restore_bound(AdvantagePolicy, stored, task, parameters=parameters, **policy_fields(design, units))
