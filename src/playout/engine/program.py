"""A user's model made ready to run: compiled if it can be, else interpreted."""

import functools
import math
from typing import Any

from playout.engine.actions import Actions
from playout.engine.build import Backstop, Uncompilable, build
from playout.engine.codec import Boxed, Codec, Packed
from playout.engine.entry import NOTHING, Entry
from playout.engine.faults import place_of, warn_interpreted
from playout.engine.interpreted import Interpreter, python_entries
from playout.engine.language.arithmetic import as_number
from playout.engine.language.kinds import Refusal, is_tuple
from playout.engine.language.sequences import forget, insist, item
from playout.engine.language.stage import Value
from playout.engine.layout import Layout, Text
from playout.engine.pipeline import Unit, glue
from playout.engine.running import run
from playout.engine.simulator import Simulator
from playout.engine.tape import Tape
from playout.engine.translate import Translation
from playout.engine.trial import trial_of
from playout.engine.words import classes_in, kind_of, needs, reader, type_key, widen, writer

MAX_STATE_WORDS = 8192  # Compiled code copies a state to its stack.


class Program:
    """The entries and the codec of one model, as its parameters are now."""

    codec: Codec

    def __init__(self, model: Any, actions: Actions) -> None:
        self.model, self.actions, self.interpreter = model, actions, Interpreter(model, actions)
        self.name, self.place = type(model).__name__, place_of(model.step)
        labels = actions.codec.layout if isinstance(actions.codec, Packed) else None
        self._translation = Translation(
            model, ("start", "step", "allowed", "player"), classes_in(labels) if labels else ()
        )
        self._translation.refuse_assignments()
        self.fingerprint = self._translation.fingerprint
        self.trial = trial_of(self.interpreter, self._translation)
        self.is_compiled = True
        try:
            self._sampling = self._compile_sampling()
        except Uncompilable as failure:
            self.is_compiled, self.codec = False, Boxed(self.trial.layout)
            self._sampling = self._interpret("rng")
            self.trial.check_interpreted(self.interpreter, self.simulator())
            self._warn(failure)

    def simulator(self) -> Simulator:
        return Simulator(self.codec.width, len(self.actions), **self._sampling)

    def enumerator(self) -> Simulator:
        """A simulator that draws from its tape."""
        return Simulator(self.codec.width, len(self.actions), **self._enumerating, tape=Tape())

    def _compile_sampling(self) -> dict[str, Entry]:
        layout = self.trial.layout
        if layout is None:
            raise Uncompilable(
                f"its states have no fixed layout: {self.trial.misfit}.",
                self.trial.misfit_place(self.interpreter),
            )
        if not isinstance(self.actions.codec, Packed):
            raise Uncompilable("its actions are not all of one kind, such as all numbers or all strings.")
        if layout.width > MAX_STATE_WORDS:
            raise Uncompilable(f"its states take more than {8 * MAX_STATE_WORDS:,} bytes each.")
        for leaf, _ in layout.leaves():
            if isinstance(leaf, Text):
                labels = [
                    text
                    for part, _ in self.actions.codec.layout.leaves()
                    for text in getattr(part, "known", {}).values()
                ]
                texts = [*self._translation.strings, *labels]
                leaf.join(Text([*texts, *"".join(texts)]))
        entries = self._compile(layout, "rng")
        if not self.trial.agrees:
            data = entries["step"].data
            data.failures = failures = []
            sim = Simulator(self.codec.width, len(self.actions), **entries)
            if disagreement := run(self.trial.disagreement, self.interpreter, sim, self.codec):
                raise Uncompilable(f"{disagreement}.")
            if 2 * len(failures) >= len(self.trial.calls):
                raise failures[-1]
            if failures:
                self.trial.check_repeatable(self.interpreter)
            self.trial.agrees, data.failures = True, None
        return entries

    @functools.cached_property
    def _enumerating(self) -> dict[str, Entry]:
        if not isinstance(self.codec, Packed):
            return self._interpret("tape")
        self.trial.refuse_continuous_draws(self.interpreter)
        try:
            return self._sampling | self._compile(self.codec.layout, "tape")
        except Uncompilable as failure:
            self._warn(failure)
            return self._interpret("tape")

    def _warn(self, failure: Uncompilable) -> None:
        warn_interpreted(failure.place or self.place, self.name, failure.reason)

    def _interpret(self, source: str) -> dict[str, Entry]:
        return {
            name: Entry.python(f)
            for name, f in python_entries(self.interpreter, lambda: self.codec, source).items()
        }

    def _compile(self, layout: Layout, source: str) -> dict[str, Entry]:
        """The entries that draw from `source`. For "rng" that is all of them, and it settles the codec."""
        assert isinstance(self.actions.codec, Packed)
        labels = self.actions.codec.layout
        python = python_entries(self.interpreter, lambda: self.codec, source)
        names = list(python) if source == "rng" else ["start", "step"]
        data = Backstop(self._translation, python, self.place, self.name, actions=self.actions.keys)
        sim = Simulator(1, 1, start=NOTHING, step=NOTHING)

        def define(unit: Unit) -> tuple[dict[str, Any], Any]:
            findings = _settle(unit, layout, labels) if source == "rng" else []
            entries = _entries(unit, functools.reduce(widen, findings, layout), labels, source, names)
            return entries, findings

        built = build((type_key(layout), type_key(labels), names), data, sim, source, define)
        if source == "rng":
            self.codec = Packed(functools.reduce(widen, built.findings, layout))
        return {name: Entry(address, data) for name, address in built.addresses.items()}


def _returned(unit: Unit, method: str, *kinds: Any) -> Any:
    """The kind that one of the model's methods returns."""
    values = [Value(kind, None) for kind in kinds]
    return unit.settle(lambda: unit.call(unit.call(getattr, unit.user("subject"), method), *values)).kind


def _settle(unit: Unit, layout: Layout, labels: Layout) -> list[Any]:
    """The widenings after which the layout holds every state that compiled `start` and `step` can return."""
    rng = unit.kinds[1].layout["rng"][0]
    findings = [needs(_returned(unit, "start", rng))]
    while True:
        layout = widen(layout, findings[-1])
        outcome = _returned(unit, "step", kind_of(layout), kind_of(labels), rng)
        outcome = getattr(outcome, "type", outcome)
        if not (is_tuple(outcome) and len(outcome) == 3):
            raise Refusal("step does not return the tuple (next_state, reward, done)")
        findings.append(needs(outcome[0]))
        if widen(layout, findings[-1]).signature() == layout.signature():
            return findings


def _only_reads(unit: Unit, method: str, layout: Layout, *others: Any) -> bool:
    """Whether a method can do without its own copy of the state's arrays."""
    if kind_of(layout, readonly=True) == kind_of(layout):
        return True
    return unit.compiles_whole(lambda: _returned(unit, method, kind_of(layout, readonly=True), *others))


def _entries(unit: Unit, layout: Layout, labels: Layout, source: str, names: list[str]) -> dict[str, Any]:
    """The glue around the model's methods. Whatever is wrong with an answer, the interpreter says it."""
    read, write, read_action = reader(layout), writer(layout), reader(labels)
    read_for_mask = reader(
        layout, "allowed" in names and _only_reads(unit, "allowed", layout, kind_of(labels))
    )
    read_for_player = reader(layout, "player" in names and _only_reads(unit, "player", layout))

    def start(data: Any, sim: Any, _: int) -> int:
        write(sim.state, data.user.subject.start(getattr(sim, source)))
        return 0

    def step(data: Any, sim: Any, action: int) -> int:
        label = read_action(item(data.actions, action))
        after, reward, done = data.user.subject.step(read(sim.state), label, getattr(sim, source))
        sim.reward, done = as_number(reward), as_number(done) != 0
        insist(abs(sim.reward) < math.inf, "the reward is not finite")
        if not (done and after is None):
            write(sim.state, after)
        return int(done)

    def allowed(data: Any, sim: Any, action: int) -> int:
        label = read_action(item(data.actions, action))
        return int(as_number(data.user.subject.allowed(read_for_mask(sim.state), label)) != 0)

    def choices(data: Any, sim: Any, _: int) -> int:
        count, listed = 0, sim.choices
        for action in range(len(data.actions)):
            listed[count] = action
            count += allowed(data, sim, action)
            forget()
        return count or -1

    def player(data: Any, sim: Any, _: int) -> int:
        mover = data.user.subject.player(read_for_player(sim.state))
        return int(mover) if mover == 0 or mover == 1 else -1

    entries = {entry.__name__: glue(entry) for entry in (start, step, allowed, choices, player)}
    return {name: entries[name] for name in names}
