"""Sharing the rows of a score sheet among threads. Each row depends on the seed alone."""

import functools
import threading
from collections.abc import Callable, Iterator

import numpy as np

from playout.engine.running import run_together, thread_count
from playout.experiments.episodes import Match
from playout.experiments.scoring import Contest


class Pile:
    """Hands out a sheet's rows in portions, which shrink so that all takers finish together."""

    def __init__(self, sheet: np.ndarray, takers: int) -> None:
        self.sheet, self.takers, self.taken = sheet, takers, 0
        self._work, self._lock = np.append(0, sheet["size"].cumsum()), threading.Lock()

    def __iter__(self) -> Iterator[np.ndarray]:
        return self

    def __next__(self) -> np.ndarray:
        with self._lock:
            first, work = self.taken, self._work
            if first == len(self.sheet):
                raise StopIteration
            self.taken = int(
                work.searchsorted(work[first] + (work[-1] - work[first]) / (2 * self.takers - 1))
            )
            return self.sheet[first : self.taken]


class Players:
    """Plays a contest's episodes on all cores."""

    def __init__(self, contest: Contest, seed: int) -> None:
        self.contest, self.seed = contest, seed
        self._matches: list[Match] = []

    def fill(self, sheet: np.ndarray, report: Callable[[], None]) -> None:
        contest, stop = self.contest, threading.Event()
        count = 1 if contest.is_python else min(thread_count(), len(sheet))
        self._matches += [contest.match(self.seed) for _ in range(count - len(self._matches))]
        pile = Pile(sheet, count)

        def play(match: Match) -> None:
            try:
                contest.play(match, pile, stop, report if match is self._matches[0] else lambda: None)
            except BaseException:
                stop.set()
                raise

        try:
            if contest.is_python:
                play(self._matches[0])
            else:
                run_together([functools.partial(play, match) for match in self._matches[:count]])
        finally:
            stop.set()
