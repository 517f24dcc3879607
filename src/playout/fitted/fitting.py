"""Fitting the two networks to what a round has found."""

from typing import NamedTuple

import numpy as np

from playout.networks.network import TRAINING, Network
from playout.runtime.jit import inlined, kernel, routine

MINIBATCH = 128
_LEAST_WEIGHT = 0.003

GAPS_PER_UNIT = 6.0
"""The advantage network's unit, in typical gaps between the q-values of the two best options."""

# A huge penalty must not use up the network. So in its units, no target is further below the best than `_FARTHEST`,
# nor further than `_FAR` if the option already seems `_POOR`.
_POOR, _FAR, _FARTHEST = 4.0, 8.0, 100.0


class Tried(NamedTuple):
    """For each state: how many options were tried, their places among the outputs, and their q-values in units."""

    counts: np.ndarray
    outputs: np.ndarray
    q: np.ndarray


@routine
def lambda_errors(residuals: np.ndarray, traces: np.ndarray, decay: float) -> np.ndarray:
    """How far each state's lambda-return is above its value: the fading sum of the residuals along its path."""
    errors = residuals.copy()
    for path in range(len(errors)):
        for t in range(errors.shape[1] - 2, -1, -1):
            errors[path, t] += decay * traces[path, t] * errors[path, t + 1]
    return errors


@kernel
def fit_values(
    network: Network, inputs: np.ndarray, targets: np.ndarray, order: np.ndarray, rate: float
) -> None:
    """Least squares, by a gradient step on each minibatch of the rows in `order`."""
    for first in range(0, len(order) - MINIBATCH + 1, MINIBATCH):
        rows = order[first : first + MINIBATCH]
        outputs = _forward(network, inputs, rows)
        for i, row in enumerate(rows):
            network.output_gradients[i, 0] = (outputs[i, 0] - targets[row]) / MINIBATCH
        network.descend(MINIBATCH, rate)


@kernel
def fit_advantages(
    network: Network, inputs: np.ndarray, tried: Tried, order: np.ndarray, rate: float
) -> None:
    """Weighted least squares on the differences between the options that were `tried` in a state."""
    gradients = network.output_gradients
    for first in range(0, len(order) - MINIBATCH + 1, MINIBATCH):
        rows = order[first : first + MINIBATCH]
        outputs = _forward(network, inputs, rows)
        for i, row in enumerate(rows):
            count = tried.counts[row]
            _fill_gradient(gradients[i], outputs[i], tried.outputs[row, :count], tried.q[row, :count])
        network.descend(MINIBATCH, rate)


@inlined
def _fill_gradient(gradient: np.ndarray, outputs: np.ndarray, places: np.ndarray, q: np.ndarray) -> None:
    """The loss's gradient in one state. A common shift of the outputs costs nothing."""
    highest = highest_q = -np.inf
    for k, place in enumerate(places):
        highest = max(highest, outputs[place])
        highest_q = max(highest_q, q[k])
    for place in range(len(gradient)):
        gradient[place] = 0
    total_weight = total_error = 0.0
    for k, place in enumerate(places):
        shortfall = highest - outputs[place]
        target = max(q[k] - highest_q, -_FAR if shortfall > _POOR else -_FARTHEST)
        gradient[place] = outputs[place] - target
        total_weight += _weight(shortfall)
        total_error += _weight(shortfall) * gradient[place]
    for place in places:
        error = gradient[place] - total_error / total_weight
        gradient[place] = _weight(highest - outputs[place]) * error / MINIBATCH


@inlined
def _weight(shortfall: float) -> float:
    """An option counts for less the worse it seems, since all that matters of a poor one is that it is poor."""
    return 1 / (1 + GAPS_PER_UNIT * shortfall) ** 2 + _LEAST_WEIGHT


@inlined
def _forward(network: Network, inputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    batch = network.input_floats
    for i, row in enumerate(rows):
        for j in range(batch.shape[1]):
            batch[i, j] = inputs[row, j]
    return network.forward(TRAINING, len(rows))
