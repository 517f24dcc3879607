"""`po.tune`: the numbers that make a rule earn the most."""

from __future__ import annotations

import importlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.comparing.entries import values_text
from playout.experiments.evaluate import evaluate
from playout.experiments.scoring.contest import Contest
from playout.experiments.tuning.arena import Arena
from playout.experiments.tuning.result import Tuning
from playout.experiments.tuning.rule import Players, check_rule, with_parameters
from playout.experiments.tuning.search import search
from playout.experiments.tuning.space import Setting, Space
from playout.parallel.executors import as_executor
from playout.problems.load import prepare
from playout.runtime.random import settle_seed
from playout.util.options import real, whole
from playout.util.progress import progress

if TYPE_CHECKING:
    from playout.typing import PolicyLike, ProblemLike

_STEPS_PER_NUMBER = 20_000_000  # The default budget, which most searches do not use up.
_MOST_DEFAULT_STEPS = 500_000_000
_SCORING_SHARE = 0.1  # Of a budget in seconds.
_PATIENCE = 1  # Heats that gain nothing before the search ends.
_PATIENCE_WITH_BUDGET = 3


def tune(
    problem: ProblemLike,
    rule: Callable[..., Any],
    parameters: Mapping[str, Any],
    *,
    seconds: float | None = None,
    steps: int | None = None,
    opponent: PolicyLike | None = None,
    confidence: float = 0.95,
    seed: int | None = None,
    executor: Any = None,
) -> Tuning:
    """Find the values of a rule's parameters that earn the most, or cost the least, and score them afresh.

    Settings are compared on common random numbers, by CMA-ES and by races. It suits up to about 50 numbers.

    Parameters
    ----------
    problem : ProblemLike
        The problem.
    rule : callable
        A policy with further parameters, `rule(state, level)`; or a callable dataclass whose fields are tuned.
    parameters : dict
        What to tune, by name. A tuple of two is a range, with both ends, of ints if both ends are; either end may be
        an array. A number or a NumPy array is a place to start, and ints stay ints. A set holds choices.
    seconds : float, optional
        The most time to take, the final score included.
    steps : int, optional
        About the most steps to simulate in the search. With neither, it is 20,000,000 for each number, up to
        500,000,000, and fewer if they are slow. The search ends sooner once it stops improving.
    opponent : PolicyLike, optional
        In a game, whom the rule plays. By default, "random".
    confidence : float, default 0.95
        The coverage of the score's interval.
    seed : int, optional
        Fixes the result, unless `seconds` is given.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where to play, in place of this machine's cores.

    Returns
    -------
    Tuning
        The best `parameters`, their `policy`, its `score` on fresh random numbers, and the search's `history`.

    Raises
    ------
    PlayoutError
        If the rule lacks a parameter, or one is given as a list, which could mean a range, choices or a start.
    ModelError
        If every setting fails. Those that fail are otherwise passed over, with a note.

    Examples
    --------
    >>> import playout as po
    >>> def base_stock(stock, level):
    ...     return min(max(level - stock.on_hand - sum(stock.pipeline), 0), 7)
    >>> po.tune("lost-sales", base_stock, {"level": (5, 18)}, seed=0).parameters
    {'level': 16}
    """
    began = time.perf_counter()
    seconds = None if seconds is None else real("seconds", seconds, 0, strict=True)
    steps = None if steps is None else whole("steps", steps)
    confidence = real("confidence", confidence, 0, 1, strict=True)
    space = Space(parameters)
    check_rule(rule, list(parameters))
    task = prepare(problem)
    seed = settle_seed(seed)
    if task.is_game and opponent is None:
        opponent = "random"
    players = Players(Contest.of(task, "random", opponent), rule)
    executor = None if executor is None else as_executor(executor)

    with progress("Tuning", 1.0) as update:

        def show(used: float, reward: float) -> None:
            update(used, f"{task.objective.noun} {task.objective.convert(reward):.5g}")

        arena = Arena(players, space, seed, executor, show)
        _warm_up(arena)
        if seconds is None and steps is None:
            arena.start_clock(
                min(_STEPS_PER_NUMBER * space.width, _MOST_DEFAULT_STEPS) / arena.cost, math.inf
            )
        else:
            # Compiling may take at most half of the time from the search.
            left = max(seconds - (time.perf_counter() - began), seconds / 2) if seconds else math.inf
            arena.start_clock(steps or math.inf, (1 - _SCORING_SHARE) * left)
        best, is_finished = search(arena, _PATIENCE_WITH_BUDGET if seconds or steps else _PATIENCE)
    if best in arena.failures:
        raise _failure("Every setting failed", space.parameters(best), arena.failures[best])

    found = space.parameters(best)
    tuned = with_parameters(rule, found)
    affordable = _SCORING_SHARE * (seconds or math.inf) * arena.spent / arena.elapsed
    scoring_steps = math.ceil(affordable) if affordable < arena.full_steps else None
    try:
        # The search's seeds are all derived from `seed`, so these random numbers are new.
        score = evaluate(
            task,
            tuned,
            None,
            scoring_steps,
            opponent=opponent,
            confidence=confidence,
            seed=seed,
            executor=executor,
        )
    except PlayoutError as error:
        raise _failure("The best setting failed when it was scored afresh", found, error) from error

    name = score.options["policy"]
    given = {"opponent": score.options.get("opponent"), "seconds": seconds, "steps": steps}
    options = task.settings() | {"rule": name, "parameters": _described(parameters, space)}
    options |= {option: value for option, value in given.items() if value is not None}
    return Tuning(
        found,
        score,
        [number for number, _ in space.edges(best)],
        arena.spent,
        time.perf_counter() - began,
        f"Tuning {name} on {task.name}: {task.objective}",
        list(_notes(arena, best, is_finished)),
        options | {"confidence": confidence, "seed": seed},
        _rule=tuned,
        _problem=task.problem,
        _space=space,
        _tried=arena.tried,
    )


def _warm_up(arena: Arena) -> None:
    """Load and compile before the clock starts, and see how long an episode is and whether the rule compiles."""
    importlib.import_module("cmaes")
    start = arena.space.decode(np.zeros(arena.space.width))
    draws = arena.draws(2, 16)
    if arena.executor is not None:
        arena.players.play(arena.space.parameters(start), draws)
    arena.score([start], draws)


def _failure(what: str, parameters: Mapping[str, Any], error: PlayoutError) -> PlayoutError:
    return type(error)(f"{what}. With {values_text(parameters)}:\n{error}")


def _described(parameters: Mapping[str, Any], space: Space) -> dict[str, Any]:
    """The parameters for the record, with choices in a fixed order."""
    return {
        name: {"choices": list(part.values)} if hasattr(part, "values") else parameters[name]
        for name, part in space.parts.items()
    }


def _notes(arena: Arena, best: Setting, is_finished: bool) -> Iterator[str]:
    for name, end in arena.space.edges(best):
        yield f"The best {name} is at the edge of its range: try beyond {end:g}."
    if not is_finished:
        yield "The budget ended before the search had settled, so more seconds or steps may find a better setting."
    if len({(each.round, each.mean) for each in arena.tried}) == arena.rounds < len(arena.tried):
        yield "All the settings that were tried earned the same. Try wider ranges, or another start."
    if arena.failures:
        setting, error = next(iter(arena.failures.items()))
        values = values_text(arena.space.parameters(setting))
        yield f"{len(arena.failures):,} of the settings failed, and were passed over. With {values}: {error}"
