"""Checking a user's arrays or list of outcomes, and building a table's sparse arrays from them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, NoReturn

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.parallel import run_together, thread_count
from playout.problems.tables.transitions import Transitions, absorbing, offsets, owners, segments
from playout.runtime.hints import prefetch
from playout.runtime.jit import kernel

TOLERANCE = 1e-5
"""How far from 1 a pair's probabilities may sum, to allow for rounding. They are then rescaled."""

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


def numbers(name: str, values: Any) -> np.ndarray:
    """`values` as a dense array of floats. Errors call it `name`."""
    try:
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        if array.dtype.kind in "biufO":
            return np.asarray(array, float, order="C")
    except (TypeError, ValueError):
        pass
    raise PlayoutError(f"{name} must be one rectangular array of real numbers.")


class SparseRows(NamedTuple):
    """Each pair's entries `begin:end` of `probabilities`. Without `columns`, each has one for every state."""

    begin: np.ndarray
    end: np.ndarray
    columns: np.ndarray | None
    probabilities: np.ndarray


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
    spans = [(rows.begin[part][0], rows.end[part][-1]) for part in parts]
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


def from_arrays(transitions: Any, rewards: Any, start: Any, allowed: Any, terminal: Any) -> tuple[Parts, int]:
    """The table, sharing no memory with the arguments, and its number of actions."""
    rows, n_states, n_actions = _matrix_rows(transitions)
    shape = n_states, n_actions
    terminal = _terminal_mask(terminal, n_states)
    allowed = np.ones(shape, bool) if allowed is None else _flags("allowed", allowed, shape)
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
    rewards = numbers("rewards", rewards)
    outcomes = None
    if rewards.shape == (*shape, n_states):
        pair = segments(first)
        paid = rewards.reshape(-1, n_states)[np.arange(allowed.size)[pairs][pair], successor]
        outcomes = Outcomes(first, successor, probability, paid, np.zeros(len(paid), bool))
        reward = np.bincount(pair, probability * paid, len(action)).astype(float, copy=False)
        pays = np.bincount(pair, paid != 0, len(action)) > 0
    elif rewards.shape in (shape, (allowed.size,)):
        reward = np.where(is_terminal_pair, 0.0, rewards.reshape(-1)[pairs])
        pays = reward != 0
    else:
        raise PlayoutError(
            f"rewards must have shape (states, actions) = {shape}, or {(*shape, n_states)} to depend on the "
            f"next state, not {rewards.shape}."
        )
    if terminal.any():
        _refuse_terminal_rewards(rewards.reshape(*shape, -1), stated, terminal)
    if not (finite := np.isfinite(reward)).all():
        bad = finite.argmin()
        hint = " Use allowed= to rule an action out." if reward[bad] == -np.inf else ""
        raise PlayoutError(f"The reward of {name(bad)} is {reward[bad]}: rewards must be finite.{hint}")
    start = start_distribution(start, range(n_states))
    table = Transitions(
        first_pair, action, reward, ending, first, successor, probability, start, np.zeros(n_states, np.int8)
    )
    return Parts(table, outcomes, terminal, absorbing(table, ~pays & (ending == 0))), n_actions


def _refuse_terminal_rewards(rewards: np.ndarray, allowed: np.ndarray, terminal: np.ndarray) -> None:
    """No step starts from a terminal state, so a reward in its row would never be paid.

    A reward that stands in every row, such as a cost of 1 for each step, says nothing about that state.
    """
    own = rewards[terminal]
    lost = (own != 0) & ~np.isnan(own) & allowed[terminal, :, None]
    if lost.any():
        others = rewards[~terminal]
        is_read = allowed[~terminal, :, None]
        lowest = others.min(0, where=is_read, initial=np.inf)
        highest = others.max(0, where=is_read, initial=-np.inf)
        lost &= (own != lowest) | (own != highest)
    if lost.any():
        first = tuple(np.argwhere(lost)[0])
        raise PlayoutError(
            f"State {np.flatnonzero(terminal)[first[0]]} is terminal, so the reward of {own[first]:g} in its own row "
            "would never be paid. If that is what ending there is worth, add it to the rewards of the steps that "
            "enter the state: rewards[s, a] += discount * transitions[s, a, end] * worth. "
            "Either way, set rewards[terminal] = 0."
        )


def _stacked(matrices: Any) -> Any:
    """One sparse matrix with a row for each pair, from an (S, S) matrix for each action."""
    from scipy import sparse

    parts = [part if hasattr(part, "tocsr") else numbers("transitions", part) for part in matrices]
    shapes = sorted({part.shape for part in parts})
    if len(shapes) > 1 or len(shapes[0]) != 2 or shapes[0][0] != shapes[0][1]:
        raise PlayoutError(
            f"Each action's transitions must have the same shape (states, states), not {shapes}."
        )
    return sparse.hstack([sparse.coo_array(part) for part in parts]).reshape(-1, shapes[0][0])


def _matrix_rows(transitions: Any) -> tuple[SparseRows, int, int]:
    """The rows of a dense or sparse array, and its numbers of states and actions."""
    is_list = isinstance(transitions, list | tuple) or getattr(transitions, "dtype", None) == np.dtype(object)
    if is_list and any(hasattr(part, "tocsr") for part in transitions):
        transitions = _stacked(transitions)
    sparse = hasattr(transitions, "tocsr")
    matrix: Any = transitions if sparse else numbers("transitions", transitions)
    shape = matrix.shape
    n_states = shape[-1] if shape else 0
    n_pairs = int(np.prod(shape[:-1]))
    if not (n_states and n_pairs) or not (
        (len(shape) == 3 and shape[0] == n_states) or (len(shape) == 2 and n_pairs % n_states == 0)
    ):
        swapped = len(shape) == 3 and shape[1] == shape[2]
        raise PlayoutError(
            "transitions must have shape (states, actions, states), or (states * actions, states) if sparse, "
            f"not {shape}.{' If actions come first, pass transitions.swapaxes(0, 1).' if swapped else ''}"
        )
    if n_states >= 2**31 - 1:
        raise TooLargeError(f"A table holds fewer than {2**31 - 1:,} states, not {n_states:,}.")
    if sparse:
        matrix = matrix.reshape(n_pairs, n_states).tocsr()
        bounds = matrix.indptr.astype(np.int64)
        columns = np.ascontiguousarray(matrix.indices)
        probabilities = numbers("transitions", matrix.data)
        if (
            bounds[0] < 0
            or bounds[-1] > min(len(columns), len(probabilities))
            or (bounds[1:] < bounds[:-1]).any()
        ):
            raise PlayoutError("transitions is not a well-formed sparse matrix: its indptr is out of order.")
    else:
        bounds = np.arange(n_pairs + 1) * n_states
        columns = None
        probabilities = matrix.reshape(-1)
    return SparseRows(bounds[:-1], bounds[1:], columns, probabilities), n_states, n_pairs // n_states


def _flags(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = values if getattr(values, "dtype", None) == np.dtype(bool) else numbers(name, values)
    array = np.asarray(array)
    if array.shape != shape:
        raise PlayoutError(f"{name} must have shape {shape}, not {array.shape}.")
    if not ((array == 0) | (array == 1)).all():
        raise PlayoutError(f"{name} must hold only True and False.")
    return array.astype(bool, order="C")


def _terminal_mask(terminal: Any, n_states: int) -> np.ndarray:
    """A flag for each state, from flags or from the numbers of the terminal states."""
    mask = np.zeros(n_states, bool)
    if terminal is None:
        return mask
    given = np.atleast_1d(list(terminal) if isinstance(terminal, set | frozenset) else terminal)
    if given.dtype == bool or given.ndim > 1 or (len(given) == n_states and np.isin(given, (0, 1)).all()):
        return _flags("terminal", given, (n_states,))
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
    for what, numbers, count in (
        ("state", state, n_states),
        ("action", action, n_actions),
        ("next state", next_state, n_states),
    ):
        refuse((numbers < 0) | (numbers >= count), lambda _, what=what: f"the table has no such {what}.")  # type: ignore[misc]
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
