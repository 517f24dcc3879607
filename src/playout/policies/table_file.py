"""The stored form of a table policy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError
from playout.io import storage
from playout.policies.labels import restore_actions, restore_states, store_actions, store_states
from playout.policies.table import UNKNOWN, TablePolicy

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.util.files import PathLike


def store(policy: TablePolicy, path: PathLike) -> None:
    states, keys = store_states(policy.states.inner, policy.states.keys)
    metadata = {
        "states": states,
        "actions": store_actions(policy.actions),
        "guesses": bool(policy.guesses),
        "masked": policy.masked,
    }
    answers = {"shares": policy.shares} if policy.is_random else {"choices": policy.choices}
    storage.write(path, "table policy", metadata, {"states": keys, **answers})


def restore(stored: storage.Stored, task: Task | None, network: Any) -> TablePolicy:
    if network is not None:
        raise PlayoutError(f"{stored.path} holds a table, which has no network. Leave network= out.")
    metadata, shares, choices = stored.metadata, None, None
    states = restore_states(stored, metadata["states"], stored.array("states", np.int64, (None, None)))
    actions = restore_actions(metadata["actions"])
    if "shares" in stored.arrays:
        shares = stored.array("shares", np.float64, (len(states), len(actions)))
        totals = shares.sum(axis=1)
        right = (shares >= 0).all() and ((abs(totals - 1) < 1e-6) | (totals == 0)).all()
        stored.require(right, "its probabilities do not sum to 1")
    else:
        choices = stored.array("choices", np.int32, (None, len(states)))
        right = len(choices) and ((choices >= UNKNOWN) & (choices < len(actions))).all()
        stored.require(right, "it chooses an action that it does not list")
    policy = TablePolicy(states, actions, choices=choices, shares=shares, guesses=bool(metadata["guesses"]))
    policy.masked = bool(metadata["masked"])
    return policy if task is None else policy.bind(task)
