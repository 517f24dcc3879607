"""A network as compiled code sees it: a forward pass over a batch, a gradient step, and a copy of its weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from playout.runtime.jit import inlined
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.struct import Struct

ONLINE, TARGET, TRAINING = range(3)
"""The modes of a forward pass.

`ONLINE` uses the weights that are being trained, and `TARGET` a copy that changes only in `Network.update_target`.
`TRAINING` is `ONLINE`, and keeps the activations for the `Network.descend` that follows.
"""

Weights = dict[str, np.ndarray]


def named_under(prefix: str, arrays: Mapping[str, Any]) -> Weights:
    """Copies of the arrays whose names begin with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): np.array(x) for name, x in arrays.items() if name.startswith(prefix)}


class Backend(Protocol):
    """What holds a `Network`'s weights and does its arithmetic. Its functions take `(data, network, rows)`."""

    forward: FunctionPointer
    """Fills the network's `outputs` from its `inputs`, in its `mode`."""

    descend: FunctionPointer
    """Backpropagates `output_gradients`, clips to `max_gradient_norm`, and takes an Adam step at `learning_rate`."""

    update_target: FunctionPointer
    """Moves the target weights the fraction `tau` of the way to the online ones."""

    def zeros(self, *shape: int) -> np.ndarray:
        """A float32 array for the network's inputs or outputs, in the memory that suits this backend."""

    def weights(self) -> Weights:
        """A copy of the online weights."""

    def load(self, weights: Weights) -> None:
        """Set the online and the target weights."""

    def state(self) -> Weights:
        """Both sets of weights and the optimiser's state, by their names in a checkpoint."""

    def restore(self, state: Weights) -> None:
        """Take up what `state` gave."""


class Network(Struct):
    """A backend with room for a batch of `rows` observations.

    An observation is `size` floats or bytes, which fill a row of `width` 32-bit cells in `inputs`. The first layer
    receives `(observation - shift) * scale`. There is an output for each action and, with a `value_head`, a last
    one for the state's value.
    """

    shift: np.ndarray
    scale: np.ndarray

    def __init__(
        self,
        backend: Backend,
        *,
        rows: int,
        size: int,
        width: int,
        is_bytes: bool,
        n_actions: int,
        value_head: bool,
    ) -> None:
        inputs = backend.zeros(rows, width)
        scale = backend.zeros(size)
        scale[:] = 1
        n_outputs = n_actions + value_head
        super().__init__(
            inputs=inputs.view(np.int32),  # Copied as integers, which keeps every bit.
            input_floats=inputs,
            input_bytes=inputs.view(np.uint8),
            is_bytes=is_bytes,
            shift=backend.zeros(size),
            scale=scale,
            outputs=backend.zeros(rows, n_outputs),
            output_gradients=backend.zeros(rows, n_outputs),
            n_actions=n_actions,
            value_head=value_head,
            max_gradient_norm=np.inf,
            # These three are arguments on their way to the backend.
            mode=ONLINE,
            learning_rate=0.0,
            tau=1.0,
            forward_pointer=backend.forward,
            descend_pointer=backend.descend,
            update_target_pointer=backend.update_target,
        )
        self.backend = backend

    def weights(self) -> Weights:
        """A copy of all that the online outputs depend on."""
        return self.backend.weights() | {"input.shift": self.shift.copy(), "input.scale": self.scale.copy()}

    def load(self, weights: Weights) -> None:
        """Take up what `weights` gave, as the online and the target weights."""
        weights = dict(weights)
        self.shift[:] = weights.pop("input.shift")
        self.scale[:] = weights.pop("input.scale")
        self.backend.load(weights)

    @inlined
    def forward(self, mode: int, rows: int) -> np.ndarray:
        """The outputs for the first `rows` inputs. The next pass overwrites them."""
        self.mode = mode
        call(self.forward_pointer, self, rows)
        return self.outputs

    @inlined
    def action_values(self, mode: int, rows: int) -> np.ndarray:
        """A forward pass whose first `n_actions` columns are read as q-values.

        With a value head the actions' outputs are advantages: q = value + advantage - mean advantage, as in the
        dueling network of Wang et al. 2016.
        """
        q = self.forward(mode, rows)
        n_actions = self.n_actions
        if self.value_head:
            for row in range(rows):
                total = np.float32(0)
                for action in range(n_actions):
                    total += q[row, action]
                for action in range(n_actions):
                    q[row, action] += q[row, n_actions] - total / np.float32(n_actions)
        return q

    @inlined
    def descend(self, rows: int, learning_rate: float) -> None:
        """Take a gradient step after a `TRAINING` pass, with the loss's gradient in `output_gradients`."""
        self.learning_rate = learning_rate
        call(self.descend_pointer, self, rows)

    @inlined
    def update_target(self, tau: float) -> None:
        """Move the target weights the fraction `tau` of the way to the online ones. 1 copies them."""
        self.tau = tau
        call(self.update_target_pointer, self, 0)
