"""A user's function of the state, such as a policy or a value, ready to be called or compiled."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from playout.compiler.build import Backstop, Uncompilable, build
from playout.compiler.copies import Copies
from playout.compiler.language.inlining import glue
from playout.compiler.language.letters import spell
from playout.compiler.translate import Translation
from playout.compiler.words import state_reader, type_key
from playout.errors import PlayoutError
from playout.runtime.cache import source_digest
from playout.runtime.codec import Codec, Listed, Packed
from playout.runtime.faults import place_of
from playout.runtime.groups import classes_in
from playout.runtime.interpreted import brief, guarded
from playout.runtime.pointer import FunctionPointer
from playout.runtime.struct import Struct

_SUPPLIED = ("rng", "step")


class StateFunction:
    """`function(state)`, which may also have parameters named `rng` and `step`.

    It may be a function, a method, a callable object or a `functools.partial` of one. The object's attributes, and
    the values that the function is given or closes over, are data, so new values compile nothing.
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
        self._keys: np.ndarray | None
        self._inner, self._keys = (
            codec.inner.plain(codec.keys) if isinstance(codec, Listed) else (codec, None)
        )
        classes = classes_in(self._inner.layout) if isinstance(self._inner, Packed) else ()
        self._translation = Translation(function, ["__call__"], classes)
        self.fingerprint = self._translation.fingerprint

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

    def entry(
        self,
        owner: Struct,
        python: Callable[[Any, int], Any],
        define: Callable[[Any], Any],
        key: Any,
        source: str | None = None,
        **fields: Any,
    ) -> FunctionPointer:
        """The compiled entry `define(invoke)`, or `Uncompilable`. Its data is a `Backstop` with `fields`.

        In it `invoke(data, sim, rng, step)` calls the function on the simulator's state. If that raises, or the
        entry returns -1, `python` takes over, with the draws of `owner.{source}` put back. `key` holds whatever else
        the definition depends on.
        """
        if not isinstance(self._inner, Packed):
            raise Uncompilable("the states have no fixed layout.")
        spell(self._translation.strings)
        layout, supplied = self._inner.layout, ("rng",) * self.takes_rng + ("step",) * self.takes_step
        states = np.empty((0, 0), np.int64) if self._keys is None else self._keys
        data = Backstop(self._translation, {"entry": python}, self.place, self.name, states=states, **fields)
        words = "sim.state" if self._keys is None else "data.states[sim.state[0]]"
        text = f"lambda data, sim, rng, step: call(data.subject, read({words}), {', '.join(supplied)})"

        def definition(copies: Copies) -> tuple[dict[str, Any], None]:
            scope = {
                "call": copies.caller("__call__", supplied),
                "read": state_reader(layout),
                "__name__": __name__,
            }
            return {"entry": define(glue(copies.named(eval(text, scope))))}, None

        key = key, type_key(layout), text, source_digest(define.__module__)
        return FunctionPointer(build(key, data, owner, source, definition).addresses["entry"], data)
