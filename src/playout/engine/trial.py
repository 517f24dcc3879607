"""A short random walk through a model in the interpreter: it shows the states' layout, and checks compiled code."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from playout.engine.codec import Packed
from playout.engine.interpreted import Interpreter, brief
from playout.engine.layout import Misfit
from playout.engine.random import POLICY, Random
from playout.engine.simulator import Simulator
from playout.errors import PlayoutError

STEPS = 200


class Call(NamedTuple):
    """One call of `start` (whose `action` is None) or `step`, and what came of it."""

    position: int
    state: Any
    action: int | None
    after: Any
    reward: float = 0.0
    done: bool = False


class Trial:
    """The walk ends at a fault, which is kept: a run may never reach that state."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.calls: list[Call] = []
        self.fault: PlayoutError | None = None
        try:
            self._walk(interpreter)
        except PlayoutError as fault:
            if len(self.calls) < 2:
                raise
            self.fault = fault

    def _walk(self, interpreter: Interpreter) -> None:
        rng, chooser, count = Random(0), Random(0, POLICY), len(interpreter.actions)
        while len(self.calls) < STEPS:
            position = rng.position
            if not self.calls or self.calls[-1].done:
                self.calls.append(Call(position, None, None, interpreter.start(rng, _keep)))
                continue
            state = copier(self.calls[-1].after)
            tries = (chooser.below(count) for _ in range(count))
            action = next((action for action in tries if interpreter.allowed(state, action)), None)
            if action is None:
                action = chooser.choice(interpreter.choices(state))
            outcome = interpreter.step(state, action, rng, _keep)
            self.calls.append(Call(position, self.calls[-1].after, action, *outcome))

    @property
    def states(self) -> list[Any]:
        return [call.after for call in self.calls if call.after is not None]

    def disagreement(self, sim: Simulator, codec: Packed) -> str | None:
        """How a compiled simulator first departs from the walk, if it does."""
        for call in self.calls:
            sim.rng.position = call.position
            if call.action is None:
                sim.start()
                reward, done = 0.0, False
            else:
                sim.state[:] = codec.encode(call.state)
                if not sim.allowed(call.action):
                    return f"compiled, it forbids an action that Python allows in state {brief(call.state)}"
                reward, done = sim.step(call.action)
            after = None if call.after is None else codec.decode(sim.state)
            if not is_close((after, reward, done), (call.after, call.reward, call.done)):
                found, wanted = brief((after, reward, done)), brief((call.after, call.reward, call.done))
                return f"compiled, it gives {found} where Python gives {wanted}"
        return None


def _keep(state: Any) -> Any:
    try:
        hash(state)
    except TypeError:
        try:
            return copy.deepcopy(state)
        except Exception as error:
            raise Misfit(f"it cannot be copied ({error})") from None
    return state


def copier(state: Any) -> Callable[[], Any]:
    return lambda: _keep(state)


def is_close(a: Any, b: Any) -> bool:
    """Whether two states or outcomes are the same up to rounding."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(is_close, a, b))
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b) or (a.dtype.kind == "f" and np.allclose(a, b, rtol=1e-5, atol=1e-8))
    if isinstance(a, float):
        return math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-8)
    return a == b
