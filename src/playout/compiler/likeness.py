"""Comparing states as Python holds them."""

import math
from typing import Any

import numpy as np

from playout.runtime.fingerprint import PLAIN
from playout.runtime.groups import field_names, is_record


def shape_of(state: Any) -> Any:
    """Equal for states that have the same layout, and quicker to find."""
    if isinstance(state, tuple):
        return type(state), *map(shape_of, state)
    if isinstance(state, np.ndarray):
        return state.shape, state.dtype
    return type(state) if isinstance(state, PLAIN) else object()


def is_close(a: Any, b: Any) -> bool:
    """Whether two states or outcomes are the same up to rounding."""
    if is_record(type(a)) and type(a) is type(b):
        return all(is_close(getattr(a, name), getattr(b, name)) for name in field_names(type(a)))
    if any(isinstance(a, cls) and isinstance(b, cls) for cls in (tuple, list)):
        return len(a) == len(b) and all(map(is_close, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(is_close(a[name], b[name]) for name in a)
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b) or (
            np.shape(a) == np.shape(b)
            and np.asarray(a).dtype.kind == "f"
            and np.allclose(a, b, rtol=1e-5, atol=1e-8)
        )
    if isinstance(a, float) and isinstance(b, int | float):
        return math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-8) or (math.isnan(a) and math.isnan(b))
    return a == b
