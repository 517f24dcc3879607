"""Evaluating a policy by sweeps, with a leap after every few to where they seem to be heading.

No error bound rests on this: a poor leap only costs time.
"""

from collections.abc import Callable

import numpy as np

CYCLE = 8  # Sweeps between leaps.
SAMPLE = 256  # States whose changes a leap is fitted to.
GAIN = 0.7  # A leap must promise to shrink the change to this share.
WINDOW = 3  # Cycles over which progress is judged.
FAST = 0.6  # While each sweep shrinks the change to this share, leaps are not worth their cost.

Sweep = Callable[[np.ndarray, np.ndarray], float]
"""Backs up its first argument into its second, and returns the size of the change."""


def worth_evaluating(change: float, unsettled: float) -> float:
    """The change at which to stop evaluating a policy, if that share of its actions has just switched."""
    return change * min(0.6, unsettled**0.7)


class Trail:
    """The values after each of the last sweeps. If `closed`, a change that all states share counts as none."""

    def __init__(self, size: int, closed: bool) -> None:
        self.steps, self.closed, self.leaps = np.empty((CYCLE, size)), closed, 0
        spread = np.arange(min(size, SAMPLE)) * 0.6180339887498949 % 1  # Even, and in step with no grid.
        self.sample = np.arange(size) if size <= SAMPLE else (spread * size).astype(np.int64)

    def follow(
        self, sweep: Sweep, values: np.ndarray, wanted: float, cycles: int, slow: float = np.inf
    ) -> bool:
        """Sweep `values` until their change is down to `wanted`, or for this many `cycles`.

        Returns False, with the values of before any leap, once a `WINDOW` leaves more than the share `slow` of it.
        """
        if self._follow_while_fast(sweep, values, wanted):
            return True
        steps, plain, leapt = self.steps, values, False
        sizes: list[float] = []
        for _ in range(cycles):
            size, done = sweep(values, steps[0]), 1
            if leapt and not size <= sizes[-1]:  # The sample misled.
                values[:] = steps[-1]
                size = sweep(values, steps[0])
            while done < CYCLE and size > wanted:
                size, done = sweep(steps[done - 1], steps[done]), done + 1
            if size <= wanted:
                values[:] = steps[done - 1]
                return True
            sizes.append(size)
            if len(sizes) == 1:
                plain = steps[-1].copy()
            elif len(sizes) > WINDOW and size > slow * sizes[-1 - WINDOW]:
                values[:] = plain
                return False
            if not (leapt := self._leap(values)):
                values[:] = steps[-1]
        return True

    def _follow_while_fast(self, sweep: Sweep, values: np.ndarray, wanted: float) -> bool:
        """Sweep to and fro between two arrays, which stay in the cache; say whether that was enough."""
        before, after = values, self.steps[0]
        size = sweep(before, after)
        on_course = 1.5 * size
        while wanted < size < on_course:
            before, after = after, before
            size, on_course = sweep(before, after), FAST * on_course
        if after is not values:
            values[:] = after
        return size <= wanted

    def _leap(self, values: np.ndarray) -> bool:
        """Move to the mix of the steps that would change least: reduced rank extrapolation (Eddy, 1979)."""
        sampled = self.steps[:, self.sample]
        changes = sampled - np.vstack([values[self.sample], sampled[:-1]])
        if self.closed:
            changes -= changes.sum(1, keepdims=True) / len(self.sample)
        last, others = changes[-1], (changes[-1] - changes[:-1]).T
        weights = np.linalg.lstsq(others, last, rcond=1e-12)[0]
        # Where values drift for ever, only rounding tells the changes apart, and huge weights would fit that.
        left, size = last - others @ weights, np.abs(weights).sum()
        noise = 1e-14 * size * np.abs(sampled[-1]).max()
        if not (size < 1e6 and noise < np.abs(last).max() and left @ left < GAIN**2 * (last @ last)):
            return False
        np.einsum("i,ij->j", np.append(weights, 1 - weights.sum()), self.steps, out=values)
        self.leaps += 1
        return True
