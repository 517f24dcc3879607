"""The error from cutting off the infinite tail of a draw.

A tail is first cut where 1e-12 of its probability is left. Rewards and values that grow along it can make that rest
matter, so `score.with_enough_tail` lists the table again with longer tails until it fits within the tolerance.
"""

from typing import NamedTuple

import numpy as np

from playout.dp.solvers.bellman import Optimum
from playout.dp.solvers.slices import Slices
from playout.problems.tables.transitions import Transitions
from playout.runtime.jit import kernel
from playout.runtime.tape import LAST_OUTCOME, TAIL


class TailCut(NamedTuple):
    """What an enumeration left out of its draws' tails, in the worst of its steps."""

    tail: float = TAIL
    mass: float = 0.0
    """The probability that was moved to the draws' last outcomes."""

    reward: float = 0.0
    """That probability times the change in the reward over the last quarter of the tail that was listed."""

    beyond: float = 0.0
    """The change in the expected reward that probes found beyond the cuts."""

    def error(self, table: Transitions, optimum: Optimum) -> float:
        """Estimate how far the rest of the tails may move the values in `optimum`."""
        if not self.mass:
            return 0.0
        layers = np.atleast_2d(optimum.values)
        slices = Slices(table.first_successor[table.first_pair])
        rare = 2 * LAST_OUTCOME * self.tail
        gap = max(
            max(slices.in_parallel(_widest_gap, table, layers[step], rare))
            for step in {0, max(len(layers) - 2, 0), len(layers) - 1 if layers[-1].any() else 0}
        )
        return optimum.sensitivity * self._step_error(table, gap, layers[0])

    def error_over(self, table: Transitions, steps: int, final: np.ndarray | None = None) -> float:
        """Estimate the same for a total over some `steps`, where only the `final` values are known."""
        if not self.mass:
            return 0.0
        gap = float(np.ptp(table.reward) + (0.0 if final is None else np.ptp(final)))
        return steps * self._step_error(table, gap, table.reward[table.first_pair[:-1]])

    def _step_error(self, table: Transitions, gap: float, values: np.ndarray) -> float:
        """Estimate one step's error, if the last outcomes' states are worth up to `gap` more or less than usual."""
        usual_reward = float(max(table.reward.max(), -table.reward.min()))
        usual_value = float(np.abs(values[table.start > 0]).max())
        rewards = max(self.mass * _beyond(self.reward / self.mass, usual_reward), 2 * self.beyond)
        return rewards + self.mass * _beyond(gap, usual_value)


def _beyond(change: float, usual: float) -> float:
    """Allow for the mean change beyond a cut, from the `change` before it.

    Steady growth adds less than it did before the cut. A change that dwarfs the `usual` size may be compounding, which
    adds up to about 25 times as much if the longest tail is to bring it within the tolerance at all.
    """
    return change * (100 if change > 30 * usual else 2)


@kernel
def _widest_gap(first: int, end: int, table: Transitions, values: np.ndarray, rare: float) -> float:
    """Find the furthest that the value of a `rare` successor lies from that of its pair's likeliest one."""
    widest = 0.0
    for pair in range(table.first_pair[first], table.first_pair[end]):
        begin, stop = table.first_successor[pair], table.first_successor[pair + 1]
        place = table.shared[pair] if len(table.shared) else begin
        probabilities = table.probability[place : place + stop - begin]
        successors = table.successor[begin:stop]
        likeliest = 0
        for i in range(len(probabilities)):
            if probabilities[i] > probabilities[likeliest]:
                likeliest = i
        # Termination is worth 0.
        usually_terminates = len(probabilities) == 0 or table.ending[pair] > probabilities[likeliest]
        usual = 0.0 if usually_terminates else values[successors[likeliest]]
        for i in range(len(probabilities)):
            if probabilities[i] <= rare:
                gap = abs(values[successors[i]] - usual)
                if widest < gap < np.inf:
                    widest = gap
    return widest
