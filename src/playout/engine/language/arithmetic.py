"""Numbers, with Python's meaning. Where 64 bits would give another answer, the interpreter takes over."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from playout.engine.language.kinds import BOOL, FLOAT, INT, NONE, Refusal, general, is_number
from playout.engine.language.stage import RULES, TOO_LARGE, Stage, Value, rule

SIGNS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
_CHECKED = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_BITWISE = {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}


def compare(stage: Stage, op: Any, a: Value, b: Value) -> Value:
    if isinstance(a.kind, types.Literal) and isinstance(b.kind, types.Literal):
        return stage.constant(op(a.kind.literal_value, b.kind.literal_value))
    x, y = _alike(stage, a, b)
    name = "icmp_signed" if x.kind == INT else "fcmp_unordered" if op is operator.ne else "fcmp_ordered"
    return stage.emit(BOOL, lambda builder: getattr(builder, name)(SIGNS[op], x.code, y.code))


def _alike(stage: Stage, a: Value, b: Value) -> tuple[Value, Value]:
    a, b = stage.number(a), stage.number(b)
    return (a, b) if a.kind == b.kind else (stage.cast(a, FLOAT), stage.cast(b, FLOAT))


def _holds(stage: Stage, a: Value, op: Any, b: Any, reason: str) -> None:
    stage.require(compare(stage, op, a, stage.constant(b)), reason)


def calculate(stage: Stage, op: Any, a: Value, b: Value) -> Value:
    """A binary operator on two numbers."""
    if isinstance(a.kind, types.Literal) and isinstance(b.kind, types.Literal):
        second = b.kind.literal_value
        if second and (abs(second) < 64 or op not in (operator.pow, operator.lshift)):
            return stage.constant(op(a.kind.literal_value, second))
    if op in _BITWISE and general(a.kind) == general(b.kind) == BOOL:
        return stage.emit(BOOL, lambda builder: getattr(builder, _BITWISE[op])(a.code, b.code))
    x, y = _alike(stage, a, b)
    is_inverse = op is operator.pow and getattr(b.kind, "literal_value", 0) < 0
    if x.kind == FLOAT or op is operator.truediv or is_inverse:
        return _on_floats(stage, op, stage.cast(x, FLOAT), stage.cast(y, FLOAT))
    return _narrowed(stage, _on_ints(stage, op, x, y), a.kind, b.kind)


def _on_floats(stage: Stage, op: Any, x: Value, y: Value) -> Value:
    if op in _CHECKED:
        return stage.emit(FLOAT, lambda b: getattr(b, f"f{_CHECKED[op]}")(x.code, y.code))
    if op is operator.pow:
        return _finite(stage, _llvm(stage, "pow", x, y))
    if op not in (operator.truediv, operator.floordiv, operator.mod):
        raise Refusal("an int is needed, and this may be a float")
    _holds(stage, y, operator.ne, 0, "this divides by zero")
    return (
        stage.emit(FLOAT, lambda b: b.fdiv(x.code, y.code))
        if op is operator.truediv
        else stage.native(op, x, y)
    )


def _on_ints(stage: Stage, op: Any, x: Value, y: Value) -> Value:
    if op in _CHECKED:
        pair = stage.emit(None, lambda b: getattr(b, f"s{_CHECKED[op]}_with_overflow")(x.code, y.code))
        stage.require(stage.emit(BOOL, lambda b: b.not_(b.extract_value(pair.code, 1))), TOO_LARGE)
        return stage.emit(INT, lambda b: b.extract_value(pair.code, 0))
    if op in _BITWISE:
        return stage.emit(INT, lambda b: getattr(b, _BITWISE[op])(x.code, y.code))
    if op is operator.pow:
        _holds(stage, y, operator.ge, 0, "an int to a negative power is a float; write 2.0 ** n for 2 ** n")
        return stage.call(_power, x, y)
    if op in (operator.lshift, operator.rshift):
        stage.require(stage.is_below(y, stage.constant(64)), TOO_LARGE)
        if op is operator.rshift:
            return stage.emit(INT, lambda b: b.ashr(x.code, y.code))
        shifted = stage.emit(INT, lambda b: b.shl(x.code, y.code))
        _holds(stage, stage.emit(INT, lambda b: b.ashr(shifted.code, y.code)), operator.eq, x, TOO_LARGE)
        return shifted
    _holds(stage, y, operator.ne, 0, "this divides by zero")
    _holds(stage, x, operator.ne, -(2**63), TOO_LARGE)
    return stage.native(op, x, y)


def _power(base: int, exponent: int) -> int:
    result = base if exponent & 1 else 1
    while exponent := exponent >> 1:
        base *= base
        result *= base if exponent & 1 else 1
    return result


def _narrowed(stage: Stage, result: Value, *kinds: Any) -> Value:
    """NumPy keeps a small integer type in arithmetic with Python's ints, and wraps around when that overflows."""
    small = [
        as_dtype(kind) for kind in map(general, kinds) if isinstance(kind, types.Integer) and kind != INT
    ]
    if not small or (dtype := np.result_type(*small)).kind == "f":
        return result
    narrow = stage.cast(result, from_dtype(dtype))
    _holds(stage, narrow, operator.eq, result, f"the result does not fit NumPy's {dtype}; use int() first")
    return narrow


def _llvm(stage: Stage, name: str, *args: Value) -> Value:
    def call(b: Any) -> Any:
        double = args[0].code.type
        signature = cgutils.ir.FunctionType(double, [double] * len(args))
        return b.call(
            b.module.declare_intrinsic(f"llvm.{name}", [double], signature), [arg.code for arg in args]
        )

    return stage.emit(FLOAT, call)


def _finite(stage: Stage, x: Value) -> Value:
    _holds(stage, _llvm(stage, "fabs", x), operator.lt, math.inf, "the result is not a finite number")
    return x


def _on_numbers(*callables: Any) -> Any:
    """A rule that leaves arrays to Numba, and any other first argument to its own special method."""

    def register(function: Any) -> Any:
        def checked(called: Any, stage: Stage, x: Value, *rest: Value, **named: Value) -> Any:
            if is_number((x := stage.present(x)).kind):
                return function(stage, x, *rest, **named)
            if isinstance(x.kind, types.Array):
                return NotImplemented
            return stage.call(stage.call(getattr, x, f"__{called.__name__}__"), *rest)

        RULES.update({called: functools.partial(checked, called) for called in callables})
        return function

    return register


@_on_numbers(operator.neg)
def _negative(stage: Stage, x: Value) -> Value:
    if isinstance(x.kind, types.Float):
        return stage.emit(x.kind, lambda b: b.fneg(x.code))
    return calculate(stage, operator.sub, stage.constant(0), x)


@rule()
@_on_numbers(operator.pos)
def as_number(stage: Stage, x: Value) -> Value:
    return stage.number(x)


@_on_numbers(operator.invert)
def _invert(stage: Stage, x: Value) -> Value:
    if general(x.kind) == BOOL:
        raise Refusal("~ on a bool means one thing in Python and another in NumPy; write not")
    return calculate(stage, operator.xor, x, stage.constant(-1))


@_on_numbers(abs)
def _absolute(stage: Stage, x: Value) -> Value:
    if (number := stage.number(x)).kind == FLOAT:
        return _llvm(stage, "fabs", number)
    is_negative = compare(stage, operator.lt, number, stage.constant(0))
    return _narrowed(stage, stage.select(is_negative, _negative(stage, number), number), x.kind)


@rule(float, np.float64)
def _float(stage: Stage, x: Value) -> Any:
    if isinstance(text := getattr(x.kind, "literal_value", None), str):
        return stage.constant(float(text))
    return NotImplemented if isinstance(x.kind, types.Array) else stage.cast(stage.number(x), FLOAT)


def _to_int(rounding: str, stage: Stage, x: Value) -> Value:
    if isinstance(x.kind, types.Literal):
        return stage.index(x)
    if (x := stage.number(x)).kind == INT:
        return x
    _holds(stage, _llvm(stage, "fabs", x), operator.lt, 2.0**63, TOO_LARGE)
    return stage.cast(_llvm(stage, rounding, x), INT)


for _function, _rounding in (int, "trunc"), (math.trunc, "trunc"), (math.floor, "floor"), (math.ceil, "ceil"):
    RULES[_function] = functools.partial(_to_int, _rounding)


def _to_small_int(cls: Any, stage: Stage, x: Value) -> Value:
    return _narrowed(stage, stage.number(_to_int("trunc", stage, x)), from_dtype(np.dtype(cls)))


for _cls in np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64:
    RULES[_cls] = functools.partial(_to_small_int, _cls)


@_on_numbers(round)
def _round(stage: Stage, x: Value, ndigits: Value | None = None) -> Value:
    if ndigits is None or ndigits.kind == NONE:
        return _to_int("rint", stage, x)
    stage.require(
        stage.is_below(stage.index(ndigits), stage.constant(16)), "this rounds to tens or very finely"
    )
    if (x := stage.number(x)).kind == INT:
        return x
    scale = calculate(stage, operator.pow, stage.constant(10.0), ndigits)
    scaled = calculate(stage, operator.mul, x, scale)
    error = _llvm(stage, "fma", x, scale, _negative(stage, scaled))
    return stage.call(_round_scaled, x, scale, scaled, _llvm(stage, "rint", scaled), error)


def _round_scaled(x: float, scale: float, scaled: float, nearest: float, error: float) -> float:
    """Python rounds the exact product, `scaled + error`: 0.15 is below a half, though 0.15 * 10 is 1.5."""
    if abs(scaled - nearest) == 0.5 and error:
        nearest = scaled + (0.5 if error > 0 else -0.5)
    return nearest / scale if abs(scaled) < 2.0**53 else x


def _real_function(function: Any, stage: Stage, *args: Value) -> Value:
    """Python raises outside a function's domain, where machine code would give NaN or infinity."""
    numbers = [stage.cast(stage.number(arg), FLOAT) for arg in args]
    if function is math.log and len(args) == 2:
        return calculate(stage, operator.truediv, *(_real_function(function, stage, x) for x in numbers))
    result = stage.native(function, *numbers)
    return _finite(stage, result) if result.kind == FLOAT else result


for _name in (  # noqa: SIM905
    "sqrt exp expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "hypot erf erfc gamma lgamma fabs copysign degrees radians isnan isinf isfinite"
).split():
    RULES[getattr(math, _name)] = functools.partial(_real_function, getattr(math, _name))


def written_as(*callables: Any) -> Any:
    """Compile calls of these callables as calls of the decorated function, which is plain Python."""

    def register(function: Any) -> Any:
        RULES.update(
            dict.fromkeys(callables, lambda stage, *args, **named: stage.call(function, *args, **named))
        )
        return function

    return register


@written_as(divmod)
def _divmod(a: Any, b: Any) -> Any:
    return a // b, a % b


@written_as(math.isclose)
def _is_close(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return a == b or abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol) < math.inf


@written_as(math.factorial)
def _factorial(n: int) -> int:
    assert n >= 0
    return math.prod(range(1, n + 1))


@written_as(math.comb)
def _combinations(n: int, k: int) -> int:
    assert n >= 0 and k >= 0
    count = int(k <= n)
    for i in range(min(k, n - k)):
        count = count * (n - i) // (i + 1)
    return count


@rule(int.bit_count)
def _bit_count(stage: Stage, x: Value) -> Value:
    x = stage.number(_absolute(stage, stage.index(x)))
    return stage.emit(INT, lambda b: b.ctpop(x.code))
