"""The clock of `time.perf_counter`, for compiled code that does not hold the GIL."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from playout.runtime.numba_internals import cgutils

_NANOSECONDS = ir.IntType(64)


@intrinsic
def now(typing: Any) -> Any:
    """Seconds since some fixed moment. A call takes about 30 ns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if sys.version_info >= (3, 13):
            kind = ir.FunctionType(ir.IntType(32), [_NANOSECONDS.as_pointer()])
            result = cgutils.alloca_once(builder, _NANOSECONDS)
            builder.call(
                cgutils.get_or_insert_function(builder.module, kind, "PyTime_PerfCounterRaw"), [result]
            )
            ticks = builder.load(result)
        else:
            kind = ir.FunctionType(_NANOSECONDS, [])
            ticks = builder.call(
                cgutils.get_or_insert_function(builder.module, kind, "_PyTime_GetPerfCounter"), []
            )
        return builder.fmul(builder.sitofp(ticks, ir.DoubleType()), ir.DoubleType()(1e-9))

    return types.float64(), emit
