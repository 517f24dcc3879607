"""How one value is spelled in a CSV cell, for reading and for writing."""

import ast
import collections
import enum
import functools
import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,30}))(?:\.0+)?")
_REAL = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)?\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9][eE][+-][0-9]+)")
_TUPLE = re.compile(r"\w*\(.*\)|\[.*\]")
_MEMBER = re.compile(r"<(\w+\.\w+): [^<>]*>")  # How an Enum member prints inside a tuple.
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
    if text.endswith((")", "]")) and _TUPLE.fullmatch(text):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = _built(ast.parse(_MEMBER.sub(r"'\1'", text), mode="eval").body)
            if isinstance(value, tuple):
                return value
    return text or None


def cell(value: Any) -> str:
    """`value` as `label` reads it back. Text that a spreadsheet would run or convert gets an apostrophe."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        fields = (f"{name}={frozen(field)!r}" for name, field in zip(value._fields, value))
        return f"{type(value).__name__}({', '.join(fields)})"
    value = frozen(value)
    if isinstance(value, str):
        return f"'{value}" if _needs_guard(value) else value
    if value is None or value != value:
        return ""
    if isinstance(value, int | float | tuple):
        return repr(value)
    return cell(str(value))


def frozen(value: Any) -> Any:
    """`value` made of plain Python numbers, text and tuples. An Enum member becomes its name."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        value = tuple(value.values())
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


class HashedArray(tuple):
    """An array's numbers as a tuple, with the `array` itself."""

    array: np.ndarray


def hashable(value: Any) -> Any:
    """`value` with tuples for its arrays, lists and dicts. NamedTuples and Enum members stay as they are."""
    if isinstance(value, np.ndarray):
        hashed = HashedArray(value.ravel().tolist())
        hashed.array = value
        return hashed
    if isinstance(value, list | tuple):
        return getattr(value, "_make", tuple)(map(hashable, value))
    return frozen(value) if isinstance(value, dict) else value


@functools.lru_cache(1024)
def named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """A class for states that were read from a file. Its instances pickle without it."""
    make: Any = collections.namedtuple
    kind = make(name, fields, rename=True)
    kind.__reduce__ = lambda state: (_restored, (name, fields, tuple(state)))
    return kind


def _restored(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return named_tuple(name, fields)(*values)


def _built(node: ast.expr) -> Any:
    """The value of a printed tuple, list or NamedTuple, or of one of their items. Nothing is run."""
    if isinstance(node, ast.Tuple | ast.List):
        return tuple(map(_built, node.elts))
    if (
        isinstance(node, ast.Call)
        and len(node.args) == 1
        and re.fullmatch(r"np\.\w+|array", ast.unparse(node.func))
    ):
        return _built(node.args[0])
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.keywords and not node.args:
        kind = named_tuple(node.func.id, tuple(str(field.arg) for field in node.keywords))
        return kind(*(_built(field.value) for field in node.keywords))
    hash(value := ast.literal_eval(node))
    return value


def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'")
    return label(bare) != bare or bool(_SPREADSHEET_ALTERS.fullmatch(bare))
