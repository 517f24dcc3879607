"""What we assume of Numba beyond its documented interface. A renamed hook would otherwise just stop being called."""

import ast
import inspect
from pathlib import Path

import numba
import pytest

import playout
from playout.compiler import numba_internals as for_compiler
from playout.runtime import numba_internals as for_runtime
from playout.runtime.jit import Compiled, inlined
from playout.runtime.linking import Library, LibraryPipeline

CODEGEN = for_runtime.cpu_target.target_context.codegen()
PRIVATE_PACKAGES = "numba.core", "numba.np", "numba.cpython", "llvmlite.binding.newpassmanagers"
DOCUMENTED = "numba.core.event."


def private_imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if name.startswith(DOCUMENTED):
                    continue
                if name.startswith(PRIVATE_PACKAGES) or (name.startswith("numba.") and "._" in name):
                    yield name


def test_only_the_two_gateways_import_private_names():
    sources = Path(playout.__file__).parent.rglob("*.py")
    importers = {path for path in sources if any(private_imports(path))}
    assert importers == {Path(for_runtime.__file__), Path(for_compiler.__file__)}


@pytest.mark.parametrize(
    ("cls", "hooks"),
    [
        (Compiled, "get_call_template compile _compile_for_args"),
        (Library, "add_ir_module add_llvm_module _optimize_final_module _finalize_final_module codegen"),
        (LibraryPipeline, "define_pipelines compile_extra"),
    ],
)
def test_what_we_override_is_still_numbas(cls, hooks):
    for name in hooks.split():
        assert name in vars(cls)
        assert hasattr(cls.__base__, name), name


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        (
            CODEGEN,
            "_module_pass_manager _function_pass_manager _data_layout _tm _loopvect _opt_level magic_tuple",
        ),
        (CODEGEN, "_pass_builder"),
        (CODEGEN._engine, "_ee"),
        (for_compiler.ListInstance, "_payload resize"),
        (
            CODEGEN.create_library("empty"),
            "_final_module _linking_libraries _finalized _finalize_dynamic_globals",
        ),
        (numba.njit(lambda: 0), "_compiler _compiling_counter _insert typeof_pyval is_compiling"),
        (numba.int64, "_code"),
        (for_runtime.cpu_target.target_context, "cached_internal_func create_cpython_wrapper get_env_name"),
        (for_runtime.NewPassManager, "_dispose"),
        (for_runtime._nrt_python, "c_helpers"),
        (for_runtime._dynfunc, "make_function"),
    ],
)
def test_the_private_attributes_that_we_read_exist(owner, names):
    assert [name for name in names.split() if not hasattr(owner, name)] == []


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (for_runtime._OverloadFunctionTemplate._get_impl, 3),
        (for_runtime._OverloadFunctionTemplate._get_jit_decorator, 1),
        (for_runtime._OverloadFunctionTemplate._build_impl, 4),
        (for_runtime.compiler.compile_internal, 8),
    ],
)
def test_the_functions_that_we_stand_in_for_keep_their_parameters(function, count):
    assert len(inspect.signature(function).parameters) == count


def test_numba_is_left_as_it_was_after_we_compile():
    def replaced():
        template = for_runtime._OverloadFunctionTemplate
        return template._get_impl, template._get_jit_decorator, for_runtime.compiler.compile_internal

    before = replaced()
    # `_translate` bypasses the cache, so that the pipeline runs.
    library, _, _ = inlined(lambda x: abs(x) + 1)._translate((numba.int64,))
    assert isinstance(library, Library)
    assert replaced() == before
    assert numba.njit(lambda x: abs(x) + 1)(-2) == 3
