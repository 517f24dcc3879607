"""What is added to the user's functions as Numba turns them into LLVM code."""

from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import ir
from numba.core.compiler_machinery import register_pass

from playout.engine.faults import Place
from playout.engine.language.lists import ListLower, ListLowering
from playout.engine.language.operations import keep_exact
from playout.engine.passes.diagnosis import FIRST_PLACE
from playout.engine.passes.editing import operation


class _Lower(ListLower):
    def lower_inst(self, inst: Any) -> None:
        first, count = self.builder.block, len(self.function.blocks)
        if isinstance(inst, ir.Assign):
            self.check_widening(inst.value, self.typeof(inst.target.name))
        super().lower_inst(inst)
        for block in first, *self.function.blocks[count:]:
            if isinstance(block.terminator, llvm.Ret) and not isinstance(inst, ir.Return):
                self.mark_failure(block, Place(inst.loc.filename, inst.loc.line))

    def check_widening(self, value: Any, target: Any) -> None:
        """A variable, a result or a list that is sometimes a float holds its ints as floats."""
        if operation(value) == "build_list" and isinstance(target, types.List):
            sources, target = value.items, target.dtype
        elif operation(value) == "binop":  # A comparison.
            sources = [value.lhs, value.rhs]
            target = types.float64 if types.float64 in (self.typeof(var.name) for var in sources) else target
        else:
            sources = [value.value] if operation(value) == "cast" else [value] * isinstance(value, ir.Var)
        for var in sources:
            if self.typeof(var.name) != target:
                keep_exact(self.context, self.builder, self.loadvar(var.name), self.typeof(var.name), target)

    def mark_failure(self, block: Any, place: Place) -> None:
        """Have the status say at which line, unless a function that was called has said so."""
        if (number := self.func_ir.func_id.func.copies.place_numbers.get(place)) is not None:
            builder, [status] = llvm.IRBuilder(), block.terminator.operands
            builder.position_before(block.terminator)
            is_plain = builder.icmp_signed("==", status, status.type(1))
            block.terminator.operands = [builder.select(is_plain, status.type(FIRST_PLACE + number), status)]


@register_pass(mutates_CFG=True, analysis_only=False)
class UserLowering(ListLowering):
    _name = "playout_lowering"
    lowering_class = _Lower
