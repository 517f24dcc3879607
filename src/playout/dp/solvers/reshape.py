"""Tables made from other tables. They may list a successor twice; `action` gives a pair's place in the original."""

import numpy as np
from numpy import uint32, uint64

from playout.dp.errors import within_memory
from playout.dp.solvers.backups import span_of
from playout.dp.solvers.slices import interruptibly
from playout.problems.tables.transitions import UNSHARED, Transitions, absorbing, offsets, owners, segments
from playout.runtime.jit import kernel


def take(
    table: Transitions, pairs: np.ndarray, owner: np.ndarray, label: np.ndarray | None = None
) -> Transitions:
    """The table of `pairs`, which now belong to the rising states `owner`.

    `label` gives each old state its new number. A label of -1 turns arriving there into an ending, and a pair
    of -1 ends at once with no reward.
    """
    if label is None:
        label, start, player = np.arange(table.n_states), table.start, table.player
    else:
        kept = label >= 0
        start = np.bincount(label[kept], table.start[kept])
        player = np.zeros(len(start), np.int8)
        player[label[kept]] = table.player[kept]
    return _rows(table, pairs, label)._replace(
        first_pair=offsets(np.bincount(owner, minlength=len(start))),
        action=pairs.astype(np.int32),
        start=start,
        player=player,
    )


def _rows(table: Transitions, pairs: np.ndarray, label: np.ndarray) -> Transitions:
    """`table` with copies of the rows of `pairs` in place of its own."""
    size = int((table.first_successor[pairs + 1] - table.first_successor[pairs]).sum(where=pairs >= 0))
    with within_memory(12 * size + 24 * len(pairs)):
        copy = table._replace(
            reward=np.empty(len(pairs)),
            ending=np.empty(len(pairs)),
            first_successor=np.zeros(len(pairs) + 1, np.int64),
            successor=np.empty(size, np.int32),
            probability=np.empty(size),
            shared=UNSHARED,
        )
    interruptibly(table, _copy_rows, table, pairs, label.astype(np.int32, copy=False), copy)
    size = copy.first_successor[-1]
    return copy._replace(successor=copy.successor[:size], probability=copy.probability[:size])


def unshared(table: Transitions) -> Transitions:
    """The same table, with each successor's probability at the successor's own place."""
    if len(table.shared) == 0:
        return table
    return _rows(table, np.arange(len(table.reward)), np.arange(table.n_states))


def keep(table: Transitions, usable: np.ndarray, states: np.ndarray | None = None) -> Transitions:
    """The table of the usable pairs; given `states`, of only those, in that order."""
    if states is None:
        pairs = np.flatnonzero(usable)
        return take(table, pairs, owners(table)[pairs])
    label = np.full(table.n_states, -1, np.int32)
    label[states] = np.arange(len(states))
    counts = np.diff(table.first_pair)[states]
    pairs = np.arange(counts.sum()) + np.repeat(table.first_pair[states] - offsets(counts)[:-1], counts)
    owner = np.repeat(np.arange(len(states)), counts)
    wanted = usable[pairs]
    return take(table, pairs[wanted], owner[wanted], label)


def chain(table: Transitions, choice: np.ndarray) -> Transitions:
    """The table that leaves each state only its chosen pair."""
    return take(table, choice, np.arange(table.n_states))


def collapse(
    table: Transitions, group: np.ndarray, inside: np.ndarray, may_stop: bool = True
) -> tuple[Transitions, np.ndarray]:
    """Merge each group of states into one that lacks the `inside` pairs, and may stop instead.

    Also returns each state's new number; the groups keep theirs.
    """
    n_groups, alone = group.max() + 1, group < 0
    label = group.copy()
    label[alone] = n_groups + np.arange(alone.sum())
    pairs = np.flatnonzero(~inside)
    owner = label[owners(table)[pairs]]
    if may_stop:
        pairs, owner = np.r_[pairs, np.full(n_groups, -1)], np.r_[owner, np.arange(n_groups)]
    order = np.argsort(owner, kind="stable")
    return take(table, pairs[order], owner[order], label), label


def with_stops(table: Transitions, states: np.ndarray, prize: np.ndarray) -> tuple[Transitions, np.ndarray]:
    """Give each of `states` (a mask) one more pair, which ends with its `prize`. Also returns each pair's origin."""
    places = table.first_pair[1:][states]
    pairs = np.insert(np.arange(len(table.reward)), places, -1)
    extended = take(table, pairs, np.insert(owners(table), places, np.flatnonzero(states)))
    extended.reward[pairs < 0] = prize[states]
    return extended, pairs


def mix(table: Transitions, weight: np.ndarray, free: np.ndarray | None = None) -> Transitions:
    """The table that leaves each state one pair: the average of its own under `weight`.

    The `free` states (a mask) keep all their pairs instead.
    """
    if free is not None:
        weight = np.where(free[owners(table)], 1.0, weight)
    pairs = np.flatnonzero(weight)
    taken, weight = take(table, pairs, owners(table)[pairs]), weight[pairs]
    first = taken.first_pair[:-1]
    if free is not None:
        first = np.union1d(first, np.flatnonzero(free[owners(taken)]))
    taken.probability[:] *= np.repeat(weight, np.diff(taken.first_successor))
    return taken._replace(
        first_pair=np.searchsorted(first, taken.first_pair),
        action=taken.action[first],
        reward=np.add.reduceat(weight * taken.reward, first),
        ending=np.add.reduceat(weight * taken.ending, first),
        first_successor=taken.first_successor[np.append(first, len(pairs))],
    )


def best_response_problem(table: Transitions, player: int = 0) -> Transitions:
    """A game as a one-player problem with `player`'s rewards; right once the other has no choices left."""
    if not (player or table.player.any()):
        return table
    mine = (table.player == player)[owners(table)]
    return table._replace(
        reward=np.where(mine, table.reward, -table.reward), player=np.zeros_like(table.player)
    )


def with_endings(table: Transitions) -> Transitions:
    """The same states and pairs, where arriving in an absorbing state is an ending."""
    ends = absorbing(table, table.reward == 0)
    if not ends.any():
        return table
    return _rows(table, np.arange(len(table.reward)), np.where(ends, -1, np.arange(table.n_states)))


def without_waiting(table: Transitions) -> tuple[Transitions, float]:
    """Repeat each action until it leaves its state, which changes no undiscounted total and shortens episodes.

    Also returns the most steps that one now stands for, on average.
    """
    table = unshared(table)
    pair = segments(table.first_successor)
    moves = table.successor != owners(table)[pair]
    leaves = table.ending + np.bincount(pair, table.probability * moves, len(table.reward))
    moves |= (leaves == 0)[pair]
    leaves[leaves == 0] = 1.0
    return table._replace(
        reward=table.reward / leaves,
        ending=table.ending / leaves,
        first_successor=offsets(moves)[table.first_successor],
        successor=table.successor[moves],
        probability=(table.probability / leaves[pair])[moves],
    ), float(1 / leaves.min())


@kernel
def _copy_rows(table: Transitions, pairs: np.ndarray, label: np.ndarray, copy: Transitions) -> None:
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
