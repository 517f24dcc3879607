"""Sharing the rows of a score sheet among threads, processes or a cluster. Each row depends on the seed alone."""

import functools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, closing, suppress
from typing import Any

import numpy as np

from playout.engine.running import run_together, thread_count
from playout.experiments.episodes import Match
from playout.experiments.scoring import Contest
from playout.experiments.workers import Parcel, as_executor, as_they_finish, local_processes

Report = Callable[[], None]

PROCESSES_PAY_SECONDS = 1.5
"""Work in Python is shared with other processes once it is seen to take longer than this."""

_SHARDS, _SHARDED_BYTES = 256, 1 << 28


class Pile:
    """Hands out a sheet's rows in portions, which shrink so that all takers finish together."""

    def __init__(self, sheet: np.ndarray, takers: int) -> None:
        self.sheet, self.takers, self.taken = sheet, takers, 0
        self.work, self._lock = np.append(0, sheet["size"].cumsum()), threading.Lock()

    def __iter__(self) -> Iterator[np.ndarray]:
        return self

    def __next__(self) -> np.ndarray:
        with self._lock:
            first, work = self.taken, self.work
            if first == len(self.sheet):
                raise StopIteration
            self.taken = int(work.searchsorted(work[first] + (work[-1] - work[first]) / (4 * self.takers - 3)))
            return self.sheet[first : self.taken]


class Players:
    """Plays a contest's episodes: on `executor` if there is one, or else on `cores` of this machine's."""

    def __init__(self, contest: Contest, seed: int, executor: Any = None, cores: int | None = None) -> None:
        self.contest, self.seed, self.cores = contest, seed, cores or thread_count()
        self.executor = None if executor is None else as_executor(executor)
        self._parcel, self._began = Parcel(contest), time.monotonic()
        self._matches: list[Match] = []

    def fill(self, sheet: np.ndarray, report: Report = lambda: None) -> None:
        if self.executor is not None:
            self._fill_remotely(self.executor, sheet, report)
            return
        count = 1 if self.contest.is_python else min(self.cores, len(sheet))
        self._matches += [self.contest.match(self.seed) for _ in range(count - len(self._matches))]
        if self.contest.is_python:
            self._fill_with_helpers(sheet, report)
            return
        pile, play = Pile(sheet, count), self.contest.play
        reports = [report, *[lambda: None] * (count - 1)]
        run_together([functools.partial(play, match, pile, tell) for match, tell in zip(self._matches, reports)])

    def _fill_remotely(self, executor: futures.Executor, sheet: np.ndarray, report: Report) -> None:
        size = 1 if isinstance(executor, futures.ThreadPoolExecutor) else len(self._parcel.sealed)
        count = min(max(_SHARDED_BYTES // size, 2), _SHARDS, len(sheet))
        shards = {
            executor.submit(_play_rows, self._parcel, self.seed, sheet[i::count]): i for i in range(count)
        }
        with closing(as_they_finish(shards)) as finished:
            for future in finished:
                sheet[shards[future] :: count] = future.result()
                report()

    def _fill_with_helpers(self, sheet: np.ndarray, report: Report) -> None:
        """Play on this thread, and let other processes join in if the work proves long."""
        pile, began, blank = Pile(sheet, self.cores), time.monotonic(), sheet[:1].copy()
        helpers: Helpers | None = None

        def watch() -> None:
            nonlocal helpers
            report()
            now = time.monotonic()
            if helpers is None and self.cores > 1 and now - self._began > PROCESSES_PAY_SECONDS / 20:
                share = pile.work[row := np.count_nonzero(sheet["steps"])] / pile.work[-1]
                if row > 1 and max((now - began) * (1 / share - 1), now - self._began) > PROCESSES_PAY_SECONDS:
                    pool = stack.enter_context(local_processes(self.cores - 1))
                    helpers = Helpers(pool, self.cores - 1, self._parcel, self.seed, pile, blank)

        with ExitStack() as stack:
            stack.callback(deque, pile, 0)  # After a fault the helpers find no more work.
            self.contest.play(self._matches[0], pile, watch)
            if helpers is not None:
                self.contest.play(self._matches[0], helpers.leftovers(), report)


class Helpers:
    """Processes that take portions from a pile. Whatever they fail at is left over for the parent."""

    def __init__(
        self, pool: futures.Executor, count: int, parcel: Parcel, seed: int, pile: Pile, blank: np.ndarray
    ) -> None:
        self.pile, self.blank = pile, blank
        self.play = functools.partial(pool.submit, _play_rows, parcel, seed)
        self.lent: dict[futures.Future, np.ndarray] = {}
        self.lending = threading.Lock()
        with suppress(Exception):
            if parcel.sealed:
                for _ in range(count):
                    threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(Exception):
            # A helper first replays a row: where that comes out otherwise, it does not have the same problem.
            trial = self.play(self.blank).result()
            while trial == self.pile.sheet[:1]:
                with self.lending:
                    rows = next(self.pile)
                    self.lent[outcome := futures.Future()] = rows
                try:
                    rows[:] = self.play(rows.copy()).result()
                finally:
                    outcome.set_result(None)

    def leftovers(self) -> Iterator[np.ndarray]:
        """Wait for the portions that are out, and give those that did not come back. The pile must be empty."""
        with self.lending:
            portions = dict(self.lent)
        return (portions[outcome] for outcome in as_they_finish(portions) if not portions[outcome]["steps"].any())


def _play_rows(parcel: Parcel, seed: int, rows: np.ndarray) -> np.ndarray:
    contest, rows = parcel.contents, rows.copy()
    contest.play(contest.match(seed), iter([rows]))
    return rows
