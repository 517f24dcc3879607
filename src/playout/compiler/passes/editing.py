"""What the passes over a function's Numba IR share: finding what a variable stands for, and adding statements."""

import inspect
from typing import Any

import numpy as np

from playout.compiler.language.kinds import class_of
from playout.compiler.numba_internals import build_definitions, ir
from playout.compiler.passes.syntax import SUPER

UNKNOWN = object()
METHOD = "method "
"""What the name of the global that calls a method begins with."""
INSTANCE_TEST = "instance test"
"""The name of the global that stands for `isinstance` with its classes."""


class Editor:
    """Goes through a function's statements once, in the order of its blocks."""

    def __init__(self, state: Any) -> None:
        self.state = state
        self.function = state.func_id.func
        self.copies = self.function.copies
        self.blocks = state.func_ir.blocks
        self.definitions = build_definitions(self.blocks)
        calls = (call for block in self.blocks.values() for call in block.find_exprs("call"))
        self.called = {id(self.definition(call.func)) for call in calls}
        self.body: list[Any] = []

    def run(self) -> None:
        for block in self.blocks.values():
            self.scope = block.scope
            self.body = []
            for statement in block.body:
                self.loc = statement.loc
                self.edit(statement)
            block.body = self.body

    def edit(self, statement: Any) -> None:
        """Add to `body` what takes the statement's place."""
        raise NotImplementedError

    def new(self, value: Any, target: Any = None) -> Any:
        """The variable, by default a new one, to which a new statement assigns `value`."""
        self.body.append(ir.Assign(value, target or self.scope.make_temp(self.loc), self.loc))
        return self.body[-1].target

    def call(self, function: Any, *args: Any, kws: Any = (), vararg: Any = None) -> Any:
        callee = self.new(ir.Global(getattr(function, "__name__", "function"), function, self.loc))
        return ir.Expr.call(callee, list(args), list(kws), self.loc, vararg)

    def call_listed(self, name: str, function: Any, *args: Any, vararg: Any = None) -> Any:
        """A call that later passes know by this name. One in the catalogue is checked against its forms."""
        return ir.Expr.call(self.new(ir.Global(name, function, self.loc)), list(args), [], self.loc, vararg)

    def definition(self, value: Any) -> Any:
        """What a variable stands for, if it is assigned only once."""
        return _definition(self.definitions, value)

    def known(self, value: Any) -> Any:
        """The Python object that a value always is, or `UNKNOWN`."""
        value = self.definition(value)
        if isinstance(value, ir.Global | ir.FreeVar):
            return UNKNOWN if value.name in self.function.variables else value.value
        if isinstance(value, ir.Const):
            return value.value
        if attribute_name(value):
            if global_name(self.definition(value.value)) == SUPER:
                bases = class_of(self.state.args[0]).__mro__
                later = bases[bases.index(self.function.home) + 1 :]
                return next(vars(base)[value.attr] for base in later if value.attr in vars(base))
            owner = self.known(value.value)
            if inspect.ismodule(owner) or isinstance(owner, type | np.ufunc):
                return getattr(owner, value.attr, UNKNOWN)
        return UNKNOWN

    def is_method(self, value: Any) -> bool:
        """Whether this looks up a method which `Copies` calls, so that its variable is to hold the owner."""
        return attribute_name(value) in self.copies.methods and id(value) in self.called


class PlainSubscripts(Editor):
    """In the comprehensions and inner functions that it has inlined, Numba has already marked constant subscripts."""

    def edit(self, statement: Any) -> None:
        if isinstance(statement, ir.StaticSetItem):
            statement = ir.SetItem(statement.target, statement.index_var, statement.value, self.loc)
        elif (
            isinstance(statement, ir.Assign)
            and operation(expr := statement.value) == "static_getitem"
            and expr.index_var
        ):
            statement.value = ir.Expr.getitem(expr.value, expr.index_var, self.loc)
        self.body.append(statement)


class TypedCode:
    """A function's IR, once each variable has its type."""

    def __init__(self, state: Any) -> None:
        self.types = state.typemap
        self.blocks = state.func_ir.blocks
        self.definitions = build_definitions(self.blocks)

    def source(self, value: Any) -> Any:
        return _definition(self.definitions, value)


def _definition(definitions: Any, value: Any) -> Any:
    while isinstance(value, ir.Var) and len(found := definitions.get(value.name, ())) == 1:
        value = found[0]
    return value


def operation(value: Any) -> str | None:
    return value.op if isinstance(value, ir.Expr) else None


def global_name(value: Any) -> str | None:
    return value.name if isinstance(value, ir.Global | ir.FreeVar) else None


def attribute_name(value: Any) -> str | None:
    return value.attr if operation(value) == "getattr" else None


def read_by(statement: Any) -> list[Any]:
    found = statement.list_vars()
    if isinstance(statement, ir.Assign):
        found.remove(statement.target)
    return found
