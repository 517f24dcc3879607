"""Step sizes and exploration rates that depend on the visits to a state or an entry of the table."""

import math
from typing import Any, NamedTuple

from playout.runtime.hints import seldom_called
from playout.runtime.jit import compiler, inlined
from playout.training.schedules import PerVisit, Ramp, Schedule, ramp

_SHORT_SPAN = 100.0  # Returns that span fewer steps need no head start.
_HEAD_START_PER_STEP = 16.0
_SMALL_STEP = 0.03  # A head start raises a step size to no more than this.


class Rate(NamedTuple):
    """`ramp * (delay / (delay + N - 1)) ** power` at the Nth visit, but never below `floor / N`."""

    ramp: Ramp
    power: float = 0.0
    delay: float = 1.0
    floor: float = 0.0


SAMPLE_AVERAGE = Rate(ramp(1.0), power=1.0)
ZERO = Rate(ramp(0.0))


def as_rate(schedule: Schedule | None, default: Rate) -> Rate:
    """The rate that a user's option stands for."""
    if schedule is None:
        return default
    if isinstance(schedule, PerVisit):
        return Rate(ramp(1.0), float(schedule.power))
    return Rate(ramp(schedule))


@inlined
def rate_at(rate: Rate, level: float, visits: float) -> float:
    """The rate at this visit, where its ramp has reached `level`."""
    if rate.power == 0:
        return level
    decay = rate.delay / (rate.delay + visits - 1)
    if rate.power != 1:
        decay = _power(decay, rate.power)
    return max(level * decay, rate.floor / visits)


@inlined
def _power(base: float, exponent: float) -> float:
    """`base ** exponent`, by the far quicker square root for the exponents of the defaults."""
    root = math.sqrt(base)
    if exponent == 0.5:
        return root
    if exponent == 0.25:
        return math.sqrt(root)
    return _any_power(base, exponent)


@compiler(_nrt=False)
def _any_power(base: float, exponent: float) -> float:
    seldom_called()
    return base**exponent


@inlined
def head_start(span: float) -> float:
    """By how many times 1/N to raise the least step size where returns span so many steps.

    An estimate then starts far from its value, and in the noise of rare terminations its drift is too slow to be seen.
    """
    return _HEAD_START_PER_STEP * max(span - _SHORT_SPAN, 0.0)


@inlined
def adaptive_step_size(entry: Any, error: float, level: float) -> float:
    """Count a visit. Its step size is the `drift_fraction`, but at least 1/N and a capped `level` / N."""
    entry.visits += 1
    sample_average = 1 / entry.visits
    return max(sample_average, min(level * sample_average, _SMALL_STEP), drift_fraction(entry, error))


@inlined
def drift_fraction(entry: Any, error: float) -> float:
    """The fraction of an estimate's recent errors, this one included, that is drift and not noise.

    As a step size, it keeps up with a moving target, and averages a steady one (Schaul, Zhang and LeCun 2013).
    """
    memory = entry.memory
    weight = 1 / (memory + 2.0)
    mean = entry.mean_error + weight * (error - entry.mean_error)
    mean_square = entry.mean_square_error + weight * (error * error - entry.mean_square_error)
    fraction = min(mean * mean / (mean_square + 1e-300), 1.0)
    entry.mean_error = mean
    entry.mean_square_error = mean_square
    entry.memory = (memory + 1.0) * (1 - fraction)
    return fraction
