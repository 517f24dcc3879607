"""Sharing the rows of a score sheet among threads, processes or a cluster. Each row depends on the seed alone."""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any

import numpy as np

from playout.experiments.scoring.contest import Contest
from playout.experiments.scoring.episodes import Match
from playout.experiments.scoring.payload import Payload, own_modules
from playout.parallel import run_together, stop_if_interrupted, thread_count
from playout.parallel.executors import as_executor, run_on_executor
from playout.parallel.processes import HelperProcesses

LONG_STEPS = 5_000_000
_SHARDS, _SHARDED_BYTES = 128, 1 << 28


class Portions:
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
            self.taken = int(
                work.searchsorted(work[first] + (work[-1] - work[first]) / (4 * self.takers - 3))
            )
            return self.sheet[first : self.taken]


class EpisodeRunner:
    """Plays a contest's episodes: on `executor` if there is one, or else on `cores` of this machine's."""

    def __init__(
        self,
        contest: Contest,
        seed: int,
        executor: Any = None,
        cores: int | None = None,
        between_slices: Callable[[], None] = lambda: None,
    ) -> None:
        self.contest = contest
        self.seed = seed
        self.cores = cores or thread_count()
        self.between_slices = between_slices
        self.executor = None if executor is None else as_executor(executor)
        if any(policy.uses_gpu for policy in contest.policies):
            self.cores = 1
        self._payload = Payload(contest)
        self._helpers = HelperProcesses(self.cores - 1, own_modules)
        self._matches: list[Match] = []
        self._trial: tuple[np.ndarray, np.ndarray] | None = None

    def fill(self, sheet: np.ndarray, report: Callable[[], None], steps: float) -> None:
        """Play the sheet's rows, which should take about `steps`, calling `report` now and then."""
        is_long = steps >= LONG_STEPS
        if self.executor is not None:
            self._fill_remotely(self.executor, sheet, report, is_long)
            return
        count = 1 if self.contest.is_python else min(self.cores, len(sheet))
        self._matches += [self.contest.match(self.seed) for _ in range(count - len(self._matches))]

        def play(match: Match, portions: Iterator[np.ndarray]) -> None:
            def between_slices() -> None:
                self.between_slices()
                stop_if_interrupted()
                if match is self._matches[0]:
                    report()

            self.contest.play(match, portions, between_slices, is_long)

        if self.contest.is_python:
            self._fill_with_helpers(sheet, functools.partial(play, self._matches[0]))
        else:
            portions = Portions(sheet, count)
            run_together([functools.partial(play, match, portions) for match in self._matches[:count]])

    def _fill_remotely(
        self, executor: futures.Executor, sheet: np.ndarray, report: Callable[[], None], is_long: bool
    ) -> None:
        size = 1 if isinstance(executor, futures.ThreadPoolExecutor) else len(self._payload.pickled)
        count = min(max(_SHARDED_BYTES // size, 2), _SHARDS, len(sheet))

        def receive(shard: int, result: Callable[[], np.ndarray]) -> None:
            sheet[shard::count] = result()
            report()

        calls = [
            (play_rows, self._payload, self.seed, sheet[shard::count].copy(), is_long)
            for shard in range(count)
        ]
        run_on_executor(executor, calls, receive)

    def _fill_with_helpers(self, sheet: np.ndarray, here: Callable[[Iterator[np.ndarray]], None]) -> None:
        if self._trial is None and self.cores > 1:
            played, sheet = (
                (sheet[:1].copy(), sheet) if self.contest.task.objective.average else np.split(sheet, [1])
            )
            played["size"] = np.minimum(played["size"], 10)
            self._trial = played.copy(), played
            here(iter([played]))

        def is_fit(pool: futures.Executor) -> bool:
            """A helper replays a little first: if that comes out otherwise, it does not have the same problem."""
            assert self._trial is not None
            blank, played = self._trial
            return (
                pool.submit(play_rows, self._payload, self.seed, blank).result().tobytes() == played.tobytes()
            )

        def there(pool: futures.Executor, rows: np.ndarray) -> None:
            rows[:] = pool.submit(play_rows, self._payload, self.seed, rows.copy()).result()

        self._helpers.share(Portions(sheet, self.cores), here, there, is_fit)


def play_rows(payload: Payload, seed: int, rows: np.ndarray, is_long: bool = False) -> np.ndarray:
    contest, rows = payload.contents, rows.copy()
    contest.play(contest.match(seed), iter([rows]), is_long=is_long)
    return rows
