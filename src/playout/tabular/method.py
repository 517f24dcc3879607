"""The options that the tabular methods share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from playout.errors import PlayoutError
from playout.policies.policy import Policy
from playout.problems.task import Task
from playout.tabular.prediction import Predictor
from playout.training.clock import Clock
from playout.training.learner import Method
from playout.training.schedules import Schedule, check_schedule
from playout.util.options import one_of, real


@dataclass(frozen=True, kw_only=True)
class TabularMethod(Method):
    """A method that keeps an estimate for each state and action that it meets."""

    step_size: Schedule | None = None
    initial: float | None = None

    def __post_init__(self) -> None:
        if self.step_size is not None:
            check_schedule("step_size", self.step_size)
        if self.step_size == 0:
            raise PlayoutError("With step_size=0 nothing is learned. Give a number above 0, or leave it out.")
        if self.initial is not None:
            self._check("initial", real, -1e100, 1e100)

    def _check(self, option: str, check: Callable[..., Any], *limits: Any) -> None:
        """Replace an option with its checked value."""
        object.__setattr__(self, option, check(option, getattr(self, option), *limits))

    def _check_flag(self, option: str) -> None:
        object.__setattr__(self, option, bool(one_of(option, getattr(self, option), (False, True))))

    def default_steps(self, task: Task) -> int:
        """The budget when the user gives none."""
        return 200_000 if task.is_python else 50_000_000

    def predictor(self, task: Task, clock: Clock, seed: int, policy: Policy, start: Any) -> Predictor:
        """A learner of a bound policy's values, from the problem's start or from the encoded state `start`."""
        raise PlayoutError(
            f"{self.name} learns a policy of its own: use po.learn. To predict, use po.MonteCarlo() or po.TD()."
        )


@dataclass(frozen=True, kw_only=True)
class ControlMethod(TabularMethod):
    """A tabular method that can learn a policy."""

    epsilon: Schedule | None = None
    discount: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.discount is not None:
            self._check("discount", real, 0, 1)
        if self.epsilon is not None:
            check_schedule("epsilon", self.epsilon)
            if getattr(self, "behavior", None) is not None:
                raise PlayoutError("The behavior policy does the exploring, so epsilon cannot go with it.")
