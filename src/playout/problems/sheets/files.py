"""Columns out of files, through DuckDB."""

import csv
import glob
import gzip
import itertools
import re
import tempfile
import unicodedata
import uuid
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from playout.errors import PlayoutError
from playout.problems.sheets.cells import hashable, label
from playout.problems.sheets.source import JSON_SUFFIXES, PARQUET_SUFFIXES, Coded, Source, column_key, suffix

TITLE_LINES = 100
LONGEST_LINE = 2_000_000  # DuckDB's limit.
SEPARATORS = ",;\t|"
_TOP = "(FROM sheet LIMIT 100)"
_LAST_ROW = "~end of the rows~"


def open_file(path: Path, expected: Collection[str]) -> Source:
    if path.is_dir() or not path.exists():
        raise PlayoutError(
            f"Cannot read {path}: {'it is a folder' if path.is_dir() else 'there is no such file'}."
        )
    if path.is_file() and not path.stat().st_size:
        raise PlayoutError(f"{path} is empty.")
    if suffix(path) in (".xlsx", ".xls", ".ods"):
        raise PlayoutError(f"Cannot read {path}: save the sheet as CSV UTF-8 first.")
    if suffix(path) in PARQUET_SUFFIXES + JSON_SUFFIXES:
        return _TypedFile(path)
    return _TextFile(path, expected)


class _File(Source):
    """A file as the DuckDB view `sheet`, with the columns c0, c1..."""

    def __init__(self, path: Path) -> None:
        import duckdb

        self.path, self.title = path, str(path)
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.database = duckdb.connect(config={**offline, "temp_directory": ""})
        self.database.execute("SET enable_progress_bar = false")

    def measure(self) -> None:
        with self.explained():
            self.kinds = [str(kind) for kind in self.database.sql("FROM sheet").types]
            self.length = self.database.sql("SELECT count(*) FROM sheet").fetchall()[0][0]

    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        name, kind = f"c{index}", self.kinds[index]
        forms = []
        if kind == "BIGINT":  # Reading is mostly writing fresh memory, so half the bytes take half the time.
            forms = [f"try_cast({name} AS INTEGER)", name]
        elif re.fullmatch(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|BOOLEAN|DOUBLE|FLOAT", kind):
            forms = [name]
        elif kind.startswith(("TIMESTAMP", "DATE")) and "[" not in kind:
            forms = [f"make_timestamp_ns(epoch_ns({name}))"]
        elif kind == "VARCHAR" and self.separator and hint == "whole":
            casts = f"try_cast({name} AS INTEGER)", f"try_cast({name} AS BIGINT)"
            forms = [f"if({cast}::VARCHAR = {name}, {cast}, NULL)" for cast in casts]
        elif kind.startswith("DECIMAL") or (kind == "VARCHAR" and hint == "real"):
            forms = [f"try_cast({name} AS DOUBLE)"]
        with self.explained():
            for form in forms:  # Most text shows itself in the first rows.
                if not np.ma.is_masked(self.fetch(form, _TOP)) and not np.ma.is_masked(
                    values := self.fetch(form, "sheet")
                ):
                    return np.asarray(values)
            return self.coded(name, kind)

    def ranks(self, index: int) -> np.ndarray | None:
        name = f"c{index}"
        if self.kinds[index] not in ("VARCHAR", "UUID"):
            return None
        with self.explained():
            is_number = f"try_cast(replace({name}, ',', '.') AS DOUBLE) IS NOT NULL"
            if self.separator and self.fetch(is_number, _TOP).all():
                return None
            return self.numbered(name, "nullif(nfc_normalize(trim(text)), '')")

    def coded(self, name: str, kind: str) -> Coded:
        codes = self.numbered(name, "text")
        (found,) = self.database.sql("SELECT list(value ORDER BY code) FROM seen").fetchall()[0]
        read = (lambda text: label(text.strip('"'))) if kind == "JSON" else _stored
        return Coded(codes, list(map(read, found or ())))

    def numbered(self, name: str, key: str) -> np.ndarray:
        """Each row's rank by `key`, an expression of its `text`, or -1 for NULL. The table `seen` lists them."""
        self.database.execute(
            f"""CREATE OR REPLACE TABLE seen AS
                SELECT text, value, (dense_rank() OVER (ORDER BY {key}) - 1)::INTEGER AS code
                FROM (SELECT {name}::VARCHAR AS text, any_value({name}) AS value FROM sheet GROUP BY 1)
                WHERE {key} IS NOT NULL"""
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
                f"Cannot read {self.path}: it is not UTF-8 text. Save it as CSV UTF-8."
            ) from error
        except (OSError, EOFError, zlib.error) as error:
            raise PlayoutError(
                f"Cannot read {self.path}: {getattr(error, 'strerror', None) or error}."
            ) from error
        except duckdb.Error as error:
            lines = re.split(r"\n\s*(?:Possible|LINE|Try )", str(error))[0].splitlines()
            reason = " ".join(line[:200] for line in lines[:5]).partition("Error: ")[2]
            raise PlayoutError(f"Cannot read {self.path}: {reason.strip() or error}{advice}") from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # How DuckDB passes on Ctrl-C.
                raise KeyboardInterrupt from None
            raise


class _TypedFile(_File):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        is_parquet = suffix(path) in PARQUET_SUFFIXES
        with self.explained():
            if is_parquet:
                rows = self.database.sql(f"FROM read_parquet({_literal(path)}, hive_partitioning = false)")
            else:
                # The formats match nothing, so that DuckDB never guesses whether day or month comes first.
                self.database.execute(
                    f"""CREATE TABLE records AS FROM read_json(
                            {_literal(path)}, records = true, sample_size = -1, map_inference_threshold = -1,
                            field_appearance_threshold = 0, hive_partitioning = false,
                            dateformat = '~%Y', timestampformat = '~%Y')"""
                )
                rows = self.database.table("records")
            self.names = list(rows.columns)
            rows.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(self.names)))).create_view("sheet")
        self.measure()


class _TextFile(_File):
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
            advice = f". Its header must be among the first {TITLE_LINES} lines." * (not fit(header)[0])
            with self.explained(advice), self.scratch() as folder:
                self.read_header(header, folder / "header")
                self.load(itertools.chain(top[self.skipped :], self.pieces(text.read)), folder / "body")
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
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        return opener(self.path, "rt", encoding="utf-8-sig")

    def read_header(self, header: str, scratch: Path) -> None:
        """DuckDB finds the separator in this line alone: below it, decimal commas would mislead it."""
        scratch.write_text(header, encoding="utf-8")
        line = f"""{_literal(scratch)}, header = false, all_varchar = true, skip = 0, comment = '',
                   quote = '"', escape = '"', hive_partitioning = false"""
        self.separator = self.database.sql(f"SELECT Delimiter FROM sniff_csv({line})").fetchall()[0][0]
        names = self.database.sql(f"FROM read_csv({line})").fetchall()[0]
        self.names = [(name or "").strip().removeprefix("'") for name in names]

    def load(self, pieces: Iterable[str], body: Path) -> None:
        """The rows go through a copy: DuckDB's strict mode, which loses no row, takes only one kind of line end."""
        quoted = False
        with body.open("w", encoding="utf-8", newline="") as copy:
            copy.write("\n" * self.skipped)
            for piece in pieces:
                quoted |= '"' in piece
                copy.write(piece)
            copy.write(f"\n{_LAST_ROW}\n")
        names = [f"c{i}" for i in range(len(self.names))]
        columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        self.database.execute(
            f"""CREATE TABLE sheet AS FROM read_csv(
                    {_literal(body)}, columns = {{{columns}}}, delim = '{self.separator}', quote = '"',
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


def _literal(path: Path) -> str:
    """A path as an SQL string that matches no other file."""
    return "'" + glob.escape(str(path.absolute())).replace("'", "''") + "'"


def _stored(value: Any) -> Any:
    """A typed file's value as a label. Accents are spelled one way, as in a CSV file."""
    return unicodedata.normalize("NFC", str(value)) if isinstance(value, str | uuid.UUID) else hashable(value)
