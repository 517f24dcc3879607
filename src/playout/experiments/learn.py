"""`po.learn`: drive any method through its budget, with progress, checkpoints and Ctrl-C."""

from __future__ import annotations

import time
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from numba.core.event import install_timer

from playout.errors import PlayoutError
from playout.experiments.history import keep_history, read_marks
from playout.experiments.methods import as_method
from playout.parallel import SLICE_SECONDS, Pace
from playout.problems.load import prepare
from playout.problems.load import problem as changed_problem
from playout.results import Result, Summary
from playout.runtime.random import settle_seed
from playout.training.clock import Clock
from playout.training.learner import Learner
from playout.util.options import real, whole
from playout.util.progress import progress

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    import numpy as np
    import pandas as pd

    from playout.policies.policy import Policy
    from playout.policies.values import Visits
    from playout.problems.task import Task
    from playout.stats.estimate import Estimate
    from playout.training.learner import Method, Stage
    from playout.typing import MethodLike, ProblemLike
    from playout.util.files import PathLike


_SCORING_STREAM = 0x5C0BE  # Mixed into the seed, so that the scored episodes are not those of training.
_LEAST_SLICES = 100  # In a budget of seconds, so that schedules move in small steps and the run ends on time.


def learn(
    problem: ProblemLike,
    method: MethodLike | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    after: Iterable[int] = (),
    keep_updates: int = 0,
    start_from: Run | None = None,
    seed: int | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = 30.0,
    same_problem: bool = False,
) -> Run:
    """Learn a policy from experience, by reinforcement learning.

    Parameters
    ----------
    problem : ProblemLike
        The problem to learn.
    method : MethodLike, optional
        A method such as `po.Sarsa(n=4)`, its class, or text such as "sarsa(n=4)". By default it is Q-learning, or
        the method of `start_from`.
    episodes, steps : int, optional
        The budget, whichever runs out first. With no budget, the method chooses a number of steps.
    seconds : float, optional
        A budget of time, alone or beside those. Compiling does not count. A seed does not fix such a run's result.
    after : iterable of int, optional
        For each of these numbers of episodes, the result's `history` has the policy and q as they stood then.
    keep_updates : int, default 0
        How many of a tabular method's first updates to keep, in the result's `updates`.
    start_from : Run, optional
        A finished run on the same problem, from whose estimates to go on. It is left as it is. The budget, the
        schedules and the curve are the new run's own.
    seed : int, optional
        Fixes the result. By default it is the checkpoint's, or else a new one.
    checkpoint : path, optional
        A file in which to save the run as it goes, on Ctrl-C and at the end. The same call then resumes from the file,
        and gives the result that an unbroken run would have.
    checkpoint_every : float, default 30
        The seconds between saves.
    same_problem : bool, default False
        Vouch that a part of the problem that playout cannot compare, such as a database connection, has not changed
        since the checkpoint was saved.

    Returns
    -------
    Run
        The learned policy, its action values, its score and the learning curve.

    Raises
    ------
    PlayoutError
        If the method cannot take the problem, or the checkpoint is another run's or cannot be written.
    ModelError
        If the problem has a fault.
    DivergedError
        If the action values grow far beyond any possible return.

    Examples
    --------
    >>> import playout as po
    >>> run = po.learn("blackjack", po.QLearning(), episodes=50_000, seed=0)
    >>> run.score.mean > -0.15
    True
    """
    task = prepare(problem)
    earlier = None if start_from is None else _learner_of(start_from, task)
    if earlier:
        task = earlier.task  # It knows the states by the words that the earlier run has stored.
    if method is None:
        method = start_from.options["method"] if start_from else "q-learning"
    method = as_method(method)
    marks = read_marks(after)
    keep_updates = whole("keep_updates", keep_updates, 0)
    if checkpoint is not None and (marks or keep_updates):
        raise PlayoutError(
            "A checkpoint holds no history or updates, so after and keep_updates cannot go with one."
        )
    if marks and episodes is None and steps is None and seconds is None:
        episodes = marks[-1]
    clock, budget = make_clock(method, task, episodes, steps, seconds)
    budget["seconds"] = seconds
    if start_from:
        budget["start_from"] = _description(start_from)
    every = real("checkpoint_every", checkpoint_every, 0)
    store = None
    if checkpoint is not None:
        from playout.experiments.checkpoint import Checkpoint

        store = Checkpoint(checkpoint)
        store.admit(task, same_problem)
        seed = store.seed if seed is None else seed
    learner = method.learner(task, clock, settle_seed(seed))
    try:
        if marks and type(learner).stage is Learner.stage:
            raise PlayoutError(f"{method.name} does not learn episode by episode, so it takes no after.")
        if keep_updates:
            learner.keep_updates(keep_updates)
        if earlier:
            learner.start_from(earlier)
        if store:
            store.resume(learner, budget)
        resumed_at = clock.steps
        began = time.perf_counter()
        history = keep_history(clock, marks, partial(drive, learner), learner.stage, here=True)
        if store:
            with store.keeping(learner, every) as between:
                drive(learner, between)
        else:
            drive(learner)
    finally:
        learner.close()
    options = task.settings() | {"method": method} | budget | {"seed": learner.seed}
    return Run(learner, options, resumed_at, time.perf_counter() - began, history)


def _learner_of(run: Any, task: Task) -> Learner:
    """The learner of a run from which one on `task` can start."""
    if not isinstance(run, Run):
        raise PlayoutError(f"start_from takes a Run that po.learn returned, not {type(run).__name__}.")
    if not hasattr(run, "learner"):
        raise PlayoutError("A Run that was pickled keeps only its results, so no run can start from it.")
    old = run.learner.task
    if old is not task and (old.fingerprint != task.fingerprint or old.objective != task.objective):
        raise PlayoutError(
            f"start_from is a run on another problem or objective: {old.name} ({old.objective}), "
            f"and not this {task.name} ({task.objective})."
        )
    return run.learner


def _description(run: Run) -> str:
    """Words that tell one run from another, in a result's options and in a checkpoint."""
    return (
        f"{run.steps:,} steps of {run.method.name} with seed {run.seed}, policy {run.policy.fingerprint[:12]}"
    )


def make_clock(
    method: Method, task: Task, episodes: int | None, steps: int | None, seconds: float | None = None
) -> tuple[Clock, dict[str, Any]]:
    """The clock for a user's budget, and its steps and episodes by name."""
    seconds = None if seconds is None else real("seconds", seconds, 0, strict=True)
    episodes = None if episodes is None else whole("episodes", episodes)
    if steps is not None:
        steps = whole("steps", steps)
    elif episodes is None and seconds is None:
        steps = method.default_steps(task)
    return Clock(steps, episodes, seconds), {"episodes": episodes, "steps": steps}


def drive(learner: Learner, between: Callable[[], None] = lambda: None) -> None:
    """Spend the learner's budget in short slices, calling `between` after each."""
    clock = learner.clock
    pace = Pace(learner.first_slice, min(SLICE_SECONDS, clock.max_seconds / _LEAST_SLICES))
    with progress(learner.method.name, 1.0) as update:
        while not clock.finished:
            with _timed(clock), pace.slice() as steps:
                clock.allow(steps)
                while clock.steps < clock.pause_at and not clock.finished:
                    learner.advance()
            between()
            if not clock.finished:
                update(clock.progress(), learner.status())


def learning_curve(learner: Learner) -> dict[str, np.ndarray]:
    """The columns of `Run.curve`, whose returns are costs under `minimize`."""
    objective = learner.task.objective
    columns = learner.curve.columns(objective.average)
    return columns | {"return": objective.convert(columns["return"])}


@contextmanager
def _timed(clock: Clock) -> Iterator[None]:
    """Count the time inside the block on the clock, apart from any that goes to compiling."""
    compiling: list[float] = []
    began = time.perf_counter()
    with install_timer("numba:compiler_lock", compiling.append):
        yield
    clock.spend(max(time.perf_counter() - began - sum(compiling), 0.0))


class Run(Result):
    """A finished run of a learning method, as `po.learn` returns it.

    Pickling it keeps the results, the score included, and not the `learner`.

    Attributes
    ----------
    policy, behavior : Policy
        The learned policy, and the exploring one as it was at the end.
    q
        The learned action values, as `q[state, action]`.
    visits : Visits or None
        For a tabular method, the number of updates, as `visits[state, action]` or `visits[state]`.
    updates : pandas.DataFrame or None
        With `keep_updates`: each one's `episode`, `step`, `state`, `action`, `target`, and q `before` and `after`.
    history : dict
        For each number of episodes in `after`: the `policy`, `q`, `visits`, `steps` and `episodes` at that point.
    agent : Agent or None
        If the method is an `Agent`: a copy as the run left it, with `table[state]` or `table[state, action]`.
    score : Estimate
        The learned policy's value, from fresh episodes. They are played when it is first read.
    curve : pandas.DataFrame
        The learning curve.
    method : Method
        The method, with its options.
    steps, episodes : int
        The experience that it learned from.
    resumed_at : int
        The step that a checkpoint had reached, or 0 for a fresh run.
    seed : int
        The seed that repeats the run.
    seconds : float
        The time that this call spent learning.
    options : dict
        What is needed to repeat the call.

    Examples
    --------
    >>> import playout as po
    >>> run = po.learn("blackjack", episodes=1000, seed=0)
    >>> run.episodes, run.resumed_at
    (1000, 0)
    >>> list(run.curve)
    ['step', 'episode', 'return', 'length']
    """

    exported = "score", "steps", "episodes", "resumed_at", "seed", "seconds"

    def __init__(
        self,
        learner: Learner,
        options: dict[str, Any],
        resumed_at: int,
        seconds: float,
        history: dict[int, Stage],
    ) -> None:
        self.learner = learner
        self.options = options
        self.method = learner.method
        self.seed = learner.seed
        self.steps: int = learner.clock.steps
        self.episodes: int = learner.clock.episodes
        self.resumed_at = resumed_at
        self.seconds = seconds
        self.history = history

    @cached_property
    def policy(self) -> Policy:
        """The learned policy, which does not explore."""
        return self.learner.policy()

    @cached_property
    def behavior(self) -> Policy:
        """The exploring policy, as it was at the end."""
        return self.learner.behavior()

    @cached_property
    def q(self) -> Any:
        """The learned action values, as `q[state, action]`."""
        return self.learner.q()

    @cached_property
    def visits(self) -> Visits | None:
        """How often a tabular method updated each action value. None for another method."""
        return self.learner.visits()

    @cached_property
    def updates(self) -> pd.DataFrame | None:
        """The first updates, if `keep_updates` asked for them."""
        return self.learner.updates()

    @cached_property
    def agent(self) -> Any:
        """The `Agent` as the run left it, with its tables by the problem's own labels. None for another method."""
        return self.learner.agent()

    @cached_property
    def curve(self) -> pd.DataFrame:
        """The exploring policy's `return` and `length`, by `step` and `episode`.

        A row is one episode, or in a run of more than 10,000 the mean of several.
        """
        import pandas as pd

        return pd.DataFrame(learning_curve(self.learner), copy=False)

    @cached_property
    def score(self) -> Estimate:
        """The policy's value in the problem's own objective, from fresh episodes.

        A half-trained policy often walks in circles. So where nothing else would stop an episode, it is cut long
        after those of the run ended, and counts as `truncated`.
        """
        from playout.experiments.evaluate import evaluate

        task = self.learner.task
        problem: ProblemLike = task
        objective = task.objective
        if objective.discount == 1 and not (objective.step_limit or objective.average):
            longest = self.learner.curve.columns(False)["length"].max(initial=0)
            limit = max(10_000 if task.is_python else 1_000_000, 2 * int(longest))
            problem = changed_problem(task.problem, time_limit=limit)
        return evaluate(
            problem, self.policy, opponent=self.learner.opponent, seed=self.seed ^ _SCORING_STREAM
        )

    def to_frame(self) -> pd.DataFrame:
        """The learning curve."""
        return self.curve

    def summary(self) -> Summary:
        return self._summary

    def __getstate__(self) -> dict[str, Any]:
        results = {
            name: getattr(self, name)
            for name in ("policy", "q", "visits", "updates", "agent", "curve", "score", "_summary")
        }
        state = vars(self) | results | {"behavior": self.behavior}
        if state.pop("learner", None):
            state["behavior"] = self.behavior.portable()
        return state

    @cached_property
    def _summary(self) -> Summary:
        task = self.learner.task
        score = self.score
        facts = {
            "objective": str(task.objective),
            "score": f"{score.mean:.6g}  (95% interval {score.low:.6g} to {score.high:.6g}, on fresh episodes)",
        }
        if self.learner.opponent:
            facts["score"] += f", against {self.learner.opponent} play"
        recent = self.learner.curve.recent(task.objective.average)
        if recent is not None:
            facts["while exploring"] = f"{task.objective.convert(recent):.6g} at the end"
        facts["experience"] = f"{self.steps:,} steps, {self.episodes:,} episodes, {self.seconds:.3g} s"
        if self.resumed_at:
            facts["resumed at"] = f"step {self.resumed_at:,}"
        facts |= self.learner.facts() | {"seed": str(self.seed)}
        notes = [f"{score.truncated:.1%} of the scored episodes were cut short."] if score.truncated else []
        return Summary(f"{task.name}, learned by {self.method.name}", facts, notes=notes)
