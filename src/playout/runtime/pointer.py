"""Function pointers, through which a kernel compiled once reaches any problem, policy or network."""

from collections.abc import Callable
from typing import Any

from numba import typeof, types
from numba.extending import intrinsic

from playout.runtime.jit import compiler
from playout.runtime.numba_internals import cgutils
from playout.runtime.struct import Struct, slot

_POINTER = types.UniTuple(types.int64, 2)


class FunctionPointer:
    """A struct's field that `call(owner.field, owner, number)` invokes from compiled code.

    `function(data, owner, number) -> int` is a compiled function, and `data` is any struct. A function of
    this signature is called an entry point. Exceptions pass through to the kernel's caller.
    """

    _numba_type_ = _POINTER

    def __init__(self, function: Any, data: Any) -> None:
        self.function = function
        self.data = data

    @classmethod
    def python(cls, function: Callable[[Any, int], Any]) -> "FunctionPointer":
        """A pointer that calls `function(owner, number)` in the interpreter. None counts as 0."""
        return cls(_call_function, PythonFunction(function))

    @property
    def is_python(self) -> bool:
        return isinstance(self.data, PythonFunction)

    def as_words(self, owner: Any) -> list[int]:
        address = self.function
        if not isinstance(address, int):
            # A call into Python reads nothing of its owner, so one compiled form serves them all.
            kinds = typeof(self.data), types.voidptr if self.is_python else owner, types.int64
            address = self.function.address(kinds)
        return [address, 0 if self.data is None else self.data._address]


class PythonFunction(Struct):
    """A Python callable that compiled code can hold and call."""

    def __init__(self, function: Callable[[Any, int], Any]) -> None:
        super().__init__(handle=id(function))
        self.function = function


@intrinsic
def call(typing: Any, pointer: Any, owner: Any, number: Any) -> Any:
    """Call through a pointer in Numba's own convention, in which exceptions cost nothing until raised."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        kinds = (types.voidptr, owner, types.int64)
        address, data = cgutils.unpack_tuple(builder, args[0])
        function = builder.inttoptr(address, convention.get_function_type(types.int64, kinds).as_pointer())
        function.args = [kind(None) for kind in function.type.pointee.args]  # call_function inspects these.
        values = builder.inttoptr(data, cgutils.voidptr_t), args[1], args[2]
        status, result = convention.call_function(builder, function, types.int64, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(_POINTER, owner, types.int64), emit


@intrinsic
def _call_python(typing: Any, handle: Any, owner: Any, number: Any) -> Any:
    """Call Python through the C API. Unlike a ctypes callback, that loses no exception."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        api = context.get_python_api(builder)
        answer = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
        owner = builder.inttoptr(builder.load(slot(context, builder, args[1], 0)), api.pyobj)
        gil = api.gil_ensure()
        number = api.long_from_longlong(args[2])
        result = api.call_function_objargs(builder.inttoptr(args[0], api.pyobj), [owner, number])
        api.decref(number)
        returned = builder.icmp_unsigned("!=", result, api.borrow_none())
        with builder.if_then(builder.and_(cgutils.is_not_null(builder, result), returned)):
            builder.store(api.long_as_longlong(result), answer)
        api.decref(result)
        failed = cgutils.is_not_null(builder, api.err_occurred())
        api.gil_release(gil)
        with cgutils.if_unlikely(builder, failed):
            context.call_conv.return_exc(builder)
        return builder.load(answer)

    return types.int64(types.int64, owner, types.int64), emit


@compiler()
def _call_function(python: PythonFunction, owner: Struct, number: int) -> int:
    return _call_python(python.handle, owner, number)


@compiler()
def _zero(data: None, owner: Struct, number: int) -> int:
    return 0


NOTHING = FunctionPointer(_zero, None)
"""Stands where an owner has no use for one of its pointers."""
