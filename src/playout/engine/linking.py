"""From LLVM code to machine code, which only kernels and entries need.

Numba would optimise and assemble every helper, and again in each of its callers. Here a function stays LLVM code,
in a `Library`, until something outside calls it. Then it is optimised whole, with all that it reaches.
"""

import functools
import os
from typing import Any, NamedTuple, Self

import llvmlite.binding as llvm
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.runtime import _nrt_python


def _codegen() -> Any:
    return cpu_target.target_context.codegen()


class _Unused:
    def set_env(self, name: str, environment: Any) -> None:
        """Stands for the code generator, where there is no machine code to point at an environment."""


class Library(JITCodeLibrary):
    """A function's LLVM code, with that of all that it calls."""

    def __init__(self, name: str) -> None:
        super().__init__(_codegen(), name)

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

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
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
    """Numba's pipeline, ending in a `Library`."""

    def define_pipelines(self) -> list[Any]:
        self.state.library = Library(self.state.func_id.func_qualname)
        return [compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)]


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


def assemble(library: Library, *symbols: str) -> MachineCode:
    """The machine code for these functions and variables of a library."""
    whole = Library.of(library.module().clone())
    module, prefix = whole.module(), f"playout_{os.urandom(12).hex()}"
    shown = {symbol: f"{prefix}_{number}" for number, symbol in enumerate(symbols)}
    for value in _definitions(module):
        if value.name in shown:
            value.linkage, value.name = "external", shown[value.name]
        elif value.linkage == llvm.Linkage.external:
            value.linkage = "linkonce_odr"
    JITCodeLibrary._optimize_final_module(whole)
    # Only now, or LLVM would inline all that is called once, however rarely.
    for value in _definitions(module):
        if not value.name.startswith(prefix):
            value.linkage = "internal"
    return MachineCode(_codegen()._tm.emit_object(module), tuple(shown.values()), whole.lasts)


def _definitions(module: Any) -> list[Any]:
    return [value for value in (*module.functions, *module.global_variables) if not value.is_declaration]


@functools.cache
def _engine() -> Any:
    """Numba's loader, told of its runtime's C functions. `rtsys.initialize` would also compile for 17 ms."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    return _codegen()._engine._ee
