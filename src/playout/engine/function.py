"""A user's function of the state, such as a policy or a value, ready to be called or compiled."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import typeof

from playout.engine.build import Backstop, Uncompilable, build
from playout.engine.cache import digest, source_digest
from playout.engine.codec import Codec, Listed, Packed
from playout.engine.entry import Entry
from playout.engine.faults import place_of, warn_interpreted
from playout.engine.interpreted import brief, guarded
from playout.engine.pipeline import glue
from playout.engine.struct import Struct
from playout.engine.translate import Translation
from playout.engine.words import reader, type_key
from playout.errors import PlayoutError

_SUPPLIED = ("rng", "step")


class StateFunction:
    """`function(state)`, which may also have parameters named `rng` and `step`.

    It may be a function, a method, a callable object or a `functools.partial` of one. The object's attributes
    and the values of other parameters are data, so new values compile nothing.
    """

    def __init__(self, function: Callable[..., Any], codec: Codec) -> None:
        self.function, self.codec, self.place = function, codec, place_of(function)
        target = getattr(function, "func", function)
        self.name = getattr(target, "__name__", type(target).__name__)
        try:
            names = list(inspect.signature(function).parameters)[1:]
        except ValueError:  # A builtin, such as a dict's get.
            names = []
        else:
            self._check_signature(names)
        self.takes_rng, self.takes_step = "rng" in names, "step" in names
        self._translation = Translation()
        self._invoke, self._data = self._translate(function, target)
        self._code, self.fingerprint = self._translation.digests()

    def _check_signature(self, names: list[str]) -> None:
        try:
            inspect.signature(self.function).bind(None, **{name: None for name in _SUPPLIED if name in names})
        except TypeError as error:
            message = f"{self.name} must take the state, and may also take rng and step ({error})."
            raise PlayoutError(self.place.say(message)) from None

    def call(
        self, state: Callable[[], Any], check: Callable[[Any], Any], rng: Any = None, step: int = 0
    ) -> Any:
        """`check(function(state()))` in the interpreter; a fault names the user's line."""
        extras = {"rng": rng} if self.takes_rng else {}
        if self.takes_step:
            extras["step"] = step

        def where() -> str:
            return f"In state {brief(state())}{f', at step {step}' * self.takes_step}."

        return guarded(self.function, lambda: self.function(state(), **extras), check, rng, where)

    def _translate(self, function: Any, target: Any) -> tuple[str | None, dict[str, Any]]:
        """The source of a call to the compilable copy, and the data that it reads."""
        method = target if inspect.isroutine(target) else target.__call__
        plain = getattr(method, "__func__", method)
        if not inspect.isfunction(plain) or plain.__code__.co_flags & (
            inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
        ):
            return None, {}
        state = object()
        supplied = {name: None for name in _SUPPLIED if getattr(self, f"takes_{name}")}
        bound = inspect.signature(method, follow_wrapped=False).bind(
            *getattr(function, "args", ()), state, **getattr(function, "keywords", {}) | supplied
        )
        bound.apply_defaults()
        self._copy, data, arguments = self._translation.function(plain), {}, []
        if inspect.ismethod(method):
            data["owner"] = self._translation.parameters(method.__self__)
            arguments.append("data.owner")
        for name, value in bound.arguments.items():
            if value is state or name in supplied:
                arguments.append("{state}" if value is state else name)
            else:
                data |= self._translation.data(f"given_{name}", value)
                arguments.append(f"data.given_{name}")
        return f"function({', '.join(arguments)})", data

    def entry(
        self,
        owner: Struct,
        python: Callable[[Any, int], Any],
        define: Callable[[Any], Any],
        key: Any,
        **fields: Any,
    ) -> Entry:
        """The compiled entry `define(invoke)`, or `Uncompilable`.

        In it `invoke(data, sim, rng, step)` calls the function on the simulator's state, `data.python_entry` is
        `python`, and `data` has `fields`. `key` holds whatever else the definition depends on.
        """
        codec, keys, words = self.codec, np.empty((0, 0), np.int64), "sim.state"
        if isinstance(codec, Listed):
            (codec, keys), words = codec.inner.plain(codec.keys), "data.states[sim.state[0]]"
        if self._invoke is None or not isinstance(codec, Packed):
            raise Uncompilable("only a plain Python function of states with a fixed layout can be compiled.")
        backstop = Backstop({"entry": python}, self.place, self.name)
        data = Struct(states=keys, **self._data, **backstop.fields(), **fields)
        data.backstop = backstop
        source = f"lambda data, sim, rng, step: {self._invoke.format(state=f'read({words})')}"

        def definition() -> tuple[dict[str, Any], None]:
            invoke = eval(
                source, {"function": self._copy, "read": reader(codec.layout), "__name__": __name__}
            )
            return {"entry": glue(define(glue(invoke)))}, None

        code = digest(
            self._code,
            source,
            type_key(codec.layout),
            str(typeof(data)),
            key,
            source_digest(define.__module__),
        )
        return Entry(build(code, data, owner, definition).addresses["entry"], data)

    def warn(self, failure: Uncompilable) -> None:
        warn_interpreted(failure.place or self.place, self.name, failure.reason)
