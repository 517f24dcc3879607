"""The default backend: a multilayer perceptron, compiled."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from playout.networks.adam import Adam
from playout.networks.matrices import (
    PLAIN,
    RELU,
    RELU_GRADIENT,
    SQUAREPLUS,
    SQUAREPLUS_GRADIENT,
    block,
    multiply,
    padded,
    transpose,
)
from playout.networks.network import TARGET, Network, Weights
from playout.networks.soap import Soap
from playout.runtime.jit import inlined, kernel
from playout.runtime.pointer import FunctionPointer
from playout.runtime.struct import Struct
from playout.util.arrays import aligned_zeros

_LAYER = np.dtype([(name, "i8") for name in ("fan_in", "stride", "fan_out", "weights_at", "input_at")])
"""A layer sums `fan_in` inputs, the last of them a constant 1 for the bias, from rows of `stride` cells.

Its matrix begins at `weights_at` in the vector of weights, and its inputs at `input_at` in that of activations.
"""


class Perceptron(Struct):
    """All weights in one vector. `sizes` counts the inputs, each hidden layer's units, and the outputs.

    A hidden layer's matrix has a row per input. The last layer's has a row per output, as those are few. Hidden
    layers are padded with units whose weights are zero, and stay so.

    The units are rectified linear ones, or if `smooth`, squareplus. Those are not 0 at 0, so their layers must need
    no padding. The optimiser is Adam, or if `preconditioned`, `Soap`.
    """

    online: np.ndarray

    def __init__(
        self,
        sizes: Sequence[int],
        rows: int,
        seed: int = 0,
        *,
        smooth: bool = False,
        preconditioned: bool = False,
    ) -> None:
        assert not smooth or all(size == padded(size) for size in sizes[1:-1])
        rows = padded(rows)
        layers, n_weights, n_activations = _lay_out(sizes, rows)
        largest_transpose = max([rows * layers["stride"][-1], *(layers["stride"] * layers["fan_out"])[1:-1]])
        super().__init__(
            layers=layers,
            rows=rows,
            online=aligned_zeros(n_weights, np.float32),
            target=aligned_zeros(n_weights, np.float32),
            gradient=aligned_zeros(n_weights, np.float32),
            optimiser=Soap(_matrix_shapes(layers)) if preconditioned else Adam(n_weights),
            activation=SQUAREPLUS if smooth else RELU,
            activation_gradient=SQUAREPLUS_GRADIENT if smooth else RELU_GRADIENT,
            activations=aligned_zeros(n_activations, np.float32),
            deltas=aligned_zeros(
                n_activations, np.float32
            ),  # The loss's gradient at each hidden unit, before its activation.
            transposed=aligned_zeros(largest_transpose, np.float32),
            transposed_outputs=aligned_zeros(sizes[-1] * rows, np.float32).reshape(-1, rows),
        )
        self.sizes = list(sizes)
        self.forward = FunctionPointer(_forward, self)
        self.descend = FunctionPointer(_descend, self)
        self.update_target = FunctionPointer(_update_target, self)
        for fan_in, stride, _, _, at in layers.tolist():
            self.activations[at : at + rows * stride].reshape(rows, stride)[:, fan_in - 1] = 1
        rng = np.random.default_rng(seed)
        for name, part in self.parts(self.online):
            layer = int(name.partition(".")[0])
            part[...] = rng.uniform(-1, 1, part.shape) / math.sqrt(sizes[layer])  # As in torch.nn.Linear.
        self.target[:] = self.online

    def zeros(self, *shape: int) -> np.ndarray:
        return np.zeros(shape, np.float32)

    def parts(self, flat: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Views of each layer's `(outputs, inputs)` weights and its biases, by name."""
        for i, (fan_in, stride, fan_out, at, _) in enumerate(self.layers.tolist()):
            if i == len(self.layers) - 1:
                matrix = flat[at : at + fan_out * stride].reshape(fan_out, stride)
            else:
                matrix = flat[at : at + fan_in * fan_out].reshape(fan_in, fan_out).T
            yield f"{i}.weight", matrix[: self.sizes[i + 1], : self.sizes[i]]
            yield f"{i}.bias", matrix[: self.sizes[i + 1], fan_in - 1]

    def weights(self) -> Weights:
        return {name: part.copy() for name, part in self.parts(self.online)}

    def load(self, weights: Weights) -> None:
        for name, part in self.parts(self.online):
            part[...] = weights[name]
        self.target[:] = self.online

    def _stored_vectors(self) -> Weights:
        """The vectors that a checkpoint holds, by their names there."""
        return {"online": self.online, "lagged": self.target} | self.optimiser.state()

    def state(self) -> Weights:
        return self._stored_vectors() | {"updates": np.array([self.optimiser.steps])}

    def restore(self, state: Weights) -> None:
        for name, vector in self._stored_vectors().items():
            vector[:] = state[name]
        self.optimiser.steps = int(state["updates"][0])

    def precondition(self, output_gradients: np.ndarray, rotate: bool) -> None:
        """Show `Soap` the last minibatch, which had these gradients, and perhaps have it `rotate` its bases."""
        factors = []
        for i, (fan_in, stride, _, _, at) in enumerate(self.layers.tolist()):
            part = slice(at, at + len(output_gradients) * stride)
            inputs = self.activations[part].reshape(-1, stride)[:, :fan_in]
            if i:
                factors.append(self.deltas[part].reshape(-1, stride)[:, : self.sizes[i]])
            factors += [output_gradients, inputs] if i == len(self.layers) - 1 else [inputs]
        self.optimiser.observe(factors)
        if rotate:
            self.optimiser.rotate()

    @inlined
    def at_input(self, flat: np.ndarray, i: int) -> np.ndarray:
        """The part of `activations` or `deltas` that belongs to layer `i`'s input: a row per observation."""
        return block(flat, self.layers[i].input_at, self.rows, self.layers[i].stride)

    @inlined
    def matrix(self, flat: np.ndarray, i: int) -> np.ndarray:
        """The part of a vector of weights, or of their gradient, that belongs to layer `i`."""
        layer = self.layers[i]
        if i == len(self.layers) - 1:
            return block(flat, layer.weights_at, layer.fan_out, layer.stride)
        return block(flat, layer.weights_at, layer.fan_in, layer.fan_out)


def perceptron_of(network: Network) -> Perceptron:
    """The backend of a network that is known to be a perceptron."""
    assert isinstance(network.backend, Perceptron)
    return network.backend


def share_weights(copy: Network, original: Network) -> None:
    """Have a thread's own copy of a perceptron use the very weights of the original, from now on."""
    copy.shift = original.shift
    copy.scale = original.scale
    perceptron_of(copy).online = perceptron_of(original).online


def _lay_out(sizes: Sequence[int], rows: int) -> tuple[np.ndarray, int, int]:
    """Each layer's `_LAYER`, and the lengths of the vectors of weights and of activations."""
    layers = np.zeros(len(sizes) - 1, _LAYER)
    n_weights = n_activations = 0
    for i, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        is_last = i == len(layers) - 1
        fan_in = (padded(inputs) if i else inputs) + 1
        fan_out = outputs if is_last else padded(outputs)
        stride = padded(fan_in)
        layers[i] = fan_in, stride, fan_out, n_weights, n_activations
        n_weights += (stride if is_last else fan_in) * fan_out
        n_activations += rows * stride
    return layers, n_weights, n_activations


def _matrix_shapes(layers: np.ndarray) -> list[tuple[int, int]]:
    """The rows and columns of each layer's matrix."""
    hidden = layers[["fan_in", "fan_out"]][:-1].tolist()
    return [*hidden, layers[["fan_out", "stride"]][-1].tolist()]


@kernel
def _forward(mlp: Perceptron, network: Network, rows: int) -> int:
    weights = mlp.target if network.mode == TARGET else mlp.online
    last = len(mlp.layers) - 1
    x = mlp.at_input(mlp.activations, 0)
    if network.is_bytes:
        _standardise(x, network.input_bytes, network.shift, network.scale, rows)
    else:
        _standardise(x, network.input_floats, network.shift, network.scale, rows)
    for i in range(last):
        layer = mlp.layers[i]
        y = mlp.at_input(mlp.activations, i + 1)
        multiply(y, x, False, mlp.matrix(weights, i), (rows, layer.fan_in, layer.fan_out), mlp.activation, y)
        x = y

    # With few outputs, the processor's vectors are best laid along the batch, so the last layer is transposed.
    layer = mlp.layers[last]
    transposed = block(mlp.transposed, 0, x.shape[1], mlp.rows)
    transpose(transposed, x, rows, layer.fan_in)
    y = mlp.transposed_outputs
    shape = layer.fan_out, layer.fan_in, padded(rows)
    multiply(y, mlp.matrix(weights, last), False, transposed, shape, PLAIN, y)
    outputs = network.outputs
    for output in range(layer.fan_out):
        for row in range(rows):
            outputs[row, output] = y[output, row]
    return 0


@inlined
def _standardise(x: np.ndarray, inputs: np.ndarray, shift: np.ndarray, scale: np.ndarray, rows: int) -> None:
    for row in range(rows):
        for i in range(len(shift)):
            x[row, i] = (np.float32(inputs[row, i]) - shift[i]) * scale[i]


@kernel
def _descend(mlp: Perceptron, network: Network, rows: int) -> int:
    _backpropagate(mlp, network.output_gradients, rows)
    mlp.optimiser.step(mlp.online, mlp.gradient, network.learning_rate, network.max_gradient_norm)
    return 0


@inlined
def _backpropagate(mlp: Perceptron, output_gradients: np.ndarray, rows: int) -> None:
    """Fill `gradient`, from the activations of the last forward pass."""
    last = len(mlp.layers) - 1
    delta = output_gradients
    for i in range(last, -1, -1):
        layer = mlp.layers[i]
        x = mlp.at_input(mlp.activations, i)
        gradient = mlp.matrix(mlp.gradient, i)
        if i == last:
            multiply(gradient, delta, True, x, (layer.fan_out, rows, layer.stride), PLAIN, x)
        else:
            multiply(gradient, x, True, delta, (layer.fan_in, rows, layer.fan_out), PLAIN, x)
        if i > 0:
            units = layer.fan_in - 1
            weights = mlp.matrix(mlp.online, i)
            if i < last:  # The product needs a row per output, which only the last layer has.
                transposed = block(mlp.transposed, 0, layer.fan_out, layer.stride)
                transpose(transposed, weights, units, layer.fan_out)
                weights = transposed
            earlier_delta = mlp.at_input(mlp.deltas, i)
            multiply(
                earlier_delta, delta, False, weights, (rows, layer.fan_out, units), mlp.activation_gradient, x
            )
            delta = earlier_delta


@kernel
def _update_target(mlp: Perceptron, network: Network, _: int) -> int:
    target, online = mlp.target, mlp.online
    tau = np.float32(network.tau)
    kept = np.float32(1 - network.tau)
    for i in range(len(target)):
        target[i] = kept * target[i] + tau * online[i]
    return 0
