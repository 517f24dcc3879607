"""From LLVM code to machine code, which only kernels and entries need.

Numba would optimise and assemble every helper, and again in each of its callers. Here a function stays LLVM code,
in a `Library`, until something outside calls it. Then it is optimised whole, with all that it reaches.
"""

import functools
import graphlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import llvmlite.binding as llvm
from llvmlite import ir
from numba import jit

from playout.runtime.numba_internals import (
    ConfigStack,
    JITCodeLibrary,
    NewPassManager,
    _nrt_python,
    _OverloadFunctionTemplate,
    compiler,
    cpu_target,
)


def _codegen() -> Any:
    return cpu_target.target_context.codegen()


def _run_passes(code: Any, passes: Any, builder: Any) -> None:
    """Run a pass manager on a module or a function, and free it, which llvmlite's own `close` fails to do."""
    passes.run(code, builder)
    NewPassManager._dispose(passes)
    passes.detach()


@contextmanager
def _without_indvars(module: Any) -> Iterator[Any]:
    """A copy of the module in an LLVM context of its own, in which the pass `indvars` does not run.

    In LLVM 22.1 that pass can drop the test of a loop that counts with checked arithmetic, as the user's loops do
    (llvm-project issue 180870). This can go once every llvmlite that our Numba accepts has the fix, which is pull
    request 181171. `tests/runtime/test_linking.py` has loops that show the fault.
    """
    _disable_indvars_in_new_contexts()
    with llvm.create_context() as context, llvm.parse_bitcode(module.as_bitcode(), context) as copy:
        yield copy


@functools.cache
def _disable_indvars_in_new_contexts() -> None:
    """A context keeps the options that held at its first pass, so Numba's runs one first and stays as it was."""
    _run_passes(llvm.parse_assembly(""), *_codegen()._module_pass_manager())
    llvm.set_option("playout", "-opt-disable=indvars")


def _has_loop(function: ir.Function) -> bool:
    """Whether its blocks form a cycle, or it calls itself, of which LLVM may make one."""
    successors = {}
    for block in function.blocks:
        if any(getattr(step, "callee", None) is function for step in block.instructions):
            return True
        last = block.terminator
        is_switch = isinstance(last, ir.SwitchInstr)
        targets = [last.default, *(target for _, target in last.cases)] if is_switch else last.operands
        successors[block] = [target for target in targets if isinstance(target, ir.Block)]
    try:
        graphlib.TopologicalSorter(successors).prepare()
    except graphlib.CycleError:
        return True
    return False


class _Unused:
    def set_env(self, name: str, environment: Any) -> None:
        """Stands for the code generator, where there is no machine code to point at an environment."""


class Library(JITCodeLibrary):
    """A function's LLVM code, with that of all that it calls."""

    def __init__(self, name: str) -> None:
        super().__init__(_codegen(), name)
        self._loopless: set[str] = set()  # Among the functions of the module that is being added.

    @classmethod
    def of(cls, module: Any) -> Self:
        library = cls(module.name)
        library._final_module = module
        library._finalize_final_module()
        return library

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_bitcode, (self.module().as_bitcode(),)

    @property
    def lasts(self) -> bool:
        """Whether it holds no address of this process, so that another can use it."""
        return not self.has_dynamic_globals

    def module(self) -> Any:
        """The LLVM module, which is not to be changed."""
        self._ensure_finalized()
        return self._final_module

    def add_ir_module(self, module: Any) -> None:
        self._loopless = {function.name for function in module.functions if not _has_loop(function)}
        super().add_ir_module(module)

    def add_llvm_module(self, module: Any) -> None:
        """Only loops need `_without_indvars`, under which llvmlite leaks 55 KB for each function."""
        module.data_layout = self._codegen._data_layout
        defined = [function.name for function in module.functions if not function.is_declaration]
        self._simplify(module, [name for name in defined if name in self._loopless])
        if looping := [name for name in defined if name not in self._loopless]:
            with _without_indvars(module) as copy:
                self._simplify(copy, looping)
                module = llvm.parse_bitcode(copy.as_bitcode())
        self._final_module.link_in(module)

    def _simplify(self, module: Any, functions: list[str]) -> None:
        for name in functions:
            _run_passes(module.get_function(name), *self._codegen._function_pass_manager())

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._linking_libraries.clear()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return _Unused() if self._finalized else self._codegen


def _read_bitcode(bitcode: bytes) -> Library:
    return Library.of(llvm.parse_bitcode(bitcode))


class LibraryPipeline(compiler.CompilerBase):
    """Numba's pipeline, ending in a `Library`. So do the overloads and subroutines that it needs on the way."""

    def define_pipelines(self) -> list[Any]:
        self.state.library = Library(self.state.func_id.func_qualname)
        return [compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)]

    def compile_extra(self, function: Any) -> Any:
        self.state.targetctx.cached_internal_func = subroutines
        with _compiling_to_libraries():
            return super().compile_extra(function)


subroutines: dict[Any, Any] = {}
"""What Numba compiled to implement its operations for us. It keeps those for the user's own `@njit` elsewhere."""


def _find_overload(template: Any, args: Any, keywords: Any) -> Any:
    key = Library, tuple(args), tuple(keywords.items()), ConfigStack.top_or_none()
    return template._impl_cache.get(key) or template._build_impl(key, args, keywords)


def _overload_decorator(template: Any) -> Any:
    return functools.partial(jit, pipeline_class=LibraryPipeline)


def _compile_subroutine(
    typing: Any, target: Any, unused: Any, function: Any, args: Any, result: Any, flags: Any, locals: Any
) -> Any:
    return LibraryPipeline(typing, target, None, args, result, flags, locals).compile_extra(function)


@contextmanager
def _compiling_to_libraries() -> Iterator[None]:
    """Have Numba compile its implementations our way, and keep them apart from those that it optimised itself.

    Numba's compiler lock is held meanwhile, so nobody else's compilation sees the change.
    """
    changes = [
        (_OverloadFunctionTemplate, "_get_impl", _find_overload),
        (_OverloadFunctionTemplate, "_get_jit_decorator", _overload_decorator),
        (compiler, "compile_internal", _compile_subroutine),
        (cpu_target.target_context, "cached_internal_func", subroutines),
    ]
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in changes]
    try:
        for change in changes:
            setattr(*change)
        yield
    finally:
        for original in originals:
            setattr(*original)


class MachineCode(NamedTuple):
    """An object file that shows nothing but its `symbols`, whose names no other has."""

    code: bytes
    symbols: tuple[str, ...]
    lasts: bool

    def load(self) -> list[int]:
        """Load it for good, and return the address of each symbol."""
        engine = _engine()
        engine.add_object_file(llvm.ObjectFileRef.from_data(self.code))
        engine.finalize_object()
        return [engine.get_global_value_address(symbol) for symbol in self.symbols]


def assemble(library: Library, *symbols: str, has_user_code: bool = False) -> MachineCode:
    """The machine code for these functions and variables of a library."""
    prefix = f"playout_{os.urandom(12).hex()}"
    shown = {symbol: f"{prefix}_{number}" for number, symbol in enumerate(symbols)}
    with _without_indvars(library.module()) if has_user_code else library.module().clone() as module:
        for value in _definitions(module):
            if value.name in shown:
                value.linkage = "external"
                value.name = shown[value.name]
            elif value.linkage == llvm.Linkage.external:
                value.linkage = "linkonce_odr"
        _optimize(module)
        # Only now, or LLVM would inline all that is called once, however rarely.
        for value in _definitions(module):
            if not value.name.startswith(prefix):
                value.linkage = "internal"
        return MachineCode(_codegen()._tm.emit_object(module), tuple(shown.values()), library.lasts)


def _optimize(module: Any) -> None:
    """Numba's two rounds. The first, cheap one inlines, so that reference counts can be pruned."""
    codegen = _codegen()
    cheap = {"loop_vectorize": codegen._loopvect, "slp_vectorize": False, "opt": codegen._opt_level}
    _run_passes(module, *codegen._module_pass_manager(cost="cheap", **cheap))
    _run_passes(module, *codegen._module_pass_manager())


def _definitions(module: Any) -> list[Any]:
    return [value for value in (*module.functions, *module.global_variables) if not value.is_declaration]


@functools.cache
def _engine() -> Any:
    """Numba's loader, told of its runtime's C functions. `rtsys.initialize` would also compile for 17 ms."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    return _codegen()._engine._ee
