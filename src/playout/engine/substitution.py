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
from numba.core.ir_utils import build_definitions

from playout.engine import containers, equality, operations
from playout.engine.kinds import class_of
from playout.engine.numerics import ALONG_AXIS, NUMERICS, array_like
from playout.engine.reductions import BUILTINS
from playout.engine.rewriting import SUPER
from playout.engine.translate import unwrapped

CAPTURED = "playout_captured"
"""The first parameter of a function that is data. It has a field `free_x` for each variable `x` that it captures."""

_UNKNOWN = object()
_SUBSTITUTES = operations.SUBSTITUTES | BUILTINS | NUMERICS
_UNARY = {operator.neg: operations.negative, operator.invert: operations.invert}
_COMPARISONS = {
    operator.eq: equality.equal,
    operator.ne: equality.unequal,
    operator.is_: equality.identity(equality.equal),
    operator.is_not: equality.identity(equality.unequal),
    operator.contains: equality.contains,
}
_LOOPING = (enumerate, zip)


class Rewriter:
    """Goes through a function's IR once, in the order of its blocks."""

    def __init__(self, state: Any) -> None:
        self.state, self.function = state, state.func_id.func
        self.copies, self.blocks = self.function.copies, state.func_ir.blocks
        self.definitions = build_definitions(self.blocks)
        calls = (call for block in self.blocks.values() for call in block.find_exprs("call"))
        self.called = {id(self.definition(call.func)) for call in calls}
        self.body: list[Any] = []

    def run(self) -> None:
        for block in self.blocks.values():
            self.scope, self.body = block.scope, []
            for statement in block.body:
                self.loc = statement.loc
                if isinstance(statement, ir.Assign):
                    statement = ir.Assign(self.value(statement.value), statement.target, statement.loc)
                elif isinstance(statement, ir.SetItem):
                    statement.value = self.new(
                        self.call(containers.storable, statement.target, statement.value)
                    )
                elif isinstance(statement, ir.SetAttr):
                    raise TypingError(f"this assigns to the attribute {statement.attr}", loc=self.loc)
                self.body.append(statement)
            block.body = self.body

    def new(self, value: Any) -> Any:
        self.body.append(ir.Assign(value, self.scope.make_temp(self.loc), self.loc))
        return self.body[-1].target

    def constant(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float):
            if type(value) is int and not -(2**63) <= value < 2**63:
                raise TypingError("an int needs more than 64 bits", loc=self.loc)
            return ir.Const(value, self.loc)
        if inspect.ismodule(value) and not value.__name__.startswith(("numpy", "math", "operator")):
            return ir.Const(None, self.loc)  # Its attributes are constants of their own.
        if (
            isinstance(value, type)
            and value.__module__ not in ("builtins", "numpy")
            and not issubclass(value, enum.Enum)
        ):
            return (
                ir.Global(value.__name__, value, self.loc)
                if hasattr(value, "_fields")
                else ir.Const(None, self.loc)
            )
        if inspect.isroutine(value) or isinstance(value, type):
            value = _SUBSTITUTES.get(value, value)
        is_bound = isinstance(value, MethodType) and isinstance(value.__self__, type)
        if is_bound and self.copies.is_followed(value.__func__):
            return ir.Global(value.__name__, self.copies.bound(value), self.loc)
        if isinstance(value, range):
            return self.call(
                range, *(self.new(self.constant(n)) for n in (value.start, value.stop, value.step))
            )
        return ir.Global(
            getattr(value, "__name__", type(value).__name__), self.copies.constant(value), self.loc
        )

    def call(self, function: Any, *args: Any, kws: Any = (), vararg: Any = None) -> Any:
        callee = self.new(ir.Global(getattr(function, "__name__", "function"), function, self.loc))
        return ir.Expr.call(callee, list(args), list(kws), self.loc, vararg)

    def definition(self, value: Any) -> Any:
        """What a variable stands for, if it is assigned only once."""
        while isinstance(value, ir.Var) and len(found := self.definitions.get(value.name, ())) == 1:
            value = found[0]
        return value

    def known(self, value: Any) -> Any:
        """The Python object that a value always is, or `_UNKNOWN`."""
        value = self.definition(value)
        if isinstance(value, ir.Global | ir.FreeVar):
            return _UNKNOWN if value.name in self.function.variables else value.value
        if isinstance(value, ir.Const):
            return value.value
        if _attribute(value):
            if global_name(self.definition(value.value)) == SUPER:
                bases = class_of(self.state.args[0]).__mro__
                later = bases[bases.index(self.function.home) + 1 :]
                return next(vars(base)[value.attr] for base in later if value.attr in vars(base))
            owner = self.known(value.value)
            if inspect.ismodule(owner) or inspect.isclass(owner):
                return getattr(owner, value.attr, _UNKNOWN)
        return _UNKNOWN

    def value(self, value: Any) -> Any:
        if isinstance(value, ir.Global | ir.FreeVar) and value.name in self.function.variables:
            return ir.Expr.getattr(ir.Var(self.scope, CAPTURED, self.loc), f"free_{value.name}", self.loc)
        if isinstance(value, ir.Global) and value.name == SUPER:
            return ir.Const(None, self.loc)
        if not isinstance(value, ir.Var) and (known := self.known(value)) is not _UNKNOWN:
            is_numbas = isinstance(value, ir.Const) and (inspect.iscode(known) or _holds_only_numbers(known))
            return value if is_numbas or known is ir.UNDEFINED else self.constant(known)
        rewrite = isinstance(value, ir.Expr) and getattr(self, f"on_{value.op}", None)
        return (rewrite and rewrite(value)) or value

    def on_binop(self, expr: Any) -> Any:
        is_identity = expr.fn in (operator.is_, operator.is_not)
        if expr.fn in containers.ORDERS or (
            is_identity and any(self.known(x) is None for x in (expr.lhs, expr.rhs))
        ):
            return None
        if expr.fn is operator.pow and type(power := self.known(expr.rhs)) is int and power < 0:
            return self.call(containers.binary(expr.fn), expr.lhs, self.new(self.constant(float(power))))
        return self.call(_COMPARISONS.get(expr.fn) or containers.binary(expr.fn), expr.lhs, expr.rhs)

    def on_inplace_binop(self, expr: Any) -> Any:
        return self.call(containers.binary(expr.immutable_fn, expr.fn), expr.lhs, expr.rhs)

    def on_unary(self, expr: Any) -> Any:
        if expr.fn is operator.not_:
            return ir.Expr.unary(expr.fn, self.truth(expr.value), self.loc)
        return expr.fn in _UNARY and self.call(_UNARY[expr.fn], expr.value)

    def on_getiter(self, expr: Any) -> Any:
        return ir.Expr.getiter(self.new(self.call(containers.iterable, self.letters(expr.value))), self.loc)

    def truth(self, value: Any) -> Any:
        """A condition. Comparisons and constants stay, so that Numba drops the branches which they rule out."""
        source = self.definition(value)
        is_plain = isinstance(source, ir.Expr) and (source.op == "binop" or self.is_none(source))
        return (
            value
            if is_plain or isinstance(self.known(value), int | None)
            else self.new(self.call(containers.truth, value))
        )

    def is_none(self, expr: Any) -> bool:
        """Whether this is an attribute of `self` that is None."""
        owner = self.definition(expr.value) if _attribute(expr) else None
        layout = getattr(self.state.args[owner.index], "layout", None) if isinstance(owner, ir.Arg) else None
        return isinstance(layout, dict) and layout.get(expr.attr, [0])[0] == types.none

    def fixed(self, items: Any) -> Any:
        """A list that is written out where it is only read, as a tuple."""
        display = self.definition(items)
        if items.is_temp and isinstance(display, ir.Expr) and display.op == "build_list" and display.items:
            made = self.definitions[items.name][0]
            if made is display and (
                at := next((s for s in self.body if isinstance(s, ir.Assign) and s.value is made), None)
            ):
                at.value = ir.Expr.build_tuple(display.items, self.loc)
        return items

    def letters(self, items: Any) -> Any:
        """A string that is a constant, as a tuple of its characters."""
        return self.new(self.constant(tuple(text))) if type(text := self.known(items)) is str else items

    def on_getitem(self, expr: Any) -> Any:
        if type(text := self.known(expr.index)) is str:
            return self.call(self.copies.item(text), expr.value)
        is_slice = (
            isinstance(self.definition(expr.index), ir.Expr)
            and self.definition(expr.index).op == "call"
            and self.known(self.definition(expr.index).func) is slice
        )
        if is_slice and all(self.known(end) is None for end in self.definition(expr.index).args):
            return self.call(containers.whole, expr.value)
        return not is_slice and ir.Expr.getitem(self.letters(expr.value), expr.index, self.loc)

    def on_build_map(self, expr: Any) -> Any:
        if not expr.items:
            raise TypingError("compiled code cannot fill a dict", loc=self.loc)
        keys, values = (self.new(ir.Expr.build_tuple(list(part), self.loc)) for part in zip(*expr.items))
        if any(self.known(key) is _UNKNOWN for key, _ in expr.items):
            keys = self.new(self.call(equality.distinct, keys))
        return self.call(containers.as_lookup, self.new(ir.Expr.build_tuple([keys, values], self.loc)))

    def on_make_function(self, expr: Any) -> Any:
        if expr.closure or expr.defaults or self.function.variables.intersection(expr.code.co_names):
            raise TypingError("an inner function that uses outer variables is passed on", loc=self.loc)
        return ir.Global("function", self.copies.nested(expr.code, self.function.__globals__), self.loc)

    def on_getattr(self, expr: Any) -> Any:
        if self.is_none(expr):
            return ir.Const(None, self.loc)  # So that Numba drops the branch that needs a value.
        if expr.attr in self.copies.methods and id(expr) in self.called:
            return expr.value
        return expr.attr in self.copies.attributes and self.call(self.copies.attribute(expr.attr), expr.value)

    def on_call(self, expr: Any) -> Any:
        function, source = self.known(expr.func), self.definition(expr.func)
        args, named = list(expr.args), dict(expr.kws)
        if function is _UNKNOWN and _attribute(source) in self.copies.methods:
            return self.method(source.attr, expr)
        is_object = callable(function) and not hasattr(function, "__name__")
        if (
            is_object
            or (isinstance(function, MethodType) and not inspect.isclass(function.__self__))
            or global_name(source) in self.function.variables
        ):
            return self.method("__call__", expr)
        if any(other is unwrapped(function) for other in self.copies.compiling()):
            raise TypingError("a function calls itself", loc=self.loc)  # Too deep a recursion would crash.
        if function is float and type(text := self.known(args[0])) is str:
            return self.constant(float(text))
        if isinstance(function, enum.EnumType):
            return self.call(self.copies.member_of(function), *args)
        if hasattr(function, "_field_defaults") and hasattr(function, "__mro__") and not expr.vararg:
            if "_fields" not in vars(next(base for base in function.__mro__ if "__new__" in vars(base))):
                raise TypingError(f"{function.__name__} has a __new__ of its own", loc=self.loc)
            rest = function._fields[len(args) :]
            args += [
                named.pop(name, None) or self.new(self.constant(function._field_defaults[name]))
                for name in rest
            ]
            return self.call(function, *args, kws=named.items())
        if function is isinstance or (
            isinstance(function, type) and function.__module__ not in ("builtins", "numpy")
        ):
            raise TypingError(f"compiled code has no {function.__name__}()", loc=self.loc)
        if _attribute(source) == "choice":  # Spare the draw its allocations.
            args[:1] = map(self.fixed, args[:1])
            if "p" in named:
                named["p"] = self.new(self.call(containers.chances, self.fixed(named["p"])))
        if (
            _attribute(source) in ALONG_AXIS
            and function is getattr(np, source.attr)
            and len(args) + len(named) == 2
        ):
            return self.call(self.copies.caller(source.attr, tuple(named)), *args, *named.values())
        if function is bool and args:
            args[0] = self.truth(args[0])
        if function is np.array and args:
            args[0] = self.new(self.call(array_like, args[0]))
        if function in _LOOPING:
            args = [self.new(self.call(containers.iterable, arg)) for arg in args]
        if getattr(function, "__module__", None) == "numpy" or _attribute(source) == "astype":
            args, named = list(map(self.dtype, args)), {name: self.dtype(arg) for name, arg in named.items()}
        return ir.Expr.call(expr.func, args, list(named.items()), self.loc, expr.vararg)

    def method(self, name: str, expr: Any) -> Any:
        """The variable that was to hold the method holds its owner."""
        if (named := dict(expr.kws)) and expr.vararg:
            raise TypingError("a method is called with both *args and keywords", loc=self.loc)
        return self.call(
            self.copies.caller(name, tuple(named)), expr.func, *expr.args, *named.values(), vararg=expr.vararg
        )

    def dtype(self, arg: Any) -> Any:
        known = self.known(arg)
        is_dtype = any(known is cls for cls in (int, float, bool)) or (
            type(known) is str and known in np.sctypeDict
        )
        return self.new(ir.Global("dtype", np.dtype(known).type, self.loc)) if is_dtype else arg


def global_name(value: Any) -> str | None:
    return value.name if isinstance(value, ir.Global | ir.FreeVar) else None


def _attribute(value: Any) -> str | None:
    return value.attr if isinstance(value, ir.Expr) and value.op == "getattr" else None


def _holds_only_numbers(value: Any) -> bool:
    return type(value) is tuple and all(type(item) in (bool, int, float) for item in value)
