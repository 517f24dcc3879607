"""Numba, adjusted for ordinary Python: the user's code compiles as written, and means what it means in Python."""

from typing import Any

from numba import njit, types
from numba.core import cgutils, compiler, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import lower_cast

from playout.engine.symbols import Symbol


def glue(function: Any) -> Any:
    """Compile a function that only other compiled code calls."""
    return njit(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def user_function(function: Any) -> Any:
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(function, boundscheck=True, error_model="python", pipeline_class=_Pipeline, **options)


SUBSTITUTES = {"float": glue(lambda number: 1.0 * number)}
"""Builtins that Numba's own versions get wrong or refuse."""


@register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(FunctionPass):
    """Make strings symbols, and drop what only builds an error: the interpreter reruns the call to raise it."""

    _name = "playout_rewrite"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            if isinstance(block.terminator, ir.Raise | ir.StaticRaise | ir.DynamicRaise):
                arguments = [s for s in block.body if isinstance(getattr(s, "value", None), ir.Arg)]
                block.body = [*arguments, ir.StaticRaise(Exception, (), block.terminator.loc)]
            for statement in block.find_insts(ir.Assign):
                if isinstance(statement.value, ir.Const) and isinstance(statement.value.value, str):
                    statement.value = ir.Global("symbol", Symbol(statement.value.value), statement.loc)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Rewrite, InlineClosureLikes)
        passes.finalize()
        return [passes]


def _unify_named(self: Any, context: Any, other: Any) -> Any:
    if getattr(other, "instance_class", None) is not self.instance_class:
        return None
    fields = [context.unify_pairs(a, b) for a, b in zip(self, other)]
    return None if None in fields else types.BaseTuple.from_types(fields, self.instance_class)


types.BaseNamedTuple.unify = _unify_named  # Numba alone cannot merge State(0, 1) with State(0.5, 1).


@lower_cast(types.BaseNamedTuple, types.BaseNamedTuple)
def _cast_named(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    fields = zip(cgutils.unpack_tuple(builder, value), source, target)
    return context.make_tuple(builder, target, [context.cast(builder, *field) for field in fields])
