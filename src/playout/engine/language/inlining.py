"""Functions that only other compiled code calls. They need no machine code of their own."""

from typing import Any

from numba import njit
from numba.core.typed_passes import NativeLowering

from playout.engine.language.lists import ListLowering
from playout.engine.linking import LibraryPipeline

OPTIONS = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class InlinedPipeline(LibraryPipeline):
    def define_pipelines(self) -> list[Any]:
        [passes] = super().define_pipelines()
        passes.passes = [
            (ListLowering if step is NativeLowering else step, about) for step, about in passes.passes
        ]
        passes.finalize()
        return [passes]


def glue(function: Any) -> Any:
    """Compile a function into its callers. Python cannot call it."""
    return njit(function, pipeline_class=InlinedPipeline, **OPTIONS)
