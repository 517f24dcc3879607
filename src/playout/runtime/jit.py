"""The decorators for playout's own compiled code. All cache on disk, and none checks bounds."""

import ctypes
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from numba import types

from playout.parallel.interrupts import hearing_ctrl_c
from playout.runtime import cache
from playout.runtime.linking import Library, LibraryPipeline, MachineCode, assemble
from playout.runtime.numba_internals import (
    CPUDispatcher,
    Environment,
    OmittedArg,
    _dynfunc,
    compile_result,
    global_compiler_lock,
    rtsys,
)

F = TypeVar("F", bound=Callable[..., Any])
Kinds = tuple[Any, ...]
_CONSTANTS = types.IntegerLiteral, types.BooleanLiteral


class Compiled(CPUDispatcher):
    """A function with three forms, each made on first use for some types of arguments and kept on disk.

    Compiled callers link its LLVM code, a function pointer needs its `address`, and Python calls it through a wrapper.
    """

    def __init__(self, function: Any, locals: Any = None, targetoptions: Any = None) -> None:
        super().__init__(function, locals, targetoptions, LibraryPipeline)
        self._addresses: dict[Kinds, int] = {}
        self._wrappers: dict[Kinds, Any] = {}
        self._source = cache.source_digest(function.__module__)

    def key(self, kinds: Kinds) -> str | None:
        """What the code for these types is filed under, or None if they mean nothing to another process."""
        place = self.py_func.__module__, self.py_func.__qualname__, self._source
        return f"{place}{kinds}" if _is_portable(kinds) else None

    def get_call_template(self, kinds: Kinds, keywords: Any) -> Any:
        """Numba compiles anew for each constant argument, which gains nothing where the call is inlined anyway."""
        if self.targetoptions.get("forceinline"):
            kinds = tuple(types.unliteral(kind) if isinstance(kind, _CONSTANTS) else kind for kind in kinds)
        return super().get_call_template(kinds, keywords)

    @global_compiler_lock
    def compile(self, kinds: Kinds) -> Any:
        """Put the LLVM code for these types in `overloads`, where Numba looks for it."""
        if kinds not in self.overloads:
            with self._compiling_counter:
                library, description, signature = self._cached("llvm", kinds, self._translate)
            self.targetctx.insert_user_function(handle := object(), description, [library])
            self.overloads[kinds] = compile_result(
                library=library, fndesc=description, signature=signature, entry_point=handle, objectmode=False
            )
        return self.overloads[kinds].entry_point

    @global_compiler_lock
    def address(self, kinds: Kinds) -> int:
        """Where its machine code as an entry point is, in Numba's calling convention."""
        if kinds not in self._addresses:
            [code] = self._cached("entry", kinds, self._assemble)
            [self._addresses[kinds]] = code.load()
        return self._addresses[kinds]

    @global_compiler_lock
    def _compile_for_args(self, *arguments: Any) -> Any:
        """Numba calls this when Python passes new types. It returns the function to call."""
        kinds = tuple(
            types.Omitted(given.value) if isinstance(given, OmittedArg) else self.typeof_pyval(given)
            for given in arguments
        )
        if kinds not in self._wrappers:
            code, constants = self._cached("python", kinds, self._wrap)
            function, variable = code.load()
            module = sys.modules[self.__module__]
            environment = Environment({})
            environment.consts[:] = constants
            ctypes.c_void_p.from_address(variable).value = id(environment)
            self._wrappers[kinds] = _dynfunc.make_function(
                module, self.__name__, "", function, environment, ()
            )
            self._insert([kind._code for kind in kinds], self._wrappers[kinds], False)
        return self._wrappers[kinds]

    def _cached(self, form: str, kinds: Kinds, make: Callable[[Kinds], tuple[Any, ...]]) -> tuple[Any, ...]:
        if (key := self.key(kinds)) and (stored := cache.load(form + key)):
            return stored
        with collecting_later(), hearing_ctrl_c():
            made = make(kinds)
        if key and made[0].lasts:
            cache.save(form + key, made)
        return made

    def _translate(self, kinds: Kinds) -> tuple[Library, Any, Any]:
        result = self._compiler.compile(kinds, None)
        result.fndesc.typemap = result.fndesc.calltypes = None  # Large, and of no more use.
        return result.library, result.fndesc, result.signature

    def _assemble(self, kinds: Kinds) -> tuple[MachineCode]:
        result = compile_entry(self, *kinds[:2])
        return (assemble(result.library, result.fndesc.llvm_func_name),)

    def _wrap(self, kinds: Kinds) -> tuple[MachineCode, list[Any]]:
        """Code that unpacks Python's arguments and calls the function, and the Python objects that it uses."""
        self.compile(kinds)
        self.targetctx.refresh()
        result = self.overloads[kinds]
        library = Library("wrapper")
        environment = Environment({})
        context = self.targetctx.subtarget(enable_nrt=self.targetoptions["_nrt"])
        with context.push_code_library(library):
            nogil = self.targetoptions.get("nogil", False)
            context.create_cpython_wrapper(library, result.fndesc, environment, None, nogil)
        library.add_linking_library(result.library)
        library.add_linking_library(rtsys.library)
        symbols = result.fndesc.llvm_cpython_wrapper_name, context.get_env_name(result.fndesc)
        return assemble(library, *symbols), environment.consts


@contextmanager
def collecting_later() -> Iterator[None]:
    """Hold back the garbage collector, which gains nothing while many lasting objects are made."""
    # Only whoever turns it off turns it on, so threads cannot leave it off.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_entry(function: Any, data: Any, owner: Any) -> Any:
    """Numba's compile result for `function` as an entry point with these types of data and owner."""
    function.compile(kinds := (data, owner, types.int64))
    result = function.overloads[kinds]
    if types.unliteral(result.signature.return_type) != types.int64:
        raise TypeError(f"an entry must return an int, not {result.signature.return_type}")
    return result


def _is_portable(kinds: Any) -> bool:
    """Whether these Numba types mean the same in every process: all rest only on playout's own classes."""
    for kind in kinds:
        if owner := getattr(kind, "instance_class", None):
            home = sys.modules.get(owner.__module__)
            if (
                not owner.__module__.startswith("playout.")
                or getattr(home, owner.__name__, None) is not owner
            ):
                return False
        inner = [*getattr(kind, "types", ()), getattr(kind, "dtype", None), getattr(kind, "type", None)]
        if not _is_portable(part for part in inner if part is not None):
            return False
    return True


def compiler(**options: Any) -> Callable[[F], F]:
    """A decorator that compiles module-level functions and methods with these Numba options."""
    fixed = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options = {"error_model": "numpy", "_nrt": True, "fastmath": False, **options, **fixed}
    return lambda function: Compiled(function, None, options)


kernel = compiler(nogil=True, _nrt=False)
"""An algorithm's loop. It releases the GIL and allocates nothing, so a fault in user code leaks nothing."""

routine = compiler(nogil=True)
"""Array code that may allocate and never calls a problem or a policy. It releases the GIL."""

inlined = compiler(forceinline=True)
"""A small function or `Struct` method, folded into its compiled callers and callable from Python."""
