"""A policy written as a function, behind an actor's function pointers."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from playout.compiler.build import Uncompilable
from playout.compiler.encoding import type_key, writer
from playout.compiler.function import StateFunction
from playout.compiler.labels import index_finder
from playout.compiler.language.inlining import inline_jit
from playout.errors import ModelError, TooLargeError, UnknownStateError
from playout.parallel import run
from playout.runtime.actions import Actions
from playout.runtime.codec import Packed
from playout.runtime.fingerprint import fingerprint
from playout.runtime.index import StateIndex
from playout.runtime.interpreter import brief
from playout.runtime.jit import compiler
from playout.runtime.layout import Misfit, Number
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct
from playout.runtime.tape import MAX_RUNS, Tape

_MEMORY = (
    "this policy chooses differently when it is asked again, so it has no exact value or probabilities.\n"
    "Keep what it remembers in the problem's state, or score it by simulation."
)


class PolicyFunction:
    """Makes actors for a function from states to actions. `examples` are states to check compiled code on."""

    def __init__(
        self, function: StateFunction, actions: Actions, sim: Simulator, examples: np.ndarray
    ) -> None:
        self.function = function
        self.actions = actions
        self._sim = sim
        self._examples = examples
        self._entries: dict[str, FunctionPointer] = {}
        self.is_python = self._entry("rng").is_python

    def actor(self, sim: Simulator, with_probabilities: bool) -> Actor:
        act = self._entry("rng")
        width = self.actions.codec.width
        if with_probabilities and self._has_memory:
            raise ModelError(self.function.place.say(_MEMORY))
        if not (with_probabilities and self.function.takes_rng):
            return Actor(sim, act, label_width=width)
        probabilities = FunctionPointer(_enumerate_probabilities, Struct(act=self._entry("tape")))
        return Actor(sim, act, probabilities, tape=Tape(), label_width=width)

    def exchange(self, function: StateFunction) -> bool:
        """Have the actors follow `function` from now on, if it differs only in its values. None may be at work."""
        if not all(entry.is_python or function.move_into(entry.data) for entry in self._entries.values()):
            return False
        self.function = function
        return True

    @functools.cached_property
    def _has_memory(self) -> bool:
        """Whether its choices depend on the order in which it is asked. Compiled code can change nothing."""
        if not self.is_python:
            return False
        source = "tape" if self.function.takes_rng else "rng"
        entry = self._entry(source)
        return (
            self._choose_in_examples(entry, source) != self._choose_in_examples(entry, source, order=-1)[::-1]
        )

    def _entry(self, source: str) -> FunctionPointer:
        if source not in self._entries:
            python = self._interpret(source)
            try:
                self._entries[source] = self._compile(python, source)
            except Uncompilable as failure:
                self._entries[source] = FunctionPointer.python(python)
                self._choose_in_examples(self._entries[source], source)
                if not self._sim.is_python:  # Else the problem already sets the pace.
                    failure.warn(self.function.name, self.function.place)
        return self._entries[source]

    def _interpret(self, source: str) -> Callable[[Actor, int], int]:
        actions = self.actions

        def act(actor: Actor, step: int) -> int:
            function = self.function

            def check(label: Any) -> int:
                try:
                    action = actions.index(label)
                except UnknownStateError:
                    raise Misfit(f"the policy chose {brief(label)}, which is not one of {actions}") from None
                if not actor.sim.allowed(action):
                    raise Misfit(f"the policy chose {brief(label)}, which is not allowed in this state")
                return action

            words = actor.sim.state.tobytes()
            return function.call(lambda: function.codec.unpack(words), check, getattr(actor, source), step)

        return act

    def _compile(self, python: Callable[[Actor, int], int], source: str) -> FunctionPointer:
        codec = self.actions.codec
        keys = self.actions.keys
        finish = None
        if not isinstance(codec, Packed):  # The function is then made to return the action's index.
            if not isinstance(self.function.function, FunctionType):
                raise Uncompilable("the actions are of mixed kinds, and it is not a plain function.")
            codec = Packed(Number(int))
            keys = np.arange(len(self.actions)).reshape(-1, 1)
            finish = functools.partial(index_finder, self.actions.labels)
        write = writer(codec.layout)
        one_word = codec.width == 1
        draws = (
            inline_jit(lambda actor: actor.rng) if source == "rng" else inline_jit(lambda actor: actor.tape)
        )

        def define(invoke: Any) -> Any:
            def act(data: Any, actor: Actor, step: int) -> int:
                if not write(actor.label, invoke(data, actor.sim, draws(actor), step)):
                    return -1
                action = actor.label[0] - data.first  # Right whenever the actions are a range.
                if not (one_word and np.uint64(action) < np.uint64(data.counted)):
                    action = data.actions.find(actor.label)
                return action if action >= 0 and actor.sim.allowed(action) else -1

            return act

        is_range = np.array_equal(keys[:, 0] - keys[0, 0], np.arange(len(keys)))
        counted = len(keys) if is_range else 0
        fields = {"actions": StateIndex.of(keys), "first": int(keys[0, 0]), "counted": counted}
        key = type_key(codec.layout), finish and fingerprint(self.actions.labels)
        entry = self.function.entry(Actor(self._sim, NOTHING), python, define, key, source, finish, **fields)
        if source == "rng":
            entry.data.failures = 0  # The check may lean on the interpreter without a warning.
            if self._choose_in_examples(FunctionPointer.python(python), source) != run(
                self._choose_in_examples, entry, source
            ):
                raise Uncompilable(
                    "compiled, it chooses other actions than in Python. Compiled integers have 64 bits."
                )
            entry.data.failures = None
        return entry

    def _choose_in_examples(self, entry: FunctionPointer, source: str, order: int = 1) -> list[int | None]:
        """What the entry chooses in the example states, which the policy itself may never reach."""
        tape = Tape() if source == "tape" else None
        actor = Actor(self._sim, entry, tape=tape, label_width=self.actions.codec.width)
        chosen: list[int | None] = []
        for words in self._examples[::order]:
            self._sim.state[:] = words
            actor.tape.rewind()
            try:
                chosen.append(actor.act(0))
            except ModelError:
                if chosen.count(None) == len(self._examples) - 1:
                    raise  # It fails everywhere.
                chosen.append(None)
        return chosen


@compiler()
def _enumerate_probabilities(attempt: Struct, actor: Actor, step: int) -> int:
    for action in range(len(actor.probabilities)):
        actor.probabilities[action] = 0.0
    actor.tape.rewind()
    for _ in range(MAX_RUNS):
        action = call(attempt.act, actor, step)
        actor.probabilities[action] += actor.tape.probability()
        if not actor.tape.advance():
            return 0
    raise TooLargeError(
        "The policy's draws have too many outcomes to list, so its probabilities are unknown."
    )
