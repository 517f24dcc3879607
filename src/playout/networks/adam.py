"""The Adam optimiser (Kingma and Ba 2015), over one vector of weights."""

import math

import numpy as np

from playout.runtime.jit import compiler, inlined
from playout.runtime.struct import Struct
from playout.util.arrays import aligned_zeros

_TINY = np.float32(1e-30)  # The moments would decay from here into denormal numbers, which are slow.


class Adam(Struct):
    """Moving averages of each weight's gradient and of its square, after so many `steps`.

    `decay` is that of the squares. It and `epsilon` are the paper's by default.
    """

    steps: int

    def __init__(self, size: int, decay: float = 0.999, epsilon: float = 1e-8) -> None:
        super().__init__(
            first_moment=aligned_zeros(size, np.float32),
            second_moment=aligned_zeros(size, np.float32),
            steps=0,
            decay=decay,
            epsilon=epsilon,
        )

    def state(self) -> dict[str, np.ndarray]:
        """Its arrays, uncopied, by their names in a checkpoint."""
        return {"mean": self.first_moment, "square": self.second_moment}

    @inlined
    def step(self, weights: np.ndarray, gradient: np.ndarray, learning_rate: float, max_norm: float) -> None:
        """Move `weights` against `gradient`, which is first scaled down to a norm of at most `max_norm`."""
        clipping = min(max_norm / (_norm(gradient) + 1e-6), 1.0) if max_norm < np.inf else 1.0
        self.steps += 1
        _update(self, weights, gradient, np.float32(clipping), learning_rate)


@compiler(_nrt=False, fastmath={"reassoc", "contract"})
def _norm(vector: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(vector)):
        total += vector[i] * vector[i]
    return math.sqrt(total)


@compiler(_nrt=False, fastmath={"contract"})
def _update(
    adam: Adam, weights: np.ndarray, gradient: np.ndarray, clipping: np.float32, learning_rate: float
) -> None:
    first_moment, second_moment = adam.first_moment, adam.second_moment
    # Both bias corrections are folded into the step size and epsilon, which keeps them out of the loop.
    correction = math.sqrt(1 - adam.decay**adam.steps)
    step_size = np.float32(learning_rate * correction / (1 - 0.9**adam.steps))
    epsilon = np.float32(adam.epsilon * correction)
    decay = np.float32(adam.decay)
    renewal = np.float32(1 - adam.decay)
    for i in range(len(weights)):
        g = gradient[i] * clipping
        m = np.float32(0.9) * first_moment[i] + np.float32(0.1) * g
        v = decay * second_moment[i] + renewal * g * g
        first_moment[i] = np.float32(0) if abs(m) < _TINY else m
        second_moment[i] = max(v, _TINY)
        weights[i] -= step_size * m / (np.sqrt(v) + epsilon)
