"""Rates that change as learning goes on: exploration, step sizes and learning rates."""

from dataclasses import dataclass
from typing import Any

from playout.errors import PlayoutError
from playout.runtime.jit import inlined
from playout.util.options import real


@dataclass(frozen=True)
class Linear:
    """Move evenly from `start` to `end` over the first `fraction` of the run, and stay there.

    Parameters
    ----------
    start, end : float
        The first and the last rate. Neither may be negative.
    fraction : float, default 1.0
        The part of the run's budget, from 0 to 1, over which the rate moves.

    Raises
    ------
    PlayoutError
        If a number is out of range.

    Examples
    --------
    >>> import playout as po
    >>> po.QLearning(epsilon=po.Linear(1.0, 0.1, fraction=0.5)).epsilon
    Linear(start=1.0, end=0.1, fraction=0.5)
    """

    start: float
    end: float
    fraction: float = 1.0

    def __post_init__(self) -> None:
        real("Linear's start", self.start, 0)
        real("Linear's end", self.end, 0)
        real("Linear's fraction", self.fraction, 0, 1)


@dataclass(frozen=True)
class PerVisit:
    """`1 / N ** power` at the Nth visit: of the state for exploration, of the estimate for a step size.

    Parameters
    ----------
    power : float, default 1.0
        How fast the rate falls, from 0 to 1. As a step size, 1 gives the sample average.

    Raises
    ------
    PlayoutError
        If `power` is out of range.

    Examples
    --------
    >>> import playout as po
    >>> po.Sarsa(step_size=po.PerVisit(0.7)).step_size
    PerVisit(power=0.7)
    """

    power: float = 1.0

    def __post_init__(self) -> None:
        real("PerVisit's power", self.power, 0, 1)


Schedule = float | Linear | PerVisit

Ramp = tuple[float, float, float]
"""A number or a `Linear` as kernels hold it: the end, the start's distance from it, and 1 / fraction."""


def check_schedule(name: str, schedule: Any, high: float = 1.0, *, per_visit: bool = True) -> None:
    """Refuse an option that is not a number from 0 to `high`, or a schedule that stays within those."""
    if isinstance(schedule, Linear):
        real(name, max(schedule.start, schedule.end), 0, high)
    elif not isinstance(schedule, PerVisit):
        real(name, schedule, 0, high)
    elif not per_visit:
        raise PlayoutError(f"This method counts no visits, so {name} must be a number or a po.Linear.")


def ramp(schedule: float | Linear) -> Ramp:
    if not isinstance(schedule, Linear):
        return float(schedule), 0.0, 0.0
    if schedule.fraction == 0:
        return ramp(schedule.end)
    return float(schedule.end), float(schedule.start - schedule.end), 1 / schedule.fraction


@inlined
def ramp_at(ramp: Ramp, progress: float) -> float:
    """The rate once the fraction `progress` of the run is done."""
    end, distance, speed = ramp
    return end + distance * max(1 - progress * speed, 0.0)
