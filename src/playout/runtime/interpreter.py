"""Running a model in the interpreter, behind a simulator's function pointers.

Compiled code falls back on this for any call that goes wrong, so it is the one place that words a model's errors.
It also notices draws from Python's and NumPy's global generators, which libraries use unless given another.
"""

import ctypes
import functools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from playout.errors import ModelError, UnknownStateError
from playout.runtime.actions import Actions
from playout.runtime.codec import Codec
from playout.runtime.faults import FOREIGN_RANDOMNESS, changing_line, explain, place_of, return_place
from playout.runtime.layout import Misfit
from playout.runtime.members import pointers_of
from playout.runtime.simulator import Simulator

_NO_METRICS: Mapping[str, float] = {}


def brief(value: Any) -> str:
    """`repr(value)` on one line of bounded length."""
    text = " ".join(repr(value).split())
    return text if len(text) <= 300 else f"{text[:300]}..."


def guarded(
    function: Any, call: Callable[[], Any], check: Callable[[Any], Any], rng: Any, where: Callable[[], str]
) -> Any:
    """`check(call())`, where `call` runs the user's `function` and `check` may raise `Misfit`."""
    position = rng and rng.position
    try:
        answer = call()
    except Exception as error:
        raise explain(error, function, where()) from error
    try:
        return check(answer)
    except Misfit as misfit:
        if rng:
            rng.position = position
        raise ModelError(return_place(function, call).say(f"{misfit}.\n{where()}")) from None


def _in_model(
    method: Any, call: Callable[[], Any], check: Callable[[Any], Any], rng: Any, where: Callable[[], str]
) -> Any:
    """`guarded`, for a model's method, which may draw only from `rng`."""
    position = rng and rng.position
    before = generator_states()
    answer = guarded(method, call, check, rng, where)
    if generator_states() != before:

        def again() -> None:
            if rng:
                rng.position = position
            call()

        refuse_if_drawing(method, again)
    return answer


class Interpreter:
    """Calls the model on its own states, and checks what comes back.

    States are passed as functions that make them, because a call may change its copy and a fault reruns it.
    """

    def __init__(self, model: Any, actions: Actions) -> None:
        self.model = model
        self.actions = actions
        self.methods = pointers_of(model)
        self.has_mask = "allowed" in self.methods
        self.lists_actions = self.has_mask and self.methods["allowed"].name == "legal_actions"
        self.is_game = "player" in self.methods
        self.taking_step = {method.name for method in self.methods.values() if method.takes_step(model)}
        self.metric_names: tuple[str, ...] | None = None  # The first step settles them.

    def start(self, rng: Any, store: Callable[[Any], Any]) -> Any:
        start = self.model.start
        return _in_model(
            start, lambda: start(rng), lambda state: _stored(state, store), rng, lambda: "In start()."
        )

    def step(
        self, state: Callable[[], Any], action: int, rng: Any, store: Callable[[Any], Any], step: int = 0
    ) -> Any:
        """`store(next_state)`, the reward, done and the metrics. An episode may end on None, which is not stored."""

        def check(outcome: Any) -> tuple[Any, float, bool, tuple[float, ...]]:
            if not isinstance(outcome, tuple | list) or len(outcome) not in (3, 4):
                raise Misfit(f"step must return (next_state, reward, done), not {brief(outcome)}")
            after, reward, done = outcome[:3]
            reward = _finite("the reward", reward)
            done = _truth("done", done)
            metrics = self._metrics(*outcome[3:])
            return None if done and after is None else _stored(after, store), reward, done, metrics

        return self._call("step", check, state, step, self.actions[action], rng)

    def _metrics(self, given: Any = _NO_METRICS) -> tuple[float, ...]:
        """The numbers in the fourth value of a step, in the order of `metric_names`."""
        if given is _NO_METRICS and self.metric_names == ():
            return ()
        if not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
            raise Misfit(
                "step must return (next_state, reward, done), and may add a dict of metrics such as "
                f'{{"sold": 3}}, not {brief(given)}'
            )
        if self.metric_names is None:
            self.metric_names = tuple(given)
        if given.keys() != set(self.metric_names):
            raise Misfit(
                f"step returned the metrics {list(given)} here and {list(self.metric_names)} before. "
                "Return the same names each time, with 0 for those that do not apply"
            )
        return tuple(_finite(f"the metric {name!r}", given[name]) for name in self.metric_names)

    def allowed(self, state: Callable[[], Any], action: int, step: int = 0) -> bool:
        if not self.has_mask:
            return True
        if self.lists_actions:
            return action in self.choices(state, step)
        return self._call("allowed", lambda x: _truth("allowed", x), state, step, self.actions[action])

    def choices(self, state: Callable[[], Any], step: int = 0) -> list[int]:
        if self.lists_actions:
            choices = self._call("legal_actions", self._indices, state, step)
        else:
            choices = [action for action in range(len(self.actions)) if self.allowed(state, action, step)]
        if not choices:
            name = self.methods["choices"].name
            when = f" at step {step}" if name in self.taking_step else ""
            raise ModelError(
                place_of(getattr(self.model, name)).say(
                    f"no action is allowed in state {brief(state())}{when}.\n"
                    "Allow at least one, or have step return done=True when it reaches such a state."
                )
            )
        return choices

    def _indices(self, labels: Any) -> list[int]:
        """The actions that `legal_actions` returned, each once and in rising order."""
        if not isinstance(labels, Iterable):
            raise Misfit(f"legal_actions must return a list of actions, not {brief(labels)}")
        found = set()
        for label in labels:
            try:
                action = self.actions.index(label)
            except UnknownStateError:
                raise Misfit(
                    f"legal_actions gave {brief(label)}, which is not one of {self.actions}"
                ) from None
            if isinstance(label, bool | np.bool_) and not isinstance(self.actions[action], bool):
                raise Misfit("legal_actions must return the actions themselves, not True or False for each")
            found.add(action)
        return sorted(found)

    def player(self, state: Callable[[], Any]) -> int:
        def check(player: Any) -> int:
            if player not in (0, 1):
                raise Misfit(f"player must return 0 or 1, not {brief(player)}")
            return int(player)

        return self._call("player", check, state, 0)

    def terminal_value(self, state: Callable[[], Any]) -> float:
        return self._call("terminal_value", lambda value: _finite("the terminal value", value), state, 0)

    def _call(
        self, name: str, check: Callable[[Any], Any], state: Callable[[], Any], step: int, *rest: Any
    ) -> Any:
        """`check` of what a method gives for a state. The `rest` of its arguments are an action's label and `rng`."""
        method = getattr(self.model, name)
        named = {"step": step} if name in self.taking_step else {}

        def call() -> Any:
            answer = method(state(), *rest, **named)
            return list(answer) if isinstance(answer, Iterator) and name == "legal_actions" else answer

        def where() -> str:
            when = f" at step {step}" if named else ""
            return ", with action ".join([f"In state {brief(state())}{when}", *map(brief, rest[:1])]) + "."

        return _in_model(method, call, check, rest[1] if len(rest) > 1 else None, where)


def _finite(what: str, value: Any) -> float:
    with suppress(TypeError, OverflowError):
        if math.isfinite(value):
            return float(value)
    raise Misfit(f"{what} is {brief(value)}, and must be a finite number")


def _truth(name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if value is None or isinstance(value, tuple | list | dict | str) or np.ndim(value) > 0:
        raise Misfit(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def _stored(state: Any, store: Callable[[Any], Any]) -> Any:
    try:
        if state is None:
            raise Misfit("it is None; is a return missing?")
        return store(state)
    except Misfit as misfit:
        raise Misfit(f"the state {brief(state)} cannot be kept, because {misfit}") from None


def python_entries(
    interpreter: Interpreter, codec: Callable[[], Codec], source: str
) -> dict[str, Callable[[Simulator, int], Any]]:
    """The functions behind a simulator's pointers, by name. They draw from its attribute `source`: "rng" or "tape"."""

    def state_of(sim: Simulator) -> Callable[[], Any]:
        words = sim.state.tobytes()
        return lambda: codec().unpack(words)

    def start(sim: Simulator, _: int) -> None:
        sim.state.data.cast("B")[:] = interpreter.start(getattr(sim, source), codec().keep)

    def step(sim: Simulator, action: int) -> bool:
        rng = getattr(sim, source)
        outcome = interpreter.step(state_of(sim), action, rng, codec().keep, sim.step_number)
        words, sim.reward, done, metrics = outcome
        if len(sim.metrics):
            sim.metrics[:] += metrics
        if words is not None:
            sim.state.data.cast("B")[:] = words
        return done

    @functools.lru_cache(1)
    def legal_actions(words: bytes, step: int) -> list[int]:
        return interpreter.choices(lambda: codec().unpack(words), step)

    def allowed(sim: Simulator, action: int) -> bool:
        if interpreter.lists_actions:
            return action in legal_actions(sim.state.tobytes(), sim.step_number)
        return interpreter.allowed(state_of(sim), action, sim.step_number)

    def choices(sim: Simulator, _: int) -> int:
        legal_actions.cache_clear()  # A search may have renumbered the states.
        found = legal_actions(sim.state.tobytes(), sim.step_number)
        sim.choices[: len(found)] = found
        return len(found)

    def player(sim: Simulator, _: int) -> int:
        return interpreter.player(state_of(sim))

    def terminal_value(sim: Simulator, _: int) -> None:
        sim.reward = interpreter.terminal_value(state_of(sim))

    functions = start, step, allowed, choices, player, terminal_value
    return {function.__name__: function for function in functions if function.__name__ in interpreter.methods}


_RERUNS = 20
_PYTHONS: Any = random.random.__self__  # type: ignore[attr-defined]
_NUMPYS: Any = np.random.random.__self__  # type: ignore[attr-defined]


def generator_states() -> tuple[Any, ...]:
    """What changes with every draw. The generators' own `getstate` takes longer than a light step of a model."""
    bits = np.random.get_bit_generator()  # type: ignore[attr-defined]
    return _memory_of(_PYTHONS).raw, _PYTHONS.gauss_next, _memory_of(_NUMPYS).raw, _memory_of(bits).raw


@functools.lru_cache(8)
def _memory_of(generator: Any) -> Any:
    """The object's bytes after its reference count, among which is its state. The cache keeps it alive."""
    header = object.__basicsize__
    return (ctypes.c_char * (type(generator).__basicsize__ - header)).from_address(id(generator) + header)


def refuse_if_drawing(function: Any, call: Callable[[], Any]) -> None:
    """Raise if `call`, which runs the user's `function`, draws every time.

    One change of the generators proves nothing: another thread may have drawn, or a cache been filled.
    """
    for _ in range(_RERUNS):
        before = generator_states()
        with suppress(Exception):
            call()
        if generator_states() == before:
            return
    place = changing_line(generator_states, call) or place_of(function)
    raise ModelError(place.say(FOREIGN_RANDOMNESS))
