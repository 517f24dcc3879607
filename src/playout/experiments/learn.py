"""`po.learn`: drive any method through its budget, with progress, checkpoints and Ctrl-C."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from playout.experiments.methods import as_method
from playout.experiments.run import Run
from playout.parallel import Pace
from playout.problems.load import prepare
from playout.runtime.random import settle_seed
from playout.training.clock import Clock
from playout.util.options import real, whole
from playout.util.progress import progress

if TYPE_CHECKING:
    from collections.abc import Callable

    from playout.problems.task import Task
    from playout.training.learner import Learner, Method
    from playout.util.files import PathLike


def learn(
    problem: Any,
    method: Any = "q-learning",
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = 30.0,
    same_problem: bool = False,
) -> Run:
    """Learn a policy from experience, for this many `episodes` or `steps`, whichever runs out first.

    Given a `checkpoint` file, it saves there every `checkpoint_every` seconds, on Ctrl-C and at the end. The same
    call then resumes from the file, and gives the result that an unbroken run would have. Another problem's file is
    refused. So is one whose problem has a part that playout cannot compare, such as a database connection, unless
    `same_problem` vouches that this part has not changed.
    """
    method, task = as_method(method), prepare(problem)
    clock, budget = make_clock(method, task, episodes, steps)
    every, store = real("checkpoint_every", checkpoint_every, 0), None
    if checkpoint is not None:
        from playout.experiments.checkpoint import Checkpoint

        store = Checkpoint(checkpoint)
        store.admit(task, same_problem)
        seed = store.seed if seed is None else seed
    learner = method.learner(task, clock, settle_seed(seed))
    try:
        if store:
            store.resume(learner, budget)
        resumed_at, began = clock.steps, time.perf_counter()
        if store:
            with store.keeping(learner, every) as between:
                drive(learner, between)
        else:
            drive(learner)
    finally:
        learner.close()
    options = task.settings() | {"method": method} | budget | {"seed": learner.seed}
    return Run(learner, options, resumed_at, time.perf_counter() - began)


def make_clock(
    method: Method, task: Task, episodes: int | None, steps: int | None
) -> tuple[Clock, dict[str, int | None]]:
    """The clock for a user's budget, and that budget by name."""
    episodes = None if episodes is None else whole("episodes", episodes)
    if steps is not None:
        steps = whole("steps", steps)
    elif episodes is None:
        steps = method.default_steps(task)
    return Clock(steps, episodes), {"episodes": episodes, "steps": steps}


def drive(learner: Learner, between: Callable[[], None] = lambda: None) -> None:
    """Spend the learner's budget in short slices, calling `between` after each."""
    clock, average = learner.clock, learner.task.objective.average
    pace = Pace(learner.first_slice)
    with progress(learner.method.name, 1.0) as update:
        while not clock.finished:
            with pace.slice() as steps:
                clock.allow(steps)
                while clock.steps < clock.pause_at and not clock.finished:
                    learner.advance()
            between()
            if not clock.finished:
                recent = learner.curve.recent(average)
                update(clock.progress(), "" if recent is None else f"return {recent:.4g}")
