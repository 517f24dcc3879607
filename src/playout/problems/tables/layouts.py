"""The layouts in which users hold transitions and rewards, read as a row for each state-action pair."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from playout.errors import PlayoutError, TooLargeError

AXES = "state", "action", "next_state"
BY_ACTION = "action", "state", "next_state"
TOLERANCE = 1e-5
"""How far from 1 a pair's probabilities may sum, to allow for rounding. They are then rescaled."""


class SparseRows(NamedTuple):
    """Each pair's entries `begin:end` of `probabilities`. Without `columns`, each has one for every state."""

    begin: np.ndarray
    end: np.ndarray
    columns: np.ndarray | None
    probabilities: np.ndarray


class Arrays(NamedTuple):
    """A table's arrays in one layout, in which pair `s * A + a` has row `row[s * A + a]` of `rewards`."""

    rows: SparseRows
    """One for each of the `S * A` pairs."""
    allowed: np.ndarray  # bool (S, A)
    rewards: Any
    """A number for each row, or a dense or sparse matrix with a column for each next state."""
    row: np.ndarray | None
    """None if that is `s * A + a` itself."""


def numbers(name: str, values: Any) -> np.ndarray:
    """`values` as a dense array of floats. Errors call it `name`."""
    try:
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        if array.dtype.kind in "biufO":
            return np.asarray(array, float, order="C")
    except (TypeError, ValueError):
        pass
    raise PlayoutError(f"{name} must be one rectangular array of real numbers.")


def flags(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as a new array of bools of this shape."""
    array = values if getattr(values, "dtype", None) == np.dtype(bool) else numbers(name, values)
    array = np.asarray(array)
    if array.shape != shape:
        hint = " Transpose it." if array.shape == shape[::-1] else ""
        raise PlayoutError(f"{name} must have shape {shape}, not {array.shape}.{hint}")
    if not ((array == 0) | (array == 1)).all():
        raise PlayoutError(f"{name} must hold only True and False.")
    return array.astype(bool, order="C")


def read_arrays(transitions: Any, rewards: Any, allowed: Any, axes: Any, forbidding: float) -> Arrays:
    """Read the arguments of `Table`. A pair whose row is None, or whose reward is `forbidding`, is not allowed."""
    transitions, is_given = _without_none(transitions)
    order = _order_of(transitions, axes)
    matrix = _by_pair("transitions", transitions, order)
    n_rows, n_states = matrix.shape
    if n_states >= 2**31 - 1:
        raise TooLargeError(f"A table holds fewer than {2**31 - 1:,} states, not {n_states:,}.")
    stated = allowed if allowed is None or type(allowed) is np.ndarray else numbers("allowed", allowed)
    is_flat = not _is_list_of_sparse(transitions) and len(_shape(transitions)) == 2
    row = None
    if is_flat and stated is not None and stated.ndim == 2 and n_rows == stated.sum() < stated.size:
        allowed = flags("allowed", stated, (n_states, stated.shape[1]))
        row = np.maximum(allowed.cumsum() - 1, 0)
    elif n_rows % n_states:
        raise PlayoutError(_misshapen(transitions))
    else:
        shape = n_states, n_rows // n_states
        allowed = np.ones(shape, bool) if stated is None else flags("allowed", stated, shape)
        if is_flat and order != AXES:
            row = np.arange(n_rows).reshape(shape[::-1]).T.ravel()
        if is_flat and stated is None and axes is None and n_rows > n_states and _shape(rewards) == (n_rows,):
            raise PlayoutError(
                f"Nothing shows which pair each of the {n_rows:,} rows and rewards is for. If there is a row for each "
                f"allowed pair, give allowed=, of shape (states, actions). If every state has {shape[1]:,} rows in "
                f"turn, give the rewards the shape {shape}."
            )
    if is_given is not None and stated is None:
        allowed = np.ascontiguousarray(is_given if order == AXES else is_given.T)
    rewards = _rewards_by_row(rewards, allowed, n_rows, row, order)
    if rewards.ndim == 1 and (is_forbidden := rewards == forbidding).any():
        allowed &= ~(is_forbidden if row is None else is_forbidden[row]).reshape(allowed.shape)
    rows = _rows_of(matrix)
    if row is not None:
        rows = rows._replace(begin=rows.begin[row], end=rows.end[row])
    return Arrays(rows, allowed, rewards, row)


def other_layout(transitions: Any) -> str:
    """A sentence on the `axes=` under which a dense array's shape fits and its probabilities sum to 1, if any."""
    if _is_list_of_sparse(transitions) or len(_shape(transitions)) != 3 or _is_sparse(transitions):
        return ""
    array = numbers("transitions", transitions)
    fitting = []
    for order in itertools.permutations(AXES):
        state, _, next_state = map(order.index, AXES)
        if array.shape[state] == array.shape[next_state]:
            sums = array.sum(next_state)
            if sums.any() and ((abs(sums - 1) <= TOLERANCE) | (sums == 0)).all():
                fitting.append(order)
    if not fitting or AXES in fitting:
        return ""
    return f" The array would fit {' or '.join(f'axes={order}' for order in fitting)}."


def nested_outcomes(nested: Mapping[Any, Any]) -> tuple[list[Any], Sequence[Any], Sequence[Any]]:
    """The six columns of `Table.from_outcomes`, the states and the actions, from Gymnasium's form of `P`."""
    try:
        rows = [
            (state, action, after, float(probability), float(reward), bool(done))
            for state, by_action in nested.items()
            for action, outcomes in (
                by_action.items() if isinstance(by_action, Mapping) else enumerate(by_action)
            )
            for probability, after, reward, done in outcomes
        ]
        state, action, after, *rest = zip(*rows)
        states, actions = _labels([*nested, *after]), _labels(action)
    except (TypeError, ValueError) as error:
        raise PlayoutError(
            "A dict of transitions must have the form P[state][action] = "
            f"[(probability, next_state, reward, done), ...] ({error})."
        ) from error
    state_number, action_number = ({label: i for i, label in enumerate(each)} for each in (states, actions))
    numbered = [
        [*map(state_number.get, state)],
        [*map(action_number.get, action)],
        [*map(state_number.get, after)],
    ]
    return [*numbered, *rest], states, actions


def _labels(met: Sequence[Any]) -> Sequence[Any]:
    """The distinct labels in the order met, or sorted if they are whole numbers."""
    labels = [x.item() if isinstance(x, np.generic) else x for x in dict.fromkeys(met)]
    if not all(type(label) is int for label in labels):
        return labels
    return range(len(labels)) if sorted(labels) == [*range(len(labels))] else sorted(labels)


def _is_sparse(x: Any) -> bool:
    return hasattr(x, "tocsr")


def _is_list(x: Any) -> bool:
    return isinstance(x, list | tuple) or getattr(x, "dtype", None) == np.dtype(object)


def _is_list_of_sparse(x: Any) -> bool:
    return _is_list(x) and any(map(_is_sparse, x))


def _shape(x: Any) -> tuple[int, ...]:
    """That of an array or of nested lists, judged by their first items."""
    if _is_list(x):
        return (len(x), *_shape(x[0])) if len(x) else (0,)
    return tuple(getattr(x, "shape", ()))


def _without_none(transitions: Any) -> tuple[Any, np.ndarray | None]:
    """Nested lists with zeros in place of each row that is None; and if there were any, which rows were given."""
    if not _is_list(transitions) or not all(map(_is_list, transitions)):
        return transitions, None
    rows = [row for part in transitions for row in part]
    given = [row for row in rows if row is not None]
    if len(given) in (0, len(rows)) or not _shape(given[0]) or len({*map(len, transitions)}) > 1:
        return transitions, None
    zeros = np.zeros(len(given[0]))
    filled = [[zeros if row is None else row for row in part] for part in transitions]
    return filled, np.array([[row is not None for row in part] for part in transitions])


def _order_of(transitions: Any, axes: Any) -> tuple[str, ...]:
    """The order of the axes: as given, or else by action for a list of square matrices that can be nothing else."""
    if axes is not None:
        if not isinstance(axes, list | tuple) or sorted(map(str, axes)) != sorted(AXES):
            raise PlayoutError(f"axes must put {AXES} in some order, not {axes!r}.")
        return tuple(axes)
    shape = _shape(transitions)
    if _is_list_of_sparse(transitions):
        return BY_ACTION
    if not _is_list(transitions) or len(shape) != 3 or shape[1] != shape[2]:
        return AXES
    if shape[0] == shape[1] > 1 and all(getattr(part, "ndim", 0) == 2 for part in transitions):
        raise PlayoutError(
            f"There are as many matrices as states, so say whether each is an action's, with axes={BY_ACTION}, "
            f"or a state's, with axes={AXES}."
        )
    return AXES if shape[0] == shape[1] else BY_ACTION


def _misshapen(transitions: Any) -> str:
    shape = _shape(transitions)
    hint = (
        " For a row for each allowed pair, give allowed= too."
        if len(shape) == 2
        else other_layout(transitions)
    )
    return (
        "transitions must have shape (states, actions, states), or (states * actions, states) if sparse, "
        f"not {shape}.{hint}"
    )


def _by_pair(name: str, given: Any, order: tuple[str, ...]) -> Any:
    """A dense or sparse matrix with a column for each next state. Three axes become rows `s * A + a`."""
    if _is_list_of_sparse(given):
        if order != BY_ACTION:
            raise PlayoutError(
                f"A list of sparse matrices has one for each action, so its axes are {BY_ACTION}."
            )
        return _stacked(name, given)
    array: Any = given if _is_sparse(given) else numbers(name, given)
    if array.ndim == 3:
        array = array if order == AXES else array.transpose([*map(order.index, AXES)])
        if array.shape[0] == array.shape[2] and 0 not in array.shape:
            return array.reshape(-1, array.shape[2])
    elif array.ndim == 2 and 0 not in array.shape:
        if order not in (AXES, BY_ACTION):
            raise PlayoutError(
                "A matrix has a column for each next state, so axes must end with 'next_state'."
            )
        return array
    if order != AXES:
        raise PlayoutError(f"{name} of shape {_shape(given)} cannot have axes={order}.{other_layout(given)}")
    raise PlayoutError(_misshapen(given))


def _stacked(name: str, matrices: Any) -> Any:
    """One sparse matrix with a row for each pair, from an (S, S) matrix for each action."""
    from scipy import sparse

    parts = [part if _is_sparse(part) else numbers(name, part) for part in matrices]
    shapes = sorted({part.shape for part in parts})
    if len(shapes) > 1 or len(shapes[0]) != 2 or shapes[0][0] != shapes[0][1]:
        raise PlayoutError(f"Each action's {name} must have the same shape (states, states), not {shapes}.")
    return sparse.hstack([sparse.coo_array(part) for part in parts]).reshape(-1, shapes[0][0])


def _rows_of(matrix: Any) -> SparseRows:
    if not _is_sparse(matrix):
        bounds = np.arange(matrix.shape[0] + 1) * matrix.shape[1]
        return SparseRows(bounds[:-1], bounds[1:], None, matrix.reshape(-1))
    matrix = matrix.tocsr()
    bounds = matrix.indptr.astype(np.int64)
    columns = np.ascontiguousarray(matrix.indices)
    probabilities = numbers("transitions", matrix.data)
    if (
        bounds[0] < 0
        or bounds[-1] > min(len(columns), len(probabilities))
        or (bounds[1:] < bounds[:-1]).any()
    ):
        raise PlayoutError("transitions is not a well-formed sparse matrix: its indptr is out of order.")
    return SparseRows(bounds[:-1], bounds[1:], columns, probabilities)


def _indexable(rewards: Any) -> Any:
    """A sparse matrix in a form whose entries can be looked up, and anything else as a dense array."""
    if not _is_sparse(rewards) or rewards.ndim == 1:
        return numbers("rewards", rewards)
    from scipy import sparse

    return sparse.csr_array(rewards)


def _rewards_by_row(
    rewards: Any, allowed: np.ndarray, n_rows: int, row: np.ndarray | None, order: tuple[str, ...]
) -> Any:
    """The rewards in the order of the transitions' rows, to which `row` leads from each pair."""
    n_states, n_actions = allowed.shape
    sizes = dict(zip(AXES, (n_states, n_actions, n_states)))
    by_next_state = tuple(sizes[axis] for axis in order)
    if not (_is_sparse(rewards) or _is_list_of_sparse(rewards)):
        rewards = numbers("rewards", rewards)
    shape = _shape(rewards)
    if shape == allowed.shape:
        by_pair = numbers("rewards", rewards).ravel()
    elif shape == (n_states,):
        by_pair = np.repeat(numbers("rewards", rewards), n_actions)
    elif _is_list_of_sparse(rewards) and shape == (n_actions, n_states, n_states):
        by_pair = _indexable(_stacked("rewards", rewards))
    elif shape == by_next_state:
        by_pair = _indexable(_by_pair("rewards", rewards, order))
    elif shape in ((n_rows,), (n_rows, n_states)):
        return _indexable(rewards)
    else:
        hint = " Transpose them." if shape == allowed.shape[::-1] else ""
        raise PlayoutError(
            f"rewards must have shape (states, actions) = {allowed.shape}, or {(n_states,)} to depend on the state "
            f"alone, or {by_next_state} to depend on the next state too, not {shape}.{hint}"
        )
    if row is None:
        return by_pair
    return by_pair[np.argsort(row) if n_rows == allowed.size else np.flatnonzero(allowed)]
