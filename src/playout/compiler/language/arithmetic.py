"""Operators on numbers. Where machine code would differ from Python they raise, and the interpreter takes over."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numba import TypingError, from_dtype, types
from numba.extending import intrinsic

from playout.compiler.language import long_ints
from playout.compiler.language.conversions import WRAPS
from playout.compiler.language.elementwise import elementwise
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import LONG, same
from playout.compiler.language.long_ints import TOO_LONG
from playout.compiler.language.operations import (
    FLOAT,
    INEXACT,
    INT,
    as_float,
    cast_to,
    fall_back_if,
    helper,
    wide,
)
from playout.compiler.numba_internals import as_dtype
from playout.runtime.faults import Differs


@functools.cache
def _checked(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = getattr(builder, f"s{name}_with_overflow")(*args)
        fall_back_if(context, builder, builder.extract_value(pair, 1), TOO_LONG)
        return builder.extract_value(pair, 0)

    return intrinsic(lambda typing, a, b: (INT(INT, INT), emit))


checked_product = _checked("mul")


@helper
def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise Differs("an int is raised to a negative power; write 2.0 ** n")
    result = base if exponent & 1 else 1
    for _ in range(64):
        exponent >>= 1
        if exponent == 0:
            break
        base = checked_product(base, base)
        result = checked_product(result, base if exponent & 1 else 1)
    return result


@helper
def _shift_left(a: int, b: int) -> int:
    if not 0 <= b < 64 or (a << b) >> b != a:
        raise Differs(TOO_LONG)
    return a << b


@helper
def _shift_right(a: int, b: int) -> int:
    if b < 0:
        raise ValueError
    return a >> min(b, 63)


@helper
def finite(x: float) -> float:
    if not abs(x) < math.inf:
        raise ValueError
    return x


@helper
def real_power(a: float, b: float) -> float:
    return finite(a**b)


@helper
def exact(x: float) -> float:
    """A large float may stand for an int, whose last digits are lost."""
    if not abs(x) < 2.0**53:
        raise Differs(INEXACT)
    return x


@helper
def _remainder(a: float, b: float) -> float:
    return exact(a) % b


@helper
def _quotient(a: float, b: float) -> float:
    return exact(a) // b


@functools.cache
def _add_bools(uses_numpy: bool) -> Any:
    """True + True is 2 in Python and True in NumPy, and compiled code does not know whose they are."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if uses_numpy or any(type(kind) is types.Array for kind in context.fndesc.typemap.values()):
            fall_back_if(
                context, builder, builder.and_(*args), "True + True is 2, but True in NumPy; write int(a) + b"
            )
        return builder.add(*(builder.zext(arg, context.get_value_type(INT)) for arg in args))

    return intrinsic(lambda typing, a, b: (INT(a, b), emit))


@helper
def _floor_divide(a: int, b: int) -> int:
    return checked_product(a, b) if b == -1 else a // b


@helper
def _divide(a: int, b: int) -> float:
    """Python rounds only the quotient."""
    return as_float(a) / as_float(b)


_short = cast_to(INT)
_unsigned_remainder = long_ints.on_long_ints(operator.mod)
_long_remainder = inline_jit(
    lambda a, b: _short(a) % b if a < 0 or b < 0 else _short(_unsigned_remainder(a, b))
)
_ON_INTS = {
    operator.floordiv: _floor_divide,
    operator.add: _checked("add"),
    operator.sub: _checked("sub"),
    operator.mul: checked_product,
    operator.pow: _power,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
}
_ON_FLOATS = {operator.pow: real_power, operator.mod: _remainder, operator.floordiv: _quotient}
_BITWISE = operator.and_, operator.or_, operator.xor


def on_numbers(op: Any, a: Any, b: Any, uses_numpy: bool) -> Any:
    """The choice of an `Operation` for a binary operator."""
    if (a, b) == (LONG, INT) and op is operator.mod:
        return _long_remainder, a, b
    if LONG in (a, b) and op in long_ints.OPERATORS and FLOAT not in (wide(a), wide(b)):
        return long_ints.on_long_ints(op), LONG, LONG
    if a == b == types.boolean:
        if op in _BITWISE or (op is operator.mul and uses_numpy):
            return op if op in _BITWISE else operator.and_, a, b
        if op is operator.add:
            return _add_bools(uses_numpy), a, b
    if op is operator.truediv and {a, b} <= {INT, LONG}:
        return _divide, INT, INT
    if FLOAT in (wide(a), wide(b)) or op is operator.truediv:
        kind = types.float32 if types.float32 in (a, b) else FLOAT
        return _ON_FLOATS.get(op, op), kind, kind
    if small := [as_dtype(kind) for kind in (a, b) if isinstance(kind, types.Integer) and kind != INT]:
        return _within(op, np.result_type(*small)), a, b
    return _ON_INTS.get(op, op), INT, INT


@functools.cache
def _within(op: Any, dtype: np.dtype) -> Any:
    """NumPy keeps a small integer type in arithmetic with Python's ints, and wraps around when that overflows."""
    narrow = from_dtype(dtype)
    function = _ON_INTS.get(op, op)

    def calculate(a: int, b: int) -> int:
        x = INT(a)
        y = INT(b)
        result = function(x, y)
        if (
            narrow(result) != result
            or narrow(x) != x
            or narrow(y) != y
            or (x < 0) != (a < 0)
            or (y < 0) != (b < 0)
            or (result < 0 < narrow(result))
        ):
            raise Differs(WRAPS)
        return narrow(result)

    calculate.__qualname__ = f"within_{dtype}_{op.__name__}"
    return inline_jit(calculate)


_minus = _ON_INTS[operator.sub]


@helper
def _opposite(n: int) -> int:
    return _minus(0, n)


@helper
def _magnitude(n: int) -> int:
    return _minus(0, n) if n < 0 else n


def on_number(op: Any, x: Any, uses_numpy: bool) -> Any:
    """The choice of an `Operation` for `-x`, `+x`, `~x` or `abs(x)`. The least int has no opposite."""
    if x == LONG:
        return long_ints.UNARY[op], x
    if x == types.boolean and op is operator.invert:
        raise TypingError("~ on a bool means one thing in Python and another in NumPy; write not")
    if x == types.boolean and op is abs and uses_numpy:
        return same, x
    if isinstance(x, types.Integer) and x != INT:
        return elementwise(
            {operator.neg: np.negative, operator.invert: np.invert, abs: np.absolute}.get(op, np.positive)
        ), x
    return ({operator.neg: _opposite, abs: _magnitude}.get(op, op), INT) if wide(x) == INT else (op, x)
