"""A short random walk through a model in the interpreter: it shows the states' layout, and checks compiled code."""

import marshal
import math
import threading
import time
from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from playout.compiler.distinctions import shown_by
from playout.compiler.encoding import has_arrays
from playout.compiler.inference import merged, state_layout
from playout.compiler.scan import Scan, strings_in
from playout.errors import ModelError, NotEnumerableError, PlayoutError
from playout.runtime.codec import Packed
from playout.runtime.exactness import Exactness, Shows
from playout.runtime.faults import HIDDEN_STATE, Place, changing_line, place_of, return_place
from playout.runtime.fingerprint import PLAIN, fingerprint
from playout.runtime.interpreter import Interpreter, brief
from playout.runtime.layout import (
    Layout,
    Misfit,
    field_names,
    is_record,
    own_copy,
    with_dtypes_of,
)
from playout.runtime.random import POLICY, Random
from playout.runtime.simulator import Simulator
from playout.runtime.tape import Tape

STEPS = 200
FEWEST_STEPS = 4
SECONDS = 0.25
_REPLAYED = 20
_REMEMBERED = 64


class Call(NamedTuple):
    """One call of `start` (whose `action` is None) or `step`, and what came of it."""

    position: int
    state: Any
    action: int | None
    after: Any
    reward: float = 0.0
    done: bool = False
    metrics: tuple[float, ...] = ()
    step: int = 0

    @property
    def outcome(self) -> tuple[Any, ...]:
        """What the method returned."""
        return self[3:7] if self.metrics else self[3:6]


class TrialRun:
    """The walk ends at a fault, which is kept: a run may never reach that state. It restarts at the horizon."""

    def __init__(
        self,
        interpreter: Interpreter,
        horizon: int | None,
        shows: Shows,
        labels: Container[str],
        seed: int = 0,
    ) -> None:
        self.shows = shows
        self.labels = labels
        self.calls: list[Call] = []
        self.refused: list[tuple[Any, int, int]] = []  # States and steps, with an action not allowed there.
        self.fault: PlayoutError | None = None
        self.layout: Layout | None = None
        self.misfit: Misfit | None = None
        self.agrees = self.is_discrete = False  # What has been checked already.
        self._misfit_at = 0
        self._shapes = set[Any]()
        self._exactness: Exactness | None = None
        try:
            self._walk(interpreter, horizon, seed)
        except PlayoutError as fault:
            if len(self.calls) < 2:
                raise
            self.fault = fault
        self.metric_names = interpreter.metric_names or ()
        if self.layout:
            self.layout = self._with_lasting_dtypes(self.layout)

    def _walk(self, interpreter: Interpreter, horizon: int | None, seed: int) -> None:
        rng = Random(seed)
        chooser = Random(seed, POLICY)
        count = len(interpreter.actions)
        spent = 0.0
        calls = self.calls
        started = 0
        while len(calls) < FEWEST_STEPS or (len(calls) < STEPS and spent < SECONDS):
            position = rng.position
            began = time.thread_time()
            if not calls or calls[-1].done or len(calls) - started == horizon:
                calls.append(Call(position, None, None, interpreter.start(rng, self._note)))
                started = len(calls)
                continue
            state = copier(calls[-1].after)
            step = len(calls) - started
            for _ in range(1 if interpreter.lists_actions else count):
                if interpreter.allowed(state, action := chooser.below(count), step):
                    break
                self.refused.append((calls[-1].after, step, action))
            else:
                action = chooser.choice(interpreter.choices(state, step))
            outcome = interpreter.step(state, action, rng, self._note, step)
            calls.append(Call(position, calls[-1].after, action, *outcome)._replace(step=step))
            spent += min(time.thread_time() - began, SECONDS / 8)  # A first draw may have had to compile.

    def _with_lasting_dtypes(self, layout: Layout) -> Layout:
        """If an array changes its dtype, the layout takes that of the last step, so that few states are odd."""
        stepped = [call.after for call in self.calls if call.action is not None and call.after is not None]
        if not stepped or not has_arrays(layout):
            return layout
        latest = with_dtypes_of(state_layout(stepped[-1], self.labels), layout)
        return max(layout, latest, key=lambda each: sum(map(Exactness(each, self.shows).holds, stepped)))

    def _note(self, state: Any) -> Any:
        """The state as the next step gets it. A plain tuple may become the NamedTuple that earlier states were."""
        if not self.misfit:
            try:
                if (shape := shape_of(state)) not in self._shapes:
                    self._shapes.add(shape)
                    self._make_room(state)
                assert self.layout and self._exactness
                words = self.layout.pack(state)
                if self._exactness.holds(state):
                    return self.layout.unpack(words)
            except Misfit as misfit:
                self.layout = None
                self.misfit = misfit
                self._misfit_at = len(self.calls)
        return own_copy(state)

    def _make_room(self, state: Any) -> None:
        """Widen the layout to hold this state, or raise `Misfit`."""
        own = state_layout(state, self.labels)
        layout = merged(self.layout, own) if self.layout else own
        if not self.layout or layout.signature() != self.layout.signature():
            Exactness(own, Shows.NOTHING).check(state)  # No layout holds a Counter, say.
            self._exactness = Exactness(layout, self.shows)
        self.layout = layout

    def _repeat(self, interpreter: Interpreter, call: Call, rng: Any) -> tuple[Any, ...]:
        if call.action is None:
            return interpreter.start(rng, own_copy), 0.0, False
        outcome = interpreter.step(copier(call.state), call.action, rng, own_copy, call.step)
        return outcome[: len(call.outcome)]

    def misfit_place(self, interpreter: Interpreter) -> Place:
        """The line that returned the first state without a layout."""
        call = self.calls[self._misfit_at]
        rng = Random(0)
        rng.position = call.position
        method = interpreter.model.start if call.action is None else interpreter.model.step
        return return_place(method, lambda: self._repeat(interpreter, call, rng))

    def disagreement(self, interpreter: Interpreter, sim: Simulator, codec: Packed) -> str | None:
        """How a compiled simulator first departs from the walk, if it does."""
        sim.metrics = np.zeros(len(self.metric_names))
        for state, step, action in self.refused[:STEPS]:
            sim.step_number = step
            sim.state[:] = np.frombuffer(codec.keep(state), np.int64)
            if sim.allowed(action):
                return f"compiled, it allows an action that Python forbids in state {brief(state)}"
        for i, call in enumerate(self.calls):
            sim.rng.position = call.position
            sim.step_number = call.step
            sim.metrics[:] = 0.0
            if call.action is None:
                sim.start()
                reward = 0.0
                done = False
            else:
                sim.state[:] = np.frombuffer(codec.keep(call.state), np.int64)
                if not sim.allowed(call.action):
                    return f"compiled, it forbids an action that Python allows in state {brief(call.state)}"
                if sim.is_game and i < _REPLAYED and sim.player() != interpreter.player(copier(call.state)):
                    return f"compiled, it names another player than Python in state {brief(call.state)}"
                reward, done = sim.step(call.action)
            after = None if call.after is None else codec.decode(sim.state)
            outcome = (after, reward, done, tuple(sim.metrics.tolist()))[: len(call.outcome)]
            if not is_close(outcome, call.outcome):
                return f"compiled, it gives {brief(outcome)} where Python gives {brief(call.outcome)}"
        return None

    def refuse_continuous_draws(self, interpreter: Interpreter) -> None:
        """Try the tape in the interpreter first, which names the line without waiting for the compiler."""
        tape = Tape()
        for call in [] if self.is_discrete else self.calls[:_REPLAYED]:
            tape.rewind()
            try:
                after = self._repeat(interpreter, call, tape)[0]
                with suppress(Misfit):  # This refuses a `rng.random()` that the state keeps.
                    _ = self.layout and self.layout.pack(after)
            except NotEnumerableError:
                raise
            except PlayoutError:
                break
        self.is_discrete = True

    def check_interpreted(self, interpreter: Interpreter, sim: Simulator) -> None:
        """Raise a fault rather than warn about speed first."""
        if self.fault:
            raise self.fault
        self.check_repeatable(interpreter)
        for call in self.calls[: self._misfit_at + 1 if self.misfit else 0]:
            sim.rng.position = call.position
            sim.start() if call.action is None else sim.step(call.action)

    def check_repeatable(self, interpreter: Interpreter) -> None:
        """Refuse a model that answers the same call in two ways."""
        rng = Random(0)
        deadline = time.thread_time() + SECONDS / 4
        for call in self.calls:
            rng.position = call.position
            again = self._repeat(interpreter, call, rng)
            if not is_close(again, call.outcome) and fingerprint(again) != fingerprint(call.outcome):
                message = (
                    f"the same call with the same draws gave {brief(call.outcome)} and then {brief(again)}.\n"
                    "Take all randomness from the rng argument, and keep all that changes in the state."
                )
                if call.after is not None and (cls := type(call.after)).__eq__ is object.__eq__:
                    message = (
                        f"the state is a {cls.__name__}, which cannot be compared or safely changed.\n"
                        "Make the class a dataclass or a NamedTuple."
                    )
                method = interpreter.model.start if call.action is None else interpreter.model.step
                raise ModelError(place_of(method).say(message))
            if time.thread_time() > deadline:
                break


_trials: dict[Any, TrialRun] = {}
_lock = threading.Lock()


def _spelled(labels: tuple[Any, ...]) -> bytes | str:
    """What tells actions apart, even 1 from 1.0. `marshal` is far quicker, but knows only Python's own types."""
    try:
        return marshal.dumps(labels, 2)
    except ValueError:
        return repr(labels)


def trial_of(interpreter: Interpreter, scan: Scan, horizon: int | None) -> TrialRun:
    """The model's trial, which is kept for as long as nothing that the model reaches has changed."""
    classes = [value for _, value in scan.seen.values() if isinstance(value, type)]
    key = (
        scan.fingerprint,
        horizon,
        shape_of(interpreter.actions.labels[0]),
        _spelled(interpreter.actions.labels),
        *classes,
    )
    with _lock:
        if key in _trials:
            return _trials[key]
    shows = shown_by(scan.codes, classes)
    labels = {*scan.strings, *strings_in(interpreter.actions.labels)}
    trial = TrialRun(interpreter, horizon, shows, labels)
    if scan.again().fingerprint != scan.fingerprint:
        place = changing_line(
            lambda: scan.again().fingerprint, lambda: TrialRun(interpreter, horizon, shows, labels, seed=1)
        )
        raise ModelError((place or place_of(interpreter.model.step)).say(HIDDEN_STATE))
    with _lock:
        _trials[key] = trial
        if len(_trials) > _REMEMBERED:
            del _trials[next(iter(_trials))]
    return trial


def copier(state: Any) -> Callable[[], Any]:
    return lambda: own_copy(state)


def shape_of(state: Any) -> Any:
    """Equal for states that have the same layout, and quicker to find."""
    if isinstance(state, tuple):
        return type(state), *map(shape_of, state)
    if isinstance(state, np.ndarray):
        return state.shape, state.dtype
    if type(state) is int:
        return int, -(2**63) <= state < 2**63
    if type(state) is str:
        return state
    return type(state) if isinstance(state, PLAIN) else object()


def is_close(a: Any, b: Any) -> bool:
    """Whether two states or outcomes are the same up to rounding."""
    if is_record(type(a)) and type(a) is type(b):
        return all(is_close(getattr(a, name), getattr(b, name)) for name in field_names(type(a)))
    if any(isinstance(a, cls) and isinstance(b, cls) for cls in (tuple, list)):
        return len(a) == len(b) and all(map(is_close, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(is_close(a[name], b[name]) for name in a)
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b) or (
            np.shape(a) == np.shape(b)
            and np.asarray(a).dtype.kind == "f"
            and np.allclose(a, b, rtol=1e-5, atol=1e-8)
        )
    if isinstance(a, float) and isinstance(b, int | float):
        return math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-8) or (math.isnan(a) and math.isnan(b))
    return a == b
