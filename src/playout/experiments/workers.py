"""Three ways to spread work: over threads, over helper processes, and over the user's own executor."""

from __future__ import annotations

import atexit
import collections
import functools
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from typing import Any, TypeVar

from playout.engine.running import run_together
from playout.errors import InterpretedWarning, PlayoutError
from playout.experiments.parcel import own_modules

T = TypeVar("T")
Check = Callable[[], None]
"""What long work calls between its slices. It raises if the work is no longer wanted."""

HELP_AFTER_SECONDS = 0.4
"""Work that ends sooner than this starts no process."""

_IDLE_SECONDS = 60
_ONE_THREAD = dict.fromkeys(
    ("PLAYOUT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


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


class Helpers:
    """Processes that join in work that holds the GIL, once it has proved long. They never import the user's script.

    This thread works too, so that it never waits for them to start, and it redoes whatever they fail at.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        is_warm = time.monotonic() < _pool.idle_at
        self._due = time.monotonic() + HELP_AFTER_SECONDS / (10 if is_warm else 1)

    def share(
        self,
        items: Iterator[T],
        here: Callable[[Iterator[T]], None],
        there: Callable[[futures.Executor, T], None],
        is_fit: Callable[[futures.Executor], bool],
    ) -> None:
        """Do each item `here` or `there`. A helper takes none until it `is_fit`."""
        lent: dict[futures.Future, T] = {}
        lending, over = threading.Lock(), threading.Event()

        def serve() -> None:
            with suppress(Exception):
                if over.wait(self._due - time.monotonic()) or not is_fit(pool := _pool.get(self.count)):
                    return
                while not over.is_set():
                    outcome: futures.Future[None] = futures.Future()
                    with lending:
                        item = lent[outcome] = next(items)
                    try:
                        there(pool, item)
                        outcome.set_result(None)
                    except BaseException as error:
                        outcome.set_exception(error)
                        return

        try:
            for _ in range(self.count):
                threading.Thread(target=serve, daemon=True).start()
            here(items)
            with lending:
                over.set()
            here(lent[outcome] for outcome in as_they_finish(lent) if outcome.exception())
        except BaseException:
            over.set()
            if self.count and time.monotonic() > self._due:
                _pool.kill()
            raise


class _Pool:
    """The helper processes, kept from call to call. Loky's reusable executor would serve only one thread."""

    def __init__(self) -> None:
        self.idle_at, self._lock = 0.0, threading.RLock()
        self._executor: Any = None
        self._stamp: Any = None

    def get(self, count: int) -> futures.Executor:
        """Working processes, none of which holds code that has since been edited."""
        import loky

        files = filter(os.path.exists, [str(module.__file__) for module in own_modules()])
        stamp = count, os.getcwd(), tuple(sys.path), max(map(os.path.getmtime, files), default=0)
        with self._lock:
            self.idle_at = time.monotonic() + _IDLE_SECONDS
            if stamp == self._stamp:
                with suppress(futures.BrokenExecutor):
                    self._executor.submit(int)
                    return self._executor
            if self._executor is not None:
                self._executor.shutdown(wait=False)
            self._stamp, self._executor = (
                stamp,
                loky.ProcessPoolExecutor(
                    count,
                    timeout=_IDLE_SECONDS,
                    initializer=_settle_in,
                    initargs=(os.getpid(),),
                    env=_ONE_THREAD,
                ),
            )
            return self._executor

    def kill(self) -> None:
        with self._lock:
            if self._executor is not None:
                self._executor.shutdown(wait=False, kill_workers=True)
            self._executor, self._stamp, self.idle_at = None, None, 0.0


_pool = _Pool()
atexit.register(_pool.kill)  # Left until the modules are gone, its finaliser would fail noisily.


def _settle_in(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # Elsewhere the parent's number never changes, and may be a launcher's.
        threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore", InterpretedWarning)  # The parent has warned already.


def as_executor(executor: Any) -> futures.Executor:
    """A `concurrent.futures` executor, from one or from a Dask `Client`."""
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise PlayoutError(
            f"executor must be a concurrent.futures executor or a Dask Client, not {executor!r}."
        )
    return executor


def on_executor(
    executor: futures.Executor,
    calls: Sequence[tuple[Any, ...]],
    receive: Callable[[int, Callable[[], Any]], None],
) -> None:
    """Submit each `(function, *arguments)`, and hand `receive` its position and a function that gives its result.

    If the pool breaks, as the standard ones do when they lose a worker, the rest are done in this process.
    """
    submitted: dict[futures.Future, int] = {}
    try:
        with suppress(futures.BrokenExecutor):
            for position, call in enumerate(calls):
                submitted[executor.submit(*call)] = position
        lost = list(range(len(submitted), len(calls)))
        for future in as_they_finish(submitted):
            if future.cancelled() or isinstance(future.exception(), futures.BrokenExecutor):
                lost.append(submitted[future])
            else:
                receive(submitted[future], future.result)
    finally:
        for future in submitted:
            future.cancel()
    for position in lost:
        receive(position, functools.partial(calls[position][0], *calls[position][1:]))


def as_they_finish(submitted: Iterable[futures.Future]) -> Iterator[futures.Future]:
    """Like `as_completed`, whose endless wait is deaf to Ctrl-C on Windows."""
    waiting = set(submitted)
    while waiting:
        finished, waiting = futures.wait(waiting, 0.25, futures.FIRST_COMPLETED)
        yield from finished
