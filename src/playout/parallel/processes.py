"""Spreading work that holds the GIL over helper processes."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import suppress
from types import ModuleType
from typing import Any, TypeVar

from playout.errors import InterpretedWarning
from playout.parallel.executors import as_they_finish

T = TypeVar("T")

HELP_AFTER_SECONDS = 0.4
"""Work that ends sooner than this starts no process."""

_IDLE_SECONDS = 60
_ONE_THREAD = dict.fromkeys(
    ("PLAYOUT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}  # Loky would take the import of PyTorch for a leak.


class HelperProcesses:
    """Processes that join in work that holds the GIL, once it has proved long. They never import the user's script.

    This thread works too, so that it never waits for them to start, and it redoes whatever they fail at.
    They are restarted whenever the file of one of the `watched_modules` has been edited.
    """

    def __init__(self, count: int, watched_modules: Callable[[], list[ModuleType]]) -> None:
        self.count = count
        self._watched_modules = watched_modules
        is_warm = time.monotonic() < _pool.idle_at
        self._due = time.monotonic() + HELP_AFTER_SECONDS / (10 if is_warm else 1)

    def share(
        self,
        items: Iterator[T],
        here: Callable[[Iterator[T]], None],
        there: Callable[[futures.Executor, T], None],
        is_ready: Callable[[futures.Executor], bool],
    ) -> None:
        """Do each item in this thread (`here`) or in a helper (`there`), once `is_ready` has approved the helper."""
        lent: dict[futures.Future, T] = {}
        lending = threading.Lock()
        over = threading.Event()

        def serve() -> None:
            with suppress(Exception):
                if over.wait(self._due - time.monotonic()):
                    return
                pool = _pool.get(self.count, self._watched_modules())
                if not is_ready(pool):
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
        self.idle_at = 0.0
        self._lock = threading.RLock()
        self._executor: Any = None
        self._stamp: Any = None

    def get(self, count: int, modules: list[ModuleType]) -> futures.Executor:
        """Working processes, none of which holds code that has since been edited."""
        import loky

        files = filter(os.path.exists, [str(module.__file__) for module in modules])
        stamp = count, os.getcwd(), tuple(sys.path), max(map(os.path.getmtime, files), default=0)
        with self._lock:
            self.idle_at = time.monotonic() + _IDLE_SECONDS
            if stamp == self._stamp:
                with suppress(futures.BrokenExecutor):
                    self._executor.submit(int)
                    return self._executor
            if self._executor is not None:
                self._executor.shutdown(wait=False)
            self._executor = loky.ProcessPoolExecutor(
                count,
                timeout=_IDLE_SECONDS,
                initializer=_initialize_helper,
                initargs=(os.getpid(),),
                env=_ONE_THREAD | _NO_RESTARTS,
            )
            self._stamp = stamp
            return self._executor

    def kill(self) -> None:
        with self._lock:
            if self._executor is not None:
                self._executor.shutdown(wait=False, kill_workers=True)
            self._executor = None
            self._stamp = None
            self.idle_at = 0.0


_pool = _Pool()
atexit.register(_pool.kill)  # Left until the modules are gone, its finaliser would fail noisily.


def _initialize_helper(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # Elsewhere the parent's number never changes, and may be a launcher's.
        threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore", InterpretedWarning)  # The parent has warned already.
