"""The scales of the networks' inputs and outputs, which follow the paths as the policy improves."""

import numpy as np

from playout.networks.network import Network
from playout.networks.perceptron import perceptron_of

_RENEWAL = 0.3


def follow_inputs(network: Network, inputs: np.ndarray, is_first: bool) -> None:
    """Move the standardisation of the leading inputs towards that of a batch. After the first, no output changes."""
    size = inputs.shape[1]
    columns = inputs.T.astype(float, order="C")
    mean = columns.mean(axis=1)
    # A rare value must not become a huge one.
    spread = np.maximum(columns.std(axis=1), np.ptp(columns, axis=1) / 5)
    is_flag = ((columns == 0) | (columns == 1)).all(axis=1)
    shift, scale = network.shift[:size], network.scale[:size]
    spread = np.where(is_flag, 0.5, np.where(spread > 0, spread, 1 / scale))
    if not is_first:
        mean = shift + _RENEWAL * (mean - shift)
        spread = 1 / scale + _RENEWAL * (spread - 1 / scale)
        weights, biases = _layer(network, 0)
        biases += weights[:, :size] @ ((mean - shift) * scale)
        weights[:, :size] *= scale * spread
    shift[:] = mean
    scale[:] = 1 / spread


def follow_unit(network: Network, unit: float, wanted: float) -> float:
    """Move the `unit` of the outputs towards one that is `wanted`, and return it. What they stand for is unchanged."""
    if not wanted > 0:
        return unit
    new = unit * (wanted / unit) ** _RENEWAL if unit else wanted
    for part in _layer(network, -1):
        part *= unit / new
    return new


def _layer(network: Network, index: int) -> list[np.ndarray]:
    """Views of a layer's weights and biases."""
    backend = perceptron_of(network)
    parts = [part for _, part in backend.parts(backend.online)]
    return [parts[2 * index], parts[2 * index + 1]]
