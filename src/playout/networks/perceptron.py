"""The default network: a multilayer perceptron with rectifiers, and Adam, compiled."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from playout.networks.matrices import GATE, PLAIN, RECTIFY, aligned, block, multiply, padded, transpose
from playout.networks.network import TARGET, Network, Weights
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.pointer import FunctionPointer
from playout.runtime.struct import Struct

_LAYER = np.dtype([(name, "i8") for name in ("depth", "stride", "width", "weights_at", "input_at")])
"""A layer sums `depth` inputs, the last of them a constant 1 for the bias, from rows of `stride` cells."""

_SAVED = "online", "lagged", "mean", "square"
_NEGLIGIBLE = np.float32(1e-30)  # Adam's moments would decay from here into denormal numbers, which are slow.


class Perceptron(Struct):
    """All weights in one vector. `sizes` counts the inputs, each hidden layer's units, and the outputs.

    A hidden layer's matrix has a row per input. The last layer's has a row per output, as those are few. Hidden
    layers are padded with units whose weights are zero, and stay so.
    """

    def __init__(self, sizes: Sequence[int], rows: int, seed: int = 0) -> None:
        rows = padded(rows)
        layers, weights, cells = np.zeros(len(sizes) - 1, _LAYER), 0, 0
        for i, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            depth, is_last = (padded(inputs) if i else inputs) + 1, i == len(layers) - 1
            layers[i] = depth, padded(depth), outputs if is_last else padded(outputs), weights, cells
            weights += (padded(depth) if is_last else depth) * int(layers[i]["width"])
            cells += rows * padded(depth)
        turned = max([rows * layers["stride"][-1], *(layers["stride"] * layers["width"])[1:-1]])
        super().__init__(
            layers=layers,
            rows=rows,
            **{name: aligned(weights) for name in (*_SAVED, "gradient")},
            updates=0,
            activations=aligned(cells),
            errors=aligned(cells),
            turned=aligned(turned),
            by_output=aligned(sizes[-1] * rows).reshape(-1, rows),
        )
        self.sizes = list(sizes)
        self.forward, self.descend, self.sync = (
            FunctionPointer(f, self) for f in (_forward, _descend, _sync)
        )
        for depth, stride, _, _, at in layers.tolist():
            self.activations[at : at + rows * stride].reshape(rows, stride)[:, depth - 1] = 1
        rng = np.random.default_rng(seed)
        for name, part in self.parts(self.online):
            part[...] = rng.uniform(-1, 1, part.shape) / math.sqrt(sizes[int(name.partition(".")[0])])
        self.lagged[:] = self.online

    def zeros(self, *shape: int) -> np.ndarray:
        return np.zeros(shape, np.float32)

    def parts(self, flat: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Views of each layer's `(outputs, inputs)` weights and its biases, by name."""
        for i, (depth, stride, width, at, _) in enumerate(self.layers.tolist()):
            if i == len(self.layers) - 1:
                matrix = flat[at : at + width * stride].reshape(width, stride)
            else:
                matrix = flat[at : at + depth * width].reshape(depth, width).T
            yield f"{i}.weight", matrix[: self.sizes[i + 1], : self.sizes[i]]
            yield f"{i}.bias", matrix[: self.sizes[i + 1], depth - 1]

    def weights(self) -> Weights:
        return {name: cells.copy() for name, cells in self.parts(self.online)}

    def load(self, weights: Weights) -> None:
        for name, cells in self.parts(self.online):
            cells[...] = weights[name]
        self.lagged[:] = self.online

    def state(self) -> Weights:
        return {name: getattr(self, name) for name in _SAVED} | {"updates": np.array([self.updates])}

    def restore(self, state: Weights) -> None:
        for name in _SAVED:
            getattr(self, name)[:] = state[name]
        self.updates = int(state["updates"][0])

    @inlined
    def at_input(self, cells: np.ndarray, i: int) -> np.ndarray:
        """The part of `activations` or `errors` that belongs to layer `i`'s input: a row per observation."""
        return block(cells, self.layers[i].input_at, self.rows, self.layers[i].stride)

    @inlined
    def matrix(self, flat: np.ndarray, i: int) -> np.ndarray:
        layer = self.layers[i]
        if i == len(self.layers) - 1:
            return block(flat, layer.weights_at, layer.width, layer.stride)
        return block(flat, layer.weights_at, layer.depth, layer.width)


@kernel
def _forward(mlp: Perceptron, network: Network, rows: int) -> int:
    weights, last = mlp.lagged if network.which == TARGET else mlp.online, len(mlp.layers) - 1
    x = mlp.at_input(mlp.activations, 0)
    if network.is_bytes:
        _standardise(x, network.input_bytes, network.shift, network.scale, rows)
    else:
        _standardise(x, network.input_floats, network.shift, network.scale, rows)
    for i in range(last):
        layer, y = mlp.layers[i], mlp.at_input(mlp.activations, i + 1)
        multiply(y, x, False, mlp.matrix(weights, i), (rows, layer.depth, layer.width), RECTIFY, y)
        x = y
    # With few outputs, vectors are best laid along the batch.
    layer, turned, y = mlp.layers[last], block(mlp.turned, 0, x.shape[1], mlp.rows), mlp.by_output
    transpose(turned, x, rows, layer.depth)
    multiply(y, mlp.matrix(weights, last), False, turned, (layer.width, layer.depth, padded(rows)), PLAIN, y)
    outputs = network.outputs
    for output in range(layer.width):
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
    last = len(mlp.layers) - 1
    error = network.slopes
    for i in range(last, -1, -1):
        layer, x, gradient = mlp.layers[i], mlp.at_input(mlp.activations, i), mlp.matrix(mlp.gradient, i)
        if i == last:
            multiply(gradient, error, True, x, (layer.width, rows, layer.stride), PLAIN, x)
        else:
            multiply(gradient, x, True, error, (layer.depth, rows, layer.width), PLAIN, x)
        if i > 0:
            back, units = mlp.matrix(mlp.online, i), layer.depth - 1
            if i < last:
                matrix, back = back, block(mlp.turned, 0, layer.width, layer.stride)
                transpose(back, matrix, units, layer.width)
            earlier = mlp.at_input(mlp.errors, i)
            multiply(earlier, error, False, back, (rows, layer.width, units), GATE, x)
            error = earlier
    shrink = min(network.clip / (_norm(mlp.gradient) + 1e-6), 1.0) if network.clip < np.inf else 1.0
    mlp.updates += 1
    _adam(mlp.online, mlp.gradient, np.float32(shrink), mlp.mean, mlp.square, network.rate, mlp.updates)
    return 0


@compiler(_nrt=False, fastmath={"reassoc", "contract"})
def _norm(vector: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(vector)):
        total += vector[i] * vector[i]
    return math.sqrt(total)


@compiler(_nrt=False, fastmath={"contract"})
def _adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    shrink: np.float32,
    mean: np.ndarray,
    square: np.ndarray,
    rate: float,
    t: int,
) -> None:
    """Step number `t` of Adam (Kingma and Ba 2015), with their constants."""
    root = math.sqrt(1 - 0.999**t)
    size, epsilon = np.float32(rate * root / (1 - 0.9**t)), np.float32(1e-8 * root)
    for i in range(len(weights)):
        g = gradient[i] * shrink
        m = np.float32(0.9) * mean[i] + np.float32(0.1) * g
        v = np.float32(0.999) * square[i] + np.float32(0.001) * g * g
        mean[i], square[i] = np.float32(0) if abs(m) < _NEGLIGIBLE else m, max(v, _NEGLIGIBLE)
        weights[i] -= size * m / (np.sqrt(v) + epsilon)


@kernel
def _sync(mlp: Perceptron, network: Network, _: int) -> int:
    lagged, online, share, rest = (
        mlp.lagged,
        mlp.online,
        np.float32(network.share),
        np.float32(1 - network.share),
    )
    for i in range(len(lagged)):
        lagged[i] = rest * lagged[i] + share * online[i]
    return 0
