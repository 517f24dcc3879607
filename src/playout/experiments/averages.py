"""Scoring by the long-run reward per step.

Independent runs give an interval that holds however successive rewards are correlated, and whichever recurrent
class a run falls into. The start of each run is left out, for as long as it differs from the end.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.experiments.episodes import RUN, SEGMENTS
from playout.experiments.totals import DEFAULT_STEPS
from playout.policies.intervals import Moments, t_quantile
from playout.progress import progress

if TYPE_CHECKING:
    from playout.experiments.sharing import Players

MAX_RUNS = 1_000_000
_FEWEST_RUNS, _SHORTEST_DEFAULT, _LENGTHENINGS = 20, 100, 2
_HALF = SEGMENTS // 2


@dataclass(frozen=True)
class Averages:
    """The rewards of runs 0, 1, 2 and so on, in segments."""

    groups: np.ndarray

    unit = "runs"

    @property
    def slack(self) -> float:
        """An allowance for rounding in long sums."""
        return 1e-9 * abs(self.moments.mean)

    def rate(self, first: int, end: int) -> np.ndarray:
        return self.groups["rewards"][:, first:end].sum(axis=1) / self.groups["lengths"][:, first:end].sum(
            axis=1
        )

    def _differ(self, early: np.ndarray, late: np.ndarray, confidence: float) -> bool:
        change = Moments.of(early - late)
        noise = t_quantile(confidence, change.size - 1) * change.standard_error
        return abs(change.mean) > noise + 1e-9 * abs(late.mean())

    @functools.cached_property
    def warm_up(self) -> int:
        """How many segments to leave out: twice as many as are seen to differ from the second half."""
        late, unlike = self.rate(_HALF, SEGMENTS), 0
        while unlike < _HALF and self._differ(self.rate(unlike, unlike + 1), late, 0.98):
            unlike += 1
        return min(2 * unlike + 1, _HALF + 2)

    @functools.cached_property
    def is_settled(self) -> bool:
        """False if the reward per step is still moving in the part of the runs that counts."""
        middle = (self.warm_up + SEGMENTS) // 2
        confidence = 0.99 if self.warm_up > _HALF else 0.99999
        return not self._differ(self.rate(self.warm_up, middle), self.rate(middle, SEGMENTS), confidence)

    @property
    def means(self) -> np.ndarray:
        return self.rate(self.warm_up, SEGMENTS)

    @property
    def moments(self) -> Moments:
        return Moments.of(self.means)

    @property
    def extremes(self) -> tuple[float, float]:
        return float(self.means.min()), float(self.means.max())

    @property
    def truncated(self) -> float:
        ended = self.groups["episodes"].sum() - len(self.groups)
        return min(float(self.groups["cut"].sum() / max(ended, 1)), 1.0)

    @property
    def notes(self) -> tuple[str, ...]:
        if self.is_settled:
            return ()
        length = SEGMENTS * self.groups["size"][0]
        return (
            f"After {length:,} steps of a run the reward per step is still changing, so its long-run value is "
            "unknown. Give more steps. If it never settles, something in the state grows without end.",
        )


def play_averages(players: Players, runs: int | None, steps: int | None) -> Averages:
    """Play about `steps` in all. With no number given, runs that have not settled are played again, longer."""
    total = steps or int(DEFAULT_STEPS / players.contest.cost)
    count = runs or max(round(total ** (1 / 3) / 2), _FEWEST_RUNS)
    if count > MAX_RUNS:
        raise TooLargeError(
            f"Under average=True, episodes= counts long runs, at most {MAX_RUNS:,}. Give steps= instead."
        )
    length = max(total // count, SEGMENTS if steps else _SHORTEST_DEFAULT)
    for _ in range(1 if steps else 1 + _LENGTHENINGS):
        if (averages := _play(players, count, length)).is_settled:
            break
        length *= 4
    return averages


def _play(players: Players, count: int, length: int) -> Averages:
    sheet = np.zeros(count, RUN)
    sheet["first"], sheet["size"] = np.arange(count), length // SEGMENTS
    with progress("Evaluating", count * length) as update:
        players.fill(sheet, lambda: update(sheet["steps"].sum()), count * length)
    if not np.isfinite(sheet["rewards"]).all():
        raise PlayoutError("A run's total reward is too large for a float. Scale the rewards down.")
    return Averages(sheet)
