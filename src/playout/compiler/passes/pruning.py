"""Cutting off the branches of a function that are meant for other kinds of action.

A model whose actions are of mixed kinds is compiled once for each kind. `if action == "pass"` is then settled by the
types. Whatever still makes no sense for the kind, such as `"pass" + 1`, leaves the call to the interpreter.
"""

import copy
from typing import Any

from numba import types

from playout.compiler.language import containers
from playout.compiler.language.equality import are_unlike
from playout.compiler.language.kinds import KnownSymbol, Symbol
from playout.compiler.language.records import is_instance
from playout.compiler.numba_internals import (
    FunctionPass,
    build_definitions,
    compute_cfg_from_blocks,
    ir,
    register_pass,
    type_inference_stage,
)
from playout.compiler.passes.diagnosis import diagnose
from playout.compiler.passes.editing import INSTANCE_TEST, TypedCode, global_name, operation
from playout.runtime.faults import Differs


class _Pruner(TypedCode):
    """One round of pruning, with the types that can be inferred so far."""

    def __init__(self, state: Any) -> None:
        found = type_inference_stage(
            state.typingctx,
            state.targetctx,
            state.func_ir,
            state.args,
            None,
            state.locals,
            raise_errors=False,
        )
        self.blocks = state.func_ir.blocks
        self.definitions = build_definitions(self.blocks)
        self.types = found.typemap
        self.errors = {id(error.loc): error for error in found.typing_errors or ()}

    def run(self) -> bool:
        """Whether anything was cut. A settled branch may well remove the errors, so those come second."""
        if not (self.settle_branches() or self.trap_errors()):
            return False
        graph = compute_cfg_from_blocks(self.blocks)
        for label in graph.dead_nodes():
            del self.blocks[label]
        for label, block in self.blocks.items():
            before = {other for other, _ in graph.predecessors(label)}
            for phi in block.find_exprs("phi"):
                kept = [pair for pair in zip(phi.incoming_values, phi.incoming_blocks) if pair[1] in before]
                phi.incoming_values, phi.incoming_blocks = map(list, zip(*kept))
        return True

    def settle_branches(self) -> bool:
        is_changed = False
        for block in self.blocks.values():
            end = block.terminator
            if isinstance(end, ir.Branch) and (answer := self.answer(end.cond)) is not None:
                block.body[-1] = ir.Jump(end.truebr if answer else end.falsebr, end.loc)
                is_changed = True
        return is_changed

    def trap_errors(self) -> bool:
        is_changed = False
        for block in self.blocks.values():
            for at, statement in enumerate(block.body):
                if error := self.errors.get(id(statement.loc)):
                    reason = diagnose(error, ()).reason.rstrip(".")
                    block.body[at:] = [ir.StaticRaise(Differs, (reason,), copy.copy(statement.loc))]
                    is_changed = True
                    break
        return is_changed

    def answer(self, condition: Any) -> bool | None:
        """The truth of a condition, if the types settle it."""
        value = self.source(condition)
        if operation(value) == "unary":  # All but `not` have become calls.
            answer = self.answer(value.value)
            return None if answer is None else not answer
        if operation(value) != "call" or not value.args:
            return None
        callee = self.source(value.func)
        name = global_name(callee)
        if name and (callee.value is containers.truth or name in ("bool()", "bool") or callee.value is bool):
            return self.answer(value.args[0])
        if name == INSTANCE_TEST:
            return is_instance(self.types.get(value.args[0].name), callee.value.classes)
        if name == "_ in _" and type(items := getattr(self.source(value.args[0]), "value", None)) is tuple:
            answers = [_are_equal(self.kind(value.args[1]), _known(item)) for item in items]
            return True if True in answers else None if None in answers else False
        if name in ("_ == _", "_ is _", "_ != _", "_ is not _"):
            answer = _are_equal(*map(self.kind, value.args))
            return None if answer is None else answer == (name in ("_ == _", "_ is _"))
        return None

    def kind(self, var: Any) -> Any:
        source = self.source(var)
        return (isinstance(source, ir.Global) and _known(source.value)) or self.types.get(
            var.name, types.unknown
        )


def _known(value: Any) -> Any:
    return KnownSymbol(value._numba_type_.instance_class, value.value) if isinstance(value, Symbol) else None


def _are_equal(a: Any, b: Any) -> bool | None:
    if isinstance(a, KnownSymbol) and isinstance(b, KnownSymbol) and a.instance_class is b.instance_class:
        return a.code == b.code
    return False if are_unlike(a, b) else None


@register_pass(mutates_CFG=True, analysis_only=False)
class PruneByKind(FunctionPass):
    _name = "playout_prune_by_kind"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        if not state.func_id.func.copies.has_mixed_actions:
            return False
        for block in state.func_ir.blocks.values():
            for statement in block.body:  # An error tells its statement only by its place.
                statement.loc = copy.copy(statement.loc)
                if operation(getattr(statement, "value", None)):
                    statement.value.loc = statement.loc
        while _Pruner(state).run():
            state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True
