"""What a file or a data frame gives: named columns. `sheet.py` gives them their meaning."""

import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SHEET_SUFFIXES = TEXT_SUFFIXES + JSON_SUFFIXES + PARQUET_SUFFIXES + WORKBOOK_SUFFIXES


class Coded(NamedTuple):
    """A column as its distinct values, and each row's position among them: -1 where it has none."""

    codes: np.ndarray
    values: list[Any]
    may_lack: bool = True
    is_ordered: bool = False
    """Whether the user gave the values this order, as in an ordered categorical."""


class Ranks(NamedTuple):
    """Each row's place among a column's sorted texts, or -1 where it is blank."""

    codes: np.ndarray
    has_lookalikes: bool
    """Whether two of the texts differ only in letter case or outer spaces."""


class Source(ABC):
    """Named columns of one length."""

    title: str
    names: list[str]
    length: int
    separator: str | None = None
    """Set for delimited text, whose cells have no type of their own."""
    marks: set[str]
    """The decimal marks of the columns of numbers that were read so far."""
    has_typed_numbers = False
    """Whether the text's numbers were written from real ones, so that a point is always decimal."""

    @abstractmethod
    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        """An array if the column holds only numbers or times. Text counts if it is all plainly `hint`."""

    @abstractmethod
    def ranks(self, index: int) -> Ranks | None:
        """A column's ranks, if it is text."""

    def row(self, row: int) -> str:
        """A row, numbered as the user sees it."""
        return f"row {row + 1}"


def column_key(name: Any) -> str:
    """A column's name without its case, spaces and underscores, a closing question mark, or the # of `np.savetxt`."""
    return re.sub(r"^#(?= ?\w)|[\s_]+|(?<=\w)(-(?=\w)|\?\s*$)", "", str(name)).casefold()


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
