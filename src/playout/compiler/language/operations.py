"""The tools with which Python's operators and built-ins are given their meaning in compiled code."""

import functools
import itertools
import secrets
import weakref
from collections.abc import Callable
from typing import Any

from numba import TypingError, types
from numba.extending import intrinsic, lower_builtin

from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import is_number, same
from playout.compiler.numba_internals import _Intrinsic
from playout.runtime.faults import Differs
from playout.runtime.jit import compiler
from playout.runtime.numba_internals import AbstractTemplate, cgutils

INT = types.int64
FLOAT = types.float64
INEXACT = "a number beyond 2**53 is held as a float, which loses the last digits of an int"
_STARS = types.StarArgTuple, types.StarArgUniTuple
helper = compiler(forceinline=True, no_cpython_wrapper=True, error_model="python", boundscheck=True)


class OperationKey:
    """Stands for an operation in Numba's registries, which are never emptied."""


_lasting: list["Operation"] = []


class Operation:
    """A compiled callable that stands for another, which `choose` picks by the types of the arguments.

    It may also name the types to cast them to. Unlike an overload, this compiles no function of its own.
    It lives as long as the list `keeper`. Numba holds it weakly, so that one made for a model can go with the model.
    """

    def __init__(self, choose: Callable[..., Any], keeper: list["Operation"] = _lasting) -> None:
        keeper.append(self)
        self.choose = choose
        self.functions = list[Any]()
        operation: Any = weakref.ref(self)
        chosen = {}

        class Template(AbstractTemplate):
            key = OperationKey()

            def generic(self, args: Any, kwargs: Any) -> Any:
                if kwargs:
                    return None
                found = operation().choose(*args)
                function, *kinds = found if isinstance(found, tuple) else (found, *args)
                if isinstance(function, _Intrinsic):
                    self.context.refresh()  # It may have been made just now.
                callee = self.context.resolve_value_type(function)
                if (signature := self.context.resolve_function_type(callee, tuple(kinds), {})) is None:
                    return None
                given = [
                    part for kind in signature.args for part in (kind if isinstance(kind, _STARS) else [kind])
                ]
                chosen[tuple(given[: len(args)])] = callee, signature
                operation().functions.append(function)  # Its type does not keep it alive.
                return signature.return_type(*given[: len(args)])

        @lower_builtin(Template.key, types.VarArg(types.Any))
        def emit(context: Any, builder: Any, given: Any, args: Any) -> Any:
            callee, signature = chosen[given.args]
            values = []
            for i, kind in enumerate(signature.args):
                if isinstance(kind, _STARS):
                    values.append(context.make_tuple(builder, kind, args[i:]))
                elif i < len(args):
                    values.append(args[i])
                else:  # An omitted argument.
                    values.append(context.get_constant_null(kind))
            return context.get_function(callee, signature)(builder, values)

        self._numba_type_ = types.Function(Template)
        self.__name__ = getattr(choose, "__name__", "operation")

    def __call__(self, *args: Any) -> Any:
        raise NotImplementedError("only compiled code can call an operation")


def present(kind: Any) -> Any:
    """The type without None, a cast to which raises on None."""
    return types.unliteral(kind.type if isinstance(kind, types.Optional) else kind)


def wide(kind: Any) -> Any:
    """The type of a number in arithmetic."""
    kind = present(kind)
    if not is_number(kind):
        raise TypingError(f"a number is needed, not {kind}")
    return FLOAT if isinstance(kind, types.Float) else INT


def fall_back_if(context: Any, builder: Any, condition: Any, reason: str) -> None:
    """Emit code that leaves the call to the interpreter if `condition` holds."""
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, Differs, (reason,))


def is_exact(builder: Any, number: Any) -> Any:
    """Emit whether a 64-bit int is small enough, or round enough like 10**18, for a float to hold it."""
    is_small = builder.icmp_unsigned("<", builder.add(number, number.type(2**53)), number.type(2**54))
    return builder.or_(is_small, cgutils.is_null(builder, builder.and_(number, number.type(1023))))


def keep_exact(context: Any, builder: Any, value: Any, source: Any, target: Any) -> None:
    """Emit a check that a cast from `source` to `target` rounds no int."""
    if isinstance(source, types.BaseTuple) and isinstance(target, types.BaseTuple):
        for i, kinds in enumerate(zip(source, target)):
            keep_exact(context, builder, builder.extract_value(value, i), *kinds)
    elif types.unliteral(source) == INT and present(target) == FLOAT:
        fall_back_if(context, builder, builder.not_(is_exact(builder, value)), INEXACT)
    elif source == types.uint64 and present(target) in (INT, FLOAT):
        fall_back_if(context, builder, builder.icmp_unsigned(">", value, value.type(2**53)), INEXACT)


@intrinsic
def as_float(typing: Any, number: Any) -> Any:
    """The number as a float, unless that would round it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        keep_exact(context, builder, args[0], number, FLOAT)
        return context.cast(builder, args[0], number, FLOAT)

    return FLOAT(number), emit


def emit_call(context: Any, builder: Any, function: Any, kinds: Any, values: Any) -> Any:
    """Emit a call of a compiled function on values of these types. The caller owns the result."""
    callee = context.typing_context.resolve_value_type(function)
    signature = context.typing_context.resolve_function_type(callee, tuple(kinds), {})
    operands = [context.cast(builder, *cast) for cast in zip(values, kinds, signature.args)]
    return context.get_function(callee, signature)(builder, operands)


@functools.cache
def cast_to(kind: Any) -> Operation:
    """Its argument, as a value of this type."""
    return Operation(lambda x: (same, kind))


def compiled_lambda(parameters: str, expression: str, **scope: Any) -> Any:
    """The compiled function `lambda parameters: expression`."""
    function = eval(f"lambda {parameters}: {expression}", {"__name__": __name__, **scope})
    function.__qualname__ = f"written_{_PROCESS}_{next(_numbers)}"
    return inline_jit(function)


# The linker takes functions of one name for the same, also those that another process stored.
_PROCESS = secrets.token_hex(8)
_numbers = itertools.count()
