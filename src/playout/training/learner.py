"""What `po.learn` asks of a method."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

from playout.errors import PlayoutError
from playout.training.curve import Curve
from playout.training.subclasses import refuse_ignored_members

if TYPE_CHECKING:
    import pandas as pd

    from playout.policies.policy import Policy
    from playout.policies.values import Visits
    from playout.problems.task import Task
    from playout.training.clock import Clock


class Method(ABC):
    """A way of learning: a frozen dataclass of options, which `__post_init__` checks."""

    name: ClassVar[str]
    """What the command line calls it."""

    def __new__(cls, *args: Any, **options: Any) -> Self:
        refuse_ignored_members(cls)
        return super().__new__(cls)

    @abstractmethod
    def default_steps(self, task: Task) -> int | None:
        """The budget when the user gives none. With None, the learner ends the run by lowering `clock.max_steps`."""

    @abstractmethod
    def learner(self, task: Task, clock: Clock, seed: int) -> Learner:
        """A learner that has seen nothing, or a `PlayoutError` that names a better method for this task."""

    def settings(self) -> dict[str, Any]:
        """The method and its options, by name."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {"method": self.name, **{field.name: getattr(self, field.name) for field in fields}}


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """A run's results as they stood after so many `steps` and `episodes`: an entry of `Run.history`."""

    steps: int
    episodes: int
    policy: Policy = dataclasses.field(repr=False)
    q: Any = dataclasses.field(repr=False)
    visits: Visits | None = dataclasses.field(default=None, repr=False)


class Learner(ABC):
    """One run of a method. Nothing that it gives may depend on how the run was sliced, saved or restored."""

    first_slice = 16
    """The steps in the first slice, before any has been timed."""

    opponent: str | None = None
    """In a game, the policy against which the learned one is scored."""

    def __init__(self, method: Method, task: Task, clock: Clock, seed: int) -> None:
        self.method = method
        self.task = task
        self.clock = clock
        self.seed = seed
        self.curve = Curve(min(clock.max_episodes, clock.max_steps))

    @abstractmethod
    def advance(self) -> None:
        """Learn while `clock.running()`, counting on the clock and adding episodes to `curve`. It may stop sooner."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """All that has changed since it was made, apart from the clock and the curve: arrays and JSON, by name."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Take up what `state` gave, in a learner that was just made. The clock and the curve are already set."""

    @abstractmethod
    def policy(self) -> Policy:
        """The learned policy, which does not explore."""

    @abstractmethod
    def behavior(self) -> Policy:
        """The exploring policy as it is now."""

    @abstractmethod
    def q(self) -> Any:
        """The action values, as `q[state, action]`."""

    def agent(self) -> Any:
        """The user's `Agent` as it is now, if the method is one."""
        return None

    def visits(self) -> Visits | None:
        """How often each action value was updated, if the method counts that."""
        return None

    def keep_updates(self, count: int) -> None:
        """Record the first `count` updates. It comes before `advance`."""
        raise PlayoutError(
            f"{self.method.name} keeps no updates. po.QLearning(), po.Sarsa(), po.MonteCarlo() and po.TD() do."
        )

    def updates(self) -> pd.DataFrame | None:
        """The updates that were kept, if any were asked for."""
        return None

    def stage(self) -> Stage:
        """The results as they stand, which stay so while the run goes on. Only some methods have it."""
        raise NotImplementedError

    def start_from(self, earlier: Any) -> None:
        """Take up what a finished learner of the same task has learned, and leave that one as it is."""
        raise self._cannot_start_from(earlier)

    def _cannot_start_from(self, earlier: Learner, reason: str = "") -> PlayoutError:
        return PlayoutError(
            f"{self.method.name} cannot go on from this run of {earlier.method.name}{reason}."
        )

    def identity(self) -> dict[str, Any]:
        """The options as JSON that is the same in every process. A checkpoint with another identity is refused."""
        return self.method.settings()

    def status(self) -> str:
        """A few words on how it is doing, for the progress bar."""
        objective = self.task.objective
        recent = self.curve.recent(objective.average)
        name = "cost" if objective.minimize else "return"
        return "" if recent is None else f"{name} {objective.convert(recent):.4g}"

    def facts(self) -> dict[str, str]:
        """Lines for the run's summary."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release what the run holds open. Called once, however the run ends, before `policy` and the others."""
