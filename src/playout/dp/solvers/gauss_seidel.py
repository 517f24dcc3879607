"""Sweeps in which each state's new value is used at once (Gauss-Seidel). They cannot be split among threads."""

from __future__ import annotations

import numpy as np
from numpy import uint64

from playout.dp.solvers.backups import PolicyRows, ahead, backup, folded, held_span, pack, sweep
from playout.dp.solvers.bellman import Bellman, Change
from playout.problems.tables.transitions import Transitions


class GaussSeidel:
    """Sweeps of `bellman`'s table and policy. After a plain sweep has changed the policy, make a new one."""

    def __init__(self, bellman: Bellman, boldness: float = 0.0) -> None:
        self.bellman, self.boldness, self.stride = bellman, boldness, np.zeros(bellman.table.n_states)

    def improve(self, values: np.ndarray, slack: float) -> Change:
        bellman = self.bellman
        backup = bellman.table, bellman.policy[0], self.stride, values, bellman.choice, slack, self.boldness
        return Change.of(bellman.slices.in_turn(_improve, *backup))

    def relax(self, values: np.ndarray) -> Change:
        """Sweep the policy of the last `improve`, overshooting by `boldness`."""
        rows, slices = self.bellman.policy
        return Change.of(slices.in_turn(_relax, rows, self.stride, values))


@sweep
def _improve(
    first: int,
    last: int,
    table: Transitions,
    rows: PolicyRows,
    stride: np.ndarray,
    values: np.ndarray,
    choice: np.ndarray,
    slack: float,
    boldness: float,
) -> tuple[float, float, int]:
    """As `sweeps.improve`. It also sets the `stride` of each state that has a new row, or a stride of 0."""
    low, high, switches = np.inf, -np.inf, 0
    for state in range(uint64(first), uint64(last)):
        sign, held = 1.0 - 2.0 * table.player[state], choice[state]
        best, kept, greedy = -np.inf, -np.inf, held
        for pair in range(table.first_pair[state], table.first_pair[state + uint64(1)]):
            q = table.reward[uint64(pair)] + sign * rows.discount * ahead(table, pair, values)
            best, kept, greedy = max(best, q), q if pair == held else kept, pair if q > best else greedy
        switch = kept < best - slack
        choice[state], switches = greedy if switch else held, switches + switch
        if rows.pair[state] != choice[state] or stride[state] == 0:
            pack(table, state, choice[state], rows)
            stride[state] = _stride(rows, state, boldness)
        change, values[state] = sign * best - values[state], sign * best
        low, high = min(low, change), max(high, change)
    return low, high, switches


@folded
def _stride(rows: PolicyRows, state: int, boldness: float) -> float:
    """The multiple of its residual by which `relax` moves a value.

    It solves the state's equation as if the state moved together with the share `boldness` of the successors
    that a sweep has yet to reach. At 0 that only solves for its own self-loop.
    """
    stays = later = 0.0
    begin, chances, length = held_span(rows, state)
    for i in range(length):
        successor, chance = uint64(rows.successor[begin + i]), rows.discount * rows.probability[chances + i]
        stays += chance if successor == state else 0.0
        later += chance if successor > state else 0.0
    leaves = 1 - stays
    return 1 / (leaves - boldness * min(later, 0.4 * leaves)) if leaves > 1e-12 else 1.0


@sweep
def _relax(
    first: int, last: int, rows: PolicyRows, stride: np.ndarray, values: np.ndarray
) -> tuple[float, float]:
    """Back up one policy, each state by its own stride; return the range of the residuals."""
    low, high = np.inf, -np.inf
    for state in range(uint64(first), uint64(last)):
        change = backup(rows, state, values) - values[state]
        values[state] += stride[state] * change
        low, high = min(low, change), max(high, change)
    return low, high
