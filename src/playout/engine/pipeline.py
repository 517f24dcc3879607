"""Compiling entries: the user's functions are followed through their bytecode and laid out in place.

Numba supplies the types, NumPy, and the back end. Compiled code gives a call up whenever it might differ from
Python, and the entry then makes that call again in the interpreter.
"""

import enum
import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from playout.engine.entry import call
from playout.engine.jit import inlined
from playout.engine.language import arrays, objects
from playout.engine.language.flow import Flow
from playout.engine.language.frozen import LONGEST_TUPLE, scalar
from playout.engine.language.kinds import INT, Closure, Generator, Known, Partial, Refusal, Word, class_of
from playout.engine.language.memory import Arena
from playout.engine.language.stage import RULES, TOO_LARGE, Value
from playout.engine.struct import WORD
from playout.engine.translate import Translation, unwrapped

_compiled = functools.cache(inlined)


def glue(function: Any) -> Any:
    """Mark one of playout's own functions to be compiled along with the user's."""
    function.is_glue = True
    return function


class Staged(NamedTuple):
    """`rule(stage, *values)`, for glue to call without `stage`."""

    rule: Callable[..., Value]


class Site(NamedTuple):
    """Why compiled code gave a call up, at which of a translation's `codes`, and how many lines into it."""

    reason: str
    code: int | None = None
    line: int = 0


class Unit(Flow):
    """One library of entries for the code that `translation` found. Their data has the fields `user` and `site`."""

    def __init__(self, translation: Translation, data: Any, owner: Any, name: str) -> None:
        super().__init__()
        self.context.refresh()
        self.context.typing_context.refresh()
        self.translation, self.name, self.kinds = translation, name, (data, owner, INT)
        self.sites: dict[Site, int] = {Site(""): 0}
        self.data = Value(data, None)
        self.library = self.context.codegen().create_library(name)
        self.library.enable_object_caching()
        self._module = self.library.create_ir_module(name)
        self._codes = {id(code): i for i, code in enumerate(translation.codes)}
        self._helpers: dict[CodeType, FunctionType] = {}

    def is_users(self, function: FunctionType) -> bool:
        return id(function.__code__) in self._codes

    def user(self, name: str) -> Value:
        return self.call(getattr, self.call(getattr, self.data, "user"), name)

    def spellings(self) -> Value:
        return self.user("spellings")

    def constant(self, value: Any) -> Value:
        if isinstance(value, Value):
            return value
        if id(value := unwrapped(value)) in self.translation.globals:
            return self.user(self.translation.globals[id(value)][0])
        if isinstance(value, range):
            return self.call(range, value.start, value.stop, value.step)
        if isinstance(value, tuple | frozenset) and not isinstance(value, Staged):
            if len(value) > LONGEST_TUPLE:
                raise Refusal(f"this constant has more than {LONGEST_TUPLE} items; make it a global")
            return self.pack(value, type(value) if hasattr(value, "_fields") else tuple)
        if isinstance(value, MethodType):
            return self.partial(value.__func__, value.__self__)
        if isinstance(value, FunctionType) and _is_helper(value) and not value.__closure__:
            value = self._helpers.setdefault(
                value.__code__, value
            )  # A rule makes its lambdas anew each time.
        try:
            frozen = scalar(value)
        except Refusal:
            raise Refusal(TOO_LARGE) from None
        if frozen is None:
            return self.blank(Known(value))
        kind, context = frozen.kind, self.context
        if value is None:
            return self.blank(kind)
        exact = (
            Word(value)
            if type(value) is str
            else types.literal(value)
            if type(value) in (int, bool)
            else kind
        )
        number = float(value) if isinstance(kind, types.Float) else int(frozen.parts)
        return self.emit(exact, lambda b: ir.Constant(context.get_value_type(kind), number))

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Value:
        values = [self.constant(arg) for arg in args]
        named = {name: self.constant(value) for name, value in keywords.items()}
        callee = self.present(self.constant(function))
        if class_of(callee.kind) is Partial:
            inner, first, names, given = self.items(callee)
            return self.call(
                inner, *self.items(first), *values, **dict(zip(names.kind.value, self.items(given))) | named
            )
        if class_of(callee.kind) is Closure:
            return self._call_python(*objects.opened(self, callee), values, named)
        if not isinstance(callee.kind, Known):
            return self.call(self.call(getattr, callee, "__call__"), *values, **named)
        target = callee.kind.value
        found = target.rule if isinstance(target, Staged) else RULES.get(target)
        if found and (result := found(self, *values, **named)) is not NotImplemented:
            return result
        if isinstance(target, FunctionType) and (self.is_users(target) or _is_helper(target)):
            return self._call_python(target, {}, values, named)
        if isinstance(target, enum.EnumType) or hasattr(target, "_fields"):
            return objects.construct(self, target, values, named)
        module = getattr(target, "__module__", None) or ""
        if module.startswith("playout") and not isinstance(target, type):
            return arrays.numpy_call(
                self, _compiled(target) if inspect.isfunction(target) else target, *values, **named
            )
        if (module.startswith(("numpy", "_operator")) and "random" not in module) or target is abs:
            return arrays.numpy_call(self, target, *values, **named)
        if isinstance(target, type) and module != "builtins":
            raise Refusal(
                f"compiled code cannot make a {target.__name__}; it makes tuples, NamedTuples, lists and arrays"
            )
        raise Refusal(f"compiled code has no {getattr(target, '__qualname__', callee.kind.name)}()")

    def _call_python(self, function: FunctionType, given: dict[str, Value], args: Any, named: Any) -> Value:
        variables = objects.bind(self, function, given, args, named)
        if not function.__code__.co_flags & inspect.CO_GENERATOR:
            return self.inline(function, variables)
        return self.record(
            Generator(self.known(function), self.known(tuple(variables)), self.pack(variables.values()))
        )

    def site(self, reason: str, place: Any) -> Site:
        return (
            Site(reason, self._codes[id(place[0])], place[1] - place[0].co_firstlineno)
            if place
            else Site(reason)
        )

    def fail(self, reason: str, place: Any = None) -> None:
        number = self.sites.setdefault(self.site(reason, place or self.place), len(self.sites))
        self.call(setattr, self.data, "site", number)
        self.context.call_conv.return_value(self.builder, WORD(-1))

    def add_entry(self, name: str, function: Any, source: str | None) -> str:
        """Compile `function(data, owner, number) -> int`, and return the entry's symbol; or `Refusal`.

        If it fails or returns -1, `data.python_{name}` takes over, with the draws of `owner.{source}` put back.
        """
        context, convention = self.context, self.context.call_conv
        self.settle(lambda: self.call(function, *(Value(kind, None) for kind in self.kinds)))
        cells = (types.CPointer(INT),) * 4
        with context.push_code_library(self.library):
            attempt, (*args, buffer, used, chain, size) = self._begin(f"attempt_{name}", self.kinds + cells)
            attempt.linkage = "internal"
            attempt.attributes.add("alwaysinline")
            self.arena = Arena(
                context, self.builder, [cell.code for cell in (buffer, used, chain, size)], self.fail
            )
            convention.return_value(self.builder, self.cast(self.call(function, *args), INT).code)

            entry, args = self._begin(name, self.kinds)
            b, opened = self.builder, Arena.open(self.builder)
            self.arena = Arena(context, b, opened, self.fail)
            draws = self.call(getattr, args[1], source) if source else None
            position = draws and self.call(getattr, draws, "position")
            codes = [*(arg.code for arg in args), *opened]
            status, answer = convention.call_function(b, attempt, INT, self.kinds + cells, codes)
            self.arena.release()
            with b.if_then(b.and_(status.is_ok, b.icmp_signed(">=", answer, WORD(0))), likely=True):
                convention.return_value(b, answer)
            with cgutils.if_unlikely(b, status.is_python_exc):
                convention.return_status_propagate(b, status)
            if draws:
                self.call(setattr, draws, "position", position)
            python = self.call(getattr, self.data, f"python_{name}")
            convention.return_value(b, self.native(call, python, *args[1:]).code)
        self.builder = None
        return entry.name

    def _begin(self, name: str, kinds: tuple[Any, ...]) -> tuple[Any, list[Value]]:
        convention = self.context.call_conv
        function = ir.Function(self._module, convention.get_function_type(INT, kinds), f"{name}_{self.name}")
        self.builder = ir.IRBuilder(function.append_basic_block())
        args = [Value(*pair) for pair in zip(kinds, convention.get_arguments(function))]
        self.data = args[0]
        return function, args

    def finish(self) -> Any:
        self.library.add_ir_module(self._module)
        self.library.finalize()
        return self.library


def _is_helper(function: FunctionType) -> bool:
    return hasattr(function, "is_glue") or str(function.__module__).startswith("playout.engine.language.")
