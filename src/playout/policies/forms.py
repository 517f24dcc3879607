"""Every form in which a user may give a policy."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.policies.function import FunctionPolicy
from playout.policies.policy import Policy
from playout.policies.table import TablePolicy
from playout.policies.uniform import RandomPolicy
from playout.problems.task import Task
from playout.runtime.codec import Listed
from playout.runtime.interpreter import brief


def as_policy(policy: Any, task: Task) -> Policy:
    """A `Policy`, "random", a dict, an array, a function, a file or a data frame, as a policy bound to `task`."""
    if isinstance(policy, Policy):
        return policy.bind(task)
    if isinstance(policy, str) and policy == "random":
        return RandomPolicy(task)
    if isinstance(policy, str | os.PathLike):
        from playout.policies.load import load

        return load(policy, task)
    if hasattr(type(policy), "columns"):
        from playout.policies.table_sheet import read_table_policy

        return read_table_policy(policy, task)
    if isinstance(policy, Mapping):
        return _from_mapping(policy, task)
    if isinstance(policy, np.ndarray | list):
        return _from_array(np.asarray(policy), task)
    if callable(policy):
        return FunctionPolicy(policy, task)
    hint = " Pass its .policy." if hasattr(policy, "policy") else ""
    raise PlayoutError(
        f'A policy is a Policy, "random", a dict, an array or a function, not a {type(policy).__name__}.{hint}'
    )


def _from_mapping(policy: Mapping[Any, Any], task: Task) -> Policy:
    """`{state: action}` or `{state: {action: probability}}`."""
    states = Listed(task.codec, task.codec.encode_all(policy))
    if not any(isinstance(choice, Mapping) for choice in policy.values()):
        choices = np.array([task.actions.index(action) for action in policy.values()])
        return TablePolicy(states, task.actions, choices=choices, task=task)
    shares = np.zeros((len(policy), len(task.actions)))
    for row, choice in enumerate(policy.values()):
        for action, share in choice.items() if isinstance(choice, Mapping) else [(choice, 1.0)]:
            shares[row, task.actions.index(action)] = share
    return from_shares(states, shares, task)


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
    elif all(isinstance(task.codec.decode(words), int) for words in task.examples()):
        keys = task.codec.encode_all(range(len(policy)))
    else:
        raise PlayoutError(
            f"{task.name}'s states are not numbered, so an array's rows mean nothing. Use a dict or a function, "
            "or po.tabulate(problem), whose .states give the rows."
        )
    states = Listed(task.codec, keys)
    if policy.ndim == 2:
        return from_shares(states, policy.astype(np.float64), task)
    return TablePolicy(
        states, task.actions, choices=np.array([*map(task.actions.index, policy.tolist())]), task=task
    )


def from_shares(states: Listed, shares: np.ndarray, task: Task) -> TablePolicy:
    """A policy from probabilities that are yet to be checked. A row of zeros, as for an end state, is unknown."""
    totals = shares.sum(axis=1, keepdims=True)
    right = (shares >= 0).all(axis=1) & ((abs(totals - 1) <= 1e-6) | (totals == 0)).ravel()
    if not right.all():
        row = right.argmin()
        raise PlayoutError(
            f"The policy's probabilities in state {brief(states.inner.decode(states.keys[row]))} must be at least 0 "
            f"and sum to 1. They are {brief(shares[row].tolist())}, with sum {totals[row, 0]:.9g}."
        )
    shares = shares / np.where(totals, totals, 1)
    if task.table is not None:  # Where every action ends the episode for nothing, any will do.
        table, rows = task.table.transitions, states.keys[:, 0]
        idle = np.flatnonzero((totals[:, 0] == 0) & task.table.idle[rows])
        shares[idle, table.action[table.first_pair[rows[idle]]]] = 1.0
    return TablePolicy(states, task.actions, shares=shares, task=task)
