"""What a tabular learner keeps in a checkpoint, and how an older one is brought up to date."""

from typing import Any

import numpy as np

from playout.training.snapshot import Fields

LEARNER_FIELDS: Fields = {
    "walk.index.keys": "loop.index.keys",
    "walk.index.slots": "loop.index.slots",
    "walk.index.shift": "loop.index.shift",
    "walk.index.size": "loop.index.size",
    "walk.row": "loop.state",
    "walk.next_action": "loop.next_action",
    "walk.age": "loop.length",
    "walk.limit": "loop.limit",
    "walk.endings": "loop.terminations",
    "walk.truncations": "loop.truncations",
    "walk.overran": "loop.reached_limit",
    "walk.gain": "loop.episode.total",
    "walk.weight": "loop.episode.weight",
    "episode.step": "loop.episode.step",
    "episode.limit": "loop.episode.limit",
    "episode.next_check": "loop.episode.next_check",
    "episode.peak_reward": "loop.episode.peak_reward",
    "episode.peak_discounted": "loop.episode.peak_discounted",
    "table.states": "table.states",
    "table.pairs": "table.q",
    "table.halves": "table.double_q",
    "table.rng.position": "table.rng.position",
    "table.met": "table.states_met",
    "table.gain": "table.average_reward",
    "table.step_level": "table.step_size_level",
    "table.epsilon_level": "table.epsilon_level",
    "ties.tolls": "table.ties.tolls",
    "ties.states": "table.ties.states",
    "ties.successors": "table.ties.successors",
    "ties.found": "table.ties.found",
    "ties.run": "table.ties.run",
    "ties.stuck": "table.ties.stuck",
    "ties.rate": "table.ties.rate",
    "ties.draining_rate": "table.ties.draining_rate",
    "ties.recent_errors": "table.ties.recent_errors",
    "ties.recent_values": "table.ties.recent_values",
    "directed.distance": "table.directed.distance",
    "directed.in_episode": "table.directed.in_episode",
    "directed.steps": "table.directed.steps",
    "directed.counted_at": "table.directed.counted_at",
    "directed.last_state": "table.directed.last_state",
    "directed.last_action": "table.directed.last_action",
}

BEHAVIOR_FIELDS: Fields = {"behavior.position": "behavior_actor.rng.position"}

N_STEP_FIELDS: Fields = {
    "memory.steps": "buffer.steps",
    "memory.first": "buffer.first",
    "memory.size": "buffer.size",
    "memory.summed": "buffer.summed",
    "memory.gain": "buffer.rewards",
    "memory.discount": "buffer.discount",
    "memory.tolls": "buffer.tolls",
    "memory.tolls_before": "buffer.tolls_before",
}

TRAJECTORY_FIELDS: Fields = {
    "memory.steps": "buffer.steps",
    "memory.length": "buffer.length",
    "memory.number": "buffer.number",
    "memory.n_states": "buffer.n_states",
    "memory.forced": "buffer.is_exploring_start",
    "memory.lead": "buffer.lead",
    "memory.stale": "averaging.stale",
    "memory.is_stale": "averaging.is_stale",
    "memory.n_stale": "averaging.n_stale",
}

_ADDED = ("episode.", "ties.", "directed.", "memory.tolls", "memory.lead")
_ADDED_BY_STATE = ("ties.tolls", "ties.states", "ties.successors", "directed.distance")


def migrate(saved: dict[str, Any], blank: dict[str, Any]) -> dict[str, Any]:
    """The `saved` state as it would be written today. `blank` is that of a learner which has seen nothing.

    The first release had no tie-breaker and no directed exploration, so those start afresh. The TD methods' records of
    states ended with fields that are gone. Every estimate, count and pending step is kept.
    """
    if "table.idle_discount" not in saved:
        return saved
    state = saved | {name: value for name, value in blank.items() if name.startswith(_ADDED)}
    state["episode.step"] = saved["walk.first_step"] + saved["walk.age"]
    state["episode.limit"] = saved["walk.first_step"] + saved["walk.last_age"]
    records = saved["table.states"]
    state["table.states"] = np.ascontiguousarray(records[:, : blank["table.states"].shape[1]])
    for name in _ADDED_BY_STATE:
        state[name] = np.zeros((len(records), *blank[name].shape[1:]), blank[name].dtype)
    return state
