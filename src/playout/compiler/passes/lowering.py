"""What is added to the user's functions as Numba turns them into LLVM code."""

import functools
from typing import Any

from llvmlite import ir as llvm
from numba import TypingError, types

from playout.compiler.language.conversions import WRAPS
from playout.compiler.language.kept_lists import list_type
from playout.compiler.language.lists import ListLower, ListLowering
from playout.compiler.language.operations import INEXACT, fall_back_if, keep_exact
from playout.compiler.numba_internals import ir, register_pass
from playout.compiler.passes.diagnosis import FIRST_PLACE
from playout.compiler.passes.editing import attribute_name, operation
from playout.compiler.passes.short_vectors import ShortVectors
from playout.compiler.running_sums import lower_choice
from playout.runtime.faults import Place
from playout.runtime.numba_internals import cgutils


class _Lower(ListLower):
    def lower_inst(self, inst: Any) -> None:
        first = self.builder.block
        count = len(self.function.blocks)
        if isinstance(inst, ir.Assign):
            self.check_widening(inst.value, self.typeof(inst.target.name))
        elif isinstance(inst, ir.SetItem | ir.StaticSetItem):
            self.check_items([inst.value], self.typeof(inst.target.name))
        super().lower_inst(inst)
        for block in first, *self.function.blocks[count:]:
            if isinstance(block.terminator, llvm.Ret) and not isinstance(inst, ir.Return):
                self.mark_failure(block, Place(inst.loc.filename, inst.loc.line))

    def lower_expr(self, kind: Any, expr: Any) -> Any:
        if expr.op == "call" and isinstance(callee := self.typeof(expr.func.name), types.BoundFunction):
            self.check_items(expr.args[-1:], callee.this)
            is_choice = attribute_name(self.func_ir._definitions.get(expr.func.name, [None])[0]) == "choice"
            if is_choice and (drawn := lower_choice(self, kind, expr)) is not None:
                return drawn
        value = self.short_vectors and self.short_vectors.emit(kind, expr)
        return super().lower_expr(kind, expr) if value is None else value

    @functools.cached_property
    def short_vectors(self) -> ShortVectors | None:
        return ShortVectors(self) if self.func_ir.func_id.func.copies.scan.own else None

    def lower_assign(self, kind: Any, inst: Any) -> Any:
        value = super().lower_assign(kind, inst)
        if isinstance(kind, types.List) and self.func_ir.func_id.func.copies.scan.own:
            self.refuse_converted_list(kind, inst)
        if inst.target.name in self.metadata["may_be_ints"] and kind == types.float64:
            self.check_whole_result(value, inst.value.args)
        elif limits := kind == types.int64 and self.metadata["may_be_small"].get(inst.target.name):
            offset = self.builder.sub(value, value.type(limits[0]))
            is_outside = self.builder.icmp_unsigned(">", offset, value.type(limits[1] - limits[0]))
            fall_back_if(self.context, self.builder, is_outside, WRAPS)
        return value

    def refuse_converted_list(self, kind: Any, inst: Any) -> None:
        """A list that becomes one of wider items is a copy, whose changes an agent that keeps the list would miss."""
        source = inst.value
        if isinstance(source, ir.Var):
            given = self.typeof(source.name)
        elif isinstance(source, ir.Arg):
            given = self.fndesc.argtypes[source.index]
        else:
            given = self.fndesc.calltypes[source].return_type if operation(source) == "call" else kind
        kept = map(list_type, self.func_ir.func_id.func.copies.scan.own.lists.values())
        if given != kind and given in kept:
            raise TypingError(f"a {given} is given items of another kind", loc=inst.loc)

    def check_whole_result(self, result: Any, operands: list[Any]) -> None:
        """Floats that may stand for ints give the ints' result only up to 2**53."""
        builder = self.builder
        values = [(self.loadvar(var.name), self.typeof(var.name)) for var in operands]
        for value, kind in values:
            keep_exact(self.context, builder, value, kind, types.float64)
        size = builder.call(self.module.declare_intrinsic("llvm.fabs", [result.type]), [result])
        with cgutils.if_unlikely(builder, builder.fcmp_ordered(">=", size, size.type(2.0**53))):
            floor = self.module.declare_intrinsic("llvm.floor", [result.type])
            are_whole = cgutils.true_bit
            for value in (value for value, kind in values if kind == types.float64):
                # The difference is NaN for an infinity, which is no int.
                fraction = builder.fsub(value, builder.call(floor, [value]))
                are_whole = builder.and_(are_whole, builder.fcmp_ordered("==", fraction, fraction.type(0)))
            fall_back_if(self.context, builder, are_whole, INEXACT)

    def check_items(self, items: list[Any], container: Any) -> None:
        if isinstance(container, types.List | types.Set):
            for var in items:
                self.check_widening(var, container.dtype)

    def check_widening(self, value: Any, target: Any) -> None:
        """A variable, a result or a list that is sometimes a float holds its ints as floats."""
        if operation(value) == "build_list" and isinstance(target, types.List):
            sources = value.items
            target = target.dtype
        elif operation(value) == "binop":  # A comparison.
            sources = [value.lhs, value.rhs]
            target = types.float64 if types.float64 in (self.typeof(var.name) for var in sources) else target
        elif operation(value) == "cast":
            sources = [value.value]
        else:
            sources = [value] if isinstance(value, ir.Var) else []
        for var in sources:
            if self.typeof(var.name) != target:
                keep_exact(self.context, self.builder, self.loadvar(var.name), self.typeof(var.name), target)

    def mark_failure(self, block: Any, place: Place) -> None:
        """Have the status say at which line, unless a function that was called has said so."""
        if (number := self.func_ir.func_id.func.copies.place_numbers.get(place)) is not None:
            builder = llvm.IRBuilder()
            [status] = block.terminator.operands
            builder.position_before(block.terminator)
            is_plain = builder.icmp_signed("==", status, status.type(1))
            block.terminator.operands = [builder.select(is_plain, status.type(FIRST_PLACE + number), status)]


@register_pass(mutates_CFG=True, analysis_only=False)
class UserLowering(ListLowering):
    _name = "playout_lowering"
    lowering_class = _Lower
