"""A sheet's columns as states, actions and identifiers: distinct values, and each row's position among them."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.io.cells import label, named_tuple, spelling
from playout.io.sheet import Sheet
from playout.io.source import Coded
from playout.runtime.jit import routine

_SPARE_COUNTS = 1024  # How many more counters than twice the values `tally` may use before it sorts instead.
_DECIMAL_COMMA = re.compile(r"\s*[+\-\N{MINUS SIGN}]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?\s*")


class Labels(NamedTuple):
    """Distinct states or actions, sorted, and for each column asked for, each row's position among them."""

    values: list[Any]
    codes: list[np.ndarray]


def read_labels(
    sheet: Sheet, *columns: str | Sequence[str], blank: np.ndarray | bool = False, lookalikes: bool = False
) -> Labels:
    """Read columns that hold the same kind of thing, such as "state" and "next_state".

    Several names in place of one give tuples, whose fields are named after the first such list.
    `blank` marks the rows in which those after the first may be empty; they get the code -1 there.
    Labels such as Worn and worn are an error unless `lookalikes` allows them.
    """
    groups = [[names] if isinstance(names, str) else list(names) for names in columns]
    if len({len(names) for names in groups}) > 1 or not groups[0]:
        raise PlayoutError(f"{' and '.join(map(str, groups))} must list the same number of columns.")
    fields = [_merged(sheet, names, blank) for names in zip(*groups)]
    if not lookalikes:
        for field, names in zip(fields, zip(*groups)):
            _refuse_lookalikes(sheet, field, names)
    return fields[0] if len(fields) == 1 else _combined(fields, groups[0])


def read_identifiers(sheet: Sheet, name: str) -> np.ndarray:
    """An array that is equal where the column is, for identifiers whose labels do not matter."""
    if (ranks := sheet.source.ranks(sheet.index(name))) is not None:
        sheet.refuse_missing(ranks.codes < 0, name)
        if ranks.has_lookalikes:
            read_labels(sheet, name)  # It refuses those that look like slips.
        return ranks.codes
    column = sheet.column(name, "whole")
    return read_labels(sheet, name).codes[0] if isinstance(column, Coded) else sheet.times(name)


def recurs(sheet: Sheet, name: str) -> bool:
    """Whether a column's values repeat, going by a sample of its rows."""
    column = sheet.column(name, "whole")
    sample = (column.codes if isinstance(column, Coded) else column)[:: max(1, len(sheet) // 50_000)]
    return len(sheet) <= 1000 or len(np.unique(sample)) <= 0.9 * len(sample)


def _refuse_lookalikes(sheet: Sheet, labels: Labels, names: Sequence[str]) -> None:
    """Refuse two ways of typing one word. Symbols, such as k and K or the genotypes Aa and AA, are not words."""
    seen: dict[str, int] = {}
    for code, text in enumerate(labels.values):
        if not isinstance(text, str):
            continue
        word = spelling(text)
        other = seen.setdefault(word, code)
        if other == code:
            continue
        both = text, labels.values[other]
        is_typed = all(t in (t.lower(), t.upper(), t.capitalize(), t.title()) for t in both)
        if is_typed and len(set(word)) > 1 and word[0].isalnum():
            rare, common = sorted(
                (code, other), key=lambda c: sum((codes == c).sum() for codes in labels.codes)
            )
            for name, codes in zip(names, labels.codes):
                sheet.refuse(
                    codes == rare,
                    name,
                    f"{labels.values[rare]!r} is written {labels.values[common]!r} elsewhere. Spell them alike, "
                    "or, if they are different, give them names that differ by more.",
                )


def _combined(fields: list[Labels], names: list[str]) -> Labels:
    """The tuples that the fields' labels form, row by row."""
    key = np.zeros(sum(map(len, fields[0].codes)), np.int64)
    empty = np.zeros(len(key), bool)
    rows = np.zeros((1, 0), np.int64)
    for field in fields:
        codes = np.concatenate(field.codes)
        size = len(field.values)
        empty |= codes < 0
        key, seen, _ = tally(np.multiply(key, size, dtype=np.int64) + np.maximum(codes, 0))
        rows = np.c_[rows[seen // size], seen % size]
    used = np.bincount(key[~empty], minlength=len(rows)) > 0
    key = np.where(empty, -1, (np.cumsum(used, dtype=np.int32) - 1)[key])
    parts = ([field.values[code] for code in codes] for field, codes in zip(fields, rows[used].T.tolist()))
    kind = named_tuple("State", tuple(re.sub(r"\W+", "_", name.strip()) for name in names))
    return Labels(list(map(kind, *parts)), np.split(key, len(fields[0].codes)))


def _merged(sheet: Sheet, names: Sequence[str], blank: np.ndarray | bool) -> Labels:
    """Give the columns' values one sorted numbering, so that the order of the rows does not matter."""
    columns = [_coded(sheet.column(name, "whole")) for name in names]
    raw = [value for column in columns for value in column.values]
    read = (
        _spelled(raw, "," in sheet.marks)
        if sheet.source.separator
        else [v if v == v and v != "" else None for v in raw]
    )
    read = [int(v) if type(v) is float and v.is_integer() and abs(v) < 2**53 else v for v in read]
    distinct = dict.fromkeys(value for value in read if value is not None)
    try:
        values = sorted(distinct)
    except TypeError:
        values = sorted(distinct, key=lambda v: (0, v, "") if isinstance(v, int | float) else (1, 0, repr(v)))
    places = {value: code for code, value in enumerate(values)}
    end = 0
    found: list[np.ndarray] = []
    for name, column in zip(names, columns):
        begin = end
        end += len(column.values)
        recode = np.array([places.get(value, -1) for value in read[begin:end]] + [-1], np.int32)
        codes = column.codes if (recode[:-1] == np.arange(end - begin)).all() else recode[column.codes]
        if column.may_lack or (recode[:-1] < 0).any():
            sheet.refuse_missing((codes < 0) & np.logical_not(blank if found else False), name)
        found.append(codes)
    return Labels(values, found)


def _coded(column: np.ndarray | Coded) -> Coded:
    if isinstance(column, Coded):
        return column
    codes, seen, _ = tally(column)
    return Coded(codes, (seen.astype("M8[us]") if seen.dtype.kind == "M" else seen).tolist(), False)


def _spelled(cells: list[Any], has_commas: bool) -> list[Any]:
    """The labels that cells of text name. Numbers stay text if two, such as 1.1 and 1.10, would merge."""
    texts = [
        cell.replace(",", ".") if has_commas and _DECIMAL_COMMA.fullmatch(cell) else cell
        for cell in map(str, cells)
    ]
    read = list(map(functools.cache(label), texts))  # Most next states are states too.
    reals = {text.strip(): value for text, value in zip(texts, read) if type(value) is float}
    if len(set(reals.values())) < len(reals):
        return [text.strip() if type(value) is float else value for text, value in zip(texts, read)]
    return read


def wide(values: np.ndarray) -> np.ndarray:
    """Whole numbers as int32 or int64, so that kernels are compiled for those alone."""
    return np.ascontiguousarray(values, np.int32 if np.can_cast(values.dtype, np.int32) else np.int64)


def tally(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each value's position among the sorted distinct ones, those, and their counts.

    It takes linear time for whole numbers that lie close together, and may return `values` itself.
    """
    if np.can_cast(values.dtype, np.int64) and values.dtype != bool:
        values = wide(values)
        low, high = _span(values)
        if high - low <= 2 * len(values) + _SPARE_COUNTS:
            counts = _counts(values, low, high)
            present = np.flatnonzero(counts)
            codes = values
            if low or len(present) < len(counts):
                codes = _recoded(values, low, np.cumsum(counts > 0, dtype=np.int32) - 1)
            return codes, present + low, counts[present]
    seen, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return codes, seen, counts


@routine
def _span(values: np.ndarray) -> tuple[int, int]:
    low = high = values[0]
    for i in range(len(values)):
        low = min(low, values[i])
        high = max(high, values[i])
    return low, high


@routine
def _counts(values: np.ndarray, low: int, high: int) -> np.ndarray:
    counts = np.zeros(high - low + 1, np.int64)
    for value in values:
        counts[np.uint64(value - low)] += 1
    return counts


@routine
def _recoded(values: np.ndarray, low: int, places: np.ndarray) -> np.ndarray:
    codes = np.empty(len(values), np.int32)
    for i in range(len(values)):
        codes[i] = places[np.uint64(values[i] - low)]
    return codes
