"""A network that gives a search each action's prior and the state's value, one state at a time."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.io import storage
from playout.networks.architecture import Architecture
from playout.networks.flags import FlagEncoder, Flags, hashed_parts
from playout.networks.matrices import dot, multiply_sparse
from playout.networks.perceptron import Perceptron
from playout.networks.policy import NetworkPolicy, check_layers, restore_bound
from playout.policies.labels import restore_actions
from playout.problems.task import Task
from playout.runtime.cache import digest
from playout.runtime.interpreter import brief
from playout.runtime.jit import inlined, kernel
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Actor, Reading, Simulator, private
from playout.runtime.struct import Struct

KIND = "guide policy"

SHARPNESS = 10.0
"""Logits are learned so that they differ by this much for each `scale` of difference between the actions' values."""

_WEIGHTS_PER_STEP = (
    2000  # A sparse pass through so many weights costs about one step of a small compiled model.
)


class Guide(Struct):
    """A perceptron that observes one simulator. It skips the inputs and the units that are 0, as most are.

    A value is `offset + unit * output`, or `unit * tanh(output)` if it `is_bounded`.
    """

    mlp: Perceptron
    reading: Reading
    words: np.ndarray

    def __init__(self, policy: GuidePolicy, reading: Reading) -> None:
        architecture = policy.architecture
        assert isinstance(architecture.features, Flags)
        mlp = Perceptron(architecture.sizes, rows=1)
        mlp.load(policy.parameters)
        widest = int(mlp.layers["stride"][1:].max())
        super().__init__(
            mlp=mlp,
            reading=reading,
            words=reading.numbers.view(np.int64),
            encoder=FlagEncoder(architecture.features, policy.codec),
            active_units=private(widest),
            activities=private(widest, np.float32),
            unit=policy.unit,
            offset=policy.offset,
            is_bounded=policy.is_bounded,
            scale=policy.scale,
            evaluations=0,
        )

    def actor(self) -> Actor:
        """The policy that takes the action with the highest prior."""
        return Actor(self.reading.sim, FunctionPointer(_act, self))

    @kernel
    def evaluate(self) -> float:
        """What the simulator's state is worth to the player to move. After this, `logit` is about that state."""
        sim, mlp, encoder = self.reading.sim, self.mlp, self.encoder
        self.evaluations += 1
        self.reading.read()
        count = encoder.encode(self.words, sim.player(), sim.step_number)
        indices, values = encoder.indices, encoder.values
        last = len(mlp.layers) - 1
        for i in range(last):
            indices[count] = mlp.layers[i].fan_in - 1  # The bias.
            values[count] = 1
            units = mlp.at_input(mlp.activations, i + 1)
            multiply_sparse(units, indices, values, count + 1, mlp.matrix(mlp.online, i))
            if i + 1 < last:
                indices, values = self.active_units, self.activities
                count = _list_positive(units[0], mlp.layers[i].fan_out, indices, values)
        output = np.float64(self.logit(sim.n_actions))
        if self.is_bounded:
            return self.unit * (1 - 2 / (1 + math.exp(2 * output)))
        return self.offset + self.unit * output

    @inlined
    def logit(self, action: int) -> np.float32:
        """The logarithm of the action's prior, but for a constant."""
        mlp = self.mlp
        last = len(mlp.layers) - 1
        return dot(mlp.matrix(mlp.online, last), action, mlp.at_input(mlp.activations, last))


@inlined
def _list_positive(units: np.ndarray, size: int, indices: np.ndarray, values: np.ndarray) -> Any:
    count = np.uint64(0)
    for i in range(size):
        activity = units[np.uint64(i)]
        indices[count] = i
        values[count] = activity
        count += np.uint64(activity > 0)
    return np.int64(count)


@kernel
def _act(guide: Guide, actor: Actor, step: int) -> int:
    sim = actor.sim
    guide.evaluate()
    count = sim.list_allowed()
    best = sim.choices[0]
    highest = guide.logit(best)
    for action in sim.choices[1:count]:
        logit = guide.logit(action)
        if logit > highest:
            best, highest = action, logit
    return best


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class GuidePolicy(NetworkPolicy):
    """The network that `SelfPlay` learns. Alone, it takes the allowed action with the highest prior.

    Give it to `MCTS` as `guide` for much stronger play. Its q-values are rough: the best action has the state's
    value, and the others are placed by their priors.

    Attributes
    ----------
    scale : float
        The difference in value by which a search weighs actions against their priors.
    is_bounded : bool
        Whether values lie between a loss and a win, ``-unit`` and ``unit``.

    Examples
    --------
    >>> import playout as po
    >>> policy = po.learn("tic-tac-toe", po.SelfPlay(), steps=2000, seed=0).policy
    >>> policy((0, 0, 0, False)) in range(9)
    True
    """

    scale: float = 1.0
    is_bounded: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cost = self.architecture.n_weights / _WEIGHTS_PER_STEP
        if getattr(self.architecture.features, "is_hashed", False):
            self.feature_function = hashed_parts

    def value(self, state: Any, step: int = 0) -> float:
        """The network's estimate of what a state is worth to the player to move, or of what it costs.

        Parameters
        ----------
        state
            A state of the problem.
        step : int, default 0
            The step of the episode, which matters only under a horizon.

        Returns
        -------
        float
            The value, in the problem's own units.

        Examples
        --------
        >>> import playout as po
        >>> policy = po.learn("tic-tac-toe", po.SelfPlay(), steps=2000, seed=0).policy
        >>> -1 < policy.value((0, 0, 0, False)) < 1
        True
        """
        value = self._evaluate(state, step)
        return -value if self.minimize else value

    def network_actor(self, sim: Simulator) -> Any:
        """A `Guide` with a copy of the network, which observes `sim`."""
        return Guide(self, self._reading(sim))

    def _evaluate(self, state: Any, step: int) -> float:
        guide: Any = self._thread_actor()
        guide.reading.sim.state[:] = self.codec.encode(state)
        guide.reading.sim.step_number = step
        value = guide.evaluate()
        if not math.isfinite(value):
            raise PlayoutError(f"The network has no finite value for the state {brief(state)}.")
        return value

    def _unmasked_values(self, state: Any, step: int) -> np.ndarray:
        value = self._evaluate(state, step)
        guide: Any = self._thread_actor()
        logits = np.array([guide.logit(action) for action in range(len(self.actions))], float)
        return value + self.scale / SHARPNESS * (logits - logits[self._allowed(state)].max())

    def _contents(self) -> storage.Contents:
        metadata = self._metadata() | {"scale": self.scale, "is_bounded": self.is_bounded}
        return storage.Contents(KIND, metadata, self.parameters)

    @property
    def fingerprint(self) -> str:
        scales = self.unit, self.offset, self.scale, self.is_bounded
        return digest(super().fingerprint, self.architecture.features.to_json(), scales)


def restore(stored: storage.Stored, task: Task | None) -> NetworkPolicy:
    """The policy that `GuidePolicy.save` wrote. It may need its problem's `task`."""
    metadata = stored.metadata
    flags = Flags.from_json(metadata["features"])
    hidden = tuple(map(int, metadata["hidden"]))
    scale = float(metadata["scale"])
    stored.require(flags.is_consistent() and len(hidden) > 0, "its layers do not add up")
    stored.require(0 < scale < math.inf, "its scales are out of range")
    architecture = Architecture(flags, len(restore_actions(metadata["actions"])), True, hidden)
    check_layers(stored, architecture)
    fields = {"scale": scale, "is_bounded": bool(metadata["is_bounded"]), "discount": metadata["discount"]}
    return restore_bound(GuidePolicy, stored, task, architecture, parameters=stored.arrays, **fields)
