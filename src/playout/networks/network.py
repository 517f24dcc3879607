"""All that the learning loop knows of a network: q-values for a batch, a gradient step, and a sync."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from playout.runtime.jit import inlined
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.struct import Struct

ONLINE, TARGET, TRAINING = range(3)
"""The weights that a pass uses. `TRAINING` is `ONLINE`, remembered for the `descend` that follows."""

Weights = dict[str, np.ndarray]


class Backend(Protocol):
    """What stands behind a `Network`. Its entries take `(data, network, rows)`."""

    forward: FunctionPointer
    """Fills `outputs` from `inputs`, with the weights that `which` names."""

    descend: FunctionPointer
    """One Adam step at `rate`, given `slopes`: the loss's gradient at the outputs. Its norm is cut to `clip`."""

    sync: FunctionPointer
    """Moves the lagged weights the `share` of the way to the online ones."""

    def zeros(self, *shape: int) -> np.ndarray:
        """A float32 array for the network's inputs or outputs, in the memory that suits this body."""

    def weights(self) -> Weights:
        """A copy of the online weights."""

    def load(self, weights: Weights) -> None:
        """Set the online and the lagged weights."""

    def state(self) -> Weights:
        """The lagged weights and the optimiser too, for a checkpoint."""

    def restore(self, state: Weights) -> None: ...


class Network(Struct):
    """A body with room for `rows` observations, each of `size` numbers or bytes in `words` cells of `inputs`.

    The body sees `(observation - shift) * scale`. A dueling body (Wang et al. 2016) has one more output than there
    are actions: the advantages, then the state's value.
    """

    def __init__(
        self, body: Backend, rows: int, size: int, words: int, is_bytes: bool, n_actions: int, dueling: bool
    ) -> None:
        inputs, scale = body.zeros(rows, words), body.zeros(size)
        scale[:] = 1
        super().__init__(
            inputs=inputs.view(np.int32),  # Copied as integers, which keeps every bit.
            input_floats=inputs,
            input_bytes=inputs.view(np.uint8),
            is_bytes=is_bytes,
            shift=body.zeros(size),
            scale=scale,
            outputs=body.zeros(rows, n_actions + dueling),
            slopes=body.zeros(rows, n_actions + dueling),
            n_actions=n_actions,
            dueling=dueling,
            which=ONLINE,
            rate=0.0,
            clip=np.inf,
            share=1.0,
            forward_pointer=body.forward,
            descend_pointer=body.descend,
            sync_pointer=body.sync,
        )
        self.body = body

    def weights(self) -> Weights:
        """A copy of all that the online q-values depend on."""
        return self.body.weights() | {"input.shift": self.shift.copy(), "input.scale": self.scale.copy()}

    def load(self, weights: Weights) -> None:
        weights = dict(weights)
        self.shift[:], self.scale[:] = weights.pop("input.shift"), weights.pop("input.scale")
        self.body.load(weights)

    @inlined
    def forward(self, which: int, rows: int) -> np.ndarray:
        """The q-values of the first `rows` inputs, in the first `n_actions` columns. The next pass overwrites them."""
        self.which = which
        call(self.forward_pointer, self, rows)
        q, count = self.outputs, self.n_actions
        if self.dueling:
            for row in range(rows):
                total = np.float32(0)
                for action in range(count):
                    total += q[row, action]
                for action in range(count):
                    q[row, action] += q[row, count] - total / np.float32(count)
        return q

    @inlined
    def descend(self, actions: np.ndarray, slopes: np.ndarray, rate: float) -> None:
        """Take a step, given the loss's gradient at each row's q-value for one action. At the others it is zero."""
        at_outputs, count = self.slopes, self.n_actions
        at_outputs.fill(0)
        for row in range(len(actions)):
            if self.dueling:
                at_outputs[row, :count] = -slopes[row] / count
                at_outputs[row, count] = slopes[row]
            at_outputs[row, actions[row]] += slopes[row]
        self.rate = rate
        call(self.descend_pointer, self, len(actions))

    @inlined
    def sync(self, share: float) -> None:
        self.share = share
        call(self.sync_pointer, self, 0)
