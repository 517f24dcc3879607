"""Functions that only other compiled code calls. They need no machine code of their own."""

from typing import Any

from numba import njit

from playout.compiler.language.lists import ListLowering, resizing_cheaply
from playout.compiler.numba_internals import NativeLowering
from playout.runtime.linking import LibraryPipeline

OPTIONS = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class InlinedPipeline(LibraryPipeline):
    depth = 0
    """How many are at work, under Numba's lock. What playout adds to Numba's own types holds only meanwhile."""

    def compile_extra(self, function: Any) -> Any:
        InlinedPipeline.depth += 1
        try:
            with resizing_cheaply():
                result = super().compile_extra(function)
        finally:
            InlinedPipeline.depth -= 1
        # Numba holds the result until the function is freed, which these would prevent by leading back to it.
        result.fndesc.typemap = result.fndesc.calltypes = None
        return result._replace(type_annotation=None)

    def define_pipelines(self) -> list[Any]:
        [passes] = super().define_pipelines()
        passes.passes = [
            (ListLowering if step is NativeLowering else step, about) for step, about in passes.passes
        ]
        passes.finalize()
        return [passes]


def inline_jit(function: Any) -> Any:
    """Compile a function into its callers. Python cannot call it."""
    return njit(function, pipeline_class=InlinedPipeline, **OPTIONS)
