"""What kernels do with one row of a table, or of a policy.

Indices are made unsigned, here and in the sweeps, to spare each look-up a test for negative ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from playout.problems.tables.transitions import Transitions
from playout.runtime.hints import prefetch
from playout.runtime.jit import compiler

sweep = compiler(nogil=True, _nrt=False, fastmath={"contract"})
folded = compiler(forceinline=True, _nrt=False, fastmath={"contract"})

AHEAD = 256  # Successors.


class PolicyRows(NamedTuple):
    """The rows of one policy, packed close. Each state has room for its longest row."""

    discount: float
    copies: bool  # If not, `probability` is the table's own.
    pair: np.ndarray  # int64 (S,): the pair whose row is held, or -1.
    rival: (
        np.ndarray
    )  # float64 (S,): no other pair of the state has a higher ceiling; see `sweeps.ActionBounds`.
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
def held_span(rows: PolicyRows, state: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    begin = uint64(rows.first[state])
    return begin, begin if rows.copies else rows.shared[state], uint64(rows.length[state])


@folded
def backup(rows: PolicyRows, state: int, values: np.ndarray) -> float:
    span = held_span(rows, state)
    return rows.reward[state] + rows.discount * expectation(rows.successor, rows.probability, span, values)


@folded
def pack(table: Transitions, state: int, pair: int, rows: PolicyRows) -> None:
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


CACHED = 1_000_000  # A table with no more successors stays in the cache.
SHORT = 8  # A row with fewer takes less time to sum than a mispredicted branch does.


class ActionBounds(NamedTuple):
    """What lets a sweep pass over the pairs that cannot beat the one held (after Hastings, 1976).

    No pair is worth more to its player than its `ceiling` plus that player's `rise`.
    """

    ceiling: np.ndarray  # float64 (P,)
    rise: np.ndarray  # float64 (2,)


@sweep
def survey(first: int, last: int, table: Transitions, room: np.ndarray, greediest: np.ndarray) -> None:
    """The length of each state's longest row, and its pair with the best reward."""
    for state in range(uint64(first), uint64(last)):
        longest, best, greedy = 0, -np.inf, uint64(0)
        for pair in range(uint64(table.first_pair[state]), uint64(table.first_pair[state + uint64(1)])):
            longest = max(longest, table.first_successor[pair + uint64(1)] - table.first_successor[pair])
            greedy = uint64(pair) if table.reward[pair] > best else greedy
            best = max(best, table.reward[pair])
        room[state], greediest[state] = longest, greedy


@sweep
def follow(
    first: int, last: int, rows: PolicyRows, values: np.ndarray, out: np.ndarray
) -> tuple[float, float]:
    """Back up one policy (Sutton & Barto, section 4.1); return the change's range."""
    low, high = np.inf, -np.inf
    for state in range(uint64(first), uint64(last)):
        out[state] = value = backup(rows, state, values)
        low, high = min(low, value - values[state]), max(high, value - values[state])
    return low, high


@sweep
def improve(
    first: int,
    last: int,
    table: Transitions,
    rows: PolicyRows,
    rivals: ActionBounds,
    values: np.ndarray,
    out: np.ndarray,
    choice: np.ndarray,
    slack: float,
) -> tuple[float, float, int]:
    """Back up the best action (Sutton & Barto, section 4.4); return the change's range and the switches.

    `choice` keeps a state's pair unless another beats it by more than `slack`, so ties cannot cycle.
    """
    low, high, switches, change = np.inf, -np.inf, 0, 0.0
    for state in range(uint64(first), uint64(last)):
        if len(table.successor) > CACHED:
            _prefetch_rivals(table, rows, rivals, values, change, state, last)
        if rows.pair[state] != choice[state]:
            pack(table, state, choice[state], rows)
        player = table.player[state]
        sign, rise = 1.0 - 2.0 * player, rivals.rise[uint64(player)]
        best = kept = sign * backup(rows, state, values)
        if rows.rival[state] + rise > kept:
            best, greedy = _try_rivals(table, rows, rivals.ceiling, values, state, kept, sign, rise)
            if best > kept + slack:
                choice[state], switches = greedy, switches + 1
                pack(table, state, greedy, rows)
        out[state], change = sign * best, sign * best - values[state]
        low, high = min(low, change), max(high, change)
    return low, high, switches


@folded
def _try_rivals(
    table: Transitions,
    rows: PolicyRows,
    ceilings: np.ndarray,
    values: np.ndarray,
    state: int,
    kept: float,
    sign: float,
    rise: float,
) -> tuple[float, int]:
    """A state's best value and pair, given the value `kept` of the pair held. It renews the ceilings that it tests."""
    held = rows.pair[state]
    best, greedy, highest = kept, held, -np.inf
    bar = -np.inf if len(table.successor) < SHORT * len(table.reward) else kept - rise
    ceilings[uint64(held)] = -np.inf
    for pair in range(table.first_pair[state], table.first_pair[state + uint64(1)]):
        ceiling = ceilings[uint64(pair)]
        if ceiling >= bar:
            q = table.reward[uint64(pair)] + sign * rows.discount * ahead(table, pair, values)
            ceilings[uint64(pair)] = ceiling = q - rise
            best, greedy = max(best, q), pair if q > best else greedy
        highest = max(highest, -np.inf if pair == held else ceiling)
    ceilings[uint64(held)], rows.rival[state] = kept - rise, highest
    return best, greedy


@folded
def _prefetch_rivals(
    table: Transitions,
    rows: PolicyRows,
    rivals: ActionBounds,
    values: np.ndarray,
    change: float,
    state: int,
    last: int,
) -> None:
    """Ask in good time for the pairs, then the rows, of the states that look as if they will have rivals."""
    later, soon = uint64(min(state + 32, last - 1)), uint64(min(state + 12, last - 1))
    bar = change - rivals.rise[0]
    if rows.rival[later] > values[later] + bar:
        for pair in table.first_pair[later], table.first_pair[later + uint64(1)] - 1:
            prefetch(table.first_successor, pair)
            prefetch(table.reward, pair)
            prefetch(rivals.ceiling, pair)
    if rows.rival[soon] > values[soon] + bar:
        begin = table.first_successor[uint64(table.first_pair[soon])]
        end = min(begin + AHEAD, table.first_successor[uint64(table.first_pair[soon + uint64(1)])])
        for i in range(begin, end, 16):
            prefetch(table.successor, i)
            if len(table.shared) == 0:
                prefetch(table.probability, i)
                prefetch(table.probability, i + 8)


@sweep
def look_ahead(first: int, last: int, table: Transitions, values: np.ndarray, out: np.ndarray) -> None:
    for pair in range(table.first_pair[first], table.first_pair[last]):
        out[pair] = ahead(table, pair, values)


@sweep
def advantages(
    first: int,
    last: int,
    table: Transitions,
    discount: float,
    values: np.ndarray,
    out: np.ndarray,
    size: np.ndarray,
) -> None:
    """Each pair's value less its state's, and the `size` of the terms in that sum.

    Summing differences keeps a rare step's share exact, where the sum of whole values would round it away.
    """
    for state in range(first, last):
        for pair in range(table.first_pair[state], table.first_pair[state + 1]):
            total = -(1 - discount + discount * table.ending[pair]) * values[state]
            size[pair] = abs(table.reward[pair]) + abs(total)
            begin, chances, length = span_of(table, uint64(pair))
            for i in range(length):
                term = (
                    discount
                    * table.probability[chances + i]
                    * (values[table.successor[begin + i]] - values[state])
                )
                total += term
                size[pair] += abs(term)
            out[pair] = table.reward[pair] + (1 - 2 * table.player[state]) * total
