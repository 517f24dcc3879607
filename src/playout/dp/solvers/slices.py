"""Running a kernel over a table in short slices, so that threads can share it and Ctrl-C can stop it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from playout.parallel import run, thread_count
from playout.problems.tables.transitions import Transitions

T = TypeVar("T")

SLICE = 1 << 24  # The successors in one slice, which take a few hundredths of a second.
WORTH_A_THREAD = 250_000  # Waking a thread takes about as long as sweeping this many successors.


class Slices:
    """Ranges of states that hold about equal work. `first_work` is the total work before each state."""

    def __init__(self, first_work: np.ndarray) -> None:
        size = len(first_work) - 1
        self.work = int(first_work[-1]) + size
        self.threads = max(1, min(thread_count(), self.work // WORTH_A_THREAD))
        count = self.threads * (1 + self.work // (SLICE * self.threads))
        cuts = np.searchsorted(first_work, np.arange(1, count) * (first_work[-1] / count)).tolist()
        self.ranges = list(zip([0, *cuts], [*cuts, size]))
        self.pool = ThreadPoolExecutor(self.threads - 1) if self.threads > 1 else None

    def in_turn(self, kernel: Callable[..., T], *arguments: Any) -> list[T]:
        """Call `kernel(first, last, *arguments)` for each range, in order, on this thread."""
        return [kernel(*states, *arguments) for states in self.ranges]

    def in_parallel(self, kernel: Callable[..., T], *arguments: Any) -> list[T]:
        """Do the same as `in_turn`, on several threads if the table is large enough."""
        if self.pool is None:
            return self.in_turn(kernel, *arguments)
        results = []
        for first in range(0, len(self.ranges), self.threads):
            mine, *others = self.ranges[first : first + self.threads]
            running = [self.pool.submit(kernel, *states, *arguments) for states in others]
            results.append(kernel(*mine, *arguments))
            for states, future in zip(others, running):  # A thread that has not woken yet is not waited for.
                results.append(kernel(*states, *arguments) if future.cancel() else future.result())
        return results


def interruptibly(table: Transitions, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that cannot be sliced. For a large table it runs on a thread, which Ctrl-C leaves behind."""
    return run(function, *arguments, here=len(table.successor) < SLICE // 4)
