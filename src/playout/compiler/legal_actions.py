"""The compiled entries `allowed` and `choices` of a model that has `legal_actions`."""

from typing import Any

import numpy as np

from playout.compiler.build import Uncompilable
from playout.compiler.copies import Copies
from playout.compiler.encoding import type_key, writer
from playout.compiler.language.containers import unordered
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.operations import Operation, compiled_lambda
from playout.compiler.passes.streaming import SINK
from playout.runtime.actions import Actions
from playout.runtime.codec import Packed
from playout.runtime.index import StateIndex, copy_words, same_words
from playout.runtime.interpreter import Interpreter


def label_lookup(actions: Actions) -> tuple[dict[str, Any], Any]:
    """The fields that the entries' data needs to find an action by its label, and what their code depends on."""
    if not isinstance(actions.codec, Packed):
        raise Uncompilable("its actions are not all of one kind, such as all numbers or all strings.")
    keys = actions.keys
    is_range = keys.shape[1] == 1 and np.array_equal(keys[:, 0] - keys[0, 0], np.arange(len(keys)))
    fields = {"labels": StateIndex.of(keys), "first": int(keys[0, 0]), "counted": len(keys) * is_range}
    return fields, type_key(actions.codec.layout)


def legal_action_entries(copies: Copies, interpreter: Interpreter, whole: Any, read: Any) -> dict[str, Any]:
    """The entries, where `read(words)` gives the state, and `whole(model, state, step)` calls the method as it is."""
    codec = interpreter.actions.codec
    assert isinstance(codec, Packed)
    write_label = writer(codec.layout)

    @inline_jit
    def add(sink: Any, label: Any) -> bool:
        """List the action, unless it is listed already. False if it is none of the model's."""
        data, legal = sink
        if not write_label(legal.label, label):
            return False
        action = legal.label[0] - data.first
        if np.uint64(action) >= np.uint64(data.counted):
            action = data.labels.find(legal.label)
        if action >= 0 and legal.listed_in[np.uint64(action)] != legal.calls:
            legal.listed_in[np.uint64(action)] = legal.calls
            legal.actions[np.uint64(legal.count)] = action
            legal.count += 1
        return action >= 0

    @inline_jit
    def add_whole(model: Any, state: Any, step: int, sink: Any) -> bool:
        is_sound = True
        for label in unordered(whole(model, state, step)):
            is_sound &= add(sink, label)
        return is_sound

    has_items = inline_jit(lambda sink: sink[1].count > 0)
    add_all = add_whole
    if streamed := copies.streamed(
        "legal_actions", Operation(lambda *_: add), Operation(lambda _: has_items)
    ):
        step = "step=step, " if "legal_actions" in interpreter.taking_step else ""
        add_all = compiled_lambda(
            "model, state, step, sink", f"f(model, state, {step}{SINK}=sink)", f=streamed
        )

    @inline_jit
    def refresh(data: Any, sim: Any) -> bool:
        """Bring `sim.legal` up to date. False leaves the state to the interpreter."""
        legal = sim.legal
        if legal.step_number == sim.step_number and same_words(legal.state, sim.state):
            return True
        legal.step_number = -1
        legal.calls += 1
        legal.count = 0
        if not (add_all(data.subject, read(sim.state), sim.step_number, (data, legal)) and legal.count):
            return False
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
        listed = sim.choices
        is_rising = True
        previous = -1
        for i in range(legal.count):
            listed[i] = legal.actions[i]
            is_rising &= listed[i] > previous
            previous = listed[i]
        if not is_rising:
            count = 0
            for action in range(len(listed)):
                listed[np.uint64(count)] = action
                count += legal.listed_in[action] == legal.calls
        return legal.count

    return {"allowed": allowed, "choices": choices}
