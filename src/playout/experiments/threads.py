"""Spreading work over threads, which stop together."""

from __future__ import annotations

import collections
import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from playout.parallel import run_together

Check = Callable[[], None]
"""What long work calls between its slices. It raises if the work is no longer wanted."""


def on_threads(jobs: Sequence[Callable[[Check], Any]]) -> None:
    """Run each job on a thread of its own. A fault in one, or Ctrl-C, stops all at their next check."""
    stop = threading.Event()

    class Unwanted(BaseException):
        """This call's own: if it took an outer call's for it, half-done work would pass for finished."""

    def check() -> None:
        if stop.is_set():
            raise Unwanted

    def work(job: Callable[[Check], Any]) -> None:
        try:
            with suppress(Unwanted):
                job(check)
        except BaseException:
            stop.set()
            raise

    try:
        run_together([functools.partial(work, job) for job in jobs])
    finally:
        stop.set()


def on_cores(jobs: Sequence[Callable[[Check], Any]], cores: int) -> None:
    """Run the jobs in order, on `cores` threads at a time.

    The last few all start, and take turns at their checks. Otherwise five jobs would hold two cores as long as six.
    """
    waiting, turns, near_end = enumerate(jobs, 1), _Turns(cores), threading.Event()

    def work(is_spare: bool, check: Check) -> None:
        def between() -> None:
            if len(jobs) > cores:  # Fewer jobs may each check from several threads.
                turns.leave()
                turns.enter()
            check()

        while is_spare and not near_end.wait(0.1):
            check()
        turns.enter()
        try:
            for number, job in waiting:
                if len(jobs) - number < cores:
                    near_end.set()
                check()
                job(between)
        finally:
            turns.leave()

    on_threads([functools.partial(work, n >= cores) for n in range(min(len(jobs), 2 * cores - 1))])


class _Turns:
    """A semaphore that serves its queue in order."""

    def __init__(self, count: int) -> None:
        self._free, self._lock = count, threading.Lock()
        self._queue: collections.deque[threading.Event] = collections.deque()

    def enter(self) -> None:
        with self._lock:
            self._free -= 1
            if self._free >= 0:
                return
            self._queue.append(called := threading.Event())
        called.wait()

    def leave(self) -> None:
        with self._lock:
            self._free += 1
            if self._queue:
                self._queue.popleft().set()
