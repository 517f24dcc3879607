"""Cutting the infinite tail of a draw by what the rest of it can contribute.

A tail is first cut where 1e-12 of its probability is left. Rewards and values that grow along it can make that rest
matter, so the table is listed again with longer tails until the rest fits within the tolerance.
"""

from typing import NamedTuple

import numpy as np

from playout.dp.solvers.bellman import Optimum
from playout.dp.solvers.slices import Slices
from playout.problems.tables.transitions import Transitions
from playout.runtime.jit import kernel
from playout.runtime.tape import LAST_OUTCOME, TAIL


class TailCut(NamedTuple):
    """What a listing left out of its draws' tails, in the worst of its steps."""

    tail: float = TAIL
    mass: float = 0.0
    """The probability that was moved to the draws' last outcomes."""

    reward: float = 0.0
    """That probability times the change in the reward over the last quarter of the tail that was listed."""

    def error(self, table: Transitions, best: Optimum) -> float:
        """How far the rest of the tails may move the values in `best`."""
        if not self.mass:
            return 0.0
        layers = np.atleast_2d(best.values)
        slices, rare = Slices(table.first_successor[table.first_pair]), 2 * LAST_OUTCOME * self.tail
        gap = max(
            max(slices.in_parallel(_widest_gap, table, layers[step], rare))
            for step in {0, max(len(layers) - 2, 0)}
        )
        return best.sensitivity * self._step_error(table, gap, layers[0])

    def error_over(self, table: Transitions, steps: int) -> float:
        """The same for a total over some `steps`, where the states' values are unknown."""
        if not self.mass:
            return 0.0
        return steps * self._step_error(
            table, float(np.ptp(table.reward)), table.reward[table.first_pair[:-1]]
        )

    def _step_error(self, table: Transitions, gap: float, values: np.ndarray) -> float:
        """The error in one step, if the last outcomes' states are worth up to `gap` more or less than usual."""
        usual_reward = float(max(table.reward.max(), -table.reward.min()))
        usual_value = float(np.abs(values[table.start > 0]).max())
        rewards = _beyond(self.reward / self.mass, usual_reward)
        return self.mass * (rewards + _beyond(gap, usual_value))


def _beyond(change: float, usual: float) -> float:
    """An allowance for the mean change beyond a cut, from the `change` before it.

    Steady growth adds less than it did before the cut. A change that dwarfs the `usual` size may be compounding, which
    adds up to about 25 times as much if the longest tail is to bring it within the tolerance at all.
    """
    return change * (100 if change > 30 * usual else 2)


@kernel
def _widest_gap(first: int, end: int, table: Transitions, values: np.ndarray, rare: float) -> float:
    """The furthest that the value of a `rare` successor lies from that of its pair's likeliest one."""
    widest = 0.0
    for pair in range(table.first_pair[first], table.first_pair[end]):
        begin, stop = table.first_successor[pair], table.first_successor[pair + 1]
        place = table.shared[pair] if len(table.shared) else begin
        chances, successors = table.probability[place : place + stop - begin], table.successor[begin:stop]
        likeliest = 0
        for i in range(len(chances)):
            if chances[i] > chances[likeliest]:
                likeliest = i
        # An episode's end is worth 0.
        is_ending = len(chances) == 0 or table.ending[pair] > chances[likeliest]
        usual = 0.0 if is_ending else values[successors[likeliest]]
        for i in range(len(chances)):
            if chances[i] <= rare:
                gap = abs(values[successors[i]] - usual)
                if widest < gap < np.inf:
                    widest = gap
    return widest
