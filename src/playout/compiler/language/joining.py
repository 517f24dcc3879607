"""`np.concatenate` and its kin, on a tuple or a list of arrays, sequences and numbers."""

import functools
from typing import Any

import numpy as np
from numba import TypingError

from playout.compiler.language.conversions import as_array, narrowed, new_array
from playout.compiler.language.elementwise import dtype_of
from playout.compiler.language.forms import array_type
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import is_tuple
from playout.compiler.language.operations import Operation, compiled_lambda

_WIDENED = {
    np.hstack: {0: "np.full(1, {})"},
    np.vstack: {0: "np.full((1, 1), {})", 1: "as_array({})[np.newaxis, :]"},
}
"""By function and dimensions, how NumPy first gives a part more axes."""


def joining(function: Any) -> Operation:
    @functools.cache
    def choose(arrays: Any, *axis: Any) -> Any:
        if not is_tuple(arrays):
            return _for_list(function, array_type(arrays).ndim - 1, bool(axis))
        parts = ""
        for i, kind in enumerate(arrays):
            form = _WIDENED.get(function, {}).get(getattr(array_type(kind), "ndim", 0), "as_array({})")
            parts += f"narrowed({form.format(f'x[{i}]')}, dtype), "
        dtype = np.result_type(*map(dtype_of, arrays)).type
        scope = {"narrowed": narrowed, "as_array": as_array, "np": np, "dtype": dtype}
        rest = ", axis" if axis else ""
        return compiled_lambda(f"x{rest}", f"function(({parts}){rest})", function=function, **scope)

    return Operation(choose)


def _for_list(function: Any, dimensions: int, has_axis: bool) -> Any:
    """What joins any number of parts of one type."""
    if not has_axis:
        if function is np.stack or (function, dimensions) == (np.vstack, 1):
            return new_array
        if function is np.concatenate or (function, dimensions) in ((np.hstack, 1), (np.vstack, 2)):
            return _end_to_end
        if (function, dimensions) == (np.column_stack, 1):
            return _side_by_side
    raise TypingError(
        f"compiled code has np.{function.__name__}() in this form only for parts that are written out"
    )


_side_by_side = inline_jit(lambda columns: as_array(columns).T.copy())


@inline_jit
def _end_to_end(parts: Any) -> np.ndarray:
    if len(parts) == 0:
        raise ValueError
    joined = new_array(parts[0])
    for i in range(1, len(parts)):
        joined = np.concatenate((joined, new_array(parts[i])))
    return joined


concatenate = joining(np.concatenate)
append = inline_jit(lambda a, b: concatenate((a.ravel(), np.asarray(b).ravel())))
