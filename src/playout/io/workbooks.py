"""Excel and OpenDocument workbooks. A worksheet is read as the CSV file that it would save as, with every digit."""

import csv
import io
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

from playout.errors import PlayoutError
from playout.io.source import column_key
from playout.io.text_files import TITLE_LINES, TextFile


class Workbook(TextFile):
    """The one visible worksheet that has the `expected` columns."""

    has_typed_numbers = True

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        try:
            with CalamineWorkbook.from_path(path) as book:
                sheets = {
                    sheet.name: _rows(book, sheet.name)
                    for sheet in book.sheets_metadata
                    if sheet.visible == SheetVisibleEnum.Visible
                }
        except (CalamineError, OSError) as error:
            raise PlayoutError(f"Cannot read {path} as a workbook: {error}.") from error
        wanted = set(map(column_key, expected))
        filled = [name for name, rows in sheets.items() if rows]
        fitting = [name for name in filled if _has_header(sheets[name], wanted)] or filled
        if len(fitting) > 1:
            raise PlayoutError(
                f"{path} has the worksheets {', '.join(map(repr, fitting))}, and any of them could be meant. "
                "Hide the others, or save that one in a file of its own."
            )
        self.rows = sheets[fitting[0]] if fitting else []
        super().__init__(path, expected)

    def open(self) -> IO[str]:
        text = io.StringIO(newline=None)
        csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(
            map(_text, row) for row in self.rows
        )
        text.seek(0)
        return text


def _rows(book: Any, name: str) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False, preserve_errors=True)


def _has_header(rows: list[list[Any]], wanted: set[str]) -> bool:
    return any(len(wanted.intersection(map(column_key, row))) > 1 for row in rows[:TITLE_LINES])


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell))  # An error such as #N/A has its text in `value`.
