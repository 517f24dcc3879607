"""Fitting the network to the search's policies and values."""

import math

import numpy as np

from playout.networks.architecture import Architecture
from playout.networks.flags import FlagEncoder
from playout.networks.network import TRAINING, Network
from playout.networks.perceptron import perceptron_of
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import Random
from playout.runtime.struct import Struct
from playout.selfplay.replay import FORBIDDEN, Positions

BATCH = 256
VALUE_WEIGHT = 2.0
WEIGHT_DECAY = 0.02
WARM_UP = 30  # The gradient steps over which the learning rate rises.
AVERAGED_STEPS = 150  # The search plays with the mean of the weights over about this many gradient steps.
LEAST_WINDOW = 5_000  # Batches come from the later half of all the positions, or from this many.

_FIRST_LAYER_DEVIATION = 0.15  # Few inputs are set, so their weights start larger than usual.
_LARGEST_TARGET = 2.0  # In wins. With its luck taken out, a return may be somewhat more than one.
_TRAINING_STREAM = 5


class Trainer(Struct):
    """The network under training. Its target weights are the moving average that the search plays with.

    A value is `offset + unit * output`, or `unit * tanh(output)` if it `is_bounded`.
    """

    network: Network
    unit: float
    offset: float
    updates: int

    def __init__(
        self, architecture: Architecture, encoder: FlagEncoder, replay: Positions, seed: int
    ) -> None:
        network = architecture.build(BATCH, seed)
        super().__init__(
            network=network,
            encoder=encoder,
            replay=replay,
            rng=Random(seed, _TRAINING_STREAM),
            rows=np.zeros(BATCH, np.int64),
            unit=1.0,
            offset=0.0,
            is_bounded=False,
            updates=0,
        )
        self.mlp = perceptron_of(network)
        first, *_, last, last_bias = (part for _, part in self.mlp.parts(self.mlp.online))
        first[...] = np.random.default_rng(seed).normal(0, _FIRST_LAYER_DEVIATION, first.shape)
        last[...] = last_bias[...] = 0  # Every prior starts equal, and every value at `offset`.
        self.mlp.target[:] = self.mlp.online

    def train(self, steps: int, learning_rate: float) -> None:
        """Take so many gradient steps, and bring the average of the weights up to date."""
        if not steps:
            return
        _descend(self, steps, learning_rate)
        self.mlp.online[:] *= np.float32(math.exp(-WEIGHT_DECAY * learning_rate * steps))
        span = min(AVERAGED_STEPS, self.updates / 8)  # Early on, older weights are much worse.
        self.network.update_target(1 - math.exp(-steps / span))

    def rescale(self, offset: float, unit: float) -> None:
        """Measure values from a new offset in a new unit, and keep them as they are (van Hasselt and others 2016)."""
        for weights in (self.mlp.online, self.mlp.target) if self.updates else ():
            *_, last, last_bias = (part for _, part in self.mlp.parts(weights))
            last[-1] *= self.unit / unit
            last_bias[-1] = (self.unit * float(last_bias[-1]) + self.offset - offset) / unit
        self.offset = offset
        self.unit = unit


@kernel
def _descend(trainer: Trainer, steps: int, learning_rate: float) -> None:
    network, replay = trainer.network, trainer.replay
    for _ in range(steps):
        _sample(trainer)
        outputs = network.forward(TRAINING, BATCH)
        for i in range(BATCH):
            row = trainer.rows[i]
            gradient = network.output_gradients[i]
            _policy_gradient(outputs[i], replay.priors[row], gradient)
            gradient[network.n_actions] = _value_gradient(
                trainer, outputs[i, network.n_actions], replay.values[row]
            )
        trainer.updates += 1
        network.descend(BATCH, learning_rate * min(trainer.updates / WARM_UP, 1.0))


@inlined
def _sample(trainer: Trainer) -> None:
    """Draw a batch of recent positions into `rows` and the network's inputs."""
    replay, encoder, inputs = trainer.replay, trainer.encoder, trainer.network.input_floats
    capacity = len(replay.values)
    window = min(replay.count, capacity, max(replay.count // 2, LEAST_WINDOW))
    for i in range(BATCH):
        trainer.rows[i] = (replay.count - 1 - trainer.rng.below(window)) % capacity
    for i in range(BATCH):
        row = trainer.rows[i]
        for j in range(inputs.shape[1]):
            inputs[i, j] = 0
        for j in range(encoder.encode(replay.words[row], np.int64(replay.players[row]), replay.steps[row])):
            inputs[i, encoder.indices[j]] += encoder.values[j]


@inlined
def _policy_gradient(logits: np.ndarray, target: np.ndarray, gradient: np.ndarray) -> None:
    """That of the cross-entropy between the target and the softmax of the allowed actions' logits."""
    highest = np.float32(-np.inf)
    for action in range(len(target)):
        if target[action] != FORBIDDEN:
            highest = max(highest, logits[action])
    total = np.float32(0)
    for action in range(len(target)):
        gradient[action] = 0
        if target[action] != FORBIDDEN:
            gradient[action] = math.exp(max(logits[action] - highest, np.float32(-20)))
            total += gradient[action]
    for action in range(len(target)):
        gradient[action] = (gradient[action] / total - max(target[action], np.float32(0))) / BATCH


@inlined
def _value_gradient(trainer: Trainer, output: float, value: float) -> float:
    """That of the squared error or, for a value between a loss and a win, of the cross-entropy."""
    target = (value - trainer.offset) / trainer.unit
    if trainer.is_bounded:
        return (
            VALUE_WEIGHT * (math.tanh(output) - min(max(target, -_LARGEST_TARGET), _LARGEST_TARGET)) / BATCH
        )
    return VALUE_WEIGHT * (output - target) / BATCH
