"""Bringing the state in an older checkpoint up to date."""

from typing import Any

import numpy as np

_BY_ROW = "table.ties.tolls", "table.ties.states", "table.ties.successors", "table.directed.distance"
_ADDED = (
    "table.ties.",
    "table.directed.",
    "walk.longest",
    "walk.peak_",
    "memory.tolls",
    "memory.lead",
    "memory.shares",
)


def migrate(saved: dict[str, Any], blank: dict[str, Any]) -> dict[str, Any]:
    """The `saved` state as it would be written today. `blank` is that of a learner which has seen nothing.

    The first release had no tie-breaker and no directed exploration, so those start afresh. The TD methods' records of
    states ended with fields that are gone. Every estimate, count and pending step is kept.
    """
    if "table.idle_discount" not in saved:
        return saved
    state = saved | {name: value for name, value in blank.items() if name.startswith(_ADDED)}
    records = saved["table.states"]
    state["table.states"] = np.ascontiguousarray(records[:, : blank["table.states"].shape[1]])
    for name in _BY_ROW:
        state[name] = np.zeros((len(records), *blank[name].shape[1:]), blank[name].dtype)
    return state
