"""Bellman backups over the states `first` to `last` of a table, which threads can share.

Values are player 0's throughout: he maximises them and player 1, if there is one, minimises them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy import uint32, uint64

from playout.dp.rows import AHEAD, Rows, ahead, backup, folded, pack, span_of, sweep
from playout.runtime.prefetch import prefetch

if TYPE_CHECKING:
    from playout.problems.tables.transitions import Transitions

CACHED = 1_000_000  # A table with no more successors stays in the cache.
SHORT = 8  # A row with fewer takes less time to sum than a mispredicted branch does.


class Rivals(NamedTuple):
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
def follow(first: int, last: int, rows: Rows, values: np.ndarray, out: np.ndarray) -> tuple[float, float]:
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
    rows: Rows,
    rivals: Rivals,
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
    rows: Rows,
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
    table: Transitions, rows: Rows, rivals: Rivals, values: np.ndarray, change: float, state: int, last: int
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

    Actions tie when they differ by no more than `slack`, relative to their value. The lengths may be empty,
    if no episode can end.
    """
    for state in order[first:last]:
        sign, pairs = (
            1.0 - 2.0 * table.player[state],
            range(table.first_pair[state], table.first_pair[state + 1]),
        )
        best, second, chosen = -np.inf, -np.inf, 0
        for pair in pairs:
            q = table.reward[uint64(pair)] + sign * discount * ahead(table, pair, then[0])
            best, second, chosen = max(best, q), max(second, min(best, q)), pair if q > best else chosen
        if len(now[1]):
            tied, shortest = best - slack * abs(best), np.inf
            for pair in pairs if second >= tied else range(chosen, chosen + 1):
                if (
                    second < tied
                    or table.reward[pair] + sign * discount * ahead(table, pair, then[0]) >= tied
                ):
                    length = 1 + ahead(table, pair, then[1])
                    if length < shortest:
                        shortest, chosen = length, pair
            now[1][state] = shortest
        now[0][state], choice[state] = sign * best, chosen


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
                    begin, chances, length = span_of(table, uint64(pair))
                    for i in range(length):
                        out[uint32(table.successor[begin + i])] += taken * table.probability[chances + i]
    return reward, stake
