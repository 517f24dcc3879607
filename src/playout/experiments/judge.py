"""Running a comparison's entries, and ranking them."""

from __future__ import annotations

import functools
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from playout.errors import PlayoutError
from playout.experiments.comparison import Row
from playout.experiments.entries import Entry
from playout.experiments.evaluate import Sample, estimate_from
from playout.experiments.executors import as_executor
from playout.experiments.ledger import Ledger
from playout.experiments.parcel import Parcel
from playout.experiments.scoring import Contest
from playout.experiments.standings import across_seeds, paired_difference
from playout.experiments.trials import Budget, Outcome, Trial, run_trials
from playout.policies.forms import as_policy
from playout.policies.load import load
from playout.policies.policy import Policy
from playout.problems.load import prepare
from playout.stats.estimate import Estimate
from playout.util.progress import progress


class Judge:
    """Runs entries and turns their outcomes into rows."""

    def __init__(
        self,
        contest: Contest,
        budget: Budget,
        confidence: float,
        return_range: tuple[float, float] | None,
        executor: Any,
        ledger: Ledger | None,
    ) -> None:
        self.task, self.contest, self.budget = contest.task, Parcel(contest), budget
        self.confidence, self.return_range, self.ledger = confidence, return_range, ledger
        self.executor = None if executor is None else as_executor(executor)
        self.samples: dict[Row, list[Sample]] = {}

    def rows(self, entries: Sequence[Entry], seed: int, training: Sequence[int], is_final: bool) -> list[Row]:
        """A row for each entry, scored with `seed`."""
        plans = []
        for entry in entries:
            seeds: Sequence[int | None] = [] if entry.error else training if entry.learns else [None]
            trial = functools.partial(Trial, self.contest, Parcel(entry), self.budget, seed)
            plans.append([trial(each, is_final and number == 0) for number, each in enumerate(seeds)])
        outcomes = iter(
            self._run([trial for plan in plans for trial in plan], "Comparing" if is_final else "Tuning")
        )
        rows = [
            self._row(entry, [next(outcomes) for _ in plan], seed, training if entry.learns else ())
            for entry, plan in zip(entries, plans)
        ]
        for row in rows:
            row.curves = row.curves if is_final else ()
        if not is_final:
            self.samples.clear()
        return rows

    def _run(self, trials: list[Trial], label: str) -> list[Outcome]:
        ledger = self.ledger
        places = [ledger.place(trial) if ledger else None for trial in trials]
        outcomes = {
            i: kept for i, path in enumerate(places) if ledger and path and (kept := ledger.recall(path))
        }
        missing = [i for i in range(len(trials)) if i not in outcomes]
        with progress(label, len(trials)) as update:

            def finish(position: int, outcome: Outcome) -> None:
                if ledger and (path := places[missing[position]]) and outcome.sample:
                    ledger.keep(path, outcome)
                outcomes[missing[position]] = outcome
                update(len(outcomes))

            run_trials([trials[i] for i in missing], self.executor, finish, lambda: update(len(outcomes)))
        return [outcomes[i] for i in range(len(trials))]

    def _row(self, entry: Entry, outcomes: list[Outcome], seed: int, training: Sequence[int]) -> Row:
        row = Row(
            entry.name, seconds=sum(outcome.seconds for outcome in outcomes), parameters=entry.parameters
        )
        row.seeds, row.curves = training, [outcome.curve for outcome in outcomes if outcome.curve]
        is_trained = 0 < len(row.curves) == len(outcomes)
        row.curves = row.curves if is_trained else ()
        samples = [outcome.sample for outcome in outcomes if outcome.sample]
        error = entry.error or next((outcome.error for outcome in outcomes if outcome.error), None)
        if is_trained or not error:
            row.find_policy = functools.partial(_policy, entry, outcomes[0].policy, self.task.problem)
        if error and not (is_trained and samples):
            row.error = error
            return row
        row.unscored = {each: outcome.error for each, outcome in zip(training, outcomes) if outcome.error}
        try:
            row.scores = [self._score(outcome) for outcome in outcomes]
        except PlayoutError as fault:
            row.error = str(fault)
            return row
        self.samples[row], row.estimate = samples, across_seeds(row.scores)
        row.estimate.title = f"{row.label} on {self.task.name}: {self.task.objective}"
        row.estimate.options = self.task.settings() | {"policy": row.label, "seed": seed}
        return row

    def _score(self, outcome: Outcome) -> Estimate:
        if outcome.sample is None:
            return Estimate(math.nan, -math.inf, math.inf, self.confidence, notes=[str(outcome.error)])
        return estimate_from(outcome.sample, self.confidence, self.return_range)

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
                row.difference = paired_difference(self.samples[row], self.samples[rows[0]], jointly)
                if row.unscored or rows[0].unscored:
                    row.difference.low, row.difference.high = -math.inf, math.inf
            row.tied = row.difference.high >= 0 and bool(row.unscored) == bool(rows[0].unscored)
            if optimum:
                ends = optimum.mean - value.mean, optimum.low - value.high, optimum.high - value.low
                row.gap = Estimate(*ends, self.confidence, value.standard_error, title="Gap to the optimum")
        return rows


def _policy(entry: Entry, learned: Policy | bytes | None, problem: Any) -> Policy:
    if not entry.learns:
        contender = entry.contender  # A pickle leaves it unbound.
        return contender if isinstance(contender, Policy) else as_policy(contender, prepare(problem))
    if learned is None:
        raise PlayoutError(f"The policy of {entry.name} could not be saved. Train it with po.learn.")
    if not isinstance(learned, bytes):
        return learned
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "policy").write_bytes(learned)
        return load(path, problem, getattr(entry.contender, "network", None))
