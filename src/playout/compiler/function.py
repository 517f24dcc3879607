"""A user's function of the state, such as a policy or a value, ready to be called or compiled."""

import copy
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from playout.compiler.build import InterpreterFallback, Uncompilable, build
from playout.compiler.copies import Copies
from playout.compiler.encoding import state_reader, type_key
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.strings import spell
from playout.compiler.scan import Scan
from playout.compiler.trial_run import is_close
from playout.errors import PlayoutError
from playout.parallel import run
from playout.runtime.cache import source_digest
from playout.runtime.codec import Codec, Listed, Packed
from playout.runtime.faults import place_of
from playout.runtime.interpreter import brief, guarded
from playout.runtime.layout import Misfit, classes_in
from playout.runtime.pointer import NOTHING, FunctionPointer
from playout.runtime.simulator import Reading, Simulator
from playout.runtime.struct import Struct

_SUPPLIED = ("rng", "step")


class StateFunction:
    """`function(state)`, which may also have parameters named `rng` and `step`.

    It may be a function, a method, a callable object or a `functools.partial` of one. The object's attributes, and
    the values that the function is given or closes over, are data, so new values compile nothing.
    """

    def __init__(self, function: Callable[..., Any], codec: Codec) -> None:
        self.function = function
        self.codec = codec
        self.place = place_of(function)
        target = getattr(function, "func", function)
        self.name = getattr(target, "__name__", type(target).__name__)
        try:
            names = list(inspect.signature(function).parameters)[1:]
        except ValueError:  # A builtin, such as a dict's get.
            names = []
        else:
            self._check_signature(names)
        self._supplied = tuple(name for name in _SUPPLIED if name in names)
        self.takes_rng = "rng" in names
        self.takes_step = "step" in names
        self._keys: np.ndarray | None
        self._inner, self._keys = (
            codec.inner.plain(codec.keys) if isinstance(codec, Listed) else (codec, None)
        )
        classes = classes_in(self._inner.layout) if isinstance(self._inner, Packed) else ()
        self._scan = Scan(function, ["__call__"], classes)
        self.fingerprint = self._scan.fingerprint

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
            when = f", at step {step}" if self.takes_step else ""
            return f"In state {brief(state())}{when}."

        return guarded(self.function, lambda: self.function(state(), **extras), check, rng, where)

    def replaced(self, function: Callable[..., Any]) -> "StateFunction":
        """Another function of the same states. One that has only other numbers is not read again."""
        if not _differ_only_in_numbers(self.function, function):
            return StateFunction(function, self.codec)
        other = copy.copy(self)
        other.function = function
        other._scan = self._scan.with_numbers_of(function)
        other.fingerprint = ""
        return other

    def move_into(self, data: InterpreterFallback) -> bool:
        """Put this function's values in the data of another's entry, if the same compiled code serves both."""
        if self._scan.code != data.scan.code:
            return False
        try:
            data.subject = self._scan.data
        except TypeError:
            return False
        spell(self._scan.strings)
        return True

    def entry(
        self,
        owner: Struct,
        python: Callable[[Any, int], Any],
        define: Callable[[Any], Any],
        key: Any,
        source: str | None = None,
        finish: Callable[[Copies], Any] | None = None,
        **fields: Any,
    ) -> FunctionPointer:
        """The compiled entry `define(invoke)`, or `Uncompilable`. Its data is an `InterpreterFallback` with `fields`.

        In it `invoke(data, sim, rng, step)` calls the function on the simulator's state. If that raises, or the
        entry returns -1, `python` takes over, with the draws of `owner.{source}` put back. `key` holds whatever else
        the definition depends on. With `finish`, each of the function's results goes through `finish(copies)`.
        """
        if not isinstance(self._inner, Packed):
            raise Uncompilable("the states have no fixed layout.")
        spell(self._scan.strings)
        layout = self._inner.layout
        supplied = self._supplied
        states = np.empty((0, 0), np.int64) if self._keys is None else self._keys
        data = InterpreterFallback(
            self._scan, {"entry": python}, self.place, self.name, states=states, **fields
        )
        words = "sim.state" if self._keys is None else "data.states[sim.state[0]]"
        text = f"lambda data, sim, rng, step: call(data.subject, read({words}), {', '.join(supplied)})"

        def definition(copies: Copies) -> tuple[dict[str, Any], None]:
            copies.finish = finish and finish(copies)
            scope = {
                "call": copies.caller("__call__", supplied),
                "read": state_reader(layout),
                "__name__": __name__,
            }
            return {"entry": define(inline_jit(copies.named(eval(text, scope))))}, None

        key = key, type_key(layout), text, source_digest(define.__module__)
        return FunctionPointer(build(key, data, owner, source, definition).addresses["entry"], data)


def _differ_only_in_numbers(first: Any, second: Any) -> bool:
    """Whether these are partials of one function, with the same keywords but for numbers and arrays of like types."""

    def outline(value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype.kind in "if":
            return value.dtype, value.shape
        return type(value) if type(value) in (int, float) else id(value)

    def parts(partial: Any) -> Any:
        keywords = [(name, outline(value)) for name, value in partial.keywords.items()]
        return id(partial.func), [*map(id, partial.args)], keywords

    return type(first) is type(second) is functools.partial and parts(first) == parts(second)


class NumericFunction:
    """Makes readings of a function that returns `size` finite numbers, in any nesting of tuples and arrays."""

    def __init__(
        self,
        function: StateFunction,
        size: int,
        sim: Simulator,
        examples: np.ndarray,
        dtype: Any = np.float64,
    ) -> None:
        self.function = function
        self.size = size
        self.dtype = dtype
        self.entry = FunctionPointer.python(self._interpret)
        wanted = self._read_examples(self.entry, sim, examples)
        try:
            entry = function.entry(Reading(sim, NOTHING, size, dtype), self._interpret, _define, None)
            if not is_close(run(self._read_examples, entry, sim, examples), wanted):
                raise Uncompilable("compiled, it gives other numbers than in Python.")
            self.entry = entry
        except Uncompilable as failure:
            if not sim.is_python:
                failure.warn(function.name, function.place)

    def reading(self, sim: Simulator) -> Reading:
        return Reading(sim, self.entry, self.size, self.dtype)

    def _interpret(self, reading: Reading, step: int) -> None:
        def check(value: Any) -> np.ndarray:
            numbers = flatten(value)
            if len(numbers) != self.size or not np.isfinite(numbers).all():
                raise Misfit(
                    f"{self.function.name} must return {self.size} finite number(s), not {brief(value)}"
                )
            return numbers

        words = reading.sim.state.tobytes()
        reading.numbers[:] = self.function.call(lambda: self.function.codec.unpack(words), check, step=step)

    def _read_examples(
        self, entry: FunctionPointer, sim: Simulator, examples: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        reading = Reading(sim, entry, self.size, self.dtype)
        found = []
        for words in examples:
            sim.state[:] = words
            reading.read()
            found.append(reading.numbers.copy())
        return tuple(found)


def flatten(value: Any) -> np.ndarray:
    """The numbers in nested tuples, lists and arrays, in order; or `Misfit`."""
    if isinstance(value, tuple | list):
        return np.concatenate([np.empty(0), *map(flatten, value)])
    if np.asarray(value).dtype.kind not in "biuf":
        raise Misfit(f"{brief(value)} is not a number")
    return np.asarray(value, np.float64).ravel()


def _define(invoke: Any) -> Any:
    def read(data: Any, reading: Reading, step: int) -> int:
        count = _flatten_into(invoke(data, reading.sim, None, step), reading.numbers, 0)
        return 0 if count == len(reading.numbers) else -1

    return read


def _flatten_into(value: Any, out: np.ndarray, at: int) -> int:
    """Compiled `flatten` into `out[at:]`. It returns the end, or a larger number if the value will not do."""
    raise NotImplementedError


@overload(_flatten_into, jit_options={"forceinline": True}, strict=False)
def _compile_flatten_into(value: Any, out: Any, at: Any) -> Any:
    if isinstance(value, types.IntEnumMember):
        return lambda value, out, at: _flatten_into(value.value, out, at)

    def number(value: Any, out: np.ndarray, at: int) -> int:
        if at >= len(out) or not math.isfinite(1.0 * value):
            return len(out) + 1
        out[at] = value
        return at + 1

    def items(value: Any, out: np.ndarray, at: int) -> int:
        for item in value:
            at = _flatten_into(item, out, at)
        return at

    if isinstance(value, types.BaseTuple):
        if len(value) == 0:
            return lambda value, out, at: at
        return lambda value, out, at: _flatten_into(value[1:], out, _flatten_into(value[0], out, at))
    return items if isinstance(value, types.Array | types.List) else number
