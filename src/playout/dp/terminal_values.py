"""What a table's states are worth when the horizon is reached."""

import numpy as np

from playout.parallel import Pace, run
from playout.problems.task import Task
from playout.runtime.jit import kernel
from playout.runtime.simulator import Simulator


def terminal_values(task: Task, keys: np.ndarray, steps: int | None = None) -> np.ndarray | None:
    """Find player 0's terminal value in each encoded state.

    Return None if the task has none, or if episodes stop after some other number of `steps` than the horizon.
    """
    horizon = task.objective.horizon
    if not (task.has_terminal_value and horizon and steps in (None, horizon)):
        return None
    sim = task.simulator()
    keys = np.ascontiguousarray(keys)
    values = np.empty(len(keys))
    pace = Pace(256)
    done = 0
    while done < len(keys):
        with pace.slice() as size:
            rows = slice(done, done + size)
            run(_fill, sim, keys[rows], values[rows], here=task.is_python)
        done += size
    return values


@kernel
def _fill(sim: Simulator, keys: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(keys)):
        sim.set_state(keys[row])
        values[row] = (1 - 2 * sim.player()) * sim.terminal_value()
