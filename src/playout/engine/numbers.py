"""A user's function from states to numbers, such as features or a leaf value, behind a `Reading`."""

import functools
import math
from typing import Any

import numpy as np

from playout.engine.build import Uncompilable
from playout.engine.entry import NOTHING, Entry
from playout.engine.function import StateFunction
from playout.engine.interpreted import brief
from playout.engine.language.kinds import is_number, is_tuple
from playout.engine.language.sequences import fold, insist
from playout.engine.language.stage import Stage, Value, rule
from playout.engine.layout import Misfit
from playout.engine.pipeline import glue
from playout.engine.running import run
from playout.engine.simulator import Reading, Simulator
from playout.engine.trial import is_close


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
        self.entry = Entry.python(self._interpret)
        wanted = self._try(self.entry, sim, examples)
        try:
            entry = function.entry(Reading(sim, NOTHING, size, dtype), self._interpret, _define, None)
            if not is_close(run(self._try, entry, sim, examples), wanted):
                raise Uncompilable("compiled, it gives other numbers than in Python.")
            self.entry = entry
        except Uncompilable as failure:
            if not sim.is_python:
                function.warn(failure)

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

    def _try(self, entry: Entry, sim: Simulator, examples: np.ndarray) -> tuple[np.ndarray, ...]:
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
        count = _spill(reading.numbers, 0, invoke(data, reading.sim, None, step))
        return 0 if count == len(reading.numbers) else -1

    return read


@rule()
def _spill(stage: Stage, out: Value, at: Value, value: Value) -> Value:
    """Compiled `flatten` into `out[at:]`. It returns the end."""
    if is_number((value := stage.present(value)).kind):
        return stage.call(_put, out, at, value)
    if is_tuple(value.kind):
        return functools.reduce(functools.partial(_spill, stage, out), stage.items(value), at)
    return fold(stage, value, at, stage.partial(_spill, out))


@glue
def _put(out: np.ndarray, at: int, number: float) -> int:
    insist(abs(float(number)) < math.inf, "a number is not finite")
    out[at] = number
    return at + 1
