"""Refusing whatever a user's function does that is not in the catalogue, once its types are known.

This looks at all of the function, so nothing depends on which branches a run takes.
"""

import operator
from typing import Any

from numba import TypingError, types

from playout.compiler.language.catalogue import FORMS, find
from playout.compiler.language.forms import KINDS
from playout.compiler.language.kinds import EMPTY_LIST, EMPTY_SET, class_of, is_dataclass
from playout.compiler.language.operations import OperationKey, present
from playout.compiler.language.records import parts
from playout.compiler.numba_internals import (
    OPERATORS_TO_BUILTINS,
    FunctionPass,
    _Intrinsic,
    compute_cfg_from_blocks,
    ir,
    register_pass,
)
from playout.compiler.passes.editing import TypedCode, global_name, operation, read_by
from playout.runtime.struct import StructType

_PLAIN_STATEMENTS = ir.Return, ir.Jump, ir.Branch, ir.Del, ir.StaticRaise
_PLAIN_EXPRESSIONS = (
    "build_tuple",
    "build_list",
    "cast",
    "phi",
    "null",
    "undef",
    "iternext",
    "pair_first",
    "pair_second",
)
_ORDERING = "_ < _", "_ <= _", "_ > _", "_ >= _", "min()", "max()"
_FOREIGN_TYPES = (
    types.Complex | types.UnicodeType | types.StringLiteral | types.Bytes | types.DictType | types.Generator
)


def operator_name(function: Any, operands: int = 2) -> str:
    """That of an operator in the catalogue."""
    symbol = "@" if function is operator.matmul else OPERATORS_TO_BUILTINS[function]
    return f"_ {symbol} _" if operands == 2 else "not _" if function is operator.not_ else f"{symbol}_"


class _Checker(TypedCode):
    def run(self) -> None:
        for statement in (statement for block in self.blocks.values() for statement in block.body):
            try:
                self.check_statement(statement)
            except TypingError as error:
                raise TypingError(error.msg, loc=statement.loc) from None
        self.check_empty_containers()

    def check_empty_containers(self) -> None:
        """A `[]` becomes a new list wherever it meets another, so a variable that holds one may be read only once."""
        loops = compute_cfg_from_blocks(self.blocks).loops().values()
        read = set()
        for label, block in self.blocks.items():
            is_repeated = any(label in loop.body for loop in loops)
            for statement in block.body:
                for var in read_by(statement):
                    if var.is_temp or not {EMPTY_LIST, EMPTY_SET} & {*parts(self.types[var.name])}:
                        continue
                    if var.name in read or (
                        is_repeated and operation(getattr(statement, "value", None)) != "phi"
                    ):
                        raise TypingError(
                            "compiled code cannot tell what this empty list is to hold", loc=statement.loc
                        )
                    read.add(var.name)

    def require(self, name: str, *operands: Any, keywords: Any = ()) -> None:
        kinds = [self.types[x.name] if isinstance(x, ir.Var) else x for x in operands]
        find(name, kinds, keywords)
        is_ordered = name in _ORDERING and any(is_dataclass(present(kind)) for kind in kinds)
        if is_ordered and len({class_of(present(kind)) for kind in kinds}) > 1:
            raise TypingError("a dataclass is ordered only among its own class")

    def check_statement(self, statement: Any) -> None:
        if isinstance(statement, ir.Assign):
            self.check_value(statement.value, self.types[statement.target.name])
        elif isinstance(statement, ir.SetItem):
            self.require("_[_] = _", statement.target, statement.index, statement.value)
        elif isinstance(statement, ir.StaticSetItem):
            self.require("_[_] = _", statement.target, statement.index_var, statement.value)
        elif isinstance(statement, ir.DelItem):
            self.require("del _[_]", statement.target, statement.index)
        elif not isinstance(statement, _PLAIN_STATEMENTS):
            raise TypingError(f"compiled code has no {type(statement).__name__.lower()} statement")

    def check_value(self, value: Any, kind: Any) -> None:
        if isinstance(present(kind), _FOREIGN_TYPES):
            raise TypingError(f"compiled code has no {kind}")
        # Numba keeps an iterator's position on the stack, in one place for each line that makes one.
        is_kept = operation(value) in ("cast", "phi", "build_tuple", "build_list")
        if is_kept and any(isinstance(part, types.IteratorType) for part in parts(kind)):
            raise TypingError("an iterator is returned or stored; make a list of it")
        if operation(value) and value.op not in _PLAIN_EXPRESSIONS:
            getattr(self, f"on_{value.op}", self.refuse)(value, kind)

    def refuse(self, expr: Any, kind: Any) -> None:
        raise TypingError(f"compiled code has no {expr.op.replace('_', ' ')}")

    def on_call(self, expr: Any, kind: Any) -> None:
        callee = self.types[expr.func.name]
        source = self.source(expr.func)
        for var in (*expr.args, *dict(expr.kws).values()):
            is_function = isinstance(self.types[var.name], types.Function | types.Dispatcher)
            if is_function and global_name(self.source(var)) not in FORMS:
                self.check_function(var)
        operands = [
            *expr.args,
            *(self.types[expr.vararg.name] if expr.vararg else ()),
            *dict(expr.kws).values(),
        ]
        keywords = [*dict(expr.kws)]
        name = global_name(source) or ""
        if isinstance(callee, types.BoundFunction):
            if not isinstance(callee.this, StructType):
                self.require(f".{getattr(source, 'attr', '')}()", callee.this, *operands, keywords=keywords)
        elif name.startswith(".") and not name.endswith("()"):
            self.check_attribute(name, expr.args[0])
        elif name in FORMS:
            operands = operands[::-1] if name == "_ in _" else operands  # Numba's has the container first.
            self.require(name, *operands, keywords=keywords)
        else:
            self.check_function(expr.func)

    def check_function(self, var: Any) -> None:
        if not _is_playouts(self.types[var.name]):
            raise TypingError(
                f"compiled code has no {global_name(self.source(var)) or 'such function'}() here"
            )

    def on_getattr(self, expr: Any, kind: Any) -> None:
        if not isinstance(kind, types.BoundFunction):
            self.check_attribute(f".{expr.attr}", expr.value)

    def check_attribute(self, name: str, owner: Any) -> None:
        """The fields of a class are what playout made them."""
        if class_of(present(self.types[owner.name])) is None:
            self.require(name, owner)

    def on_binop(self, expr: Any, kind: Any) -> None:
        self.require(operator_name(expr.fn), expr.lhs, expr.rhs)

    def on_unary(self, expr: Any, kind: Any) -> None:
        self.require(operator_name(expr.fn, 1), expr.value)

    def on_getitem(self, expr: Any, kind: Any) -> None:
        self.require("_[_]", expr.value, expr.index)

    def on_static_getitem(self, expr: Any, kind: Any) -> None:
        if expr.index_var is not None:  # Without one, it unpacks.
            self.require("_[_]", expr.value, expr.index_var)

    def on_getiter(self, expr: Any, kind: Any) -> None:
        if not KINDS["items"](items := present(self.types[expr.value.name])):
            raise TypingError(f"compiled code cannot go through a {items}")

    on_exhaust_iter = on_getiter


def _is_playouts(callee: Any) -> bool:
    """Whether playout wrote or copied this function."""
    if isinstance(callee, types.Dispatcher):
        function = callee.dispatcher.py_func
        return hasattr(function, "copies") or function.__module__.startswith("playout.")
    return isinstance(getattr(callee, "typing_key", None), OperationKey | _Intrinsic)


@register_pass(mutates_CFG=False, analysis_only=True)
class CatalogueCheck(FunctionPass):
    _name = "playout_catalogue"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        _Checker(state).run()
        return False
