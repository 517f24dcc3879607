"""The one reader of tables, policy tables and logs: columns by name, with errors that name the cell."""

import datetime
import difflib
import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.problems.sheets.cells import label, named_tuple
from playout.problems.sheets.files import open_file
from playout.problems.sheets.frames import open_frame
from playout.problems.sheets.source import Coded, Source, column_key
from playout.problems.sheets.tally import tally

_FLAGS = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}
_DECIMAL_COMMA = re.compile(r"\s*[+\-\N{MINUS SIGN}]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[+\-\N{MINUS SIGN}]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")


class Labels(NamedTuple):
    """Distinct states or actions, sorted, and for each column asked for, each row's position among them."""

    values: list[Any]
    codes: list[np.ndarray]


def read_sheet(source: Any, expected: Collection[str] = ()) -> "Sheet":
    """Open a CSV, TSV, Parquet or JSON Lines file, a pandas or Polars frame, or `{name: column}`.

    `expected` names columns that may be there: they tell the header from a title above it.
    """
    if isinstance(source, Sheet):
        return source
    if isinstance(source, str | os.PathLike):
        return Sheet(open_file(Path(source).expanduser(), expected))
    return Sheet(open_frame(source))


class Sheet:
    """Rows under named columns. Names match regardless of case, spaces and underscores."""

    def __init__(self, source: Source) -> None:
        self._source, self.title, self.names = source, source.title, source.names
        self._commas: str | None = None  # A cell with a decimal comma.
        self._points: list[str] = []  # The columns of text that were read with decimal points.
        self._texts: dict[tuple[int, str], Coded] = {}
        if not source.length:
            raise PlayoutError(f"There are no rows in {self.title}.")

    def __len__(self) -> int:
        return self._source.length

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
        place = f"{self.title}, {self._source.row(int(row))}"
        return place if name is None else f"{place}, column {self.names[self.index(name)]!r}"

    def refuse(self, faulty: np.ndarray, name: str, message: str | Callable[[int], str]) -> None:
        """Raise at the first `faulty` row, if there is one. `message` may be a function of that row."""
        if faulty.any():
            row, others = int(faulty.argmax()), int(np.count_nonzero(faulty)) - 1
            more = f" (The same goes for {others:,} more row{'s' * (others > 1)}.)" if others else ""
            raise PlayoutError(
                f"In {self.where(row, name)}: {message(row) if callable(message) else message}{more}"
            )

    def numbers(self, name: str) -> np.ndarray:
        """A column of finite float64 numbers. It may share memory with the user's frame: do not change it."""
        column = self._column(name, "real")
        if isinstance(column, Coded):
            values = self._parsed(name, column, _number, "a number")
            self._check_commas(name, column)
        elif column.dtype.kind == "M":
            raise PlayoutError(f"In {self.where(0, name)}: this is a time, not a number.")
        else:
            values = column.astype(float, copy=False)
        if not np.isfinite(values).all():
            self.refuse(np.isnan(values), name, "the value is missing or NaN.")
            self.refuse(np.isinf(values), name, "the value is infinite.")
        if self._source.separator:
            self._points.append(name)
            self._check_points()
        return values

    def flags(self, name: str) -> np.ndarray:
        """A column of true or false, yes or no, 1 or 0."""
        column = self._column(name, "whole")
        values = self._parsed(name, column, _flag, "true or false") if isinstance(column, Coded) else column
        if values.dtype != bool:
            self.refuse(
                (values != 0) & (values != 1), name, lambda row: f"{values[row]} is not true or false."
            )
        return values.astype(bool, copy=False)

    def times(self, name: str) -> np.ndarray:
        """A column to put rows in order by: numbers, or times in ISO 8601 form."""
        column = self._column(name, "whole")
        if isinstance(column, Coded):
            if _attempt(_number, next(iter(column.values), None)) is None:
                return self._parsed(
                    name, column, _microseconds, "a number or a time such as 2025-01-31 14:30"
                )
            return self.numbers(name)
        self.refuse(column != column, name, "the value is missing.")
        return column.view(np.int64) if column.dtype.kind == "M" else column

    def groups(self, name: str) -> np.ndarray:
        """An array that is equal where the column is, for identifiers whose labels do not matter."""
        if (ranks := self._source.ranks(self.index(name))) is not None:
            self.refuse(ranks < 0, name, "the value is missing.")
            return ranks
        column = self._column(name, "whole")
        if isinstance(column, Coded):
            return self._merged([(name, column)], [None]).codes[0]
        self.refuse(column != column, name, "the value is missing.")
        return column.view(np.int64) if column.dtype.kind == "M" else column

    def recurs(self, name: str) -> bool:
        """Whether a column's values repeat, going by a sample of its rows."""
        column = self._column(name, "whole")
        sample = (column.codes if isinstance(column, Coded) else column)[:: max(1, len(self) // 50_000)]
        return len(self) <= 1000 or len(np.unique(sample)) <= 0.9 * len(sample)

    def labels(self, *columns: str | Sequence[str], blank: Sequence[np.ndarray | None] = ()) -> Labels:
        """Read columns that hold the same kind of thing, such as "state" and "next_state".

        Several names in place of one give tuples, whose fields are named after the first such list.
        `blank[i]` marks the rows in which the i-th may be empty; those get the code -1.
        """
        groups = [[names] if isinstance(names, str) else list(names) for names in columns]
        blank = [*blank, *[None] * (len(groups) - len(blank))]
        if len({len(names) for names in groups}) > 1 or not groups[0]:
            raise PlayoutError(f"{' and '.join(map(str, groups))} must list the same number of columns.")
        fields = [
            self._merged([(name, self._coded(name)) for name in names], blank) for names in zip(*groups)
        ]
        if len(fields) == 1:
            return fields[0]
        key, rows = np.zeros(len(self) * len(groups), np.int64), np.zeros((1, 0), np.int64)
        empty = np.zeros(len(key), bool)
        for field in fields:
            codes = np.concatenate(field.codes)
            empty |= codes < 0
            key, seen, _ = tally(key * len(field.values) + np.maximum(codes, 0))
            rows = np.c_[rows[seen // len(field.values)], seen % len(field.values)]
        used = np.bincount(key[~empty], minlength=len(rows)) > 0
        key = np.where(empty, -1, (np.cumsum(used) - 1)[key])
        parts = (
            [field.values[code] for code in codes] for field, codes in zip(fields, rows[used].T.tolist())
        )
        names = [re.sub(r"\W+", "_", name.strip()) for name in groups[0]]
        kind = named_tuple("State", tuple(names))
        return Labels(list(map(kind, *parts)), np.split(key, len(groups)))

    def _column(self, name: str, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        """Text is slow to number, so that is done once."""
        key = self.index(name), hint
        column = self._texts.get(key) or self._source.column(*key)
        if isinstance(column, Coded):
            self._texts[key] = column
        return column

    def _coded(self, name: str) -> Coded:
        column = self._column(name, "whole")
        if isinstance(column, Coded):
            return column
        codes, seen, _ = tally(column)
        return Coded(codes, (seen.astype("M8[us]") if seen.dtype.kind == "M" else seen).tolist(), False)

    def _merged(self, columns: list[tuple[str, Coded]], blank: Sequence[np.ndarray | None]) -> Labels:
        """Give the columns' values one sorted numbering, so that the order of the rows does not matter."""
        raw = [value for _, column in columns for value in column.values]
        read = (
            self._spelled(raw) if self._source.separator else [v if v == v and v != "" else None for v in raw]
        )
        read = [int(v) if type(v) is float and v.is_integer() and abs(v) < 2**53 else v for v in read]
        distinct = dict.fromkeys(value for value in read if value is not None)
        try:
            values = sorted(distinct)
        except TypeError:
            values = sorted(
                distinct, key=lambda v: (0, v, "") if isinstance(v, int | float) else (1, 0, repr(v))
            )
        places, found, begin = {value: code for code, value in enumerate(values)}, [], 0
        for (name, column), may_be_blank in zip(columns, blank):
            recode = np.array(
                [places.get(value, -1) for value in read[begin : begin + len(column.values)]] + [-1]
            )
            begin += len(column.values)
            codes = (
                column.codes if (recode[:-1] == np.arange(len(recode) - 1)).all() else recode[column.codes]
            )
            if column.may_lack or (recode[:-1] < 0).any():
                self.refuse(
                    (codes < 0) & (True if may_be_blank is None else ~may_be_blank),
                    name,
                    "the value is missing.",
                )
            found.append(codes)
        return Labels(values, found)

    def _spelled(self, cells: list[Any]) -> list[Any]:
        """The labels that cells of text name. Numbers stay text if two, such as 1.1 and 1.10, would merge."""
        texts = [
            cell.replace(",", ".") if self._commas and _DECIMAL_COMMA.fullmatch(cell) else cell
            for cell in map(str, cells)
        ]
        read = list(map(label, texts))
        reals = {text.strip(): value for text, value in zip(texts, read) if type(value) is float}
        if len(set(reals.values())) < len(reals):
            return [text.strip() if type(value) is float else value for text, value in zip(texts, read)]
        return read

    def _parsed(self, name: str, column: Coded, parse: Callable[[Any], Any], what: str) -> np.ndarray:
        codes, values, _ = column
        missing = np.array([isinstance(value, str) and not value.strip() for value in values] + [True])
        parsed = [_attempt(parse, value) for value in values]
        faulty = np.array([value is None for value in parsed] + [True])[codes]
        if faulty.any() and missing[codes[faulty.argmax()]]:
            self.refuse(missing[codes], name, "the value is missing.")
        self.refuse(
            faulty & ~missing[codes], name, lambda row: f"{str(values[codes[row]])[:60]!r} is not {what}."
        )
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
        pointed = not self._source.separator and any("." in v for v in column.values if isinstance(v, str))
        doubtful = (
            self._source.separator != ";"
            and not self._commas
            and all(map(_MAYBE_THOUSANDS.fullmatch, commas.values()))
        )
        if pointed or doubtful:
            raise PlayoutError(
                f"In {self.where(row, name)}: the comma in {text!r} could mark decimals or thousands. "
                "Save the numbers without thousands separators."
            )
        self._commas = self._commas or f"{text!r} in column {name!r}"

    def _check_points(self) -> None:
        """In a file with decimal commas, a point could separate thousands."""
        while self._commas and self._points:
            name = self._points.pop()
            column = self._column(name, "whole")
            if isinstance(column, Coded):
                self.refuse(
                    np.array(["." in text for text in column.values])[column.codes],
                    name,
                    f"the number has a point, but {self._commas} has a comma. Save the numbers with one "
                    "decimal mark and no thousands separators.",
                )


def _attempt(parse: Callable[[Any], Any], value: Any) -> Any:
    try:
        return parse(value)
    except (ValueError, TypeError, OverflowError):
        return None


def _number(value: Any) -> float:
    if not isinstance(value, str):
        return float(value)
    text = value.strip().replace("\N{MINUS SIGN}", "-").lower()
    if text in ("true", "false"):
        return float(text == "true")
    if text.endswith("%"):
        return float(text[:-1].replace(",", ".")) / 100
    return float(text.replace(",", "."))


def _flag(value: Any) -> float:
    return _FLAGS[word] if (word := str(value).strip().lower()) in _FLAGS else _number(value)


def _microseconds(value: Any) -> int:
    time = datetime.datetime.fromisoformat(str(value).strip())
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC if time.tzinfo else None)
    return (time - epoch) // datetime.timedelta(microseconds=1)
