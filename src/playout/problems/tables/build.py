"""Checking a user's arrays or list of outcomes, and building a table's sparse arrays from them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, NoReturn

import numpy as np

from playout.errors import PlayoutError
from playout.parallel import run_together, thread_count
from playout.problems.tables.layouts import TOLERANCE, Arrays, SparseRows, flags, numbers
from playout.problems.tables.transitions import Transitions, absorbing, offsets, owners, segments
from playout.runtime.hints import prefetch
from playout.runtime.jit import kernel

_ENDS = np.iinfo(np.int64).max
_PER_THREAD = 2_000_000


class Outcomes(NamedTuple):
    """What a step can bring, unmerged, for sampling. Those of pair `p` are `first[p]:first[p + 1]`."""

    first: np.ndarray  # int64 (P + 1,)
    next_state: np.ndarray  # int32
    probability: np.ndarray  # float64
    reward: np.ndarray  # float64
    done: np.ndarray  # bool


class Parts(NamedTuple):
    """A table as it was stated: entering an end state does not yet count as termination."""

    transitions: Transitions
    outcomes: Outcomes | None = None
    terminal: np.ndarray | None = None  # bool (S,): the states declared to end an episode.
    absorbing: np.ndarray | None = None  # bool (S,): the states that are never left and pay nothing.


def terminating_at(table: Transitions, ends: np.ndarray) -> Transitions:
    """`table` with every step into one of the states `ends` counted as the end of the episode."""
    rows = SparseRows(
        table.first_successor[:-1], table.first_successor[1:], table.successor, table.probability
    )
    ending = table.ending.copy()
    first, successor, probability = gather_rows(rows, ends, ending, str)
    return table._replace(ending=ending, first_successor=first, successor=successor, probability=probability)


def list_outcomes(parts: Parts, ends: np.ndarray) -> Outcomes:
    """Every pair's outcomes, at least one. A termination that names no next state stays in its own."""
    table = parts.transitions
    outcomes = parts.outcomes
    if outcomes is None:
        reward = np.repeat(table.reward, np.diff(table.first_successor))
        outcomes = Outcomes(
            table.first_successor, table.successor, table.probability, reward, np.zeros(len(reward), bool)
        )
        unlisted = table.ending > 0
    else:
        unlisted = np.diff(outcomes.first) == 0
    outcomes = outcomes._replace(done=outcomes.done | ends[outcomes.next_state])
    if not unlisted.any():
        return outcomes
    state = owners(table)
    added: tuple = state[unlisted], table.ending[unlisted], table.reward[unlisted], True
    columns = (
        np.insert(column, outcomes.first[1:][unlisted], more) for column, more in zip(outcomes[1:], added)
    )
    return Outcomes(outcomes.first + offsets(unlisted), *columns)


def with_end_states(parts: Parts) -> Parts:
    """`parts`, in which a state also counts as terminal if its outcomes are all done there for nothing."""
    if parts.outcomes is None or parts.terminal is None:
        return parts
    outcomes = parts.outcomes
    state = owners(parts.transitions)[segments(outcomes.first)]
    acts = ~outcomes.done | (outcomes.next_state != state) | (outcomes.reward != 0)
    return parts._replace(terminal=parts.terminal | (np.bincount(state, acts, len(parts.terminal)) == 0))


def terminal_payments(
    table: Transitions, outcomes: Outcomes, ends: np.ndarray, values: np.ndarray, discount: float
) -> np.ndarray:
    """For each outcome, the terminal value that it brings: discounted, unless the episode began in that end state."""
    began_there = ends[owners(table)[segments(outcomes.first)]]
    return np.where(began_there, 1.0, discount) * (values * ends)[outcomes.next_state]


def start_distribution(start: Any, states: Sequence[Any]) -> np.ndarray:
    """A probability for each state, from None (uniform), an array, one state, or {state: probability}."""
    if start is None:
        return np.full(len(states), 1 / len(states))
    if isinstance(start, Mapping) or np.isscalar(start) or (isinstance(start, tuple) and start in states):
        given = start if isinstance(start, Mapping) else {start: 1.0}
        row_of = (
            states.index if len(given) == 1 else {state: row for row, state in enumerate(states)}.__getitem__
        )
        start = np.zeros(len(states))
        for state, probability in zip(given, numbers("start", list(given.values()))):
            try:
                start[row_of(state)] = probability
            except (KeyError, ValueError):
                raise PlayoutError(
                    f"start names the state {state!r}, which the table does not have."
                ) from None
    probabilities = numbers("start", start)
    if probabilities.shape != (len(states),):
        raise PlayoutError(
            f"start must be one state, or a probability for each of the {len(states):,} states, "
            f"not an array of shape {probabilities.shape}."
        )
    if not (valid := probabilities >= 0).all():
        bad = int(valid.argmin())
        raise PlayoutError(f"start gives state {states[bad]!r} the probability {probabilities[bad]:g}.")
    if abs(probabilities.sum() - 1) > TOLERANCE:
        raise PlayoutError(f"The probabilities in start sum to {probabilities.sum():.9g}, not 1.")
    return probabilities / probabilities.sum()


def by_state(name: str, values: Any, states: Sequence[Any]) -> np.ndarray:
    """A finite number for each state, from an array or from `{state: number}`, in which the others have 0."""
    if isinstance(values, Mapping):
        if unknown := values.keys() - set(states):
            raise PlayoutError(f"{name} names the state {unknown.pop()!r}, which the table does not have.")
        values = [values.get(state, 0.0) for state in states]
    array = numbers(name, values).copy()
    if array.shape != (len(states),):
        raise PlayoutError(
            f"{name} must have a number for each of the {len(states):,} states, not shape {array.shape}."
        )
    if not (finite := np.isfinite(array)).all():
        raise PlayoutError(
            f"{name} gives state {states[finite.argmin()]!r} {array[finite.argmin()]}, which is not finite."
        )
    return array


def gather_rows(
    rows: SparseRows, ends: np.ndarray, ending: np.ndarray, name: Callable[[int], str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`first_successor`, `successor` and `probability`, or an error that has the faulty pair's `name`."""
    dense = rows.columns is None
    columns = np.empty(0, np.int32) if rows.columns is None else rows.columns
    # Each thread takes a stretch of the pairs, and writes where those before it would end if none shrank.
    n_pairs = len(ending)
    threads = min(thread_count(), 1 + len(rows.probabilities) // _PER_THREAD)
    edges = sorted({n_pairs * i // threads for i in range(threads + 1)})
    parts = list(map(slice, edges, edges[1:]))
    spans = [(rows.begin[part].min(), rows.end[part].max()) for part in parts]
    sizes = [np.count_nonzero(rows.probabilities[a:b]) if dense else b - a for a, b in spans]
    places = [0, *accumulate(map(int, sizes))]
    first = np.zeros(n_pairs + 1, np.int64)
    successor = np.empty(places[-1], np.int32)
    probability = np.empty(places[-1])

    def work(part: slice, place: int) -> int:
        given = (
            rows.begin[part],
            rows.end[part],
            columns,
            rows.probabilities,
            dense,
            np.where(ends, _ENDS, -1),
        )
        return _gather(*given, ending[part], first[1:][part], successor, probability, place)

    jobs = [partial(work, part, place) for part, place in zip(parts, places)]
    faults = run_together(jobs) if len(jobs) > 1 else [jobs[0]()]
    if max(faults) < 0:
        for part, place in zip(parts, places):
            if gap := place - first[part.start]:
                stop = first[part.stop]
                for column in successor, probability:
                    column[place - gap : stop - gap] = column[place:stop]
                first[1:][part] -= gap
        return first, successor[: first[-1]], probability[: first[-1]]
    pair = next(part.start + fault for part, fault in zip(parts, faults) if fault >= 0)
    _refuse(rows.probabilities[rows.begin[pair] : rows.end[pair]], name(pair), len(ends))


def _refuse(probabilities: np.ndarray, pair: str, n_columns: int) -> NoReturn:
    if not (valid := (probabilities >= 0) & (probabilities < np.inf)).all():
        raise PlayoutError(f"The probabilities of {pair} include {probabilities[valid.argmin()]:g}.")
    if abs(probabilities.sum() - 1) <= TOLERANCE:
        raise PlayoutError(f"A next state of {pair} is outside 0 to {n_columns - 1}.")
    hint = (
        ""
        if probabilities.any()
        else " If the action cannot be taken there, say so with allowed= or terminal=."
    )
    raise PlayoutError(f"The probabilities of {pair} sum to {probabilities.sum():.9g}, not 1.{hint}")


@kernel
def _gather(
    begin: np.ndarray,
    end: np.ndarray,
    columns: np.ndarray,
    probabilities: np.ndarray,
    dense: bool,
    place: np.ndarray,
    ending: np.ndarray,
    stop: np.ndarray,
    successor: np.ndarray,
    probability: np.ndarray,
    written: int,
) -> int:
    """Check each pair's entries `begin:end` and copy them out; return the first faulty pair, or -1.

    Zeros are dropped and duplicates are summed: `place` notes where each column was last written. The
    probability of a column whose place is `_ENDS` goes to `ending`.

    A `dense` row has an entry for every column, so `columns` is not read. Writing begins at
    `written`, and `stop` gets the place after each pair's last successor.
    """
    for pair in range(len(begin)):
        row = written
        total = ending[pair]
        for ahead in 256, 264:
            prefetch(probabilities, begin[pair] + ahead)
            prefetch(probability, written + ahead)
        prefetch(columns, begin[pair] + 256)
        prefetch(successor, written + 256)
        for entry in range(np.uint64(begin[pair]), np.uint64(end[pair])):  # Unsigned: no wrap-around test.
            given_probability = probabilities[entry]
            if not given_probability > 0:
                if given_probability == 0:
                    continue
                return pair
            column = np.uint64(np.int64(entry) - begin[pair] if dense else columns[entry])
            if column >= np.uint64(len(place)):
                return pair
            total += given_probability
            if place[column] < row:
                place[column] = written
                successor[np.uint64(written)] = column
                probability[np.uint64(written)] = given_probability
                written += 1
            elif place[column] == _ENDS:
                ending[pair] += given_probability
            else:
                probability[place[column]] += given_probability
        if abs(total - 1) > TOLERANCE:
            return pair
        if abs(total - 1) > 1e-15:
            ending[pair] /= total
            for entry in range(row, written):
                probability[entry] /= total
        stop[pair] = written
    return -1


def from_arrays(arrays: Arrays, start: Any, terminal: Any, noun: str) -> Parts:
    """The table, sharing no memory with the arguments. Errors call a step's number `noun`."""
    rows, allowed, rewards, row = arrays
    n_states, n_actions = allowed.shape
    terminal = _terminal_mask(terminal, n_states)
    counts = np.count_nonzero(allowed, axis=1) if not allowed.all() else np.full(n_states, n_actions)
    if (stuck := (counts == 0) & ~terminal).any():
        raise PlayoutError(
            f"State {stuck.argmax()} has no allowed action. Allow one, or name the state in terminal=."
        )
    stated = allowed.copy()
    allowed[counts == 0] = True
    counts[counts == 0] = n_actions
    pairs = slice(None) if allowed.all() else np.flatnonzero(allowed)
    first_pair = offsets(counts)
    action = np.tile(np.arange(n_actions, dtype=np.int32), n_states)[pairs]
    is_terminal_pair = np.repeat(terminal, counts) if terminal.any() else np.zeros(len(action), bool)
    begin = rows.begin[pairs]
    end = rows.end[pairs]
    rows = rows._replace(
        begin=begin, end=np.where(is_terminal_pair, begin, end) if is_terminal_pair.any() else end
    )

    def name(pair: Any) -> str:
        return f"state {np.searchsorted(first_pair, pair, 'right') - 1}, action {action[pair]}"

    ending = is_terminal_pair.astype(float)
    first, successor, probability = gather_rows(rows, np.zeros(n_states, bool), ending, name)
    outcomes = None
    if rewards.ndim == 2:
        pair = segments(first)
        own_row = (np.arange(allowed.size) if row is None else row)[pairs]
        paid = np.asarray(rewards[own_row[pair], successor], float) if len(pair) else np.zeros(0)
        outcomes = Outcomes(first, successor, probability, paid, np.zeros(len(paid), bool))
        reward = np.bincount(pair, probability * paid, len(action)).astype(float, copy=False)
        pays = np.bincount(pair, paid != 0, len(action)) > 0
    else:
        reward = np.where(is_terminal_pair, 0.0, rewards[pairs if row is None else row[pairs]])
        pays = reward != 0
    if not (finite := np.isfinite(reward)).all():
        bad = finite.argmin()
        hint = " Use allowed= to rule an action out." if np.isinf(reward[bad]) else ""
        raise PlayoutError(f"The {noun} of {name(bad)} is {reward[bad]}: {noun}s must be finite.{hint}")
    start = start_distribution(start, range(n_states))
    table = Transitions(
        first_pair, action, reward, ending, first, successor, probability, start, np.zeros(n_states, np.int8)
    )
    if terminal.any():
        by_pair = rewards if row is None else rewards[row]
        if not isinstance(by_pair, np.ndarray):  # A sparse row is judged by its two extremes.
            by_pair = np.column_stack(
                [extreme(axis=1).toarray().ravel() for extreme in (by_pair.min, by_pair.max)]
            )
        _refuse_terminal_rewards(by_pair.reshape(n_states, n_actions, -1), stated, terminal, table, noun)
    return Parts(table, outcomes, terminal, absorbing(table, ~pays & (ending == 0)))


def _refuse_terminal_rewards(
    rewards: np.ndarray, allowed: np.ndarray, terminal: np.ndarray, table: Transitions, noun: str
) -> None:
    """No step starts from a terminal state, so a reward that singles one out would never be paid.

    A model checker's export, or a table whose goal was named afterwards, has ordinary rows for its terminal states.
    Their rewards are ones that the table pays elsewhere too, and say nothing of what an ending is worth.
    """
    own = rewards[terminal]
    lost = (own != 0) & ~np.isnan(own) & allowed[terminal, :, None]
    if not lost.any():
        return
    is_by_state = allowed.shape[1] > 1 and allowed[~terminal].all() and (rewards == rewards[:, :1]).all()
    if is_by_state or rewards.shape[2] > 1:
        # These are rewards for being in a state, so only one that all states share is no more than a step's.
        others = rewards[~terminal]
        is_read = allowed[~terminal, :, None]
        lowest = others.min(0, where=is_read, initial=np.inf)
        highest = others.max(0, where=is_read, initial=-np.inf)
        lost &= (own != lowest) | (own != highest)
    else:
        lost[lost] = ~_is_paid_elsewhere(own[lost], table, terminal)
    if lost.any():
        first = tuple(np.argwhere(lost)[0])
        raise PlayoutError(
            f"State {np.flatnonzero(terminal)[first[0]]} is terminal, so the {noun} of {own[first]:g} in its own row "
            "would never be paid. If that is what ending there is worth, give it in terminal_values=. "
            "Either way, set rewards[terminal] = 0."
        )


def _is_paid_elsewhere(rewards: np.ndarray, table: Transitions, terminal: np.ndarray) -> np.ndarray:
    """Whether each reward is that of an ordinary step, or what some step pays for entering a terminal state."""
    is_paid = np.isin(rewards, table.reward)
    if is_paid.all():
        return is_paid
    entries = np.flatnonzero(terminal[table.successor])
    pairs, pair = np.unique(np.searchsorted(table.first_successor, entries, "right") - 1, return_inverse=True)
    payments = table.reward[pairs] / np.bincount(pair, table.probability[entries])
    with np.errstate(over="ignore"):
        return is_paid | np.isin(rewards.astype(np.float32), payments.astype(np.float32))  # Up to rounding.


def _terminal_mask(terminal: Any, n_states: int) -> np.ndarray:
    """A flag for each state, from flags or from the numbers of the terminal states."""
    mask = np.zeros(n_states, bool)
    if terminal is None:
        return mask
    given = np.atleast_1d(list(terminal) if isinstance(terminal, set | frozenset) else terminal)
    if given.dtype == bool or given.ndim > 1 or (len(given) == n_states and np.isin(given, (0, 1)).all()):
        return flags("terminal", given, (n_states,))
    if not (known := np.isin(numbers("terminal", given), np.arange(n_states))).all():
        raise PlayoutError(f"terminal names {given[known.argmin()]}, but the states are 0 to {n_states - 1}.")
    mask[given.astype(int)] = True
    return mask


def from_outcomes(
    columns: Sequence[Any],
    states: Sequence[Any],
    actions: Sequence[Any],
    start: Any,
    where: Callable[[int], str] | None,
) -> Parts:
    """The table whose outcomes are the rows of `columns`: see `Table.from_outcomes`."""
    kinds = np.int64, np.int64, np.int64, float, float, bool
    state, action, next_state, probability, reward, done = map(np.asarray, columns, kinds)
    n_states = len(states)
    n_actions = len(actions)

    def refuse(faulty: np.ndarray, message: Callable[[int], str]) -> None:
        if faulty.any():
            row = int(faulty.argmax())
            raise PlayoutError(f"In {where(row) if where else f'outcome {row}'}: {message(row)}")

    if not len(state):
        raise PlayoutError("A table needs at least one outcome.")
    for what, given, count in (
        ("state", state, n_states),
        ("action", action, n_actions),
        ("next state", next_state, n_states),
    ):
        refuse((given < 0) | (given >= count), lambda _, what=what: f"the table has no such {what}.")  # type: ignore[misc]
    refuse(
        ~((probability >= 0) & (probability <= 1 + TOLERANCE)),
        lambda row: f"the probability is {probability[row]:g}, but must be from 0 to 1.",
    )
    refuse(~np.isfinite(reward), lambda row: f"the reward is {reward[row]}, but must be finite.")
    terminal = np.bincount(state, minlength=n_states) == 0
    refuse(
        terminal[next_state] & ~done & (probability > 0),
        lambda row: (
            f"the next state {states[next_state[row]]!r} has no allowed action, as no row starts from it. "
            "Check its spelling, give it rows, or mark the steps into it as done."
        ),
    )

    # An end state gets every action, with no outcome: whatever a policy does there, the episode is over.
    key = state * n_actions + action
    order = np.argsort(key, kind="stable")
    key = key[order]
    idle = (np.flatnonzero(terminal)[:, None] * n_actions + np.arange(n_actions)).ravel()
    pairs = np.sort(np.r_[key[np.r_[True, key[1:] != key[:-1]]], idle], kind="stable")
    bounds = np.r_[np.searchsorted(key, pairs), len(key)]
    pair_state, pair_action = np.divmod(pairs, n_actions)

    def name(pair: int) -> str:
        place = f" ({where(int(order[bounds[pair]]))})" if where else ""
        return f"state {states[pair_state[pair]]!r}, action {actions[pair_action[pair]]!r}{place}"

    outcomes = Outcomes(
        bounds, next_state[order].astype(np.int32), probability[order], reward[order], done[order]
    )
    target = np.where(outcomes.done, np.int32(n_states), outcomes.next_state)
    ending = terminal[pair_state].astype(float)
    rows = SparseRows(bounds[:-1], bounds[1:], target, outcomes.probability)
    first, successor, merged = gather_rows(rows, np.arange(n_states + 1) == n_states, ending, name)
    pair = segments(bounds)
    outcomes.probability[:] /= np.bincount(pair, outcomes.probability)[pair]
    paid = outcomes.probability * outcomes.reward
    first_pair = offsets(np.bincount(pair_state, minlength=n_states))
    table = Transitions(
        first_pair,
        pair_action.astype(np.int32),
        np.bincount(pair, paid, len(pairs)),
        ending,
        first,
        successor,
        merged,
        start_distribution(~terminal / np.count_nonzero(~terminal) if start is None else start, states),
        np.zeros(n_states, np.int8),
    )
    pays = np.bincount(pair, paid != 0, len(pairs)) > 0
    return Parts(table, outcomes, terminal, absorbing(table, ~pays & (ending == 0)))
