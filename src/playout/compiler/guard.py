"""The entry around the user's compiled code, which leaves any call that fails to the interpreter."""

import weakref
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from playout.compiler.language.inlining import glue
from playout.runtime.jit import compile_entry
from playout.runtime.pointer import call
from playout.runtime.struct import WORD, slot

UNDONE = 2


def guard(function: Any, backstop: str, source: str | None) -> Any:
    """An entry that returns `function(data, owner, number)`, unless that raises or is negative.

    The entry `data.{backstop}` then takes over, with the draws of `owner.{source}` put back. A `try` statement would
    do, but takes Numba several times as long to compile. `data.status` and `data.exception` say what was raised.

    A function that works in place on `owner.state` says how many words it `borrows`. They are put back too, as they
    are when it returns `UNDONE`.
    """
    compiled, borrowed = glue(function), getattr(function, "borrows", 0)

    weakly = weakref.ref(compiled)  # Numba keeps an intrinsic for ever.

    @intrinsic
    def attempt(typing: Any, data: Any, owner: Any, number: Any) -> Any:
        compile_entry(weakly(), data, owner)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            result = compile_entry(weakly(), data, owner)
            context.add_linking_libs([result.library])
            callee = context.declare_function(builder.module, result.fndesc)
            if borrowed:
                state = builder.load(slot(context, builder, args[1], owner.layout["state"][1], types.voidptr))
                backup, size = (
                    cgutils.alloca_once(builder, state.type.pointee, 8 * borrowed),
                    WORD(8 * borrowed),
                )
                cgutils.raw_memcpy(builder, backup, state, size, 1)
            status, answer = context.call_conv.call_function(
                builder, callee, types.int64, signature.args, args
            )
            with cgutils.if_unlikely(builder, status.is_python_exc):  # Such as Ctrl-C in a callback.
                context.call_conv.return_status_propagate(builder, status)
            with cgutils.if_unlikely(builder, status.is_user_exc):
                noted = builder.sext(status.code, WORD), builder.ptrtoint(status.excinfoptr, WORD)
                for name, word in zip(("status", "exception"), noted):
                    builder.store(word, slot(context, builder, args[0], data.layout[name][1]))
            answer = builder.select(status.is_error, WORD(-1), answer)
            if borrowed:
                with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", answer, WORD(UNDONE))):
                    cgutils.raw_memcpy(builder, state, backup, size, 1)
            return answer

        return types.int64(data, owner, types.int64), emit

    lines = [
        "def entry(data, owner, number):",
        f"position = owner.{source}.position" if source else "",
        "answer = attempt(data, owner, number)",
        "if answer >= 0: return answer",
        f"owner.{source}.position = position" if source else "",
        f"return call(data.{backstop}, owner, number)",
    ]
    # The scope keeps `compiled` alive for as long as the entry.
    scope = {"attempt": attempt, "compiled": compiled, "call": call, "__name__": __name__}
    exec("\n    ".join(lines), scope)
    return scope["entry"]
