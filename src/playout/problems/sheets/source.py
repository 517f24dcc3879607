"""What a file or a data frame gives: named columns. `sheet.py` gives them their meaning."""

import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")


class Coded(NamedTuple):
    """A column as its distinct values, and each row's position among them: -1 where it has none."""

    codes: np.ndarray
    values: list[Any]
    may_lack: bool = True


class Source(ABC):
    """Named columns of one length."""

    title: str
    names: list[str]
    length: int
    separator: str | None = None
    """Set for delimited text, whose cells have no type of their own."""

    @abstractmethod
    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        """An array if the column holds only numbers or times. Text counts if it is all plainly `hint`."""

    @abstractmethod
    def ranks(self, index: int) -> np.ndarray | None:
        """If a column is text, each row's place among its sorted values, or -1 where it is blank."""

    def row(self, row: int) -> str:
        """A row, numbered as the user sees it."""
        return f"row {row + 1}"


def column_key(name: Any) -> str:
    """What is left of a column's name without its case, spaces and underscores."""
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", "", str(name)).casefold()


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
