"""Bellman backups over the states `first` to `last` of a table.

Values are player 0's throughout: he maximises them and player 1, if there is one, minimises them.
A sweep whose `out` is its `values` works in place (Gauss-Seidel); any other can be split among threads.
Indices are made unsigned to spare each look-up a test for negative ones.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy import uint32, uint64

from playout.engine.jit import compiler

if TYPE_CHECKING:
    from playout.problems.transitions import Transitions

sweep = compiler(nogil=True, _nrt=False, fastmath={"contract"})
folded = compiler(forceinline=True, _nrt=False, fastmath={"contract"})


class Rows(NamedTuple):
    """The rows of one policy, packed close. Each state has room for its longest row."""

    pair: np.ndarray  # int64 (S,): the pair whose row is held, or -1.
    begin: np.ndarray  # int64 (S,)
    end: np.ndarray  # int64 (S,)
    reward: np.ndarray  # float64 (S,)
    stride: np.ndarray  # float64 (S,): the multiple of its residual by which a sweep in place moves a value.
    successor: np.ndarray  # int32
    probability: np.ndarray  # float64


@folded
def expectation(rows: Transitions | Rows, begin: int, end: int, values: np.ndarray) -> float:
    total = 0.0
    for i in range(uint64(begin), uint64(end)):
        total += rows.probability[i] * values[uint32(rows.successor[i])]
    return total


@folded
def ahead(table: Transitions, pair: int, values: np.ndarray) -> float:
    """The expected value of the state that follows `pair`; 0 for an ending."""
    starts = table.first_successor
    return expectation(table, starts[uint64(pair)], starts[uint64(pair + 1)], values)


@sweep
def look_ahead(first: int, last: int, table: Transitions, values: np.ndarray, out: np.ndarray) -> None:
    for pair in range(table.first_pair[first], table.first_pair[last]):
        out[pair] = ahead(table, pair, values)


@sweep
def improve(
    first: int,
    last: int,
    table: Transitions,
    discount: float,
    values: np.ndarray,
    out: np.ndarray,
    choice: np.ndarray,
    slack: float,
) -> tuple[float, float, int]:
    """Back up the best action (Sutton & Barto, section 4.4); return the change's range and the switches.

    `choice` keeps a state's pair unless another beats it by more than `slack`, so ties cannot cycle.
    """
    low, high, switches = np.inf, -np.inf, 0
    for state in range(uint64(first), uint64(last)):
        sign = 1.0 - 2.0 * table.player[state]
        held = choice[state]
        best, kept, greedy = -np.inf, -np.inf, held
        for pair in range(table.first_pair[state], table.first_pair[state + uint64(1)]):
            q = table.reward[uint64(pair)] + sign * discount * ahead(table, pair, values)
            kept = q if pair == held else kept
            greedy = pair if q > best else greedy
            best = max(best, q)
        switch = kept < best - slack
        choice[state] = greedy if switch else held
        switches += switch
        change = sign * best - values[state]
        low, high = min(low, change), max(high, change)
        out[state] = sign * best
    return low, high, switches


@sweep
def improve_briefly(
    first: int,
    last: int,
    table: Transitions,
    discount: float,
    order: np.ndarray,
    now: tuple[np.ndarray, np.ndarray],
    then: tuple[np.ndarray, np.ndarray],
    choice: np.ndarray,
    slack: float,
) -> None:
    """Back up (values, episode lengths) from `then` to `now`; of tied actions take the one that ends soonest.

    Actions tie when they differ by no more than `slack`, relative to their value.
    """
    for state in order[first:last]:
        sign = 1.0 - 2.0 * table.player[state]
        best, chosen, shortest = -np.inf, -np.inf, np.inf
        for pair in range(table.first_pair[state], table.first_pair[state + 1]):
            q = table.reward[pair] + sign * discount * ahead(table, pair, then[0])
            best = max(best, q)
            tied = best - slack * abs(best)
            if q >= tied:
                length = 1 + ahead(table, pair, then[1])
                if chosen < tied or length < shortest:
                    chosen, shortest, choice[state] = q, length, pair
        now[0][state], now[1][state] = sign * best, shortest


@sweep
def pack(
    first: int,
    last: int,
    table: Transitions,
    discount: float,
    choice: np.ndarray,
    rows: Rows,
    boldness: float,
) -> None:
    """Copy the rows that `choice` has changed.

    A state's stride solves its equation as if it moved together with the share `boldness` of the
    successors that a sweep has yet to reach. At 0 that only solves for its own self-loop.
    """
    for state in range(first, last):
        pair = choice[state]
        if rows.pair[state] != pair:
            slot, stays, later = uint64(rows.begin[state]), 0.0, 0.0
            for i in range(uint64(table.first_successor[pair]), uint64(table.first_successor[pair + 1])):
                successor, probability = table.successor[i], discount * table.probability[i]
                rows.successor[slot], rows.probability[slot] = successor, probability
                stays += probability if successor == state else 0.0
                later += probability if successor > state else 0.0
                slot += uint64(1)
            rows.pair[state], rows.end[state], rows.reward[state] = pair, slot, table.reward[pair]
            leaves = 1 - stays
            rows.stride[state] = 1 / (leaves - boldness * min(later, 0.4 * leaves)) if leaves > 1e-12 else 1.0


@sweep
def follow(first: int, last: int, rows: Rows, values: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """Back up one policy (Sutton & Barto, section 4.1); return the change's range."""
    low, high = np.inf, -np.inf
    for state in range(uint64(first), uint64(last)):
        out[state] = rows.reward[state] + expectation(rows, rows.begin[state], rows.end[state], values)
        change = out[state] - values[state]
        low, high = min(low, change), max(high, change)
    return low, high


@sweep
def relax(first: int, last: int, rows: Rows, values: np.ndarray) -> tuple[float, float]:
    """`follow` in place, each state by its own stride."""
    low, high = np.inf, -np.inf
    for state in range(uint64(first), uint64(last)):
        target = rows.reward[state] + expectation(rows, rows.begin[state], rows.end[state], values)
        change = target - values[state]
        values[state] += rows.stride[state] * change
        low, high = min(low, change), max(high, change)
    return low, high


@sweep
def measure(first: int, last: int, table: Transitions, room: np.ndarray) -> None:
    """The length of each state's longest row."""
    for state in range(first, last):
        longest = 0
        for pair in range(uint64(table.first_pair[state]), uint64(table.first_pair[state + 1])):
            longest = max(longest, table.first_successor[pair + uint64(1)] - table.first_successor[pair])
        room[state] = longest


@sweep
def deepen(first: int, last: int, table: Transitions, order: np.ndarray, depth: np.ndarray) -> None:
    """The most steps that an episode can take from each state, given an order that puts successors first."""
    for state in order[first:last]:
        begin, end = table.first_pair[state], table.first_pair[state + 1]
        for i in range(table.first_successor[begin], table.first_successor[end]):
            depth[state] = max(depth[state], depth[table.successor[i]])
        depth[state] += 1
