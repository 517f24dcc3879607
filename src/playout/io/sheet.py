"""The one reader of tables, policy tables and logs: columns by name, with errors that name the cell."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from playout.errors import PlayoutError
from playout.io.cells import CURRENCY, DOUBTFUL, flag, number, readings
from playout.io.files import TextFile, TypedFile, Workbook
from playout.io.frames import open_frame
from playout.io.source import (
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    Coded,
    Source,
    column_key,
    suffix,
)

_NOT_A_TIME = np.iinfo(np.int64).min
_MARKS = {".": "point", ",": "comma"}


def read_sheet(source: Any, expected: Collection[str] = ()) -> "Sheet":
    """Open a CSV, TSV, Excel, Parquet or JSON Lines file, a pandas or Polars frame, or `{name: column}`.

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
    if suffix(path) in WORKBOOK_SUFFIXES:
        return Workbook(path, expected)
    if suffix(path) in PARQUET_SUFFIXES + JSON_SUFFIXES:
        return TypedFile(path)
    return TextFile(path, expected)


class Sheet:
    """Rows under named columns. Names match regardless of case, spaces and underscores."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.title = source.title
        self.names = source.names
        self.marks = source.marks
        self.claimed: set[str] = set()
        """The columns that have a role already, so that no other is guessed for them."""
        self._columns: dict[tuple[int, str], np.ndarray | Coded] = {}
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

    def usual(self, *names: str) -> str | None:
        """The column with the first of these names that the sheet has."""
        return next(self.all_usual(*names), None)

    def all_usual(self, *names: str) -> Iterator[str]:
        """The unclaimed columns that have these names. Two with one name, such as reward and Reward, are an error."""
        columns: dict[str, list[str]] = {}
        for known in self.names:
            if known not in self.claimed:
                columns.setdefault(column_key(known), []).append(known)
        for name in names:
            if found := columns.get(column_key(name)):
                # What pandas and DuckDB call the second column of a name.
                found += columns.get(column_key(name) + ".1", [])
                found += [
                    n for n in self.names if n.lower() == f"{found[0]}_1".lower() and n != f"{found[0]}_1"
                ]
                if len(found) > 1:
                    raise PlayoutError(
                        f"{len(found)} columns of {self.title} could be {name!r}: {', '.join(map(repr, found))}. "
                        "Rename all but one."
                    )
                yield found[0]

    def usual_flags(self, *names: str) -> Iterator[str]:
        """The columns with these names that hold flags. One called terminal may as well hold an airport's."""
        for name in self.all_usual(*names):
            column = self.column(name, "whole")
            if column_key(name) == "done":
                yield name
            elif isinstance(column, Coded):
                read = [_attempt(flag, value) for value in column.values if not _is_blank(value)]
                if all(value in (0, 1, None) for value in read) and read.count(None) < len(read) / 2:
                    yield name
            elif column.dtype.kind != "M" and ((column == 0) | (column == 1) | (column != column)).all():
                yield name

    def spanning(self, name: str) -> list[str]:
        """The column of this name, or else those of its fields, such as state_0 and state_1, or state.row."""
        if whole := self.usual(name):
            return [whole]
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
            row = int(faulty.argmax())
            others = int(np.count_nonzero(faulty)) - 1
            noun = "row" if others == 1 else "rows"
            more = f" (The same goes for {others:,} more {noun}.)" if others else ""
            raise PlayoutError(
                f"In {self.where(row, name)}: {message(row) if callable(message) else message}{more}"
            )

    def refuse_missing(self, missing: np.ndarray, name: str) -> None:
        self.refuse(missing, name, "the value is missing.")

    def numbers(self, name: str, *, small: bool = False) -> np.ndarray:
        """A column of finite float64 numbers. It may share memory with the user's frame: do not change it.

        Numbers that are `small`, as probabilities are, have no thousands. Read those first: their decimal mark
        tells what 1.250 means in other columns.
        """
        column = self.column(name, "real")
        if isinstance(column, Coded):
            parse = partial(number, mark=self._decimal_mark(name, column, small))
            values = self._parsed(
                name, column, [_attempt(parse, value) for value in column.values], "a number"
            )
        elif column.dtype.kind == "M":
            raise PlayoutError(f"In {self.where(0, name)}: this is a time, not a number.")
        else:
            values = column.astype(float, copy=False)
            if small and self.source.separator and not self.marks and (np.trunc(values) != values).any():
                self.marks.add(".")
        if not np.isfinite(values).all():
            self.refuse(np.isnan(values), name, "the value is missing or NaN.")
            self.refuse(np.isinf(values), name, "the value is infinite.")
        return values

    def flags(self, name: str) -> np.ndarray:
        """A column of true or false, yes or no, 1 or 0. Where only the true ones are filled in, a blank is false."""
        values = column = self.column(name, "whole")
        if isinstance(column, Coded):
            read = [np.nan if _is_blank(value) else _attempt(flag, value) for value in column.values]
            values = self._parsed(name, column, read, "true or false", missing=np.nan)
        assert isinstance(values, np.ndarray)
        if values.dtype == bool:
            return values
        is_true = values == 1
        is_false = values == 0
        is_blank = values != values
        self.refuse(
            ~(is_true | is_false | is_blank), name, lambda row: f"{values[row]} is not true or false."
        )
        if is_false.any():
            self.refuse(is_blank, name, "the value is missing, though other rows say false. Fill it in.")
        return is_true

    def holds(self, name: str) -> Literal["numbers", "dates", "times of day", "other"]:
        """What a column's first value is, for one that may order the rows."""
        column = self.column(name, "whole")
        if not isinstance(column, Coded):
            return "dates" if column.dtype.kind == "M" else "numbers"
        value = next((value for value in column.values if not _is_blank(value)), "")
        if any(_attempt(partial(number, mark=mark), value) is not None for mark in _MARKS):
            return "numbers"
        if not re.search("[0-9]", text := str(value)) or all(np.isnat(time[0]) for time in readings([text])):
            return "other"
        return "times of day" if re.match(r"\s*[0-9]+:", text) else "dates"

    def times(self, name: str, groups: np.ndarray | None = None) -> np.ndarray:
        """Numbers that put the rows of each of `groups` in order, from numbers, dates or ordered categories."""
        column = self.column(name, "whole")
        if not isinstance(column, Coded):
            if column.dtype.kind in "fM":
                self.refuse_missing(np.isnan(column), name)
            return column.view(np.int64) if column.dtype.kind == "M" else column
        if self.holds(name) == "numbers":
            return self.numbers(name)
        if column.is_ordered:
            self.refuse_missing(column.codes < 0, name)
            return column.codes
        texts = [str(value).strip() for value in column.values]
        found = []
        for times in readings(texts):
            ticks = [None if tick == _NOT_A_TIME else tick for tick in times.view(np.int64).tolist()]
            found.append(self._parsed(name, column, ticks, "a number or a date"))
        if not found:
            raise PlayoutError(
                f"In {self.where(0, name)}: some dates have the day first and some the month. Save them as 2027-01-31."
            )
        if len(found) > 1:
            keys = () if groups is None else (groups,)
            one, other = (np.lexsort((times, *keys)) for times in found)
            if (one != other).any():
                row = one[(one != other).argmax()]
                raise PlayoutError(
                    f"In {self.where(row, name)}: {texts[column.codes[row]]!r} could have the day or the month first, "
                    "and the order of the rows depends on which. Save the dates as 2027-01-31."
                )
        return found[0]

    def column(self, name: str, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        """A column as its source gives it. It is read once."""
        key = self.index(name), hint
        if key not in self._columns:
            self._columns[key] = self.source.column(*key)
        return self._columns[key]

    def _parsed(
        self, name: str, column: Coded, parsed: list[Any], what: str, missing: Any = None
    ) -> np.ndarray:
        """Each row's entry of `parsed`, which has None for the column's values that are not `what`."""
        codes = column.codes
        values = column.values
        is_blank = np.array([*map(_is_blank, values), True])
        faulty = np.array([value is None for value in (*parsed, missing)])[codes]
        if faulty.any() and is_blank[codes[faulty.argmax()]]:
            self.refuse_missing(is_blank[codes], name)
        self.refuse(
            faulty & ~is_blank[codes], name, lambda row: f"{str(values[codes[row]])[:60]!r} is not {what}."
        )
        return np.array(parsed if missing is None else [*parsed, missing])[codes]

    def _decimal_mark(self, name: str, column: Coded, small: bool) -> str:
        """A column's decimal mark: the one that its cells show, or else the one that the sheet has shown."""
        texts = [value for value in column.values if isinstance(value, str)]

        def place(text: str) -> str:
            return self.where(int((column.codes == column.values.index(text)).argmax()), name)

        if len(currencies := {sign.strip() for sign in CURRENCY.findall("".join(texts))}) > 1:
            raise PlayoutError(
                f"The column {name!r} of {self.title} mixes {' and '.join(sorted(currencies))}."
            )
        shown: dict[str, str] = {}
        doubtful: dict[str, str] = {}
        for text in texts:
            if "." in text or "," in text:
                last = "." if text.rfind(".") > text.rfind(",") else ","
                mark = last if text.count(last) == 1 else _other(last)
                if (
                    DOUBTFUL.fullmatch(text)
                    and not small
                    and not (mark == "." and self.source.has_typed_numbers)
                ):
                    doubtful.setdefault(mark, text)
                elif mark not in shown and _attempt(partial(number, mark=mark), text) is not None:
                    shown[mark] = text
        if len(shown) > 1:
            raise PlayoutError(
                f"In {place(shown['.'])}: {shown['.']!r} has a decimal point, but {shown[',']!r} in "
                f"{place(shown[','])} has a decimal comma. Save the numbers with one decimal mark."
            )
        self.marks.update(shown)
        if shown or not doubtful:
            return next(iter(shown), ".")
        if len(self.marks) == 1:
            return next(iter(self.marks))
        # Spreadsheets separate with semicolons where the comma is decimal.
        usual = "," if self.source.separator == ";" else "."
        if not self.marks and set(doubtful) == {usual}:
            self.marks.add(usual)
            return usual
        mark = _other(usual) if _other(usual) in doubtful else usual
        raise PlayoutError(
            f"In {place(doubtful[mark])}: the {_MARKS[mark]} in {doubtful[mark].strip()!r} could mark decimals or "
            "thousands. Save the numbers without thousands separators, or with more or fewer than three decimals."
        )


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _attempt(parse: Callable[[Any], Any], value: Any) -> Any:
    try:
        return parse(value)
    except (ValueError, TypeError, OverflowError):
        return None
