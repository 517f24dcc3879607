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
"""A policy: given a mask of states and a step, it returns each pair's probability in those states."""


class Step(NamedTuple):
    """One step of the state distribution."""

    before: np.ndarray  # The probability of being in each state.
    after: np.ndarray
    reward: float  # Expected, to player 0.
    absolute_reward: float  # The expected absolute reward, for bounding the rounding error.


def state_distributions(
    table: Transitions, start: np.ndarray, weights: Weights, steps: int
) -> Iterator[Step]:
    """Yield each step of an episode, until `steps` or until it has surely terminated."""
    slices = Slices(table.first_successor[table.first_pair])
    before = start
    for step in range(steps):
        after = np.zeros_like(before)
        rewards = slices.in_turn(_propagate, table, weights(before > 0, step), before, after)
        yield Step(before, after, *map(sum, zip(*rewards)))
        if not after.any():
            return
        before = after


def score_within_limit(
    table: Transitions,
    objective: Objective,
    weights: Weights,
    side: int | None = None,
    final: np.ndarray | None = None,
) -> Score:
    """Find the score of the player `side`, or of whoever moves first, when episodes stop at the step limit.

    Player 0 then gets the `final` value of the state that they stop in.
    """
    scoring_player = table.player if side is None else np.full(table.n_states, side)
    parts = []
    for player in 0, 1:
        if (start := table.start * (scoring_player == player)).any():
            mean, *rest = _score(table._replace(start=start), objective, weights, final)
            parts.append(((1 - 2 * player) * mean + 0.0, *rest))
    return Score(*map(sum, zip(*parts)))


def _score(table: Transitions, objective: Objective, weights: Weights, final: np.ndarray | None) -> Score:
    """Find player 0's score. Under `average` each episode is followed by another, so it is reward over length."""
    limit = objective.step_limit or 0
    most_arrivals = int(np.bincount(table.successor).max(initial=0)) + 8
    largest_reward = float(np.abs(table.reward).max())
    total = length = error = 0.0
    with progress("Evaluating", limit) as update:
        for number, step in enumerate(state_distributions(table, table.start, weights, limit)):
            discounting = objective.discount**number
            total += discounting * step.reward
            length += float(step.before.sum())
            precision = ROUNDOFF * (most_arrivals * (number + 1) + len(table.reward))
            error += precision * discounting * step.absolute_reward + ROUNDOFF * abs(total)
            update(number)
            surviving = float(step.after.sum())
            if surviving * limit < 1e-18:
                error += surviving * limit * largest_reward
                break
    if final is not None and number + 1 == limit:
        total += objective.discount**limit * float(step.after @ final)
        error += precision * objective.discount**limit * float(step.after @ np.abs(final))
    elif final is not None:
        error += surviving * float(np.abs(final).max())
    truncated = 0.0 if objective.horizon == limit or number + 1 < limit else min(surviving, 1.0)
    if objective.average:
        length /= float(table.start.sum())
        return Score(total / length, (error + 2 * precision * abs(total)) / length, truncated)
    return Score(total, error, truncated)


def deterministic(table: Transitions, choice: np.ndarray) -> Weights:
    """Make the weights of a policy given as its pair in each state, `(S,)`, or at each step, `(steps, S)`."""

    def weights(_: np.ndarray, step: int) -> np.ndarray:
        weight = np.zeros(len(table.reward))
        weight[choice[step] if choice.ndim == 2 else choice] = 1.0
        return weight

    return weights if choice.ndim == 2 else stationary(weights(choice, 0))


def stationary(weight: np.ndarray) -> Weights:
    """Make the weights of a policy that ignores the step."""
    return lambda states, step: weight


@sweep_kernel
def _propagate(
    first: int, last: int, table: Transitions, weight: np.ndarray, distribution: np.ndarray, out: np.ndarray
) -> tuple[float, float]:
    """Add the next step's state distribution to `out`. Return the expected reward and absolute reward."""
    reward = absolute_reward = 0.0
    for state in range(first, last):
        if distribution[state] > 0:
            for pair in range(table.first_pair[state], table.first_pair[state + 1]):
                taken = distribution[state] * weight[pair]
                if taken > 0:
                    reward += (1 - 2 * table.player[state]) * taken * table.reward[pair]
                    absolute_reward += taken * abs(table.reward[pair])
                    begin, first_probability, length = row_span(table, uint64(pair))
                    for i in range(length):
                        out[uint32(table.successor[begin + i])] += (
                            taken * table.probability[first_probability + i]
                        )
    return reward, absolute_reward
