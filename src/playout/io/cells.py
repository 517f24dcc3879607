"""How one value is spelled in a cell, for reading and for writing: labels, flags, numbers and dates."""

import ast
import collections
import enum
import functools
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from playout.runtime.layout import field_names

Maker = Callable[[list[Any]], Any]

_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,30}))(?:\.0+)?")
_REAL = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)?\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9][eE][+-][0-9]+)")
_TUPLE = re.compile(r"\w*\(.*\)|\[.*\]|\{.*\}", re.DOTALL)
_ARRAY = re.compile(r"\[[-+.0-9e\s\[\]]*\]")  # How NumPy prints one, with no commas.
_FLAGS = {  # With the words that Excel saves in its commonest languages.
    **dict.fromkeys(
        ("true", "t", "yes", "y", "x", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), 1
    ),
    **dict.fromkeys(("false", "f", "no", "n", "falsch", "faux", "falso", "onwaar"), 0),
}
_MEMBER = re.compile(r"<(\w+\.\w+): [^<>]*>")  # How an Enum member prints inside a tuple.
_CONSTANT = re.compile(
    r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?<![\w.])[-+]?\.?[0-9](?:[eE][-+]|[\w.])*)"""
)
_SPREADSHEET_ALTERS = re.compile(r"[=+\-@].*|[0-9.(][0-9.,:/%eE+\- ]*(?:(?<=[0-9])\))?", re.DOTALL)


def label(text: str) -> Any:
    """The state or action that a cell names: a number, a truth value, a tuple or text; None if blank."""
    if text.startswith("'") and _needs_guard(text[1:]):
        return text[1:]
    text = unicodedata.normalize("NFC", text.strip())
    if not text[:1].isalpha():
        signed = text.replace("\N{MINUS SIGN}", "-")
        if whole := _WHOLE.fullmatch(signed):
            return int(whole[1])
        if _REAL.fullmatch(signed):
            return float(signed)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text.endswith((")", "]", "}")) and _TUPLE.fullmatch(text):
        code = re.sub(r"(?<=[0-9.\]])\s+(?=[-0-9\[])", ",", text) if _ARRAY.fullmatch(text) else text
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            pieces = _CONSTANT.split(_MEMBER.sub(r"'\1'", code) if "<" in code else code)
            value = _form(tuple(pieces[::2]))(list(map(_constant, pieces[1::2])))
            if isinstance(value, tuple | frozenset):
                return value
    return text or None


def flag(value: Any) -> float:
    return _FLAGS[word] if (word := str(value).strip().lower()) in _FLAGS else number(value)


def spelling(value: Any) -> Any:
    """What a label has in common with the ways of mistyping it: other case, spaces, a full stop."""
    if not isinstance(value, str):
        return value
    return unicodedata.normalize("NFKC", value).casefold().strip().rstrip(".")


def cell(value: Any) -> str:
    """`value` as `label` reads it back. Text that a spreadsheet would run or convert gets an apostrophe."""
    if names := field_names(type(value)):
        fields = (f"{name}={frozen(getattr(value, name))!r}" for name in names)
        return f"{type(value).__name__}({', '.join(fields)})"
    value = frozen(value)
    if isinstance(value, str):
        return f"'{value}" if _needs_guard(value) else value
    if value is None or value != value:
        return ""
    if isinstance(value, int | float | tuple | frozenset):
        return repr(value)
    return cell(str(value))


def none_as_text(column: np.ndarray) -> np.ndarray:
    """A column of labels with "None" for None, which a data frame and a CSV file would take for a missing value."""
    if column.dtype != object:
        return column
    return np.where([value is None for value in column], "None", column)


def frozen(value: Any) -> Any:
    """`value` made of plain Python numbers, text and tuples. An Enum member becomes its name."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        value = tuple(value.values())
    elif _is_record(value):
        value = tuple(getattr(value, name) for name in field_names(type(value)))
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


class Hashed(tuple):
    """The values of an array, a dict or a dataclass as a tuple, with the `original` for a policy to receive."""

    original: Any


class _HashedDict(Hashed):
    """{"wood": 1} is not {"stone": 1}."""

    def __eq__(self, other: object) -> bool:
        same_keys = not isinstance(other, _HashedDict) or list(self.original) == list(other.original)
        return same_keys and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def hashable(value: Any) -> Any:
    """`value` with tuples for what may have no hash. NamedTuples and Enum members stay as they are."""
    if isinstance(value, list | tuple) and not isinstance(value, Hashed):
        return getattr(value, "_make", tuple)(map(hashable, value))
    if isinstance(value, np.ndarray):
        hashed = Hashed(value.ravel().tolist())
    elif isinstance(value, dict):
        hashed = _HashedDict(map(hashable, value.values()))
    elif _is_record(value):
        hashed = Hashed(frozen(value))
    else:
        return value
    hashed.original = value
    return hashed


def _is_record(value: Any) -> bool:
    return hasattr(type(value), "__dataclass_fields__")


@functools.lru_cache(1024)
def named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """A class for states that were read from a file. Its instances pickle without it."""
    make: Any = collections.namedtuple
    kind = make(name, fields, rename=True)
    kind.__reduce__ = lambda state: (_restored, (name, fields, tuple(state)))
    return kind


def _restored(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return named_tuple(name, fields)(*values)


_constant = functools.lru_cache(65_536)(ast.literal_eval)


@functools.lru_cache(1024)
def _form(pieces: tuple[str, ...]) -> Maker:
    """What makes a value from the constants between these pieces of its text. A column's cells mostly share one."""
    holes = {f"constant_{place}_": operator.itemgetter(place) for place in range(len(pieces) - 1)}
    code = " ".join(f"{piece} {hole}" for piece, hole in zip(pieces, [*holes, ""]))
    return _maker(ast.parse(code, mode="eval").body, holes)


def _maker(node: ast.expr, holes: Mapping[str, Maker]) -> Maker:
    """For a printed tuple, list, dict or NamedTuple, or one of their items. Nothing in the text is run."""

    def whole(make: Callable[[list[Any]], Any], items: Iterable[Any]) -> Maker:
        parts = [_maker(item, holes) for item in items]
        return lambda constants: make([part(constants) for part in parts])

    match node:
        case ast.Name(name) if name in holes:
            return holes[name]
        case ast.Tuple(items) | ast.List(items):
            return whole(tuple, items)
        case ast.Call(ast.Name(name), [], [_, *_] as fields):
            kind = named_tuple(name, tuple(str(field.arg) for field in fields))
            return whole(functools.partial(tuple.__new__, kind), [field.value for field in fields])
        case ast.Call(ast.Name("array") | ast.Attribute(ast.Name("np")), [inner]):
            return _maker(inner, holes)
        case ast.Call(ast.Name("frozenset"), [ast.Set(items)] | ([] as items)):
            return whole(frozenset, items)
        case ast.Dict(keys, items):
            return whole(lambda both: hashable(dict(zip(both, both[len(both) // 2 :]))), [*keys, *items])
        case ast.Attribute(ast.Name(kind), member) if kind[0].isupper():
            node = ast.Constant(f"{kind}.{member}")
    hash(value := ast.literal_eval(node))
    return lambda constants: value


def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'")
    return label(bare) != bare or bool(_SPREADSHEET_ALTERS.fullmatch(bare))


DOUBTFUL = re.compile(r"[^0-9]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9%]*")
"""A number such as 1.250, whose one mark could stand before decimals or between thousands."""

CURRENCY = re.compile(r"\s*[$€£¥₹]\s*")
_NEGATIVE = re.compile(r"\((.*)\)|(.*)-")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9][0-9]{0,2}([, '\u2019])[0-9]{3}(?:\1[0-9]{3})*(?:\.[0-9]*)?"),
    ",": re.compile(r"[+-]?[1-9][0-9]{0,2}([. '\u2019])[0-9]{3}(?:\1[0-9]{3})*(?:,[0-9]*)?"),
}


def number(value: Any, mark: str = ".") -> float:
    """A cell's number, given its decimal mark. Raises ValueError if it is not one under that mark."""
    if not isinstance(value, str):
        return float(value)
    text = CURRENCY.sub("", value).strip().lower().replace("\N{MINUS SIGN}", "-")
    text = text if text.isascii() else "".join(" " if unicodedata.category(c) == "Zs" else c for c in text)
    if text == "-" and CURRENCY.search(value):  # Zero, in Excel's accounting format.
        return 0.0
    if text in ("true", "false"):
        return float(text == "true")
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2] or "")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    if grouped := _GROUPED[mark].fullmatch(text):
        text = text.replace(grouped[1], "")
    if mark == "," and "." in text:
        raise ValueError(f"{value!r} has a decimal point.")
    return float(text.replace(mark, ".")) / scale


_DAY_AND_MONTH = re.compile(r"\s*([0-9]{1,2})[./-] ?([0-9]{1,2})[./-]")


def readings(texts: list[str]) -> list[np.ndarray]:
    """The times that the texts stand for, with NaT for what is no time.

    Dates such as 01/02/2027 have two readings, month first and day first, unless one of them needs a 13th month.
    """
    import pandas as pd

    pairs = [(int(found[1]), int(found[2])) for found in map(_DAY_AND_MONTH.match, texts) if found]
    orders = (
        [first for first in (False, True) if all(pair[first] <= 12 for pair in pairs)] if pairs else [False]
    )
    return [
        pd.to_datetime(texts, format="mixed", dayfirst=first, utc=True, errors="coerce")
        .tz_convert(None)
        .to_numpy()
        for first in orders
    ]
