"""`po.compare`: which policy to use, and how far it is from the best possible."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from playout.dp.evaluation import best_possible
from playout.errors import ModelError, PlayoutError
from playout.experiments.comparing.entries import checked_grid, named, suitable, variants
from playout.experiments.comparing.result import Comparison, Row, Setting
from playout.experiments.comparing.result_cache import ResultCache
from playout.experiments.comparing.trial_runner import TrialRunner
from playout.experiments.comparing.trials import Budget
from playout.experiments.evaluate import bounded_estimate
from playout.experiments.scoring.contest import Contest
from playout.problems.load import prepare
from playout.runtime.cache import digest
from playout.runtime.random import settle_seed
from playout.stats.estimate import Estimate
from playout.util.options import real, span, whole

if TYPE_CHECKING:
    from playout.typing import MethodLike, PolicyLike, ProblemLike
    from playout.util.files import PathLike

    EntryLike = PolicyLike | MethodLike


MAX_SEEDS = 10_000


def compare(
    problem: ProblemLike,
    entries: EntryLike | Sequence[EntryLike] | Mapping[str, EntryLike] | None = None,
    *,
    seeds: int | Iterable[int] = 5,
    train_steps: int | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    exact: bool = False,
    grid: Mapping[str, Iterable[Any]] | None = None,
    opponent: PolicyLike | None = None,
    return_range: tuple[float, float] | None = None,
    confidence: float = 0.95,
    max_states: int = 500_000,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
) -> Comparison:
    """Score policies, planners and learning methods with common random numbers, and rank them.

    Each is scored under the problem's objective and time limit, and beside the exact optimum where that can be found.

    Parameters
    ----------
    problem : ProblemLike
        The problem.
    entries : dict or list, optional
        `{name: policy or method}`, or a list of them. Text such as "sarsa(n=4)", "mcts", "optimal" or "random" will do.
        By default, the methods that suit the problem.
    seeds : int or iterable of int, default 5
        How often, or with which seeds, each method is trained.
    train_steps : int, optional
        The steps in each training. By default each method chooses.
    episodes, steps : int, optional
        How much to simulate in each scoring, as for `po.evaluate`.
    exact : bool, default False
        Compute each policy's value from its table, as `po.evaluate` does. Those that have none are still simulated.
    grid : dict, optional
        `{option: values}`. Each rule, planner or method that has the option is tuned over the values, and its best
        setting is then scored afresh.
    opponent : PolicyLike, optional
        In a game, whom every entry plays. By default, "random".
    return_range : (float, float), optional
        The least and the most that an episode can earn, as for `po.evaluate`.
    confidence : float, default 0.95
        The intervals' coverage.
    max_states : int, default 500_000
        The largest problem whose exact optimum is sought; 0 for none.
    seed : int, optional
        Fixes the result. By default it is the one last used in the checkpoint, or else a new one.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where to run, in place of this machine's cores.
    checkpoint : path, optional
        A folder that keeps finished runs, so that the same call takes up where it stopped.

    Returns
    -------
    Comparison
        A row for each entry, the best first. An entry that fails has the error in its row, and does not stop the rest.

    Raises
    ------
    PlayoutError
        If an option is invalid, or no entry has an option that the grid names.
    TooLargeError
        If the grid gives an entry more than 10,000 settings.

    Examples
    --------
    >>> import playout as po
    >>> comparison = po.compare("blackjack", ["optimal", "random"], episodes=2000, seed=0)
    >>> comparison.best, comparison.tied
    ('optimal', [])
    """
    budgets = {"train_steps": train_steps, "episodes": episodes, "steps": steps}
    budget = Budget(*(None if value is None else whole(name, value) for name, value in budgets.items()))
    confidence = real("confidence", confidence, 0, 1, strict=True)
    return_range = span("return_range", return_range)
    task = prepare(problem)
    max_states = whole("max_states", max_states, 0)
    if task.is_game and opponent is None:
        opponent = "random"
    contest = Contest.of(task, "random", opponent)  # Each entry takes the place of this policy.
    cache = None if checkpoint is None else ResultCache(checkpoint, task)
    seed = cache.settle_seed(seed) if cache else settle_seed(seed)
    training = _training_seeds(seeds, seed)
    runner = TrialRunner(contest, budget, confidence, return_range, executor, cache, bool(exact))

    given = {} if entries is None else named(entries)
    grid = checked_grid(grid or {})
    # The optimum is sought only when it is needed, so that a mistake in the entries is reported at once.
    find_optimum = functools.cache(lambda: _optimum(contest, max_states))
    if not given:
        given = suitable(task, is_solved=find_optimum()[0] is not None)
    candidates = variants(given, grid, task)

    # The winning settings are scored on other seeds than chose them, so that their values are unbiased.
    finalists, sweeps = runner.tune(
        candidates, _derived(seed, "tuning"), [_derived(each, "tuning") for each in training]
    )
    rows = runner.rows(finalists, seed, training, is_final=True)
    for row in rows:
        row.sweep = [Setting(tried.parameters, tried.estimate, tried.error) for tried in sweeps[row.name]]
        row.seconds += sum(tried.seconds for tried in sweeps[row.name])
    optimum, optimum_notes = find_optimum()
    rows = runner.rank(rows, optimum)

    options = task.settings() | {"entries": {entry.name: entry.settings for entry in finalists}}
    if exact:
        options["exact"] = True
    if grid:
        options["grid"] = grid
    if contest.opponent:
        options["opponent"] = contest.opponent.name
    options |= {
        "seeds": training if isinstance(seeds, Iterable) else len(training),
        **budget._asdict(),
        "return_range": return_range,
        "confidence": confidence,
        "max_states": max_states,
        "seed": seed,
    }
    notes = [*_notes(rows, len(training)), *optimum_notes]
    if exact and (simulated := [row.name for row in rows if any(score.steps for score in row.scores)]):
        notes.append(f"These could not be scored exactly, and were simulated: {', '.join(simulated)}.")
    return Comparison(rows, optimum, _title(contest), notes, options)


def _title(contest: Contest) -> str:
    objective = contest.task.objective
    title = f"Comparison on {contest.task.name}: {objective}"
    if objective.time_limit:
        title += f", cut at {objective.time_limit:,} steps"
    if contest.opponent:
        title += f", against {contest.opponent.name}"
    return title


def _derived(seed: int, purpose: Any) -> int:
    """A seed for one purpose. Stored runs are found by it, so it must never change."""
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


def _optimum(contest: Contest, max_states: int) -> tuple[Estimate | None, list[str]]:
    """The best possible value, or a note on why it is unknown."""
    if not max_states:
        return None, []
    task = contest.task
    opponent = contest.opponent
    try:
        limit = max(max_states // 100, 1) if contest.is_python else max_states
        notes = ["The optimum is the best response to this opponent, which may earn more than minimax."]
        best = best_possible(task, opponent=opponent, max_states=limit)
        return bounded_estimate(best).signed(task.objective.sign), notes if opponent else []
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
