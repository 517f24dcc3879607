"""Following the distribution of the state forward from the start, a step at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from playout.dp.score import Score
from playout.dp.solvers.backups import row_span, sweep_kernel
from playout.dp.solvers.bellman import ROUNDOFF
from playout.dp.solvers.slices import Slices
from playout.problems.objective import Objective
from playout.problems.tables.transitions import Transitions
from playout.util.progress import progress

Weights = Callable[[np.ndarray, int], np.ndarray]
"""From a mask of states and a step to each pair's probability in those states."""


class Step(NamedTuple):
    before: np.ndarray  # The chance of being in each state.
    after: np.ndarray
    reward: float  # Expected, to player 0.
    stake: float  # The expected size of the reward.


def walk(table: Transitions, start: np.ndarray, weights: Weights, steps: int) -> Iterator[Step]:
    """Each step of an episode, until `steps` or until it has surely ended."""
    slices, before = Slices(table.first_successor[table.first_pair]), start
    for step in range(steps):
        after = np.zeros_like(before)
        paid = slices.in_turn(_push, table, weights(before > 0, step), before, after)
        yield Step(before, after, *map(sum, zip(*paid)))
        if not after.any():
            return
        before = after


def score_within_limit(
    table: Transitions, objective: Objective, weights: Weights, side: int | None = None
) -> Score:
    """The score of the player `side`, or of whoever moves first, when episodes stop at the step limit."""
    seat = table.player if side is None else np.full(table.n_states, side)
    parts = []
    for player in 0, 1:
        if (start := table.start * (seat == player)).any():
            mean, *rest = _score(table._replace(start=start), objective, weights)
            parts.append(((1 - 2 * player) * mean + 0.0, *rest))
    return Score(*map(sum, zip(*parts)))


def _score(table: Transitions, objective: Objective, weights: Weights) -> Score:
    """Player 0's. Under `average` each episode is followed by another, so it is reward over length."""
    limit = objective.step_limit or 0
    arrivals = int(np.bincount(table.successor).max(initial=0)) + 8
    largest = float(np.abs(table.reward).max())
    total = length = error = 0.0
    with progress("Evaluating", limit) as update:
        for number, step in enumerate(walk(table, table.start, weights, limit)):
            worth, left = objective.discount**number, float(step.after.sum())
            total, length = total + worth * step.reward, length + float(step.before.sum())
            precision = ROUNDOFF * (arrivals * (number + 1) + len(table.reward))
            error += precision * worth * step.stake + ROUNDOFF * abs(total)
            update(number)
            if left * limit < 1e-18:
                error += left * limit * largest
                break
    truncated = 0.0 if objective.horizon == limit or number + 1 < limit else min(left, 1.0)
    if objective.average:
        length /= float(table.start.sum())
        return Score(total / length, (error + 2 * precision * abs(total)) / length, truncated)
    return Score(total, error, truncated)


def certain(table: Transitions, choice: np.ndarray) -> Weights:
    """The weights of a policy given as its pair in each state, `(S,)`, or at each step, `(steps, S)`."""

    def weights(_: np.ndarray, step: int) -> np.ndarray:
        weight = np.zeros(len(table.reward))
        weight[choice[step] if choice.ndim == 2 else choice] = 1.0
        return weight

    return weights if choice.ndim == 2 else steady(weights(choice, 0))


def steady(weight: np.ndarray) -> Weights:
    return lambda states, step: weight


@sweep_kernel
def _push(
    first: int, last: int, table: Transitions, weight: np.ndarray, chance: np.ndarray, out: np.ndarray
) -> tuple[float, float]:
    """Add to `out` where each state's `chance` goes next; return the expected reward and its expected size."""
    reward = stake = 0.0
    for state in range(first, last):
        if chance[state] > 0:
            for pair in range(table.first_pair[state], table.first_pair[state + 1]):
                taken = chance[state] * weight[pair]
                if taken > 0:
                    reward += (1 - 2 * table.player[state]) * taken * table.reward[pair]
                    stake += taken * abs(table.reward[pair])
                    begin, chances, length = row_span(table, uint64(pair))
                    for i in range(length):
                        out[uint32(table.successor[begin + i])] += taken * table.probability[chances + i]
    return reward, stake
