"""Scoring by the long-run reward per step.

This is the method of independent replications, with a warm-up period left out of each.
Independent runs give an interval that holds however successive rewards are correlated, and whichever recurrent
class a run falls into, provided that the runs are long enough to forget their start. Two things show that they are
not: the runs drift together, or each run's segments resemble their neighbours.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.experiments.scoring.episodes import RUN, SEGMENTS, sheet_dtype
from playout.experiments.scoring.totals import DEFAULT_STEPS
from playout.stats.intervals import Moments, t_quantile
from playout.util.progress import progress

if TYPE_CHECKING:
    from playout.experiments.scoring.runner import EpisodeRunner

MAX_RUNS = 1_000_000
_FEWEST_RUNS = 20
_SHORTEST_DEFAULT = 100  # Steps in a run.
_LENGTHENINGS = 3  # How often unsettled runs are played again, with four times the steps.
_FEWEST_LONG_RUNS = 32
_SOME_AUTOCORRELATION = 0.3  # Above this, more of each run is left out as warm-up.
_STRONG_AUTOCORRELATION = 0.55  # Above this, the runs have not settled.
_ROUNDING = 1e-9
_HALF = SEGMENTS // 2


@dataclass(frozen=True)
class Averages:
    """The rewards of runs 0, 1, 2 and so on, in segments."""

    groups: np.ndarray

    unit = "runs"
    heavy_tails = False, False

    @property
    def error_allowance(self) -> float:
        """An allowance for rounding in long sums."""
        return _ROUNDING * abs(self.moments.mean)

    def rate(self, first: int, end: int) -> np.ndarray:
        """Each run's reward per step in the segments from `first` up to `end`."""
        rewards = self.groups["rewards"][:, first:end].sum(axis=1)
        return rewards / self.groups["lengths"][:, first:end].sum(axis=1)

    def _differ(self, early: np.ndarray, late: np.ndarray, confidence: float) -> bool:
        """Whether a paired t-test tells the two apart."""
        change = Moments.of(early - late)
        noise = t_quantile(confidence, change.size - 1) * change.standard_error
        return abs(change.mean) > noise + _ROUNDING * abs(late.mean())

    @functools.cached_property
    def _transient(self) -> int:
        """How many segments the start affects: twice as many as are seen to differ from the second half."""
        late = self.rate(_HALF, SEGMENTS)
        unlike = 0
        while unlike < _HALF and self._differ(self.rate(unlike, unlike + 1), late, 0.98):
            unlike += 1
        return min(2 * unlike + 1, _HALF + 2)

    @functools.cached_property
    def _segments(self) -> np.ndarray:
        """The reward per step in each run's later segments, less the mean over the runs."""
        rates = (self.groups["rewards"] / self.groups["lengths"])[:, min(self._transient, _HALF) :]
        return (rates - rates.mean(axis=0)) / (np.abs(rates).max() or 1.0)

    @functools.cached_property
    def _noise(self) -> float:
        """The standard deviation of the segments within a run."""
        return max(float(np.sqrt(self._segments.var(axis=1, ddof=1).mean())), _ROUNDING)

    @functools.cached_property
    def autocorrelation(self) -> float:
        """How far a run's segments resemble their neighbours: 0 if they are independent, 1 for a random walk.

        It is von Neumann's ratio (1941), pooled over the runs and rescaled. Each run is measured from its own mean, so
        runs that have settled in different recurrent classes show none.
        """
        if self._noise <= _ROUNDING:
            return 0.0
        ratio = np.mean(np.diff(self._segments) ** 2) / (2 * self._noise**2)
        return float((1 - ratio) / (1 - 3 / (self._segments.shape[1] + 1)))

    @property
    def has_recurrent_classes(self) -> bool:
        """Whether some run differs from the others by far more than the noise in its segments explains."""
        furthest = np.abs(self._segments.mean(axis=1)).max()
        return bool(furthest > 5 * self._noise / np.sqrt(self._segments.shape[1]))

    @property
    def _has_shift(self) -> bool:
        """Whether some run moved far and stayed there. One such run among many hardly shows in `autocorrelation`."""
        both_ways = np.concatenate([self._segments, -self._segments])
        return any(
            (both_ways[:, split:].min(axis=1) - both_ways[:, :split].max(axis=1) > 5 * self._noise).any()
            for split in range(2, both_ways.shape[1] - 1)
        )

    @property
    def warm_up(self) -> int:
        """How many segments to leave out."""
        return max(self._transient, 3 if self.autocorrelation > _SOME_AUTOCORRELATION else 1)

    @property
    def _halves(self) -> tuple[np.ndarray, np.ndarray]:
        middle = (self.warm_up + SEGMENTS) // 2
        return self.rate(self.warm_up, middle), self.rate(middle, SEGMENTS)

    @property
    def is_drifting(self) -> bool:
        """Whether the runs move together, by more than they differ."""
        early, late = self._halves
        return bool(abs(np.mean(late - early)) > 2 * np.std(late - early))

    @functools.cached_property
    def is_settled(self) -> bool:
        """False if the reward per step is still moving in the part of the runs that counts."""
        confidence = 0.99 if self.warm_up > _HALF else 0.99999
        return not (
            self.autocorrelation > _STRONG_AUTOCORRELATION
            or self._has_shift
            or self._differ(*self._halves, confidence)
        )

    @property
    def means(self) -> np.ndarray:
        return self.rate(self.warm_up, SEGMENTS)

    @property
    def moments(self) -> Moments:
        """Those of the runs' means, widened by `autocorrelation`, since only calm slow runs pass for settled."""
        size, mean, squares, cubes = Moments.of(self.means)
        widening = 1 + max(self.autocorrelation, 0.0)
        return Moments(size, mean, widening * squares, widening * cubes)

    @property
    def extremes(self) -> tuple[float, float]:
        return float(self.means.min()), float(self.means.max())

    @property
    def truncated(self) -> float:
        ended = self.groups["episodes"].sum() - len(self.groups)
        return min(float(self.groups["truncated"].sum() / max(ended, 1)), 1.0)

    @property
    def notes(self) -> tuple[str, ...]:
        if self.is_settled:
            return ()
        length = SEGMENTS * self.groups["size"][0]
        return (
            f"After {length:,} steps of a run the reward per step is still changing, so its long-run value is "
            "unknown. Give more steps, or try exact=True. If it never settles, something in the state grows "
            "without end.",
        )


def play_averages(runner: EpisodeRunner, runs: int | None, steps: int | None) -> Averages:
    """Play about `steps` in all. With no number given, runs that have not settled are played again, longer."""
    total = steps or int(DEFAULT_STEPS / runner.contest.cost)
    count = runs or max(round(total ** (1 / 3) / 2), _FEWEST_RUNS)
    if count > MAX_RUNS:
        raise TooLargeError(
            f"Under average=True, episodes= counts long runs, at most {MAX_RUNS:,}. Give steps= instead."
        )
    length = max(total // count, SEGMENTS if steps else _SHORTEST_DEFAULT)
    averages = _play(runner, count, length)
    was_trusted = False
    for lengthening in range(0 if steps else _LENGTHENINGS):
        is_trusted = averages.is_settled and averages.autocorrelation <= _SOME_AUTOCORRELATION
        # What look like classes may be a slow failure that struck some runs early, so they must show twice.
        if is_trusted and (was_trusted or not averages.has_recurrent_classes):
            break
        if lengthening == _LENGTHENINGS - 1 and averages.is_drifting:
            break
        fewer = runs or min(max(count // 2, _FEWEST_LONG_RUNS), count)
        length = 4 * count * length // fewer
        count = fewer
        averages = _play(runner, count, length)
        was_trusted = is_trusted
    return averages


def _play(runner: EpisodeRunner, count: int, length: int) -> Averages:
    sheet = np.zeros(count, sheet_dtype(RUN, runner.contest.task.metric_names))
    sheet["first"] = np.arange(count)
    sheet["size"] = length // SEGMENTS
    with progress("Evaluating", count * length) as update:
        runner.fill(sheet, lambda: update(sheet["steps"].sum()), count * length)
    if not np.isfinite(sheet["rewards"]).all():
        raise PlayoutError("A run's total reward is too large for a float. Scale the rewards down.")
    return Averages(sheet)
