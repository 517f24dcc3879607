"""The characters of strings, for compiled code, which holds a string as one word.

A table that the process shares leads from that word to those of the characters. A string that is not in it leaves
the call to the interpreter.
"""

import threading
from collections.abc import Iterable
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import types
from numba.extending import intrinsic

from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import STRING, retyped, word_of
from playout.compiler.language.operations import Operation, present
from playout.runtime.numba_internals import cgutils
from playout.runtime.struct import WORD, slot, view
from playout.runtime.symbols import SymbolType, symbol_code

_SLOTS = 1 << 16
_PROBES = 16
_LONGEST = 10_000
_NAME = "playout_letters"
_LETTERS = types.Array(SymbolType(None), 1, "C", readonly=True)
# A string's word, and the address and number of its letters. After those stands the first one's code point.
_table = np.zeros((_SLOTS + _PROBES, 3), np.int64)
_spelled: dict[str, np.ndarray] = {}
_lock = threading.Lock()
llvm.add_symbol(_NAME, _table.ctypes.data)


def spell(texts: Iterable[str]) -> None:
    """Let compiled code take these strings apart."""
    new = [text for text in texts if text not in _spelled and len(text) <= _LONGEST]
    with _lock:
        for text in {*new, *"".join(new)}.difference(_spelled):
            word = symbol_code(text)
            for row in _table[word % _SLOTS :][:_PROBES]:
                if row[0] == 0:
                    _spelled[text] = np.array([*map(symbol_code, text), *map(ord, text[:1])], np.int64)
                    row[1:] = _spelled[text].ctypes.data, len(text)
                    row[0] = word  # Last, because other threads are reading.
                    break


@intrinsic
def _row(typing: Any, number: Any) -> Any:
    """A row of the table: the string's word, and its letters."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = builder.module.globals.get(_NAME) or cgutils.add_global_variable(builder.module, WORD, _NAME)
        row = builder.gep(table, [builder.mul(args[0], WORD(3))])
        word, address, count = (builder.load(slot(context, builder, row, i)) for i in range(3))
        found = view(context, builder, _LETTERS, builder.inttoptr(address, cgutils.voidptr_t), [count])
        return context.make_tuple(builder, signature.return_type, [word, found])

    return types.Tuple([types.int64, _LETTERS])(types.int64), emit


@inline_jit
def _look_up_letters(text: Any) -> Any:
    first = word_of(text) & (_SLOTS - 1)
    for number in range(first, first + _PROBES):
        word, letters = _row(number)
        if word == word_of(text):
            return letters
    raise KeyError


_as_letters = retyped(lambda kind: _LETTERS)
letters_of = Operation(
    lambda text: (_as_letters if present(text) == STRING else _look_up_letters, present(text))
)
"""The letters of a label, or of a string that compiled code made."""


@inline_jit
def code_point(letter: Any) -> int:
    return word_of(_look_up_letters(letter)[1])
