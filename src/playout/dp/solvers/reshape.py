"""Tables made from other tables. They may list a successor twice; `action` gives a pair's place in the original."""

import numpy as np
from numpy import uint32, uint64

from playout.dp.errors import within_memory
from playout.dp.solvers.backups import row_span
from playout.dp.solvers.slices import interruptibly
from playout.problems.tables.transitions import UNSHARED, Transitions, absorbing, offsets, owners, segments
from playout.runtime.jit import kernel


def take(
    table: Transitions, pairs: np.ndarray, owner: np.ndarray, label: np.ndarray | None = None
) -> Transitions:
    """Make the table of `pairs`, which now belong to the rising states `owner`.

    `label` gives each old state its new number. A label of -1 turns arriving there into termination, and a pair
    of -1 terminates at once with no reward.
    """
    if label is None:
        label = np.arange(table.n_states)
        start = table.start
        player = table.player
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
    """Return `table` with copies of the rows of `pairs` in place of its own."""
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
    """Return the same table, with each successor's probability at the successor's own place."""
    if len(table.shared) == 0:
        return table
    return _rows(table, np.arange(len(table.reward)), np.arange(table.n_states))


def keep(table: Transitions, usable: np.ndarray, states: np.ndarray | None = None) -> Transitions:
    """Keep only the usable pairs and, if `states` are given, only those states, in that order."""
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


def reorder(table: Transitions, order: np.ndarray) -> Transitions:
    """Renumber the states, so that state i is the old state `order[i]`."""
    return keep(table, np.ones(len(table.reward), bool), order)


def within_end_components(
    table: Transitions, component: np.ndarray, inside: np.ndarray
) -> tuple[Transitions, np.ndarray, np.ndarray]:
    """Make the problem of staying in each end component for ever, with a start distribution for each.

    Also returns, for each of its states, the component and the state of `table` that it is.
    """
    states = np.flatnonzero(component >= 0)
    states = states[np.argsort(component[states], kind="stable")]
    part = keep(table, inside, states)
    group = component[states].astype(np.int64)
    restarts = np.bincount(group[owners(part)], part.ending) > 0
    is_first = np.r_[True, group[1:] != group[:-1]]
    start = np.where(restarts[group], part.start, is_first)
    return part._replace(start=start), group, states


def chain(table: Transitions, choice: np.ndarray) -> Transitions:
    """Make the Markov chain of a policy, which leaves each state only its chosen pair."""
    return take(table, choice, np.arange(table.n_states))


def collapse(
    table: Transitions, group: np.ndarray, inside: np.ndarray, may_stop: bool = True
) -> tuple[Transitions, np.ndarray]:
    """Merge each group of states into one that lacks the `inside` pairs, and may stop instead.

    Also returns each state's new number; the groups keep theirs.
    """
    n_groups = group.max() + 1
    alone = group < 0
    label = group.copy()
    label[alone] = n_groups + np.arange(alone.sum())
    pairs = np.flatnonzero(~inside)
    owner = label[owners(table)[pairs]]
    if may_stop:
        pairs = np.r_[pairs, np.full(n_groups, -1)]
        owner = np.r_[owner, np.arange(n_groups)]
    order = np.argsort(owner, kind="stable")
    return take(table, pairs[order], owner[order], label), label


def with_stop_actions(
    table: Transitions, states: np.ndarray, payoff: np.ndarray
) -> tuple[Transitions, np.ndarray]:
    """Give each of `states` (a mask) one more pair, which terminates with its `payoff`.

    Also returns each pair's number in `table`, which is -1 for the new ones.
    """
    places = table.first_pair[1:][states]
    pairs = np.insert(np.arange(len(table.reward)), places, -1)
    extended = take(table, pairs, np.insert(owners(table), places, np.flatnonzero(states)))
    extended.reward[pairs < 0] = payoff[states]
    return extended, pairs


def mix(table: Transitions, weight: np.ndarray, free: np.ndarray | None = None) -> Transitions:
    """Make the chain of a stochastic policy: each state has one pair, the average of its own under `weight`.

    The `free` states (a mask) keep all their pairs instead.
    """
    if free is not None:
        weight = np.where(free[owners(table)], 1.0, weight)
    pairs = np.flatnonzero(weight)
    taken = take(table, pairs, owners(table)[pairs])
    weight = weight[pairs]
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


def as_one_player(table: Transitions, player: int = 0) -> Transitions:
    """Turn a game in which the other player has no choices left into a problem with `player`'s rewards."""
    if not (player or table.player.any()):
        return table
    mine = (table.player == player)[owners(table)]
    return table._replace(
        reward=np.where(mine, table.reward, -table.reward), player=np.zeros_like(table.player)
    )


def absorbing_as_terminal(table: Transitions) -> Transitions:
    """Keep the same states and pairs, but make arriving in a zero-reward absorbing state terminate."""
    ends = absorbing(table, table.reward == 0)
    if not ends.any():
        return table
    return _rows(table, np.arange(len(table.reward)), np.where(ends, -1, np.arange(table.n_states)))


def with_restarts(table: Transitions) -> Transitions:
    """Replace termination by a move to one more state, whose only action leads to the start distribution."""
    table = unshared(table)
    restart_state = table.n_states
    n_pairs = len(table.reward)
    terminates = table.ending > 0
    start_states = np.flatnonzero(table.start)
    places = np.r_[table.first_successor[1:][terminates], np.full(len(start_states), len(table.successor))]
    new_successors = np.r_[np.full(terminates.sum(), restart_state), start_states]
    new_probabilities = np.r_[table.ending[terminates], table.start[start_states]]
    first_successor = table.first_successor + offsets(terminates)
    return Transitions(
        first_pair=np.r_[table.first_pair, n_pairs + 1],
        action=np.append(table.action, np.int32(0)),
        reward=np.r_[table.reward, 0.0],
        ending=np.zeros(n_pairs + 1),
        first_successor=np.r_[first_successor, first_successor[-1] + len(start_states)],
        successor=np.insert(table.successor, places, new_successors),
        probability=np.insert(table.probability, places, new_probabilities),
        start=np.r_[table.start, 0.0],
        player=np.zeros(table.n_states + 1, np.int8),
    )


def without_self_loops(table: Transitions) -> tuple[Transitions, float]:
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
    """Copy the rows of `pairs` with each successor renamed by `label`. A pair or label of -1 terminates."""
    slot = uint64(0)
    for row, pair in enumerate(pairs):
        reward = 0.0
        ending = 1.0
        if pair >= 0:
            reward = table.reward[pair]
            ending = table.ending[pair]
            begin, first_probability, length = row_span(table, uint64(pair))
            for i in range(length):
                successor = label[uint32(table.successor[begin + i])]
                probability = table.probability[first_probability + i]
                if successor < 0:
                    ending += probability
                else:
                    copy.successor[slot] = successor
                    copy.probability[slot] = probability
                    slot += uint64(1)
        copy.reward[row] = reward
        copy.ending[row] = ending
        copy.first_successor[row + 1] = slot
