"""Running more jobs than there are cores."""

from __future__ import annotations

import collections
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from playout.parallel import run_together, stop_if_interrupted


def run_in_turns(jobs: Sequence[Callable[[Callable[[], None]], Any]], cores: int) -> None:
    """Run the jobs in order, on `cores` threads at a time. Each gets a function to call between its slices.

    The last few jobs all start, and take turns slice by slice. Otherwise five would hold two cores as long as six.
    """
    waiting = enumerate(jobs, 1)
    turns = _Turns(cores)
    near_end = threading.Event()

    def between_slices() -> None:
        if len(jobs) > cores:  # Fewer jobs may each call this from several threads.
            turns.leave()
            turns.enter()
        stop_if_interrupted()

    def work(is_spare: bool) -> None:
        while is_spare and not near_end.wait(0.1):
            stop_if_interrupted()
        turns.enter()
        try:
            for number, job in waiting:
                if len(jobs) - number < cores:
                    near_end.set()
                stop_if_interrupted()
                job(between_slices)
        finally:
            turns.leave()

    threads = min(len(jobs), 2 * cores - 1)
    run_together([functools.partial(work, is_spare=number >= cores) for number in range(threads)])


class _Turns:
    """A semaphore that serves its queue in order."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._lock = threading.Lock()
        self._queue: collections.deque[threading.Event] = collections.deque()

    def enter(self) -> None:
        with self._lock:
            self._free -= 1
            if self._free >= 0:
                return
            called = threading.Event()
            self._queue.append(called)
        called.wait()

    def leave(self) -> None:
        with self._lock:
            self._free += 1
            if self._queue:
                self._queue.popleft().set()
