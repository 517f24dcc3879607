"""`rng.choice(a, p=...)` by bisection, where `p` is a long row of a model's parameters.

A draw otherwise reads all of `p`, to check it and to add it up. Parameters never change, so that is done once here, and
compiled code knows a row by its address. The same random number gives the same item either way.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from playout.compiler.junctions.keys import address_of
from playout.compiler.language.inlining import inline_jit
from playout.runtime.draw_arguments import item, items
from playout.runtime.random import Random
from playout.runtime.struct import Struct, StructType

FIELD = "po_running_sums"
"""The field of a frozen subject that holds its `RunningSums`."""

_SHORTEST = 12  # Reading a shorter row takes no longer than finding its sums.


class RunningSums(Struct):
    """The sums along each row of those `arrays` that hold probabilities.

    Array `i` begins at address `starts[i]`, and its cells' `sums` lie from `offsets[i]` to `offsets[i + 1]`. Where a
    row of probabilities begins, `lengths` has its length; elsewhere 0. Array 0 is empty, and begins at address 0.
    """

    def __init__(self, arrays: list[np.ndarray]) -> None:
        long = (a for a in arrays if a.dtype == np.float64 and a.ndim and a.size and a.shape[-1] >= _SHORTEST)
        with np.errstate(all="ignore"):
            tables = [np.asarray(a) for a in long if (abs(a.sum(-1) - 1) < 1e-9).any()]
            tables.sort(key=lambda table: table.ctypes.data)
            sums = [table.cumsum(-1) for table in tables]
        lengths = [np.zeros(table.shape, np.int32) for table in tables]
        for table, summed, length in zip(tables, sums, lengths):
            is_sound = (table.min(-1) >= 0) & (summed[..., -1] > 1 - 1e-12) & (summed[..., -1] < 1 + 1e-12)
            length[..., 0] = table.shape[-1] * is_sound
        super().__init__(
            starts=np.array([0, *(table.ctypes.data for table in tables)], np.int64),
            offsets=np.cumsum([0, 0, *(table.size for table in tables)]),
            sums=np.concatenate([np.empty(0), *sums], axis=None),
            lengths=np.concatenate([np.empty(0, np.int32), *lengths], axis=None),
        )
        self.tables = tables  # No other array may take their addresses.


@intrinsic
def _either(typing: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second`, of which LLVM is told not to make a branch."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


@inline_jit
def _bisect(rising: np.ndarray, start: int, count: int, target: Any) -> int:
    """How many of the `count` numbers from `start` do not exceed `target`. No branch depends on them."""
    low = start
    while count > 1:
        half = count >> 1
        low = _either(rising[np.uint64(low + half)] <= target, low + half, low)
        count -= half
    return low - start + (rising[np.uint64(low)] <= target)


@inline_jit
def _position(known: Any, rng: Any, count: int, p: np.ndarray) -> int:
    if count == len(p) >= _SHORTEST:
        table = _bisect(known.starts, 0, len(known.starts), address_of(p)) - 1
        row = known.offsets[table] + ((address_of(p) - known.starts[table]) >> 3)
        if row < known.offsets[table + 1] and known.lengths[row] == count:
            before = rng.position
            position = _bisect(known.sums, row, count, rng.unit())
            if position < count:
                return position
            rng.position = before
    return rng._choose_position(count, p)


@inline_jit
def _choice(subject: Any, rng: Any, a: Any, p: np.ndarray) -> Any:
    population = items(a, 0)
    return item(population, _position(subject.po_running_sums, rng, len(population), p))


def lower_choice(lower: Any, kind: Any, call: Any) -> Any:
    """The value of a call of a method `choice`, or None if it is not such a draw in a function that has the subject."""
    owner = lower.typeof(call.func.name).this
    if getattr(owner, "instance_class", None) is not Random or call.vararg or len(call.args) != 1:
        return None
    if [name for name, _ in call.kws] != ["p"]:
        return None
    variables = [call.func, call.args[0], call.kws[0][1]]
    kinds = [owner, *(types.unliteral(lower.typeof(var.name)) for var in variables[1:])]
    p = kinds[2]
    if not (
        isinstance(p, types.Array)
        and (p.dtype, p.ndim, p.layout, p.mutable) == (types.float64, 1, "C", False)
    ):
        return None
    for held, subject in zip(lower.fndesc.argtypes, lower.fnargs):
        if isinstance(held, StructType) and FIELD in held.layout:
            context = lower.context
            callee = context.typing_context.resolve_value_type(_choice)
            signature = context.typing_context.resolve_function_type(callee, (held, *kinds), {})
            values = [lower.loadvar(call.func.name)]
            for var, wanted in zip(variables[1:], signature.args[2:]):
                values.append(
                    context.cast(lower.builder, lower.loadvar(var.name), lower.typeof(var.name), wanted)
                )
            value = context.get_function(callee, signature)(lower.builder, [subject, *values])
            return context.cast(lower.builder, value, signature.return_type, kind)
    return None
