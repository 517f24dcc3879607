"""Operators and truth: which meaning applies to which kinds."""

import functools
import operator
from typing import Any

from numba import types

from playout.engine.language import arithmetic, arrays, sequences
from playout.engine.language.kinds import (
    BOOL,
    NONE,
    Known,
    Lookup,
    Refusal,
    Row,
    Span,
    Word,
    class_of,
    describe,
    general,
    is_number,
    is_tuple,
)
from playout.engine.language.stage import RULES, Stage, Value, rule
from playout.engine.symbols import SymbolType
from playout.engine.tape import Uniform

BINARY: dict[str, Any] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "@": operator.matmul,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
COMPARISONS: dict[str, Any] = {sign: op for op, sign in arithmetic.SIGNS.items()}


def _own(kind: Any, name: str) -> Any:
    """The special method that the user's class defines, if it does."""
    method = getattr(class_of(kind), f"__{name}__", None)
    return (
        method
        if hasattr(method, "__code__") and method.__module__ != "enum" and class_of(kind) is not Uniform
        else None
    )


def _is_sequence(kind: Any) -> bool:
    return is_tuple(kind) or (isinstance(kind, Row) and kind.cls is not set)


def _is_array(*values: Value) -> bool:
    return any(isinstance(value.kind, types.Array) for value in values)


def combine(stage: Stage, op: Any, a: Value, b: Value, in_place: bool = False) -> Value:
    """A binary operator."""
    a, b, name = stage.present(a), stage.present(b), op.__name__.rstrip("_")
    if method := _own(a.kind, name):
        return stage.call(method, a, b)
    if method := _own(b.kind, f"r{name}"):
        return stage.call(method, b, a)
    if is_number(a.kind) and is_number(b.kind):
        return arithmetic.calculate(stage, op, a, b)
    if op is operator.matmul and not in_place:
        return stage.call(arrays.dot, a, b)
    if in_place and _is_array(a):
        return arrays.update(stage, op, a, b)
    if _is_array(a, b):
        return arrays.numpy_call(stage, op, a, b)
    if op is operator.add and _is_sequence(a.kind):
        if in_place and class_of(a.kind) is list:
            stage.call(stage.call(getattr, a, "extend"), b)
            return a
        return sequences.join(stage, a, b)
    if (
        op is operator.mul
        and (_is_sequence(a.kind) or _is_sequence(b.kind))
        and not (in_place and class_of(a.kind) is list)
    ):
        return sequences.repeat(stage, *((a, b) if _is_sequence(a.kind) else (b, a)))
    raise Refusal(f"compiled code has no such operator for {describe(a.kind)} and {describe(b.kind)}")


def _compare(op: Any, stage: Stage, a: Value, b: Value) -> Value:
    is_equality = op in (operator.eq, operator.ne)
    if method := _own(a.kind, op.__name__):
        return stage.call(method, a, b)
    if _is_array(a, b):
        return arrays.numpy_call(stage, op, a, b)
    if is_equality:
        same = _equal(stage, a, b)
        return same if op is operator.eq else stage.negate(same)
    a, b = stage.present(a), stage.present(b)
    for uniform, number, is_first in (a, b, True), (b, a, False):
        if class_of(uniform.kind) is Uniform:
            tape, draw = stage.items(uniform)
            below = stage.call(stage.call(getattr, tape, "falls_below"), draw, stage.call(float, number))
            return below if (op in (operator.lt, operator.le)) == is_first else stage.negate(below)
    if _is_sequence(a.kind) and _is_sequence(b.kind):
        if not (is_tuple(a.kind) and is_tuple(b.kind)):
            return stage.call(_order_rows, op, a, b)
        result = stage.constant(op(len(a.kind), len(b.kind)))
        for x, y in reversed(list(zip(stage.items(a), stage.items(b)))):
            result = stage.select(_equal(stage, x, y), result, stage.call(op, x, y))
        return result
    return arithmetic.compare(stage, op, a, b)


def _order_rows(op: Any, a: Any, b: Any) -> bool:
    for x, y in zip(a, b):
        if x != y:
            return op(x, y)
    return op(len(a), len(b))


def _equal(stage: Stage, a: Value, b: Value) -> Value:
    if NONE in (a.kind, b.kind):
        return stage.negate(stage.either(stage.is_present(a), stage.is_present(b)))
    if isinstance(a.kind, types.Optional) or isinstance(b.kind, types.Optional):
        has_a, has_b = stage.is_present(a), stage.is_present(b)
        same = stage.when(stage.both(has_a, has_b), lambda: _equal(stage, stage.present(a), stage.present(b)))
        return stage.either(same, stage.negate(stage.either(has_a, has_b)))
    if is_number(a.kind) and is_number(b.kind):
        return arithmetic.compare(stage, operator.eq, a, b)
    if isinstance(a.kind, Word | Known) and isinstance(b.kind, Word | Known):
        return stage.constant(a.kind == b.kind)
    if isinstance(a.kind, SymbolType) and isinstance(b.kind, SymbolType):
        if general(a.kind) == general(b.kind) or (a.kind.is_text and b.kind.is_text):
            return stage.emit(BOOL, lambda builder: builder.icmp_signed("==", a.code, b.code))
    elif is_tuple(a.kind) and is_tuple(b.kind):
        pairs = zip(stage.items(a), stage.items(b))
        same = stage.constant(len(a.kind) == len(b.kind))
        return functools.reduce(stage.both, (_equal(stage, x, y) for x, y in pairs), same)
    elif _is_sequence(a.kind) and _is_sequence(b.kind):
        if (class_of(a.kind) is list) == (class_of(b.kind) is list):
            return stage.call(_equal_rows, a, b)
    elif class_of(a.kind) is class_of(b.kind) is set:
        return stage.call(_equal_sets, a, b)
    elif not all(
        is_number(kind) or _is_sequence(kind) or isinstance(kind, SymbolType) for kind in (a.kind, b.kind)
    ):
        raise Refusal(f"compiled code cannot compare {describe(a.kind)} with {describe(b.kind)}")
    return stage.constant(False)


def _equal_rows(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(x == y for x, y in zip(a, b))


def _equal_sets(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(x in b for x in sequences.unordered(a))


for _op in BINARY.values():
    RULES[_op] = functools.partial(lambda op, stage, a, b: combine(stage, op, a, b), _op)
for _op in COMPARISONS.values():
    RULES[_op] = functools.partial(_compare, _op)
RULES[pow] = RULES[operator.pow]


@rule(operator.is_)
def _identical(stage: Stage, a: Value, b: Value) -> Value:
    """Only for what there is one of: None, Enum members, classes and functions."""
    kinds = [getattr(value.kind, "type", value.kind) for value in (a, b)]
    if any(general(kind) == BOOL for kind in kinds) and NONE not in kinds:
        if all(general(kind) == BOOL for kind in kinds):
            return _equal(stage, a, b)
    elif (
        NONE in kinds
        or isinstance(kinds[0], Known)
        or (hasattr(class_of(kinds[0]), "__members__") and kinds[0] == kinds[1])
    ):
        return _equal(stage, a, b)
    raise Refusal(f"compiled code has no `is` for {describe(a.kind)} and {describe(b.kind)}; write ==")


@rule(bool, operator.truth)
def _truth(stage: Stage, x: Value) -> Value:
    kind = x.kind
    if kind == BOOL:
        return x
    if isinstance(kind, types.Literal | Word):
        return stage.constant(bool(kind.literal_value))
    if isinstance(kind, types.Optional):
        return stage.when(stage.is_present(x), lambda: _truth(stage, stage.present(x)))
    if method := _own(kind, "bool") or _own(kind, "len"):
        return _truth(stage, stage.call(method, x))
    if is_number(kind) or (isinstance(kind, SymbolType) and kind.is_text):
        return stage.call(operator.ne, x, 0 if is_number(kind) else "")
    if is_tuple(kind) or isinstance(kind, Row) or class_of(kind) in (Lookup, Span):
        return _truth(stage, stage.call(len, x))
    if isinstance(kind, types.Array) or class_of(kind) is Uniform:
        raise Refusal(f"this asks for the truth of {describe(kind)}")
    return stage.constant(kind != NONE)


@rule(operator.not_)
def _not(stage: Stage, x: Value) -> Value:
    return stage.negate(_truth(stage, x))
