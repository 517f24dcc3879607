"""A user's model made ready to run: compiled if it can be, else interpreted."""

import copy
import functools
import math
from contextlib import suppress
from typing import Any

import numpy as np
from numba import TypingError, typeof, types

from playout.compiler.allocation.placement import keeps_nothing
from playout.compiler.build import UNDONE, InterpreterFallback, Uncompilable, build
from playout.compiler.copies import Copies
from playout.compiler.encoding import (
    has_arrays,
    needs,
    numba_type,
    state_reader,
    type_key,
    widen,
    writer,
)
from playout.compiler.junctions.interpreted import with_junctions
from playout.compiler.junctions.marking import Marker, survey
from playout.compiler.labels import encode_actions
from playout.compiler.language.containers import unwrap
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.maths import SUBSTITUTES
from playout.compiler.language.operations import compiled_lambda, helper, present
from playout.compiler.language.strings import spell
from playout.compiler.language.texts import NUMERALS
from playout.compiler.legal_actions import label_lookup, legal_action_entries
from playout.compiler.metrics import metric_functions
from playout.compiler.purity import MutationWatch, refuse_assignments, refuse_changes, refuse_samplers
from playout.compiler.scan import Scan
from playout.compiler.trial_run import trial_of
from playout.errors import ModelError
from playout.parallel import run
from playout.runtime.actions import Actions
from playout.runtime.cache import digest
from playout.runtime.codec import Boxed, Codec, Overflowing, Packed
from playout.runtime.exactness import Exactness, Shows, has_a_part_twice
from playout.runtime.faults import HIDDEN_STATE, place_of
from playout.runtime.hints import only_reads
from playout.runtime.interpreter import Interpreter, brief, python_entries
from playout.runtime.layout import Layout, Number, Text, classes_in, is_record
from playout.runtime.members import POINTERS, dynamics_of
from playout.runtime.numba_internals import cpu_target
from playout.runtime.pointer import NOTHING, FunctionPointer
from playout.runtime.simulator import LegalActions, Simulator
from playout.runtime.tape import Tape

MAX_STATE_WORDS = 8192  # Compiled code copies a state to its stack.


class Program:
    """The entry points and the codec of one model, as its parameters are now.

    It scans the model's code, makes a trial run in the interpreter to find the layout of its states, compiles the
    methods for that layout, and replays the trial run on them. If any of that fails, the model is interpreted.
    """

    codec: Codec

    def __init__(self, model: Any, actions: Actions, horizon: int | None) -> None:
        self.model = model
        self.actions = actions
        self.interpreter = Interpreter(model, actions)
        self.name = type(model).__name__
        self.place = place_of(model.step)
        self._labels = encode_actions(actions)
        classes = classes_in(self._labels.layout) if self._labels else ()
        self._scan = Scan(model, dynamics_of(model), classes)
        refuse_assignments(model, self._scan.codes)
        reached = [value for _, value in self._scan.seen.values()]
        refuse_samplers(reached, self._scan.names.get("sample"))
        self.fingerprint = self._scan.fingerprint
        self.trial = trial_of(self.interpreter, self._scan, horizon)
        self.interpreter.metric_names = self.trial.metric_names
        self.is_compiled = True
        self._junction_kinds: frozenset[int] = frozenset()
        try:
            self._sampling: dict[str, Any] = self._compile_sampling()
        except Uncompilable as failure:
            refuse_changes(model, self._scan.codes)
            self.is_compiled = False
            self.codec = Boxed(self.trial.layout, shows=self.trial.shows)
            self._sampling = self._interpret("rng")
            self.trial.check_interpreted(self.interpreter, self.simulator())
            failure.warn(self.name, self.place)

    def interpret_with(self, codec: Codec) -> None:
        """Sample in the interpreter from now on, with states stored by `codec`."""
        self.is_compiled = False
        self.codec = codec
        self._sampling = self._interpret("rng")

    def simulator(self) -> Simulator:
        return self._simulator(self._sampling)

    def enumerator(self, nodes: FunctionPointer | None = None) -> Simulator:
        """A simulator that draws from its tape, on which `nodes` offers the outcomes of continuous draws."""
        if nodes is None and isinstance(self.codec, Packed):
            self.trial.refuse_continuous_draws(self.interpreter)
        sim = self._simulator(self._enumerating, Tape())
        sim.tape.junction_kinds = self._junction_kinds
        sim.tape.node_pointer = nodes or NOTHING
        return sim

    def _simulator(self, entries: dict[str, Any], tape: Tape | None = None) -> Simulator:
        sim = Simulator(self.codec.width, len(self.actions), **entries, tape=tape)
        if self.interpreter.lists_actions and self.is_compiled:
            sim.legal = LegalActions(self.codec.width, len(self.actions), self.actions.codec.width)
        return sim

    def _compile_sampling(self) -> dict[str, FunctionPointer]:
        layout = self.trial.layout
        if layout is None:
            raise Uncompilable(
                f"its states have no fixed layout: {self.trial.misfit}.",
                self.trial.misfit_place(self.interpreter),
            )
        if not self._labels:
            raise Uncompilable(
                "its actions are of too many kinds, or are not numbers, strings, tuples or dataclasses."
            )
        if layout.width > MAX_STATE_WORDS:
            raise Uncompilable(f"its states take more than {8 * MAX_STATE_WORDS:,} bytes each.")
        if Shows.NUMBER in self.trial.shows and any(_is_float(leaf) for leaf, _ in layout.leaves()):
            raise Uncompilable("it tells ints from floats, which compiled code holds alike.")
        if Exactness(layout, self.trial.shows).can_share and self._reaches_shared_parts(layout):
            raise Uncompilable("a parameter or a global has one list or array twice, as in [[0] * 3] * 3.")
        if any(
            cls is int or (is_record(cls) and cls not in self._scan.records) for cls in classes_in(layout)
        ):
            self._scan = Scan(self.model, self._scan.methods, [*self._scan.others, *classes_in(layout)])
        entries = self._compile(layout, "rng")
        assert isinstance(self.codec, Packed)
        self._share_strings(self.codec.layout, self._labels.layout)
        if not self.trial.agrees:
            data = entries["step"].data
            data.failures = 0
            sim = self._simulator(entries)
            if disagreement := run(self.trial.disagreement, self.interpreter, sim, self.codec):
                raise Uncompilable(f"{disagreement}.")
            if data.failures:
                self.trial.check_repeatable(self.interpreter)
            self.trial.agrees = True
            data.failures = None
        return entries

    def _reaches_shared_parts(self, layout: Layout) -> bool:
        """Whether a value that might become part of a state has a part twice. Compiled code gets two copies."""
        scan = self._scan
        lengths = _group_lengths(layout)
        values = [value for _, value in scan.seen.values()]
        values += [value for members in scan.members.values() for value in members.values()]
        containers = (value for value in values if isinstance(value, tuple | list | dict))
        return any(len(value) in lengths and has_a_part_twice(value) for value in containers)

    def _share_strings(self, states: Layout, labels: Layout) -> None:
        """Compiled code may take apart, or put in a state, any string that the model has or a letter of one."""
        leaves = {
            leaf for layout in (states, labels) for leaf, _ in layout.leaves() if isinstance(leaf, Text)
        }
        texts = [*self._scan.strings, *(text for leaf in leaves for text in leaf.known.values())]
        texts += NUMERALS if Shows.NUMBER in self.trial.shows else ""
        spell(texts)
        for leaf in {leaf for leaf, _ in states.leaves()}:
            if isinstance(leaf, Text):
                leaf.join(Text([*texts, *"".join(texts)]))

    @functools.cached_property
    def _enumerating(self) -> dict[str, FunctionPointer]:
        if not isinstance(self.codec, Packed):
            return self._interpret("tape")
        with suppress(Uncompilable):  # A junction may keep a variable that compiled code cannot.
            return self._sampling | self._compile(self.codec.layout, "tape", marks_junctions=True)
        try:
            return self._sampling | self._compile(self.codec.layout, "tape")
        except Uncompilable as failure:
            failure.warn(self.name, self.place)
            return self._interpret("tape")

    def _interpret(self, source: str) -> dict[str, Any]:
        reached = {id(value): value for _, value in self._scan.seen.values()}
        watch = MutationWatch(reached.values(), [reached[key] for key in self._scan.members])

        def watched(entry: Any, method: Any, sim: Simulator, number: int) -> Any:
            answer = entry(sim, number)
            if changed := watch.changed():
                raise ModelError(
                    place_of(method).say(f"{HIDDEN_STATE}\nWhat changed is now {brief(changed[0])}.")
                )
            return answer

        interpreter = self.interpreter
        if source == "tape":
            marker = Marker(self._scan)
            interpreter = copy.copy(interpreter)
            interpreter.model = with_junctions(self._scan, marker)
            self._junction_kinds = frozenset(marker.kinds)
        return {
            name: FunctionPointer.python(
                functools.partial(watched, entry, getattr(self.model, self.interpreter.methods[name].name))
            )
            for name, entry in python_entries(interpreter, lambda: self.codec, source).items()
        }

    def _compile(self, layout: Layout, source: str, marks_junctions: bool = False) -> dict[str, Any]:
        """The entries that draw from `source`. For "rng" that is all of them, and it settles the codec."""
        labels = self._labels
        assert labels
        python = python_entries(self.interpreter, lambda: self.codec, source)
        names = [name for name in python if source == "rng" or POINTERS[name].draws]
        interpreter = self.interpreter
        lookup, labels_key = label_lookup(self.actions) if interpreter.lists_actions else ({}, None)
        data = InterpreterFallback(self._scan, python, self.place, self.name, actions=labels.keys, **lookup)
        data.oddity = self._oddity
        shows = self.trial.shows
        sim = Simulator(1, 1, start=NOTHING, step=NOTHING)

        def define(copies: Copies) -> tuple[dict[str, Any], Any]:
            kinds = typeof(data.subject), labels.kind, typeof(sim.rng)
            findings = _widenings(copies, interpreter, layout, *kinds) if source == "rng" else []
            settled = functools.reduce(widen, findings, layout)
            marked = survey(self._scan) if marks_junctions else Marker(self._scan)
            junctions = frozenset(marked.kinds)
            if marked.n_edits:
                copies = Copies(self._scan, digest(copies.key, "marked"), Marker(self._scan))
            entries = _entries(copies, interpreter, settled, shows, labels.reader(), source)
            return {name: entries[name] for name in names}, findings if source == "rng" else junctions

        members = names, sorted(interpreter.taking_step), interpreter.metric_names, labels_key
        built = build(
            (
                type_key(layout),
                type_key(labels.layout),
                labels.form,
                str(labels.kind),
                members,
                shows.value,
                marks_junctions,
            ),
            data,
            sim,
            source,
            define,
        )
        if source == "rng":
            self.codec = Overflowing(functools.reduce(widen, built.findings, layout), shows)
        else:
            self._junction_kinds = built.findings
        return {name: FunctionPointer(address, data) for name, address in built.addresses.items()}

    def _oddity(self, sim: Simulator) -> str | None:
        """Why the state that the simulator is in does not fit the layout, if it does not."""
        assert isinstance(self.codec, Overflowing)
        return self.codec.oddity(sim.state)


def _group_lengths(layout: Layout) -> set[int]:
    fields = getattr(layout, "fields", ())
    return {len(fields)}.union(*map(_group_lengths, fields))


def _is_float(leaf: Layout) -> bool:
    return isinstance(leaf, Number) and leaf.kind is float


def _caller(copies: Copies, interpreter: Interpreter, name: str, arguments: str) -> Any:
    """`call(model, *arguments, step)`, which passes the step on if the method takes it."""
    if name in interpreter.taking_step:
        return copies.caller(name, ("step",))
    return compiled_lambda(f"model, {arguments}, step", f"f(model, {arguments})", f=copies.caller(name))


def _widenings(
    copies: Copies, interpreter: Interpreter, layout: Layout, model: Any, action: Any, rng: Any
) -> list[Any]:
    """The widenings after which the layout holds every state that `start` and `step` can return."""

    def returned(name: str, *kinds: Any) -> Any:
        takes_step = name in interpreter.taking_step
        method = typeof(copies.caller(name, ("step",)) if takes_step else copies.caller(name))
        kinds += (types.int64,) * takes_step
        return cpu_target.typing_context.resolve_function_type(method, (model, *kinds), {}).return_type

    findings = [needs(present(returned("start", rng)), of_arrays=False)]
    while True:
        layout = widen(layout, findings[-1])
        outcome = present(returned("step", numba_type(layout), action, rng))
        if not (isinstance(outcome, types.BaseTuple) and len(outcome) in (3, 4)):
            raise TypingError("step does not always return (next_state, reward, done)")
        findings.append(None if outcome[0] == types.none else needs(present(outcome[0])))
        if widen(layout, findings[-1]).signature() == layout.signature():
            return findings


def _entries(
    copies: Copies, interpreter: Interpreter, layout: Layout, shows: Shows, label: Any, source: str
) -> dict[str, Any]:
    """The compiled entries, in which `label(keys, action)` is what the model gets. The interpreter words any fault."""
    read = state_reader(layout)
    write = writer(layout, shows)
    draws = _DRAWS[source]
    number = SUBSTITUTES[float]
    model_start = copies.caller("start")
    model_step = _caller(copies, interpreter, "step", "state, action, rng")
    model_allowed = _caller(copies, interpreter, "allowed", "state, action")
    model_player = copies.caller("player")
    model_terminal_value = copies.caller("terminal_value")
    are_metrics_sound, add_metrics = metric_functions(copies, interpreter.metric_names or ())

    borrow = state_reader(layout, lends=True)
    holds_arrays = has_arrays(layout)
    promise_unchanged = only_reads("words", layout.width) if holds_arrays else _nothing

    @inline_jit
    def is_allowed(model: Any, words: np.ndarray, action: Any, step: int) -> bool:
        promise_unchanged()
        keeps_nothing()
        return number(model_allowed(model, read(words), action, step)) != 0

    def start(data: Any, sim: Any, _: int) -> int:
        return 0 if write(sim.state, model_start(data.subject, draws(sim))) else -1

    def step(data: Any, sim: Any, action: int) -> int:
        outcome = unwrap(
            model_step(
                data.subject, borrow(sim.state), label(data.actions, action), draws(sim), sim.step_number
            )
        )
        after = outcome[0]
        sim.reward = number(outcome[1])
        ended = number(outcome[2]) != 0
        if not (abs(sim.reward) < math.inf and are_metrics_sound(outcome, sim)):
            return -1
        if write(sim.state, after):
            add_metrics(outcome, sim)
            return 1 if ended else 0
        if ended and after is None:
            add_metrics(outcome, sim)
            return UNDONE
        return -1

    step.borrows = layout.width if holds_arrays else 0  # type: ignore[attr-defined]

    def allowed(data: Any, sim: Any, action: int) -> int:
        return 1 if is_allowed(data.subject, sim.state, label(data.actions, action), sim.step_number) else 0

    def choices(data: Any, sim: Any, _: int) -> int:
        count = 0
        listed = sim.choices
        keys = data.actions
        model = data.subject
        step = sim.step_number
        for action in range(len(keys)):
            listed[np.uint64(count)] = action
            count += is_allowed(model, sim.state, label(keys, action), step)
        return count if count else -1

    def player(data: Any, sim: Any, _: int) -> int:
        mover = number(model_player(data.subject, read(sim.state)))
        return 0 if mover == 0 else 1 if mover == 1 else -1

    def terminal_value(data: Any, sim: Any, _: int) -> int:
        sim.reward = number(model_terminal_value(data.subject, read(sim.state)))
        return 0 if abs(sim.reward) < math.inf else -1

    entries = {entry.__name__: entry for entry in (start, step, allowed, choices, player, terminal_value)}
    if interpreter.lists_actions:
        whole = _caller(copies, interpreter, "legal_actions", "state")
        entries |= legal_action_entries(copies, interpreter, whole, read)
    return entries


@helper
def _nothing() -> None:
    pass


@helper
def _rng(sim: Simulator) -> Any:
    return sim.rng


@helper
def _tape(sim: Simulator) -> Any:
    return sim.tape


_DRAWS = {"rng": _rng, "tape": _tape}
