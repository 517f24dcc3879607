"""A user's model made ready to run: compiled if it can be, else interpreted."""

import functools
import math
from typing import Any

import numpy as np
from numba import typeof, types
from numba.core.errors import TypingError

from playout.engine.actions import Actions
from playout.engine.build import Backstop, Built, Uncompilable, build
from playout.engine.cache import digest
from playout.engine.codec import Boxed, Codec, Packed
from playout.engine.entry import NOTHING, Entry, call
from playout.engine.faults import place_of, warn_interpreted
from playout.engine.freeze import strings_in
from playout.engine.interpreted import Interpreter, python_entries
from playout.engine.layout import Layout, Misfit, Text, common_layout
from playout.engine.pipeline import glue
from playout.engine.running import run
from playout.engine.simulator import Simulator
from playout.engine.struct import Struct
from playout.engine.tape import Tape
from playout.engine.translate import Translation
from playout.engine.trial import Trial, copier
from playout.engine.words import needs, numba_type, reader, type_key, widen, writer
from playout.errors import NotEnumerableError, PlayoutError

MAX_STATE_WORDS = 8192  # Compiled code copies a state to its stack.


class Program:
    """The entries and the codec of one model, as its parameters are now."""

    codec: Codec

    def __init__(self, model: Any, actions: Actions) -> None:
        self.model, self.actions, self.interpreter = model, actions, Interpreter(model, actions)
        translation = Translation()
        self._parameters = translation.parameters(model, ("start", "step", "allowed", "player"))
        self._code, self.fingerprint = translation.digests()
        self.trial = Trial(self.interpreter)
        self.is_compiled, layout = True, None
        try:
            layout = self._find_layout(translation.strings)
            self._sampling = self._compile_sampling(layout)
        except Uncompilable as failure:
            self.is_compiled, self.codec = False, Boxed(layout)
            self._sampling = self._interpret("rng")
            self._check_interpretable()
            self._warn(failure)

    def simulator(self) -> Simulator:
        return Simulator(self.codec.width, len(self.actions), **self._sampling)

    def enumerator(self) -> Simulator:
        """A simulator that draws from its tape."""
        return Simulator(self.codec.width, len(self.actions), **self._enumerating, tape=Tape())

    def _find_layout(self, strings: set[str]) -> Layout:
        try:
            layout = common_layout(self.trial.states)
            for state in self.trial.states:
                layout.pack(state)
        except Misfit as misfit:
            raise Uncompilable(f"its states have no fixed layout: {misfit}.") from None
        for leaf, _ in layout.leaves():
            if isinstance(leaf, Text):
                leaf.join(Text([*strings, *strings_in(self.actions.labels)]))
        return layout

    def _compile_sampling(self, layout: Layout) -> dict[str, Entry]:
        if not isinstance(self.actions.codec, Packed):
            raise Uncompilable("its actions are not all of one kind, such as all numbers or all strings.")
        if layout.width > MAX_STATE_WORDS:
            raise Uncompilable(f"its states take more than {8 * MAX_STATE_WORDS:,} bytes each.")
        built = self._build(layout, "rng")
        self.codec = Packed(functools.reduce(widen, built.findings, layout))
        entries = self._bind(built, "rng")
        self._backstop.used = True  # The check may lean on the interpreter without a warning.
        sim = Simulator(self.codec.width, len(self.actions), **entries)
        if disagreement := run(self.trial.disagreement, sim, self.codec):
            raise Uncompilable(f"{disagreement}. Compiled integers have 64 bits.")
        self._backstop.used = False
        return entries

    @functools.cached_property
    def _enumerating(self) -> dict[str, Entry]:
        if not self.is_compiled:
            return self._interpret("tape")
        self._refuse_continuous_draws()
        try:
            assert isinstance(self.codec, Packed)
            return self._sampling | self._bind(self._build(self.codec.layout, "tape"), "tape")
        except Uncompilable as failure:
            self._warn(failure)
            return self._interpret("tape")

    def _refuse_continuous_draws(self) -> None:
        """Try the tape in the interpreter first, which names the line without waiting for the compiler."""
        tape = Tape()
        for made in self.trial.calls[:20]:
            tape.rewind()
            try:
                if made.action is None:
                    self.interpreter.start(tape, id)
                else:
                    self.interpreter.step(copier(made.state), made.action, tape, id)
            except NotEnumerableError:
                raise
            except PlayoutError:
                return

    def _check_interpretable(self) -> None:
        """Raise a fault rather than warn about speed first."""
        if self.trial.fault:
            raise self.trial.fault
        sim = self.simulator()
        for made in self.trial.calls[:20]:
            sim.rng.position = made.position
            sim.start() if made.action is None else sim.step(made.action)

    def _warn(self, failure: Uncompilable) -> None:
        warn_interpreted(
            failure.place or place_of(self.model.step), type(self.model).__name__, failure.reason
        )

    def _interpret(self, source: str) -> dict[str, Entry]:
        return {
            name: Entry.python(f) for name, f in python_entries(self.interpreter, self.codec, source).items()
        }

    def _data(self, backstop: Backstop) -> Struct:
        return Struct(model=self._parameters, actions=self.actions.keys, **backstop.fields())

    def _bind(self, built: Built, source: str) -> dict[str, Entry]:
        entries = python_entries(self.interpreter, self.codec, source)
        self._backstop = Backstop(entries, place_of(self.model.step), type(self.model).__name__)
        data = self._data(self._backstop)
        return {name: Entry(address, data) for name, address in built.addresses.items()}

    def _build(self, layout: Layout, source: str) -> Built:
        assert isinstance(self.actions.codec, Packed)
        action_layout, names = (
            self.actions.codec.layout,
            list(python_entries(self.interpreter, Packed(layout), source)),
        )
        data = self._data(Backstop(dict.fromkeys(names, print), place_of(self.model.step), ""))
        sim = Simulator(1, 1, start=NOTHING, step=NOTHING)

        def define() -> tuple[dict[str, Any], Any]:
            rng = typeof(getattr(sim, source))
            findings = (
                _settle(self._parameters, layout, numba_type(action_layout), rng) if source == "rng" else []
            )
            entries = _entries(functools.reduce(widen, findings, layout), action_layout, source)
            return {name: entries[name] for name in (names if source == "rng" else names[:2])}, findings

        return build(
            digest(self._code, type_key(layout), type_key(action_layout), source, names), data, sim, define
        )


def _settle(model: Any, layout: Layout, action: Any, rng: Any) -> list[Any]:
    """The widenings after which the layout holds every state that `start` and `step` can return."""

    def returned(name: str, *kinds: Any) -> Any:
        function, arguments = getattr(type(model), name), (typeof(model), *kinds)
        return (
            function.get_call_template(arguments, {}) and function.overloads[arguments].signature.return_type
        )

    findings = [needs(returned("start", rng))]
    while True:
        layout = widen(layout, findings[-1])
        outcome = returned("step", numba_type(layout), action, rng)
        if not (isinstance(outcome, types.BaseTuple) and len(outcome) == 3):
            raise TypingError("step does not always return (next_state, reward, done)")
        findings.append(needs(outcome[0]))
        if widen(layout, findings[-1]).signature() == layout.signature():
            return findings


def _entries(layout: Layout, action_layout: Layout, source: str) -> dict[str, Any]:
    """The compiled entries. Each tries the user's code, and on any failure hands the call to the interpreter."""
    read, write, read_action = reader(layout), writer(layout), reader(action_layout)
    draws = glue(lambda sim: sim.rng) if source == "rng" else glue(lambda sim: sim.tape)

    def start(data: Any, sim: Any, _: int) -> int:
        position = draws(sim).position
        try:
            if write(sim.state, data.model.start(draws(sim))):
                return 0
        except Exception:
            pass
        draws(sim).position = position
        return call(data.python_start, sim, 0)

    def step(data: Any, sim: Any, action: int) -> int:
        position = draws(sim).position
        try:
            label = read_action(data.actions[np.uint64(action)])
            after, reward, done = data.model.step(read(sim.state), label, draws(sim))
            sim.reward = reward
            if abs(sim.reward) < math.inf and (write(sim.state, after) or (done and after is None)):
                return 1 if done else 0
        except Exception:
            pass
        draws(sim).position = position
        return call(data.python_step, sim, action)

    def allowed(data: Any, sim: Any, action: int) -> int:
        try:
            return (
                1 if data.model.allowed(read(sim.state), read_action(data.actions[np.uint64(action)])) else 0
            )
        except Exception:
            return call(data.python_allowed, sim, action)

    def choices(data: Any, sim: Any, _: int) -> int:
        count, listed, labels = 0, sim.choices, data.actions
        try:
            for action in range(len(labels)):
                listed[np.uint64(count)] = action
                count += 1 if data.model.allowed(read(sim.state), read_action(labels[action])) else 0
        except Exception:
            count = 0
        return count if count else call(data.python_choices, sim, 0)

    def player(data: Any, sim: Any, _: int) -> int:
        try:
            mover = data.model.player(read(sim.state))
            if mover == 0 or mover == 1:
                return 1 if mover == 1 else 0
        except Exception:
            pass
        return call(data.python_player, sim, 0)

    return {entry.__name__: glue(entry) for entry in (start, step, allowed, choices, player)}
