"""How one value is spelled in a CSV cell, for reading and for writing."""

import ast
import enum
import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,30}))(?:\.0+)?")
_REAL = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)?\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9][eE][+-][0-9]+)")
_SPREADSHEET_ALTERS = re.compile(r"[=+\-@].*|[0-9.(][0-9.,:/%eE+\- ]*(?:(?<=[0-9])\))?", re.DOTALL)


def label(text: str) -> Any:
    """The state or action that a cell names: a number, a truth value, a tuple or text; None if blank."""
    if text.startswith("'") and _needs_guard(text[1:]):
        return text[1:]
    text = unicodedata.normalize("NFC", text.strip())
    signed = text.replace("\N{MINUS SIGN}", "-")
    if whole := _WHOLE.fullmatch(signed):
        return int(whole[1])
    if _REAL.fullmatch(signed):
        return float(signed)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text[:1] + text[-1:] in ("()", "[]"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(value := frozen(ast.literal_eval(text)), tuple):
                hash(value)
                return value
    return text or None


def cell(value: Any) -> str:
    """`value` as `label` reads it back. Text that a spreadsheet would run or convert gets an apostrophe."""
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


def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'")
    return label(bare) != bare or bool(_SPREADSHEET_ALTERS.fullmatch(bare))
