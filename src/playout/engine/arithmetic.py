"""Arithmetic with Python's meaning. Where machine code would differ it raises, and the call is made again in the
interpreter.
"""

import functools
import math
import operator
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from playout.engine.faults import Differs
from playout.engine.inlining import glue
from playout.engine.kinds import ListedType, as_plain_array, common, is_number, same
from playout.engine.operations import (
    FLOAT,
    INEXACT,
    INT,
    Operation,
    give_up,
    helper,
    keep_exact,
    present,
    wide,
    written,
)

_TOO_LONG = "an int grows beyond 64 bits"
_WRAPS = "one of NumPy's small ints overflows; use a wider dtype"


@functools.cache
def _checked(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = getattr(builder, f"s{name}_with_overflow")(*args)
        give_up(context, builder, builder.extract_value(pair, 1), _TOO_LONG)
        return builder.extract_value(pair, 0)

    return intrinsic(lambda typing, a, b: (INT(INT, INT), emit))


_times = _checked("mul")


@helper
def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise Differs("an int is raised to a negative power; write 2.0 ** n")
    result = base if exponent & 1 else 1
    for _ in range(64):
        exponent >>= 1
        if exponent == 0:
            break
        base = _times(base, base)
        result = _times(result, base if exponent & 1 else 1)
    return result


@helper
def _shift_left(a: int, b: int) -> int:
    if not 0 <= b < 64 or (a << b) >> b != a:
        raise Differs(_TOO_LONG)
    return a << b


@helper
def _shift_right(a: int, b: int) -> int:
    if b < 0:
        raise ValueError
    return a >> min(b, 63)


@helper
def _finite(x: float) -> float:
    if not abs(x) < math.inf:
        raise ValueError
    return x


@helper
def _real_power(a: float, b: float) -> float:
    return _finite(a**b)


@helper
def _exact(x: float) -> float:
    """A large float may stand for an int, whose last digits are lost."""
    if not abs(x) < 2.0**53:
        raise Differs(INEXACT)
    return x


@helper
def _remainder(a: float, b: float) -> float:
    return _exact(a) % b


@helper
def _quotient(a: float, b: float) -> float:
    return _exact(a) // b


@functools.cache
def _add_bools(uses_numpy: bool) -> Any:
    """True + True is 2 in Python and True in NumPy, and compiled code does not know whose they are."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if uses_numpy or any(type(kind) is types.Array for kind in context.fndesc.typemap.values()):
            give_up(
                context, builder, builder.and_(*args), "True + True is 2, but True in NumPy; write int(a) + b"
            )
        return builder.add(*(builder.zext(arg, context.get_value_type(INT)) for arg in args))

    return intrinsic(lambda typing, a, b: (INT(a, b), emit))


@helper
def _floor_divide(a: int, b: int) -> int:
    return _times(a, b) if b == -1 else a // b


_ON_INTS = {
    operator.floordiv: _floor_divide,
    operator.add: _checked("add"),
    operator.sub: _checked("sub"),
    operator.mul: _times,
    operator.pow: _power,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
}
_ON_FLOATS = {operator.pow: _real_power, operator.mod: _remainder, operator.floordiv: _quotient}
_BITWISE = operator.and_, operator.or_, operator.xor


def on_numbers(op: Any, a: Any, b: Any, uses_numpy: bool) -> Any:
    """The choice of an `Operation` for a binary operator."""
    if a == b == types.boolean:
        if op in _BITWISE or (op is operator.mul and uses_numpy):
            return op if op in _BITWISE else operator.and_, a, b
        if op is operator.add:
            return _add_bools(uses_numpy), a, b
    if FLOAT in (wide(a), wide(b)) or op is operator.truediv:
        kind = types.float32 if types.float32 in (a, b) else FLOAT
        return _ON_FLOATS.get(op, op), kind, kind
    if small := [as_dtype(kind) for kind in (a, b) if isinstance(kind, types.Integer) and kind != INT]:
        return _within(op, np.result_type(*small)), a, b
    return _ON_INTS.get(op, op), INT, INT


def on_arrays(op: Any, a: Any, b: Any) -> Any:
    """The same for an array, whose small type NumPy keeps where Numba would take 64 bits."""
    dtypes = [as_dtype(x.dtype) for x in (a, b) if isinstance(x, types.Array)]
    if dtypes and all(isinstance(x, types.Array) or is_number(x) for x in (a, b)):
        dtype = np.result_type(*dtypes, *(0.0 if wide(x) == FLOAT else 0 for x in (a, b) if is_number(x)))
        if dtype == np.float32:
            return op, *(types.float32 if is_number(x) else x for x in (a, b))
        if dtype.kind in "iu" and dtype.itemsize < 8 and op is not operator.truediv:
            return _cells_within(_cells_to_power if op is operator.pow else op, dtype), a, b
        if dtype.kind == "i" and op is operator.pow:
            return _cells_to_power, a, b
    return op, a, b


@functools.cache
def _cells_within(op: Any, dtype: np.dtype) -> Any:
    return written(
        "a, b",
        "narrowed(op(zero + a, b), narrow)",
        op=op,
        zero=np.int64(0),
        narrow=dtype.type,
        narrowed=narrowed,
    )


@glue
def _cells_to_power(a: Any, b: Any) -> np.ndarray:
    if np.any(np.asarray(b) < 0):
        raise ValueError
    return a**b


@Operation
def narrowed(x: Any, dtype: Any) -> Any:
    """A number or a new array as another dtype. NumPy refuses an int that does not fit, or wraps it around."""
    if not isinstance(x, types.Array):
        return _narrow_number
    if x.dtype == dtype.dtype:
        return _as_it_is
    return _narrow_cells if isinstance(dtype.dtype, types.Integer) else _cast_cells


_as_it_is, _cast_cells = glue(lambda x, dtype: x), glue(lambda x, dtype: x.astype(dtype))


@glue
def _narrow_number(x: Any, dtype: Any) -> Any:
    if not abs(1.0 * dtype(x) - x) < 1:
        raise Differs(_WRAPS)
    return dtype(x)


@glue
def _narrow_cells(array: np.ndarray, dtype: Any) -> np.ndarray:
    for cell in array.flat:
        _narrow_number(cell, dtype)
    return array.astype(dtype)


@functools.cache
def _within(op: Any, dtype: np.dtype) -> Any:
    """NumPy keeps a small integer type in arithmetic with Python's ints, and wraps around when that overflows."""
    narrow, function = from_dtype(dtype), _ON_INTS.get(op, op)

    def calculate(a: int, b: int) -> int:
        x, y = INT(a), INT(b)
        result = function(x, y)
        if (
            narrow(result) != result
            or (x < 0) != (a < 0)
            or (y < 0) != (b < 0)
            or (result < 0 < narrow(result))
        ):
            raise Differs(_WRAPS)
        return narrow(result)

    calculate.__qualname__ = f"within_{dtype}_{op.__name__}"
    return glue(calculate)


@Operation
def invert(x: Any) -> Any:
    if present(x) == types.boolean:
        raise TypingError("~ on a bool means one thing in Python and another in NumPy; write not")
    return operator.invert, present(x)


_minus = _ON_INTS[operator.sub]


def _signed(function: Any, on_int: Any) -> Operation:
    """The least int has no opposite in 64 bits."""

    def choose(x: Any) -> Any:
        x = present(x)
        return (
            (on_int, INT) if x == INT or isinstance(x, types.Boolean | types.IntEnumMember) else (function, x)
        )

    return Operation(choose)


@helper
def _opposite(n: int) -> int:
    return _minus(0, n)


@helper
def _magnitude(n: int) -> int:
    return _minus(0, n) if n < 0 else n


negative = _signed(operator.neg, _opposite)


@helper
def _truncate(x: float) -> int:
    return int(_exact(x))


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
    nearest, error = np.rint(scaled), _fused(x, scale, -scaled)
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


def _to_int(rounded: Any) -> Operation:
    return Operation(lambda x: (rounded, FLOAT) if wide(x) == FLOAT else (same, INT))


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
        return _finite(function(x))

    def in_base(x: float, base: float) -> float:
        return _finite(math.log(x)) / _finite(math.log(base))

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


SUBSTITUTES: dict[Any, Any] = {
    float: Operation(lambda x: (same, wide(x) and FLOAT)),
    int: _to_int(_truncate),
    abs: _signed(abs, _magnitude),
    round: _rounding(_round_to),
    math.trunc: _to_int(_truncate),
    math.floor: _to_int(_floor),
    math.ceil: _to_int(_ceil),
    math.pow: Operation(lambda a, b: (_real_power, FLOAT, FLOAT)),
    np.asarray: Operation(lambda x, *rest: as_plain_array if isinstance(x, ListedType) else np.asarray),
}
"""What is called in place of functions that Numba refuses on some arguments, or gets wrong."""

for _name in "sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "asin", "acos", "gamma", "lgamma":
    SUBSTITUTES[getattr(math, _name)] = _real_function(getattr(math, _name))
for _function in (
    math.sin,
    math.cos,
    math.tan,
    math.atan,
    math.tanh,
    math.fabs,
):  # In 64 bits, also for a float32.
    SUBSTITUTES[_function] = _real_function(_function)
