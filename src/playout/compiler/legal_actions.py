"""The compiled entries `allowed` and `choices` of a model that has `legal_actions`."""

from typing import Any

import numpy as np

from playout.compiler.build import Uncompilable
from playout.compiler.encoding import type_key, writer
from playout.compiler.language.containers import iterable
from playout.compiler.language.inlining import inline_jit
from playout.runtime.actions import Actions
from playout.runtime.codec import Packed
from playout.runtime.index import StateIndex, copy_words, same_words


def label_lookup(actions: Actions) -> tuple[dict[str, Any], Any]:
    """The fields that the entries' data needs to find an action by its label, and what their code depends on."""
    if not isinstance(actions.codec, Packed):
        raise Uncompilable("its actions are not all of one kind, such as all numbers or all strings.")
    keys = actions.keys
    is_range = keys.shape[1] == 1 and np.array_equal(keys[:, 0] - keys[0, 0], np.arange(len(keys)))
    fields = {"labels": StateIndex.of(keys), "first": int(keys[0, 0]), "counted": len(keys) * is_range}
    return fields, type_key(actions.codec.layout)


def legal_action_entries(legal_actions: Any, read: Any, actions: Actions) -> dict[str, Any]:
    """The entries around `legal_actions(model, state, step)`, where `read(words)` gives the state."""
    assert isinstance(actions.codec, Packed)
    write_label = writer(actions.codec.layout)

    @inline_jit
    def index_of(data: Any, words: np.ndarray, label: Any) -> int:
        """The index of the action, or a negative number if it is none of the model's."""
        if not write_label(words, label):
            return -1
        action = words[0] - data.first
        return action if np.uint64(action) < np.uint64(data.counted) else data.labels.find(words)

    @inline_jit
    def refresh(data: Any, sim: Any) -> bool:
        """Bring `sim.legal` up to date. False leaves the state to the interpreter."""
        legal = sim.legal
        if legal.step_number == sim.step_number and same_words(legal.state, sim.state):
            return True
        legal.step_number = -1
        legal.calls += 1
        this_call = legal.calls
        listed = legal.actions
        listed_in = legal.listed_in
        count = 0
        previous = -1
        is_rising = True
        for label in iterable(legal_actions(data.subject, read(sim.state), sim.step_number)):
            action = index_of(data, legal.label, label)
            if action < 0:
                return False
            if listed_in[np.uint64(action)] != this_call:
                listed_in[np.uint64(action)] = this_call
                listed[np.uint64(count)] = action
                count += 1
                is_rising &= action > previous
                previous = action
        if count == 0:
            return False
        if not is_rising:
            count = 0
            for action in range(len(listed_in)):
                listed[np.uint64(count)] = action
                count += listed_in[action] == this_call
        legal.count = count
        legal.step_number = sim.step_number
        copy_words(legal.state, sim.state)
        return True

    def allowed(data: Any, sim: Any, action: int) -> int:
        if not refresh(data, sim):
            return -1
        return 1 if sim.legal.listed_in[np.uint64(action)] == sim.legal.calls else 0

    def choices(data: Any, sim: Any, _: int) -> int:
        if not refresh(data, sim):
            return -1
        legal = sim.legal
        for i in range(legal.count):
            sim.choices[i] = legal.actions[i]
        return legal.count

    return {"allowed": allowed, "choices": choices}
