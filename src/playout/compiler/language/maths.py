"""The builtins and `math` functions of numbers, with Python's meaning."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import intrinsic

from playout.compiler.language import long_ints
from playout.compiler.language.arithmetic import checked_product, exact, finite, real_power
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import LONG, common, is_text, same
from playout.compiler.language.operations import (
    FLOAT,
    INT,
    Operation,
    helper,
    keep_exact,
    present,
    wide,
)
from playout.compiler.language.texts import int_of
from playout.compiler.numba_internals import impl_ret_borrowed
from playout.runtime.faults import Differs
from playout.runtime.numba_internals import cgutils


@helper
def _truncate(x: float) -> int:
    return int(exact(x))


@helper
def _floor(x: float) -> int:
    return _truncate(np.floor(x))


@helper
def _ceil(x: float) -> int:
    return _truncate(np.ceil(x))


@helper
def _nearest(x: float) -> int:
    return _truncate(np.rint(x))


@intrinsic
def _fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return FLOAT(FLOAT, FLOAT, FLOAT), lambda context, builder, signature, args: builder.fma(*args)


@helper
def _round_to(x: float, digits: int) -> float:
    """Python rounds the exact product: 0.15 is below a half, though 0.15 * 10 is 1.5."""
    scale = 10.0**digits
    scaled = x * scale
    if not (0 <= digits < 16 and abs(scaled) < 2.0**53):
        raise ValueError
    nearest = np.rint(scaled)
    error = _fused(x, scale, -scaled)
    if abs(scaled - nearest) == 0.5 and error != 0:
        nearest = scaled + math.copysign(0.5, error)
    return nearest / scale


@helper
def _round_as_both_do(x: float, digits: int) -> float:
    """NumPy rounds the product as floats give it."""
    rounded = _round_to(x, digits)
    if rounded != np.rint(x * 10.0**digits) / 10.0**digits:
        raise Differs("Python and NumPy round this tie in different ways")
    return rounded


@helper
def _round_int(x: int, digits: int) -> int:
    if digits < 0:
        raise ValueError
    return x


@helper
def _signed(x: np.uint64) -> int:
    if np.int64(x) < 0:
        raise Differs("an int grows beyond 64 bits")
    return np.int64(x)  # type: ignore[return-value]


def _to_int(rounded: Any) -> Operation:
    return Operation(
        lambda x: (rounded, FLOAT) if wide(x) == FLOAT else _signed if x == types.uint64 else (same, INT)
    )


def _rounding(to_digits: Any) -> Operation:
    def choose(x: Any, digits: Any = None) -> Any:
        if digits is None:
            return _nearest if wide(x) == FLOAT else same, wide(x)
        if present(x) == types.float32:
            raise TypingError("compiled code cannot round a float32 to decimals; round float(x)")
        return to_digits if wide(x) == FLOAT else _round_int, wide(x), INT

    return Operation(choose)


round_either_way = _rounding(_round_as_both_do)
"""`round`, for a number that may be Python's or NumPy's."""


def _real_function(function: Any) -> Operation:
    """Python raises outside a function's domain, where machine code gives NaN or infinity."""

    def one(x: float) -> float:
        return finite(function(x))

    def in_base(x: float, base: float) -> float:
        return finite(math.log(x)) / finite(math.log(base))

    one.__qualname__ = f"checked_{function.__name__}"
    choices = {1: helper(one), 2: helper(in_base) if function is math.log else None}
    return Operation(lambda *args: (choices[len(args)], *(wide(arg) and FLOAT for arg in args)))


def extreme_of_two(function: Any, *args: Any) -> Any:
    """The choice for `min` or `max` of several arguments. Of equals, Python takes the first."""
    kind = common(map(present, args))
    if kind is None:
        raise TypingError(f"{function.__name__} cannot compare {args}")
    return _extreme(operator.lt if function is min else operator.gt, kind), *map(present, args)


@functools.cache
def _extreme(is_better: Any, kind: Any) -> Any:
    def define(typing: Any, *args: Any) -> Any:
        callee = typing.resolve_value_type(is_better)
        compared = typing.resolve_function_type(callee, (kind, kind), {})

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = list(zip(cgutils.unpack_tuple(builder, values[0]), args))
            for value, source in given:
                keep_exact(context, builder, value, source, kind)
            best, *others = (context.cast(builder, *pair, kind) for pair in given)
            for other in others:
                pair = [context.cast(builder, x, kind, to) for x, to in zip((other, best), compared.args)]
                best = builder.select(context.get_function(callee, compared)(builder, pair), other, best)
            return impl_ret_borrowed(context, builder, kind, best)

        return kind(types.StarArgTuple.from_types(args)), emit

    return intrinsic(define)


@helper
def _fmod(a: float, b: float) -> float:
    return finite(np.fmod(a, b))


@helper
def _hypot(a: float, b: float) -> float:
    return finite(math.hypot(a, b))


@inline_jit
def _is_close(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError
    x = float(np.float64(a))
    y = float(np.float64(b))
    gap = abs(x - y)
    return x == y or (gap < math.inf and gap <= max(rel_tol * max(abs(x), abs(y)), abs_tol))


@inline_jit
def _comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError
    ways = int(k <= n)
    for i in range(min(k, n - k)):
        ways = checked_product(ways, n - i) // (i + 1)
    return ways


@inline_jit
def _factorial(n: int) -> int:
    if n < 0:
        raise ValueError
    product = 1
    for i in range(n):
        product = checked_product(product, i + 1)
    return product


def _on_floats(function: Any) -> Operation:
    return Operation(lambda *args: (function, *(wide(arg) and FLOAT for arg in args)))


def _on_ints(function: Any) -> Operation:
    def choose(*args: Any) -> Any:
        if any(wide(arg) != INT for arg in args):
            raise TypingError("whole numbers are needed")
        return function, *[INT] * len(args)

    return Operation(choose)


def _on_long_int(function: Any) -> Operation:
    return Operation(lambda n: wide(n) == INT and (function, LONG))


_whole_part = _to_int(_truncate)
INT_METHODS = {
    "bit_count": _on_long_int(long_ints.bit_count),
    "bit_length": _on_long_int(long_ints.bit_length),
}

SUBSTITUTES: dict[Any, Any] = {
    float: Operation(lambda x: (same, wide(x) and FLOAT)),
    int: Operation(lambda x: int_of if is_text(x) else same if x == LONG else _whole_part),
    round: _rounding(_round_to),
    math.trunc: _to_int(_truncate),
    math.floor: _to_int(_floor),
    math.ceil: _to_int(_ceil),
    math.pow: _on_floats(real_power),
    math.fmod: _on_floats(_fmod),
    math.hypot: _on_floats(_hypot),
    **{f: _on_floats(f) for f in (math.isnan, math.isinf, math.isfinite, math.atan2, math.copysign)},
    math.isclose: _is_close,
    math.comb: _on_ints(_comb),
    math.factorial: _on_ints(_factorial),
    math.gcd: _on_ints(math.gcd),
}
"""What is called in place of functions that Numba refuses on some arguments, or gets wrong."""

_REAL = "sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan tanh fabs gamma lgamma"
_REAL += " sinh cosh asinh acosh atanh erf erfc degrees radians"
SUBSTITUTES |= {getattr(math, name): _real_function(getattr(math, name)) for name in _REAL.split()}
