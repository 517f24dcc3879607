"""The kernels of the Bellman backups. Each sweep covers the states from `first` up to `last`, so threads can share it.

Three speed-ups stand beside the plain backups. `PolicyRows` packs the current policy's rows together, so that its
sweeps read memory in order. `ActionBounds` skips the actions that cannot be best. Prefetching hides the wait for the
rest. Indices are made unsigned to spare each look-up a test for negative ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from playout.problems.tables.transitions import Transitions
from playout.runtime.hints import prefetch
from playout.runtime.jit import compiler

sweep_kernel = compiler(nogil=True, _nrt=False, fastmath={"contract"})
row_kernel = compiler(forceinline=True, _nrt=False, fastmath={"contract"})

PREFETCH_DISTANCE = 256  # In successors.
FITS_IN_CACHE = 1_000_000  # A table with no more successors than this needs no prefetching of actions.
SHORT_ROW = 8  # Summing a row with fewer successors takes less time than a mispredicted branch.


class PolicyRows(NamedTuple):
    """The rows of one policy, packed together. Each state has room for its longest row."""

    discount: float
    owns_probabilities: bool  # If not, `probability` is the table's array.
    pair: np.ndarray  # int64 (S,): the pair whose row is stored, or -1.
    other_bound: np.ndarray  # float64 (S,): the highest `ActionBounds.upper` of the state's other pairs.
    first: np.ndarray  # int64 (S + 1,): where the state's room begins.
    length: np.ndarray  # uint32 (S,)
    shared: np.ndarray  # uint64 (S,): where the row begins in the table's probabilities, if it uses them.
    reward: np.ndarray  # float64 (S,): player 0's.
    successor: np.ndarray  # int32
    probability: np.ndarray  # float64


class ActionBounds(NamedTuple):
    """Upper bounds for temporary action elimination (after Hastings, 1976), which saves about a third of a solve.

    No pair is worth more to its player than its `upper` plus that player's `drift`. A sweep skips the pairs for
    which that is less than the value of the policy's own pair.
    """

    upper: np.ndarray  # float64 (P,)
    drift: np.ndarray  # float64 (2,)


@sweep_kernel
def policy_sweep(
    first: int, last: int, rows: PolicyRows, values: np.ndarray, out: np.ndarray
) -> tuple[float, float]:
    """Back up each state by the policy's action (Sutton & Barto, equation 4.5), and return the change's range."""
    low, high = np.inf, -np.inf
    for state in range(uint64(first), uint64(last)):
        value = policy_value(rows, state, values)
        out[state] = value
        change = value - values[state]
        low, high = min(low, change), max(high, change)
    return low, high


@sweep_kernel
def optimality_sweep(
    first: int,
    last: int,
    table: Transitions,
    rows: PolicyRows,
    bounds: ActionBounds,
    values: np.ndarray,
    out: np.ndarray,
    choice: np.ndarray,
    slack: float,
) -> tuple[float, float, int]:
    """Back up each state by its best action (Sutton & Barto, equation 4.10), and make `choice` greedy.

    A state keeps its pair unless another beats it by more than `slack`, so ties cannot cycle. Returns the change's
    range and the number of states that switched.
    """
    low, high = np.inf, -np.inf
    switches = 0
    change = 0.0
    for state in range(uint64(first), uint64(last)):
        if len(table.successor) > FITS_IN_CACHE:
            _prefetch_actions(table, rows, bounds, values, change, state, last)
        if rows.pair[state] != choice[state]:
            store_row(table, state, choice[state], rows)
        player = table.player[state]
        sign = 1.0 - 2.0 * player
        drift = bounds.drift[uint64(player)]

        current_q = sign * policy_value(rows, state, values)
        best_q = current_q
        if rows.other_bound[state] + drift > current_q:
            best_q, greedy = _best_action(table, rows, bounds.upper, values, state, current_q, sign, drift)
            if best_q > current_q + slack:
                choice[state] = greedy
                switches += 1
                store_row(table, state, greedy, rows)

        out[state] = sign * best_q
        change = sign * best_q - values[state]
        low, high = min(low, change), max(high, change)
    return low, high, switches


@row_kernel
def action_value(table: Transitions, pair: int, sign: float, discount: float, values: np.ndarray) -> float:
    """Return q(s, a) = r(s, a) + discount * E[v(s')] for the player to move, whose `sign` is 1 or -1."""
    return table.reward[uint64(pair)] + sign * discount * expected_value(table, pair, values)


@row_kernel
def policy_value(rows: PolicyRows, state: int, values: np.ndarray) -> float:
    """Return r(s, a) + discount * E[v(s')] for player 0, where a is the policy's action."""
    span = packed_span(rows, state)
    return rows.reward[state] + rows.discount * _weighted_sum(rows.successor, rows.probability, span, values)


@row_kernel
def expected_value(table: Transitions, pair: int, values: np.ndarray) -> float:
    """Return E[v(s')] after `pair`. Termination is worth 0."""
    return _weighted_sum(table.successor, table.probability, row_span(table, uint64(pair)), values)


@row_kernel
def _best_action(
    table: Transitions,
    rows: PolicyRows,
    upper: np.ndarray,
    values: np.ndarray,
    state: int,
    current_q: float,
    sign: float,
    drift: float,
) -> tuple[float, int]:
    """Return a state's best action value and its pair, and renew the bound of each pair that had to be computed."""
    current = rows.pair[state]
    greedy = current
    best_q = current_q
    other_bound = -np.inf
    rows_are_short = len(table.successor) < SHORT_ROW * len(table.reward)
    threshold = -np.inf if rows_are_short else current_q - drift
    upper[uint64(current)] = -np.inf
    for pair in range(table.first_pair[state], table.first_pair[state + uint64(1)]):
        bound = upper[uint64(pair)]
        if bound >= threshold:
            q = action_value(table, pair, sign, rows.discount, values)
            bound = q - drift
            upper[uint64(pair)] = bound
            greedy = pair if q > best_q else greedy
            best_q = max(best_q, q)
        other_bound = max(other_bound, -np.inf if pair == current else bound)
    upper[uint64(current)] = current_q - drift
    rows.other_bound[state] = other_bound
    return best_q, greedy


@row_kernel
def _prefetch_actions(
    table: Transitions,
    rows: PolicyRows,
    bounds: ActionBounds,
    values: np.ndarray,
    change: float,
    state: int,
    last: int,
) -> None:
    """Prefetch the pairs, and later the rows, of the coming states whose other actions will probably be needed."""
    later = uint64(min(state + 32, last - 1))
    soon = uint64(min(state + 12, last - 1))
    margin = change - bounds.drift[0]
    if rows.other_bound[later] > values[later] + margin:
        for pair in table.first_pair[later], table.first_pair[later + uint64(1)] - 1:
            prefetch(table.first_successor, pair)
            prefetch(table.reward, pair)
            prefetch(bounds.upper, pair)
    if rows.other_bound[soon] > values[soon] + margin:
        begin = table.first_successor[uint64(table.first_pair[soon])]
        end = table.first_successor[uint64(table.first_pair[soon + uint64(1)])]
        for i in range(begin, min(begin + PREFETCH_DISTANCE, end), 16):
            prefetch(table.successor, i)
            if len(table.shared) == 0:
                prefetch(table.probability, i)
                prefetch(table.probability, i + 8)


@row_kernel
def row_span(table: Transitions, pair: np.uint64) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return where the pair's successors begin, where its probabilities begin, and how many there are."""
    begin = table.first_successor[pair]
    first_probability = table.shared[pair] if len(table.shared) else begin
    length = table.first_successor[pair + uint64(1)] - begin
    return uint64(begin), uint64(first_probability), uint64(length)


@row_kernel
def packed_span(rows: PolicyRows, state: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return the same as `row_span`, for a state's row in `rows`."""
    begin = uint64(rows.first[state])
    first_probability = begin if rows.owns_probabilities else rows.shared[state]
    return begin, first_probability, uint64(rows.length[state])


@row_kernel
def store_row(table: Transitions, state: int, pair: int, rows: PolicyRows) -> None:
    """Copy the row of `pair` into its state's room in `rows`."""
    begin, first_probability, length = row_span(table, uint64(pair))
    slot = uint64(rows.first[state])
    for i in range(length):
        rows.successor[slot + i] = table.successor[begin + i]
        if rows.owns_probabilities:
            rows.probability[slot + i] = table.probability[first_probability + i]
    if not rows.owns_probabilities:
        rows.shared[state] = first_probability
    rows.pair[state] = pair
    rows.length[state] = length
    rows.other_bound[state] = np.inf
    rows.reward[state] = (1 - 2 * table.player[state]) * table.reward[uint64(pair)]


@row_kernel
def _weighted_sum(successor: np.ndarray, probability: np.ndarray, span: tuple, values: np.ndarray) -> float:
    """Sum a row's values by probability. Two sums, four terms at a time, are faster here than vector instructions."""
    i, j, length = span
    prefetch(successor, np.int64(i) + PREFETCH_DISTANCE)
    prefetch(probability, np.int64(j) + PREFETCH_DISTANCE)
    prefetch(probability, np.int64(j) + PREFETCH_DISTANCE + 8)
    end = i + length
    even = 0.0
    odd = 0.0
    one, two, three, four = uint64(1), uint64(2), uint64(3), uint64(4)
    while i + four <= end:
        even += probability[j] * values[uint32(successor[i])]
        odd += probability[j + one] * values[uint32(successor[i + one])]
        even += probability[j + two] * values[uint32(successor[i + two])]
        odd += probability[j + three] * values[uint32(successor[i + three])]
        i += four
        j += four
    while i < end:
        even += probability[j] * values[uint32(successor[i])]
        i += one
        j += one
    return even + odd


@sweep_kernel
def survey_sweep(
    first: int, last: int, table: Transitions, longest_row: np.ndarray, choice: np.ndarray
) -> None:
    """Find the length of each state's longest row, and its pair with the best reward."""
    for state in range(uint64(first), uint64(last)):
        longest = 0
        greedy = uint64(0)
        best_reward = -np.inf
        for pair in range(uint64(table.first_pair[state]), uint64(table.first_pair[state + uint64(1)])):
            longest = max(longest, table.first_successor[pair + uint64(1)] - table.first_successor[pair])
            greedy = uint64(pair) if table.reward[pair] > best_reward else greedy
            best_reward = max(best_reward, table.reward[pair])
        longest_row[state] = longest
        choice[state] = greedy


@sweep_kernel
def expectation_sweep(first: int, last: int, table: Transitions, values: np.ndarray, out: np.ndarray) -> None:
    """Find E[v(s')] for each pair."""
    for pair in range(table.first_pair[first], table.first_pair[last]):
        out[pair] = expected_value(table, pair, values)


@sweep_kernel
def advantage_sweep(
    first: int,
    last: int,
    table: Transitions,
    discount: float,
    values: np.ndarray,
    out: np.ndarray,
    magnitude: np.ndarray,
) -> None:
    """Find q(s, a) - v(s) for each pair, and the total `magnitude` of the terms in that sum.

    Summing differences keeps a rare transition's part exact, where a sum of whole values would round it away.
    """
    for state in range(first, last):
        for pair in range(table.first_pair[state], table.first_pair[state + 1]):
            total = -(1 - discount + discount * table.ending[pair]) * values[state]
            magnitude[pair] = abs(table.reward[pair]) + abs(total)
            begin, first_probability, length = row_span(table, uint64(pair))
            for i in range(length):
                difference = values[table.successor[begin + i]] - values[state]
                term = discount * table.probability[first_probability + i] * difference
                total += term
                magnitude[pair] += abs(term)
            out[pair] = table.reward[pair] + (1 - 2 * table.player[state]) * total
