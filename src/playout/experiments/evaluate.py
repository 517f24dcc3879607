"""`po.evaluate`: what a policy earns."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError
from playout.experiments.scoring.averages import Averages, play_averages
from playout.experiments.scoring.contest import Contest
from playout.experiments.scoring.episodes import metric_names_of
from playout.experiments.scoring.metrics import ExactMetrics, SampledMetrics
from playout.experiments.scoring.runner import EpisodeRunner
from playout.experiments.scoring.totals import Totals, play_totals
from playout.problems.objective import Objective
from playout.runtime.random import settle_seed
from playout.stats.estimate import Estimate, Metrics
from playout.stats.intervals import bounded_interval, student_interval
from playout.util.options import real, span, whole

if TYPE_CHECKING:
    from playout.dp.score import Score
    from playout.typing import PolicyLike, ProblemLike

Sample = Totals | Averages


def evaluate(
    problem: ProblemLike,
    policy: PolicyLike,
    episodes: int | None = None,
    steps: int | None = None,
    *,
    exact: bool = False,
    start: Any = None,
    opponent: PolicyLike | None = None,
    side: int | None = None,
    return_range: tuple[float, float] | None = None,
    confidence: float = 0.95,
    seed: int | None = None,
    executor: Any = None,
) -> Estimate:
    """Estimate what a policy earns, in the problem's objective and under its time limit, with a confidence interval.

    Parameters
    ----------
    problem : ProblemLike
        The problem to play.
    policy : PolicyLike
        The policy to score.
    episodes, steps : int, optional
        How much to simulate, whichever is reached first. Under `average`, `episodes` counts the independent runs that
        share the steps. With neither, it plays up to 100,000 episodes or 10,000,000 steps, and fewer if they are slow.
    exact : bool, default False
        Compute the value from the problem's table instead.
    start : optional
        The state in which every episode begins.
    opponent : PolicyLike, optional
        In a game, the other player's policy. With none, the policy plays both sides, for the first mover's value.
    side : {0, 1}, optional
        The policy's side against the opponent. By default the two change sides each episode.
    return_range : (float, float), optional
        The least and the most that an episode can earn or cost (under `average`, a step). The interval then allows for
        rewards too rare to have been seen.
    confidence : float, default 0.95
        The interval's coverage.
    seed : int, optional
        Fixes the result. Policies that are scored with one seed get common random numbers.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where to play, in place of this machine's cores.

    Returns
    -------
    Estimate
        The mean return, or the reward per step under `average`, with its interval. It has the model's `metrics` too.

    Raises
    ------
    PlayoutError
        If an episode never ends, or a return falls outside `return_range`.
    ModelError
        If the problem or a policy has a fault.
    NotEnumerableError, TooLargeError
        If `exact` is set and the problem's table cannot be built.

    Examples
    --------
    >>> import playout as po
    >>> estimate = po.evaluate("blackjack", "random", episodes=10_000, seed=0)
    >>> round(estimate.mean, 1)
    -0.4
    >>> estimate.low < estimate.mean < estimate.high
    True
    """
    episodes = None if episodes is None else whole("episodes", episodes)
    steps = None if steps is None else whole("steps", steps)
    confidence = real("confidence", confidence, 0, 1, strict=True)
    return_range = span("return_range", return_range)
    contest = Contest.of(problem, policy, opponent, side, start)
    given = {"episodes": episodes, "steps": steps, "start": start, "side": side, "return_range": return_range}
    options = contest.task.settings() | {"policy": contest.policy.name}
    if contest.opponent:
        options["opponent"] = contest.opponent.name
    options |= {name: value for name, value in given.items() if value is not None}
    if exact:
        estimate = exact_estimate(contest)
        options["exact"] = True
    else:
        seed = settle_seed(seed)
        sample = simulate(EpisodeRunner(contest, seed, executor), episodes, steps)
        estimate = estimate_from(sample, confidence, return_range, contest.task.objective)
        options["seed"] = seed
        if contest.task.is_game and isinstance(sample, Totals):
            estimate.facts = {**estimate.facts, "games": _outcomes(sample)}
    estimate.title = f"{contest.policy.name} on {contest.task.name}: {contest.task.objective}"
    estimate.options = options | {"confidence": estimate.confidence}
    return estimate


def exact_estimate(contest: Contest) -> Estimate:
    from playout.dp.evaluation import evaluate_exactly

    _, _, _, side, start = contest.arguments()
    score = functools.partial(
        evaluate_exactly, contest.task, contest.policy, start=start, opponent=contest.opponent, side=side
    )
    estimate = bounded_estimate(score()).signed(contest.task.objective.sign)
    if names := contest.task.metric_names:
        estimate.metrics = ExactMetrics(names, lambda name: bounded_estimate(score(metric=name)))
    return estimate


def bounded_estimate(score: Score) -> Estimate:
    """An exact value, whose interval is its error bound."""
    mean = float(score.mean)
    bound = float(score.error_bound)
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
    """Play the runner's contest in the way that its objective needs."""
    play = play_averages if runner.contest.task.objective.average else play_totals
    return play(runner, episodes, steps)


def estimate_from(
    sample: Sample, confidence: float, given_range: tuple[float, float] | None, objective: Objective
) -> Estimate:
    """The sample's mean, with the interval that suits what was seen and what is known.

    The sample holds rewards. The range and the estimate are in the objective's own terms.
    """
    return_range = objective.convert_range(given_range)
    moments = sample.moments
    least, most = sample.extremes
    notes = list(sample.notes)
    count = int(moments.size)
    steps = int(sample.groups["steps"].sum())
    rounding = 1e-9 * max(abs(least), abs(most))
    if return_range and (least < return_range[0] - rounding or most > return_range[1] + rounding):
        outside = least if least < return_range[0] - rounding else most
        raise PlayoutError(
            f"A return of {objective.convert(outside):g} was seen, outside return_range={given_range}. Widen it."
        )
    if not sample.is_settled:
        low, high = return_range or (-math.inf, math.inf)
    elif most - least <= rounding and not sample.groups["is_random"].any():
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
        heavy_below, heavy_above = sample.heavy_tails
        low = -math.inf if heavy_below else low
        high = math.inf if heavy_above else high
        if heavy_below or heavy_above:
            notes.append(
                "Ever rarer episodes have ever larger returns, so those too rare to have been seen may decide the "
                "mean. Try exact=True, or give return_range."
            )
    return Estimate(
        moments.mean,
        low - sample.error_allowance,
        high + sample.error_allowance,
        confidence,
        standard_error=moments.standard_error,
        episodes=count,
        steps=steps,
        truncated=sample.truncated,
        facts={sample.unit: f"{count:,} ({steps:,} steps)"},
        notes=notes,
        metrics=_metrics_of(sample, confidence),
    ).signed(objective.sign)


def _metrics_of(sample: Sample, confidence: float) -> Metrics:
    if not metric_names_of(sample.groups):
        return Metrics()
    return SampledMetrics(
        sample,
        functools.partial(estimate_from, confidence=confidence, given_range=None, objective=Objective()),
    )
