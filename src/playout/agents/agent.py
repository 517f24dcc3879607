"""The base class of a learner that the user writes."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, Self

from playout.training.learner import Learner, Method

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.training.clock import Clock


class Agent(Method):
    """A learning method that you write in plain Python, and that playout compiles.

    Declare tables with `ByAction` and `ByState`, make any options the fields of a dataclass, and define:

    - `act(self, state, allowed, rng)`, which returns one of `allowed`. `state` is a row of the tables, and `allowed` an
      array of their columns.
    - `update(self, state, action, reward, next_state, done)`, which is called after each step. `done` is false where a
      time limit cut the episode. Where it is true, `next_state` is a row that stands for every end.
    - `begin(self)`, if something is to be done before each episode.

    `update` and `begin` may also name `rng`. The methods may change the agent's tables and its other attributes.
    Each run works on a copy of the agent, which becomes `run.agent`. `run.policy` is greedy in the table named `q`.

    Attributes
    ----------
    discount : float
        The problem's discount, unless the agent sets its own.
    name : str
        What results call the method. By default it is the name of the class.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> import playout as po
    >>> @dataclass
    ... class Greedy(po.Agent):
    ...     step_size: float = 0.5
    ...     q = po.ByAction(0.0)
    ...
    ...     def act(self, state, allowed, rng):
    ...         return allowed[np.argmax(self.q[state, allowed])]
    ...
    ...     def update(self, state, action, reward, next_state, done):
    ...         future = 0.0 if done else self.q[next_state].max()
    ...         self.q[state, action] += self.step_size * (reward + self.discount * future - self.q[state, action])
    >>> po.learn("cliff-walking", Greedy(), steps=20_000, seed=0).score.mean
    -13.0
    """

    discount: float

    def __new__(cls, *args: Any, **options: Any) -> Self:
        """Unlike a subclass of another method, an agent may define whatever it likes."""
        return object.__new__(cls)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self.settings().items() if name != "method")
        return f"{type(self).__name__}({', '.join(options)})"

    def default_steps(self, task: Task) -> int:
        """The budget when the user gives none."""
        return 200_000 if task.is_python else 1_000_000

    def learner(self, task: Task, clock: Clock, seed: int) -> Learner:
        """A learner that has seen nothing."""
        from playout.agents.learner import AgentLearner

        return AgentLearner(self, task, clock, seed)

    def settings(self) -> dict[str, Any]:
        """The method and its options, which are the parameters of its constructor, by name."""
        names = [name for name in inspect.signature(type(self).__init__).parameters if hasattr(self, name)]
        return {"method": self.name} | {name: getattr(self, name) for name in names}
