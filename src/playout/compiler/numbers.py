"""A user's function from states to numbers, such as features or a leaf value, behind a `Reading`."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from playout.compiler.build import Uncompilable
from playout.compiler.function import StateFunction
from playout.compiler.likeness import is_close
from playout.parallel import run
from playout.runtime.interpreted import brief
from playout.runtime.layout import Misfit
from playout.runtime.pointer import NOTHING, FunctionPointer
from playout.runtime.simulator import Reading, Simulator


class Numbers:
    """Makes readings of a function that returns `size` finite numbers, in any nesting of tuples and arrays."""

    def __init__(
        self,
        function: StateFunction,
        size: int,
        sim: Simulator,
        examples: np.ndarray,
        dtype: Any = np.float64,
    ) -> None:
        self.function, self.size, self.dtype = function, size, dtype
        self.entry = FunctionPointer.python(self._interpret)
        wanted = self._try(self.entry, sim, examples)
        try:
            entry = function.entry(Reading(sim, NOTHING, size, dtype), self._interpret, _define, None)
            if not is_close(run(self._try, entry, sim, examples), wanted):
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

    def _try(self, entry: FunctionPointer, sim: Simulator, examples: np.ndarray) -> tuple[np.ndarray, ...]:
        reading, found = Reading(sim, entry, self.size, self.dtype), []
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
        count = _spill(invoke(data, reading.sim, None, step), reading.numbers, 0)
        return 0 if count == len(reading.numbers) else -1

    return read


def _spill(value: Any, out: np.ndarray, at: int) -> int:
    """Compiled `flatten` into `out[at:]`. It returns the end, or a larger number if the value will not do."""
    raise NotImplementedError


@overload(_spill, jit_options={"forceinline": True}, strict=False)
def _compile_spill(value: Any, out: Any, at: Any) -> Any:
    if isinstance(value, types.IntEnumMember):
        return lambda value, out, at: _spill(value.value, out, at)

    def number(value: Any, out: np.ndarray, at: int) -> int:
        if at >= len(out) or not math.isfinite(1.0 * value):
            return len(out) + 1
        out[at] = value
        return at + 1

    def items(value: Any, out: np.ndarray, at: int) -> int:
        for item in value:
            at = _spill(item, out, at)
        return at

    if isinstance(value, types.BaseTuple):
        if len(value) == 0:
            return lambda value, out, at: at
        return lambda value, out, at: _spill(value[1:], out, _spill(value[0], out, at))
    return items if isinstance(value, types.Array | types.List) else number
