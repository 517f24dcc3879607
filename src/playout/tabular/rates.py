"""Step sizes and exploration rates that depend on the visits to a state or an estimate."""

import math
from typing import Any, NamedTuple

from playout.runtime.hints import seldom_called
from playout.runtime.jit import compiler, inlined
from playout.training.schedules import Ramp

_SHORT_SPAN, _SPANS, _SMALL_STEP = 100.0, 16.0, 0.03


class Rate(NamedTuple):
    """`ramp * (delay / (delay + N - 1)) ** power` at the Nth visit, but never below `floor / N`."""

    ramp: Ramp
    power: float = 0.0
    delay: float = 1.0
    floor: float = 0.0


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
    root = math.sqrt(base)
    return root if exponent == 0.5 else math.sqrt(root) if exponent == 0.25 else _any_power(base, exponent)


@compiler(_nrt=False)
def _any_power(base: float, exponent: float) -> float:
    seldom_called()
    return base**exponent


@inlined
def head_start(span: float) -> float:
    """By how many times 1/N to raise the least step where returns span so many steps.

    An estimate then starts far from its value, and in the noise of rare endings its drift is too slow to be seen.
    """
    return _SPANS * max(span - _SHORT_SPAN, 0.0)


@inlined
def adaptive_step(cell: Any, error: float, level: float) -> float:
    """Count a visit. Its step is the `drift_share`, but at least 1/N, and at least `level` / N or a small step."""
    cell.visits += 1
    share = 1 / cell.visits
    return max(share, min(level * share, _SMALL_STEP), drift_share(cell, error))


@inlined
def drift_share(cell: Any, error: float) -> float:
    """The share of an estimate's recent errors, this one included, that is drift and not noise.

    As a step size, it keeps up with a moving target, and averages a steady one (Schaul, Zhang and LeCun 2013).
    """
    weight = 1 / (cell.memory + 2.0)
    drift = cell.drift + weight * (error - cell.drift)
    square = cell.square + weight * (error * error - cell.square)
    share = min(drift * drift / (square + 1e-300), 1.0)
    cell.drift, cell.square, cell.memory = drift, square, (cell.memory + 1.0) * (1 - share)
    return share
