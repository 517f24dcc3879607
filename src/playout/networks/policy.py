"""The policy of a trained network."""

from __future__ import annotations

import dataclasses
import hashlib
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError, UnknownStateError
from playout.networks.actor import NetworkActor
from playout.networks.features import feature_function
from playout.networks.network import ONLINE
from playout.policies.policy import Policy
from playout.problems.load import prepare
from playout.runtime.codec import Boxed, Listed, Packed
from playout.runtime.interpreter import brief
from playout.runtime.pointer import NOTHING
from playout.runtime.simulator import Simulator

if TYPE_CHECKING:
    from playout.networks.features import Reader
    from playout.networks.network import Weights
    from playout.problems.task import Task
    from playout.runtime.actions import Actions
    from playout.runtime.codec import Codec
    from playout.runtime.simulator import Actor


import itertools
import math
from typing import TYPE_CHECKING

from playout.io import storage
from playout.networks.architecture import Architecture
from playout.networks.features import Features
from playout.policies.labels import restore_actions, restore_states, store_actions
from playout.runtime.readings import BITS

if TYPE_CHECKING:
    from playout.problems.task import Task


@dataclasses.dataclass(eq=False, repr=False)
class NetworkPolicy(Policy):
    """The allowed action with the highest q-value or, with probability `epsilon`, any allowed one.

    A q-value is `offset + unit * output`. `function` is the model's `features`, if the network reads those.
    """

    design: Architecture
    parameters: Weights
    actions: Actions
    codec: Codec
    unit: float = 1.0
    offset: float = 0.0
    epsilon: float = 0.0
    function: Any = None
    task: Task | None = None
    discount: float | None = None
    """The discount under which the q-values were learned. None if the policy's file does not say."""

    def __post_init__(self) -> None:
        self._reader: Reader | None = None
        self._local = threading.local()
        self.uses_step, self.is_python = self.design.features.horizon > 0, self.design.module is not None
        self.uses_gpu = self.design.uses_gpu
        self.cost = self.design.n_weights / 200 + 20_000 * self.is_python

    @classmethod
    def of(
        cls,
        task: Task,
        design: Architecture,
        weights: Weights,
        scales: dict[str, float],
        epsilon: float = 0.0,
    ) -> NetworkPolicy:
        """A policy for `task`. `scales` has its unit, offset and discount."""
        unit, offset, discount = (scales[name] for name in ("unit", "offset", "discount"))
        function = feature_function(task)
        return cls(design, weights, task.actions, task.codec, unit, offset, epsilon, function, task, discount)

    @property
    def name(self) -> str:
        return "DQN, exploring" if self.epsilon else "DQN"

    @property
    def q(self) -> NetworkQ:
        """`q[state, action]`."""
        return NetworkQ(self)

    @property
    def has_mask(self) -> bool:
        """Whether it asks its problem which actions are allowed."""
        return self._chooser().reading.sim.has_mask

    def q_values(self, state: Any, step: int = 0) -> np.ndarray:
        """Each action's value, under `discount`. A forbidden action has -inf."""
        values = self._unmasked(state, step)
        return np.where(self._allowed(state), values, -np.inf)

    def weights(self, state: Any, step: int) -> np.ndarray:
        return self.weights_within(state, step, np.ones(len(self.actions), bool))

    def weights_within(self, state: Any, step: int, mask: np.ndarray) -> np.ndarray:
        values, allowed = self._unmasked(state, step), self._allowed(state) & mask
        allowed = allowed if allowed.any() else mask
        weights = allowed * (self.epsilon / np.count_nonzero(allowed))
        weights[np.where(allowed, values, -np.inf).argmax()] += 1 - self.epsilon
        return weights

    def bind(self, task: Task) -> NetworkPolicy:
        if task is self.task:
            return self
        if len(task.actions) != len(self.actions) or not all(map(_same_label, task.actions, self.actions)):
            raise PlayoutError(
                f"The network chooses among {self.actions}, and {task.name} has {task.actions}."
            )
        function = feature_function(task) or self.function
        if self.design.features.source == "function" and function is None:
            raise PlayoutError(
                f"The network reads a model's features(state), and {task.name} has no such method."
            )
        bound = dataclasses.replace(
            self, actions=task.actions, codec=task.codec, function=function, task=task
        )
        bound.is_python |= bound._chooser().reading.entry.is_python
        return bound

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        return self._looking_at(sim).actor()

    def _contents(self) -> storage.Contents:
        return _contents_of(self)

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.epsilon, self.design.features, self.design.signature)).encode())
        if any(precision := (self.design.features.origins, self.design.features.bits)):
            digest.update(repr(precision).encode())
        for name in sorted(self.parameters):
            digest.update(self.parameters[name].tobytes())
        return digest.hexdigest()[:32]

    def plain_codec(self) -> Codec:
        """The codec of the states themselves, rather than of a table's rows."""
        return (
            self.codec.plain(np.zeros((1, 1), np.int64))[0] if isinstance(self.codec, Listed) else self.codec
        )

    def _looking_at(self, sim: Simulator) -> NetworkActor:
        if self._reader is None:
            self._reader = self.design.features.reader(self.codec, self.function, self.task)
        network = self.design.build()
        network.load(self.parameters)
        return NetworkActor(network, self._reader(sim), self.design.features.horizon, self.epsilon)

    def _chooser(self) -> NetworkActor:
        """This thread's own, for questions from Python."""
        if not hasattr(self._local, "chooser"):
            alone = Simulator(self.codec.width, len(self.actions), start=NOTHING, step=NOTHING)
            self._local.chooser = self._looking_at(self.task.bystander() if self.task else alone)
        return self._local.chooser

    def _unmasked(self, state: Any, step: int) -> np.ndarray:
        chooser, codec = self._chooser(), self.codec
        if isinstance(codec, Boxed) and codec.layout and self.design.features.source != "function":
            # A boxed codec would take anything, and show the network zeros.
            Packed(codec.layout).encode(state)
        chooser.reading.sim.state[:] = codec.encode(state)
        chooser.look(step)
        chooser.network.inputs[0] = chooser.observation
        outputs = chooser.network.forward(ONLINE, 1)[0, : len(self.actions)].astype(float)
        if not np.isfinite(outputs).all():
            raise PlayoutError(f"The network has no finite q-values for the state {brief(state)}.")
        return self.offset + self.unit * outputs

    def _allowed(self, state: Any) -> np.ndarray:
        """The actions allowed in the state that `_unmasked` was just given."""
        sim, allowed = self._chooser().reading.sim, np.zeros(len(self.actions), bool)
        allowed[sim.choices[: sim.list_allowed()]] = True
        given = state.get("action_mask", ()) if isinstance(state, dict) else ()
        obeyed = getattr(self.task and self.task.problem, "masks", None) is not False
        return (
            np.asarray(given, bool)
            if obeyed and np.shape(given) == allowed.shape and np.any(given)
            else allowed
        )

    def __reduce__(self) -> tuple[Any, ...]:
        problem = self.task.problem if self.task and (self.function or self.has_mask) else None
        fields = (
            self.design,
            self.parameters,
            self.actions,
            self.plain_codec(),
            self.unit,
            self.offset,
            self.epsilon,
        )
        return _unpickle, (fields, self.function, problem, self.discount)

    def __repr__(self) -> str:
        return f"NetworkPolicy({self.design}{f', epsilon={self.epsilon:g}' * (self.epsilon > 0)})"


def _unpickle(
    fields: tuple[Any, ...], function: Any, problem: Any, discount: float | None = None
) -> NetworkPolicy:
    policy = NetworkPolicy(*fields)
    policy.function, policy.discount = function, discount
    return policy if problem is None else policy.bind(prepare(problem))


def _same_label(a: Any, b: Any) -> bool:
    """Equal, or the same Enum member in a class that was defined again."""
    return a == b or getattr(a, "name", a) == getattr(b, "name", b)


class NetworkQ:
    """`q[state, action]`, computed on demand. Under a horizon it is for step 0, and `q.at(step)` for the others."""

    def __init__(self, policy: NetworkPolicy, step: int = 0) -> None:
        self.policy, self.step, self.actions = policy, step, policy.actions.labels

    def at(self, step: int) -> NetworkQ:
        return NetworkQ(self.policy, step)

    def __getitem__(self, pair: Any) -> float:
        if type(pair) is not tuple or len(pair) != 2:
            raise UnknownStateError(f"Look up q[state, action], not q[{brief(pair)}].")
        return self.policy.q_values(pair[0], self.step)[self.policy.actions.index(pair[1])].item()

    def __repr__(self) -> str:
        return f"q[state, action] from a network ({self.policy.design})"


KIND = "network policy"


def _contents_of(policy: NetworkPolicy) -> storage.Contents:
    design, reads_state = policy.design, policy.design.features.source != "function"
    metadata = {
        "features": dataclasses.asdict(design.features),
        "states": policy.plain_codec().describe() if reads_state else None,
        "state_width": policy.plain_codec().width,
        "actions": store_actions(policy.actions),
        "has_mask": policy.has_mask,
        "body": "perceptron" if design.module is None else "conv" if design.is_ready_made else "module",
        "module": None if design.module is None else type(design.module).__name__,
        "signature": design.signature,
        "hidden": design.hidden,
        "dueling": design.dueling,
        "discount": policy.discount,
    }
    numbers = {"unit": policy.unit, "offset": policy.offset, "epsilon": policy.epsilon}
    return storage.Contents(KIND, metadata | numbers, policy.parameters)


def restore(stored: storage.Stored, task: Task | None, network: Any) -> NetworkPolicy:
    about, actions = stored.metadata, restore_actions(stored.metadata["actions"])
    features = _features(stored)
    if task is None and (about["has_mask"] or features.source == "function"):
        needed = "features" if features.source == "function" else "allowed"
        raise PlayoutError(f"{stored.path} needs its problem's {needed}(): call po.load(path, problem).")
    design = Architecture(features, len(actions), bool(about["dueling"]), tuple(map(int, about["hidden"])))
    if about["body"] == "perceptron":
        for i, (inputs, outputs) in enumerate(itertools.pairwise(design.sizes)):
            stored.array(f"{i}.weight", np.float32, (outputs, inputs))
            stored.array(f"{i}.bias", np.float32, (outputs,))
    elif about["body"] == "conv" or network is not None:
        design = design.with_module("conv" if about["body"] == "conv" else network)
        saved = np.array(about["signature"], float)
        if not np.allclose(design.signature, saved, 0, 1e-3 * abs(saved).max(initial=0), equal_nan=True):
            raise PlayoutError(
                f"{stored.path} has the weights of another network than the one given: under the same weights, "
                f"the two give different outputs. Give the {about['module']} that was trained."
            )
    else:
        raise PlayoutError(
            f"{stored.path} has the weights of a {about['module']} but not its code: call po.load(path, network=...)."
        )
    unit, offset, epsilon = (float(about[name]) for name in ("unit", "offset", "epsilon"))
    stored.require(
        unit > 0 and math.isfinite(unit + offset) and 0 <= epsilon <= 1, "its scales are out of range"
    )
    if task is None:
        codec = restore_states(stored, about["states"], np.empty((0, about["state_width"]), np.int64)).inner
    policy = NetworkPolicy(
        design, stored.arrays, actions, task.codec if task else codec, unit, offset, epsilon
    )
    policy.discount = about.get("discount")
    policy = policy.bind(task) if task else policy
    policy.has_mask  # noqa: B018  Builds the network, so that weights that do not fit are refused now.
    return policy


def _features(stored: storage.Stored) -> Features:
    """The stored features, whose sizes kernels will trust."""
    features = Features.of(stored.metadata["features"])
    for name in "input.shift", "input.scale":
        stored.array(name, np.float32, (features.size,))
    read = sum(len(codes or [0]) for codes in features.categories) + (features.horizon > 0)
    read += BITS * len(features.bits)
    sound = {"function": True, "bytes": features.horizon == 0, "fields": read == features.size}[
        features.source
    ]
    cells = [*features.bits, *dict(features.origins)]
    sound &= all(0 <= cell < len(features.categories) for cell in cells)
    stored.require(sound and features.horizon >= 0 and min(features.shape) > 0, "its inputs do not add up")
    return features
