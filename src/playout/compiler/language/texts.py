"""Comparing, searching and making strings in compiled code. It works on the words of their letters."""

import operator
from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import lower_cast, overload

from playout.compiler.language.containers import ORDERS, iterable
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import (
    INLINE,
    STRING,
    StringType,
    class_of,
    is_any_tuple,
    is_text,
    retyped,
    same,
)
from playout.compiler.language.operations import INT, Operation, emit_call
from playout.compiler.language.strings import code_point, letters_of, spell
from playout.runtime.faults import Differs
from playout.runtime.symbols import SymbolType, symbol_code

NUMERALS = "0123456789-"
spell(NUMERALS)
_NUMERALS = tuple(map(symbol_code, NUMERALS))
_as_words = retyped(lambda kind: STRING.stored_as)
as_string = retyped(lambda kind: STRING)
"""The string whose letters have the words in a contiguous array."""


@inline_jit
def _words(text: Any) -> np.ndarray:
    return _as_words(letters_of(text))


@lower_cast(SymbolType, StringType)
def _spell_out(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return emit_call(context, builder, _words, [source], [value])


@inline_jit
def _stands_at(words: np.ndarray, part: np.ndarray, at: int) -> bool:
    if at < 0 or at + len(part) > len(words):
        return False
    for i in range(len(part)):  # noqa: SIM110
        if words[at + i] != part[i]:
            return False
    return True


@inline_jit
def _find_from(words: np.ndarray, part: np.ndarray, start: int) -> int:
    for at in range(start, len(words) - len(part) + 1):
        if _stands_at(words, part, at):
            return at
    return -1


@inline_jit
def equal_texts(a: Any, b: Any) -> bool:
    return len(a) == len(b) and _stands_at(_words(a), _words(b), 0)


@inline_jit
def _compare(a: Any, b: Any) -> int:
    """A number that is negative if `a` comes first, and positive if `b` does."""
    for ours, theirs in zip(letters_of(a), letters_of(b)):
        if ours != theirs:
            return code_point(ours) - code_point(theirs)
    return len(a) - len(b)


def _order_by(op: Any) -> None:
    @overload(op, **INLINE)
    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: op(_compare(a, b), 0)) if is_text(a) and is_text(b) else None


for _op in ORDERS:
    _order_by(_op)


@inline_jit
def _find(text: Any, part: Any) -> int:
    return _find_from(_words(text), _words(part), 0)


@inline_jit
def has_part(text: Any, part: Any) -> bool:
    return _find(text, part) >= 0


@inline_jit
def _index(text: Any, part: Any) -> int:
    at = _find(text, part)
    if at < 0:
        raise ValueError
    return at


@inline_jit
def _count(text: Any, part: Any) -> int:
    words = _words(text)
    sought = _words(part)
    count = 0
    at = _find_from(words, sought, 0)
    while at >= 0:
        count += 1
        at = _find_from(words, sought, at + max(len(sought), 1))
    return count


_alone = inline_jit(lambda part: (part,))
_each = Operation(lambda parts: iterable if is_any_tuple(parts) else _alone)


@inline_jit
def _starts_with(text: Any, parts: Any) -> bool:
    found = False
    for part in _each(parts):
        found |= _stands_at(_words(text), _words(part), 0)
    return found


@inline_jit
def _ends_with(text: Any, parts: Any) -> bool:
    found = False
    for part in _each(parts):
        found |= _stands_at(_words(text), _words(part), len(text) - len(part))
    return found


@inline_jit
def _put(made: np.ndarray, at: int, words: np.ndarray) -> int:
    """Copy the words to `made[at:]`, and say where they end."""
    for i in range(len(words)):
        made[at + i] = words[i]
    return at + len(words)


@inline_jit
def concatenated(a: Any, b: Any) -> Any:
    made = np.empty(len(a) + len(b), np.int64)
    _put(made, _put(made, 0, _words(a)), _words(b))
    return as_string(made)


@inline_jit
def repeated(text: Any, count: int) -> Any:
    if count > 2**31:
        raise Differs("a string is repeated very many times")
    made = np.empty(len(text) * max(count, 0), np.int64)
    for i in range(count):
        _put(made, i * len(text), _words(text))
    return as_string(made)


@inline_jit
def _join(between: Any, items: Any) -> Any:
    parts = [_words(item) for item in iterable(items)]
    length = len(between) * max(len(parts) - 1, 0)
    for part in parts:
        length += len(part)
    made = np.empty(length, np.int64)
    at = 0
    for i, part in enumerate(parts):
        at = _put(made, _put(made, at, _words(between)) if i else at, part)
    return as_string(made)


@inline_jit
def _replace(text: Any, old: Any, new: Any, count: int = -1) -> Any:
    if len(old) == 0:
        raise Differs("an empty string is replaced")
    times = _count(text, old) if count < 0 else min(count, _count(text, old))
    words = _words(text)
    made = np.empty(len(words) + times * (len(new) - len(old)), np.int64)
    at = 0
    start = 0
    for _ in range(times):
        found = _find_from(words, _words(old), start)
        at = _put(made, _put(made, at, words[start:found]), _words(new))
        start = found + len(old)
    _put(made, at, words[start:])
    return as_string(made)


@inline_jit
def _numeral(n: int) -> Any:
    made = np.empty(20, np.int64)
    at = len(made)
    rest = np.uint64(abs(n))
    while rest or at == len(made):
        at -= 1
        made[at] = _NUMERALS[rest % np.uint64(10)]
        rest //= np.uint64(10)
    made[at - 1] = _NUMERALS[-1]
    return as_string(made[at - (n < 0) :])


@Operation
def string_of(x: Any) -> Any:
    """`str(x)`."""
    if is_text(x := types.unliteral(x)) and class_of(x) is None:
        return same
    if not isinstance(x, types.Integer) or x == types.uint64:
        raise TypingError("compiled code writes out only ints and strings")
    return _numeral, INT


@inline_jit
def int_of(text: Any) -> int:
    """`int(text)`."""
    if not 0 < len(text) <= 18:
        raise ValueError
    n = 0
    for word in _words(text):
        digit = 0
        while digit < 10 and _NUMERALS[digit] != word:
            digit += 1
        if digit == 10:
            raise Differs("compiled code reads an int only from digits")
        n = 10 * n + digit
    return n


METHODS = {
    "count": _count,
    "find": _find,
    "index": _index,
    "startswith": _starts_with,
    "endswith": _ends_with,
    "join": _join,
    "replace": _replace,
}


@overload(operator.getitem, **INLINE)
def _part_of(text: Any, key: Any) -> Any:
    def letter(text: Any, key: Any) -> Any:
        letters = letters_of(text)
        if not -len(letters) <= key < len(letters):
            raise IndexError
        return letters[key]

    if is_text(text) and isinstance(key, types.SliceType):
        return lambda text, key: as_string(_words(text)[key].copy())
    return letter if is_text(text) and isinstance(key, types.Integer) else None


@overload(len, **INLINE)
def _length(text: Any) -> Any:
    return (lambda text: len(letters_of(text))) if is_text(text) else None
