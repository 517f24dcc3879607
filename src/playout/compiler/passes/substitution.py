"""Replacing each operation in a function's Numba IR with the one that means what it does in Python."""

import enum
import inspect
import operator
from types import MethodType
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.core.errors import TypingError

from playout.compiler.language import catalogue, containers, dicts, equality, maths, operators, records
from playout.compiler.language.reductions import BUILTINS
from playout.compiler.passes.checking import operator_name
from playout.compiler.passes.editing import UNKNOWN, Editor, attribute_name, operation
from playout.compiler.passes.rewriting import SUPER

CAPTURED = "playout_captured"
"""The first parameter of a function that is data. It has a field `free_x` for each variable `x` that it captures."""

SUBSTITUTES = maths.SUBSTITUTES | BUILTINS | records.SUBSTITUTES
_COMPARISONS = {
    operator.eq: equality.equal,
    operator.ne: equality.unequal,
    operator.is_: equality.identity(equality.equal),
    operator.is_not: equality.identity(equality.unequal),
    operator.contains: equality.contains,
}


class OperationRewriter(Editor):
    """Everything but calls, which `calls.Rewriter` adds."""

    def edit(self, statement: Any) -> None:
        if isinstance(statement, ir.Assign):
            statement = ir.Assign(self.value(statement.value), statement.target, statement.loc)
        elif isinstance(statement, ir.SetItem):
            statement.value = self.new(self.call(containers.storable, statement.target, statement.value))
            statement.index = self.subscript(statement.target, statement.index)
        self.body.append(statement)

    def constant(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float):
            if type(value) is int and not -(2**63) <= value < 2**63:
                raise TypingError("an int needs more than 64 bits", loc=self.loc)
            return ir.Const(value, self.loc)
        if inspect.ismodule(value) and not value.__name__.startswith(("numpy", "math", "operator")):
            return ir.Const(None, self.loc)  # Its attributes are constants of their own.
        if is_foreign(value) or value is np.ndarray:
            return ir.Const(None, self.loc)  # So are its attributes, and its calls are rewritten.
        if name := catalogue.name_of(value):
            return self.listed(name, value)
        is_bound = isinstance(value, MethodType) and isinstance(value.__self__, type)
        if is_bound and self.copies.is_followed(value.__func__):
            return ir.Global(value.__name__, self.copies.bound(value), self.loc)
        if isinstance(value, range):
            return self.call_listed(
                "range()", range, *(self.new(self.constant(n)) for n in (value.start, value.stop, value.step))
            )
        return ir.Global(
            getattr(value, "__name__", type(value).__name__), self.copies.constant(value), self.loc
        )

    def listed(self, name: str, function: Any) -> Any:
        """What stands for a function of Python's or NumPy's."""
        if name not in catalogue.FORMS or (name.startswith("np.") and not isinstance(function, type)):
            return ir.Global(name[:-2], catalogue.listed(name), self.loc)
        if function is round and self.copies.translation.uses_numpy:
            return ir.Global(name, maths.round_either_way, self.loc)
        return ir.Global(name, SUBSTITUTES.get(function, function), self.loc)

    def value(self, value: Any) -> Any:
        if isinstance(value, ir.Global | ir.FreeVar) and value.name in self.function.variables:
            return ir.Expr.getattr(ir.Var(self.scope, CAPTURED, self.loc), f"free_{value.name}", self.loc)
        if isinstance(value, ir.Global) and value.name == SUPER:
            return ir.Const(None, self.loc)
        if not isinstance(value, ir.Var) and (known := self.known(value)) is not UNKNOWN:
            is_numbas = isinstance(value, ir.Const) and (inspect.iscode(known) or _holds_only_numbers(known))
            return value if is_numbas or known is ir.UNDEFINED else self.constant(known)
        rewrite = isinstance(value, ir.Expr) and getattr(self, f"on_{value.op}", None)
        return (rewrite and rewrite(value)) or value

    def on_binop(self, expr: Any) -> Any:
        is_identity = expr.fn in (operator.is_, operator.is_not)
        if is_identity and any(self.known(x) is None for x in (expr.lhs, expr.rhs)):
            return None
        if (
            is_identity
            and self.copies.translation.uses_numpy
            and bool in map(type, map(self.known, (expr.lhs, expr.rhs)))
        ):
            raise TypingError("a bool of NumPy's is neither True nor False; write ==", loc=self.loc)
        if expr.fn in containers.ORDERS:
            return self.copies.translation.uses_numpy and self.call_listed(
                operator_name(expr.fn), equality.order(expr.fn), expr.lhs, expr.rhs
            )
        if expr.fn is operator.pow and type(power := self.known(expr.rhs)) is int and power < 0:
            return self.call(operators.binary(expr.fn), expr.lhs, self.new(self.constant(float(power))))
        function = _COMPARISONS.get(expr.fn) or self.copies.binary(expr.fn)
        return self.call_listed(operator_name(expr.fn), function, expr.lhs, expr.rhs)

    def on_inplace_binop(self, expr: Any) -> Any:
        function = self.copies.binary(expr.immutable_fn, expr.fn)
        return self.call_listed(operator_name(expr.immutable_fn), function, expr.lhs, expr.rhs)

    def on_unary(self, expr: Any) -> Any:
        if expr.fn is operator.not_:
            return ir.Expr.unary(expr.fn, self.truth(expr.value), self.loc)
        function = operators.unary(expr.fn, self.copies.translation.uses_numpy)
        return self.call_listed(operator_name(expr.fn, 1), function, expr.value)

    def on_getiter(self, expr: Any) -> Any:
        return ir.Expr.getiter(self.new(self.call(containers.iterable, self.letters(expr.value))), self.loc)

    def truth(self, value: Any) -> Any:
        """A condition. Comparisons and constants stay, so that Numba drops the branches which they rule out."""
        source = self.definition(value)
        is_plain = operation(source) == "binop" or self.is_none(source)
        return (
            value
            if is_plain or isinstance(self.known(value), int | None)
            else self.new(self.call(containers.truth, value))
        )

    def is_none(self, expr: Any) -> bool:
        """Whether this is an attribute of `self` that is None."""
        owner = self.definition(expr.value) if attribute_name(expr) else None
        layout = getattr(self.state.args[owner.index], "layout", None) if isinstance(owner, ir.Arg) else None
        return isinstance(layout, dict) and layout.get(expr.attr, [0])[0] == types.none

    def letters(self, items: Any) -> Any:
        """A string that is a constant, as a tuple of its characters."""
        return self.new(self.constant(tuple(text))) if type(text := self.known(items)) is str else items

    def on_getitem(self, expr: Any) -> Any:
        if type(text := self.known(expr.index)) is str:
            return self.call(self.copies.item(text), expr.value)
        index = self.definition(expr.index)
        if not (operation(index) == "call" and self.known(index.func) is slice):
            items = self.new(self.call(containers.unwrap, self.letters(expr.value)))
            return ir.Expr.getitem(items, self.subscript(items, expr.index), self.loc)
        if all(self.known(end) is None for end in index.args):
            return self.call(containers.whole, expr.value)
        return ir.Expr.getitem(self.new(self.call(containers.sliceable, expr.value)), expr.index, self.loc)

    def subscript(self, items: Any, key: Any) -> Any:
        """A constant stays, so that Numba knows which of a tuple's fields it is."""
        return key if type(self.known(key)) is int else self.new(self.call(containers.subscript, items, key))

    def on_exhaust_iter(self, expr: Any) -> Any:
        return ir.Expr.exhaust_iter(self.new(self.call(containers.unwrap, expr.value)), expr.count, self.loc)

    def on_build_map(self, expr: Any) -> Any:
        return self.table(expr.items, tuple(self.known(key) for key, _ in expr.items))

    def table(self, items: Any, known: tuple[Any, ...]) -> Any:
        """A dict that is written out, with what is `known` of its keys."""
        keys, values = (self.new(ir.Expr.build_tuple([item[i] for item in items], self.loc)) for i in (0, 1))
        if any(key is UNKNOWN for key in known) or len(set(known)) < len(known):
            keys, known = self.new(self.call(dicts.distinct, keys)), ()
        texts = known if all(type(key) is str for key in known) else ()
        return self.call(dicts.as_dict(texts), self.new(ir.Expr.build_tuple([keys, values], self.loc)))

    def on_make_function(self, expr: Any) -> Any:
        if expr.closure or expr.defaults or self.function.variables.intersection(expr.code.co_names):
            raise TypingError("an inner function that uses outer variables is passed on", loc=self.loc)
        return ir.Global("function", self.copies.nested(expr.code, self.function.__globals__), self.loc)

    def on_getattr(self, expr: Any) -> Any:
        if self.is_none(expr):
            return ir.Const(None, self.loc)  # So that Numba drops the branch that needs a value.
        if self.is_method(expr):
            return expr.value
        if expr.attr not in self.copies.attributes:
            return None
        return self.call_listed(f".{expr.attr}", self.copies.attribute(expr.attr), expr.value)


def is_foreign(value: Any) -> bool:
    """Whether this is a class which Numba does not know."""
    is_class = isinstance(value, type) and not issubclass(value, enum.Enum)
    return is_class and value not in SUBSTITUTES and value.__module__ not in ("builtins", "numpy")


def _holds_only_numbers(value: Any) -> bool:
    return type(value) is tuple and all(type(item) in (bool, int, float) for item in value)
