"""Advice to the optimiser and the processor about the compiled code that calls it. None of it changes a result."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _hint(*attributes: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "noinline" in attributes:
            builder.function.attributes.discard("alwaysinline")  # Numba passes it down from a caller.
        for attribute in attributes:
            builder.function.attributes.add(attribute)
        return context.get_dummy_value()

    return intrinsic(lambda typing: (types.none(), emit))


def only_reads(argument: str, words: int) -> Any:
    """Nothing changes the first `words` of this array argument meanwhile, so a copy that is only read can go.

    LLVM sees that only before the function is inlined, which it is therefore left to do in its own time.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [data] = [arg.attributes for arg in builder.function.args if arg.name == f"arg.{argument}.4"]
        data._known = {**data._known, "readonly": False}  # llvmlite has not heard of it.
        data.add("readonly")
        data.add("noalias")
        data.dereferenceable = 8 * words
        data.align = 8
        builder.function.attributes.discard("alwaysinline")
        builder.function.attributes.add("inlinehint")
        return context.get_dummy_value()

    return intrinsic(lambda typing: (types.none(), emit))


@intrinsic(prefer_literal=True)
def named(typing: Any, result: Any, name: Any) -> Any:
    """`named(call(...), "step")` marks that call through a pointer, so that `fusion` can find it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        calls = [
            i for block in builder.function.blocks for i in block.instructions if isinstance(i, ir.CallInstr)
        ]
        [call] = [call for call in calls if not isinstance(call.callee, ir.Function)]
        call.set_metadata(f"entry.{name.literal_value}", builder.module.add_metadata([]))
        return args[0]

    return result(result, name), emit


short_loops = _hint("optsize")
"""Its loops run only a few times, so unrolling or vectorising them would cost more than it saves."""

kept_apart = _hint("optsize", "noinline")
"""As `short_loops`; and it stays a call, so that it takes no registers from its caller's loop."""

seldom_called = _hint("optsize", "noinline", "cold")
"""As `kept_apart`; and a branch that leads to it is seldom taken."""


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache. It is only a hint, so the index may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        place = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place.type, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [place.type], kind)
        builder.call(hint, [place, word(0), word(3), word(1)])  # Data, to be read, into every level.
        return context.get_dummy_value()

    return types.none(array, types.int64), emit
