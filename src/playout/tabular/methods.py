"""The tabular methods and their options."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError
from playout.training.learner import Method
from playout.training.schedules import Schedule, check_schedule
from playout.util.options import one_of, real, whole

if TYPE_CHECKING:
    from playout.policies.policy import Policy
    from playout.problems.task import Task
    from playout.tabular.learner import TabularLearner
    from playout.training.clock import Clock


@dataclass(frozen=True, kw_only=True)
class TabularMethod(Method):
    """A method that keeps an estimate for each state and action that it meets."""

    step_size: Schedule | None = None
    """How far an estimate moves towards each target (the book's alpha). By default it shrinks with time."""

    initial: float | None = None
    """The value from which every estimate starts. By default 0, and an action never tried stays unknown."""

    def __post_init__(self) -> None:
        options = vars(self)
        for name in "epsilon", "step_size":
            if options.get(name) is not None:
                check_schedule(name, options[name])
        if self.step_size == 0:
            raise PlayoutError("With step_size=0 nothing is learned. Give a number above 0, or leave it out.")
        for name, check, limits in _CHECKS:
            if name in options and (options[name] is not None or getattr(type(self), name) is not None):
                object.__setattr__(self, name, check(name, options[name], *limits))
        if options.get("behavior") is not None and options["epsilon"] is not None:
            raise PlayoutError("The behavior policy does the exploring, so epsilon cannot go with it.")

    def default_steps(self, task: Task) -> int:
        return 200_000 if task.is_python else 50_000_000

    def predictor(self, task: Task, clock: Clock, seed: int, policy: Policy, start: Any) -> TabularLearner:
        """A learner of a bound policy's values, from the problem's start or from the encoded state `start`."""
        raise PlayoutError(
            f"{self.name} learns a policy of its own: use po.learn. To predict, use po.MonteCarlo() or po.TD()."
        )


@dataclass(frozen=True, kw_only=True)
class ControlMethod(TabularMethod):
    epsilon: Schedule | None = None
    """The chance of a random allowed action. By default it falls over the run."""

    discount: float | None = None
    """A discount to learn with, in place of the problem's objective. Scores ignore it."""


@dataclass(frozen=True, kw_only=True)
class QLearning(ControlMethod):
    """Learn the optimal q, whatever the exploration (Sutton & Barto, sections 6.5, 6.7 and 7.5)."""

    name = "q-learning"

    n: int = 1
    """The most rewards in a return. It stops short at an action that is not greedy."""

    double: bool = False
    """Keep two estimates, so that noise does not inflate the maximum."""

    behavior: Any = None
    """A policy to act by, in place of the epsilon-greedy one."""

    def learner(self, task: Task, clock: Clock, seed: int) -> TabularLearner:
        from playout.tabular.learners import QLearner

        return QLearner(self, task, clock, seed)


@dataclass(frozen=True, kw_only=True)
class Sarsa(ControlMethod):
    """Learn the q of the epsilon-greedy policy being followed (Sutton & Barto, sections 6.4, 6.6 and 7.2)."""

    name = "sarsa"

    n: int = 1
    """The number of rewards in a return."""

    expected: bool = False
    """End each return with the mean over the policy's next actions, not the one that it takes."""

    def learner(self, task: Task, clock: Clock, seed: int) -> TabularLearner:
        from playout.tabular.learners import SarsaLearner

        return SarsaLearner(self, task, clock, seed)


@dataclass(frozen=True, kw_only=True)
class TD(TabularMethod):
    """Predict a policy's values from n rewards and the estimate after them (Sutton & Barto, sections 6.1, 7.1)."""

    name = "td"

    n: int | None = None
    """The number of rewards in a return: 1, or with no `step_size` more where returns span hundreds of steps."""

    def learner(self, task: Task, clock: Clock, seed: int) -> TabularLearner:
        raise PlayoutError(
            "td predicts a given policy's values: use po.predict. To learn a policy, use po.QLearning() or po.Sarsa()."
        )

    def predictor(self, task: Task, clock: Clock, seed: int, policy: Policy, start: Any) -> TabularLearner:
        from playout.tabular.learners import TDPredictor

        return TDPredictor(self, task, clock, seed, policy, start)


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(ControlMethod):
    """Average whole returns, to predict or to learn a policy (Sutton & Barto, chapter 5)."""

    name = "monte-carlo"

    visits: str = "first"
    """Which of an episode's visits to a state or pair count: "first" or "every"."""

    exploring_starts: bool = False
    """Begin most episodes with a random state and action."""

    behavior: Any = None
    """Another policy to act by, corrected for by importance sampling."""

    sampling: str = "weighted"
    """The kind of importance sampling: "weighted" or "ordinary"."""

    improve_every: int = 1
    """The number of episodes for which the policy is evaluated before it is improved."""

    def learner(self, task: Task, clock: Clock, seed: int) -> TabularLearner:
        from playout.tabular.learners import MonteCarloLearner

        return MonteCarloLearner(self, task, clock, seed)

    def predictor(self, task: Task, clock: Clock, seed: int, policy: Policy, start: Any) -> TabularLearner:
        from playout.tabular.learners import MonteCarloPredictor

        for name, unset in ("epsilon", None), ("discount", None), ("improve_every", 1):
            if getattr(self, name) != unset:
                raise PlayoutError(
                    f"{name} is for po.learn: a prediction is of the given policy and problem."
                )
        return MonteCarloPredictor(self, task, clock, seed, policy, start)


def _flag(name: str, value: Any) -> bool:
    return bool(one_of(name, value, (False, True)))


_CHECKS: list[tuple[str, Any, tuple[Any, ...]]] = [
    ("initial", real, (-1e100, 1e100)),
    ("discount", real, (0, 1)),
    *[(name, whole, ()) for name in ("n", "improve_every")],
    *[(name, _flag, ()) for name in ("double", "expected", "exploring_starts")],
    ("visits", one_of, (("first", "every"),)),
    ("sampling", one_of, (("weighted", "ordinary"),)),
]
