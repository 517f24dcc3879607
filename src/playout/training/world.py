"""The simulator that a learner trains on, which can be saved and restored at any step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.runtime.jit import compiler
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.random import MODEL
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct
from playout.util.arrays import lengthened

if TYPE_CHECKING:
    from playout.problems.task import Task

_RESET = -1
_ACTIONS_PER_SEED = 1000  # Seeding an environment costs as much as several steps.


class World:
    """`sim`, seeded once for the whole run: a learner never restarts `sim.rng`.

    An environment's insides cannot be saved. So it is seeded afresh at an episode's start now and then, the
    actions since then are logged, and restoring it plays them again.
    """

    def __init__(self, task: Task, seed: int) -> None:
        self.sim = sim = task.simulator()
        sim.rng.restart(seed, MODEL, -1)  # No scored episode has this number.
        self.log: ActionLog | None = None
        if not task.can_set_state:
            self.log = log = ActionLog(sim)
            sim.start_pointer = FunctionPointer(_start, log)
            sim.step_pointer = FunctionPointer(_step, log)

    def go_on_from(self, earlier: World) -> None:
        """Go on with another run's random stream, so that the same seed does not play its episodes again."""
        self.sim.rng.position = earlier.sim.rng.position

    def state(self) -> dict[str, Any]:
        state = {"world.state": self.sim.state, "world.position": self.sim.rng.position}
        state["world.step"] = self.sim.step_number
        if self.log is not None:
            moves = self.log.moves[: self.log.count]
            state |= {"world.moves": moves, "world.position": self.log.seeded_at}
        return state

    def restore(self, state: dict[str, Any]) -> bool:
        """Go back to `state`. False if an environment ignores its seed: then begin a new episode."""
        sim = self.sim
        if self.log is None:
            sim.state[:] = state["world.state"]
            sim.step_number = state.get("world.step", 0)
            sim.rng.position = state["world.position"]
            return True
        over = False
        if len(state["world.moves"]):
            sim.rng.position = state["world.position"]
        for move in state["world.moves"].tolist():
            if move == _RESET:
                sim.start()
                over = False
            elif over or not sim.allowed(move):
                return False
            else:
                over = sim.step(move)[1] or sim.truncated
        return bool((sim.state == state["world.state"]).all())


class ActionLog(Struct):
    """The actions and resets, as `moves`, since an environment was last seeded. `real` has its function pointers."""

    moves: np.ndarray

    def __init__(self, sim: Simulator) -> None:
        real = Simulator(0, 0, start=sim.start_pointer, step=sim.step_pointer)
        moves = np.empty(2 * _ACTIONS_PER_SEED, np.int32)
        super().__init__(
            real=real, moves=moves, count=0, seeded_at=0, make_room=FunctionPointer.python(ActionLog.grow)
        )

    def grow(self, _: int) -> None:
        self.moves = lengthened(self.moves, 2 * len(self.moves))

    def add(self, move: int) -> None:
        if self.count == len(self.moves):
            call(self.make_room, self, 0)
        self.moves[self.count] = move
        self.count += 1


@compiler()
def _start(log: ActionLog, sim: Simulator, _: int) -> int:
    if log.count == 0 or log.count >= _ACTIONS_PER_SEED:
        log.count = 0
        log.seeded_at = sim.rng.position
        sim.rng.position = np.int64(sim.rng.bits())  # An environment is seeded whenever its stream has moved.
    log.add(_RESET)
    return call(log.real.start_pointer, sim, 0)


@compiler()
def _step(log: ActionLog, sim: Simulator, action: int) -> int:
    log.add(action)
    return call(log.real.step_pointer, sim, action)
