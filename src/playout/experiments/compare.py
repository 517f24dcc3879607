"""`po.compare`: which policy to use, and how far it is from the best possible."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from playout.dp.evaluation import best_possible
from playout.errors import ModelError, PlayoutError
from playout.experiments.comparing.entries import Entry, checked_grid, named, suitable, variants
from playout.experiments.comparing.result import Comparison, Row, Setting
from playout.experiments.comparing.result_cache import ResultCache
from playout.experiments.comparing.trials import Budget
from playout.experiments.evaluate import bounded_estimate
from playout.experiments.scoring.contest import Contest
from playout.problems.load import prepare
from playout.runtime.cache import digest
from playout.runtime.random import settle_seed
from playout.stats.estimate import Estimate
from playout.util.options import real, span, whole

if TYPE_CHECKING:
    from playout.util.files import PathLike


import math
import tempfile
from pathlib import Path

from playout.experiments.comparing.differences import across_seeds, paired_difference
from playout.experiments.comparing.trials import Outcome, Trial, run_trials
from playout.experiments.evaluate import Sample, estimate_from
from playout.experiments.scoring.payload import Payload
from playout.loading import as_policy, load
from playout.parallel.executors import as_executor
from playout.policies.policy import Policy
from playout.util.progress import progress

MAX_SEEDS = 10_000
_BATCH = 256  # Settings whose episodes and curves are in memory at once.


def compare(
    problem: Any,
    entries: Any = None,
    *,
    seeds: int | Iterable[int] = 5,
    train_steps: int | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    opponent: Any = None,
    return_range: tuple[float, float] | None = None,
    confidence: float = 0.95,
    max_states: int = 500_000,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
) -> Comparison:
    """Score policies, planners and learning methods on the same luck, under the problem's objective and time limit.

    - `entries`: `{name: policy or method}`, or a list. By default, the methods that suit the problem.
    - `seeds`, `train_steps`: how often, or with which seeds, each method is trained, and for how long.
    - `episodes`, `steps`, `return_range`, `confidence`: as for `po.evaluate`, for each scoring.
    - `grid`: `{option: values}`. Each rule, planner or method that has the option is tuned over the values, and its
      best setting is then scored afresh.
    - `opponent`: in a game, whom every entry plays. By default, "random".
    - `max_states`: the largest problem whose exact optimum is sought; 0 for none.
    - `executor`: a `concurrent.futures` executor or a Dask `Client` to run on, in place of this machine's cores.
    - `checkpoint`: a folder that keeps finished runs, so that the same call takes up where it stopped.
    """
    budgets = {"train_steps": train_steps, "episodes": episodes, "steps": steps}
    budget = Budget(*(None if value is None else whole(name, value) for name, value in budgets.items()))
    confidence = real("confidence", confidence, 0, 1, strict=True)
    return_range = span("return_range", return_range)
    task, max_states = prepare(problem), whole("max_states", max_states, 0)
    contest = Contest.of(task, "random", "random" if task.is_game and opponent is None else opponent)
    cache = None if checkpoint is None else ResultCache(checkpoint, task)
    seed = cache.settle_seed(seed) if cache else settle_seed(seed)
    training = _training_seeds(seeds, seed)
    runner = TrialRunner(contest, budget, confidence, return_range, executor, cache)

    given, grid = {} if entries is None else named(entries), checked_grid(grid or {})
    optimum = functools.cache(lambda: _optimum(contest, max_states))
    candidates = variants(given or suitable(task, optimum()[0] is not None), grid, task)
    swept = [entry for listed in candidates.values() for entry in listed if entry.parameters]
    tuning = _derived(seed, "tuning"), [_derived(each, "tuning") for each in training]
    batches = (swept[first : first + _BATCH] for first in range(0, len(swept), _BATCH))
    tuned = [row for batch in batches for row in runner.rows(batch, *tuning, is_final=False)]
    sweeps = {name: [pair for pair in zip(swept, tuned) if pair[0].name == name] for name in candidates}
    finalists = [_winner(sweeps[name]) if sweeps[name] else listed[0] for name, listed in candidates.items()]
    rows = runner.rows(finalists, seed, training, is_final=True)
    for row in rows:
        row.sweep = [Setting(tried.parameters, tried.estimate, tried.error) for _, tried in sweeps[row.name]]
        row.seconds += sum(tried.seconds for _, tried in sweeps[row.name])
    rows = runner.rank(rows, optimum()[0])

    options = task.settings() | {"entries": {entry.name: entry.settings for entry in finalists}}
    options |= {"grid": grid} if grid else {}
    options |= {"opponent": contest.opponent.name} if contest.opponent else {}
    options |= {"seeds": training if isinstance(seeds, Iterable) else len(training), **budget._asdict()}
    options |= {
        "return_range": return_range,
        "confidence": confidence,
        "max_states": max_states,
        "seed": seed,
    }
    against = f", against {contest.opponent.name}" if contest.opponent else ""
    limit = f", cut at {task.objective.time_limit:,} steps" if task.objective.time_limit else ""
    title = f"Comparison on {task.name}: {task.objective}{limit}{against}"
    return Comparison(rows, optimum()[0], title, [*_notes(rows, len(training)), *optimum()[1]], options)


def _derived(seed: int, purpose: Any) -> int:
    return int(digest(seed, purpose)[:12], 16)


def _training_seeds(seeds: Any, seed: int) -> list[int]:
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        listed = [_derived(seed, number) for number in range(min(whole("seeds", seeds), MAX_SEEDS + 1))]
    else:
        listed = [whole("Each of seeds", each, 0) for each, _ in zip(seeds, range(MAX_SEEDS + 1))]
    if not 0 < len(set(listed)) == len(listed) <= MAX_SEEDS:
        raise PlayoutError(
            f"seeds must be a count or a list of different seeds, from 1 to {MAX_SEEDS:,} of them."
        )
    return listed


def _winner(sweep: list[tuple[Entry, Row]]) -> Entry:
    entry, row = min(sweep, key=lambda pair: pair[1].standing)
    if row.estimate:
        return entry
    return Entry(entry.name, error=f"Every setting failed. For {row.label}: {row.error}")


def _optimum(contest: Contest, max_states: int) -> tuple[Estimate | None, list[str]]:
    """The best possible value, or a note on why it is unknown."""
    if not max_states:
        return None, []
    task, opponent = contest.task, contest.opponent
    try:
        limit = max(max_states // 100, 1) if contest.is_python else max_states
        notes = ["The optimum is the best reply to this opponent, which may earn more than minimax."]
        best = best_possible(task, opponent=opponent, max_states=limit)
        return bounded_estimate(best), notes if opponent else []
    except ModelError as error:
        return None, [f"The optimum is unknown, because of a fault: {error}"]
    except PlayoutError as error:
        return None, [f"The optimum is unknown. {str(error).splitlines()[0]}"]


def _notes(rows: Sequence[Row], seeds: int) -> Iterator[str]:
    if any(row.seeds and row.estimate for row in rows):
        if seeds == 1:
            yield "Each method was trained once, so its interval is for that one policy, not for the method."
        else:
            yield f"Each method was trained with {seeds} seeds, and its interval allows for their spread."
    for row in rows:
        for option, value in row.parameters.items():
            tried = [setting.parameters[option] for setting in row.sweep]
            is_scale = all(type(each) in (int, float) for each in tried) and len(set(tried)) > 2
            if is_scale and value in (min(tried), max(tried)):
                yield f"The best {option} for {row.name} is at the edge of the grid: try beyond {value}."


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
    ) -> None:
        self.task, self.contest, self.budget = contest.task, Payload(contest), budget
        self.confidence, self.return_range, self.cache = confidence, return_range, cache
        self.executor = None if executor is None else as_executor(executor)
        self.samples: dict[Row, list[Sample]] = {}

    def rows(self, entries: Sequence[Entry], seed: int, training: Sequence[int], is_final: bool) -> list[Row]:
        """A row for each entry, scored with `seed`."""
        plans = []
        for entry in entries:
            seeds: Sequence[int | None] = [] if entry.error else training if entry.learns else [None]
            trial = functools.partial(Trial, self.contest, Payload(entry), self.budget, seed)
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
        cache = self.cache
        places = [cache.place(trial) if cache else None for trial in trials]
        outcomes = {
            i: kept for i, path in enumerate(places) if cache and path and (kept := cache.recall(path))
        }
        missing = [i for i in range(len(trials)) if i not in outcomes]
        with progress(label, len(trials)) as update:

            def finish(position: int, outcome: Outcome) -> None:
                if cache and (path := places[missing[position]]) and outcome.sample:
                    cache.keep(path, outcome)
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
