"""A problem whose reward is one of its metrics, so that a policy's exact score is that metric's total."""

import dataclasses

import numpy as np

from playout.problems.task import Identity, Task
from playout.runtime.jit import compiler
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct


class Measured(Task):
    """The `original` task, undiscounted, which pays player 0 the metric called `name` whoever moves."""

    def __init__(self, original: Task, name: str) -> None:
        self.original = original
        self.position = original.metric_names.index(name)
        self.objective = dataclasses.replace(original.objective, discount=1.0, minimize=False)
        for attribute in "problem", "name", "actions", "codec", "route", "is_game", "uses_step":
            setattr(self, attribute, getattr(original, attribute))

    @property
    def identity(self) -> Identity:
        return self.original.identity

    def simulator(self) -> Simulator:
        return self._paying_metric(self.original.simulator())

    def enumerator(self) -> Simulator:
        return self._paying_metric(self.original.enumerator())

    def _paying_metric(self, sim: Simulator) -> Simulator:
        real = Simulator(0, 0, start=sim.start_pointer, step=sim.step_pointer)
        sim.metrics = np.zeros(len(self.original.metric_names))
        sim.has_terminal_value = False
        sim.sign = 1.0
        sim.step_pointer = FunctionPointer(_step, Struct(real=real, position=self.position))
        return sim


@compiler(_nrt=False)
def _step(data: Struct, sim: Simulator, action: int) -> int:
    sign = 1 - 2 * sim.player()
    sim.metrics[data.position] = 0.0
    done = call(data.real.step_pointer, sim, action)
    sim.reward = sign * sim.metrics[data.position]
    return done
