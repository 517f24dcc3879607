"""What kernels do with one row of a table, or of a policy.

Indices are made unsigned, here and in the sweeps, to spare each look-up a test for negative ones.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy import uint32, uint64

from playout.runtime.jit import compiler
from playout.runtime.prefetch import prefetch

if TYPE_CHECKING:
    from playout.problems.tables.transitions import Transitions

sweep = compiler(nogil=True, _nrt=False, fastmath={"contract"})
folded = compiler(forceinline=True, _nrt=False, fastmath={"contract"})

AHEAD = 256  # Successors.


class Rows(NamedTuple):
    """The rows of one policy, packed close. Each state has room for its longest row."""

    discount: float
    copies: bool  # If not, `probability` is the table's own.
    pair: np.ndarray  # int64 (S,): the pair whose row is held, or -1.
    rival: np.ndarray  # float64 (S,): no other pair of the state has a higher ceiling; see `sweeps.Rivals`.
    first: np.ndarray  # int64 (S + 1,): where the state's room begins.
    length: np.ndarray  # uint32 (S,)
    shared: np.ndarray  # uint64 (S,): without `copies`, where the row's probabilities begin.
    reward: np.ndarray  # float64 (S,): player 0's.
    successor: np.ndarray  # int32
    probability: np.ndarray  # float64


@folded
def span_of(table: Transitions, pair: np.uint64) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Where the pair's successors begin, where its probabilities do, and how many there are."""
    begin = table.first_successor[pair]
    chances = table.shared[pair] if len(table.shared) else begin
    return uint64(begin), uint64(chances), uint64(table.first_successor[pair + uint64(1)] - begin)


@folded
def expectation(successor: np.ndarray, probability: np.ndarray, span: tuple, values: np.ndarray) -> float:
    """A row's sum of values by probability. Two sums, four terms at a time, beat vector instructions here."""
    at, chance, length = span
    # Sweeps go through the rows in order, and would wait on memory unaided.
    prefetch(successor, np.int64(at) + AHEAD)
    prefetch(probability, np.int64(chance) + AHEAD)
    prefetch(probability, np.int64(chance) + AHEAD + 8)
    total, other, end = 0.0, 0.0, at + length
    one, two, three, four = uint64(1), uint64(2), uint64(3), uint64(4)
    while at + four <= end:
        total += probability[chance] * values[uint32(successor[at])]
        other += probability[chance + one] * values[uint32(successor[at + one])]
        total += probability[chance + two] * values[uint32(successor[at + two])]
        other += probability[chance + three] * values[uint32(successor[at + three])]
        at, chance = at + four, chance + four
    while at < end:
        total += probability[chance] * values[uint32(successor[at])]
        at, chance = at + one, chance + one
    return total + other


@folded
def ahead(table: Transitions, pair: int, values: np.ndarray) -> float:
    """The expected value of the state that follows `pair`; 0 for an ending."""
    return expectation(table.successor, table.probability, span_of(table, uint64(pair)), values)


@folded
def held_span(rows: Rows, state: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    begin = uint64(rows.first[state])
    return begin, begin if rows.copies else rows.shared[state], uint64(rows.length[state])


@folded
def backup(rows: Rows, state: int, values: np.ndarray) -> float:
    span = held_span(rows, state)
    return rows.reward[state] + rows.discount * expectation(rows.successor, rows.probability, span, values)


@folded
def pack(table: Transitions, state: int, pair: int, rows: Rows) -> None:
    """Hold the row of `pair`."""
    (begin, chances, length), slot = span_of(table, uint64(pair)), uint64(rows.first[state])
    for i in range(length):
        rows.successor[slot + i] = table.successor[begin + i]
        if rows.copies:
            rows.probability[slot + i] = table.probability[chances + i]
    if not rows.copies:
        rows.shared[state] = chances
    rows.pair[state], rows.length[state], rows.rival[state] = pair, length, np.inf
    rows.reward[state] = (1 - 2 * table.player[state]) * table.reward[uint64(pair)]
