"""A checked table from a user's dense or sparse arrays."""

from typing import Any

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.problems.tables.parts import Outcomes, Parts, numbers, start_distribution
from playout.problems.tables.rows import Rows, gathered
from playout.problems.tables.transitions import Transitions, absorbing, offsets, segments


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
    allowed[counts == 0], counts[counts == 0] = True, n_actions
    pairs = slice(None) if allowed.all() else np.flatnonzero(allowed)
    first_pair = offsets(counts)
    action = np.tile(np.arange(n_actions, dtype=np.int32), n_states)[pairs]
    over = np.repeat(terminal, counts) if terminal.any() else np.zeros(len(action), bool)
    begin, end = rows.begin[pairs], rows.end[pairs]
    rows = rows._replace(begin=begin, end=np.where(over, begin, end) if over.any() else end)

    def name(pair: Any) -> str:
        return f"state {np.searchsorted(first_pair, pair, 'right') - 1}, action {action[pair]}"

    ending = over.astype(float)
    first, successor, probability = gathered(rows, np.zeros(n_states, bool), ending, name)
    rewards, outcomes = numbers("rewards", rewards), None
    if rewards.shape == (*shape, n_states):
        pair = segments(first)
        paid = rewards.reshape(-1, n_states)[np.arange(allowed.size)[pairs][pair], successor]
        outcomes = Outcomes(first, successor, probability, paid, np.zeros(len(paid), bool))
        reward = np.bincount(pair, probability * paid, len(action)).astype(float, copy=False)
        pays = np.bincount(pair, paid != 0, len(action)) > 0
    elif rewards.shape in (shape, (allowed.size,)):
        reward = np.where(over, 0.0, rewards.reshape(-1)[pairs])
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
        others, is_read = rewards[~terminal], allowed[~terminal, :, None]
        lowest, highest = (
            others.min(0, where=is_read, initial=np.inf),
            others.max(0, where=is_read, initial=-np.inf),
        )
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


def _matrix_rows(transitions: Any) -> tuple[Rows, int, int]:
    """The rows of a dense or sparse array, and its numbers of states and actions."""
    is_list = isinstance(transitions, list | tuple) or getattr(transitions, "dtype", None) == np.dtype(object)
    if is_list and any(hasattr(part, "tocsr") for part in transitions):
        transitions = _stacked(transitions)
    sparse = hasattr(transitions, "tocsr")
    matrix: Any = transitions if sparse else numbers("transitions", transitions)
    shape = matrix.shape
    n_states, n_pairs = shape[-1] if shape else 0, int(np.prod(shape[:-1]))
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
        bounds, columns = matrix.indptr.astype(np.int64), np.ascontiguousarray(matrix.indices)
        chances = numbers("transitions", matrix.data)
        if bounds[0] < 0 or bounds[-1] > min(len(columns), len(chances)) or (bounds[1:] < bounds[:-1]).any():
            raise PlayoutError("transitions is not a well-formed sparse matrix: its indptr is out of order.")
    else:
        bounds, columns, chances = np.arange(n_pairs + 1) * n_states, None, matrix.reshape(-1)
    return Rows(bounds[:-1], bounds[1:], columns, chances), n_states, n_pairs // n_states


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
