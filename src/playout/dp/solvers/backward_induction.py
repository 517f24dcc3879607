"""Backward induction (Puterman, 1994, section 4.5), over the steps of a horizon.

Of tied actions, the one with the shortest expected episode is chosen. Each step can therefore lose its rounding
error twice: in the backup, and in such a tie.
"""

import itertools
from typing import NamedTuple

import numpy as np

from playout.dp.solvers.backups import action_value, expected_value, sweep_kernel
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.dp.solvers.options import SolverOptions
from playout.errors import TooLargeError
from playout.parallel import run
from playout.problems.tables.transitions import Transitions
from playout.util.memory import fits


class Stage(NamedTuple):
    """Each state's value and expected number of further steps. `lengths` is empty if nothing terminates."""

    values: np.ndarray
    lengths: np.ndarray


def solve_horizon(
    table: Transitions,
    discount: float,
    horizon: int,
    options: SolverOptions,
    *,
    every_step: bool = True,
    final: np.ndarray | None = None,
) -> Optimum:
    """Find the best total over `horizon` steps. Without `every_step`, keep only the values and choice of step 0.

    `final` is player 0's value of each state at the horizon, by default 0.
    """
    bellman = Bellman(table, discount)
    n_states = table.n_states
    n_kept = horizon if every_step else 1
    require_memory(12 * n_kept * n_states, horizon, n_states)
    values = np.zeros((n_kept + 1, n_states))
    choice = np.empty((n_kept, n_states), np.int32)

    n_lengths = 0 if bellman.never_terminates else n_states
    stage = Stage(np.zeros(n_states), np.zeros(n_lengths))
    next_stage = Stage(np.zeros(n_states), np.zeros(n_lengths))
    rounding = 0.0
    if final is not None:
        stage.values[:] = values[-1] = final
        rounding = bellman.rounding(final)
    offset = 0.0  # What all values have in common is kept apart, so that it adds no rounding.
    for step in reversed(range(horizon)):
        stage, next_stage = next_stage, stage
        bellman.slices.in_parallel(
            _induction_sweep,
            table,
            bellman.discount,
            stage,
            next_stage,
            bellman.choice,
            bellman.precision,
        )
        rounding = max(rounding, bellman.rounding(stage.values))
        options.iterations += 1
        options.update(options.iterations, f"step {step:,}")

        row = step if every_step else 0
        np.add(offset, stage.values, out=values[row])
        choice[row] = bellman.choice
        if np.array_equal(stage.values, next_stage.values):  # Every earlier step would repeat this one.
            values[:row] = values[row]
            choice[:row] = bellman.choice
            break
        if discount == 1 and bellman.never_terminates:
            common = np.trunc(np.clip(0, stage.values.min(), stage.values.max()))
            stage.values[:] -= common
            offset += common

    sensitivity = min(horizon, 1 / (1 - discount)) if discount < 1 else horizon
    return Optimum(values, choice, 2 * sensitivity * rounding + bellman.rounding(values), sensitivity)


def solve_by_levels(
    table: Transitions, discount: float, levels: list[int], options: SolverOptions, final: np.ndarray | None
) -> Optimum:
    """`solve_horizon`, where each state occurs at one step, and gets the value and choice of that step alone.

    The states of step `t` are the rows from `levels[t - 1]` up to `levels[t]`. The last are at the horizon.
    """
    bellman = Bellman(table, discount)
    n_lengths = 0 if bellman.never_terminates else table.n_states
    stage = Stage(np.zeros(table.n_states) if final is None else final.copy(), np.zeros(n_lengths))
    choice = table.first_pair[:-1].astype(bellman.choice.dtype)
    steps = list(itertools.pairwise([0, *levels[:-1]]))
    for first, last in reversed(steps):
        run(_induction_sweep, first, last, table, bellman.discount, stage, stage, choice, bellman.precision)
        options.iterations += 1
    sensitivity = min(len(steps), 1 / (1 - discount)) if discount < 1 else len(steps)
    return Optimum(stage.values, choice, (2 * sensitivity + 1) * bellman.rounding(stage.values), sensitivity)


def require_memory(n_bytes: int, horizon: int, n_states: int) -> None:
    """Refuse a horizon whose values, of `n_bytes` in all, would not fit in memory twice over."""
    if not fits(2 * n_bytes):
        raise TooLargeError(
            f"Values for {n_states:,} states at each of {horizon:,} steps need {n_bytes / 2**30:,.1f} GiB. "
            "Shorten the horizon, or use discount or average in its place."
        )


@sweep_kernel
def _induction_sweep(
    first: int,
    last: int,
    table: Transitions,
    discount: float,
    stage: Stage,
    next_stage: Stage,
    choice: np.ndarray,
    slack: float,
) -> None:
    """Fill in `stage` from `next_stage`. Actions tie if they differ by at most `slack`, relative to their value."""
    for state in range(first, last):
        sign = 1.0 - 2.0 * table.player[state]
        pairs = range(table.first_pair[state], table.first_pair[state + 1])
        greedy = 0
        best_q = -np.inf
        second_q = -np.inf
        for pair in pairs:
            q = action_value(table, pair, sign, discount, next_stage.values)
            greedy = pair if q > best_q else greedy
            second_q = max(second_q, min(best_q, q))
            best_q = max(best_q, q)

        if len(stage.lengths):
            tied_q = best_q - slack * abs(best_q)
            has_tie = second_q >= tied_q
            shortest = np.inf
            for pair in pairs if has_tie else range(greedy, greedy + 1):
                if not has_tie or action_value(table, pair, sign, discount, next_stage.values) >= tied_q:
                    length = 1 + expected_value(table, pair, next_stage.lengths)
                    if length < shortest:
                        shortest = length
                        greedy = pair
            stage.lengths[state] = shortest
        stage.values[state] = sign * best_q
        choice[state] = greedy
