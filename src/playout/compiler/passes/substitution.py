"""Replacing each operation and call in a function's Numba IR with the one that means what it does in Python."""

import collections
import dataclasses
import enum
import inspect
import itertools
import operator
from types import MethodType
from typing import Any

import numpy as np
from numba import TypingError, types

from playout.compiler.language import (
    catalogue,
    containers,
    deques,
    dicts,
    equality,
    library,
    maths,
    numerics,
    operators,
    records,
    reductions,
    sets,
)
from playout.compiler.language.conversions import narrowed
from playout.compiler.language.kinds import LONG, Long, same
from playout.compiler.language.operations import INT, Operation
from playout.compiler.language.reductions import BUILTINS
from playout.compiler.numba_internals import ir
from playout.compiler.passes.checking import operator_name
from playout.compiler.passes.editing import (
    INSTANCE_TEST,
    METHOD,
    UNKNOWN,
    Editor,
    attribute_name,
    global_name,
    operation,
    read_by,
)
from playout.compiler.passes.syntax import SUPER
from playout.compiler.user_code import unwrapped
from playout.runtime.layout import field_names

CAPTURED = "playout_captured"
"""The first parameter of a function that is data. It has a field `free_x` for each variable `x` that it captures."""

SUBSTITUTES = maths.SUBSTITUTES | BUILTINS | records.SUBSTITUTES | library.SUBSTITUTES
_COMPARISONS = {
    operator.eq: equality.equal,
    operator.ne: equality.unequal,
    operator.is_: equality.identity(equality.equal),
    operator.is_not: equality.identity(equality.unequal),
    operator.contains: equality.contains,
}
_short = Operation(lambda n: (same, INT if n == LONG else n))  # For what takes only 64 bits.
_SELECTIONS = itertools.combinations, itertools.permutations
_ITERATORS = reversed, zip, itertools.product, itertools.pairwise, itertools.accumulate, *_SELECTIONS
_CONSUMERS = list, tuple, set, frozenset, dict, sorted, sum, min, max, any, all, zip, enumerate


class Rewriter(Editor):
    """Goes through a function's statements. `on_{op}` gives what replaces an expression, or None to keep it."""

    def edit(self, statement: Any) -> None:
        if isinstance(statement, ir.Assign):
            self.body.append(ir.Assign(self.value(statement.value), statement.target, statement.loc))
            self.use_up_iterator(statement)
            return
        if isinstance(statement, ir.SetItem):
            statement.value = self.new(self.call(containers.storable, statement.target, statement.value))
            statement.index = self.subscript(statement.target, statement.index)
        self.body.append(statement)

    def constant(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float):
            if type(value) is int and value.bit_length() >= 128:
                raise TypingError("an int needs more than 128 bits", loc=self.loc)
            if type(value) is int and not -(2**63) <= value < 2**63:
                return ir.Global("int", Long(value), self.loc)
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
        if function is round and self.copies.scan.uses_numpy:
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
            and self.copies.scan.uses_numpy
            and bool in map(type, map(self.known, (expr.lhs, expr.rhs)))
        ):
            raise TypingError("a bool of NumPy's is neither True nor False; write ==", loc=self.loc)
        if expr.fn in containers.ORDERS:
            return self.copies.scan.uses_numpy and self.call_listed(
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
        function = operators.unary(expr.fn, self.copies.scan.uses_numpy)
        return self.call_listed(operator_name(expr.fn, 1), function, expr.value)

    def on_cast(self, expr: Any) -> Any:
        """What a function returns."""
        finish = getattr(self.function, "finish", None)
        return finish and ir.Expr.cast(self.new(self.call(finish, expr.value)), self.loc)

    def on_getiter(self, expr: Any) -> Any:
        return ir.Expr.getiter(self.new(self.call(containers.iterable, self.letters(expr.value))), self.loc)

    def truth(self, value: Any) -> Any:
        """A condition. Comparisons and constants stay, so that Numba drops the branches which they rule out."""
        source = self.definition(value)
        is_comparison = operation(source) == "binop" and source.fn in (*_COMPARISONS, *containers.ORDERS)
        is_plain = is_comparison or self.is_none(source)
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
            keys = self.new(self.call(dicts.distinct, keys))
            known = ()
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

    def use_up_iterator(self, statement: Any) -> None:
        """Compiled code makes sequences of some iterators. One that is kept must still be used up."""
        call: Any = getattr(statement, "value", None)
        if operation(call) != "call" or not any(self.known(call.func) is f for f in _ITERATORS):
            return
        if self.known(call.func) is zip and not call.vararg:
            return
        holders = self.holders(statement.target)
        if not (holders and all(var.is_temp for var in holders)):
            items = self.new(self.body.pop().value)
            if self.known(call.func) is reversed:
                self.new(self.call(containers.require_unchanging, *call.args))
            self.new(items if holders else ir.Expr.getiter(items, self.loc), statement.target)

    def holders(self, var: Any) -> list[Any]:
        """The variables that take a value to the one loop or built-in that goes through it, once; or none."""
        found: list[Any] = []
        while var not in found and len(users := self.users[var.name]) == 1:
            [(label, user)] = users
            if not isinstance(user, ir.Assign) or self.is_read_again(var, label):
                break
            found.append(var)
            if not isinstance(value := user.value, ir.Var):
                function = self.known(value.func) if operation(value) == "call" else None
                is_loop = operation(value) in ("getiter", "exhaust_iter")
                return found if is_loop or any(function is f for f in _CONSUMERS) else []
            var = user.target
        return []

    def is_read_again(self, var: Any, label: int) -> bool:
        """Whether the block of this label can run twice with no assignment to the variable in between."""
        waiting = [label]
        seen = set(self.assigning[var.name])
        while waiting and label not in self.assigning[var.name]:
            successors = self.successors[waiting.pop()]
            if label in successors:
                return True
            waiting += successors - seen
            seen |= successors
        return False

    def run(self) -> None:
        self.users = collections.defaultdict(list)
        self.assigning = collections.defaultdict(set)
        self.successors = {label: {*block.terminator.get_targets()} for label, block in self.blocks.items()}
        for label, block in self.blocks.items():
            for statement in block.body:
                for var in read_by(statement):
                    self.users[var.name].append((label, statement))
                if isinstance(statement, ir.Assign):
                    self.assigning[statement.target.name].add(label)
        super().run()

    def on_call(self, expr: Any) -> Any:
        function = self.known(expr.func)
        source = self.definition(expr.func)
        if function is UNKNOWN and attribute_name(source) in self.copies.methods:
            return self.method(source.attr, expr)
        if (
            (callable(function) and not hasattr(function, "__name__"))
            or (isinstance(function, MethodType) and not inspect.isclass(function.__self__))
            or global_name(source) in self.function.variables
        ):
            return self.method("__call__", expr)
        if any(other is unwrapped(function) for other in self.copies.compiling()):
            raise TypingError("a function calls itself", loc=self.loc)  # Too deep a recursion would crash.
        args = list(expr.args)
        named = dict(expr.kws)
        if isinstance(function, type) and (hasattr(function, "_fields") or function in self.copies.records):
            return self.record(function, expr)
        if function is zip and expr.vararg and not args and not named:
            return self.call(containers.transposed, expr.vararg)
        if function is np.ndindex:
            for shape in filter(None, [*args, expr.vararg]):
                self.new(self.call(numerics.require_sizes, shape))
        if attribute_name(source) and "dtype" in named:
            named["dtype"] = self.dtype(named["dtype"])
        if attribute_name(source) == "choice":  # Spare the draw its allocations.
            args[:1] = map(self.fixed, args[:1])
            if "p" in named:
                named["p"] = self.new(self.call(containers.chances, self.fixed(named["p"])))
        is_numpys = (catalogue.name_of(function) or "").startswith("np.")
        is_numbas_method = function is UNKNOWN and attribute_name(source) not in (
            None,
            "append",
            "insert",
            "remove",
        )
        if self.copies.scan.has_long_ints and (
            is_numpys or is_numbas_method or function is range or function is slice
        ):
            args = [self.new(self.call(_short, arg)) if self.may_be_long(arg) else arg for arg in args]
        special = not expr.vararg and (self.numpy_call if is_numpys else self.python_call)(
            function, args, named
        )
        return special or ir.Expr.call(expr.func, args, list(named.items()), self.loc, expr.vararg)

    def python_call(self, function: Any, args: list[Any], named: dict[str, Any]) -> Any:
        """What takes the call's place, or None if it needs at most the changes made to its arguments."""
        first = self.known(args[0]) if len(args) == 1 else UNKNOWN
        if (function is float and type(first) is str) or (function is int and type(first) is float):
            return self.constant(function(first))
        if isinstance(function, enum.EnumType):
            return self.call(self.copies.member_of(function), *args)
        if function is dataclasses.replace:
            return self.call(self.copies.caller("__replace__", tuple(named)), *args, *named.values())
        if function is sum and args:
            start = [*args[1:], *named.values()] or [self.new(self.constant(0))]
            return self.call(reductions.add_up, args[0], *start, self.whose())
        if function is reductions.settle:
            return self.call(function, *args, self.whose())
        if function is list and not args:
            return ir.Expr.build_list([], self.loc)
        if function is set and not args:  # Numba infers the type of its own from what is added.
            return self.call_listed("set()", set)
        if function is collections.deque and (named or len(args) > 1):
            raise TypingError(
                "compiled code has no deque with a maxlen; write (*items, new)[-n:]", loc=self.loc
            )
        if function is collections.deque and not args:
            return self.call_listed("deque()", deques.empty_deque)
        if any(function is other for other in _SELECTIONS):
            name = f"itertools.{function.__name__}()"
            if len(args) != 2 or named or self.known(args[1]) not in range(1, 7):
                raise TypingError(f"compiled code has {name} only for a written count up to 6", loc=self.loc)
            return self.call_listed(name, library.selections(function, self.known(args[1])), *args)
        if function is dict:
            return self.dict_call(args, named)
        if function is isinstance:
            return self.call_listed(INSTANCE_TEST, records.instance_test(self.classes(args[1])), args[0])
        if is_foreign(function):
            raise TypingError(f"compiled code has no {function.__name__}()", loc=self.loc)
        if function is itertools.product and "repeat" in named and type(self.known(named["repeat"])) is int:
            args *= self.known(named.pop("repeat"))
        if function is enumerate and "start" in named:
            args.append(named.pop("start"))
        if function is enumerate or function is zip:
            args[:] = [self.new(self.call(containers.iterable, arg)) for arg in args]
        if function is zip and (strict := named.pop("strict", None)) and self.known(strict) is not False:
            for pair in itertools.pairwise(args):
                self.new(self.call(containers.require_same_length, *pair))
        if function is bool:
            args[:] = map(self.truth, args)
        return None

    def may_be_long(self, value: Any) -> bool:
        return self.known(value) is UNKNOWN and operation(self.definition(value)) not in (
            "build_list",
            "build_tuple",
        )

    def whose(self) -> Any:
        """Whose floats a sum adds, which `NumberClasses` fills in."""
        return self.new(ir.Const(reductions.EITHER, self.loc, use_literal_type=False))

    def numpy_call(self, function: Any, args: list[Any], named: dict[str, Any]) -> Any:
        """As `python_call`."""
        if isinstance(function, type) and issubclass(function, np.integer) and len(args) == 1:
            return self.call_listed("np.integer", narrowed, *args, self.new(self.constant(function)))
        args[:] = map(self.dtype, args)
        named.update({key: self.dtype(arg) for key, arg in named.items()})
        if isinstance(function, type):
            return None
        if function is np.diff and len(args) == 1 and "prepend" in named:
            parts = self.new(ir.Expr.build_tuple([named.pop("prepend"), args[0]], self.loc))
            args[0] = self.new(self.numpy_call(np.hstack, [parts], {}))
        name = str(catalogue.name_of(function))
        if args and any(form.parameters[0].kinds == ("arrays",) for form in catalogue.FORMS.get(name, ())):
            args[0] = self.fixed(args[0])
        return self.call_listed(name[:-2], catalogue.listed(name, tuple(named)), *args, *named.values())

    def fixed(self, items: Any) -> Any:
        """A list that is written out where it is only read, as a tuple."""
        display = self.definition(items)
        if items.is_temp and operation(display) == "build_list" and display.items:
            made = self.definitions[items.name][0]
            if made is display and (
                at := next((s for s in self.body if isinstance(s, ir.Assign) and s.value is made), None)
            ):
                at.value = ir.Expr.build_tuple(display.items, self.loc)
        return items

    def record(self, cls: Any, expr: Any) -> Any:
        """A new NamedTuple or dataclass."""
        if expr.vararg and not expr.args and not expr.kws:
            return self.call(self.copies.maker(cls), expr.vararg)
        if expr.vararg:
            raise TypingError(f"{cls.__name__} is given *args and other arguments", loc=self.loc)
        given = inspect.signature(cls).bind(*expr.args, **dict(expr.kws)).arguments
        fields = [given.get(name) or self.new(self.default(cls, name)) for name in field_names(cls)]
        return self.call(self.copies.maker(cls), self.new(ir.Expr.build_tuple(fields, self.loc)))

    def default(self, cls: Any, name: str) -> Any:
        if issubclass(cls, tuple):
            return self.constant(cls._field_defaults[name])
        field = cls.__dataclass_fields__[name]
        if field.default is not dataclasses.MISSING:
            return self.constant(field.default)
        if field.default_factory in (list, set):
            return self.call(containers.empty_list if field.default_factory is list else sets.empty_set)
        call = ir.Expr.call(self.new(self.constant(field.default_factory)), [], [], self.loc)
        return (
            self.record(field.default_factory, call) if field.default_factory in self.copies.records else call
        )

    def dict_call(self, args: list[Any], named: dict[str, Any]) -> Any:
        if not args:
            return self.table([(self.new(self.constant(name)), x) for name, x in named.items()], tuple(named))
        table = self.new(self.call(dicts.new_dict, *args))
        for name, value in named.items():
            table = self.new(
                self.call(dicts.item_assignment(name), table, self.new(self.constant(name)), value)
            )
        return table

    def classes(self, value: Any) -> Any:
        """The second argument of `isinstance`."""
        if operation(display := self.definition(value)) == "build_tuple":
            return tuple(map(self.classes, display.items))
        if (known := self.known(value)) is UNKNOWN:
            raise TypingError("compiled code has isinstance() only for classes that it names", loc=self.loc)
        return known

    def method(self, name: str, expr: Any) -> Any:
        """The variable that was to hold the method holds its owner."""
        if (named := dict(expr.kws)) and expr.vararg:
            raise TypingError("a method is called with both *args and keywords", loc=self.loc)
        args = [*expr.args, *named.values()]
        args = [*map(self.dtype, args)] if name == "astype" else args
        return self.call_listed(
            METHOD + name, self.copies.caller(name, tuple(named)), expr.func, *args, vararg=expr.vararg
        )

    def dtype(self, arg: Any) -> Any:
        known = self.known(arg)
        is_dtype = any(known is cls for cls in (int, float, bool)) or (
            type(known) is str and known in np.sctypeDict
        )
        return self.new(ir.Global("dtype", np.dtype(known).type, self.loc)) if is_dtype else arg


def is_foreign(value: Any) -> bool:
    """Whether this is a class which Numba does not know."""
    is_class = isinstance(value, type) and not issubclass(value, enum.Enum)
    return is_class and value not in SUBSTITUTES and value.__module__ not in ("builtins", "numpy")


def _holds_only_numbers(value: Any) -> bool:
    return type(value) is tuple and all(
        type(x) is float or (type(x) in (bool, int) and abs(x) < 2**63) for x in value
    )
