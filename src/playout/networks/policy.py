"""The policy of a trained network, and its file."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import math
import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from playout.errors import PlayoutError, UnknownStateError
from playout.io import storage
from playout.networks.actor import NetworkActor
from playout.networks.architecture import Architecture, ModuleLike
from playout.networks.features import Features, Reader, feature_function
from playout.networks.network import ONLINE, Weights
from playout.policies.labels import restore_actions, restore_states, store_actions
from playout.policies.policy import Policy
from playout.problems.load import prepare
from playout.problems.task import Task
from playout.runtime.actions import Actions
from playout.runtime.codec import Boxed, Codec, Listed, Packed
from playout.runtime.interpreter import brief
from playout.runtime.pointer import NOTHING
from playout.runtime.simulator import Actor, Reading, Simulator

KIND = "network policy"

_WEIGHTS_PER_STEP = 200  # A pass over so many weights costs about one step of a small compiled model.
_STEPS_PER_PYTORCH_PASS = 20_000


@dataclasses.dataclass(eq=False, repr=False)
class NetworkPolicy(Policy):
    """The allowed action with the highest q-value or, with probability `epsilon`, any allowed one.

    Attributes
    ----------
    parameters : dict of str to ndarray
        The network's weights, and the shift and the scale of its inputs.
    unit, offset : float
        A q-value is ``offset + unit * output``.
    epsilon : float
        The probability of a random action.
    discount : float or None
        The discount under which the q-values were learned. None if the policy's file does not say.
    minimize : bool
        Whether the q-values are shown as costs, which are the negatives of those that the network gives.
    learned_by : str
        The method's name, for titles.

    Examples
    --------
    >>> import playout as po
    >>> policy = po.learn("cart-pole", po.DQN(), steps=1000, seed=0).policy
    >>> policy([0.0, 0.0, 0.05, 0.0]) in (0, 1)
    True
    >>> policy.discount
    0.99
    """

    architecture: Architecture
    parameters: Weights
    actions: Actions
    codec: Codec
    _: dataclasses.KW_ONLY
    learned_by: str
    unit: float = 1.0
    offset: float = 0.0
    epsilon: float = 0.0
    discount: float | None = None
    minimize: bool = False
    feature_function: Callable[[Any], Any] | None = None
    """The model's `features`, if the network reads those."""
    task: Task | None = None

    def __post_init__(self) -> None:
        self._reader: Reader | None = None
        self._local = threading.local()
        self.uses_step = self.architecture.features.horizon > 0
        self.is_python = self.architecture.module is not None
        self.uses_gpu = self.architecture.uses_gpu
        self.cost = self.architecture.n_weights / _WEIGHTS_PER_STEP
        if self.is_python:
            self.cost += _STEPS_PER_PYTORCH_PASS

    @classmethod
    def for_task(cls, task: Task, architecture: Architecture, weights: Weights, **fields: Any) -> Self:
        """The policy of weights that were learned on `task`. `fields` are `learned_by` and the other attributes."""
        function = feature_function(task)
        fields.setdefault("minimize", task.objective.minimize)
        return cls(
            architecture, weights, task.actions, task.codec, feature_function=function, task=task, **fields
        )

    @property
    def name(self) -> str:
        return f"{self.learned_by}, exploring" if self.epsilon else self.learned_by

    @property
    def q(self) -> NetworkQ:
        """The q-values, as ``q[state, action]``."""
        return NetworkQ(self)

    def q_values(self, state: Any, step: int = 0) -> np.ndarray:
        """Each action's value in a state, under `discount`.

        Parameters
        ----------
        state
            A state of the problem, or an environment's observation.
        step : int, default 0
            The step of the episode, which matters only under a horizon.

        Returns
        -------
        ndarray
            A value for each of `actions`, in the problem's units. A forbidden action has -inf, or +inf among costs.

        Raises
        ------
        PlayoutError
            If the state is not of the form that the network reads, or its q-values are not finite.

        Examples
        --------
        >>> import playout as po
        >>> policy = po.learn("cart-pole", po.DQN(), steps=1000, seed=0).policy
        >>> state = [0.0, 0.0, 0.05, 0.0]
        >>> int(policy.q_values(state).argmax()) == policy(state)
        True
        """
        values = self._unmasked_values(state, step)
        masked = np.where(self._allowed(state), values, -np.inf)
        return -masked if self.minimize else masked

    def weights(self, state: Any, step: int) -> np.ndarray:
        return self.weights_within(state, step, np.ones(len(self.actions), bool))

    def weights_within(self, state: Any, step: int, mask: np.ndarray) -> np.ndarray:
        values = self._unmasked_values(state, step)
        allowed = self._allowed(state) & mask
        if not allowed.any():
            allowed = mask
        probabilities = allowed * (self.epsilon / np.count_nonzero(allowed))
        probabilities[np.where(allowed, values, -np.inf).argmax()] += 1 - self.epsilon
        return probabilities

    def bind(self, task: Task) -> Self:
        if task is self.task:
            return self
        if len(task.actions) != len(self.actions) or not all(map(_same_label, task.actions, self.actions)):
            raise PlayoutError(
                f"The network chooses among {self.actions}, and {task.name} has {task.actions}."
            )
        function = feature_function(task) or self.feature_function
        if self.architecture.features.source == "function" and function is None:
            raise PlayoutError(
                f"The network reads a model's features(state), and {task.name} has no such method."
            )
        bound = dataclasses.replace(
            self, actions=task.actions, codec=task.codec, feature_function=function, task=task
        )
        bound.is_python |= bound._thread_actor().reading.entry.is_python
        return bound

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        return self.network_actor(sim).actor()

    def network_actor(self, sim: Simulator) -> NetworkActor:
        """A copy of the network that observes `sim`, for compiled code that needs its outputs."""
        network = self.architecture.build()
        network.load(self.parameters)
        return NetworkActor(network, self._reading(sim), self.architecture.features.horizon, self.epsilon)

    def _reading(self, sim: Simulator) -> Reading:
        if self._reader is None:
            self._reader = self.architecture.features.reader(self.codec, self.feature_function, self.task)
        return self._reader(sim)

    def _contents(self) -> storage.Contents:
        return storage.Contents(KIND, self._metadata(), self.parameters)

    def _metadata(self) -> dict[str, Any]:
        """What the file holds beside the weights. These names belong to the stored format."""
        architecture = self.architecture
        codec = self._plain_codec()
        module_kind = "conv" if architecture.is_convolutional else "module"
        return {
            "features": architecture.features.to_json(),
            "states": None if architecture.features.source == "function" else codec.describe(),
            "state_width": codec.width,
            "actions": store_actions(self.actions),
            "has_mask": self._has_mask(),
            "body": "perceptron" if architecture.module is None else module_kind,
            "module": None if architecture.module is None else type(architecture.module).__name__,
            "signature": architecture.signature,
            "hidden": architecture.hidden,
            "dueling": architecture.value_head,
            "learned_by": self.learned_by,
            "discount": self.discount,
            "unit": self.unit,
            "offset": self.offset,
            "epsilon": self.epsilon,
            **({"minimize": True} if self.minimize else {}),
        }

    @property
    def fingerprint(self) -> str:
        # Comparison folders hold this digest, so its text must never change.
        features = self.architecture.features
        inputs = (
            f"Features(source={features.source!r}, shape={features.shape}, categories={features.categories}, "
            f"horizon={features.horizon!r}, brightest={features.max_pixel!r})"
        )
        digest = hashlib.sha256(f"({self.epsilon!r}, {inputs}, {self.architecture.signature})".encode())
        if features.origins or features.bits:
            digest.update(repr((features.origins, features.bits)).encode())
        for name in sorted(self.parameters):
            digest.update(self.parameters[name].tobytes())
        return digest.hexdigest()[:32]

    def _plain_codec(self) -> Codec:
        """The codec of the states themselves, rather than of a table's rows."""
        if isinstance(self.codec, Listed):
            return self.codec.plain(np.zeros((1, 1), np.int64))[0]
        return self.codec

    def _has_mask(self) -> bool:
        """Whether it asks its problem which actions are allowed."""
        return self._thread_actor().reading.sim.has_mask

    def _thread_actor(self) -> NetworkActor:
        """This thread's own copy of the network, for questions from Python."""
        if not hasattr(self._local, "actor"):
            if self.task:
                sim = self.task.bystander()
            else:
                sim = Simulator(self.codec.width, len(self.actions), start=NOTHING, step=NOTHING)
            self._local.actor = self.network_actor(sim)
        return self._local.actor

    def _actor_in(self, state: Any) -> Any:
        """This thread's actor, with its simulator in `state`."""
        actor, codec = self._thread_actor(), self.codec
        if isinstance(codec, Boxed) and codec.layout and self.architecture.features.source != "function":
            # A boxed codec would take anything, and show the network zeros.
            Packed(codec.layout).encode(state)
        actor.reading.sim.state[:] = codec.encode(state)
        return actor

    def _unmasked_values(self, state: Any, step: int) -> np.ndarray:
        actor = self._actor_in(state)
        actor.observe(step)
        actor.network.inputs[0] = actor.observation
        outputs = actor.network.action_values(ONLINE, 1)[0, : len(self.actions)].astype(float)
        if not np.isfinite(outputs).all():
            raise PlayoutError(f"The network has no finite q-values for the state {brief(state)}.")
        return self.offset + self.unit * outputs

    def _allowed(self, state: Any) -> np.ndarray:
        """The actions allowed in the state that `_unmasked_values` was just given. Its own mask comes first."""
        sim = self._thread_actor().reading.sim
        allowed = np.zeros(len(self.actions), bool)
        allowed[sim.choices[: sim.list_allowed()]] = True
        given = state.get("action_mask", ()) if isinstance(state, dict) else ()
        obeys_masks = getattr(self.task and self.task.problem, "masks", None) is not False
        if obeys_masks and np.shape(given) == allowed.shape and np.any(given):
            return np.asarray(given, bool)
        return allowed

    def __reduce__(self) -> tuple[Any, ...]:
        problem = self.task.problem if self.task and (self.feature_function or self._has_mask()) else None
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return _unpickle, (fields | {"codec": self._plain_codec(), "task": None}, problem, type(self))

    def __repr__(self) -> str:
        exploring = f", epsilon={self.epsilon:g}" if self.epsilon else ""
        return f"{type(self).__name__}({self.architecture}{exploring})"


def _unpickle(
    fields: dict[str, Any], problem: Any, kind: type[NetworkPolicy] = NetworkPolicy
) -> NetworkPolicy:
    policy = kind(**fields)
    return policy if problem is None else policy.bind(prepare(problem))


def _same_label(a: Any, b: Any) -> bool:
    """Equal, or the same Enum member in a class that was defined again."""
    return a == b or getattr(a, "name", a) == getattr(b, "name", b)


class NetworkQ:
    """A network's q-values, as ``q[state, action]``, computed on demand.

    Under a horizon they are those of step 0, and ``q.at(step)`` gives the others.

    Examples
    --------
    >>> import playout as po
    >>> run = po.learn("cart-pole", po.DQN(), steps=1000, seed=0)
    >>> state = (0.0, 0.0, 0.05, 0.0)
    >>> run.q[state, 1] == run.policy.q_values(state)[1].item()
    True
    """

    def __init__(self, policy: NetworkPolicy, step: int = 0) -> None:
        self.policy = policy
        self.step = step
        self.actions = policy.actions.labels
        self.minimize = policy.minimize

    def at(self, step: int) -> NetworkQ:
        """The q-values at this `step` of an episode, from 0."""
        return NetworkQ(self.policy, step)

    def __getitem__(self, pair: tuple[Any, Any]) -> float:
        if type(pair) is not tuple or len(pair) != 2:
            raise UnknownStateError(f"Look up q[state, action], not q[{brief(pair)}].")
        state, action = pair
        return self.policy.q_values(state, self.step)[self.policy.actions.index(action)].item()

    def __repr__(self) -> str:
        return f"q[state, action] from a network ({self.policy.architecture})"


def restore(stored: storage.Stored, task: Task | None, network: ModuleLike | None) -> NetworkPolicy:
    """The policy that `NetworkPolicy.save` wrote. It may need its problem's `task`, or the user's `network`."""
    n_actions = len(restore_actions(stored.metadata["actions"]))
    architecture = _stored_architecture(stored, _stored_features(stored), n_actions, network)
    discount = stored.metadata.get("discount")
    return restore_bound(
        NetworkPolicy, stored, task, architecture, parameters=stored.arrays, discount=discount
    )


def restore_bound(
    kind: type[NetworkPolicy],
    stored: storage.Stored,
    task: Task | None,
    architecture: Architecture,
    **fields: Any,
) -> NetworkPolicy:
    """A policy of this `kind` with these `fields`, and the others from its file. It is bound to any `task`."""
    metadata, features = stored.metadata, architecture.features
    if task is None and (metadata["has_mask"] or features.source == "function"):
        needed = "features" if features.source == "function" else "allowed"
        raise PlayoutError(f"{stored.path} needs its problem's {needed}(): call po.load(path, problem).")
    unit, offset, epsilon = (float(metadata[name]) for name in ("unit", "offset", "epsilon"))
    stored.require(
        unit > 0 and math.isfinite(unit + offset) and 0 <= epsilon <= 1, "its scales are out of range"
    )
    if task is None:
        no_states = np.empty((0, metadata["state_width"]), np.int64)
        codec = restore_states(stored, metadata["states"], no_states).inner
    else:
        codec = task.codec
    policy = kind(
        architecture,
        actions=restore_actions(metadata["actions"]),
        codec=codec,
        learned_by=str(metadata.get("learned_by", "DQN")),  # Files that do not say are from that method.
        unit=unit,
        offset=offset,
        epsilon=epsilon,
        minimize=bool(metadata.get("minimize")),
        **fields,
    )
    if task is not None:
        policy = policy.bind(task)
    policy._thread_actor()  # Builds the network, so that weights that do not fit are refused now.
    return policy


def _stored_features(stored: storage.Stored) -> Features:
    """The features, checked, as kernels will trust their sizes."""
    features = Features.from_json(stored.metadata["features"])
    for name in "input.shift", "input.scale":
        stored.array(name, np.float32, (features.size,))
    stored.require(features.is_consistent(), "its inputs do not add up")
    return features


def check_layers(stored: storage.Stored, architecture: Architecture, prefix: str = "") -> None:
    """Refuse a file that lacks a perceptron's arrays, in their right shapes, under names with this `prefix`."""
    for name in "shift", "scale":
        stored.array(f"{prefix}input.{name}", np.float32, (architecture.features.size,))
    for i, (inputs, outputs) in enumerate(itertools.pairwise(architecture.sizes)):
        stored.array(f"{prefix}{i}.weight", np.float32, (outputs, inputs))
        stored.array(f"{prefix}{i}.bias", np.float32, (outputs,))


def _stored_architecture(
    stored: storage.Stored, features: Features, n_actions: int, network: ModuleLike | None
) -> Architecture:
    metadata = stored.metadata
    hidden = tuple(map(int, metadata["hidden"]))
    architecture = Architecture(features, n_actions, bool(metadata["dueling"]), hidden)
    if metadata["body"] == "perceptron":
        check_layers(stored, architecture)
        return architecture
    if metadata["body"] == "conv":
        network = "conv"
    if network is None:
        raise PlayoutError(
            f"{stored.path} has the weights of a {metadata['module']} but not its code: "
            "call po.load(path, network=...)."
        )
    architecture = architecture.with_module(network)
    saved = np.array(metadata["signature"], float)
    tolerance = 1e-3 * abs(saved).max(initial=0)
    if not np.allclose(architecture.signature, saved, rtol=0, atol=tolerance, equal_nan=True):
        raise PlayoutError(
            f"{stored.path} has the weights of another network than the one given: under the same weights, "
            f"the two give different outputs. Give the {metadata['module']} that was trained."
        )
    return architecture
