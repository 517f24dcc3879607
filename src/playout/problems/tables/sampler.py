"""Sampling a table with Walker's alias method. A state is encoded as its row number."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.errors import TooLargeError
from playout.problems.tables.transitions import Transitions, owners
from playout.runtime.alias import fill_aliases
from playout.runtime.bits import multiply_high
from playout.runtime.jit import compiler, inlined, routine
from playout.runtime.struct import Struct

if TYPE_CHECKING:
    from playout.problems.tables.build import Outcomes
    from playout.runtime.simulator import Simulator

# Records keep each look-up to one cache line. An `arrival` is twice the next state, plus 1 if done.
# A head whose `count` is 1 holds its pair's only outcome. Otherwise its `arrival` is the first of `count`
# alias columns, each with two outcomes: its own, and the alias's for draws past the cutoff.
_HEAD = np.dtype([("reward", "f8"), ("arrival", "u4"), ("count", "u4")], align=True)
_COLUMN = np.dtype([("cutoff", "u8"), ("reward", "f8", 2), ("arrival", "u4", 2)], align=True)


class Sampler(Struct):
    """Alias tables for every pair. Simulators only read it, so any number can share one."""

    def __init__(self, table: Transitions, outcomes: Outcomes, n_actions: int) -> None:
        n_pairs = len(table.action)
        counts = np.diff(outcomes.first)
        # With few pairs forbidden, a place for every one saves searching for it.
        stride = n_actions if table.n_states * n_actions <= 8 * n_pairs + 1_000_000 else 0
        state = owners(table).astype(np.int64)
        heads = np.zeros(table.n_states * stride or n_pairs + 1, _HEAD)
        if (n_columns := counts[counts > 1].sum()) >= 2**32:
            raise TooLargeError(
                f"A table with {n_columns:,} outcomes is too large to sample; the limit is 2 ** 32."
            )
        columns = np.empty(n_columns, _COLUMN)
        _fill(*outcomes, state * stride + table.action if stride else np.arange(n_pairs), heads, columns)
        super().__init__(
            stride=stride,
            heads=heads,
            columns=columns,
            first_pair=table.first_pair,
            action=table.action,
            player=table.player,
        )

    @inlined
    def place(self, state: int, action: int) -> np.uint64:
        """Where the pair's head is."""
        if self.stride:
            return np.uint64(state * self.stride + action)
        low = self.first_pair[state]
        high = self.first_pair[state + 1]
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.action[middle] <= action else (low, middle)
        return np.uint64(low if self.action[low] == action else len(self.action))


@routine
def _fill(
    first: np.ndarray,
    next_state: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    done: np.ndarray,
    places: np.ndarray,
    heads: np.ndarray,
    columns: np.ndarray,
) -> None:
    most = 0
    for pair in range(len(places)):
        most = max(most, first[pair + 1] - first[pair])
    cutoffs = np.empty(most)
    aliases = np.empty(most, np.int64)
    written = 0
    for pair in range(len(places)):
        head = heads[places[pair]]
        begin = first[pair]
        count = first[pair + 1] - first[pair]
        head.count = count
        if count == 1:
            head.reward = reward[begin]
            head.arrival = 2 * next_state[begin] + done[begin]
            continue
        head.arrival = written
        fill_aliases(probability[begin : begin + count], cutoffs[:count], aliases[:count])
        for i in range(count):
            column = columns[written + i]
            column.cutoff = min(cutoffs[i], 1.0) * 2.0**63
            for side, outcome in enumerate((begin + i, begin + aliases[i])):
                column.reward[side] = reward[outcome]
                column.arrival[side] = 2 * next_state[outcome] + done[outcome]
        written += count


@compiler(_nrt=False)
def start(distribution: Struct, sim: Simulator, _: int) -> int:
    sim.state[0] = distribution.states[
        sim.rng.pick_from(distribution.table) if len(distribution.states) > 1 else 0
    ]
    return 0


@compiler(_nrt=False)
def step(sampler: Sampler, sim: Simulator, action: int) -> int:
    head = sampler.heads[sampler.place(sim.state[0], action)]
    reward = head.reward
    arrival = head.arrival
    if head.count > 1:
        # One draw serves twice: its high part picks a column, and what is left over picks the side.
        bits = sim.rng.bits()
        count = np.uint64(head.count)
        column = sampler.columns[np.uint64(head.arrival + multiply_high(bits, count))]
        side = np.uint64((bits * count) >> np.uint64(1) >= column.cutoff)
        reward = column.reward[side]
        arrival = column.arrival[side]
    sim.state[0] = arrival >> 1
    sim.reward = reward
    return arrival & 1


@compiler(_nrt=False)
def allowed(sampler: Sampler, sim: Simulator, action: int) -> int:
    return 1 if sampler.heads[sampler.place(sim.state[0], action)].count else 0


@compiler(_nrt=False)
def choices(sampler: Sampler, sim: Simulator, _: int) -> int:
    begin = sampler.first_pair[sim.state[0]]
    end = sampler.first_pair[sim.state[0] + 1]
    for pair in range(begin, end):
        sim.choices[np.uint64(pair - begin)] = sampler.action[np.uint64(pair)]
    return end - begin


@compiler(_nrt=False)
def player(sampler: Sampler, sim: Simulator, _: int) -> int:
    return 1 if sampler.player[sim.state[0]] else 0
