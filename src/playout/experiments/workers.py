"""Sending work to other processes, through the `concurrent.futures` interface."""

from __future__ import annotations

import collections
import os
import pickle
import signal
import sys
import threading
import uuid
import warnings
import weakref
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from playout.engine.faults import is_library
from playout.errors import InterpretedWarning, PlayoutError

_IDLE_SECONDS = 60
_ONE_THREAD = dict.fromkeys(("PLAYOUT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_parcels: weakref.WeakValueDictionary[str, Parcel] = weakref.WeakValueDictionary()
_received: collections.deque[Parcel] = collections.deque(maxlen=2)  # Keeps the latest parcels open.
_sealing = threading.RLock()


class Parcel:
    """Something that any executor can send, with the user's own code inside. Each process opens it once."""

    def __init__(self, contents: Any = None, token: str | None = None, sealed: bytes | None = None) -> None:
        self.token = token or uuid.uuid4().hex
        vars(self).update({"contents": contents} if sealed is None else {"sealed": sealed})
        _parcels[self.token] = self

    @cached_property
    def contents(self) -> Any:
        with _sealing:
            warnings.simplefilter("ignore", InterpretedWarning)  # The sender has warned already.
            return vars(self).get("contents") or pickle.loads(self.sealed)

    @cached_property
    def sealed(self) -> bytes:
        import cloudpickle

        with _sealing:
            with suppress(Exception), _own_code_by_value():
                return cloudpickle.dumps(self.contents)
            try:
                return cloudpickle.dumps(self.contents)
            except Exception as error:
                raise PlayoutError(
                    f"The problem or policy cannot be sent to another process ({error}). "
                    "For an environment, pass its id or a function that makes one."
                ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self.token, self.sealed)


def _receive(token: str, sealed: bytes) -> Parcel:
    if (parcel := _parcels.get(token)) is None:
        _received.append(parcel := Parcel(token=token, sealed=sealed))
    return parcel


def _own_modules() -> list[ModuleType]:
    """The user's modules, which a worker may lack or may hold in another state."""
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and module.__name__ == name
        and name.partition(".")[0] not in ("playout", "__main__")
        and file.endswith(".py")
        and not is_library(file)
        and not {"site-packages", "dist-packages"} & set(Path(file).parts)
    ]


@contextmanager
def _own_code_by_value() -> Iterator[None]:
    import cloudpickle

    before = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in _own_modules() if module.__name__ not in before]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


@contextmanager
def local_processes(count: int) -> Iterator[futures.Executor]:
    """Worker processes that never import the user's script. They serve later calls too, unless Ctrl-C ends them."""
    import loky

    files = [str(module.__file__) for module in _own_modules()]
    stamp = os.getcwd(), tuple(sys.path), max(map(os.path.getmtime, filter(os.path.exists, files)), default=0)
    pool = loky.get_reusable_executor(
        count, timeout=_IDLE_SECONDS, initializer=_settle_in, initargs=(stamp,), env=_ONE_THREAD
    )
    try:
        yield pool
    except KeyboardInterrupt:
        pool.shutdown(wait=False, kill_workers=True)
        raise


def _settle_in(stamp: Any) -> None:
    """Leave Ctrl-C to the parent. A new `stamp` brings new workers, so none runs code that has since been edited."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def as_executor(executor: Any) -> futures.Executor:
    """A `concurrent.futures` executor, from one or from a Dask `Client`."""
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise PlayoutError(f"executor must be a concurrent.futures executor or a Dask Client, not {executor!r}.")
    return executor


def as_they_finish(submitted: Iterable[futures.Future]) -> Iterator[futures.Future]:
    """Like `as_completed`, but it hears Ctrl-C everywhere, and cancels the rest if it is left early."""
    waiting = set(submitted)
    try:
        while waiting:
            finished, waiting = futures.wait(waiting, 0.25, futures.FIRST_COMPLETED)
            yield from finished
    finally:
        for future in waiting:
            future.cancel()
