"""Operators and built-ins with Python's meaning. Where machine code would differ they raise, and the call is
made again in the interpreter.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AbstractTemplate
from numba.extending import _Intrinsic, intrinsic, lower_builtin
from numba.np.numpy_support import as_dtype

from playout.engine.inlining import glue
from playout.engine.jit import compiler
from playout.engine.kinds import ListedType, as_plain_array, common, is_number, same

INT, FLOAT = types.int64, types.float64
_STARS = types.StarArgTuple, types.StarArgUniTuple
helper = compiler(forceinline=True, no_cpython_wrapper=True, error_model="python", boundscheck=True)


class Operation:
    """A compiled callable that stands for another, which `choose` picks by the types of the arguments.

    It may also name the types to cast them to. Unlike an overload, this compiles no function of its own.
    """

    def __init__(self, choose: Callable[..., Any]) -> None:
        chosen = {}

        class Template(AbstractTemplate):
            key = self

            def generic(self, args: Any, kwargs: Any) -> Any:
                if kwargs:
                    return None
                function, *kinds = found if isinstance(found := choose(*args), tuple) else (found, *args)
                if isinstance(function, _Intrinsic):
                    self.context.refresh()  # It may have been made just now.
                callee = self.context.resolve_value_type(function)
                if (signature := self.context.resolve_function_type(callee, tuple(kinds), {})) is None:
                    return None
                given = [
                    part for kind in signature.args for part in (kind if isinstance(kind, _STARS) else [kind])
                ]
                chosen[tuple(given[: len(args)])] = callee, signature
                return signature.return_type(*given[: len(args)])

        @lower_builtin(self, types.VarArg(types.Any))
        def emit(context: Any, builder: Any, given: Any, args: Any) -> Any:
            callee, signature = chosen[given.args]
            values = [
                context.make_tuple(builder, kind, args[i:])
                if isinstance(kind, _STARS)
                else args[i]
                if i < len(args)
                else context.get_constant_null(kind)
                for i, kind in enumerate(signature.args)
            ]
            return context.get_function(callee, signature)(builder, values)

        self._numba_type_ = types.Function(Template)
        self.__name__ = getattr(choose, "__name__", "operation")

    def __call__(self, *args: Any) -> Any:
        raise NotImplementedError("only compiled code can call an operation")


def present(kind: Any) -> Any:
    """The type without None, a cast to which raises on None."""
    return types.unliteral(kind.type if isinstance(kind, types.Optional) else kind)


def wide(kind: Any) -> Any:
    """The type of a number in arithmetic."""
    if not is_number(kind := present(kind)):
        raise TypingError(f"a number is needed, not {kind}")
    return FLOAT if isinstance(kind, types.Float) else INT


def _give_up(context: Any, builder: Any, condition: Any) -> None:
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, OverflowError, ())


@functools.cache
def _checked(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = getattr(builder, f"s{name}_with_overflow")(*args)
        _give_up(context, builder, builder.extract_value(pair, 1))
        return builder.extract_value(pair, 0)

    return intrinsic(lambda typing, a, b: (INT(INT, INT), emit))


_times = _checked("mul")


@helper
def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError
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
        raise OverflowError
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


_ON_INTS = {
    operator.add: _checked("add"),
    operator.sub: _checked("sub"),
    operator.mul: _times,
    operator.pow: _power,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
}
_BITWISE = operator.and_, operator.or_, operator.xor


def on_numbers(op: Any, a: Any, b: Any) -> Any:
    """The choice of an `Operation` for a binary operator."""
    a, b = present(a), present(b)
    if op in _BITWISE and a == b == types.boolean:
        return op, a, b
    if FLOAT in (wide(a), wide(b)) or op is operator.truediv:
        return _real_power if op is operator.pow else op, FLOAT, FLOAT
    if small := [as_dtype(kind) for kind in (a, b) if isinstance(kind, types.Integer) and kind != INT]:
        return _within(op, np.result_type(*small)), a, b
    return _ON_INTS.get(op, op), INT, INT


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
            raise OverflowError
        return narrow(result)

    calculate.__qualname__ = f"within_{dtype}_{op.__name__}"
    return glue(calculate)


@Operation
def invert(x: Any) -> Any:
    if present(x) == types.boolean:
        raise TypingError("~ on a bool means one thing in Python and another in NumPy; write not")
    return operator.invert, present(x)


def _signed(function: Any) -> Operation:
    def choose(x: Any) -> Any:
        x = present(x)
        return function, wide(x) if isinstance(x, types.Boolean | types.IntEnumMember) else x

    return Operation(choose)


negative = _signed(operator.neg)


@helper
def _truncate(x: float) -> int:
    if not abs(x) < 2.0**63:
        raise OverflowError
    return int(x)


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
def _round_int(x: int, digits: int) -> int:
    if digits < 0:
        raise ValueError
    return x


def _to_int(rounded: Any) -> Operation:
    return Operation(lambda x: (rounded, FLOAT) if wide(x) == FLOAT else (same, INT))


@Operation
def _round(x: Any, digits: Any = None) -> Any:
    if digits is None:
        return _nearest if wide(x) == FLOAT else same, wide(x)
    return _round_to if wide(x) == FLOAT else _round_int, wide(x), INT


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
    return _extreme(operator.lt if function is min else operator.gt), *[kind] * len(args)


@functools.cache
def _extreme(is_better: Any) -> Any:
    def define(typing: Any, *args: Any) -> Any:
        callee = typing.resolve_value_type(is_better)
        compared = typing.resolve_function_type(callee, args[:2], {})

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            best, *others = cgutils.unpack_tuple(builder, values[0])
            for other in others:
                pair = [
                    context.cast(builder, x, args[0], kind) for x, kind in zip((other, best), compared.args)
                ]
                best = builder.select(context.get_function(callee, compared)(builder, pair), other, best)
            return impl_ret_borrowed(context, builder, args[0], best)

        return args[0](types.StarArgTuple.from_types(args)), emit

    return intrinsic(define)


SUBSTITUTES: dict[Any, Any] = {
    float: Operation(lambda x: (same, wide(x) and FLOAT)),
    int: _to_int(_truncate),
    abs: _signed(abs),
    round: _round,
    math.trunc: _to_int(_truncate),
    math.floor: _to_int(_floor),
    math.ceil: _to_int(_ceil),
    math.pow: Operation(lambda a, b: (_real_power, FLOAT, FLOAT)),
    np.asarray: Operation(lambda x, *rest: as_plain_array if isinstance(x, ListedType) else np.asarray),
}
"""What is called in place of functions that Numba refuses on some arguments, or gets wrong."""

for _name in "sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "asin", "acos", "gamma", "lgamma":
    SUBSTITUTES[getattr(math, _name)] = _real_function(getattr(math, _name))
