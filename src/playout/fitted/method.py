"""The options of fitted policy iteration."""

from __future__ import annotations

import dataclasses
import math

from playout.fitted.learner import FittedLearner
from playout.networks.action_tree import MAX_OPTIONS
from playout.networks.matrices import PAD
from playout.problems.task import Task
from playout.training.clock import Clock
from playout.training.learner import Learner, Method
from playout.util.options import real, whole

_MAX_UNITS = 1024
_MAX_DRAWS = 1024


@dataclasses.dataclass(frozen=True, kw_only=True)
class FittedPolicyIteration(Method):
    """Policy iteration with a network for the values, and a one-step look-ahead on common random numbers.

    It is the first choice for a single-player model with too many states to list. It needs a model or a table, since
    it tries several actions from one state on the same draws. With no budget it goes on until the score stops
    improving. A step of a budget is one state visited, in which the model is run about 40 times.

    Parameters
    ----------
    hidden : tuple of int, default (64, 64)
        The sizes of the hidden layers of the advantage network, which chooses the actions. Each is rounded up to a
        multiple of 16.
    value_hidden : tuple of int, default (32, 32)
        The same for the value network.
    candidates : int, default 6
        The actions that are compared in each state: the most promising ones, and one at random.
    draws : int, default 4
        The draws on which they are compared, or proportionally more where there are fewer actions.
    value_draws : int, default 12
        The draws from which the best action's value is found.
    lam : float, default 0.95
        Lambda. At 0 a state's value is fitted to one step and the next value, and at 1 to all of its path.
    learning_rate : float, default 0.01
        The optimiser's step size, which falls evenly to 0.

    Raises
    ------
    PlayoutError
        If an option is out of range. `learn` also refuses a game, and an environment that can only be stepped.

    Examples
    --------
    >>> import playout as po
    >>> model = po.problem("lost-sales", lead_time=10)
    >>> run = po.learn(model, po.FittedPolicyIteration(), steps=100_000, seed=0)
    >>> run.score.mean > -5.27  # The best capped base-stock rule.
    True
    """

    name = "fitted-policy-iteration"

    hidden: tuple[int, ...] = (64, 64)
    value_hidden: tuple[int, ...] = (32, 32)
    candidates: int = 6
    draws: int = 4
    value_draws: int = 12
    lam: float = 0.95
    learning_rate: float = 0.01

    def __post_init__(self) -> None:
        for name in "hidden", "value_hidden":
            given = getattr(self, name)
            layers = given if isinstance(given, tuple | list) else [given]
            sizes = tuple(
                math.ceil(_count(f"each size in {name}", size, 1, _MAX_UNITS) / PAD) * PAD for size in layers
            )
            if sizes != given:
                object.__setattr__(self, name, sizes)
        object.__setattr__(self, "candidates", _count("candidates", self.candidates, 2, MAX_OPTIONS))
        for name in "draws", "value_draws":
            object.__setattr__(self, name, _count(name, getattr(self, name), 1, _MAX_DRAWS))
        real("lam", self.lam, 0, 1)
        real("learning_rate", self.learning_rate, 0, 1, strict=True)

    def default_steps(self, task: Task) -> None:
        return None

    def learner(self, task: Task, clock: Clock, seed: int) -> Learner:
        return FittedLearner(self, task, clock, seed)


def _count(name: str, value: int, least: int, most: int) -> int:
    count = whole(name, value, least)
    real(name, count, least, most)
    return count
