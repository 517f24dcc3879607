"""Standardising a network's inputs, from running statistics of the observations."""

import numpy as np

from playout.networks.features import Features
from playout.networks.network import Network


class InputStatistics:
    """Sums and extremes of each input, over `count` observations. An image has none, as its range is known."""

    def __init__(self, features: Features) -> None:
        self.size = size = 0 if features.max_pixel else features.size
        self.dtype = np.uint8 if features.source == "bytes" else np.float32
        self.count = 0
        self.origin = np.zeros(size)  # Sums are taken from here, so that a large offset costs no precision.
        self.sum = np.zeros(size)
        self.sum_of_squares = np.zeros(size)
        self.low = np.full(size, np.inf)
        self.high = np.full(size, -np.inf)
        self.is_binary = np.ones(size, bool)

    @np.errstate(all="ignore")  # It is for the learner to report numbers that are not finite.
    def add(self, observations: np.ndarray) -> None:
        """Count one or more observations, laid out as the rows of `Network.inputs` are."""
        x = observations.view(self.dtype)[:, : self.size].T.astype(float, order="C")
        if not self.count:
            self.origin[:] = x[:, 0]
        self.low = np.minimum(self.low, x.min(axis=1))
        self.high = np.maximum(self.high, x.max(axis=1))
        self.is_binary &= ((x == 0) | (x == 1)).all(axis=1)
        x -= self.origin[:, None]
        self.count += x.shape[1]
        self.sum += x.sum(axis=1)
        self.sum_of_squares += (x * x).sum(axis=1)

    @np.errstate(all="ignore")
    def standardise(self, network: Network, tolerance: float = 1.0) -> bool:
        """Set the network's shift and scale for the inputs that are not binary, and return whether any changed.

        An input is left alone while its scale is right to within the factor `tolerance`, and its shift to within as
        many standard deviations. With 1, all are set.
        """
        if not self.count:
            return False
        mean = self.sum / self.count
        deviation = np.sqrt(np.maximum(self.sum_of_squares / self.count - mean**2, 0))
        mean += self.origin
        spread = np.maximum(
            deviation, (self.high - self.low) / 10
        )  # A rare value must not become a huge one.
        spread = np.where(spread > 1e-30, spread, np.maximum(abs(mean), 1))
        ratio = spread * network.scale
        drift = abs(mean - network.shift) / spread
        stale = ~self.is_binary & ((ratio >= tolerance) | (ratio <= 1 / tolerance) | (drift >= tolerance))
        network.shift[stale] = mean[stale]
        network.scale[stale] = 1 / spread[stale]
        return bool(stale.any())
