"""What a junction does in compiled code: it notes its variables in the tape's key, word by word."""

import functools
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from playout.compiler.language.kinds import LookupType, opened
from playout.compiler.language.operations import Operation, compiled_lambda, helper
from playout.runtime.struct import WORD, StructType
from playout.runtime.symbols import SymbolType
from playout.runtime.tape import Tape, Uniform


@intrinsic
def _word(typing: Any, value: Any) -> Any:
    """The bits of a number or a symbol, or the address of a list or a struct."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(value, types.List):
            return builder.ptrtoint(context.make_helper(builder, value, args[0]).meminfo, WORD)
        if isinstance(value, StructType):
            return builder.ptrtoint(args[0], WORD)
        if isinstance(value, types.Float):
            return builder.bitcast(context.cast(builder, args[0], value, types.float64), WORD)
        return builder.zext(args[0], WORD)

    return types.int64(value), emit


@intrinsic
def address_of(typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, WORD)

    return types.int64(array), emit


@helper
def _note_array(tape: Tape, array: np.ndarray) -> None:
    begin = end = address_of(array)
    for axis in range(array.ndim):
        tape.note(array.shape[axis])
        tape.note(array.strides[axis])
        reach = (array.shape[axis] - 1) * array.strides[axis]
        begin += min(reach, 0)
        end += max(reach, 0)
    tape.note_block(begin, end + array.itemsize)
    for item in array.flat:
        tape.note(_word(item))


@helper
def _note_list(tape: Tape, items: list[Any], note_item: Any) -> None:
    tape.note(len(items))
    tape.note_block(_word(items), _word(items) + 1)
    for item in items:
        note_item(tape, item)


def _is_word(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean | SymbolType | StructType)


@functools.cache
def _noter(kind: Any) -> Any:
    """`note(tape, value)` for values of this type, or None if they cannot be told apart by their words."""
    if _is_word(kind):
        return compiled_lambda("tape, x", "tape.note(word(x))", word=_word)
    if isinstance(kind, types.NoneType | types.Dispatcher | types.Function | types.NumberClass):
        return compiled_lambda("tape, x", "None")  # The type says all.
    if isinstance(kind, types.RangeType):
        return compiled_lambda("tape, x", "(tape.note(x.start), tape.note(x.stop), tape.note(x.step))[0]")
    if isinstance(kind, types.Array):
        return _note_array if _is_word(kind.dtype) else None
    if isinstance(kind, types.List):
        note = _noter(kind.dtype)
        return note and compiled_lambda("tape, x", "each(tape, x, note)", each=_note_list, note=note)
    if isinstance(kind, LookupType):
        note = _noter(kind.stored_as)
        return note and compiled_lambda("tape, x", "note(tape, opened(x))", note=note, opened=opened)
    if isinstance(kind, types.Optional):
        note = _noter(kind.type)
        text = "tape.note(0) if x is None else (tape.note(1), note(tape, x))[0]"
        return note and compiled_lambda(
            "tape, x", text, note=Operation(lambda tape, _: (note, tape, kind.type))
        )
    if isinstance(kind, types.BaseTuple) and getattr(kind, "instance_class", None) is not Uniform:
        notes = {f"note_{i}": _noter(types.unliteral(item)) for i, item in enumerate(kind)}
        calls = "".join(f"{name}(tape, x[{i}]), " for i, name in enumerate(notes))
        return compiled_lambda("tape, x", f"(None, {calls})[0]", **notes) if all(notes.values()) else None
    return None


def _is_tape(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is Tape


@functools.cache
def _junction(rng: Any, site: Any, loop: Any, values: Any) -> Any:
    note = _is_tape(rng) and _noter(values)
    text = "(note(tape, values), tape.end_junction(site))[0] if tape.begin_junction(site, loop) else None"
    return compiled_lambda("tape, site, loop, values", text if note else "None", note=note)


@functools.cache
def _enter_loop(rng: Any) -> Any:
    return compiled_lambda("tape", "tape.enter_loop()" if _is_tape(rng) else "0")


def _choose_junction(*kinds: Any) -> Any:
    kinds = tuple(map(types.unliteral, kinds))
    return _junction(*kinds), *kinds


COMPILED_MARKS = {"po_junction": Operation(_choose_junction), "po_enter_loop": Operation(_enter_loop)}
"""The globals that marked code needs."""
