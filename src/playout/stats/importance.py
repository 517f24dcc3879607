"""Importance ratios and their products (Sutton & Barto, section 5.5), which neither overflow nor vanish.

A weight is a pair of floats `(value, exponent)` that stands for `value * 2 ** exponent`, so it fits in two
cells of a float array. The exponent stays 0, at the cost of one comparison, unless the value grows extreme.
"""

import math

from playout.runtime.jit import inlined

Weight = tuple[float, float]

ZERO: Weight = 0.0, 0.0
ONE: Weight = 1.0, 0.0

LARGEST = 1e300
"""Where `as_float` and `share` stop growing."""


@inlined
def times_ratio(weight: Weight, target: float, behavior: float) -> Weight:
    """`weight` times one step's ratio: the target's probability of the action over the behavior's."""
    value, exponent = weight
    product = value * (target / behavior)
    if 1e-100 < product < 1e100:
        return product, exponent
    if value == 0 or target == 0:
        return ZERO
    (a, i), (b, j), (c, k) = math.frexp(value), math.frexp(target), math.frexp(behavior)
    return a * b / c, exponent + (i + j - k)


@inlined
def plus(weight: Weight, other: Weight) -> Weight:
    """The sum of two weights."""
    if weight[1] == other[1]:
        return weight[0] + other[0], weight[1]
    if weight[0] == 0 or other[0] == 0:
        return other if weight[0] == 0 else weight
    top = max(weight[1], other[1])
    return as_float((weight[0], weight[1] - top)) + as_float((other[0], other[1] - top)), top


@inlined
def share(weight: Weight, total: Weight) -> float:
    """`weight / total`, the step size of weighted importance sampling; 0 if `weight` is 0."""
    return as_float((weight[0] / total[0], weight[1] - total[1])) if weight[0] != 0 else 0.0


@inlined
def as_float(weight: Weight) -> float:
    """The weight as one number, at most `LARGEST`."""
    value, exponent = weight
    return value if exponent == 0 else min(math.ldexp(value, int(max(min(exponent, 4096), -4096))), LARGEST)
