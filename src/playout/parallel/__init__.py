"""Running work on threads, in slices that are short enough for Ctrl-C to be heard.

Compiled code cannot be interrupted, so long work is cut into slices (`Pace`), which run on other threads while the
main one waits (`run`, `run_together`). The modules of this package build on that:

- `turns`: more jobs than there are cores;
- `processes`: work that holds the GIL;
- `executors`: the user's own executor or cluster;
- `interrupts`: Ctrl-C that must wait for a save, or that Python would drop.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from playout.errors import PlayoutError

T = TypeVar("T")
SLICE_SECONDS = 0.05
_GRACE_SECONDS = 0.5

# On a job's thread, `stop_flags` holds the flag of its own call of `run_together`, and those of the calls around it.
_job = threading.local()


class Cancelled(KeyboardInterrupt):
    """A job's work is no longer wanted, because of Ctrl-C or because a job beside it has failed."""


def thread_count() -> int:
    """The number of cores to use: `PLAYOUT_THREADS`, or all that this process may."""
    chosen = os.environ.get("PLAYOUT_THREADS")
    if chosen:
        if not chosen.isdecimal() or int(chosen) < 1:
            raise PlayoutError(f"PLAYOUT_THREADS must be a whole number of at least 1, not {chosen!r}.")
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_together(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Run each job on a thread of its own, and return the results or raise the first job's error.

    A failure in one job, or Ctrl-C, stops the others at their next call of `stop_if_interrupted`. After Ctrl-C they
    get half a second and are then abandoned, which ends even an endless loop in the user's compiled code.
    """
    outcomes: list[Any] = [None] * len(jobs)
    errors: list[BaseException | None] = [None] * len(jobs)
    finished = [threading.Event() for _ in jobs]
    stop = threading.Event()
    stop_flags = (*getattr(_job, "stop_flags", ()), stop)

    def work(i: int) -> None:
        _job.stop_flags = stop_flags
        try:
            outcomes[i] = jobs[i]()
        except BaseException as error:
            errors[i] = error
            stop.set()
        finished[i].set()

    try:
        for i in range(len(jobs)):
            threading.Thread(target=work, args=(i,), daemon=True).start()
        for event in finished:
            while not event.wait(0.25):  # On Windows an endless wait is deaf to Ctrl-C.
                pass
    except KeyboardInterrupt:
        stop.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for event in finished:
            event.wait(deadline - time.monotonic())
        raise
    raised = [error for error in errors if error is not None]
    if raised:
        causes = [error for error in raised if not isinstance(error, Cancelled)]
        raise (causes or raised)[0]
    return outcomes


def stop_if_interrupted() -> None:
    """Raise `Cancelled` if this thread's job is no longer wanted. A long job calls it between its slices."""
    if any(flag.is_set() for flag in getattr(_job, "stop_flags", ())):
        raise Cancelled


def run(kernel: Callable[..., T], *args: Any, here: bool = False) -> T:
    """Run one slice of a kernel. `here` keeps it on this thread, for problems that call into Python."""
    if here or threading.current_thread() is not threading.main_thread():
        return kernel(*args)
    return run_together([lambda: kernel(*args)])[0]


class Pace:
    """Sizes slices of work to take about `seconds` each. Results must not depend on the sizes."""

    def __init__(self, first: int = 16, seconds: float = SLICE_SECONDS) -> None:
        self.size = first
        self.seconds = seconds

    @contextmanager
    def slice(self) -> Iterator[int]:
        """Yield the amount of work to do inside the block, and learn from the time that it takes."""
        began = time.perf_counter()
        yield self.size
        ratio = self.seconds / max(time.perf_counter() - began, 1e-9)
        self.size = min(max(1, int(self.size * min(ratio, 8))), 1 << 40)
