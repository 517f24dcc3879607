"""Numbers as spreadsheets format them, under either decimal mark."""

import re
import unicodedata
from typing import Any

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
