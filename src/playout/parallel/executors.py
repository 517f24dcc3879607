"""Spreading work over the user's own executor or cluster."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from typing import Any

from playout.errors import PlayoutError


def as_executor(executor: Any) -> futures.Executor:
    """A `concurrent.futures` executor, from one or from a Dask `Client`."""
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise PlayoutError(
            f"executor must be a concurrent.futures executor or a Dask Client, not {executor!r}."
        )
    return executor


def run_on_executor(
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
