"""Replacing each call in a function's Numba IR with one that means what it does in Python."""

import dataclasses
import enum
import inspect
import itertools
from types import MethodType
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.errors import TypingError

from playout.engine.groups import field_names
from playout.engine.language import containers, dicts, records
from playout.engine.language.numerics import ALONG_AXIS, ON_SEQUENCES, array_like, as_array
from playout.engine.language.operators import narrowed
from playout.engine.origins import unwrapped
from playout.engine.passes.editing import UNKNOWN, attribute_name, global_name, operation
from playout.engine.passes.substitution import OperationRewriter, is_foreign


class Rewriter(OperationRewriter):
    def on_call(self, expr: Any) -> Any:
        function, source = self.known(expr.func), self.definition(expr.func)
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
        args, named = list(expr.args), dict(expr.kws)
        if isinstance(function, type) and (hasattr(function, "_fields") or function in self.copies.records):
            return self.record(function, expr)
        if function is zip and expr.vararg and not args and not named:
            return self.call(containers.transposed, expr.vararg)
        if attribute_name(source) == "choice":  # Spare the draw its allocations.
            args[:1] = map(self.fixed, args[:1])
            if "p" in named:
                named["p"] = self.new(self.call(containers.chances, self.fixed(named["p"])))
        is_numpys = getattr(function, "__module__", None) == "numpy" or attribute_name(source) == "astype"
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
        if function is dict:
            return self.dict_call(args, named)
        if function is isinstance:
            return self.call(records.instance_test(self.classes(args[1])), args[0])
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

    def numpy_call(self, function: Any, args: list[Any], named: dict[str, Any]) -> Any:
        """As `python_call`."""
        name, count = getattr(function, "__name__", ""), len(args) + len(named)
        if name in ALONG_AXIS and count == 2:
            return self.call(self.copies.caller(name, tuple(named)), *args, *named.values())
        if isinstance(function, type) and issubclass(function, np.integer) and count == 1:
            return self.call(narrowed, *args, self.new(self.constant(function)))
        if args and (function is np.array or function in ON_SEQUENCES):
            args[0] = self.new(self.call(array_like if function is np.array else as_array, args[0]))
        args[:] = map(self.dtype, args)
        named.update({key: self.dtype(arg) for key, arg in named.items()})
        if function is np.array and count == 2:
            return self.call(narrowed, self.new(self.call(np.array, args[0])), *args[1:], *named.values())
        return None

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
        return self.call(
            self.copies.caller(name, tuple(named)), expr.func, *expr.args, *named.values(), vararg=expr.vararg
        )

    def dtype(self, arg: Any) -> Any:
        known = self.known(arg)
        is_dtype = any(known is cls for cls in (int, float, bool)) or (
            type(known) is str and known in np.sctypeDict
        )
        return self.new(ir.Global("dtype", np.dtype(known).type, self.loc)) if is_dtype else arg
