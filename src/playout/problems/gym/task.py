"""A Gymnasium environment that is stepped as it is, made ready to run."""

import functools
from typing import Any

from gymnasium import spaces

from playout.errors import NotEnumerableError
from playout.problems.gym.driver import Driver, given_mask, mask_method
from playout.problems.gym.environment import Environment
from playout.problems.gym.identity import identity
from playout.problems.gym.spaces import action_labels, state_codec
from playout.problems.gym.twins import mask_is_advice
from playout.problems.objective import Objective
from playout.problems.task import Identity, Task
from playout.runtime.actions import Actions
from playout.runtime.simulator import Simulator

MAX_DENSE = 100_000  # A larger Discrete space is indexed as its states are met.


class EnvironmentTask(Task):
    """`reason` says why neither a table nor a compiled twin stands in for the environment."""

    route = "gymnasium"
    can_set_state = False

    def __init__(self, problem: Environment, reason: str) -> None:
        self.problem = problem
        self.name = problem.name
        self.reason = reason
        self.objective = Objective.of(problem)
        self.observation_space = space = problem.env.observation_space
        self.actions = Actions(action_labels(problem.env.action_space))
        self.codec = state_codec(space)
        if isinstance(space, spaces.Discrete) and space.start == 0 and space.n <= MAX_DENSE:
            self.n_states = int(space.n)

    @functools.cached_property
    def has_mask(self) -> bool:
        """Whether there is an action mask to obey. Finding out may take a reset and a step."""
        problem = self.problem
        if problem.masks is False:
            return False
        if problem.masks or mask_method(problem.env):
            return True
        if mask_is_advice(problem.env):
            return False
        borrower = Driver(problem, self.codec, self.actions, masked=False)
        borrower.borrow()
        try:
            first = borrower.env.reset(seed=0)
            if given_mask(*first) is not None:
                return True
            observation, *_, info = borrower.env.step(borrower.action(0))
            return given_mask(observation, info) is not None
        except Exception:  # Running the environment in earnest says what is wrong, and where.
            return False

    @functools.cached_property
    def identity(self) -> Identity:
        return identity(self.problem.env, self.problem.masks, self.problem.keeps_own_limit)

    def simulator(self) -> Simulator:
        return Driver(self.problem, self.codec, self.actions, self.has_mask).simulator()

    def enumerator(self) -> Simulator:
        raise NotEnumerableError(
            f"{self.name} has no exact table, because {self.reason}.\n"
            "Use a method that samples (playout learn, playout evaluate), or write it as a po.Model."
        )

    def settings(self) -> dict[str, Any]:
        problem = self.problem
        chosen = {"masks": problem.masks, "route": None if problem.route == "auto" else problem.route}
        return super().settings() | problem.parameters | {k: v for k, v in chosen.items() if v is not None}
