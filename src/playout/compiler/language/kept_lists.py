"""The lists that an agent keeps between calls, of numbers or of flat tuples of numbers.

Compiled code holds one as a list of Numba's, which Python reads and writes as an array of records. An item's *code* has
a letter for each number, as in `struct`, and begins with "(" for a tuple.
"""

import ctypes
import functools
from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import intrinsic

from playout.compiler.language.operations import FLOAT, INT, Operation, compiled_lambda
from playout.compiler.numba_internals import ListInstance
from playout.runtime.jit import routine
from playout.runtime.numba_internals import cgutils
from playout.runtime.struct import WORD, Struct, slot

_LETTERS = {bool: "?", int: "q", float: "d", np.bool_: "?", np.int64: "q", np.float64: "d"}
_KINDS = {"?": types.boolean, "q": INT, "d": FLOAT}
_HEADER = 3  # The words before a list's items: its length, its capacity and a flag.
_LEAST_CAPACITY = 7


def item_code(item: Any) -> str | None:
    """None for an item that compiled code cannot keep. A lone bool would lie within the header."""
    parts = item if type(item) is tuple else [item]
    letters = [_LETTERS.get(type(part), "") for part in parts]
    if not all(letters) or set(letters) <= {"?"}:
        return None
    if any(type(part) is int and not -(2**63) <= part < 2**63 for part in parts):
        return None
    return "(" * (type(item) is tuple) + "".join(letters)


def list_type(code: str) -> Any:
    kinds = [_KINDS[letter] for letter in code.lstrip("(")]
    return types.List(types.BaseTuple.from_types(kinds) if code[0] == "(" else kinds[0])


class KeptList(Struct):
    """It owns a reference to the list whose `meminfo` it holds. Compiled code may put another in its place."""

    meminfo: int

    def __init__(self, code: str, items: list[Any]) -> None:
        super().__init__(meminfo=0)
        fields = [("", letter) for letter in code.lstrip("(")]
        self.dtype = np.dtype(fields, align=True) if code[0] == "(" else np.dtype(code)
        self.replace(np.array(items, self.dtype))

    def __del__(self) -> None:
        _release(self.meminfo)

    def replace(self, items: np.ndarray) -> None:
        _release(self.meminfo)
        capacity = max(len(items), _LEAST_CAPACITY)
        self.meminfo = _allocate(capacity * self.dtype.itemsize // 8)
        header = (ctypes.c_int64 * 2).from_address(_payload(self.meminfo))
        header[0] = len(items)
        header[1] = capacity
        self.items()[...] = items

    def items(self) -> np.ndarray:
        """A view, which lasts until compiled code next runs."""
        payload = _payload(self.meminfo)
        size = ctypes.c_int64.from_address(payload).value * self.dtype.itemsize
        cells: Any = (ctypes.c_char * size).from_address(payload + 8 * _HEADER)
        return np.frombuffer(cells, self.dtype)


_WORDS = types.List(INT)


def _pointer(builder: Any, meminfo: Any) -> Any:
    return builder.inttoptr(meminfo, cgutils.voidptr_t)


def _decref(context: Any, builder: Any, meminfo: Any) -> None:
    """Items of numbers need no destructor, so any such list is released as one of ints."""
    held = context.make_helper(builder, _WORDS)
    held.meminfo = _pointer(builder, meminfo)
    context.nrt.decref(builder, _WORDS, held._getvalue())


@intrinsic
def _new_words(typing: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(ListInstance.allocate(context, builder, _WORDS, args[0]).meminfo, WORD)

    return INT(INT), emit


@intrinsic
def _drop(typing: Any, meminfo: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _decref(context, builder, args[0])
        return context.get_dummy_value()

    return types.none(INT), emit


@intrinsic
def _data(typing: Any, meminfo: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(context.nrt.meminfo_data(builder, _pointer(builder, args[0])), WORD)

    return INT(INT), emit


@routine
def _allocate(words: int) -> int:
    return _new_words(words)


@routine
def _release(meminfo: int) -> None:
    _drop(meminfo)


@routine
def _payload(meminfo: int) -> int:
    return _data(meminfo)


def _place(context: Any, builder: Any, holder: Any, value: Any) -> Any:
    return slot(context, builder, value, holder.layout["meminfo"][1])


@functools.cache
def list_reader(field: str, code: str) -> Operation:
    """`read(agent)` gives the very list that the agent keeps."""
    kind = list_type(code)

    @intrinsic
    def load(typing: Any, holder: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            meminfo = _pointer(builder, builder.load(_place(context, builder, holder, args[0])))
            return ListInstance.from_meminfo(context, builder, kind, meminfo).value

        return kind(holder), emit

    read = compiled_lambda("x", f"load(x.{field})", load=load)
    return Operation(lambda agent: read)


@functools.cache
def list_assignment(field: str, code: str) -> Operation:
    """`assign(agent, items)`; or `assign(agent)` for an empty list, whose type Numba could not tell."""
    kind = list_type(code)

    @intrinsic
    def empty(typing: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return ListInstance.allocate(context, builder, kind, _LEAST_CAPACITY).value

        return kind(), emit

    @intrinsic
    def store(typing: Any, holder: Any, items: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = _place(context, builder, holder, args[0])
            context.nrt.incref(builder, kind, args[1])
            _decref(context, builder, builder.load(place))
            builder.store(
                builder.ptrtoint(ListInstance(context, builder, kind, args[1]).meminfo, WORD), place
            )
            return context.get_dummy_value()

        return types.none(holder, kind), emit

    assign = compiled_lambda("x, items", f"store(x.{field}, items)", store=store)
    renew = compiled_lambda("x", f"store(x.{field}, empty())", store=store, empty=empty)

    def choose(agent: Any, *items: Any) -> Any:
        if items and items[0] != kind:
            raise TypingError(f"a {kind} that the agent keeps is replaced by a {items[0]}")
        return assign if items else renew

    return Operation(choose)
