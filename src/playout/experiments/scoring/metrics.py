"""The metrics of a simulated score and of an exact one, and the ratio of two."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from playout.errors import UnboundedError
from playout.experiments.scoring.averages import Averages
from playout.experiments.scoring.episodes import SEGMENTS, metric_names_of, metric_sheet
from playout.experiments.scoring.totals import Totals
from playout.stats.estimate import Estimate, Metrics
from playout.stats.intervals import Moments, bounded_interval, student_interval


class SampledMetrics(Metrics):
    """The metrics on a sample's score sheet. `estimate` turns one's own sample into its estimate."""

    def __init__(self, sample: Totals | Averages, estimate: Callable[[Totals | Averages], Estimate]) -> None:
        super().__init__(metric_names_of(sample.groups))
        self._sample = sample
        self._estimate_from = estimate

    def _sample_of(self, name: str) -> Totals | Averages:
        sheet = metric_sheet(self._sample.groups, name)
        return Totals(sheet, 0.0) if isinstance(self._sample, Totals) else Averages(sheet)

    def _estimate(self, name: str) -> Estimate:
        estimate = self._estimate_from(self._sample_of(name))
        if estimate.truncated > self._sample.truncated:
            length = estimate.steps / estimate.episodes
            estimate.notes = [
                *estimate.notes,
                f"Episodes were stopped after about {length:,.0f} steps, once discounting made the rest "
                "negligible, so this total covers only those. Set a horizon, or average=True.",
            ]
        return estimate

    def _ratio(self, numerator: str, denominator: str) -> Estimate:
        """The delta method (Cochran 1977, chapter 6) on the residuals `top - ratio * bottom` of each group."""
        top, bottom = self._sample_of(numerator), self._sample_of(denominator)
        if isinstance(top, Averages) and isinstance(bottom, Averages):
            warm_up = max(top.warm_up, bottom.warm_up)
            tops, bottoms = top.rate(warm_up, SEGMENTS), bottom.rate(warm_up, SEGMENTS)
            sizes = np.ones(len(tops))
        else:
            tops, bottoms, sizes = top.means, bottom.means, top.groups["size"]
        scale = float(np.average(bottoms, weights=sizes))
        ratio = float(np.average(tops, weights=sizes)) / scale
        residuals = (tops - ratio * bottoms) / scale
        count, _, squares, cubes = Moments.pooled(sizes, residuals)
        share = len(sizes) / count  # A group stands for as many episodes as it holds.
        moments = Moments(len(sizes), 0.0, squares * share, cubes * share)

        over, under = self[numerator], self[denominator]
        doubt = max(under.high - under.mean, under.mean - under.low) / abs(scale)
        if not (doubt < 1 and math.isfinite(over.high - over.low)):
            below, above = -math.inf, math.inf
        elif np.ptp(residuals) > 1e-9 * abs(ratio):
            # As in Fieller's interval, doubt about the denominator widens it.
            ends = student_interval(moments, over.confidence)
            below, above = (end / math.sqrt(1 - doubt**2) for end in ends)
        elif top.groups["is_random"].any() and numerator != denominator:  # A rare episode may yet differ.
            largest = max(1.0, *map(abs, top.extremes)) / abs(scale)
            below, above = bounded_interval(Moments(count, 0.0), over.confidence, -largest, largest)
        else:
            below = above = 0.0
        return dataclasses.replace(
            over,
            mean=ratio,
            low=ratio + below,
            high=ratio + above,
            standard_error=moments.standard_error,
            notes=list(dict.fromkeys([*top.notes, *bottom.notes])),
        )


class ExactMetrics(Metrics):
    """Metrics that `score(name)` finds exactly. Each costs as much as the score itself."""

    def __init__(self, names: Sequence[str], score: Callable[[str], Estimate]) -> None:
        super().__init__(names)
        self._score = score

    def __getstate__(self) -> dict[str, Any]:
        return {"names": self.names, "_found": dict(self)}

    def _estimate(self, name: str) -> Estimate:
        try:
            return self._score(name)
        except UnboundedError:
            note = "Episodes may never end, so it has no finite total. Set a horizon, or average=True."
            return Estimate(math.nan, -math.inf, math.inf, 1.0, notes=[note])

    def _ratio(self, numerator: str, denominator: str) -> Estimate:
        top, bottom = self[numerator], self[denominator]
        corners = [-math.inf, math.inf]
        if not bottom.low <= 0 <= bottom.high:
            corners = [over / under for over in (top.low, top.high) for under in (bottom.low, bottom.high)]
        return dataclasses.replace(top, mean=top.mean / bottom.mean, low=min(corners), high=max(corners))
