"""The one reader of tables, policy tables and logs: columns by name, with errors that name the cell."""

import difflib
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal

import numpy as np

from playout.errors import PlayoutError
from playout.problems.sheets.cells import flag, microseconds, number
from playout.problems.sheets.files import TypedFile
from playout.problems.sheets.frames import open_frame
from playout.problems.sheets.source import JSON_SUFFIXES, PARQUET_SUFFIXES, Coded, Source, column_key, suffix
from playout.problems.sheets.text_files import TextFile

_MAYBE_THOUSANDS = re.compile(r"\s*[+\-\N{MINUS SIGN}]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")


def read_sheet(source: Any, expected: Collection[str] = ()) -> "Sheet":
    """Open a CSV, TSV, Parquet or JSON Lines file, a pandas or Polars frame, or `{name: column}`.

    `expected` names columns that may be there: they tell the header from a title above it.
    """
    if isinstance(source, Sheet):
        return source
    if isinstance(source, str | os.PathLike):
        return Sheet(_open_file(Path(source).expanduser(), expected))
    return Sheet(open_frame(source))


def _open_file(path: Path, expected: Collection[str]) -> Source:
    if path.is_dir() or not path.exists():
        raise PlayoutError(
            f"Cannot read {path}: {'it is a folder' if path.is_dir() else 'there is no such file'}."
        )
    if path.is_file() and not path.stat().st_size:
        raise PlayoutError(f"{path} is empty.")
    if suffix(path) in (".xlsx", ".xls", ".ods"):
        raise PlayoutError(f"Cannot read {path}: save the sheet as CSV UTF-8 first.")
    if suffix(path) in PARQUET_SUFFIXES + JSON_SUFFIXES:
        return TypedFile(path)
    return TextFile(path, expected)


class Sheet:
    """Rows under named columns. Names match regardless of case, spaces and underscores."""

    def __init__(self, source: Source) -> None:
        self.source, self.title, self.names = source, source.title, source.names
        self.commas: str | None = None
        """A cell with a decimal comma, if one was met."""
        self._points: list[str] = []  # The columns of text that were read with decimal points.
        self._texts: dict[tuple[int, str], Coded] = {}
        if not source.length:
            raise PlayoutError(f"There are no rows in {self.title}.")

    def __len__(self) -> int:
        return self.source.length

    def __contains__(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.names)

    def index(self, name: str) -> int:
        """The position of a column, which must be there once."""
        found = [i for i, known in enumerate(self.names) if known == name] or [
            i for i, known in enumerate(self.names) if column_key(known) == column_key(name)
        ]
        if len(found) > 1:
            raise PlayoutError(
                f"{len(found)} columns of {self.title} are named {name!r}. Rename all but one."
            )
        if not found:
            close = difflib.get_close_matches(str(name), self.names, 1, 0.8)
            listed = ", ".join(repr(known[:40]) for known in self.names[:30])
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise PlayoutError(f"There is no column {name!r} in {self.title}, which has {listed}.{hint}")
        return found[0]

    def spanning(self, name: str) -> list[str]:
        """The column of this name, or else those of its fields, such as state_0 and state_1, or state.row."""
        if name in self:
            return [self.names[self.index(name)]]
        prefix = re.compile(
            r"[\s_]?".join(map(re.escape, re.split(r"[\s_]", name))) + r"[._ ]\S", re.IGNORECASE
        )
        return [known for known in self.names if prefix.match(known)]

    def where(self, row: int, name: str | None = None) -> str:
        """The place of a row (counted from 0) or a cell, as the user would look it up."""
        place = f"{self.title}, {self.source.row(int(row))}"
        return place if name is None else f"{place}, column {self.names[self.index(name)]!r}"

    def refuse(self, faulty: np.ndarray, name: str, message: str | Callable[[int], str]) -> None:
        """Raise at the first `faulty` row, if there is one. `message` may be a function of that row."""
        if faulty.any():
            row, others = int(faulty.argmax()), int(np.count_nonzero(faulty)) - 1
            more = f" (The same goes for {others:,} more row{'s' * (others > 1)}.)" if others else ""
            raise PlayoutError(
                f"In {self.where(row, name)}: {message(row) if callable(message) else message}{more}"
            )

    def refuse_missing(self, missing: np.ndarray, name: str) -> None:
        self.refuse(missing, name, "the value is missing.")

    def numbers(self, name: str) -> np.ndarray:
        """A column of finite float64 numbers. It may share memory with the user's frame: do not change it."""
        column = self.column(name, "real")
        if isinstance(column, Coded):
            values = self._parsed(name, column, number, "a number")
            self._check_commas(name, column)
        elif column.dtype.kind == "M":
            raise PlayoutError(f"In {self.where(0, name)}: this is a time, not a number.")
        else:
            values = column.astype(float, copy=False)
        if not np.isfinite(values).all():
            self.refuse(np.isnan(values), name, "the value is missing or NaN.")
            self.refuse(np.isinf(values), name, "the value is infinite.")
        if self.source.separator:
            self._points.append(name)
            self._check_points()
        return values

    def flags(self, name: str) -> np.ndarray:
        """A column of true or false, yes or no, 1 or 0."""
        column = self.column(name, "whole")
        values = self._parsed(name, column, flag, "true or false") if isinstance(column, Coded) else column
        if values.dtype != bool:
            self.refuse(
                (values != 0) & (values != 1), name, lambda row: f"{values[row]} is not true or false."
            )
        return values.astype(bool, copy=False)

    def times(self, name: str) -> np.ndarray:
        """A column to put rows in order by: numbers, or times in ISO 8601 form."""
        column = self.column(name, "whole")
        if isinstance(column, Coded):
            if _attempt(number, next(iter(column.values), None)) is None:
                return self._parsed(name, column, microseconds, "a number or a time such as 2025-01-31 14:30")
            return self.numbers(name)
        if column.dtype.kind in "fM":
            self.refuse_missing(np.isnan(column), name)
        return column.view(np.int64) if column.dtype.kind == "M" else column

    def column(self, name: str, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        """A column as its source gives it. Text is slow to number, so that is done once."""
        key = self.index(name), hint
        column = self._texts.get(key) or self.source.column(*key)
        if isinstance(column, Coded):
            self._texts[key] = column
        return column

    def _parsed(self, name: str, column: Coded, parse: Callable[[Any], Any], what: str) -> np.ndarray:
        codes, values, _ = column
        missing = np.array([isinstance(value, str) and not value.strip() for value in values] + [True])
        parsed = [_attempt(parse, value) for value in values]
        faulty = np.array([value is None for value in parsed] + [True])[codes]
        if faulty.any() and missing[codes[faulty.argmax()]]:
            self.refuse_missing(missing[codes], name)

        def message(row: int) -> str:
            text = str(values[codes[row]])[:60]
            is_dressed = parse is number and re.search("[0-9]", text)
            advice = " Save numbers without thousands separators, brackets or units." * bool(is_dressed)
            return f"{text!r} is not {what}.{advice}"

        self.refuse(faulty & ~missing[codes], name, message)
        return np.array(parsed)[codes]

    def _check_commas(self, name: str, column: Coded) -> None:
        """Refuse commas that could as well separate thousands. Between semicolons they are decimal."""
        commas = {
            code: text for code, text in enumerate(column.values) if isinstance(text, str) and "," in text
        }
        if not commas:
            return
        row = int(np.isin(column.codes, list(commas)).argmax())
        text = commas[column.codes[row]].strip()
        pointed = not self.source.separator and any("." in v for v in column.values if isinstance(v, str))
        doubtful = (
            self.source.separator != ";"
            and not self.commas
            and all(map(_MAYBE_THOUSANDS.fullmatch, commas.values()))
        )
        if pointed or doubtful:
            raise PlayoutError(
                f"In {self.where(row, name)}: the comma in {text!r} could mark decimals or thousands. "
                "Save the numbers without thousands separators."
            )
        self.commas = self.commas or f"{text!r} in column {name!r}"

    def _check_points(self) -> None:
        """In a file with decimal commas, a point could separate thousands."""
        while self.commas and self._points:
            name = self._points.pop()
            column = self.column(name, "whole")
            if isinstance(column, Coded):
                self.refuse(
                    np.array(["." in text for text in column.values])[column.codes],
                    name,
                    f"the number has a point, but {self.commas} has a comma. Save the numbers with one "
                    "decimal mark and no thousands separators.",
                )


def _attempt(parse: Callable[[Any], Any], value: Any) -> Any:
    try:
        return parse(value)
    except (ValueError, TypeError, OverflowError):
        return None
