"""Reduced rank extrapolation (Eddy, 1979) of the sweeps that evaluate a policy.

In a table that mixes well but seldom terminates, the error has a few parts that shrink very slowly. A jump to where
the last sweeps are heading removes them, which solves such a table about ten times as fast. It does not pay without
termination, where the error bounds already allow for the slowest part. A poor jump costs only time.
"""

import numpy as np

SWEEPS_PER_JUMP = 8
SAMPLE_SIZE = 256  # A jump is fitted to the changes in this many states.
FAST = 0.6  # While each sweep shrinks the change to this fraction, jumps are not worth their cost.
PROMISE = 0.7  # A jump must promise to shrink the change to this fraction.


class Extrapolation:
    """Watches the sweeps of one policy, and after every few moves the values ahead."""

    def __init__(self, n_states: int) -> None:
        self._n_states = n_states
        self._history: list[np.ndarray] = []  # The values after each sweep since the last jump.
        self._change = np.inf
        self._is_slow = False
        self._before_last_jump: np.ndarray | None = None  # Kept until a sweep has confirmed the jump.
        self._before_first_jump: np.ndarray | None = None

    def after_sweep(self, values: np.ndarray, change: float) -> float:
        """Take note of a sweep, and perhaps move `values`. Return the size of the change that now stands."""
        before_jump = self._before_last_jump
        self._before_last_jump = None
        if before_jump is not None and not change <= self._change:  # The sample was misleading.
            values[:] = before_jump
            return self._change
        self._is_slow |= change > FAST * self._change
        self._change = change
        if self._is_slow:
            self._history.append(values.copy())
        if len(self._history) > SWEEPS_PER_JUMP:
            self._jump(values)
            self._history = []
        return change

    def undo(self, values: np.ndarray) -> None:
        """Go back to before the first jump, since other methods do better from plain sweeps' values."""
        if self._before_first_jump is not None:
            values[:] = self._before_first_jump

    def _jump(self, values: np.ndarray) -> None:
        """Move to the affine combination of the recent values that the next sweep would change least."""
        sample = _sample_of(self._n_states)
        sampled = np.array([past[sample] for past in self._history])
        changes = np.diff(sampled, axis=0)
        last = changes[-1]
        differences = (last - changes[:-1]).T
        weights = np.linalg.lstsq(differences, last, rcond=1e-12)[0]
        remainder = last - differences @ weights
        # Where values drift for ever, only rounding tells the changes apart, and huge weights would fit that.
        amplification = np.abs(weights).sum()
        noise = 1e-14 * amplification * np.abs(sampled[-1]).max()
        is_reliable = amplification < 1e6 and noise < np.abs(last).max()
        if not (is_reliable and remainder @ remainder < PROMISE**2 * (last @ last)):
            return
        self._before_last_jump = self._history[-1]
        if self._before_first_jump is None:
            self._before_first_jump = self._history[-1]
        values *= 1 - weights.sum()
        for weight, past in zip(weights, self._history[1:-1]):
            values += weight * past


def _sample_of(n_states: int) -> np.ndarray:
    """Pick states by the golden ratio, which spreads them evenly and in step with no grid."""
    if n_states <= SAMPLE_SIZE:
        return np.arange(n_states)
    fractions = np.arange(SAMPLE_SIZE) * 0.6180339887498949 % 1
    return (fractions * n_states).astype(np.int64)
