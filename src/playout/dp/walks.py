"""Compiled passes over a table's graph. Their arrays are made by the callers in `graph` and `reshape`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy import uint32, uint64

from playout.dp.rows import span_of
from playout.runtime.jit import kernel

if TYPE_CHECKING:
    from playout.problems.tables.transitions import Transitions


@kernel
def label_components(
    first_edge: np.ndarray, target: np.ndarray, component: np.ndarray, scratch: np.ndarray
) -> None:
    """Tarjan's strongly connected components, numbered so that no edge leads to a higher number."""
    found, low, cursor, path, waiting = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    n_found = n_waiting = n_components = 0
    for root in range(len(component)):
        depth = 0 if found[root] == 0 else -1
        path[0] = root
        while depth >= 0:
            state = path[depth]
            if found[state] == 0:
                n_found += 1
                found[state], low[state], cursor[state] = n_found, n_found, first_edge[state]
                waiting[n_waiting] = state
                n_waiting += 1
            edge, lowest = cursor[state], low[state]
            while edge < first_edge[state + 1] and found[uint32(target[edge])] != 0:
                lowest = min(lowest, low[uint32(target[edge])])
                edge += 1
            cursor[state], low[state] = edge, lowest
            if edge < first_edge[state + 1]:
                depth += 1
                path[depth] = target[edge]
                continue
            depth -= 1
            if lowest == found[state]:
                while component[state] < 0:
                    n_waiting -= 1
                    component[waiting[n_waiting]] = n_components
                    low[waiting[n_waiting]] = len(component) + 1
                n_components += 1


@kernel
def order_backward(
    first_edge: np.ndarray, target: np.ndarray, depth: np.ndarray, order: np.ndarray, scratch: np.ndarray
) -> bool:
    """List each state after its successors, by depth-first search, unless there is a cycle.

    `depth` starts at 0, is negative on the search's path, and ends as the most steps that an episode can take.
    """
    path, cursor, n_listed = scratch[0], scratch[1], 0
    for root in range(len(depth)):
        top = 0 if depth[root] == 0 else -1
        path[0], cursor[0] = root, first_edge[root]
        while top >= 0:
            state, edge = path[top], uint64(cursor[top])
            deepest, last = max(-1 - depth[state], 0), uint64(first_edge[state + 1])
            while edge < last and depth[uint32(target[edge])] > 0:
                deepest = max(deepest, depth[uint32(target[edge])])
                edge += uint64(1)
            if edge == last:
                depth[state], order[n_listed] = deepest + 1, state
                top, n_listed = top - 1, n_listed + 1
                continue
            depth[state], cursor[top] = -1 - deepest, edge
            if depth[target[edge]] < 0:
                return False
            top += 1
            path[top], cursor[top] = target[edge], first_edge[target[edge]]
    return True


@kernel
def mark_inside(table: Transitions, group: np.ndarray, inside: np.ndarray) -> None:
    """Clear `inside` for each pair that can lead out of its state's group."""
    for state in range(len(group)):
        for pair in range(table.first_pair[state], table.first_pair[state + 1]):
            if inside[pair]:
                for i in range(table.first_successor[pair], table.first_successor[pair + 1]):
                    if group[table.successor[i]] != group[state]:
                        inside[pair] = False
                        break


@kernel
def list_sources(
    table: Transitions, usable: np.ndarray, first_source: np.ndarray, source: np.ndarray
) -> None:
    """The usable pairs that lead to each state, by a counting sort. `first_source` has one spare entry."""
    for pair in range(len(usable)):
        if usable[pair]:
            for i in range(uint64(table.first_successor[pair]), uint64(table.first_successor[pair + 1])):
                first_source[uint32(table.successor[i] + 2)] += 1
    for state in range(1, len(first_source)):
        first_source[state] += first_source[state - 1]
    for pair in range(len(usable)):
        if usable[pair]:
            for i in range(uint64(table.first_successor[pair]), uint64(table.first_successor[pair + 1])):
                place = uint32(table.successor[i] + 1)
                source[uint64(first_source[place])] = pair
                first_source[place] += 1


@kernel
def spread_back(
    sources: tuple[np.ndarray, np.ndarray],
    owner: np.ndarray,
    group: np.ndarray,
    needed: np.ndarray,
    hit: np.ndarray,
    distance: np.ndarray,
    choice: np.ndarray,
    queue: np.ndarray,
    n_queued: int,
) -> int:
    """Breadth-first search backwards: a state joins once `needed` of its pairs can lead to joined states."""
    first_source, source = sources
    head = 0
    while head < n_queued:
        reached = queue[head]
        head += 1
        for i in range(uint64(first_source[reached]), uint64(first_source[reached + 1])):
            pair = uint32(source[i])
            state = uint32(owner[pair])
            if needed[state] > 0 and not hit[pair] and group[state] == group[reached]:
                hit[pair] = True
                needed[state] -= 1
                if needed[state] == 0:
                    distance[state], choice[state], queue[n_queued] = distance[reached] + 1, pair, state
                    n_queued += 1
    return n_queued


@kernel
def copy_rows(table: Transitions, pairs: np.ndarray, label: np.ndarray, copy: Transitions) -> None:
    """Copy the rows of `pairs` with each successor renamed by `label`. A pair or label of -1 is an ending."""
    slot = uint64(0)
    for row, pair in enumerate(pairs):
        reward, ending = 0.0, 1.0
        if pair >= 0:
            reward, ending = table.reward[pair], table.ending[pair]
            begin, chances, length = span_of(table, uint64(pair))
            for i in range(length):
                successor, chance = label[uint32(table.successor[begin + i])], table.probability[chances + i]
                if successor < 0:
                    ending += chance
                else:
                    copy.successor[slot], copy.probability[slot] = successor, chance
                    slot += uint64(1)
        copy.reward[row], copy.ending[row], copy.first_successor[row + 1] = reward, ending, slot
