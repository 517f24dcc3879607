"""An entry's value across its seeds, and its difference from another under common random numbers."""

import dataclasses
import math
import operator
from collections.abc import Sequence

import numpy as np

from playout.experiments.evaluate import Sample
from playout.experiments.scoring.averages import Averages
from playout.experiments.scoring.episodes import SEGMENTS
from playout.stats.estimate import Estimate, Metrics
from playout.stats.intervals import Moments, bounded_interval, student_interval, t_quantile


def across_seeds(scores: Sequence[Estimate], confidence: float) -> Estimate:
    """A method's mean score. The seeds share their episodes, so averaging them does not lessen that error."""
    if failed := [score for score in scores if math.isnan(score.mean)]:
        rest = across_seeds([score for score in scores if not math.isnan(score.mean)], confidence)
        note = (
            f"{len(failed)} of its {len(scores)} seeds gave a policy that could not be scored, so the method's value "
            f"is unknown. The others earned {rest.brief()}. {failed[0].notes[0]}"
        )
        return dataclasses.replace(rest, low=-math.inf, high=math.inf, notes=[note, *rest.notes])
    if len(scores) == 1:
        return dataclasses.replace(scores[0])
    means, lows, highs, errors, truncated = np.transpose(
        [(score.mean, score.low, score.high, score.standard_error, score.truncated) for score in scores]
    )
    seeds = Moments.of(means)
    half_width = _seed_half_width(means, confidence)
    return Estimate(
        seeds.mean,
        seeds.mean - math.hypot(half_width, (means - lows).mean()),
        seeds.mean + math.hypot(half_width, (highs - means).mean()),
        confidence,
        standard_error=math.hypot(seeds.standard_error, errors.mean()),
        episodes=sum(score.episodes for score in scores),
        steps=sum(score.steps for score in scores),
        truncated=float(truncated.mean()),
        facts={"seeds": f"{len(scores)}, which scored from {means.min():.6g} to {means.max():.6g}"},
        notes=list(dict.fromkeys(note for score in scores for note in score.notes)),
        metrics=_MetricsAcrossSeeds([score.metrics for score in scores], confidence),
    )


class _MetricsAcrossSeeds(Metrics):
    """The mean of each metric, and of each ratio, over a method's seeds."""

    def __init__(self, by_seed: Sequence[Metrics], confidence: float) -> None:
        super().__init__(by_seed[0].names)
        self._by_seed = by_seed
        self._confidence = confidence

    def _estimate(self, name: str) -> Estimate:
        return self._mean([metrics[name] for metrics in self._by_seed])

    def _ratio(self, numerator: str, denominator: str) -> Estimate:
        return self._mean([metrics.ratio(numerator, denominator) for metrics in self._by_seed])

    def _mean(self, estimates: Sequence[Estimate]) -> Estimate:
        undefined = [estimate for estimate in estimates if math.isnan(estimate.mean)]
        return undefined[0] if undefined else across_seeds(estimates, self._confidence)


def paired_difference(ours: Sequence[Sample], theirs: Sequence[Sample], confidence: float) -> Estimate:
    """How much more one entry earns than another, each with a sample per seed, on the episodes that all played."""
    samples = [*ours, *theirs]
    sizes, means = _in_common(samples)
    mine, other = means[: len(ours)], means[len(ours) :]
    gaps = mine.mean(axis=0) - other.mean(axis=0)
    count, mean, squares, cubes = Moments.pooled(sizes, gaps)
    share = len(sizes) / count  # A group stands for as many episodes as it holds.
    moments = Moments(len(sizes), mean, squares * share, cubes * share)
    if count < 2 or not all(sample.is_settled for sample in samples):
        low, high = -math.inf, math.inf
    elif np.ptp(gaps) > 1e-9 * abs(means).max():
        low, high = student_interval(moments, confidence)
        # Our rare losses and their rare gains could each lower the difference without limit, and the reverse.
        tails = [sample.heavy_tails for sample in ours] + [sample.heavy_tails[::-1] for sample in theirs]
        is_open = np.any(tails, axis=0)
        low = -math.inf if is_open[0] else low
        high = math.inf if is_open[1] else high
    elif any(
        sample.groups["is_random"].any() for sample in samples
    ):  # They may yet differ in a rare episode.
        scale = max(1.0, *(abs(extreme) for sample in samples for extreme in sample.extremes))
        low, high = bounded_interval(Moments(count, mean), confidence, mean - scale, mean + scale)
    else:
        low = high = mean
    by_seed = [np.average(side, axis=1, weights=sizes) for side in (mine, other)]
    half_width = math.hypot(*(_seed_half_width(side, confidence) for side in by_seed))
    errors = [Moments.of(side).standard_error for side in by_seed if len(side) > 1]
    error_allowance = ours[0].error_allowance + theirs[0].error_allowance
    return Estimate(
        mean,
        mean - math.hypot(half_width, mean - low) - error_allowance,
        mean + math.hypot(half_width, high - mean) + error_allowance,
        confidence,
        standard_error=math.hypot(moments.standard_error, *errors),
        episodes=int(count),
        title="Paired difference",
    )


def unpaired_difference(ours: Estimate, theirs: Estimate, confidence: float) -> Estimate:
    """One value less another, where they share no random numbers. Each interval holds with `confidence`."""
    is_exact = ours.exact and theirs.exact
    combine = operator.add if ours.exact or theirs.exact else math.hypot
    mean = ours.mean - theirs.mean
    return Estimate(
        mean,
        mean - combine(ours.mean - ours.low, theirs.high - theirs.mean),
        mean + combine(ours.high - ours.mean, theirs.mean - theirs.low),
        1.0 if is_exact else confidence,
        standard_error=math.hypot(ours.standard_error, theirs.standard_error),
        exact=is_exact,
        title="Difference",
    )


def _seed_half_width(means: np.ndarray, confidence: float) -> float:
    """The half-width due to training. Half-widths add in squares, each with its own quantile (Banerjee 1961)."""
    if len(means) < 2:
        return 0.0
    return t_quantile(confidence, len(means) - 1) * Moments.of(means).standard_error


def _in_common(samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """The sizes of the groups that all the samples have, and each sample's mean in each."""
    count = min(len(sample.groups) for sample in samples)
    if runs := [sample for sample in samples if isinstance(sample, Averages)]:
        warm_up = max(sample.warm_up for sample in runs)
        return np.ones(count), np.array([sample.rate(warm_up, SEGMENTS)[:count] for sample in runs])
    last_sizes = {int(sample.groups["size"][count - 1]) for sample in samples}
    if len(last_sizes) > 1:  # Some sample stopped within that group.
        count -= 1
    return samples[0].groups["size"][:count], np.array([sample.means[:count] for sample in samples])
