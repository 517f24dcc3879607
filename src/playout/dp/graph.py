"""What a table's graph says, whatever its probabilities: who reaches what, and where play can stay for ever."""

from typing import NamedTuple

import numpy as np

from playout.dp import walks
from playout.dp.errors import within_memory
from playout.dp.reshape import keep
from playout.dp.slices import interruptibly
from playout.problems.tables.transitions import Transitions, owners


def components(table: Transitions, usable: np.ndarray | None = None) -> np.ndarray:
    """Each state's strongly connected component under the usable pairs. Successors have no higher number."""
    if usable is not None and not usable.all():
        table = keep(table, usable)
    component = np.full(table.n_states, -1, np.int32)
    scratch = np.zeros((5, table.n_states), np.int64)
    first_edge = table.first_successor[table.first_pair]
    interruptibly(table, walks.label_components, first_edge, table.successor, component, scratch)
    return component


def backward_order(table: Transitions) -> tuple[np.ndarray, int] | None:
    """The states, each after all of its successors, and the longest episode; None if some state can recur."""
    depth, order = np.zeros((2, table.n_states), np.int32)
    search = table.successor, depth, order, np.empty((2, table.n_states), np.int64)
    if interruptibly(table, walks.order_backward, table.first_successor[table.first_pair], *search):
        return order, int(depth.max())
    return None


def staying(table: Transitions, group: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The usable pairs whose successors all lie in their own state's group."""
    inside = usable.copy()
    interruptibly(table, walks.mark_inside, table, group.astype(np.int32, copy=False), inside)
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
    """The states that have some chance, by usable pairs, to take one of the `exits` or be in a target.

    In the `opposed` states that chance must come with every usable pair. Those four are masks;
    `within` gives each state a group that the way there may not leave.
    """
    size, owner = table.n_states, owners(table)
    needed = np.ones(size, np.int64)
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
    distance, queue = np.where(needed <= 0, 0, -1), np.empty(size, np.int64)
    queue[: len(seeds)] = seeds
    if len(seeds) in (0, size):
        return Attractor(distance, choice, seeds)
    with within_memory(4 * len(table.successor)):
        sources = np.zeros(size + 2, np.int64), np.empty(len(table.successor), np.int32)
    interruptibly(table, walks.list_sources, table, usable, *sources)
    group = np.zeros(size, np.int32) if within is None else within
    search = sources, owner, group, needed, hit, distance, choice, queue, len(seeds)
    return Attractor(distance, choice, queue[: interruptibly(table, walks.spread_back, *search)])


def way_out(table: Transitions) -> Attractor:
    """The states that can reach an ending. If all can, `choice` is a policy that is sure to."""
    return attractor(table, np.ones(len(table.reward), bool), exits=table.ending > 0)


def end_components(table: Transitions, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest sets of states that usable pairs can keep visiting for ever (de Alfaro, 1997).

    Returns each state's set, numbered from 0, or -1; and the mask of the pairs that stay within their set.
    """
    inside = usable & (table.ending == 0)
    group = np.full(table.n_states, -1, np.int32)
    while inside.any():
        # Dropping at once every state that is forced out saves a round for each layer of them.
        forced = attractor(table, inside, opposed=np.ones(table.n_states, bool)).distance >= 0
        inside = staying(table, forced, inside & ~forced[owners(table)])
        component = components(table, inside)
        before, inside = inside, staying(table, component, inside)
        if np.array_equal(before, inside):
            group[~forced] = np.unique(component[~forced], return_inverse=True)[1]
            break
    return group, inside


def sure_to_end(table: Transitions) -> np.ndarray:
    """The states from which some policy ends with probability 1."""
    usable = np.ones(len(table.reward), bool)
    while True:
        lost = attractor(table, usable, exits=table.ending > 0).distance < 0
        if not lost.any():
            return ~lost
        lost = attractor(table, usable, targets=lost, opposed=np.ones_like(lost)).distance >= 0
        before, usable = usable, staying(table, lost, usable & ~lost[owners(table)])
        if np.array_equal(before, usable):
            return ~lost
