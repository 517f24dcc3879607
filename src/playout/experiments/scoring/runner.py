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

LONG_STEPS = 5_000_000  # Work of this many steps repays compiling a fused loop.
_MAX_SHARDS = 128
_MAX_SENT_BYTES = 1 << 28  # Each shard carries a copy of the problem, so a large problem gets fewer shards.


class Portions:
    """Hands out a sheet's rows in portions, which shrink so that all workers finish together.

    This is guided self-scheduling.
    """

    def __init__(self, sheet: np.ndarray, workers: int) -> None:
        self.sheet = sheet
        self.workers = workers
        self.taken = 0
        self.work_before = np.append(0, sheet["size"].cumsum())
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[np.ndarray]:
        return self

    def __next__(self) -> np.ndarray:
        with self._lock:
            first = self.taken
            if first == len(self.sheet):
                raise StopIteration
            done = self.work_before[first]
            portion = (self.work_before[-1] - done) / (4 * self.workers - 3)
            self.taken = int(self.work_before.searchsorted(done + portion))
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
        self._probe: tuple[np.ndarray, np.ndarray] | None = None  # A short row, blank and as played here.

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
        count = min(max(_MAX_SENT_BYTES // size, 2), _MAX_SHARDS, len(sheet))

        def receive(shard: int, result: Callable[[], np.ndarray]) -> None:
            sheet[shard::count] = result()
            report()

        calls = [
            (play_rows, self._payload, self.seed, sheet[shard::count].copy(), is_long)
            for shard in range(count)
        ]
        run_on_executor(executor, calls, receive)

    def _fill_with_helpers(self, sheet: np.ndarray, here: Callable[[Iterator[np.ndarray]], None]) -> None:
        if self._probe is None and self.cores > 1:
            if self.contest.task.objective.average:
                played = sheet[:1].copy()
            else:
                played, sheet = np.split(sheet, [1])  # The first group is one episode, which counts as it is.
            played["size"] = np.minimum(played["size"], 10)
            self._probe = played.copy(), played
            here(iter([played]))

        def is_ready(pool: futures.Executor) -> bool:
            assert self._probe is not None
            blank, played = self._probe
            return replays(pool, self._payload, self.seed, blank, played)

        def there(pool: futures.Executor, rows: np.ndarray) -> None:
            rows[:] = pool.submit(play_rows, self._payload, self.seed, rows.copy()).result()

        self._helpers.share(Portions(sheet, self.cores), here, there, is_ready)


def play_rows(payload: Payload, seed: int, rows: np.ndarray, is_long: bool = False) -> np.ndarray:
    """A filled copy of some rows of a score sheet. This is what runs in another process."""
    contest = payload.contents
    rows = rows.copy()
    contest.play(contest.match(seed), iter([rows]), is_long=is_long)
    return rows


def replays(
    pool: futures.Executor, contest: Payload, seed: int, blank: np.ndarray, played: np.ndarray
) -> bool:
    """Whether a helper fills the `blank` rows as this process did. If not, it does not have the same problem."""
    return pool.submit(play_rows, contest, seed, blank).result().tobytes() == played.tobytes()
