"""What a problem asks to be maximised or minimised."""

import math
from dataclasses import dataclass
from typing import Any, Self

from playout.errors import PlayoutError
from playout.util.options import one_of, real, whole


def steps_until(weight: float, discount: float) -> int:
    """How many steps a discount below 1 takes to fall to this weight."""
    return math.ceil(math.log(weight) / math.log(discount)) if discount else 1


@dataclass(frozen=True)
class Objective:
    """The discounted total reward, over `horizon` steps if set, or the long-run `average` reward per step.

    `time_limit` is no part of the objective: it only truncates simulated episodes.

    Under `minimize` the problem's numbers are costs. Simulators and tables then give the negated cost as the reward,
    so every algorithm maximises, and `sign` converts back wherever a result is made for the user.
    """

    discount: float = 1.0
    horizon: int | None = None
    average: bool = False
    time_limit: int | None = None
    minimize: bool = False

    @classmethod
    def of(cls, problem: Any) -> Self:
        """The checked objective that a problem's attributes declare."""
        objective = cls(
            real("discount", problem.discount, 0, 1),
            None if problem.horizon is None else whole("horizon", problem.horizon),
            bool(one_of("average", problem.average, (False, True))),
            None if problem.time_limit is None else whole("time_limit", problem.time_limit),
            bool(one_of("minimize", problem.minimize, (False, True))),
        )
        if objective.average and (objective.discount < 1 or objective.horizon):
            raise PlayoutError("average=True cannot be combined with a discount or a horizon: choose one.")
        return objective

    @property
    def sign(self) -> float:
        """What turns a reward into the user's own number, and back: -1.0 for costs, else 1.0."""
        return -1.0 if self.minimize else 1.0

    def convert(self, number: Any) -> Any:
        """`sign * number`, for an array too. It never gives -0.0, and leaves a reward as it is."""
        return 0.0 - number if self.minimize else number

    def convert_range(self, span: tuple[float, float] | None) -> tuple[float, float] | None:
        """`convert`, for the least and the most of something, which change places."""
        return (0.0 - span[1], 0.0 - span[0]) if span and self.minimize else span

    @property
    def noun(self) -> str:
        """What the user calls a step's number: "cost" or "reward"."""
        return "cost" if self.minimize else "reward"

    @property
    def step_limit(self) -> int | None:
        """The most steps that a scored episode can have."""
        return min(filter(None, (self.horizon, self.time_limit)), default=None)

    def __str__(self) -> str:
        if self.average:
            return f"average {self.noun} per step"
        total = (
            f"total {self.noun}" if self.discount == 1 else f"total {self.noun}, discount {self.discount:g}"
        )
        return f"{total}, over {self.horizon:,} steps" if self.horizon else total
