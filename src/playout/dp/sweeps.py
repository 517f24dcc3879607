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
from playout.engine.prefetch import prefetch

if TYPE_CHECKING:
    from playout.problems.transitions import Transitions

sweep = compiler(nogil=True, _nrt=False, fastmath={"contract"})
folded = compiler(forceinline=True, _nrt=False, fastmath={"contract"})

AHEAD = 256  # Successors.


class Rows(NamedTuple):
    """The discounted rows of one policy, packed close. Each state has room for its longest row."""

    pair: np.ndarray  # int64 (S,): the pair whose row is held, or -1.
    safe_until: np.ndarray  # float64 (S,): the drift in values up to which that pair is sure to be the best.
    begin: np.ndarray  # int64 (S,)
    end: np.ndarray  # int64 (S,)
    reward: np.ndarray  # float64 (S,)
    stride: np.ndarray  # float64 (S,): the multiple of its residual by which `relax` moves a value.
    successor: np.ndarray  # int32
    probability: np.ndarray  # float64


@compiler(forceinline=True, _nrt=False, fastmath={"contract", "reassoc"})
def long_expectation(rows: Transitions | Rows, begin: int, end: int, values: np.ndarray) -> float:
    """`expectation`, summed in any order so that vector instructions can do it."""
    total = 0.0
    for i in range(uint64(begin), uint64(end)):
        total += rows.probability[i] * values[uint32(rows.successor[i])]
    return total


@folded
def expectation(rows: Transitions | Rows, begin: int, end: int, values: np.ndarray) -> float:
    """A row's sum of values by probability. Sweeps go through rows in order, and would wait on memory unaided."""
    prefetch(rows.probability, begin + AHEAD)
    prefetch(rows.probability, begin + AHEAD + 8)
    prefetch(rows.successor, begin + AHEAD)
    if end - begin >= 16:
        return long_expectation(rows, begin, end, values)
    even, odd, last = 0.0, 0.0, uint64(end - 1)
    for i in range(uint64(begin + 1), uint64(end), uint64(2)):
        even += rows.probability[i - uint64(1)] * values[uint32(rows.successor[i - uint64(1)])]
        odd += rows.probability[i] * values[uint32(rows.successor[i])]
    if (end - begin) & 1:
        even += rows.probability[last] * values[uint32(rows.successor[last])]
    return even + odd


@folded
def backup(rows: Rows, state: int, values: np.ndarray) -> float:
    return rows.reward[state] + expectation(rows, rows.begin[state], rows.end[state], values)


@folded
def ahead(table: Transitions, pair: int, values: np.ndarray) -> float:
    """The expected value of the state that follows `pair`; 0 for an ending."""
    starts = table.first_successor
    return expectation(table, starts[uint64(pair)], starts[uint64(pair) + uint64(1)], values)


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
            for i in range(table.first_successor[pair], table.first_successor[pair + 1]):
                term = discount * table.probability[i] * (values[table.successor[i]] - values[state])
                total += term
                size[pair] += abs(term)
            out[pair] = table.reward[pair] + (1 - 2 * table.player[state]) * total


@folded
def pack(table: Transitions, discount: float, state: int, pair: int, rows: Rows, boldness: float) -> None:
    """Hold the row of `pair`.

    The state's stride solves its equation as if it moved together with the share `boldness` of the successors
    that a sweep has yet to reach. At 0 that only solves for its own self-loop.
    """
    slot, stays, later = uint64(rows.begin[state]), 0.0, 0.0
    for i in range(uint64(table.first_successor[pair]), uint64(table.first_successor[pair + 1])):
        successor, probability = uint32(table.successor[i]), discount * table.probability[i]
        rows.successor[slot], rows.probability[slot] = successor, probability
        stays += probability if successor == state else 0.0
        later += probability if successor > state else 0.0
        slot += uint64(1)
    rows.pair[state], rows.end[state] = pair, slot
    rows.reward[state] = (1 - 2 * table.player[state]) * table.reward[pair]
    leaves = 1 - stays
    rows.stride[state] = 1 / (leaves - boldness * min(later, 0.4 * leaves)) if leaves > 1e-12 else 1.0


@folded
def _prefetch_unsafe(table: Transitions, rows: Rows, drift: float, state: np.int64, last: int) -> None:
    """Where a sweep passes over most states, ask in good time for the pairs, then the rows, of the others."""
    later, soon = uint64(min(int(state) + 32, last - 1)), uint64(min(int(state) + 12, last - 1))
    if drift >= rows.safe_until[later]:
        prefetch(table.first_successor, table.first_pair[later])
        prefetch(table.first_successor, table.first_pair[later + uint64(1)])
        prefetch(table.reward, table.first_pair[later])
        prefetch(table.reward, table.first_pair[later + uint64(1)] - 1)
    if rows.safe_until[soon] > 0 and drift >= rows.safe_until[soon]:
        begin = table.first_successor[uint64(table.first_pair[soon])]
        end = min(begin + AHEAD, table.first_successor[uint64(table.first_pair[soon + uint64(1)])])
        for i in range(begin, end, 16):
            prefetch(table.probability, i)
            prefetch(table.probability, i + 8)
            prefetch(table.successor, i)


@sweep
def improve(
    first: int,
    last: int,
    table: Transitions,
    discount: float,
    values: np.ndarray,
    out: np.ndarray,
    choice: np.ndarray,
    rows: Rows,
    settings: tuple[float, float, float],
) -> tuple[float, float, int]:
    """Back up the best action (Sutton & Barto, section 4.4); return the change's range and the switches.

    `choice` keeps a state's pair unless another beats it by more than `slack`, so ties cannot cycle. `drift` totals
    how far values have moved against each other; a pair has no rival until that uses up its lead (Hastings, 1976).
    """
    slack, drift, boldness = settings
    low, high, switches = np.inf, -np.inf, 0
    for state in range(uint64(first), uint64(last)):
        _prefetch_unsafe(table, rows, drift, np.int64(state), last)
        held = choice[state]
        if drift < rows.safe_until[state] and rows.pair[state] == held:
            value = backup(rows, state, values)
        else:
            sign = 1.0 - 2.0 * table.player[state]
            best, second, kept, greedy = -np.inf, -np.inf, -np.inf, held
            for pair in range(table.first_pair[state], table.first_pair[state + uint64(1)]):
                q = table.reward[uint64(pair)] + sign * discount * ahead(table, pair, values)
                kept = q if pair == held else kept
                greedy = pair if q > best else greedy
                best, second = max(best, q), max(second, min(best, q))
            value, switch = sign * best, kept < best - slack
            choice[state] = chosen = greedy if switch else held
            switches += switch
            rows.safe_until[state] = drift + best - second if chosen == greedy else 0.0
            if rows.pair[state] != chosen:
                pack(table, discount, state, chosen, rows, boldness)
        change = value - values[state]
        low, high = min(low, change), max(high, change)
        out[state] = value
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
def follow(first: int, last: int, rows: Rows, values: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """Back up one policy (Sutton & Barto, section 4.1); return the change's range."""
    low, high = np.inf, -np.inf
    for state in range(uint64(first), uint64(last)):
        out[state] = backup(rows, state, values)
        change = out[state] - values[state]
        low, high = min(low, change), max(high, change)
    return low, high


@sweep
def relax(first: int, last: int, rows: Rows, values: np.ndarray) -> tuple[float, float]:
    """`follow` in place, each state by its own stride."""
    low, high = np.inf, -np.inf
    for state in range(uint64(first), uint64(last)):
        change = backup(rows, state, values) - values[state]
        values[state] += rows.stride[state] * change
        low, high = min(low, change), max(high, change)
    return low, high


@sweep
def survey(first: int, last: int, table: Transitions, room: np.ndarray, greediest: np.ndarray) -> None:
    """The length of each state's longest row, and its pair with the best reward."""
    for state in range(uint64(first), uint64(last)):
        longest, best, greedy = 0, -np.inf, 0
        for pair in range(uint64(table.first_pair[state]), uint64(table.first_pair[state + uint64(1)])):
            longest = max(longest, table.first_successor[pair + uint64(1)] - table.first_successor[pair])
            greedy = int(pair) if table.reward[pair] > best else greedy
            best = max(best, table.reward[pair])
        room[state], greediest[state] = longest, greedy


@sweep
def deepen(first: int, last: int, table: Transitions, order: np.ndarray, depth: np.ndarray) -> None:
    """The most steps that an episode can take from each state, given an order that puts successors first."""
    for state in order[first:last]:
        begin, end = table.first_pair[state], table.first_pair[state + 1]
        for i in range(table.first_successor[begin], table.first_successor[end]):
            depth[state] = max(depth[state], depth[table.successor[i]])
        depth[state] += 1


@sweep
def push(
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
                    for i in range(
                        uint64(table.first_successor[pair]), uint64(table.first_successor[pair + 1])
                    ):
                        out[uint32(table.successor[i])] += taken * table.probability[i]
    return reward, stake
