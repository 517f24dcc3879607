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

FINISHED = 2**31 - 1


class Components(NamedTuple):
    """The strongly connected components. No edge leads to a later one."""

    order: np.ndarray  # int32 (S,): the states by component, and within one in post-order.
    first: np.ndarray  # int32: where each component begins in `order`, and where the last one ends.
    component: np.ndarray  # int32 (S,): each state's.


class ComponentSearch(NamedTuple):
    """The arrays that `search_components` fills, as in `Components`, and its stacks."""

    order: np.ndarray
    first: np.ndarray
    component: np.ndarray
    path: np.ndarray  # int32 (S, 3): for each state from the root on, itself, its rank and its edges to go.
    waiting: np.ndarray  # int32 (S,): the states that the search has left, and that have no component yet.

    @classmethod
    def with_room(cls, size: int) -> ComponentSearch:
        order, first, component, waiting = np.empty((4, size + 1), np.int32)
        return cls(order[:size], first, component[:size], np.empty((size, 3), np.int32), waiting)


def ordered_components(table: Transitions, max_size: int | None = None) -> Components | None:
    """Find the components, or return None as soon as one is seen to have more than `max_size` states."""
    search = ComponentSearch.with_room(table.n_states)
    first_edge = table.first_successor[table.first_pair]
    edges = first_edge[:-1], first_edge[1:], table.successor
    count = interruptibly(table, search_components, *edges, search, max_size or table.n_states)
    return Components(search.order, search.first[: count + 1], search.component) if count >= 0 else None


def strong_components(table: Transitions, usable: np.ndarray | None = None) -> np.ndarray:
    """Number each state's strongly connected component under the usable pairs. No successor's number is higher."""
    if usable is not None and not usable.all():
        table = keep(table, usable)
    components = ordered_components(table)
    assert components is not None
    return components.component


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
def search_components(
    begin: np.ndarray, end: np.ndarray, target: np.ndarray, search: ComponentSearch, max_size: int
) -> int:
    """Run Tarjan's algorithm, in the form of Pearce (2016), on the edges `target[begin[state]:end[state]]`.

    Returns the number of components, or -1 as soon as one has more than `max_size` states.
    """
    # This is 0 until a state is met, then its low-link, and at last FINISHED less its component's number.
    rank = search.component[: len(begin)]
    rank[:] = 0
    path = search.path
    n_open = n_waiting = n_placed = n_components = 0
    search.first[0] = 0
    for root in range(len(begin)):
        if rank[root]:
            continue
        depth = 0
        state = uint32(root)
        n_open = own_rank = low = 1
        rank[state] = 1
        edge = begin[state]
        while True:
            last_edge = end[state]
            while edge < last_edge and rank[uint32(target[uint64(edge)])]:
                low = min(low, rank[uint32(target[uint64(edge)])])
                edge += 1
            rank[state] = low
            if n_open - low >= max_size:  # All the open states from rank `low` on are in one component.
                return -1
            if edge < last_edge:
                path[uint64(depth), 0] = state
                path[uint64(depth), 1] = own_rank
                path[uint64(depth), 2] = last_edge - edge
                depth += 1
                state = uint32(target[uint64(edge)])
                n_open += 1
                rank[state] = own_rank = low = n_open
                edge = begin[state]
                continue

            search.waiting[uint64(n_waiting)] = state
            n_waiting += 1
            if low == own_rank:
                size = n_open - own_rank + 1
                n_open -= size
                n_waiting -= size
                for i in range(size):
                    member = search.waiting[uint64(n_waiting + i)]
                    search.order[uint64(n_placed + i)] = member
                    rank[uint32(member)] = FINISHED - n_components
                n_placed += size
                n_components += 1
                search.first[uint64(n_components)] = n_placed
            if depth == 0:
                break
            depth -= 1
            state = uint32(path[uint64(depth), 0])
            own_rank = path[uint64(depth), 1]
            edge = end[state] - path[uint64(depth), 2]
            low = rank[state]
    for i in range(len(rank)):
        rank[i] = FINISHED - rank[i]
    return n_components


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
