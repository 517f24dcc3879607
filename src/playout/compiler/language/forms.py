"""The notation of the catalogue: Python in which the name of a kind stands for each operand.

`a|b` is either kind, and `a?` may be left out. `name=a` may be given by position or by that keyword, and `*a` is any
number of operands.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numba import types

from playout.compiler.language.kinds import (
    LONG,
    STRING,
    DequeType,
    ListedType,
    LookupType,
    common,
    is_any_tuple,
    is_list,
    is_number,
    is_set,
    is_text,
    is_tuple,
)
from playout.compiler.language.operations import present
from playout.runtime.symbols import SymbolType


def is_ndarray(kind: Any) -> bool:
    return isinstance(kind, types.Array) and not isinstance(kind, ListedType)


def array_type(kind: Any) -> Any:
    """The type of the array that NumPy makes of an array or of nested sequences of numbers; otherwise None."""
    if isinstance(kind, types.Array):
        return kind if is_number(kind.dtype) and kind.ndim else None
    if not (isinstance(kind, types.List | types.RangeType) or (is_tuple(kind) and len(kind))):
        return None
    items = list(kind) if is_tuple(kind) else [getattr(kind, "dtype", types.int64)]
    if LONG in items:
        return None
    if all(map(is_number, items)):
        return types.Array(common([getattr(item, "dtype", item) for item in items]), 1, "C")
    rows = [array_type(item) for item in items]
    if None in rows or len({row.ndim for row in rows}) > 1:
        return None
    return types.Array(common([row.dtype for row in rows]), rows[0].ndim + 1, "C")


def _array(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda kind: (array := array_type(kind)) is not None and test(array)


def _of(cls: Any) -> Callable[[Any], bool]:
    return lambda kind: isinstance(kind, cls)


def _is_int(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.IntEnumMember)


def _is_index(kind: Any) -> bool:
    """A mask goes only with ints and slices, which tell the axis whose length it must have."""
    parts = [*map(present, kind)] if is_tuple(kind) else [kind]
    arrays = [part for part in parts if isinstance(part, types.Array) and part.ndim]
    others = [part for part in parts if not (_is_int(part) or isinstance(part, types.SliceType))]
    if any(array.dtype == types.boolean for array in arrays):
        return len(others) == 1 and arrays[0].ndim == 1
    return all(
        part in (types.none, types.ellipsis) or (part in arrays and _is_int(part.dtype)) for part in others
    )


def _are_arrays(kind: Any) -> bool:
    if is_tuple(kind):
        return len(kind) > 0 and all(is_number(part) or array_type(part) for part in kind)
    return isinstance(kind, types.List) and bool(array_type(kind.dtype))


def _is_sequence(kind: Any) -> bool:
    return is_list(kind) or is_any_tuple(kind)


ARRAY_LIKE: dict[str, Callable[[Any], bool]] = {
    "array": _array(lambda array: True),
    "vector": _array(lambda array: array.ndim == 1),
    "matrix": _array(lambda array: array.ndim == 2),
    "int_array": _array(lambda array: not isinstance(array.dtype, types.Float)),
    "int_vector": _array(lambda array: array.ndim == 1 and _is_int(array.dtype)),
    "array64": _array(lambda array: array.dtype in (types.int64, types.float64)),
    "vector64": _array(lambda array: array.ndim == 1 and array.dtype in (types.int64, types.float64)),
    "matrix64": _array(lambda array: array.ndim == 2 and array.dtype in (types.int64, types.float64)),
    "float_array": _array(lambda array: array.dtype == types.float64),
}
"""The kinds for which NumPy also takes a list or a tuple. `64` stands for int64 or float64."""

KINDS: dict[str, Callable[[Any], bool]] = {
    "any": lambda kind: True,
    "none": _of(types.NoneType),
    "bool": _of(types.Boolean),
    "int": _is_int,
    "number": is_number,
    "number64": lambda kind: kind in (types.int64, types.float64),
    "text": lambda kind: isinstance(kind, SymbolType) or kind == STRING,
    "texts": lambda kind: _is_sequence(kind) and all(map(is_text, kind if is_tuple(kind) else [kind.dtype])),
    "whole": lambda kind: is_number(kind) and not isinstance(kind, types.Float),
    "slice": _of(types.SliceType),
    "range": _of(types.RangeType),
    "tuple": is_any_tuple,
    "record": lambda kind: isinstance(kind, types.BaseNamedTuple) and not is_list(kind),
    "list": lambda kind: type(kind) is types.List,  # One that may be changed, unlike a parameter.
    "sequence": _is_sequence,
    "dict": _of(LookupType),
    "set": is_set,
    "own_set": _of(types.Set),  # One that may be changed.
    "iterator": _of(types.IteratorType),
    "items": lambda kind: (
        _is_sequence(kind)
        or kind == STRING
        or isinstance(
            kind, DequeType | types.Array | types.RangeType | types.IteratorType | LookupType | SymbolType
        )
    ),
    "function": _of(types.Callable),
    "ndarray": lambda kind: is_ndarray(kind) and kind.ndim > 0,
    "writable": lambda kind: is_ndarray(kind) and kind.mutable,
    "flat": _of(types.NumpyFlatType),
    "index": _is_index,
    "shape": lambda kind: (
        _is_int(kind) or (is_any_tuple(kind) and is_tuple(kind) and all(map(_is_int, kind)))
    ),
    "dtype": _of(types.DTypeSpec),
    "arrays": _are_arrays,
    "queue": _of(DequeType),
    **ARRAY_LIKE,
}
"""For each kind of operand, the test of a Numba type."""


class Parameter(NamedTuple):
    keyword: str
    kinds: tuple[str, ...]
    is_optional: bool

    def kind_of(self, given: Any) -> str | None:
        return next((name for name in self.kinds if KINDS[name](present(given))), None)


_KIND = rf"(?:{'|'.join(KINDS)})\b"
_OPERAND = re.compile(rf"(?<![\w.])(?:(\w+)=|(\*))?({_KIND}(?:\|{_KIND})*)(?![(=])(\?)?")


class Entry:
    """One form of an operation, and the `function` that compiled code calls for it, unless that is the usual one.

    All forms of an operation have one `name`, such as `np.sum()`, `.sum()`, `.shape`, `_[_]` or `_ + _`.
    """

    def __init__(self, text: str, function: Any = None) -> None:
        self.text = text
        self.function = function
        found = _OPERAND.findall(text)
        self.parameters = tuple(
            Parameter(keyword, tuple(kinds.split("|")), bool(star or mark))
            for keyword, star, kinds, mark in found
        )
        self.is_variadic = any(star for _, star, _, _ in found)
        self.name = re.sub(r"\(.*\)", "()", _OPERAND.sub("_", text)).replace("_.", ".")

    def __repr__(self) -> str:
        return self.text

    def write(self, operands: Sequence[str]) -> str:
        """The source of this form on these expressions, which may stop before the optional parameters."""
        rest = iter(operands)

        def operand(found: re.Match[str]) -> str:
            given = next(rest, "")
            return f"{found[1]}={given}" if given and found[1] else given

        return re.sub(r"(, )+\)", ")", _OPERAND.sub(operand, self.text))

    def bind(self, kinds: Sequence[Any], keywords: Sequence[str] = ()) -> list[int] | None:
        """The position of each operand's parameter, if the types fit. The last operands have the `keywords`."""
        names = [parameter.keyword for parameter in self.parameters]
        last = len(self.parameters) - 1
        if not {*keywords} <= {*names}:
            return None
        positions = [*range(len(kinds) - len(keywords)), *map(names.index, keywords)]
        if len({*positions}) < len(positions):
            return None
        if self.is_variadic:
            positions = [min(position, last) for position in positions]
        fits = all(at <= last and self.parameters[at].kind_of(kind) for at, kind in zip(positions, kinds))
        is_whole = all(
            parameter.is_optional or at in positions for at, parameter in enumerate(self.parameters)
        )
        return positions if fits and is_whole else None
