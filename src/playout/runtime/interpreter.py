"""Running a model in the interpreter, behind a simulator's function pointers.

Compiled code falls back on this for any call that goes wrong, so it is the one place that words a model's errors.
It also notices draws from Python's and NumPy's global generators, which libraries use unless given another.
"""

import ctypes
import functools
import math
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from playout.errors import ModelError
from playout.runtime.actions import Actions
from playout.runtime.codec import Codec
from playout.runtime.faults import FOREIGN_RANDOMNESS, changing_line, explain, place_of, return_place
from playout.runtime.layout import Misfit
from playout.runtime.members import POINTERS
from playout.runtime.simulator import Simulator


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
        self.pointer_names = [name for name, method in POINTERS.items() if method.is_defined_by(model)]
        self.has_mask = "allowed" in self.pointer_names
        self.is_game = "player" in self.pointer_names

    def start(self, rng: Any, store: Callable[[Any], Any]) -> Any:
        start = self.model.start
        return _in_model(
            start, lambda: start(rng), lambda state: _stored(state, store), rng, lambda: "In start()."
        )

    def step(self, state: Callable[[], Any], action: int, rng: Any, store: Callable[[Any], Any]) -> Any:
        """`store(next_state)`, the reward and done. An episode may end on None, which is not stored."""

        def check(outcome: Any) -> tuple[Any, float, bool]:
            if not isinstance(outcome, tuple | list) or len(outcome) != 3:
                raise Misfit(f"step must return (next_state, reward, done), not {brief(outcome)}")
            after, reward, done = outcome
            try:
                finite = math.isfinite(reward)
            except (TypeError, OverflowError):
                finite = False
            if not finite:
                raise Misfit(f"the reward is {brief(reward)}, and must be a finite number")
            done = _truth("done", done)
            return None if done and after is None else _stored(after, store), float(reward), done

        step = self.model.step
        label = self.actions[action]
        return _in_model(step, lambda: step(state(), label, rng), check, rng, lambda: _where(state, label))

    def allowed(self, state: Callable[[], Any], action: int) -> bool:
        if not self.has_mask:
            return True
        allowed = self.model.allowed
        label = self.actions[action]
        return _in_model(
            allowed,
            lambda: allowed(state(), label),
            lambda x: _truth("allowed", x),
            None,
            lambda: _where(state, label),
        )

    def choices(self, state: Callable[[], Any]) -> list[int]:
        choices = [action for action in range(len(self.actions)) if self.allowed(state, action)]
        if not choices:
            raise ModelError(
                place_of(self.model.allowed).say(
                    f"no action is allowed in state {brief(state())}.\n"
                    "Allow at least one, or have step return done=True when it reaches such a state."
                )
            )
        return choices

    def player(self, state: Callable[[], Any]) -> int:
        def check(player: Any) -> int:
            if player not in (0, 1):
                raise Misfit(f"player must return 0 or 1, not {brief(player)}")
            return int(player)

        player = self.model.player
        return _in_model(player, lambda: player(state()), check, None, lambda: _where(state))


def _where(state: Callable[[], Any], *action: Any) -> str:
    return ", with action ".join([f"In state {brief(state())}", *map(brief, action)]) + "."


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
        words, sim.reward, done = interpreter.step(state_of(sim), action, getattr(sim, source), codec().keep)
        if words is not None:
            sim.state.data.cast("B")[:] = words
        return done

    def allowed(sim: Simulator, action: int) -> bool:
        return interpreter.allowed(state_of(sim), action)

    def choices(sim: Simulator, _: int) -> int:
        found = interpreter.choices(state_of(sim))
        sim.choices[: len(found)] = found
        return len(found)

    def player(sim: Simulator, _: int) -> int:
        return interpreter.player(state_of(sim))

    functions = {function.__name__: function for function in (start, step, allowed, choices, player)}
    return {name: functions[name] for name in interpreter.pointer_names}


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
