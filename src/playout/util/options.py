"""Checks of the options that users pass."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

from playout.errors import PlayoutError

T = TypeVar("T")
WORDS = {"true": True, "false": False, "none": None}
"""What these words mean, in any case, where an option is given as text."""


def whole(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int of at least `least`. A whole float such as 1e6 is accepted."""
    if _is_number(value) and 2**63 <= value < math.inf:
        raise PlayoutError(f"{name} must be below 2**63, and {value!r} is not.")
    if not (_is_number(value) and least <= value < math.inf and value == int(value)):
        raise PlayoutError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def real(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """`value` as a finite float from `low` to `high`; `strict` leaves the two ends out."""
    if not (_is_number(value) and math.isfinite(value) and low <= value <= high) or (
        strict and value in (low, high)
    ):
        left, right = "()" if strict else "[]"
        raise PlayoutError(
            f"{name} must be a finite number in {left}{low:g}, {high:g}{right}, not {value!r}."
        )
    return float(value)


def span(name: str, value: Any) -> tuple[float, float] | None:
    """`value` as two finite floats, the first below the second. None stays None."""
    if value is None:
        return None
    try:
        low, high = value
    except (TypeError, ValueError):
        low = high = None
    if not (_is_number(low) and _is_number(high) and -math.inf < low < high < math.inf):
        raise PlayoutError(f"{name} must be a pair of finite numbers, (lowest, highest), not {value!r}.")
    return float(low), float(high)


def one_of(name: str, value: T, choices: Collection[T]) -> T:
    """`value`, which must be among `choices`."""
    if value not in tuple(choices):
        raise PlayoutError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
