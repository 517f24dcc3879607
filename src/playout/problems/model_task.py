"""A user's `Model`, made ready to run."""

import copy
import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from playout.compiler.program import Program
from playout.errors import ModelError
from playout.problems.identity.description import Description, describe_value, digest_of
from playout.problems.members import refuse_ignored_members, refuse_paying_twice, refuse_step_without_horizon
from playout.problems.model import Model
from playout.problems.objective import Objective
from playout.problems.task import Identity, Task
from playout.runtime.actions import Actions
from playout.runtime.codec import Boxed, Codec, Overflowing, Packed
from playout.runtime.members import MODEL_METHODS, OBJECTIVE, dynamics_of
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Simulator

_LONGEST_SETTING = 200  # In characters.


class ModelTask(Task):
    def __init__(self, model: Any) -> None:
        self.problem, self.name = copy.copy(model), type(model).__name__  # Later assignments change nothing.
        for method in MODEL_METHODS:
            is_missing = getattr(type(model), method.name, None) in (None, getattr(Model, method.name, None))
            if method.is_required and is_missing:
                raise ModelError(f"{self.name} needs a method {method.signature}.")
        if not hasattr(type(model), "actions") and not hasattr(model, "actions"):
            raise ModelError(f"{self.name} needs actions, the values that step receives: actions = range(4).")
        if callable(model.actions) and not isinstance(model.actions, type):
            raise ModelError(
                f"{self.name}.actions must be a sequence or a property, not a method. "
                "To forbid actions in some states, add legal_actions(self, state)."
            )
        refuse_ignored_members(model)
        refuse_step_without_horizon(model)
        self.objective, self.actions = Objective.of(model), Actions(model.actions)
        self.program = Program(self.problem, self.actions, self.objective.horizon)
        self.codec, self.is_game = self.program.codec, self.program.interpreter.is_game
        self.uses_step = bool(self.program.interpreter.taking_step)
        self.has_terminal_value = "terminal_value" in self.program.interpreter.methods
        if self.has_terminal_value:
            refuse_paying_twice(self.problem, self.actions, self.program.trial)
        self.metric_names = self.program.trial.metric_names
        self.route = "compiled" if self.program.is_compiled else "interpreted"

    @cached_property
    def identity(self) -> Identity:
        model = Description([self.problem], dynamics_of(self.problem), ignored=OBJECTIVE)
        tree = {
            "model": model.trees[0],
            "actions": describe_value(self.actions.labels),
            "files": model.files(),
        }
        return Identity(digest_of(tree), tuple(model.unreadable))

    def encode_like(self, saved: Codec) -> None:
        """A model may compile in one release and not in another, and the two store its states differently."""
        if isinstance(saved, Boxed) != isinstance(self.codec, Boxed) or saved.width != self.codec.width:
            assert isinstance(saved, Packed | Boxed)
            layout = self.program.trial.layout
            if not (layout and saved.layout and layout.signature() == saved.layout.signature()):
                layout = saved.layout
            shows, is_boxed = self.program.trial.shows, isinstance(saved, Boxed)
            self.codec = Overflowing(layout, shows) if layout and not is_boxed else Boxed(layout, shows=shows)
            self.route = "interpreted"
            self.program.interpret_with(self.codec)

    def simulator(self) -> Simulator:
        return self._signed(self.program.simulator())

    def enumerator(self, nodes: FunctionPointer | None = None) -> Simulator:
        return self._signed(self.program.enumerator(nodes))

    def _signed(self, sim: Simulator) -> Simulator:
        sim.sign = self.objective.sign
        return sim

    def examples(self) -> np.ndarray:
        states = [call.state for call in self.program.trial.calls if call.state is not None][:50]
        words = bytearray().join(map(self.codec.keep, states))
        return np.frombuffer(words, np.int64).reshape(-1, self.codec.width)

    def settings(self) -> dict[str, Any]:
        fields = dataclasses.fields(self.problem) if dataclasses.is_dataclass(self.problem) else None
        names = vars(self.problem) if fields is None else [field.name for field in fields if field.init]
        values = {name: getattr(self.problem, name) for name in names if not name.startswith("_")}
        parameters = {name: value for name, value in values.items() if _is_short(value)}
        return {**super().settings(), **parameters}


def _is_short(value: Any) -> bool:
    is_long_list = isinstance(value, list | tuple | dict) and len(value) > _LONGEST_SETTING
    return not is_long_list and len(repr(value)) <= _LONGEST_SETTING
