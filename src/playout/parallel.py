"""Running kernels so that Ctrl-C is always heard, on one core or all."""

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
_job = threading.local()


def thread_count() -> int:
    """The number of cores to use: `PLAYOUT_THREADS`, or all that this process may."""
    if chosen := os.environ.get("PLAYOUT_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise PlayoutError(f"PLAYOUT_THREADS must be a whole number of at least 1, not {chosen!r}.")
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_together(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Run each job on a thread of its own, and return the results or raise the first job's error.

    On Ctrl-C the jobs get half a second to finish and are then abandoned, which ends even an endless loop in
    the user's compiled code. So a job should be one short slice of work.
    """
    outcomes: list[Any] = [None] * len(jobs)
    errors: list[BaseException | None] = [None] * len(jobs)
    finished = [threading.Event() for _ in jobs]
    interrupted = getattr(_job, "interrupted", None) or threading.Event()

    def work(i: int) -> None:
        _job.interrupted = interrupted
        try:
            outcomes[i] = jobs[i]()
        except BaseException as error:
            errors[i] = error
        finished[i].set()

    try:
        for i in range(len(jobs)):
            threading.Thread(target=work, args=(i,), daemon=True).start()
        for event in finished:
            while not event.wait(0.25):  # On Windows an endless wait is deaf to Ctrl-C.
                pass
    except KeyboardInterrupt:
        interrupted.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for event in finished:
            event.wait(deadline - time.monotonic())
        raise
    for error in filter(None, errors):
        raise error
    return outcomes


def stop_if_interrupted() -> None:
    """For a job that cannot be kept short: raise if Ctrl-C has stopped the thread that waits for it."""
    if hasattr(_job, "interrupted") and _job.interrupted.is_set():
        raise KeyboardInterrupt


def run(kernel: Callable[..., T], *args: Any, here: bool = False) -> T:
    """Run one slice of a kernel. `here` keeps it on this thread, for problems that call into Python."""
    if here or threading.current_thread() is not threading.main_thread():
        return kernel(*args)
    return run_together([lambda: kernel(*args)])[0]


class Pace:
    """Sizes slices of work to take about `seconds` each. Results must not depend on the sizes."""

    def __init__(self, first: int = 16, seconds: float = SLICE_SECONDS) -> None:
        self.size, self.seconds = first, seconds

    @contextmanager
    def slice(self) -> Iterator[int]:
        """Yield the amount of work to do inside the block, and learn from the time that it takes."""
        began = time.perf_counter()
        yield self.size
        ratio = self.seconds / max(time.perf_counter() - began, 1e-9)
        self.size = min(max(1, int(self.size * min(ratio, 8))), 1 << 40)
