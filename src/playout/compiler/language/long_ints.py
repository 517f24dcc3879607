"""Ints of up to 128 bits, for boards that use bit 63 or shift bits past it before they mask them.

Any operation that is not here takes such an int only if it fits in 64 bits, and otherwise raises.
"""

import functools
import operator
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.extending import intrinsic, lower_cast, overload

from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import INLINE, LONG, LongType, common, is_number
from playout.compiler.language.operations import FLOAT, INT, cast_to, fall_back_if, keep_exact
from playout.runtime.numba_internals import cgutils
from playout.runtime.struct import WORD

TOO_LONG = "an int grows beyond 64 bits"
_FAR_TOO_LONG = "an int grows beyond 128 bits"
_BOTH = llvm.IntType(128)
_as_long = cast_to(LONG)


def _whole(builder: Any, words: Any) -> Any:
    low, high = (builder.zext(word, _BOTH) for word in cgutils.unpack_tuple(builder, words, 2))
    return builder.or_(low, builder.shl(high, _BOTH(64)))


def _words(builder: Any, n: Any) -> Any:
    return cgutils.pack_array(builder, [builder.trunc(x, WORD) for x in (n, builder.ashr(n, _BOTH(64)))])


def _narrow(context: Any, builder: Any, n: Any, to: Any, reason: str) -> Any:
    short = builder.trunc(n, to)
    fall_back_if(context, builder, builder.icmp_signed("!=", builder.sext(short, n.type), n), reason)
    return short


@lower_cast(types.Integer, LongType)
@lower_cast(types.IntegerLiteral, LongType)
@lower_cast(types.Boolean, LongType)
@lower_cast(types.BooleanLiteral, LongType)
@lower_cast(types.IntEnumMember, LongType)
def _lengthen(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    extend = builder.zext if source == types.uint64 else builder.sext
    return _words(builder, extend(context.cast(builder, value, source, INT), _BOTH))


@lower_cast(LongType, types.Number)
def _shorten(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    short = _narrow(context, builder, _whole(builder, value), WORD, TOO_LONG)
    keep_exact(context, builder, short, INT, target)
    return context.cast(builder, short, INT, target)


def _calculate(op: Any, context: Any, builder: Any, a: Any, b: Any) -> Any:
    if op in _BITWISE:
        return getattr(builder, _BITWISE[op])(a, b)
    if op in _EXACT:
        wider = [builder.sext(x, llvm.IntType(256)) for x in (a, b)]
        return _narrow(context, builder, getattr(builder, _EXACT[op])(*wider), _BOTH, _FAR_TOO_LONG)
    if op in (operator.lshift, operator.rshift):
        is_outside = builder.icmp_unsigned(">", b, _BOTH(127))
        fall_back_if(context, builder, is_outside, "an int is shifted by less than 0 or more than 127 bits")
        if op is operator.rshift:
            return builder.ashr(a, b)
        shifted = builder.shl(a, b)
        fall_back_if(context, builder, builder.icmp_signed("!=", builder.ashr(shifted, b), a), _FAR_TOO_LONG)
        return shifted
    # The processor divides only 64 bits, but a power of two, as in `% 2**64`, needs no division.
    below = builder.sub(b, _BOTH(1))
    is_power = cgutils.is_null(builder, builder.and_(b, below))
    is_long = cgutils.is_not_null(builder, builder.lshr(builder.or_(a, b), _BOTH(64)))
    is_outside = builder.or_(
        builder.and_(is_long, builder.not_(is_power)), builder.icmp_signed("<=", b, _BOTH(0))
    )
    fall_back_if(context, builder, is_outside, "a negative int or one beyond 64 bits is divided; use >> or &")
    words = builder.trunc(a, WORD), builder.select(is_power, WORD(1), builder.trunc(b, WORD))
    if op is operator.mod:
        return builder.select(is_power, builder.and_(a, below), builder.zext(builder.urem(*words), _BOTH))
    shifted = builder.ashr(a, builder.ctpop(below))
    return builder.select(is_power, shifted, builder.zext(builder.udiv(*words), _BOTH))


_BITWISE = {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}
_EXACT = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
OPERATORS = *_BITWISE, *_EXACT, operator.lshift, operator.rshift, operator.floordiv, operator.mod


@functools.cache
def on_long_ints(op: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _words(builder, _calculate(op, context, builder, *(_whole(builder, arg) for arg in args)))

    return intrinsic(lambda typing, a, b: (LONG(LONG, LONG), emit))


_minus = on_long_ints(operator.sub)
UNARY = {
    operator.neg: inline_jit(lambda n: _minus(_as_long(0), n)),
    operator.pos: _as_long,
    operator.invert: inline_jit(lambda n: _minus(_as_long(-1), n)),
    abs: inline_jit(lambda n: _minus(_as_long(0), n) if n < 0 else n),
}


def _compare_by(op: Any, symbol: str) -> None:
    @intrinsic
    def compare(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if signature.args[0] == FLOAT:
                return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, *args)
            return builder.icmp_signed(symbol, *(_whole(builder, arg) for arg in args))

        return types.boolean(*[common([a, b])] * 2), emit

    @overload(op, **INLINE)
    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: compare(a, b)) if LONG in (a, b) and is_number(a) and is_number(b) else None


for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _compare_by(getattr(operator, _name), _symbol)


@overload(bool, **INLINE)
def _truth(x: Any) -> Any:
    return (lambda x: x != 0) if x == LONG else None


def _counting(count: Any) -> Any:
    """A method of ints that counts bits, as `count(builder, magnitude)` does."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n = _whole(builder, args[0])
        magnitude = builder.select(builder.icmp_signed("<", n, _BOTH(0)), builder.neg(n), n)
        return builder.trunc(count(builder, magnitude), WORD)

    return intrinsic(lambda typing, n: (INT(LONG), emit))


bit_count = _counting(lambda builder, n: builder.ctpop(n))
bit_length = _counting(lambda builder, n: builder.sub(_BOTH(128), builder.ctlz(n, cgutils.false_bit)))
