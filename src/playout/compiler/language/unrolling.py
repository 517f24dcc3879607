"""Unrolling the user's short loops, such as one over a board's four directions.

Each turn then has its own constants, so most checks of bounds and overflow fold away, and its own branches, which
the processor predicts apart. By itself LLVM unrolls only loops of a few instructions.
"""

from typing import Any

from llvmlite import ir as llvm
from numba import types

from playout.compiler.numba_internals import (
    NativeLowering,
    build_definitions,
    compute_cfg_from_blocks,
    ir,
    lowering,
    register_pass,
)

_MOST_TURNS = 8  # A longer loop may do better as vector code.
_MOST_STATEMENTS = 10_000  # Of Numba's IR, in an unrolled loop and all that it calls.


class UnrollingLower(lowering.Lower):
    """Marks the loops for LLVM, and leaves the function's size on its library as `statements`."""

    def pre_lower(self) -> None:
        super().pre_lower()
        self.sizes: dict[int, int] = {}
        self.ends: dict[int, Any] = {}

    def lower_block(self, block: Any) -> None:
        callees = self.library._linking_libraries
        before = len(callees)
        super().lower_block(block)
        self.sizes[id(block)] = len(block.body) + sum(getattr(c, "statements", 0) for c in callees[before:])
        self.ends[id(block)] = self.builder.basic_block

    def post_lower(self) -> None:
        super().post_lower()
        graph = compute_cfg_from_blocks(self.blocks)
        for loop in sorted(graph.loops().values(), key=lambda loop: len(loop.body)):  # Inner ones first.
            turns = self.count_turns(self.blocks[loop.header])
            body = [id(self.blocks[i]) for i in loop.body]
            if (
                1 < turns <= _MOST_TURNS
                and turns * sum(map(self.sizes.__getitem__, body)) <= _MOST_STATEMENTS
            ):
                self.sizes |= {block: turns * self.sizes[block] for block in body}
                mark = _unroll_mark(self.module, turns)
                for label in loop.body & {label for label, _ in graph.predecessors(loop.header)}:
                    self.ends[id(self.blocks[label])].terminator.set_metadata("llvm.loop", mark)
        self.library.statements = sum(self.sizes.values())

    def count_turns(self, header: Any) -> int:
        """Of a loop over a tuple or a range of constants; otherwise 0."""
        for step in header.find_exprs("iternext"):
            kind = self.typeof(step.value.name)
            if isinstance(kind, types.UniTupleIter):
                return len(kind.container)
            if isinstance(kind, types.RangeIteratorType):
                return self.range_length(step.value)
        return 0

    def range_length(self, value: Any) -> int:
        """Follow an iterator back to its `range(...)`, through the calls that hand that on."""
        definitions = build_definitions(self.blocks)
        while len(definitions[value.name]) == 1:
            [source] = definitions[value.name]
            operation = source.op if isinstance(source, ir.Expr) else None
            if isinstance(source, ir.Var) or operation == "getiter":
                value = source.value if operation else source
                continue
            kinds = [self.typeof(arg.name) for arg in source.args] if operation == "call" else []
            if not 1 <= len(kinds) <= 3:
                break
            if not isinstance(kinds[0], types.RangeType):
                numbers: list[Any] = [
                    kind.literal_value if isinstance(kind, types.IntegerLiteral) else None for kind in kinds
                ]
                return 0 if None in numbers or numbers[2:] == [0] else len(range(*numbers)[: _MOST_TURNS + 1])
            value = source.args[0]
        return 0


def _unroll_mark(module: Any, turns: int) -> Any:
    """Any count gives the same results, whereas `unroll.full` can fail with a warning on the user's terminal."""
    count = llvm.IntType(32)(turns + 1)  # The loop's test runs once more than its body.
    wish = module.add_metadata([llvm.MetaDataString(module, "llvm.loop.unroll.count"), count])
    mark = llvm.MDValue(module, [], name=str(len(module.metadata)))
    mark.operands = mark, wish  # A loop's mark begins with itself.
    return mark


@register_pass(mutates_CFG=True, analysis_only=False)
class UnrollingLowering(NativeLowering):
    _name = "playout_unrolling"
    lowering_class = UnrollingLower
