"""The runs of a comparison: each trains an entry if it learns, and scores it."""

from __future__ import annotations

import dataclasses
import functools
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.comparing.entries import describe
from playout.experiments.evaluate import Sample, exact_estimate, simulate
from playout.experiments.learn import drive, learning_curve, make_clock
from playout.experiments.scoring.contest import Contest
from playout.experiments.scoring.episodes import RUN
from playout.experiments.scoring.payload import Payload, own_modules
from playout.experiments.scoring.runner import EpisodeRunner, play_rows, replays
from playout.loading import as_policy, policy_to_bytes
from playout.parallel import thread_count
from playout.parallel.executors import run_on_executor
from playout.parallel.processes import HelperProcesses
from playout.parallel.turns import run_in_turns
from playout.policies.policy import Policy
from playout.stats.estimate import Estimate


class Budget(NamedTuple):
    """The user's limits on each training and each scoring, where they gave any."""

    train_steps: int | None
    episodes: int | None
    steps: int | None


class Trial(NamedTuple):
    """One run. The `entry` and the `contest`, whose policy is a stand-in, travel as payloads."""

    contest: Payload
    entry: Payload
    budget: Budget
    scoring_seed: int
    training_seed: int | None = None
    keeps_policy: bool = False
    exact: bool = False


@dataclasses.dataclass
class Outcome:
    """What a trial gave. A learned `policy` that has been in a file or another process is its saved bytes."""

    sample: Sample | None = None
    seconds: float = 0.0
    curve: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    policy: Policy | bytes | None = None
    error: str | None = None
    exact: Estimate | None = None
    """In place of a sample."""

    @property
    def is_scored(self) -> bool:
        return self.sample is not None or self.exact is not None

    @property
    def saved_policy(self) -> bytes | None:
        if not isinstance(self.policy, Policy):
            return self.policy
        with suppress(PlayoutError):
            return policy_to_bytes(self.policy)
        return None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"policy": self.saved_policy}


def attempt(
    trial: Trial, between_slices: Callable[[], None] = lambda: None, cores: int = 1, executor: Any = None
) -> Outcome:
    """Train the entry if it learns, and score it. A failure becomes the outcome's `error`."""
    contest = trial.contest.contents
    entry = trial.entry.contents
    outcome = Outcome()
    began = time.perf_counter()

    def between() -> None:
        """Stop the clock between slices, since that may mean waiting for a turn."""
        paused = time.perf_counter()
        between_slices()
        outcome.seconds -= time.perf_counter() - paused

    try:
        policy = entry.contender
        if trial.training_seed is not None:
            clock, _ = make_clock(policy, contest.task, None, trial.budget.train_steps)
            with closing(policy.learner(contest.task, clock, trial.training_seed)) as learner:
                drive(learner, between)
            policy = learner.policy()
            outcome.curve = learning_curve(learner)
            outcome.policy = policy if trial.keeps_policy else None
        contest = dataclasses.replace(contest, policy=as_policy(policy, contest.task))
        outcome.exact = _exactly(contest) if trial.exact else None
        if outcome.exact is None:
            runner = EpisodeRunner(contest, trial.scoring_seed, executor, cores, between)
            outcome.sample = simulate(runner, trial.budget.episodes, trial.budget.steps)
    except Exception as error:
        outcome.error = describe(error)
    outcome.seconds = max(outcome.seconds + time.perf_counter() - began, 0.0)
    return outcome


def _exactly(contest: Contest) -> Estimate | None:
    """The exact score with all its metrics, or None if it cannot be had. A true fault shows again in simulation."""
    with suppress(PlayoutError):
        estimate = exact_estimate(contest)
        list(estimate.metrics.values())  # They are found on first use, and that is work for this trial.
        return estimate
    return None


def run_trials(
    trials: Sequence[Trial],
    executor: futures.Executor | None,
    finish: Callable[[int, Outcome], None],
    tick: Callable[[], None],
) -> None:
    """Hand `finish` each trial's position and outcome, one at a time, as they come. Call `tick` now and then."""
    cores = thread_count()
    finishing = threading.Lock()

    def done(position: int, outcome: Outcome) -> None:
        with finishing:
            finish(position, outcome)

    def show() -> None:
        with finishing:
            tick()

    # Learning cannot be split, so it goes first. The scoring of a slow policy is split among all the workers.
    fixed = [i for i, trial in enumerate(trials) if trial.training_seed is None]
    split = [i for i in fixed if len(trials) == 1 or _is_slow(trials[i].entry.contents.contender)]
    whole = sorted(set(range(len(trials))) - set(fixed)) + sorted(set(fixed) - set(split))
    if executor is not None:
        _send(trials, whole, executor, done)
    elif whole:
        _run_locally(trials, whole, cores, done, show)
    for position in split:
        done(position, attempt(trials[position], show, cores, executor))


def _is_slow(policy: Policy) -> bool:
    return policy.cost > 100 or policy.is_python


def _run_locally(
    trials: Sequence[Trial],
    positions: list[int],
    cores: int,
    done: Callable[[int, Outcome], None],
    tick: Callable[[], None],
) -> None:
    """Run these trials on threads, or on helper processes if the problem holds the GIL."""
    count = min(cores, len(positions))
    is_python = trials[0].contest.contents.is_python
    cores_each = 1 if is_python else math.ceil(cores / count)

    def here(taken: Iterable[int], between_slices: Callable[[], None] = lambda: None) -> None:
        def between() -> None:
            between_slices()
            tick()

        for position in taken:
            done(position, attempt(trials[position], between, cores_each))

    def there(pool: futures.Executor, position: int) -> None:
        done(position, pool.submit(attempt, trials[position]).result())

    if not is_python:
        quick_first = sorted(positions, key=lambda position: trials[position].training_seed is not None)
        run_in_turns([functools.partial(here, [position]) for position in quick_first], cores)
        return
    contest = trials[0].contest
    blank = np.zeros(1, RUN)  # A little random play, on which each helper is tested.
    blank["size"] = 10
    played = None
    with suppress(PlayoutError):
        played = play_rows(contest, 0, blank)

    def is_ready(pool: futures.Executor) -> bool:
        return played is not None and replays(pool, contest, 0, blank, played)

    HelperProcesses(count - 1, own_modules).share(iter(positions), here, there, is_ready)


def _send(
    trials: Sequence[Trial],
    positions: list[int],
    executor: futures.Executor,
    done: Callable[[int, Outcome], None],
) -> None:
    """Run these trials on the user's executor. An entry that cannot be pickled fails alone."""
    sent = []
    for position in positions:
        try:
            if isinstance(executor, futures.ThreadPoolExecutor) or trials[position].entry.pickled:
                sent.append(position)
        except PlayoutError as error:
            done(position, Outcome(error=str(error)))

    def receive(number: int, result: Callable[[], Outcome]) -> None:
        try:
            outcome = result()
        except Exception as error:  # Such as a run that kills every worker that tries it.
            outcome = Outcome(error=describe(error))
        done(sent[number], outcome)

    run_on_executor(executor, [(attempt, trials[position]) for position in sent], receive)
