"""A `Policy` from any form in which a user may give one, including a saved file.

This module sits above `networks`, because a file may hold a network's policy.
"""

from __future__ import annotations

import enum
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError
from playout.io import storage
from playout.io.policy_file import open_policy
from playout.io.sheet import Sheet
from playout.policies import grid
from playout.policies.function import FunctionPolicy
from playout.policies.policy import Policy
from playout.policies.table import KIND as TABLE_KIND
from playout.policies.table import TablePolicy
from playout.policies.table import restore as restore_table
from playout.policies.table_sheet import read_table_policy, state_fields
from playout.policies.uniform import RandomPolicy
from playout.problems.load import is_sheet, prepare
from playout.problems.scripts import is_script, load_script
from playout.problems.task import Task
from playout.runtime.codec import Listed
from playout.runtime.interpreter import brief

if TYPE_CHECKING:
    from playout.typing import PathLike, PolicyLike, ProblemLike

SUM_TOLERANCE = 1e-6
"""How far a state's probabilities may miss summing to 1."""


class Form(enum.Enum):
    """The forms of a policy, once any file has been opened."""

    POLICY = enum.auto()
    RANDOM = enum.auto()
    SHEET = enum.auto()
    MAPPING = enum.auto()
    ARRAY = enum.auto()
    FUNCTION = enum.auto()


def form_of(policy: Any) -> Form:
    """The form of what `open_form` returned."""
    if isinstance(policy, Policy):
        return Form.POLICY
    if isinstance(policy, str) and policy == "random":
        return Form.RANDOM
    if isinstance(policy, Sheet):
        return Form.SHEET
    if isinstance(policy, Mapping):
        return Form.MAPPING
    if isinstance(policy, np.ndarray | list | tuple):
        return Form.ARRAY
    if callable(policy):
        return Form.FUNCTION
    hint = " Pass its .policy." if hasattr(policy, "policy") else ""
    raise PlayoutError(
        'A policy is a Policy, "random", a dict, an array, a function or a table, '
        f"not a {type(policy).__name__}.{hint}"
    )


def open_form(policy: Any, fields: Collection[str] = (), task: Task | None = None) -> Any:
    """The function, `Policy` or `Sheet` that a file's name or a data frame stands for. Other forms pass through.

    The names of the state's `fields` help to find a sheet's header. A saved policy is bound to `task`.
    """
    if hasattr(type(policy), "columns") and not isinstance(policy, Policy | Sheet):
        return open_policy(policy, fields)
    if not isinstance(policy, str | os.PathLike) or policy == "random":
        return policy
    name = os.fspath(policy)
    if is_script(name):
        _, function = load_script(name)
        if function is None:
            raise PlayoutError(f"Say which function is the policy: {name}:name.")
        return open_form(function, fields, task)
    path = Path(name).expanduser()
    if _holds_sheet(path):
        return open_policy(path, fields)
    return _restore(storage.read(path), task, network=None)


def as_policy(policy: PolicyLike, task: Task) -> Policy:
    """A policy in any form, as a `Policy` that is bound to `task`."""
    if isinstance(policy, Policy):
        return policy.bind(task)
    opened = open_form(policy, state_fields(task), task)
    match form_of(opened):
        case Form.POLICY:
            return opened.bind(task)
        case Form.RANDOM:
            return RandomPolicy(task)
        case Form.SHEET:
            return read_table_policy(opened, task)
        case Form.MAPPING:
            return _from_mapping(opened, task)
        case Form.ARRAY:
            return _from_array(np.asarray(opened), task)
        case Form.FUNCTION:
            return FunctionPolicy(opened, task)


def load(path: PathLike, problem: ProblemLike | None = None, network: Any = None) -> Policy:
    """Read a policy that `Policy.save` wrote, or that a table of states and actions spells out.

    Loading runs no code from the file.

    Parameters
    ----------
    path : str or path
        A saved policy, or a CSV, Excel or Parquet file with a row for each state.
    problem : ProblemLike, optional
        The policy's problem. With it, the policy uses the problem's own classes and obeys its action masks.
        A network that reads the problem's `features` or `allowed` cannot load without it.
    network : torch.nn.Module or callable, optional
        The network that was given to `DQN`, if it was your own. The file holds its weights but not its code.

    Returns
    -------
    Policy

    Raises
    ------
    PlayoutError
        If the file is missing, damaged or from a newer release, if the policy is for another problem, or if it
        needs `problem` or `network`.

    Examples
    --------
    >>> import tempfile
    >>> import playout as po
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     po.solve("gamble").policy.save(f"{folder}/gamble.policy")
    ...     policy = po.load(f"{folder}/gamble.policy")
    >>> policy(0)
    'safe'
    """
    if not isinstance(path, str | os.PathLike):
        raise PlayoutError(f"load takes the path of a file, not a {type(path).__name__}.")
    path = Path(path).expanduser()
    task = None if problem is None else prepare(problem)
    if _holds_sheet(path):
        return read_table_policy(path, task)
    return _restore(storage.read(path), task, network)


def policy_to_bytes(policy: Policy) -> bytes:
    """The bytes of the file that `policy.save` would write."""
    return storage.to_bytes(*policy._contents())


def policy_from_bytes(data: bytes, problem: ProblemLike | None = None, network: Any = None) -> Policy:
    """The policy that `load` would read from a file with these bytes."""
    task = None if problem is None else prepare(problem)
    return _restore(storage.from_bytes(data, "The stored policy"), task, network)


def _holds_sheet(path: Path) -> bool:
    return not storage.is_stored(path) and is_sheet(path.name)


def _restore(stored: storage.Stored, task: Task | None, network: Any) -> Policy:
    if stored.kind == TABLE_KIND:
        with stored.checking():
            return restore_table(stored, task, network)
    if stored.kind == grid.KIND:
        with stored.checking():
            return grid.restore(stored, task, network)

    import playout.networks.policy as network_policy  # Slow to import, and of no use to a table.

    if stored.kind == network_policy.KIND:
        with stored.checking():
            return network_policy.restore(stored, task, network)
    from playout.networks import advantage_policy

    if stored.kind == advantage_policy.KIND:
        with stored.checking():
            return advantage_policy.restore(stored, task)
    from playout.networks import guide

    if stored.kind == guide.KIND:
        with stored.checking():
            return guide.restore(stored, task)
    raise PlayoutError(f"{stored.path} holds a {stored.kind}, not a policy that this playout can load.")


def _from_mapping(policy: Mapping[Any, Any], task: Task) -> Policy:
    """`{state: action}` or `{state: {action: probability}}`."""
    states = Listed(task.codec, task.codec.encode_all(policy))
    if not any(isinstance(choice, Mapping) for choice in policy.values()):
        choices = np.array([task.actions.index(action) for action in policy.values()])
        return TablePolicy(states, task.actions, choices=choices, task=task)
    probabilities = np.zeros((len(policy), len(task.actions)))
    for row, choice in enumerate(policy.values()):
        for action, probability in choice.items() if isinstance(choice, Mapping) else [(choice, 1.0)]:
            probabilities[row, task.actions.index(action)] = probability
    return _from_probabilities(states, probabilities, task)


def _from_array(policy: np.ndarray, task: Task) -> Policy:
    """`(S, A)` probabilities or `(S,)` actions. Rows follow a table's states, or else are the states 0 to S - 1."""
    if policy.ndim not in (1, 2) or policy.shape[1:] not in ((), (len(task.actions),)):
        raise PlayoutError(f"A policy array has shape (states, {len(task.actions)}), not {policy.shape}.")
    if task.n_states not in (None, len(policy)):
        raise PlayoutError(
            f"The policy array has {len(policy):,} rows, and {task.name} has {task.n_states:,} states."
        )
    if task.n_states:
        keys = np.arange(len(policy)).reshape(-1, 1)
    elif all(isinstance(task.codec.decode(encoded), int) for encoded in task.examples()):
        keys = task.codec.encode_all(range(len(policy)))
    else:
        raise PlayoutError(
            f"{task.name}'s states are not numbered, so an array's rows mean nothing. Use a dict or a function, "
            "or po.tabulate(problem), whose .states give the rows."
        )
    states = Listed(task.codec, keys)
    if policy.ndim == 2:
        return _from_probabilities(states, policy.astype(np.float64), task)
    return TablePolicy(
        states, task.actions, choices=np.array([*map(task.actions.index, policy.tolist())]), task=task
    )


def _from_probabilities(states: Listed, probabilities: np.ndarray, task: Task) -> TablePolicy:
    """A policy from probabilities that are yet to be checked. A row of zeros, as for an end state, is unknown."""
    totals = probabilities.sum(axis=1, keepdims=True)
    is_valid = (probabilities >= 0).all(axis=1) & ((abs(totals - 1) <= SUM_TOLERANCE) | (totals == 0)).ravel()
    if not is_valid.all():
        row = is_valid.argmin()
        raise PlayoutError(
            f"The policy's probabilities in state {brief(states.inner.decode(states.keys[row]))} must be at least 0 "
            f"and sum to 1. They are {brief(probabilities[row].tolist())}, with sum {totals[row, 0]:.9g}."
        )
    probabilities = probabilities / np.where(totals, totals, 1)
    if task.table is not None:  # Where every action ends the episode for nothing, any will do.
        table = task.table.transitions
        rows = states.keys[:, 0]
        idle = np.flatnonzero((totals[:, 0] == 0) & task.table.idle[rows])
        probabilities[idle, table.action[table.first_pair[rows[idle]]]] = 1.0
    return TablePolicy(states, task.actions, action_probabilities=probabilities, task=task)
