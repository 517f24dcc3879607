"""Numba's pipeline with more passes, so that the user's code compiles as written and means what it does in Python."""

import dis
import inspect
import itertools
from typing import Any

from numba import TypingError

from playout.compiler.language.inlining import InlinedPipeline
from playout.compiler.language.lists import ListLowering
from playout.compiler.numba_internals import (
    FunctionPass,
    InlineClosureLikes,
    Interpreter,
    NopythonTypeInference,
    TranslateByteCode,
    build_definitions,
    inline_closurecall,
    ir,
    register_pass,
)
from playout.compiler.passes.attributes import OwnAttributes
from playout.compiler.passes.checking import CatalogueCheck
from playout.compiler.passes.editing import PlainSubscripts, global_name
from playout.compiler.passes.lowering import UserLowering
from playout.compiler.passes.number_classes import NumberClasses
from playout.compiler.passes.pruning import PruneByKind
from playout.compiler.passes.substitution import CAPTURED, Rewriter
from playout.compiler.passes.variables import AssignedChecks, FieldAssignments


class _KeepingTemporaries(Interpreter):
    """Numba drops the value of `x := ...` as unused."""

    def _remove_unused_temporaries(self) -> None:
        pass


@register_pass(mutates_CFG=False, analysis_only=False)
class _Prepare(FunctionPass):
    """Drop what only builds an error: the interpreter makes the call again to raise it."""

    _name = "playout_prepare"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        if any(frame.func_id.func is state.func_id.func for frame in state.typingctx.callstack):
            raise TypingError("a function calls itself", loc=state.func_ir.loc)
        if inspect.isgeneratorfunction(state.func_id.func):
            raise TypingError("compiled code cannot use a generator here", loc=state.func_ir.loc)
        steps = [step.opname for step in dis.get_instructions(state.func_id.code)]
        if any(a == "COPY" and b.startswith("STORE") for a, b in itertools.pairwise(steps)):
            state.func_ir = _KeepingTemporaries(state.func_id).interpret(state.bc)
        blocks = state.func_ir.blocks
        given = getattr(state.func_id.func, "given", {})
        for block in blocks.values():
            if isinstance(block.terminator, ir.Raise):
                arguments = [
                    s for s in block.body if isinstance(s, ir.Assign) and isinstance(s.value, ir.Arg)
                ]
                block.body = [*arguments, ir.StaticRaise(Exception, (), block.terminator.loc)]
            for statement in block.find_insts(ir.Assign):
                # Not a comprehension's.
                if global_name(statement.value) == "mark_try_block" and "PUSH_EXC_INFO" in steps:
                    raise TypingError("compiled code has no try statement", loc=statement.loc)
                if isinstance(statement.value, ir.Arg) and statement.value.name in given:
                    statement.value = ir.Global("given", given[statement.value.name], statement.loc)
        state.func_ir._definitions = build_definitions(blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _InlineClosures(InlineClosureLikes):
    """Numba would also turn `np.array([... for ...])` into stores to an array of no dtype, which cannot be checked."""

    _name = "playout_inline_closures"

    def run_pass(self, state: Any) -> bool:
        before = inline_closurecall.enable_inline_arraycall
        inline_closurecall.enable_inline_arraycall = False
        try:
            return super().run_pass(state)
        finally:
            inline_closurecall.enable_inline_arraycall = before


@register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(FunctionPass):
    _name = "playout_rewrite"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        first = blocks[min(blocks)]
        if CAPTURED in state.func_ir.arg_names and not any(
            s.target.name == CAPTURED for s in first.find_insts(ir.Assign)
        ):
            first.body.insert(
                0,
                ir.Assign(
                    ir.Arg(CAPTURED, 0, first.loc), ir.Var(first.scope, CAPTURED, first.loc), first.loc
                ),
            )
        for editor in PlainSubscripts, OwnAttributes, FieldAssignments, Rewriter, AssignedChecks:
            editor(state).run()
        state.func_ir._definitions = build_definitions(blocks)
        state.targetctx.refresh()
        return True


class UserPipeline(InlinedPipeline):
    def define_pipelines(self) -> list[Any]:
        [passes] = super().define_pipelines()
        passes.add_pass_after(_Prepare, TranslateByteCode)
        passes.add_pass_after(_Rewrite, InlineClosureLikes)
        inference = [step for step, _ in passes.passes].index(NopythonTypeInference)
        passes.add_pass_after(PruneByKind, passes.passes[inference - 1][0])
        passes.add_pass_after(CatalogueCheck, NopythonTypeInference)
        passes.add_pass_after(NumberClasses, CatalogueCheck)
        replacements = {ListLowering: UserLowering, InlineClosureLikes: _InlineClosures}
        passes.passes = [(replacements.get(step, step), about) for step, about in passes.passes]
        passes.finalize()
        return [passes]
