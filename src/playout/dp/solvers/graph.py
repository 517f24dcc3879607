"""The graph of a table, whatever its probabilities: components, reachability and end components."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from playout.dp.errors import within_memory
from playout.dp.solvers.reshape import keep
from playout.dp.solvers.slices import interruptibly
from playout.problems.tables.transitions import Transitions, owners
from playout.runtime.jit import kernel


def strong_components(table: Transitions, usable: np.ndarray | None = None) -> np.ndarray:
    """Number each state's strongly connected component under the usable pairs. No successor's number is higher."""
    if usable is not None and not usable.all():
        table = keep(table, usable)
    component = np.full(table.n_states, -1, np.int32)
    scratch = np.zeros((5, table.n_states), np.int64)
    first_edge = table.first_successor[table.first_pair]
    interruptibly(table, _label_components, first_edge, table.successor, component, scratch)
    return component


def reverse_topological_order(table: Transitions) -> tuple[np.ndarray, int] | None:
    """List the states, each after all its successors, with the longest episode. Return None if there is a cycle."""
    depth, order = np.zeros((2, table.n_states), np.int32)
    scratch = np.empty((2, table.n_states), np.int64)
    first_edge = table.first_successor[table.first_pair]
    is_acyclic = interruptibly(table, _order_backward, first_edge, table.successor, depth, order, scratch)
    return (order, int(depth.max())) if is_acyclic else None


def pairs_within(table: Transitions, group: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Mark the usable pairs whose successors all lie in their own state's group."""
    inside = usable.copy()
    interruptibly(table, _mark_inside, table, group.astype(np.int32, copy=False), inside)
    return inside


class Attractor(NamedTuple):
    """The states that can reach a target."""

    distance: np.ndarray  # (S,): the fewest steps that may do, or -1.
    choice: np.ndarray  # (S,): a pair that may lead closer; -1 where there is none, or no need of one.
    order: np.ndarray  # The states reached, nearest first.


def attractor(
    table: Transitions,
    usable: np.ndarray,
    *,
    exits: np.ndarray | None = None,
    targets: np.ndarray | None = None,
    opposed: np.ndarray | None = None,
    within: np.ndarray | None = None,
) -> Attractor:
    """Find the states from which usable pairs may lead to one of the `exits` (pairs) or `targets` (states).

    In the `opposed` states that must be possible after every usable pair. Those four are masks.
    `within` gives each state a group that the way there may not leave.
    """
    size = table.n_states
    owner = owners(table)
    needed = np.ones(size, np.int64)  # How many more of a state's pairs must lead there.
    if opposed is not None:
        needed[opposed] = np.bincount(owner[usable], minlength=size)[opposed]
    choice = np.full(size, -1)
    hit = np.zeros_like(usable) if exits is None else exits & usable
    leaving = np.flatnonzero(hit)[::-1]
    choice[owner[leaving]] = leaving
    needed -= np.bincount(owner[leaving], minlength=size)
    if targets is not None:
        needed[targets] = 0
    seeds = np.flatnonzero(needed <= 0)
    distance = np.where(needed <= 0, 0, -1)
    queue = np.empty(size, np.int64)
    queue[: len(seeds)] = seeds
    if len(seeds) in (0, size):
        return Attractor(distance, choice, seeds)
    with within_memory(4 * len(table.successor)):
        predecessors = np.zeros(size + 2, np.int64), np.empty(len(table.successor), np.int32)
    interruptibly(table, _list_predecessors, table, usable, *predecessors)
    group = np.zeros(size, np.int32) if within is None else within
    n_reached = interruptibly(
        table, _search_backward, predecessors, owner, group, needed, hit, distance, choice, queue, len(seeds)
    )
    return Attractor(distance, choice, queue[:n_reached])


def paths_to_termination(table: Transitions) -> Attractor:
    """Find the states that can terminate. If all can, `choice` is a policy that is sure to."""
    return attractor(table, np.ones(len(table.reward), bool), exits=table.ending > 0)


def end_components(table: Transitions, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the maximal end components: the sets of states that usable pairs can keep visiting (de Alfaro, 1997).

    Returns each state's component, numbered from 0, or -1; and the mask of the pairs that stay within theirs.
    """
    inside = usable & (table.ending == 0)
    group = np.full(table.n_states, -1, np.int32)
    while inside.any():
        # Dropping at once every state that is forced out saves a round for each layer of them.
        forced = attractor(table, inside, opposed=np.ones(table.n_states, bool)).distance >= 0
        inside = pairs_within(table, forced, inside & ~forced[owners(table)])
        component = strong_components(table, inside)
        before = inside
        inside = pairs_within(table, component, inside)
        if np.array_equal(before, inside):
            group[~forced] = np.unique(component[~forced], return_inverse=True)[1]
            break
    return group, inside


def can_surely_terminate(table: Transitions) -> np.ndarray:
    """Mark the states from which some policy terminates with probability 1."""
    usable = np.ones(len(table.reward), bool)
    while True:
        lost = attractor(table, usable, exits=table.ending > 0).distance < 0
        if not lost.any():
            return ~lost
        lost = attractor(table, usable, targets=lost, opposed=np.ones_like(lost)).distance >= 0
        before = usable
        usable = pairs_within(table, lost, usable & ~lost[owners(table)])
        if np.array_equal(before, usable):
            return ~lost


@kernel
def _label_components(
    first_edge: np.ndarray, target: np.ndarray, component: np.ndarray, scratch: np.ndarray
) -> None:
    """Run Tarjan's algorithm without recursion. No edge leads to a component with a higher number."""
    found = scratch[0]  # When the search first met each state, counted from 1.
    low = scratch[1]  # The low-link.
    cursor = scratch[2]  # Each state's next edge.
    path = scratch[3]  # The states from the root to the current one.
    waiting = scratch[4]  # The stack of states that have no component yet.
    n_found = n_waiting = n_components = 0
    for root in range(len(component)):
        depth = 0 if found[root] == 0 else -1
        path[0] = root
        while depth >= 0:
            state = path[depth]
            if found[state] == 0:
                n_found += 1
                found[state] = n_found
                low[state] = n_found
                cursor[state] = first_edge[state]
                waiting[n_waiting] = state
                n_waiting += 1
            edge = cursor[state]
            lowest = low[state]
            while edge < first_edge[state + 1] and found[uint32(target[edge])] != 0:
                lowest = min(lowest, low[uint32(target[edge])])
                edge += 1
            cursor[state] = edge
            low[state] = lowest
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
def _order_backward(
    first_edge: np.ndarray, target: np.ndarray, depth: np.ndarray, order: np.ndarray, scratch: np.ndarray
) -> bool:
    """List each state after its successors, by depth-first search, unless there is a cycle.

    `depth` starts at 0, is negative on the search's path, and ends as the most steps that an episode can take.
    """
    path = scratch[0]
    cursor = scratch[1]
    n_listed = 0
    for root in range(len(depth)):
        top = 0 if depth[root] == 0 else -1
        path[0] = root
        cursor[0] = first_edge[root]
        while top >= 0:
            state = path[top]
            edge = uint64(cursor[top])
            deepest = max(-1 - depth[state], 0)
            last = uint64(first_edge[state + 1])
            while edge < last and depth[uint32(target[edge])] > 0:
                deepest = max(deepest, depth[uint32(target[edge])])
                edge += uint64(1)
            if edge == last:
                depth[state] = deepest + 1
                order[n_listed] = state
                n_listed += 1
                top -= 1
                continue
            depth[state] = -1 - deepest
            cursor[top] = edge
            if depth[target[edge]] < 0:
                return False
            top += 1
            path[top] = target[edge]
            cursor[top] = first_edge[target[edge]]
    return True


@kernel
def _mark_inside(table: Transitions, group: np.ndarray, inside: np.ndarray) -> None:
    """Clear `inside` for each pair that can lead out of its state's group."""
    for state in range(len(group)):
        for pair in range(table.first_pair[state], table.first_pair[state + 1]):
            if inside[pair]:
                for i in range(table.first_successor[pair], table.first_successor[pair + 1]):
                    if group[table.successor[i]] != group[state]:
                        inside[pair] = False
                        break


@kernel
def _list_predecessors(
    table: Transitions, usable: np.ndarray, first_predecessor: np.ndarray, predecessor: np.ndarray
) -> None:
    """List the usable pairs that lead to each state, by a counting sort. `first_predecessor` has one spare entry."""
    for pair in range(len(usable)):
        if usable[pair]:
            for i in range(uint64(table.first_successor[pair]), uint64(table.first_successor[pair + 1])):
                first_predecessor[uint32(table.successor[i] + 2)] += 1
    for state in range(1, len(first_predecessor)):
        first_predecessor[state] += first_predecessor[state - 1]
    for pair in range(len(usable)):
        if usable[pair]:
            for i in range(uint64(table.first_successor[pair]), uint64(table.first_successor[pair + 1])):
                place = uint32(table.successor[i] + 1)
                predecessor[uint64(first_predecessor[place])] = pair
                first_predecessor[place] += 1


@kernel
def _search_backward(
    predecessors: tuple[np.ndarray, np.ndarray],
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
    first_predecessor, predecessor = predecessors
    head = 0
    while head < n_queued:
        reached = queue[head]
        head += 1
        for i in range(uint64(first_predecessor[reached]), uint64(first_predecessor[reached + 1])):
            pair = uint32(predecessor[i])
            state = uint32(owner[pair])
            if needed[state] > 0 and not hit[pair] and group[state] == group[reached]:
                hit[pair] = True
                needed[state] -= 1
                if needed[state] == 0:
                    distance[state] = distance[reached] + 1
                    choice[state] = pair
                    queue[n_queued] = state
                    n_queued += 1
    return n_queued
