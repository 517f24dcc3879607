"""Running a comparison's entries, choosing the best of each one's settings, and ranking them."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from playout.errors import PlayoutError
from playout.experiments.comparing.differences import across_seeds, paired_difference, unpaired_difference
from playout.experiments.comparing.entries import Entry
from playout.experiments.comparing.result import Row
from playout.experiments.comparing.result_cache import ResultCache
from playout.experiments.comparing.trials import Budget, Outcome, Trial, run_trials
from playout.experiments.evaluate import estimate_from
from playout.experiments.scoring.contest import Contest
from playout.experiments.scoring.payload import Payload
from playout.loading import as_policy, policy_from_bytes
from playout.parallel.executors import as_executor
from playout.policies.policy import Policy
from playout.problems.load import prepare
from playout.stats.estimate import Estimate
from playout.util.progress import progress

_BATCH = 256  # Settings whose episodes and curves are in memory at once.


class TrialRunner:
    """Runs entries and turns their outcomes into rows."""

    def __init__(
        self,
        contest: Contest,
        budget: Budget,
        confidence: float,
        return_range: tuple[float, float] | None,
        executor: Any,
        cache: ResultCache | None,
        exact: bool,
    ) -> None:
        self.task = contest.task
        self.contest = Payload(contest)
        self.budget = budget
        self.confidence = confidence
        self.return_range = return_range
        self.cache = cache
        self.executor = None if executor is None else as_executor(executor)
        self.exact = exact
        self.outcomes: dict[Row, list[Outcome]] = {}  # Those that were scored.

    def tune(
        self, candidates: Mapping[str, list[Entry]], seed: int, training: Sequence[int]
    ) -> tuple[list[Entry], dict[str, list[Row]]]:
        """Grid search: the best variant of each entry, and by name the rows of all the variants that were tried."""
        swept = [entry for variants in candidates.values() for entry in variants if entry.parameters]
        sweeps: dict[str, list[Row]] = {name: [] for name in candidates}
        for first in range(0, len(swept), _BATCH):
            for row in self.rows(swept[first : first + _BATCH], seed, training, is_final=False):
                sweeps[row.name].append(row)
        winners = [_winner(variants, sweeps[name]) for name, variants in candidates.items()]
        return winners, sweeps

    def rows(self, entries: Sequence[Entry], seed: int, training: Sequence[int], is_final: bool) -> list[Row]:
        """A row for each entry, scored with `seed`. Only final rows keep their curves, samples and a learned policy."""
        plans = [self._trials(entry, seed, training, is_final) for entry in entries]
        trials = [trial for plan in plans for trial in plan]
        outcomes = iter(self._run(trials, "Comparing" if is_final else "Tuning"))
        rows = [
            self._row(entry, [next(outcomes) for _ in plan], seed, training if entry.learns else ())
            for entry, plan in zip(entries, plans)
        ]
        if not is_final:
            self.outcomes.clear()
            for row in rows:
                row.curves = ()
        return rows

    def _trials(self, entry: Entry, seed: int, training: Sequence[int], is_final: bool) -> list[Trial]:
        """One trial for a policy, and one for each training seed for a method."""
        if entry.error:
            return []
        payload = Payload(entry)
        seeds: Sequence[int | None] = training if entry.learns else [None]
        return [
            Trial(self.contest, payload, self.budget, seed, each, is_final and number == 0, self.exact)
            for number, each in enumerate(seeds)
        ]

    def _run(self, trials: list[Trial], label: str) -> list[Outcome]:
        """The trials' outcomes, from the cache where it has them."""
        cache = self.cache
        paths = [cache.path_for(trial) if cache else None for trial in trials]
        outcomes = {}
        for i, path in enumerate(paths):
            stored = cache.read(path) if cache and path else None
            if stored:
                outcomes[i] = stored
        missing = [i for i in range(len(trials)) if i not in outcomes]
        with progress(label, len(trials)) as update:

            def finish(position: int, outcome: Outcome) -> None:
                path = paths[missing[position]]
                if cache and path and outcome.is_scored:
                    cache.write(path, outcome)
                outcomes[missing[position]] = outcome
                update(len(outcomes))

            run_trials([trials[i] for i in missing], self.executor, finish, lambda: update(len(outcomes)))
        return [outcomes[i] for i in range(len(trials))]

    def _row(self, entry: Entry, outcomes: list[Outcome], seed: int, training: Sequence[int]) -> Row:
        seconds = sum(outcome.seconds for outcome in outcomes)
        row = Row(
            entry.name,
            seconds=seconds,
            parameters=entry.parameters,
            seeds=training,
            sign=self.task.objective.sign,
        )
        curves = [outcome.curve for outcome in outcomes if outcome.curve]
        is_trained = 0 < len(curves) == len(outcomes)
        if is_trained:
            row.curves = curves
        scored = [outcome for outcome in outcomes if outcome.is_scored]
        error = entry.error or next((outcome.error for outcome in outcomes if outcome.error), None)
        if is_trained or not error:
            row.find_policy = functools.partial(_policy, entry, outcomes[0].policy, self.task.problem)
        if error and not (is_trained and scored):
            row.error = error
            return row
        row.unscored = {each: outcome.error for each, outcome in zip(training, outcomes) if outcome.error}
        try:
            row.scores = [self._score(outcome, self.confidence) for outcome in outcomes]
        except PlayoutError as fault:
            row.error = str(fault)
            return row
        self.outcomes[row] = scored
        row.estimate = across_seeds(row.scores, self.confidence)
        row.estimate.title = f"{row.label} on {self.task.name}: {self.task.objective}"
        row.estimate.options = self.task.settings() | {"policy": row.label, "seed": seed}
        return row

    def _score(self, outcome: Outcome, confidence: float) -> Estimate:
        if outcome.exact is not None:
            return outcome.exact
        if outcome.sample is None:
            return Estimate(math.nan, -math.inf, math.inf, confidence, notes=[str(outcome.error)])
        return estimate_from(outcome.sample, confidence, self.return_range, self.task.objective)

    def _difference(self, row: Row, best: Row, confidence: float) -> Estimate:
        """How much more reward `row` earns. It is paired if both were simulated."""
        sides = self.outcomes[row], self.outcomes[best]
        if not any(outcome.exact for side in sides for outcome in side):
            ours, theirs = ([outcome.sample for outcome in side if outcome.sample] for side in sides)
            return paired_difference(ours, theirs, confidence)
        scores = [[self._score(outcome, confidence) for outcome in side] for side in sides]
        value, top = (across_seeds(side, confidence) for side in scores)
        return unpaired_difference(value, top, confidence).signed(row.sign)

    def rank(self, rows: list[Row], optimum: Estimate | None) -> list[Row]:
        """The rows from the best down, each with its difference from the best and its gap to the optimum."""
        rows = sorted(rows, key=lambda row: row.standing)
        scored = [(row, row.estimate) for row in rows if row.estimate]
        # Any entry might have come out on top, so the differences of all pairs must hold at once (Bonferroni).
        jointly = 1 - (1 - self.confidence) / max(math.comb(len(scored), 2), 1)
        for row, value in scored:
            if row is rows[0]:
                row.difference = Estimate(
                    0.0, 0.0, 0.0, jointly, standard_error=0.0, title="Paired difference"
                )
            else:
                row.difference = self._difference(row, rows[0], jointly)
                if row.unscored or rows[0].unscored:
                    row.difference.low, row.difference.high = -math.inf, math.inf
            row.tied = row.difference.high >= 0 and bool(row.unscored) == bool(rows[0].unscored)
            row.difference = row.difference.signed(row.sign)  # The samples hold rewards.
            if optimum:
                best, own = optimum.signed(row.sign), value.signed(row.sign)
                ends = best.mean - own.mean, best.low - own.high, best.high - own.low
                row.gap = Estimate(
                    *ends,
                    value.confidence,
                    value.standard_error,
                    exact=value.exact,
                    title="Gap to the optimum",
                )
        return rows


def _policy(entry: Entry, learned: Policy | bytes | None, problem: Any) -> Policy:
    if not entry.learns:
        contender = entry.contender  # A pickle leaves it unbound.
        return contender if isinstance(contender, Policy) else as_policy(contender, prepare(problem))
    if learned is None:
        raise PlayoutError(f"The policy of {entry.name} could not be saved. Train it with po.learn.")
    if not isinstance(learned, bytes):
        return learned
    return policy_from_bytes(learned, problem, getattr(entry.contender, "network", None))


def _winner(variants: list[Entry], sweep: list[Row]) -> Entry:
    if not sweep:  # The grid has none of this entry's options.
        return variants[0]
    entry, row = min(zip(variants, sweep), key=lambda pair: pair[1].standing)
    if row.estimate:
        return entry
    return Entry(entry.name, error=f"Every setting failed. For {row.label}: {row.error}")
