"""Columns out of files, through DuckDB: Parquet and JSON Lines, delimited text, and workbooks.

A worksheet is read as the CSV file that it would save as, with every digit.
"""

import csv
import glob
import gzip
import io
import itertools
import re
import tempfile
import unicodedata
import uuid
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.io.cells import DOUBTFUL, hashable, label
from playout.io.source import PARQUET_SUFFIXES, Coded, Ranks, Source, column_key, suffix
from playout.util.memory import available_bytes

_DECIMAL = re.compile(r"-?[0-9]+([.,])[0-9]+")
_TOP = "(FROM sheet LIMIT 100)"


class File(Source):
    """A file as the DuckDB view `sheet`, with the columns c0, c1..."""

    def __init__(self, path: Path) -> None:
        import duckdb

        self.path = path
        self.title = str(path)
        self.marks = set()
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.database = duckdb.connect(config={**offline, "temp_directory": ""})
        self.database.execute("SET enable_progress_bar = false")

    def measure(self) -> None:
        with self.explained():
            self.kinds = [str(kind) for kind in self.database.sql("FROM sheet").types]
            self.length = self.database.sql("SELECT count(*) FROM sheet").fetchall()[0][0]

    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        name = f"c{index}"
        kind = self.kinds[index]
        forms = []
        if kind == "BIGINT":  # Reading is mostly writing fresh memory, so half the bytes take half the time.
            forms = [f"try_cast({name} AS INTEGER)", name]
        elif re.fullmatch(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|BOOLEAN|DOUBLE|FLOAT", kind):
            forms = [name]
        elif kind.startswith(("TIMESTAMP", "DATE")) and "[" not in kind:
            forms = [name if kind == "TIMESTAMP_NS" else f"make_timestamp(epoch_us({name}))"]
        elif kind == "VARCHAR" and self.separator and hint == "whole":
            with self.explained():
                for whole in "INTEGER", "BIGINT":  # Most text shows itself in the first rows.
                    if (
                        self.as_whole(name, whole, _TOP) is not None
                        and (found := self.as_whole(name, whole, "sheet")) is not None
                    ):
                        return found
        elif kind == "VARCHAR" and self.separator and hint == "real":
            forms = [self.as_real(name)]
        elif kind.startswith("DECIMAL") or (kind == "VARCHAR" and hint == "real"):
            forms = [f"try_cast({name} AS DOUBLE)"]
        with self.explained():
            for form in forms:  # Most text shows itself in the first rows.
                if not np.ma.is_masked(self.fetch(form, _TOP)) and not np.ma.is_masked(
                    values := self.fetch(form, "sheet")
                ):
                    return np.asarray(values)
            return self.coded(name, kind)

    def as_whole(self, name: str, kind: str, rows: str) -> np.ndarray | None:
        """A column of text as whole numbers, if it has nothing but their digits. DuckDB would also take 007 or 2.5."""
        query = f"SELECT try_cast({name} AS {kind}) AS value, least(strlen({name}), 99)::UTINYINT AS length FROM {rows}"
        values, lengths = self.database.sql(query).fetchnumpy().values()
        if np.ma.is_masked(values):
            return None
        digits = (values < 0) + np.uint8(1)
        sizes = abs(values)
        for power in range(1, len(str(sizes.max(initial=0)))):
            digits += sizes >= 10**power
        return np.asarray(values) if (digits == lengths).all() else None

    def as_real(self, name: str) -> str:
        """The SQL for a column of text as numbers, with NULL for any that needs a closer look, as 1.250 may."""
        with self.explained():
            top = self.fetch(f"coalesce({name}, '')", _TOP)
        shown = {
            found[1] for text in top if (found := _DECIMAL.fullmatch(text)) and not DOUBTFUL.fullmatch(text)
        }
        self.marks |= shown
        marks = shown or self.marks or {"," if self.separator == ";" else "."}
        if marks == {"."} or (self.has_typed_numbers and not shown):
            return f"try_cast({name} AS DOUBLE)"
        text = f"replace({name}, ',', '.')" if shown == {","} else name
        return f"if(contains({name}, '.'), NULL, try_cast({text} AS DOUBLE))"

    def ranks(self, index: int) -> Ranks | None:
        name = f"c{index}"
        if self.kinds[index] not in ("VARCHAR", "UUID"):
            return None
        with self.explained():
            is_number = f"try_cast(replace({name}, ',', '.') AS DOUBLE) IS NOT NULL"
            if self.separator and self.fetch(is_number, _TOP).all():
                return None
            codes = self.numbered(name, "nullif(nfc_normalize(trim(text)), '')")
            has_both_cases = self.fetch(
                "bool_or(text != lower(text)) AND bool_or(text != upper(text))", "seen"
            )[0]
            spellings = "count(DISTINCT lower(nfc_normalize(trim(text))))"
            return Ranks(
                codes, has_both_cases is np.True_ and bool(self.fetch(spellings, "seen")[0] <= codes.max())
            )

    def coded(self, name: str, kind: str) -> Coded:
        codes = self.numbered(name, "text")
        (found,) = self.database.sql("SELECT list(value ORDER BY code) FROM seen").fetchall()[0]
        read = (lambda text: label(text.strip('"'))) if kind == "JSON" else _stored
        return Coded(codes, list(map(read, found or ())))

    def numbered(self, name: str, key: str) -> np.ndarray:
        """Each row's rank by `key`, an expression of its `text`, or -1 for NULL. The table `seen` lists them."""
        value = "text" if self.separator else f"any_value({name})"
        self.database.execute(
            f"""CREATE OR REPLACE TABLE seen AS
                WITH keyed AS MATERIALIZED (
                    SELECT *, {key} AS key
                    FROM (SELECT {name}::VARCHAR AS text, {value} AS value FROM sheet GROUP BY 1)
                )
                SELECT text, value, (dense_rank() OVER (ORDER BY key) - 1)::INTEGER AS code
                FROM keyed WHERE key IS NOT NULL"""
        )
        joined = self.database.sql(
            f"""SELECT place, code FROM seen JOIN (
                    SELECT {name}::VARCHAR AS text, (row_number() OVER () - 1)::UINTEGER AS place FROM sheet
                ) USING (text)"""
        ).fetchnumpy()
        codes = np.full(self.length, -1, np.int32)
        codes[joined["place"]] = joined["code"]
        return codes

    def fetch(self, expression: str, rows: str) -> np.ndarray:
        return self.database.sql(f"SELECT {expression} AS value FROM {rows}").fetchnumpy()["value"]

    @contextmanager
    def explained(self, advice: str = "") -> Iterator[None]:
        import duckdb

        try:
            yield
        except UnicodeError as error:
            raise PlayoutError(
                f"Cannot read {self.path}: it is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8."
            ) from error
        except (OSError, EOFError, zlib.error) as error:
            raise PlayoutError(
                f"Cannot read {self.path}: {getattr(error, 'strerror', None) or error}."
            ) from error
        except duckdb.OutOfMemoryException as error:
            raise TooLargeError(f"Cannot read {self.path}: it needs more memory than is free.") from error
        except duckdb.Error as error:
            lines = re.split(r"\n\s*(?:Possible|LINE|Try )", str(error))[0].splitlines()
            reason = " ".join(line[:200] for line in lines[:5]).partition("Error: ")[2]
            raise PlayoutError(f"Cannot read {self.path}: {reason.strip() or error}{advice}") from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # How DuckDB passes on Ctrl-C.
                raise KeyboardInterrupt from None
            raise


class TypedFile(File):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        is_parquet = suffix(path) in PARQUET_SUFFIXES
        with self.explained():
            if is_parquet:
                rows = self.database.sql(f"FROM read_parquet({literal(path)}, hive_partitioning = false)")
            else:
                # The formats match nothing, so that DuckDB never guesses whether day or month comes first.
                self.database.execute(
                    f"""CREATE TABLE records AS FROM read_json(
                            {literal(path)}, records = true, sample_size = -1, map_inference_threshold = -1,
                            field_appearance_threshold = 0, hive_partitioning = false,
                            dateformat = '~%Y', timestampformat = '~%Y')"""
                )
                rows = self.database.table("records")
            self.names = list(rows.columns)
            rows.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(self.names)))).create_view("sheet")
        self.measure()


def literal(path: Path) -> str:
    """A path as an SQL string that matches no other file."""
    return "'" + glob.escape(str(path.absolute())).replace("'", "''") + "'"


def _stored(value: Any) -> Any:
    """A typed file's value as a label. Accents are spelled one way, as in a CSV file."""
    return unicodedata.normalize("NFC", str(value)) if isinstance(value, str | uuid.UUID) else hashable(value)


TITLE_LINES = 100
LONGEST_LINE = 2_000_000  # DuckDB's limit.
SEPARATORS = ",;\t|"
ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
_LAST_ROW = "~end of the rows~"


class TextFile(File):
    """Delimited text. Its header is the first line that names the most of the `expected` columns."""

    separator: str

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        with self.explained(), self.open() as text:
            top = list(itertools.islice(self.pieces(text.readline), TITLE_LINES))
            if not any(map(str.strip, top)):
                raise PlayoutError(f"{path} is empty.")
            wanted = set(map(column_key, expected))

            def fit(line: str) -> tuple[int, bool]:
                words = [column_key(word) for word in re.split(f'[{SEPARATORS}"]', line) if word.strip()]
                return len(wanted.intersection(words)), len(words) > 1

            header = max(top, key=fit)
            self.skipped = top.index(header) + 1
            advice = "" if fit(header)[0] else f". Its header must be among the first {TITLE_LINES} lines."
            with self.explained(advice), self.scratch() as folder:
                self.read_header(header, folder / "header")
                self.load(top[self.skipped :], text, folder / "body")
        self.measure()

    def pieces(self, read: Callable[[int], str]) -> Iterator[str]:
        while True:
            with self.explained():
                piece = read(LONGEST_LINE)
            if not piece:
                return
            if len(piece) == LONGEST_LINE and "\n" not in piece:
                raise PlayoutError(f"Cannot read {self.path}: a line is over 2 MB long. Is it a CSV file?")
            yield piece

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        try:
            with tempfile.TemporaryDirectory() as folder:
                yield Path(folder)
        except OSError as error:
            raise PlayoutError(
                f"Cannot make a temporary copy of {self.path} to read it: {error.strerror}. "
                "Set TMPDIR to a folder with room for it, or save it as Parquet."
            ) from error

    def open(self) -> IO[str]:
        import chardet

        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        room = available_bytes() // 2
        with opener(self.path, "rb") as file:
            data = file.read(room)
        if len(data) == room:
            raise TooLargeError(f"Cannot read {self.path}: it is larger than half of the free memory.")
        encoding = chardet.detect(data, max_bytes=max(len(data), 1), include_encodings=ENCODINGS)["encoding"]
        if encoding is None:
            raise PlayoutError(f"Cannot read {self.path}: it is not text. Unpack any archive but a .gz.")
        return io.TextIOWrapper(io.BytesIO(data), encoding)

    def read_header(self, header: str, scratch: Path) -> None:
        """DuckDB finds the separator in this line alone: below it, decimal commas would mislead it."""
        scratch.write_text(header, encoding="utf-8")
        line = f"""{literal(scratch)}, header = false, all_varchar = true, skip = 0, comment = '',
                   quote = '"', escape = '"', hive_partitioning = false"""
        self.separator = self.database.sql(f"SELECT Delimiter FROM sniff_csv({line})").fetchall()[0][0]
        names = self.database.sql(f"FROM read_csv({line})").fetchall()[0]
        self.names = [(name or "").strip().removeprefix("'") for name in names]

    def load(self, top: list[str], rest: IO[str], body: Path) -> None:
        """The rows go through a copy: DuckDB's strict mode, which loses no row, takes only one kind of line end."""
        quoted = False
        with rest, body.open("w", encoding="utf-8", newline="") as copy:
            copy.write("\n" * self.skipped)
            for piece in itertools.chain(top, self.pieces(rest.read)):
                quoted |= '"' in piece
                copy.write(piece)
            copy.write(f"\n{_LAST_ROW}\n")
        names = [f"c{i}" for i in range(len(self.names))]
        columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        self.database.execute(
            f"""CREATE TABLE sheet AS FROM read_csv(
                    {literal(body)}, columns = {{{columns}}}, delim = '{self.separator}', quote = '"',
                    escape = '"', auto_detect = false, header = false, strict_mode = true,
                    null_padding = true, hive_partitioning = false, parallel = {not quoted})
                WHERE if(c0 >= '!', true, regexp_matches(concat({", ".join(names)}), '\\S'))"""
        )
        # A quote that is never closed swallows the rest of the file, and DuckDB does not say so.
        if not self.database.execute(f"DELETE FROM sheet WHERE c0 = '{_LAST_ROW}'").fetchall()[0][0]:
            last = self.database.sql("SELECT count(*) - 1 FROM sheet").fetchall()[0][0]
            raise PlayoutError(
                f"Cannot read {self.path}: a quote opens near {self.row(last)} and never closes."
            )

    def row(self, row: int) -> str:
        if self.path.is_file():  # Not a pipe, so it can be read again to count the rows that were blank.
            with suppress(OSError, csv.Error), self.open() as text:
                records = csv.reader(itertools.islice(text, self.skipped, None), delimiter=self.separator)
                filled = (number for number, cells in enumerate(records) if "".join(cells).strip())
                row = next(itertools.islice(filled, max(row, 0), None), row)
        return f"row {self.skipped + row + 1}"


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
