"""`po.evaluate`: what a policy earns."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError
from playout.experiments.scoring.averages import Averages, play_averages
from playout.experiments.scoring.contest import Contest
from playout.experiments.scoring.runner import EpisodeRunner
from playout.experiments.scoring.totals import Totals, play_totals
from playout.runtime.random import settle_seed
from playout.stats.estimate import Estimate
from playout.stats.intervals import bounded_interval, student_interval
from playout.util.options import real, span, whole

if TYPE_CHECKING:
    from playout.dp.score import Score

Sample = Totals | Averages


def evaluate(
    problem: Any,
    policy: Any,
    episodes: int | None = None,
    steps: int | None = None,
    *,
    exact: bool = False,
    start: Any = None,
    opponent: Any = None,
    side: int | None = None,
    return_range: tuple[float, float] | None = None,
    confidence: float = 0.95,
    seed: int | None = None,
    executor: Any = None,
) -> Estimate:
    """What `policy` earns on `problem`, in the problem's objective and under its time limit.

    - `episodes`, `steps`: how much to simulate, whichever is reached first. Under `average`, `episodes` counts
      the independent runs that share the steps.
    - `exact`: compute the value from the problem's table instead.
    - `start`: the state in which every episode begins.
    - `opponent`: in a game, the other player's policy. The two change sides each episode, unless `side` is the
      policy's. With no opponent the policy plays both sides, and the value is the first mover's.
    - `return_range`: the least and the most that an episode can earn (under `average`, a step). The interval
      then allows for rewards too rare to have been seen.
    - `seed`: policies that are scored with one seed meet the same luck.
    - `executor`: a `concurrent.futures` executor or a Dask `Client` to play on, in place of this machine's cores.
    """
    episodes = None if episodes is None else whole("episodes", episodes)
    steps = None if steps is None else whole("steps", steps)
    confidence = real("confidence", confidence, 0, 1, strict=True)
    return_range = span("return_range", return_range)
    contest = Contest.of(problem, policy, opponent, side, start)
    given = {"episodes": episodes, "steps": steps, "start": start, "side": side, "return_range": return_range}
    options = contest.task.settings() | {"policy": contest.policy.name}
    options |= {"opponent": contest.opponent.name} if contest.opponent else {}
    options |= {name: value for name, value in given.items() if value is not None}
    if exact:
        estimate, options = exact_estimate(contest), options | {"exact": True}
    else:
        seed = settle_seed(seed)
        sample = simulate(EpisodeRunner(contest, seed, executor), episodes, steps)
        estimate, options = estimate_from(sample, confidence, return_range), options | {"seed": seed}
        if contest.task.is_game and isinstance(sample, Totals):
            estimate.facts = {**estimate.facts, "games": _outcomes(sample)}
    estimate.title = f"{contest.policy.name} on {contest.task.name}: {contest.task.objective}"
    estimate.options = options | {"confidence": estimate.confidence}
    return estimate


def exact_estimate(contest: Contest) -> Estimate:
    from playout.dp.evaluation import evaluate_exactly

    _, _, _, side, start = contest.arguments()
    score = evaluate_exactly(contest.task, contest.policy, start=start, opponent=contest.opponent, side=side)
    return bounded_estimate(score)


def bounded_estimate(score: Score) -> Estimate:
    mean, bound = float(score.mean), float(score.error_bound)
    return Estimate(
        mean,
        mean - bound,
        mean + bound,
        1.0,
        standard_error=0.0,
        truncated=float(score.truncated),
        exact=True,
    )


def _outcomes(sample: Totals) -> str:
    games, wins, losses = (int(sample.groups[name].sum()) for name in ("size", "wins", "losses"))
    return f"{wins:,} won, {games - wins - losses:,} drawn, {losses:,} lost"


def simulate(runner: EpisodeRunner, episodes: int | None, steps: int | None) -> Sample:
    return (play_averages if runner.contest.task.objective.average else play_totals)(runner, episodes, steps)


def estimate_from(sample: Sample, confidence: float, return_range: tuple[float, float] | None) -> Estimate:
    """The sample's mean, with the interval that suits what was seen and what is known."""
    moments, (least, most), notes = sample.moments, sample.extremes, list(sample.notes)
    count, steps = int(moments.size), int(sample.groups["steps"].sum())
    rounding = 1e-9 * max(abs(least), abs(most))
    if return_range and (least < return_range[0] - rounding or most > return_range[1] + rounding):
        outside = least if least < return_range[0] - rounding else most
        raise PlayoutError(
            f"A return of {outside:g} was seen, outside return_range={return_range}. Widen it."
        )
    if not sample.is_settled:
        low, high = return_range or (-math.inf, math.inf)
    elif most - least <= rounding and not sample.groups["drew"].any():
        low, high = least, most
    elif return_range:
        low, high = bounded_interval(moments, confidence, *return_range)
    elif most - least <= rounding and count > 1:
        scale = max(abs(least), 1.0)
        low, high = bounded_interval(moments, confidence, least - scale, most + scale)
        notes.append(
            f"All {count:,} {sample.unit} earned the same, though chance plays a part. The interval allows for "
            f"rare ones that differ by up to {scale:g}. If they could differ by more, give return_range."
        )
    else:
        low, high = student_interval(moments, confidence)
        if any(heavy := sample.heavy_tails):
            low, high = -math.inf if heavy[0] else low, math.inf if heavy[1] else high
            notes.append(
                "Ever rarer episodes have ever larger returns, so those too rare to have been seen may decide the "
                "mean. Try exact=True, or give return_range."
            )
    return Estimate(
        moments.mean,
        low - sample.slack,
        high + sample.slack,
        confidence,
        standard_error=moments.standard_error,
        episodes=count,
        steps=steps,
        truncated=sample.truncated,
        facts={sample.unit: f"{count:,} ({steps:,} steps)"},
        notes=notes,
    )
