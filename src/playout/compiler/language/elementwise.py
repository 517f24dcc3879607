"""NumPy's universal functions, and so the operators on arrays, in the dtypes that NumPy picks."""

import functools
import operator
from typing import Any

import numpy as np
from numba import TypingError, from_dtype, types

from playout.compiler.language.conversions import as_array, narrowed
from playout.compiler.language.forms import array_type, is_ndarray
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import is_number
from playout.compiler.language.operations import FLOAT, INT, Operation, compiled_lambda, present
from playout.compiler.numba_internals import as_dtype
from playout.runtime.faults import Differs

UFUNCS = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
}
_OVERFLOWING = np.add, np.subtract, np.multiply, np.power, np.left_shift, np.square, np.negative, np.absolute
_LEAST = -(2**63)
_SIMPLE = operator.add, operator.sub, operator.mul, operator.truediv


def dtype_of(kind: Any) -> Any:
    """The dtype of an operand; or `int` or `float` for a number that takes on the dtype of the others."""
    if array := array_type(kind):
        return as_dtype(array.dtype)
    if not is_number(kind):
        raise TypingError(f"a number or an array is needed, not {kind}")
    kind = kind.dtype if isinstance(kind, types.IntEnumMember) else kind
    return int if kind == INT else float if kind == FLOAT else as_dtype(kind)


def promoted(*kinds: Any) -> np.dtype:
    """The dtype that NumPy gives to these operands together."""
    return np.result_type(*(dtype() if isinstance(dtype, type) else dtype for dtype in map(dtype_of, kinds)))


def _loop(ufunc: Any, *kinds: Any) -> tuple[np.dtype, ...]:
    """The dtypes to which NumPy casts the operands, and that of the result."""
    dtypes = [*map(dtype_of, kinds)]
    if all(isinstance(dtype, type) for dtype in dtypes):
        dtypes = [*map(np.dtype, dtypes)]
    try:
        loop = ufunc.resolve_dtypes((*dtypes, None))
    except TypeError:
        raise TypingError(f"NumPy has no {ufunc.__name__} for {', '.join(map(str, kinds))}") from None
    if np.float16 in loop:
        raise TypingError(f"NumPy's {ufunc.__name__} of small ints is a float16; use a wider dtype")
    return loop


@functools.cache
def elementwise(ufunc: Any) -> Operation:
    """`ufunc(*operands)`, on numbers, arrays and sequences."""

    @functools.cache
    def choose(*kinds: Any) -> Any:
        *inputs, output = _loop(ufunc, *kinds)
        is_small = inputs[0].kind in "iu" and inputs[0].itemsize < 8
        work = [np.dtype(np.int64)] * len(inputs) if is_small and output.kind == "b" else inputs
        function = _MENDED.get((ufunc, "i" if is_small else inputs[0].kind), ufunc)
        is_widened = is_small and (ufunc in _OVERFLOWING or function is not ufunc)
        names = "ab"[: len(kinds)]
        operands = []
        casts = []
        for name, kind, dtype in zip(names, kinds, work):
            operand, cast = _operand(name, kind, dtype, any(dtype_of(other) == np.float32 for other in kinds))
            operands.append(f"narrowed({operand}, np.int64)" if is_widened else operand)
            casts.append(cast)
        if operands == [*names]:
            return function, *casts
        result = f"function({', '.join(operands)})"
        result = f"narrowed({result}, np.{output})" if is_widened else result
        scope = {"function": function, "narrowed": narrowed, "as_array": as_array, "np": np}
        return compiled_lambda(", ".join(names), result, **scope), *casts

    return Operation(lambda *kinds: choose(*map(present, kinds)))


def _operand(name: str, kind: Any, dtype: np.dtype, has_float32: bool) -> tuple[str, Any]:
    """The expression that gives an operand this dtype, and the type to cast it to first."""
    if is_number(kind):
        is_safe = dtype.kind in "bf" or np.can_cast(dtype_of(kind), dtype)
        return (name, from_dtype(dtype)) if is_safe else (f"narrowed({name}, np.{dtype})", kind)
    operand = name if is_ndarray(kind) else f"as_array({name})"
    is_left_to_numba = dtype == np.float64 and dtype_of(kind) == np.int64 and not has_float32
    is_ready = dtype_of(kind) == dtype or is_left_to_numba
    return operand if is_ready else f"{operand}.astype(np.{dtype.type.__name__})", kind


@inline_jit
def _require_within(x: Any, most: int) -> None:
    for cell in np.asarray(x).flat:
        if not 0 <= cell <= most:
            raise Differs("a power or a shift of ints is negative or very large")


@inline_jit
def _power(a: Any, b: Any) -> Any:
    _require_within(b, 1 << 16)
    return np.power(a, b)


@inline_jit
def _left_shift(a: Any, b: Any) -> Any:
    _require_within(b, 63)
    return np.left_shift(a, b)


@inline_jit
def _right_shift(a: Any, b: Any) -> Any:
    _require_within(b, 63)
    return np.right_shift(a, b)


@inline_jit
def _floor_divide(a: Any, b: Any) -> Any:
    """Numba's rounds the quotient first, so that its `1.0 // 0.1` is 10."""
    quotient = np.rint(np.divide(np.subtract(a, np.remainder(a, b)), b))
    for cell in np.asarray(quotient).flat:
        if not abs(cell) < 0.125 / np.finfo(np.asarray(quotient).dtype).eps:
            raise Differs("a quotient is very large or not a number")
    return quotient


@inline_jit
def _divisible(x: Any) -> Any:
    """The processor traps when the least int is divided by -1."""
    for cell in np.asarray(x).flat:
        if cell == _LEAST:
            raise Differs("the least 64-bit int is divided")
    return x


_remainder = inline_jit(lambda a, b: np.remainder(_divisible(a), b))


@inline_jit
def _fmod(a: Any, b: Any) -> Any:
    """Numba's takes negative ints for unsigned ones."""
    remainder = _remainder(a, b)
    return remainder - b * ((remainder != 0) & ((a < 0) != (b < 0)))


_unchanged = inline_jit(lambda x: np.maximum(x, x))
_MENDED: dict[tuple[Any, str], Any] = {
    **{(np.power, kind): _power for kind in "iu"},
    **{(np.left_shift, kind): _left_shift for kind in "iu"},
    **{(np.right_shift, kind): _right_shift for kind in "iu"},
    (np.remainder, "i"): _remainder,
    (np.floor_divide, "i"): inline_jit(lambda a, b: np.floor_divide(_divisible(a), b)),
    (np.floor_divide, "f"): _floor_divide,
    (np.fmod, "i"): _fmod,
    (np.sign, "i"): inline_jit(
        lambda x: np.sign(x)
    ),  # Widened first: Numba's takes a large uint8 for negative.
    (np.sign, "u"): inline_jit(lambda x: np.minimum(x, np.uint64(1))),
    **{(ufunc, kind): _unchanged for ufunc in (np.floor, np.ceil, np.trunc) for kind in "biu"},
}
"""By function and kind of dtype, what is called where Numba's own differs from NumPy's."""


@inline_jit
def _broadcastable(target: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`x`, if it can be broadcast to the target. Numba would read past its end."""
    if x.ndim > target.ndim:
        raise ValueError
    for axis in range(-x.ndim, 0):
        if x.shape[axis] != 1 and x.shape[axis] != target.shape[axis]:
            raise ValueError
    return x


@inline_jit
def _store(out: np.ndarray, result: np.ndarray) -> np.ndarray:
    out[:] = narrowed(_broadcastable(out, result), out.dtype)
    return out


@Operation
def stored_in(out: Any, result: Any) -> Any:
    """`out`, once it holds the result of a universal function."""
    if not (is_ndarray(out) and out.mutable):
        raise TypingError("this changes a parameter or a global")
    if not np.can_cast(dtype_of(result), dtype_of(out), "same_kind"):
        raise TypingError(f"NumPy does not store {result.dtype} in an array of {out.dtype}")
    return _store


@functools.cache
def updating(op: Any, in_place: Any, a: Any, b: Any) -> Any:
    """What does `a += b` and its like to an array."""
    is_plain = op in _SIMPLE and is_ndarray(a) and a.mutable and a.dtype in (INT, FLOAT)
    if not (is_plain and (is_number(b) or is_ndarray(b)) and _loop(UFUNCS[op], a, b)[-1] == dtype_of(a)):
        return compiled_lambda(
            "a, b", "store(a, function(a, b))", store=stored_in, function=elementwise(UFUNCS[op])
        )
    if is_number(b):
        return in_place
    # In `a[1:] += a[:-1]`, NumPy reads the old values, and Numba those that it has just written.
    operand = "fit(a, b).copy()" if b.mutable else "fit(a, b)"
    return compiled_lambda("a, b", f"in_place(a, {operand})", in_place=in_place, fit=_broadcastable)
